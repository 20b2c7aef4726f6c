// A device without the runtime, for ipusim.device.

#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>

#include "python/bindings/casters.hpp"
#include "runtime/device/device_pool.hpp"
#include "runtime/device/device_process.hpp"
#include "spec/machine/reader.hpp"
#include "spec/registers/registers.hpp"

namespace ipusim::python {
namespace {

using driver::Status;

/// Its callers hold the GIL, so one thread at a time uses the bus.
class BareDevice {
 public:
  explicit BareDevice(Machine machine) {
    machine.chips = std::max<int64_t>(machine.chips, 1);
    process_ = std::make_unique<DeviceProcess>(machine, 0);
    bus_ = std::make_shared<driver::VfioUserBus>(process_->take_socket());
    if (bus_->open() != Status::ok) {
      const std::string ending = process_->finish();
      throw InputError("the device process {}: {}", ending, process_->complaint());
    }
    advance(0);
  }

  explicit BareDevice(const std::string& socket)
      : bus_(std::dynamic_pointer_cast<driver::VfioUserBus>(take_device(socket, waits_for_devices()).bus)) {
    if (!bus_) throw InputError("the time of {} cannot be held; give the socket of a served device", socket);
    advance(0);
  }

  nb::bytes read(uint32_t region, uint64_t offset, size_t count) {
    std::vector<std::byte> data(checked(region, offset, count));
    check(bus().read(pci::Region{region}, offset, data));
    return nb::bytes(data.data(), data.size());
  }

  void write(uint32_t region, uint64_t offset, const nb::bytes& data) {
    const size_t count = checked(region, offset, data.size());
    check(bus().write(pci::Region{region}, offset, {static_cast<const std::byte*>(data.data()), count}));
  }

  void advance(uint64_t cycles) { check(bus().advance(cycles)); }
  bool take_message() {
    advance(0);
    return bus().take_interrupt();
  }

  using Bytes = nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>>;

  /// The memory stays mapped for as long as the array lives.
  std::tuple<uint64_t, Bytes> allocate(size_t bytes) {
    driver::DmaBuffer buffer;
    check(bus().map(bytes, buffer));
    struct Loan {
      std::shared_ptr<driver::VfioUserBus> bus;
      driver::DmaBuffer buffer;
    };
    const nb::capsule owner(new Loan{bus_, buffer}, [](void* pointer) noexcept {
      const std::unique_ptr<Loan> loan(static_cast<Loan*>(pointer));
      loan->bus->unmap(loan->buffer);
    });
    return {buffer.address, Bytes(buffer.bytes.data(), {bytes}, owner)};
  }

  void close() {
    if (bus_) bus_->close();
    bus_.reset();
    process_.reset();
  }

 private:
  /// Writes are posted, so the device's refusal would not be heard.
  static size_t checked(uint32_t region, uint64_t offset, size_t count) {
    const uint64_t size = pci::size_of(pci::Region{region});
    if (count == 0 || offset > size || count > size - offset)
      throw InputError("region {} has {} bytes, so it has no {} at {:#x}", region, size, count, offset);
    if (pci::Region{region} == pci::Region::registers && (offset | count) % 4 != 0)
      throw InputError("registers are accessed in aligned words of 4 bytes, not as {} at {:#x}", count, offset);
    return count;
  }

  driver::VfioUserBus& bus() {
    owner_.check("the device");
    if (!bus_) throw InputError("the device is closed");
    return *bus_;
  }

  static void check(Status status) {
    if (status == Status::lost) throw UnrecoverableError("lost the connection to the device");
    if (status != Status::ok) throw UnrecoverableError("the device or this host refused the request");
  }

  OwningProcess owner_;
  std::unique_ptr<DeviceProcess> process_;
  std::shared_ptr<driver::VfioUserBus> bus_;
};

}  // namespace

void bind_bare_device(nb::module_& module) {
  nb::class_<BareDevice>(module, "BareDevice")
      .def(nb::init<Machine>(), WithoutGil())
      .def(nb::init<const std::string&>(), WithoutGil())
      .def("read", &BareDevice::read)
      .def("write", &BareDevice::write)
      .def("advance", &BareDevice::advance)
      .def("take_message", &BareDevice::take_message)
      .def("allocate", &BareDevice::allocate)
      .def("close", &BareDevice::close);

  // By name: the offset, the bits that exist, and the named bits.
  module.def("registers", [] {
    std::map<std::string, std::tuple<uint32_t, uint64_t, std::map<std::string, uint64_t>>> all;
    for (const Register& one : reg::all) {
      auto& flags = std::get<2>(all[one.name] = {one.offset, one.mask, {}});
      for (const Flag& flag : reg::flags) {
        if (flag.offset == one.offset) flags[flag.name] = flag.mask;
      }
    }
    return all;
  });
  module.def("name_of_fault", [](uint8_t cause) { return describe(FaultCause{cause}).name; });
}

}  // namespace ipusim::python
