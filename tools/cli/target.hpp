#pragma once

#include "runtime/device/device.hpp"
#include "runtime/ranks/job.hpp"
#include "spec/machine/reader.hpp"
#include "support/error.hpp"
#include "tools/cli/commands.hpp"

namespace ipusim::cli {

/// The machine that the options name: a running device, or the description of a private one.
class Target {
 public:
  explicit Target(const DeviceOptions& options)
      : threads_(options.threads),
        running_(options.socket.empty() ? nullptr : Device::connect(options.socket)),
        machine_(running_ ? running_->machine() : load_machine(options.config, options.settings)) {}

  [[nodiscard]] const Machine& machine() const { return machine_; }
  [[nodiscard]] int threads() const { return threads_; }

  /// The machine with `chips`, if it leaves their number open.
  [[nodiscard]] Machine machine_with(int64_t chips) const {
    Machine machine = machine_;
    if (machine.chips == 0) machine.chips = chips;
    return machine;
  }

  [[nodiscard]] std::shared_ptr<Device> device(int64_t chips) const {
    return running_ ? running_ : Device::open(machine_with(chips), threads_);
  }

  /// Under mpirun, a private device has only this rank's share of the chips.
  [[nodiscard]] std::shared_ptr<Device> divided_device(uint32_t chips) const {
    Job* job = running_ ? nullptr : Job::launched();
    return job != nullptr ? Device::open_share(machine_with(chips), chips, *job, threads_) : device(chips);
  }

 private:
  int threads_;
  std::shared_ptr<Device> running_;
  Machine machine_;
};

}  // namespace ipusim::cli
