#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "sim/blocks/exchange_port.hpp"

namespace ipusim::sim {

/// What the RTL of a tile's exchange port has done with the descriptors of the present list, which are numbered from 0.
/// Calls throw Trap.
class RtlPort {
 public:
  using Read = decltype(blocks::ExchangeRequest::read);

  explicit RtlPort(blocks::Block<blocks::ExchangeRequest>& block) : block_(block) {}

  void begin_list() { responses_.clear(); }
  /// Sets the chip's time, which error messages and recordings show.
  void set_cycle(Cycles cycle) { cycle_ = cycle; }

  /// Replaces the message with what the RTL sends.
  void send(size_t number, const isa::Descriptor& descriptor, std::span<std::byte> message, const Read& read) {
    const blocks::Response& response = run(number, descriptor, message, read);
    for (size_t i = 0; i < message.size(); ++i) message[i] = static_cast<std::byte>(response.data[i]);
  }
  /// Gives the RTL a message, unless it has had it already. What it writes is kept for `writes`.
  void receive(size_t number, const isa::Descriptor& descriptor, std::span<const std::byte> message) {
    if (!has_run(number)) run(number, descriptor, message, [](uint32_t, std::span<std::byte>) { return false; });
  }

  [[nodiscard]] bool has_run(size_t number) const { return number < responses_.size() && responses_[number]; }
  [[nodiscard]] Cycles duration(size_t number) const { return Cycles{responses_[number]->time}; }
  /// Each is an ExchangeRequest::written_byte.
  [[nodiscard]] std::span<const uint32_t> writes(size_t number) const { return responses_[number]->data; }

 private:
  const blocks::Response& run(size_t number, const isa::Descriptor& descriptor, std::span<const std::byte> message,
                              const Read& read) {
    std::array<uint32_t, isa::max_descriptor_words> words{};
    uint32_t* const end = isa::encode(descriptor, words.data());
    responses_.resize(std::max(responses_.size(), number + 1));
    return responses_[number].emplace(
        block_.transact({{words.data(), end}, {message.begin(), message.end()}, read}, cycle_));
  }

  blocks::Block<blocks::ExchangeRequest>& block_;
  Cycles cycle_;
  std::vector<std::optional<blocks::Response>> responses_;
};

}  // namespace ipusim::sim
