#pragma once

#include <charconv>
#include <string_view>

namespace ipusim {

/// Whether all of the text is one decimal number that fits.
template <typename Number>
bool parse_number(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace ipusim
