#pragma once

/// @file
/// Opens or connects to an IPU, and arbitrates between the engines that use it.

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "driver/driver.hpp"
#include "runtime/device/device_process.hpp"
#include "support/error.hpp"
#include "support/owning_process.hpp"

namespace ipusim {

class Job;
class LinkRelay;

/// Returns the action whose `name_of` is `name`, such as "IPU_RESET". Throws InputError if there is none.
RecoveryAction recovery_action_named(std::string_view name);

/// An attached IPU. It starts out reset. Engines share it, and take turns through a Lease.
/// It belongs to the process that opened it: a forked child may destroy its copy, and gets an InputError for any use.
class Device {
 public:
  /// Starts a private simulated device, in a process that ends with the returned object. It simulates on `threads` host
  /// threads, or with 0 on all cores.
  static std::shared_ptr<Device> open(const Machine& machine, int threads = 0);
  /// Starts this rank's part of a device whose first `chips` chips are divided between the ranks of an MPI job. Every
  /// rank must call it, and then make the same runs, of an executable for that many chips. Chips keep their global
  /// numbers, and the streams of another rank's chips move no items here. Throws InputError if the machine has faults,
  /// RTL or logs.
  static std::shared_ptr<Device> open_share(const Machine& machine, uint32_t chips, Job& job, int threads = 0);
  /// Attaches to a device that `ipusim serve` runs. `socket_path` is its socket, a folder of sockets from which a free
  /// one is taken, or "any" for any free device of this user. A path /dev/ipuN attaches through the Linux driver. It
  /// waits for a device to become free only if IPUSIM_WAIT_FOR_DEVICE is 1.
  static std::shared_ptr<Device> connect(const std::string& socket_path);

  /// Attaches to the device behind any driver::Bus. `name` is for messages. Like `open` and `connect`, it throws
  /// UnrecoverableError if no device answers, and RecoverableError if its start-up fails. Opening it again is a full
  /// reset.
  Device(std::shared_ptr<driver::Bus> bus, std::string name, std::unique_ptr<DeviceProcess> process = nullptr);

  /// Returns the machine, as the device describes itself.
  [[nodiscard]] const Machine& machine() const { return machine_; }
  /// Returns which of the chips this process simulates.
  [[nodiscard]] const Share& share() const { return share_; }
  /// Returns the relay of link traffic between ranks, or null unless the chips are divided between ranks.
  [[nodiscard]] const LinkRelay* relay() const { return relay_.get(); }
  /// Returns the MPI job, or null unless the chips are divided between ranks.
  [[nodiscard]] Job* job() const;
  /// Returns the ID of a private device's simulator process, and 0 for any other device.
  [[nodiscard]] pid_t process_id() const { return process_ ? process_->pid() : 0; }

  /// Returns the process that opened the device, which alone may use it.
  [[nodiscard]] const OwningProcess& owner() const { return owner_; }

  /// Performs the reset that a RecoverableError asks for, and throws another device error if that fails. Every action
  /// but a link reset loses the tiles' memory: variables are then as the host last wrote or saved them. Remote buffers
  /// and streams keep their state.
  void recover(RecoveryAction action);

  /// Injects a fault into a simulated device, to happen at once or later. It needs no lease, so another thread may call
  /// it during a run. Throws InputError if the device lacks what the fault names, or has no management socket.
  void inject(const InjectedFault& fault);
  /// Returns the name of the management socket of spec/management.hpp. It is empty unless the device is a process.
  [[nodiscard]] const std::string& management_name() const { return management_name_; }

  /// Has the programs that are loaded from now on checked for races and wrong accesses, unless they are timing-only. A
  /// finding is an ApplicationError. It is on from the start if IPUSIM_CHECK is 1.
  void set_checking(bool checking) { is_checking_ = checking; }
  [[nodiscard]] bool is_checking() const { return is_checking_; }

  /// A user of the device that keeps state in tile memory, such as an Engine. One tenant has the tiles at a time.
  class Tenant {
   public:
    virtual ~Tenant() = default;
    /// Another tenant is about to overwrite the tiles: save what must last.
    virtual void evict() = 0;
    /// A reset has emptied the tiles.
    virtual void forget() {}
  };

