#pragma once

#include <span>

#include "sim/base/clock.hpp"
#include "sim/base/log_file.hpp"
#include "spec/host_memory.hpp"
#include "spec/machine/machine.hpp"
#include "spec/pci.hpp"

namespace ipusim::sim {

/// What passes between host and device, a line each, with the device's clock. It costs nothing unless it is open.
class TrafficLog {
 public:
  TrafficLog(const Machine& machine, const DeviceClock& clock) : clock_(clock), file_(machine.setup.traffic_log) {}

  void access(pci::Region region, uint64_t offset, std::span<const std::byte> data, bool write);
  void descriptor(const DmaDescriptor& descriptor);

  template <typename... Args>
  void note(std::string_view kind, fmt::format_string<Args...> format, Args&&... args) {
    if (file_) line(kind, fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  void line(std::string_view kind, const std::string& text);

  const DeviceClock& clock_;
  LogFile file_;
};

}  // namespace ipusim::sim
