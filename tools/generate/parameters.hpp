#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ipusim::generate {

/// A workload's parameter. Its value is a whole number in a range, a list of those, or one of a few words.
struct Parameter {
  std::string_view name;
  /// The least and the greatest number allowed. If `most` is 0, no number is.
  int64_t least = 0;
  int64_t most = 0;
  /// The words allowed. An empty entry is unused.
  std::array<std::string_view, 6> words;
  /// The value that a generator uses when none is given.
  std::string_view fallback;
  /// If this is more than 1, the value may be up to so many numbers, with commas between them.
  size_t most_items = 1;

  /// Throws InputError if the value is not allowed. The caller adds the place where it was given.
  void check(const std::string& value) const;
};

inline constexpr Parameter type_parameter{.name = "type", .words = {"f32", "f16"}, .fallback = "f32"};
/// With the seed `none`, the weights have no values.
inline constexpr Parameter seed_parameter{.name = "seed", .most = UINT32_MAX, .words = {"none"}, .fallback = "0"};

/// The text that was given for each parameter, by name.
using ParameterValues = std::map<std::string, std::string>;

inline void leave_out_weights(ParameterValues& values) { values[std::string(seed_parameter.name)] = "none"; }

/// A checked value for each of a generator's parameters.
class Settings {
 public:
  /// A parameter that is not given has its fallback. Throws InputError for a value that is not allowed.
  Settings(std::span<const Parameter> parameters, ParameterValues given);

  [[nodiscard]] const ParameterValues& values() const { return values_; }
  [[nodiscard]] const std::string& text(std::string_view name) const { return values_.at(std::string(name)); }
  [[nodiscard]] std::vector<int64_t> numbers(std::string_view name) const;
  [[nodiscard]] int64_t number(std::string_view name) const { return numbers(name).at(0); }
  [[nodiscard]] std::optional<uint32_t> seed() const {
    if (text(seed_parameter.name) == "none") return std::nullopt;
    return static_cast<uint32_t>(number(seed_parameter.name));
  }

 private:
  ParameterValues values_;
};

}  // namespace ipusim::generate
