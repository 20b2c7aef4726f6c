#pragma once

/// @file
/// Hardware faults that can be injected into a simulated device, to test how software recovers.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ipusim {

struct Machine;

/// A failure of the hardware, and when it is to happen. docs/faults.md is the manual.
struct InjectedFault {
  /// What fails. docs/faults.md gives each kind's effect, and the error that the runtime throws.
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
  /// What triggers the fault.
  enum class Event : uint8_t {
    /// Each run's first sync from `cycle` on.
    sync,
    run,     ///< A start, or a release from a host sync.
    dma,     ///< The start of a DMA list.
    stream,  ///< The transfer of a stream item.
    interrupt,
    mailbox,  ///< A command to the board controller.
    now,      ///< The injection itself.
  };
  /// Leaves a field to be drawn from the seed.
  static constexpr int64_t drawn = -1;

  Kind kind = Kind::any;
  Event event = Event::sync;
  /// For Event::sync, the earliest cycle of a run at which the fault happens.
  int64_t cycle = 0;
  /// A number of cycles below this is drawn, and added to `cycle`.
  int64_t within = 0;
  /// How many of the events go by before the one that triggers the fault.
  int64_t after = 0;
  /// If this is n and not 0, the fault recurs, with a probability of 1 / n at each event. Otherwise it happens once.
  int64_t one_in = 0;
  int64_t seed = 0;
  /// How many times a packet is damaged, how many interrupts are lost or spurious, or how many trainings a link needs
  /// to come up again.
  int64_t count = 1;

  int64_t chip = drawn;
  int64_t tile = drawn;
  /// The chip at the link's other end.
  int64_t peer = drawn;
  int64_t address = drawn;
  int64_t bit = drawn;

  /// Where the fault was specified, for error messages.
  std::string place = "a fault";

  /// Throws InputError if a value is out of range, or the machine has no such chip, tile, link or address.
  void check(const Machine& machine) const;
};

std::string_view name_of(InjectedFault::Kind kind);

/// Reads one fault or a list of them, as the `faults` key has them. Throws InputError.
std::vector<InjectedFault> parse_faults(const std::string& yaml, const std::string& name);
/// Returns the fault as one line of YAML that `parse_faults` accepts.
std::string to_yaml(const InjectedFault& fault);

}  // namespace ipusim
