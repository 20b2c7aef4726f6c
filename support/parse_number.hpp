#pragma once

#include <charconv>
#include <string_view>

namespace ipusim {

/// Whether all of the text is one number that fits. It is decimal, unless an integer's base is given.
template <typename Number, typename... Base>
bool parse_number(std::string_view text, Number& number, Base... base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace ipusim
