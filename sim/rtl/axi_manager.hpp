#pragma once

#include <initializer_list>
#include <optional>

#include "sim/rtl/bench.hpp"
#include "spec/machine/rtl_setup.hpp"

namespace ipusim::rtl {

/// Drives an AXI4-Lite subordinate, one transfer at a time, and checks its side of the protocol.
class AxiManager {
 public:
  /// Finds the pins, and resets the design.
  AxiManager(Bench& bench, const RtlSetup::Attachment& setup);

  /// A transfer for each of the bus's words that the bytes touch.
  void access(uint64_t address, std::span<std::byte> data, bool write);
  void idle(int64_t clocks);

 private:
  struct Request {
    Pin valid, ready, payload;
  };
  struct Answer {
    Pin valid, ready;
    std::optional<Pin> response, data;
  };

  [[nodiscard]] std::optional<Pin> optional_pin(const std::string& name, bool is_input, uint32_t width) const;
  [[nodiscard]] Request request_channel(const std::string& name, const std::string& payload) const;
  [[nodiscard]] Answer answer_channel(const std::string& name, bool has_data) const;

  /// Holds these channels' valids until each is ready.
  void present(std::initializer_list<const Request*> channels);
  /// Returns the data, if the channel has any.
  uint64_t take(const Answer& channel);
  /// Settles, and checks that no channel but this one has an answer.
  void settle(const Answer* awaited);

  Bench& bench_;
  std::string prefix_;
  Request write_address_ = request_channel("aw", "awaddr");
  Request write_data_ = request_channel("w", "wdata");
  Request read_address_ = request_channel("ar", "araddr");
  Answer written_ = answer_channel("b", false);
  Answer read_ = answer_channel("r", true);
  uint32_t word_bytes_ = write_data_.payload.width / 8;
  std::optional<Pin> strobes_;
};

}  // namespace ipusim::rtl
