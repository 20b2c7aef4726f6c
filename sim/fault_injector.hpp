#pragma once

#include <list>
#include <random>

#include "sim/device_parts.hpp"

namespace ipusim::sim {

/// Keeps InjectedFaults until their events come, and then breaks what they name.
class FaultInjector {
 public:
  FaultInjector(const Machine& machine, const DeviceParts& parts);

  /// Throws InputError if the machine lacks what it names.
  void arm(const InjectedFault& fault);
  /// Forgets the faults to come, and undoes what the past ones left that a reset does not.
  void disarm();
  /// Undoes the same, apart from stuck bits.
  void clear_transients();

  [[nodiscard]] size_t armed() const { return armed_.size(); }
  [[nodiscard]] uint64_t happened() const { return happened_; }

 private:
  struct Armed {
    InjectedFault fault;
    std::mt19937_64 random;
    /// Of its sync in the present run, or no_deadline once that has passed.
    Cycles due = no_deadline;

    /// Below `limit`, unless it is `given`.
    int64_t draw(int64_t limit, int64_t given = InjectedFault::drawn);
  };

  void notify(InjectedFault::Event event, Cycles cycle = {});
  void apply(Armed& armed);
  void break_tile(Armed& armed, InjectedFault& fault);
  void break_link(Armed& armed, InjectedFault& fault);
  [[nodiscard]] int64_t chips_in_use() const;

  const Machine& machine_;
  DeviceParts parts_;
  std::list<Armed> armed_;
  uint64_t happened_ = 0;
  /// A fault's effect may be an event itself.
  bool applying_ = false;
};

}  // namespace ipusim::sim
