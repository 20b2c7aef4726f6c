#pragma once

/// @file
/// The elements that infeed and outfeed queues carry.

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "support/error.hpp"
#include "support/suggestion.hpp"

namespace ipusim {

/// What a queue carries: one tensor, a tuple of them, or a dict.
template <typename Value>
struct Feed {
  /// For each member, what its stream's name has after the queue's: "" for a lone tensor, "[0]" in a tuple, ".key" in
  /// a dict. A dict's members are in the order of their keys.
  std::vector<std::string> suffixes;
  std::vector<Value> members;

  Feed() = default;
  Feed(Value tensor) : suffixes{""}, members{std::move(tensor)} {}  // NOLINT(google-explicit-constructor)

  /// Makes a feed whose members are found by position.
  static Feed tuple(std::vector<Value> values) {
    Feed feed;
    for (size_t i = 0; i < values.size(); ++i) feed.suffixes.push_back(fmt::format("[{}]", i));
    feed.members = std::move(values);
    return feed;
  }

  /// Makes a feed whose members are found by key.
  static Feed dict(const std::map<std::string, Value>& values) {
    Feed feed;
    for (const auto& [key, value] : values) {
      feed.suffixes.push_back("." + key);
      feed.members.push_back(value);
    }
    return feed;
  }

  /// Returns a member by position. A lone tensor is member 0. Throws InputError if there is no such member.
  const Value& operator[](size_t index) const {
    if (index >= members.size()) throw InputError("there is no member {} among {}", index, members.size());
    return members[index];
  }
  /// Returns a member of a dict. Throws InputError if there is no such key.
  [[nodiscard]] const Value& at(const std::string& key) const {
    const auto found = std::ranges::find(suffixes, "." + key);
    if (found == suffixes.end()) throw InputError("there is no member '.{}'; {}", key, suggestion("." + key, suffixes));
    return members[found - suffixes.begin()];
  }
};

}  // namespace ipusim
