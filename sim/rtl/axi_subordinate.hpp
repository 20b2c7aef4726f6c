#pragma once

#include <deque>
#include <functional>

#include "sim/blocks/memory.hpp"
#include "sim/rtl/axi_pins.hpp"

namespace ipusim::rtl {

/// Serves a design's AXI4 or AXI4-Lite manager port from a memory, and checks the design's side of the protocol.
/// The port may lack its write channels or its read channels. Answers come in order, a beat in each clock.
class AxiSubordinate {
 public:
  /// Makes an access, and returns false if the memory has no such bytes.
  using Memory = std::function<bool(const blocks::Access&)>;

  AxiSubordinate(const AxiPins& pins, const AxiChecker& checker, Memory memory);

  /// These two are called in each clock, before and after settling.
  void drive();
  void sample();
  /// Whether a transaction is in flight.
  [[nodiscard]] bool is_busy() const;

 private:
  struct Burst {
    uint64_t id, address, beat_bytes, beats, type;
    uint64_t beats_moved = 0;
    bool has_failed = false;

    /// The first address of the next beat, and how many bytes that has from there.
    [[nodiscard]] std::pair<uint64_t, uint64_t> next_beat() const;
  };

  /// An address channel, with the data pins of its direction, and the bursts that it has accepted.
  struct Requests {
    Requests(const AxiPins& pins, const std::string& name, const Pin& data_pin);
    void sample(const AxiChecker& checker);

    CheckedChannel channel;
    Pin address, data;
    OptionalPin id, length, size, type;
    std::deque<Burst> bursts;
  };
  struct Answers {
    Answers(const AxiPins& pins, const std::string& name);

    Pin valid, ready;
    OptionalPin id, response;
  };
  struct Writes {
    Requests requests;
    CheckedChannel data;
    OptionalPin strobes, last;
    Answers answers;
    /// These have had all their data.
    std::deque<Burst> finished;
  };
  struct Reads {
    Requests requests;
    Answers answers;
    OptionalPin last;
    /// The data pins hold the next beat.
    bool is_offered = false;
  };

  void take_write_beat(Writes& writes);
  void offer_read_beat(Reads& reads);

  const AxiChecker& checker_;
  Memory memory_;
  std::optional<Writes> writes_;
  std::optional<Reads> reads_;
};

}  // namespace ipusim::rtl
