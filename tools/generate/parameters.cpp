#include "tools/generate/parameters.hpp"

#include <fmt/format.h>

#include <vector>

#include "support/error.hpp"
#include "support/parse_number.hpp"

namespace ipusim::generate {

void Parameter::check(const std::string& value) const {
  std::vector<std::string> allowed;
  if (most > 0) {
    if (int64_t number = 0; parse_number(value, number) && number >= least && number <= most) return;
    allowed.push_back(fmt::format("a whole number from {} to {}", least, most));
  }
  for (const std::string_view word : words) {
    if (word.empty()) continue;
    if (word == value) return;
    allowed.push_back(fmt::format("'{}'", word));
  }
  throw InputError("{} must be {}, not '{}'", name, fmt::join(allowed, " or "), value);
}

}  // namespace ipusim::generate
