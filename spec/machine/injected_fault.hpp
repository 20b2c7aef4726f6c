#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ipusim {

struct Machine;

/// A failure of the hardware, and when it is to happen. docs/faults.md is the manual.
struct InjectedFault {
  enum class Kind : uint8_t {
    bit_flip,
    hung_tile,
    link_errors,
    link_down,
    dma_error,
    lost_interrupt,
    spurious_interrupt,
    mailbox_timeout,
    surprise_removal,
    /// One of the above, drawn from the seed.
    any,
    stuck_bit,
  };
  enum class Event : uint8_t {
    /// Each run's first sync from `cycle` on.
    sync,
    run,
    dma,
    stream,
    interrupt,
    mailbox,
    now,
  };
  /// Leaves a field to be drawn from the seed.
  static constexpr int64_t drawn = -1;

  Kind kind = Kind::any;
  Event event = Event::sync;
  int64_t cycle = 0;
  /// A number of cycles below this is drawn, and added to `cycle`.
  int64_t within = 0;
  /// How many of the events pass first.
  int64_t after = 0;
  /// If not 0, it happens again and again: at each event with a chance of one in this.
  int64_t one_in = 0;
  int64_t seed = 0;
  /// Of packets or interrupts.
  int64_t count = 1;

  int64_t chip = drawn;
  int64_t tile = drawn;
  /// The chip at the link's other end.
  int64_t peer = drawn;
  int64_t address = drawn;
  int64_t bit = drawn;

  /// Where it was written, for messages.
  std::string place = "a fault";

  /// Throws InputError if a value is out of range, or the machine has no such chip, tile, link or address.
  void check(const Machine& machine) const;
};

std::string_view name_of(InjectedFault::Kind kind);

/// Reads one fault or a list of them, as the `faults` key has them. Throws InputError.
std::vector<InjectedFault> parse_faults(const std::string& yaml, const std::string& name);
/// On one line.
std::string to_yaml(const InjectedFault& fault);

}  // namespace ipusim
