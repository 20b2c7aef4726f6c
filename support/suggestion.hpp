#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace ipusim {

/// The candidate that `word` is most likely a slip for, if any is close.
std::optional<std::string> closest(std::string_view word, std::span<const std::string> candidates);

/// The end of a message about an unknown word: "did you mean 'x'?", or else "choose from a, b, c".
std::string suggestion(std::string_view word, std::span<const std::string> candidates);

}  // namespace ipusim
