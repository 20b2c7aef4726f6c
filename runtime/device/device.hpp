#pragma once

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

/// The inverse of `name_of`. Throws InputError.
RecoveryAction recovery_action_named(std::string_view name);

/// An attached IPU. It starts out reset. Engines share it, and take turns through a Lease.
/// It belongs to the process that opened it: a forked child may destroy its copy, and gets an InputError for any use.
class Device {
 public:
  /// Starts a private device, which ends with this object. `threads` of 0 means all cores.
  static std::shared_ptr<Device> open(const Machine& machine, int threads = 0);
  /// The same on every rank of a job, which divide the first `chips` between them. All must then make the same runs, of
  /// an executable for that many. Chips keep their numbers, and the streams of another rank's stand still here.
  /// Throws InputError if the machine has faults, RTL or logs.
  static std::shared_ptr<Device> open_share(const Machine& machine, uint32_t chips, Job& job, int threads = 0);
  /// Takes a device that `ipusim serve` runs: the one at a socket, a free one among the sockets of a folder, or with
  /// "any" a free one of all this user's. A /dev/ipuN gives that device of Linux's driver. It waits for one only if
  /// IPUSIM_WAIT_FOR_DEVICE is 1.
  static std::shared_ptr<Device> connect(const std::string& socket_path);

  /// Over any bus. `name` is for messages. All three ways throw UnrecoverableError if no device answers, and
  /// RecoverableError if its start-up fails. Opening it again is a full reset.
  Device(std::shared_ptr<driver::Bus> bus, std::string name, std::unique_ptr<DeviceProcess> process = nullptr);

  /// As the device describes itself.
  [[nodiscard]] const Machine& machine() const { return machine_; }
  [[nodiscard]] const Share& share() const { return share_; }
  /// These are null unless the chips are divided.
  [[nodiscard]] const LinkRelay* relay() const { return relay_.get(); }
  [[nodiscard]] Job* job() const;
  /// Of a private device, else 0.
  [[nodiscard]] pid_t process_id() const { return process_ ? process_->pid() : 0; }

  [[nodiscard]] const OwningProcess& owner() const { return owner_; }

  /// Does what a RecoverableError asks for, and throws as that did if it fails. All but a link reset lose the tiles'
  /// memory: variables are then as the host last wrote or saved them. Remote buffers and streams keep their state.
  void recover(RecoveryAction action);

  /// Has a simulated device fail, at once or later. It needs no lease, so another thread may do it during a run.
  /// Throws InputError if the device lacks what the fault names, or has no management socket.
  void inject(const InjectedFault& fault);
  /// For spec/management.hpp. Empty unless the device is a process.
  [[nodiscard]] const std::string& management_name() const { return management_name_; }

  /// Has the programs that are loaded from now on checked for races and wrong accesses, unless they are timing-only. A
  /// finding is an ApplicationError. It is on from the start if IPUSIM_CHECK is 1.
  void set_checking(bool checking) { is_checking_ = checking; }
  [[nodiscard]] bool is_checking() const { return is_checking_; }

  /// Something that keeps state in tile memory.
  class Tenant {
   public:
    virtual ~Tenant() = default;
    /// Another tenant is about to overwrite the tiles: save what must last.
    virtual void evict() = 0;
    /// A reset has emptied the tiles.
    virtual void forget() {}
  };

  /// Sole use of the device, for one thread. Waits for the present holder.
  class Lease {
   public:
    /// Throws InputError if this thread holds the device already, as a stream callback's does, or after a fork.
    /// If `stop` is requested while it waits, it holds nothing, and the device must not be used.
    explicit Lease(Device& device, const std::stop_token& stop = {});
    /// For a destructor, which cannot refuse: within a callback, it borrows the thread's lease.
    struct ForTeardown {};
    Lease(Device& device, ForTeardown);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      if (lock_) device_.holder_ = std::thread::id();
    }

    /// Makes the tiles this tenant's, or nobody's, evicting any other.
    void move_in(Tenant* tenant);
    /// For a tenant that is going away.
    void move_out(const Tenant* tenant);

   private:
    Device& device_;
    std::unique_lock<std::timed_mutex> lock_;
  };

  /// Throws as a Lease would.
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

/// Zeroed memory that the device can reach. Make and destroy it under a lease.
class DmaMemory {
 public:
  /// See driver::Bus::map and map_streaming.
  enum Kind { coherent, streaming };

  DmaMemory(Device& device, size_t bytes, Kind kind = coherent) : device_(device), bus_(device.bus()) {
    device.check(kind == coherent ? bus_.map(bytes, buffer_) : bus_.map_streaming(bytes, buffer_));
  }
  DmaMemory(const DmaMemory&) = delete;
  DmaMemory& operator=(const DmaMemory&) = delete;
  ~DmaMemory() { bus_.unmap(buffer_); }

  [[nodiscard]] std::span<std::byte> bytes() const { return buffer_.bytes; }
  [[nodiscard]] uint64_t address() const { return buffer_.address; }

  /// These two take a part of `bytes()`.
  void sync_for_device(std::span<const std::byte> part) const { device_.check(bus_.sync_for_device(placed(part))); }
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
