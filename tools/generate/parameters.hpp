#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "spec/machine/machine.hpp"

namespace ipusim::sweep {

/// A workload's parameter. Its value is a whole number in a range, or one of a few words.
struct Parameter {
  std::string_view name;
  /// The range is empty if `most` is 0.
  int64_t least = 0;
  int64_t most = 0;
  std::array<std::string_view, 2> words;
  /// What it is when left out. Only a generator's parameters have this.
  std::string_view fallback;
  /// The option of `ipusim run` that it is passed as, if any.
  std::string_view option;

  /// Throws InputError, without a place.
  void check(const std::string& value) const;
};

/// Those of any model, read or generated.
inline constexpr std::array run_parameters = {
    Parameter{.name = "replicas", .least = 1, .most = max_chips, .option = "--replicas"},
    Parameter{.name = "stages", .least = 1, .most = max_chips, .words = {"auto"}, .option = "--pipeline"},
    Parameter{.name = "weights", .words = {"tiles", "remote"}, .option = "--weights"},
    Parameter{.name = "max_cycles", .most = int64_t{1} << 60, .option = "--max-cycles"},
};

}  // namespace ipusim::sweep