  /// A lock that gives one thread sole use of the device while it lives. Constructing it waits for the present holder.
  class Lease {
   public:
    /// Throws InputError if this thread holds the device already, as a stream callback's does, or after a fork.
    /// If `stop` is requested while it waits, it holds nothing, and the device must not be used.
    explicit Lease(Device& device, const std::stop_token& stop = {});
    /// Selects the constructor for use in destructors, which may not throw. If this thread holds the device already, as
    /// it does in a callback, that constructor borrows its lease.
    struct ForTeardown {};
    Lease(Device& device, ForTeardown);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      if (lock_) device_.holder_ = std::thread::id();
    }

    /// Makes the tiles this tenant's, or nobody's, evicting any other.
    void move_in(Tenant* tenant);
    /// Gives up the tiles, if this tenant has them, without evicting it. A tenant calls this before it is destroyed.
    void move_out(const Tenant* tenant);

   private:
    Device& device_;
    std::unique_lock<std::timed_mutex> lock_;
  };

  /// Throws InputError if this thread holds the device already, or if this is a forked child.
  void refuse_reentry() const;

  // The rest is for the holder of a lease.

  driver::Driver& driver() { return driver_; }
  driver::Bus& bus() { return *bus_; }
  /// Throws the error that a status stands for, unless it is ok.
  void check(driver::Status status);
  /// The sizes of the parts of streaming memory that engines have taken, by their starts.
  std::map<uint64_t, uint64_t>& remote_regions() { return remote_regions_; }
  /// Throws InputError if another live queue of this name has run here.
  void claim_queue_name(const std::shared_ptr<const std::string>& name);

 private:
  static std::shared_ptr<Device> attach(std::unique_ptr<DeviceProcess> process, const std::string& name);

  OwningProcess owner_;
  std::unique_ptr<DeviceProcess> process_;
  Share share_;
  std::shared_ptr<LinkRelay> relay_;
  std::shared_ptr<driver::Bus> bus_;
  std::string name_;
  std::string management_name_;
  driver::Driver driver_;
  Machine machine_;
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> holder_;
  std::atomic<bool> is_checking_;
  Tenant* tenant_ = nullptr;
  std::map<uint64_t, uint64_t> remote_regions_;
  std::map<std::string, std::weak_ptr<const std::string>> queue_names_;
};

/// Zeroed host memory that the device can reach by DMA. Make and destroy it under a Device::Lease.
class DmaMemory {
 public:
  /// Coherent memory needs no synchronisation. Streaming memory needs `sync_for_device` and `sync_for_host`.
  enum Kind { coherent, streaming };

  DmaMemory(Device& device, size_t bytes, Kind kind = coherent) : device_(device), bus_(device.bus()) {
    device.check(kind == coherent ? bus_.map(bytes, buffer_) : bus_.map_streaming(bytes, buffer_));
  }
  DmaMemory(const DmaMemory&) = delete;
  DmaMemory& operator=(const DmaMemory&) = delete;
  ~DmaMemory() { bus_.unmap(buffer_); }

  [[nodiscard]] std::span<std::byte> bytes() const { return buffer_.bytes; }
  /// Returns the address at which the device sees the memory.
  [[nodiscard]] uint64_t address() const { return buffer_.address; }

  /// Makes the host's writes to a part of `bytes()` visible to the device.
  void sync_for_device(std::span<const std::byte> part) const { device_.check(bus_.sync_for_device(placed(part))); }
  /// Makes the device's writes to a part of `bytes()` visible to the host.
  void sync_for_host(std::span<const std::byte> part) const { device_.check(bus_.sync_for_host(placed(part))); }

 private:
  [[nodiscard]] driver::DmaBuffer placed(std::span<const std::byte> part) const {
    const size_t offset = part.empty() ? 0 : part.data() - buffer_.bytes.data();
    return {buffer_.bytes.subspan(offset, part.size()), buffer_.address + offset};
  }

  Device& device_;
  driver::Bus& bus_;
  driver::DmaBuffer buffer_;
};

}  // namespace ipusim
