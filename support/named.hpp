#pragma once

#include <string>
#include <vector>

#include "support/error.hpp"
#include "support/suggestion.hpp"

namespace ipusim {

/// The position of the item whose `name` matches. Otherwise throws InputError, calling the items `kind`.
template <typename Items>
size_t index_named(const Items& items, std::string_view name, std::string_view kind) {
  for (size_t index = 0; index < items.size(); ++index) {
    if (items[index].name == name) return index;
  }
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const auto& item : items) names.push_back(item.name);
  throw InputError("there is no {} named '{}'; {}", kind, name, suggestion(name, names));
}

}  // namespace ipusim
