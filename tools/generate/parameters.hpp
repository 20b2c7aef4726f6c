#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace ipusim::generate {

/// A workload's parameter. Its value is a whole number in a range, or one of a few words.
struct Parameter {
  std::string_view name;
  /// The least and the greatest number allowed. If `most` is 0, no number is.
  int64_t least = 0;
  int64_t most = 0;
  /// The words allowed. An empty entry is unused.
  std::array<std::string_view, 2> words;
  /// The value that a generator uses when none is given.
  std::string_view fallback;

  /// Throws InputError if the value is not allowed. The caller adds the place where it was given.
  void check(const std::string& value) const;
};

}  // namespace ipusim::generate
