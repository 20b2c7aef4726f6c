#pragma once

#include <functional>

#include "sim/host_link/config_space.hpp"
#include "sim/host_link/traffic_log.hpp"
#include "spec/registers/registers.hpp"

namespace ipusim::sim {

/// Names the rules of the programmer's manual that a driver breaks. It changes nothing that the device does.
class ProtocolMonitor {
 public:
  TrafficLog log;
  /// Told of each rule when it is first broken.
  std::function<void(const std::string&)> on_notice;

  ProtocolMonitor(const Machine& machine, const ConfigSpace& config, const DeviceClock& clock)
      : log(machine, clock), config_(config) {}

  /// Sees a write before it acts, and a read after.
  void observe(pci::Region region, uint64_t offset, std::span<const std::byte> data, bool write);
  void note_raised(uint64_t interrupts);
  /// After a stop, whatever is pending is stale, and may be cleared unread.
  void note_stop() { unread_ = 0; }
  void note_clear() { unread_ = pending_ = 0; }

  template <typename... Args>
  void broke(ProtocolRule rule, fmt::format_string<Args...> what, Args&&... args) {
    record(rule, fmt::format(what, std::forward<Args>(args)...));
  }

  [[nodiscard]] ProtocolRule last_broken() const { return last_; }
  /// As bits.
  [[nodiscard]] uint64_t all_broken() const { return all_; }
  void reset();

 private:
  void check_registers(uint64_t offset, std::span<const std::byte> data, bool write);
  void track_interrupts(uint64_t bits, bool write);
  void record(ProtocolRule rule, const std::string& what);

  const ConfigSpace& config_;
  ProtocolRule last_ = ProtocolRule::none;
  uint64_t all_ = 0;
  /// Bits of INTERRUPTS, and those of them that the host has not read.
  uint64_t pending_ = 0;
  uint64_t unread_ = 0;
};

}  // namespace ipusim::sim
