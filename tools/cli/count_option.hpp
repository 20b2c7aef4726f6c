#pragma once

#include <CLI/CLI.hpp>

#include "support/error.hpp"
#include "support/parse_number.hpp"

namespace ipusim::cli {

/// An option for a decimal whole number. CLI11's own would read 010 as 8.
template <typename Number>
CLI::Option* add_count(CLI::App& app, const std::string& name, Number& number, int64_t least, int64_t most,
                       const std::string& help) {
  const auto store = [=, &number](const std::string& text) {
    int64_t value = 0;
    if (!parse_number(text, value) || value < least || value > most) {
      throw InputError("{} must be a whole number from {} to {}, not '{}'", name, least, most, text);
    }
    number = static_cast<Number>(value);
  };
  return app.add_option_function<std::string>(name, store, help)->type_name("N");
}

}  // namespace ipusim::cli
