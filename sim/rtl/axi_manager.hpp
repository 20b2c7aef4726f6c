#pragma once

#include <list>

#include "sim/blocks/memory.hpp"
#include "sim/rtl/axi_pins.hpp"

namespace ipusim::rtl {

/// Drives a design's AXI4 or AXI4-Lite subordinate port, and checks the design's side of the protocol.
///
/// On AXI4 it splits accesses into incrementing bursts, keeps several in flight with different IDs, and is always ready
/// for answers. On AXI4-Lite it makes one transfer at a time, and takes an answer a clock after that appears.
class AxiManager {
 public:
  /// If `has_registers`, an access of one word is a transfer of only that word, however wide the bus is.
  AxiManager(DesignBench& bench, const AxiPins& pins, const RtlSetup::Attachment& setup, const AxiChecker& checker,
             bool has_registers);

  /// The accesses must stay where they are until it is no longer busy.
  void begin(std::span<const blocks::Access> accesses);
  [[nodiscard]] bool is_busy() const { return !in_flight_.empty() || !waiting_.empty(); }

  /// These two are called in each clock, before and after settling.
  void drive();
  void sample();

 private:
  /// One transaction.
  struct Burst {
    /// The part of an access that it moves.
    blocks::Access part;
    /// Its address on the bus, and the bytes of each of its beats.
    uint64_t start = 0;
    uint32_t beat_bytes = 0;
    uint32_t beats = 0;
    uint64_t id = 0;
    bool is_addressed = false;
    uint32_t beats_moved = 0;
    /// A write has had its response, or a read all its data.
    bool is_answered = false;

    [[nodiscard]] bool is_accepted() const { return is_addressed && (!part.write || beats_moved == beats); }
  };

  struct AddressPins {
    AddressPins(const AxiPins& pins, const std::string& channel, const std::string& answers);

    Pin valid, ready, address;
    OptionalPin id, length, size, type;
    /// The ID that comes back with an answer.
    OptionalPin answer_id;
    /// The burst that is offered in this clock, or that was offered in the last and is still to be accepted.
    Burst* offered = nullptr;
  };

  [[nodiscard]] Burst next_burst() const;
  void admit();
  void drive_address(AddressPins& channel, bool write);
  void drive_data();
  /// Where the next beat's bytes lie in the burst's part, and the lane of the first.
  [[nodiscard]] std::pair<std::span<std::byte>, size_t> next_beat(const Burst& burst) const;
  /// The burst that an answer on this channel belongs to, or null. It checks that such an answer may come now.
  Burst* answered_burst(const CheckedChannel& channel, const AddressPins& address, bool write);
  void check_response(const OptionalPin& response) const;
  void note_progress();

  DesignBench& bench_;
  const AxiChecker& checker_;
  AddressPins write_address_, read_address_;
  Pin write_valid_, write_ready_, write_data_;
  OptionalPin strobes_, write_last_, write_id_;
  CheckedChannel written_, read_;
  Pin read_data_;
  OptionalPin write_response_, read_response_, read_last_;

  uint32_t bus_bytes_ = write_data_.width / 8;
  bool is_lite_ = !write_address_.length && !read_address_.length;
  bool has_registers_;
  uint64_t most_beats_;
  size_t most_in_flight_;

  /// The accesses that have not all been made into bursts, and how much of the first has.
  std::span<const blocks::Access> waiting_;
  size_t taken_bytes_ = 0;
  std::list<Burst> in_flight_;
  uint64_t issued_ = 0;
  /// As AddressPins::offered, for the write data.
  Burst* writing_ = nullptr;
  bool has_progressed_ = false;
};

}  // namespace ipusim::rtl
