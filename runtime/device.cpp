#include "runtime/device.hpp"

#include <sys/socket.h>

#include <vector>

#include "driver/vfio_user_bus.hpp"
#include "runtime/fault_report.hpp"
#include "spec/error.hpp"
#include "spec/machine/reader.hpp"

namespace ipusim {

using driver::Status;

std::shared_ptr<Device> Device::open(const Machine& machine, int threads) {
  auto process = std::make_unique<DeviceProcess>(machine, threads);
  auto bus = std::make_shared<driver::VfioUserBus>(process->take_socket());
  if (bus->open() != Status::ok) throw UnrecoverableError("the device process {} while starting", process->finish());
  return std::make_shared<Device>(std::move(bus), machine.name, std::move(process));
}

std::shared_ptr<Device> Device::connect(const std::string& socket_path) {
  const sockaddr_un address = vfio_user::socket_address(socket_path);
  FileDescriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int fd = socket.get();
  if (::connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    throw UnrecoverableError("cannot reach a device at {}: {}", socket_path, errno_text());
  }
  // Some other kind of server may never answer. A device does at once, and may take its time afterwards.
  const auto set_patience = [fd](timeval time) { ::setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof(time)); };
  auto bus = std::make_shared<driver::VfioUserBus>(std::move(socket));
  set_patience({10, 0});
  const Status status = bus->open();
  set_patience({});
  if (status == Status::busy) throw UnrecoverableError("the device at {} is in use by another process", socket_path);
  if (status != Status::ok)
    throw UnrecoverableError("the server at {} does not answer as a vfio-user device", socket_path);
  return std::make_shared<Device>(std::move(bus), socket_path);
}

Device::Device(std::shared_ptr<driver::Bus> bus, std::string name, std::unique_ptr<DeviceProcess> process)
    : process_(std::move(process)), bus_(std::move(bus)), name_(std::move(name)), driver_(*bus_) {
  check(driver_.attach());
  std::string description(pci::size_of(pci::Region::description), '\0');
  std::span<std::byte> text = std::as_writable_bytes(std::span(description));
  check(driver_.describe(text));
  description.resize(text.size());
  machine_ = parse_machine(description, name_);
}

void Device::check(Status status) {
  switch (status) {
    case Status::ok: return;
    case Status::lost:
      if (process_) throw UnrecoverableError("the device process {}", process_->finish());
      throw UnrecoverableError("lost the connection to the device at {}", name_);
    case Status::busy:
    case Status::refused:
      throw UnrecoverableError("the device '{}' or this host refused a request; is memory short?", name_);
    case Status::wrong_device: throw UnrecoverableError("'{}' is not an IPU that this version can drive", name_);
    case Status::timed_out: throw RecoverableError(RecoveryAction::ipu_reset, "a DMA transfer timed out");
    case Status::faulted: throw_fault(*this, {});
  }
}

void Device::claim_queue_name(const std::shared_ptr<const std::string>& name) {
  std::erase_if(queue_names_, [](const auto& entry) { return entry.second.expired(); });
  if (queue_names_.emplace(*name, name).first->second.lock() != name)
    throw InputError("a queue named '{}' exists already on this device", *name);
}

void Device::refuse_reentry() const {
  if (holder_ == std::this_thread::get_id()) {
    throw InputError("the device is in the middle of a run, and cannot be used from that run's own callbacks");
  }
}

Device::Lease::Lease(Device& device, const std::stop_token& stop)
    : device_(device), lock_(device.mutex_, std::defer_lock) {
  constexpr std::chrono::milliseconds patience{20};
  device.refuse_reentry();
  while (!lock_.try_lock_for(patience)) {
    if (stop.stop_requested()) return;
  }
  device.holder_ = std::this_thread::get_id();
}

Device::Lease::Lease(Device& device, ForTeardown /*tag*/) : device_(device), lock_(device.mutex_, std::defer_lock) {
  if (device.holder_ == std::this_thread::get_id()) return;
  lock_.lock();
  device.holder_ = std::this_thread::get_id();
}

void Device::Lease::move_in(Tenant* tenant) {
  if (device_.tenant_ != nullptr && device_.tenant_ != tenant) device_.tenant_->evict();
  device_.tenant_ = tenant;
}

void Device::Lease::move_out(const Tenant* tenant) {
  if (device_.tenant_ == tenant) device_.tenant_ = nullptr;
}

}  // namespace ipusim
