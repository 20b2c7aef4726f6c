#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "sim/base/arena.hpp"
#include "sim/blocks/replacements.hpp"
#include "sim/blocks/tile_memory.hpp"
#include "spec/trace.hpp"

namespace ipusim::sim {

constexpr Cycles no_deadline{std::numeric_limits<int64_t>::max()};

/// Why a core stopped running.
enum class Stop : uint8_t { budget, sync, skip, exited, console_full, access };

/// The operands of the sync, exchange or skip instruction that a core has stopped at.
struct SyncOperands {
  isa::Zone zone = isa::Zone::chip;
  TileAddress list;
  uint32_t list_bytes = 0;
  uint32_t syncs_to_skip = 0;
  /// In the system zone, this is what the sync group registers hold.
  uint64_t group = 0;

  void archive(Archive& archive) {
    archive.up_to(zone, isa::Zone::host);
    archive(list, list_bytes, syncs_to_skip, group);
  }
};

/// What the checks on tile code are told of a program's codelets.
struct Codelets {
  /// They may read the memory below this address.
  uint32_t code_end = 0;
  /// By its entry, this has the address of each one's FieldLetters (firmware/codelet.hpp).
  std::map<uint32_t, uint32_t> letters;
};

/// What an exchange port has found out about a well-formed list that stays on its chip.
struct ListSummary {
  /// Of what the exchange's plan depends on. It is 0 until the port has examined the list.
  uint64_t hash = 0;
  /// It has all the bytes that are sent.
  AddressRange sent{};
  /// The size of the tile's block of messages.
  uint32_t block_bytes = 0;
  /// The words of the list from the first send to the end of the last. If they are none, the block is a copy of `sent`.
  uint32_t first_word = 0;
  uint32_t end_word = 0;
};

/// A load or store of a word, at this offset from isa::peripheral_base.
struct PeripheralAccess {
  uint32_t offset = 0;
  uint32_t value = 0;
  bool write = false;
};

/// What executes a tile's program, as the chip and the board controller see it. It is resumable: it runs in turns of a
/// bounded length. Different cores may take their turns on different threads.
class Core {
 public:
  struct Turn {
    /// The turn lasts for about this many scalar instructions. A unit's issue slots count for a fraction each.
    int64_t budget;
    Cycles deadline = no_deadline;
    /// If the core has stopped at a sync or a skip, this ends that, at the given time.
    std::optional<Cycles> release;
    /// Where the core may keep the superstep in compiled form, until its next `start`.
    Arena::Cursor* supersteps = nullptr;
    /// Whenever a vertex ends, and when it stops, the core adds its units' work, its instructions and the vertex's
    /// cycles.
    Activity* activity = nullptr;
  };

  /// Where a turn has left the core.
  struct Progress {
    Stop stop = Stop::budget;
    bool is_io_tile = false;
    /// The supervisor's time.
    Cycles clock;
    /// The instructions that the turn retired.
    int64_t retired = 0;
    SyncOperands sync;
    /// If the core can tell when the same list comes again, the port may keep its summary here. It is valid until the
    /// next turn.
    ListSummary* list = nullptr;
  };

  /// What a turn needs in the host's cache after the core itself, in the order in which one leads to the other.
  enum class Warming : uint8_t { superstep, operands };

  virtual ~Core() = default;

  /// Asks for the replacements of the blocks inside the core.
  virtual void attach(blocks::Replacements& replacements) = 0;
  /// Starts the supervisor at cycle 0, with sp at the top of memory and all other state cleared.
  virtual void start(TileAddress entry) = 0;
  /// Throws Trap, with its place filled in, on a fault or past the deadline.
  virtual Progress take_turn(const Turn& turn) = 0;

  /// From now on, a turn stops at an access to a peripheral, and does so again until that access is finished.
  /// If a design is given, it may also interrupt the core and master its memory.
  virtual void enable_peripherals(blocks::Peripheral* design) = 0;
  [[nodiscard]] virtual PeripheralAccess access() = 0;
  /// The access retires one instruction. It takes an issue slot, and then as many more as cover `wait`.
  virtual void finish_access(uint32_t loaded, Cycles wait) = 0;

  /// Unless it is given null, all its memory counts as never written, and its accesses are checked from now on. The
  /// codelets must outlive that.
  virtual void set_checking(const Codelets* codelets) = 0;
  /// Between turns, this has its state, without its memory, its console and its trace.
  virtual void archive(Archive& archive) = 0;

  /// Completes a fault with the place of the present instruction.
  [[nodiscard]] virtual Fault locate(Fault fault) const = 0;
  /// The supervisor's time.
  [[nodiscard]] virtual Cycles clock() const = 0;
  /// The time of the context that executes next.
  [[nodiscard]] virtual Cycles context_clock() const = 0;
  virtual TileMemory& memory() = 0;
  /// How much of the object, from its start, the chip should have the host load into its cache ahead of a turn.
  [[nodiscard]] virtual size_t state_bytes() const = 0;
  /// Starts loading more of what the next turn is likely to need.
  virtual void warm(Warming stage) const = 0;

  /// Why the last turn ended, or Stop::budget if the core has gone on since.
  [[nodiscard]] Stop last_stop() const { return last_stop_; }
  [[nodiscard]] uint8_t exit_code() const { return exit_code_; }
  /// The ConsoleRecords that the host has not read yet.
  std::string& console() { return console_; }
  /// The vertices that have ended since the chip last took them.
  std::vector<TraceRecord>& trace() { return trace_; }

 protected:
  Stop last_stop_ = Stop::budget;
  uint8_t exit_code_ = 0;
  std::string console_;
  std::vector<TraceRecord> trace_;
};

}  // namespace ipusim::sim
