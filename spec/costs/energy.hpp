#pragma once

#include <numeric>

#include "spec/activity.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim {

/// In joules, by where it is spent.
struct Energy {
  enum Part : uint8_t { matrix, vector, scalar, control, memory, exchange, links, host, streaming_memory, idle };
  static constexpr auto part_names = std::to_array<std::string_view>(
      {"matrix", "vector", "scalar", "control", "memory", "exchange", "links", "host", "streaming_memory", "idle"});

  std::array<double, part_names.size()> parts{};

  [[nodiscard]] double total() const { return std::accumulate(parts.begin(), parts.end(), 0.0); }
};

/// A machine's energy for one of each Count, scaled to its sizes, its clock and its data's activity by the rules of
/// docs/energy.md.
class EnergyModel {
 public:
  explicit EnergyModel(const Machine& machine);

  [[nodiscard]] double joules(Count count, int64_t amount) const {
    return prices_[static_cast<size_t>(count)].joules * static_cast<double>(amount);
  }
  [[nodiscard]] Energy of(const Activity& activity) const;

 private:
  struct Price {
    Energy::Part part;
    double joules;
  };

  std::array<Price, count_names.size()> prices_{};
};

}  // namespace ipusim
