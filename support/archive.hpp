#pragma once

#include <array>
#include <bit>
#include <bitset>
#include <cstring>
#include <span>
#include <vector>

#include "support/error.hpp"

namespace ipusim {

static_assert(std::endian::native == std::endian::little, "an archive holds numbers as they are in memory");

/// Writes values as bytes, or reads them back, so that one function can describe both.
///
/// It takes integers, units, pairs, arrays, containers, and any type with a member `archive(Archive&)`. What it reads
/// may be anything, so reading throws InputError unless each value is one that its type can hold. Signed numbers are
/// also kept so far from their limits that sums of them cannot overflow.
class Archive {
 public:
  /// This one writes.
  Archive() = default;
  explicit Archive(std::span<const std::byte> bytes) : is_reading_(true), unread_(bytes) {}

  [[nodiscard]] bool is_reading() const { return is_reading_; }
  [[nodiscard]] std::vector<std::byte>& written() { return written_; }

  template <typename... Values>
  void operator()(Values&... values) {
    (one(values), ...);
  }

  /// For an enumeration.
  template <typename Value>
  void up_to(Value& value, Value last) {
    auto number = static_cast<uint8_t>(value);
    one(number);
    require(number <= static_cast<uint8_t>(last));
    value = static_cast<Value>(number);
  }

  /// Writes the value, or returns whether the one that it reads is equal.
  template <typename Value>
  [[nodiscard]] bool same(const Value& value) {
    Value stored = value;
    one(stored);
    return stored == value;
  }

  /// For a sequence whose elements `each` archives.
  template <typename Sequence, typename Each>
  void sequence(Sequence& values, Each each) {
    const uint64_t count = size_of(values);
    if (is_reading_) values.clear();
    for (uint64_t i = 0; i < count; ++i) each(is_reading_ ? values.emplace_back() : values[i]);
  }

  /// Their number is not stored.
  void bytes(std::span<std::byte> data) {
    if (!is_reading_) return write(data);
    require(data.size() <= unread_.size());
    if (!data.empty()) std::memcpy(data.data(), unread_.data(), data.size());
    unread_ = unread_.subspan(data.size());
  }
  void write(std::span<const std::byte> data) { written_.insert(written_.end(), data.begin(), data.end()); }

  void require(bool holds) const {
    if (is_reading_ && !holds) throw InputError("it is damaged");
  }
  void require_end() const { require(unread_.empty()); }

 private:
  template <typename Container>
  uint64_t size_of(const Container& values) {
    uint64_t count = values.size();
    one(count);
    require(count <= unread_.size());
    return count;
  }

  void one(bool& value) { up_to(value, true); }

  template <size_t count>
  void one(std::bitset<count>& bits) {
    for (size_t first = 0; first < count; first += 64) {
      uint64_t word = (bits >> first & std::bitset<count>(~uint64_t{0})).to_ullong();
      one(word);
      bits = (bits & ~(std::bitset<count>(~uint64_t{0}) << first)) | std::bitset<count>(word) << first;
    }
  }

  template <typename Value>
  void one(Value& value) {
    if constexpr (requires { value.archive(*this); }) {
      value.archive(*this);
    } else if constexpr (std::is_integral_v<Value>) {
      bytes(std::as_writable_bytes(std::span(&value, 1)));
      if constexpr (std::is_same_v<Value, int64_t>) require(value > -(int64_t{1} << 59) && value < int64_t{1} << 59);
    } else if constexpr (requires { value.value; }) {
      one(value.value);
      // Times are multiplied, to count fractions of a cycle.
      if constexpr (sizeof(value) == 8) require(value.value > -(int64_t{1} << 48) && value.value < int64_t{1} << 48);
    } else if constexpr (requires { value.second; }) {
      (*this)(value.first, value.second);
    } else if constexpr (requires { std::tuple_size<Value>::value; }) {
      for (auto& element : value) one(element);
    } else if constexpr (requires { typename Value::mapped_type; }) {
      std::vector<std::pair<typename Value::key_type, typename Value::mapped_type>> entries(value.begin(), value.end());
      one(entries);
      if (is_reading_) value = Value(entries.begin(), entries.end());
    } else if constexpr (requires { typename Value::key_type; }) {
      std::vector<typename Value::key_type> keys(value.begin(), value.end());
      one(keys);
      if (is_reading_) value = Value(keys.begin(), keys.end());
    } else if constexpr (sizeof(typename Value::value_type) == 1) {
      value.resize(size_of(value));
      bytes(std::as_writable_bytes(std::span(value)));
    } else {
      sequence(value, [this](auto& element) { this->one(element); });
    }
  }

  bool is_reading_ = false;
  std::span<const std::byte> unread_;
  std::vector<std::byte> written_;
};

}  // namespace ipusim
