#include "tools/conformance/drivers.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "driver/driver.hpp"
#include "support/error.hpp"
#include "tools/conformance/c_status.hpp"

namespace ipusim::conformance {
namespace {

using driver::Status;

static_assert(IPUSIM_DRIVER_BOARD_REFUSED == static_cast<int>(Status::board_refused));
static_assert(IPUSIM_FULL_RESET == static_cast<int>(driver::Reset::full));

Status from_c(ipusim_driver_status status) { return static_cast<Status>(status); }

class BuiltIn : driver::Bus {
 public:
  driver::Driver driver{*this};

  explicit BuiltIn(const ipusim_bus& bus) : bus_(bus) {}

 private:
  Status read(pci::Region region, uint64_t offset, std::span<std::byte> data) override {
    return from_c(bus_.read(bus_.context, static_cast<uint32_t>(region), offset, data.data(), data.size()));
  }
  Status write(pci::Region region, uint64_t offset, std::span<const std::byte> data) override {
    return from_c(bus_.write(bus_.context, static_cast<uint32_t>(region), offset, data.data(), data.size()));
  }
  Status map(size_t bytes, driver::DmaBuffer& buffer) override {
    void* memory = nullptr;
    const Status status = from_c(bus_.map(bus_.context, bytes, &memory, &buffer.address));
    if (status == Status::ok) buffer.bytes = {static_cast<std::byte*>(memory), bytes};
    return status;
  }
  void unmap(const driver::DmaBuffer& buffer) override { bus_.unmap(bus_.context, buffer.address); }
  Status wait(bool& interrupted) override {
    int came = 0;
    const Status status = from_c(bus_.wait(bus_.context, &came));
    interrupted = came != 0;
    return status;
  }

  const ipusim_bus& bus_;
};

driver::Driver& driver_of(void* self) { return static_cast<BuiltIn*>(self)->driver; }

constexpr ipusim_driver built_in = {
    .interface_version = IPUSIM_DRIVER_INTERFACE,
    .state_bytes = sizeof(BuiltIn),
    .attach = [](void* self, const ipusim_bus* bus) { return to_c((new (self) BuiltIn(*bus))->driver.attach()); },
    .recover = [](void* self,
                  ipusim_reset reset) { return to_c(driver_of(self).recover(static_cast<driver::Reset>(reset))); },
    .stop = [](void* self) { return to_c(driver_of(self).stop()); },
    .mailbox =
        [](void* self, uint32_t command, uint32_t first, uint32_t second, uint64_t timeout,
           ipusim_mailbox_reply* reply) {
          driver::MailboxReply answer;
          const Status status =
              driver_of(self).mailbox({static_cast<MailboxCommand>(command), first, second, Cycles{timeout}}, answer);
          reply->status = static_cast<uint64_t>(answer.status);
          std::ranges::copy(answer.results, reply->results);
          return to_c(status);
        },
    .transfer = [](void* self, uint64_t list, uint32_t count,
                   uint64_t timeout) { return to_c(driver_of(self).transfer(list, count, Cycles{timeout})); },
    .start =
        [](void* self, uint32_t chips, uint32_t tiles, uint32_t entry, uint32_t word, uint64_t limit) {
          return to_c(driver_of(self).start({chips, tiles, TileAddress{entry}, {word, Cycles{limit}}}));
        },
    .release =
        [](void* self, uint32_t word, uint64_t limit) {
          return to_c(driver_of(self).release({word, Cycles{limit}}));
        },
    .wait = [](void* self, uint64_t* events) { return to_c(driver_of(self).wait(*events)); },
    .state =
        [](void* self, uint64_t* state) {
          auto value = DeviceState::idle;
          const Status status = driver_of(self).state(value);
          *state = static_cast<uint64_t>(value);
          return to_c(status);
        },
    .fault =
        [](void* self, ipusim_fault* fault) {
          Fault found;
          const Status status = driver_of(self).fault(found);
          *fault = {static_cast<uint64_t>(found.cause),
                    found.chip.value,
                    found.tile.value,
                    found.context,
                    found.pc.value,
                    found.value,
                    found.detail};
          return to_c(status);
        },
};

}  // namespace

const ipusim_driver& built_in_driver() { return built_in; }

const ipusim_driver& load_driver(const std::string& path) {
  // A bare name would be looked for among the system's libraries.
  void* library = ::dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw InputError("cannot load the driver: {}", ::dlerror());
  const auto entry = reinterpret_cast<decltype(&ipusim_driver_plugin)>(::dlsym(library, "ipusim_driver_plugin"));
  const ipusim_driver* driver = entry != nullptr ? entry() : nullptr;
  if (driver == nullptr)
    throw InputError("{} is no driver plug-in: it needs a function ipusim_driver_plugin that returns one", path);
  if (driver->interface_version != IPUSIM_DRIVER_INTERFACE)
    throw InputError("{} has version {} of the driver interface, and not {}", path, driver->interface_version,
                     IPUSIM_DRIVER_INTERFACE);
  constexpr size_t max_state_bytes = 64 << 20;
  if (driver->state_bytes > max_state_bytes)
    throw InputError("{} asks for more than {} bytes of state", path, max_state_bytes);
  if (driver->attach == nullptr)
    throw InputError("{} leaves the function 'attach' null, and every driver needs it", path);
  return *driver;
}

}  // namespace ipusim::conformance
