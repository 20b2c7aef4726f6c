#include "runtime/device/device.hpp"

#include <vector>

#include "driver/vfio_user_bus.hpp"
#include "runtime/device/device_pool.hpp"
#include "runtime/device/fault_report.hpp"
#include "runtime/device/management_client.hpp"
#include "runtime/ranks/link_relay.hpp"
#include "spec/machine/keys.hpp"
#include "spec/machine/reader.hpp"
#include "spec/management.hpp"
#include "support/internal_error.hpp"
#include "support/suggestion.hpp"

namespace ipusim {

using driver::Status;

std::shared_ptr<Device> Device::open(const Machine& machine, int threads) {
  return attach(std::make_unique<DeviceProcess>(machine, threads), machine.name);
}

std::shared_ptr<Device> Device::open_share(const Machine& machine, uint32_t chips, Job& job, int threads) {
  Machine::Setup plain;
  plain.tile_firmware = machine.setup.tile_firmware;
  plain.board_firmware = machine.setup.board_firmware;
  if (to_yaml(machine.setup) != to_yaml(plain))
    throw InputError("faults, RTL and logs need all the chips in one process, and there are {} ranks", job.ranks());
  job.check_same("machine or number of chips", fmt::format("{} {}", chips, to_yaml(machine)));
  const Share share{job.rank(), job.ranks(), chips};
  auto relay = std::make_shared<LinkRelay>(job);
  auto process = std::make_unique<DeviceProcess>(machine, threads, share, relay->take_device_end());
  auto device = attach(std::move(process), machine.name);
  device->share_ = share;
  device->relay_ = std::move(relay);
  return device;
}

Job* Device::job() const { return relay_ ? &relay_->job() : nullptr; }

std::shared_ptr<Device> Device::attach(std::unique_ptr<DeviceProcess> process, const std::string& name) {
  auto bus = std::make_shared<driver::VfioUserBus>(process->take_socket());
  if (bus->open() != Status::ok) {
    const std::string ending = process->finish();
    const std::string complaint = process->complaint();
    if (complaint.starts_with(InternalError::phrase))
      throw UnrecoverableError("the device process {}: {}", ending, complaint);
    if (!complaint.empty()) throw InputError("{}", complaint);
    throw UnrecoverableError("the device process {} while starting", ending);
  }
  auto device = std::make_shared<Device>(std::move(bus), name, std::move(process));
  device->management_name_ = management::name_for_process(device->process_id());
  return device;
}

std::shared_ptr<Device> Device::connect(const std::string& socket_path) {
  TakenDevice taken = take_device(socket_path, waits_for_devices());
  auto device = std::make_shared<Device>(std::move(taken.bus), taken.path);
  if (std::error_code ignored; std::filesystem::is_socket(taken.path, ignored))
    device->management_name_ = management::name_for_socket(taken.path).value_or("");
  return device;
}

Device::Device(std::shared_ptr<driver::Bus> bus, std::string name, std::unique_ptr<DeviceProcess> process)
    : process_(std::move(process)),
      bus_(std::move(bus)),
      name_(std::move(name)),
      driver_(*bus_),
      is_checking_(is_switched_on("IPUSIM_CHECK")) {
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
      if (process_) {
        const std::string ending = process_->finish(), complaint = process_->complaint();
        throw UnrecoverableError("the device process {}{}{}", ending, complaint.empty() ? "" : ": ", complaint);
      }
      throw UnrecoverableError("lost the connection to the device at {}", name_);
    case Status::busy:
    case Status::refused:
      throw UnrecoverableError("the device '{}' or this host refused a request; is memory short?", name_);
    case Status::wrong_device: throw UnrecoverableError("'{}' is not an IPU that this version can drive", name_);
    case Status::timed_out: throw RecoverableError(RecoveryAction::ipu_reset, "a DMA transfer timed out");
    case Status::faulted: throw_fault(*this, {});
    case Status::removed: throw UnrecoverableError("the device '{}' has been removed: it reads as all ones", name_);
    case Status::board_silent:
      throw RecoverableError(RecoveryAction::full_reset, "the board controller does not answer");
    case Status::board_refused: {
      uint64_t links = 0;
      check(driver_.links_down(links));
      if (links > 0)
        throw RecoverableError(
            RecoveryAction::partition_reset,
            fmt::format("the board controller failed a command, and {} of the links between chips {} down", links,
                        links == 1 ? "is" : "are"));
      throw RecoverableError(RecoveryAction::full_reset, "the board controller failed a command");
    }
  }
}

RecoveryAction recovery_action_named(std::string_view name) {
  using enum RecoveryAction;
  std::vector<std::string> names;
  for (const RecoveryAction action : {ipu_reset, link_reset, partition_reset, full_reset}) {
    if (names.emplace_back(name_of(action)) == name) return action;
  }
  throw InputError("unknown recovery action '{}'; {}", name, suggestion(name, names));
}

void Device::recover(RecoveryAction action) {
  const Lease lease(*this);
  if (action != RecoveryAction::link_reset && tenant_ != nullptr) std::exchange(tenant_, nullptr)->forget();
  using enum driver::Reset;
  check(driver_.recover(std::array{chips, links, chips_and_links, full}.at(static_cast<size_t>(action))));
}

void Device::inject(const InjectedFault& fault) {
  owner_.check("the device");
  fault.check(machine_);
  if (relay_) throw InputError("faults need all the chips in one process");
  if (management_name_.empty())
    throw InputError("'{}' has no management socket; in one process, use sim::Ipu::faults", name_);
  ManagementClient(management_name_, name_).inject(to_yaml(fault));
}

void Device::claim_queue_name(const std::shared_ptr<const std::string>& name) {
  std::erase_if(queue_names_, [](const auto& entry) { return entry.second.expired(); });
  if (queue_names_.emplace(*name, name).first->second.lock() != name)
    throw InputError("a queue named '{}' exists already on this device", *name);
}

void Device::refuse_reentry() const {
  owner_.check("the device");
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
