#include "tools/generate/parameters.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.hpp"
#include "support/parse_number.hpp"

namespace ipusim::generate {
namespace {

/// The list is empty unless the text is whole numbers with commas between them.
std::vector<int64_t> numbers_in(const std::string& text) {
  std::vector<int64_t> numbers;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    if (!parse_number(text.substr(start, end - start), numbers.emplace_back())) return {};
    start = end + 1;
  }
  return numbers;
}

}  // namespace

void Parameter::check(const std::string& value) const {
  std::vector<std::string> allowed;
  if (most > 0) {
    const std::vector<int64_t> numbers = numbers_in(value);
    const auto in_range = [this](int64_t number) { return number >= least && number <= most; };
    if (!numbers.empty() && numbers.size() <= most_items && std::ranges::all_of(numbers, in_range)) return;
    allowed.push_back(most_items == 1 ? fmt::format("a whole number from {} to {}", least, most)
                                      : fmt::format("up to {} whole numbers from {} to {}, with commas between them",
                                                    most_items, least, most));
  }
  for (const std::string_view word : words) {
    if (word.empty()) continue;
    if (word == value) return;
    allowed.push_back(fmt::format("'{}'", word));
  }
  throw InputError("{} must be {}, not '{}'", name, fmt::join(allowed, " or "), value);
}

Settings::Settings(std::span<const Parameter> parameters, ParameterValues given) : values_(std::move(given)) {
  for (const Parameter& parameter : parameters)
    parameter.check(values_.emplace(parameter.name, parameter.fallback).first->second);
}

std::vector<int64_t> Settings::numbers(std::string_view name) const { return numbers_in(text(name)); }

}  // namespace ipusim::generate
