#pragma once

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "support/error.hpp"

namespace ipusim::report {

/// A value in a profile that knows its way from the root, for messages. It must not outlive the field that it came
/// from.
class Field {
 public:
  explicit Field(const nlohmann::json& root) : value_(root) {}

  [[nodiscard]] Field member(const char* key) const {
    if (!has(key)) fail(fmt::format("has no '{}'", key));
    return {value_[key], this, key, 0};
  }
  [[nodiscard]] bool has(const char* key) const {
    if (!value_.is_object()) fail("must be an object");
    return value_.contains(key);
  }
  [[nodiscard]] Field item(size_t index) const { return {value_.at(index), this, nullptr, index}; }

  size_t length(size_t least = 0, size_t most = UINT32_MAX) const {
    if (!value_.is_array()) fail("must be a list");
    if (value_.size() < least || value_.size() > most) {
      fail(fmt::format("has {} entries, but must have {}", value_.size(),
                       least == most ? std::to_string(least) : fmt::format("from {} to {}", least, most)));
    }
    return value_.size();
  }
  double amount() const {
    if (!value_.is_number() || value_.get<double>() < 0) fail("must be a number, 0 or more");
    return value_.get<double>();
  }
  double positive() const {
    if (!value_.is_number() || value_.get<double>() <= 0) fail("must be a number above 0");
    return value_.get<double>();
  }
  uint64_t whole(uint64_t least, uint64_t most) const {
    if (!value_.is_number_unsigned() || value_.get<uint64_t>() < least || value_.get<uint64_t>() > most) {
      fail(fmt::format("must be a whole number from {} to {}", least, most));
    }
    return value_.get<uint64_t>();
  }
  size_t index_into(size_t count, std::string_view things) const {
    if (!value_.is_number_unsigned() || value_.get<uint64_t>() >= count) {
      fail(fmt::format("must be the index of one of the {} {}", count, things));
    }
    return value_.get<size_t>();
  }
  std::string text() const {
    if (!value_.is_string()) fail("must be a string");
    return value_.get<std::string>();
  }
  /// These two give the default if the object lacks the key.
  [[nodiscard]] std::string text_of(const char* key) const { return has(key) ? member(key).text() : ""; }
  [[nodiscard]] double amount_of(const char* key) const { return has(key) ? member(key).amount() : 0; }
  void flag() const {
    if (!value_.is_boolean()) fail("must be true or false");
  }
  [[noreturn]] void fail(std::string_view complaint) const {
    throw InputError("{} {}", parent_ != nullptr ? path() : "the profile", complaint);
  }

 private:
  Field(const nlohmann::json& value, const Field* parent, const char* key, size_t index)
      : value_(value), parent_(parent), key_(key), index_(index) {}

  [[nodiscard]] std::string path() const {
    if (parent_->parent_ == nullptr) return key_;
    return key_ != nullptr ? fmt::format("{}.{}", parent_->path(), key_)
                           : fmt::format("{}[{}]", parent_->path(), index_);
  }

  const nlohmann::json& value_;
  const Field* parent_ = nullptr;
  const char* key_ = nullptr;
  size_t index_ = 0;
};

}  // namespace ipusim::report
