#pragma once

// The contract between the suite and the program that it runs on the tiles.

#include <stdint.h>

#include "spec/isa/extension.hpp"

namespace ipusim::conformance {

/// The low byte of the host's word. The rest is its operand. A host sync follows each, unless it ends the run.
enum class Task : uint32_t {
  nothing,
  /// With the operand plus the tile's number.
  exit,
  spin,
  /// Syncs with the chip so many times.
  sync,
  /// Tile 0 exits, and the others sync.
  desert,
  /// These three are done by the tile that the operand names; the store by its last worker.
  illegal_instruction,
  bad_load,
  bad_store,
  /// Writes `greeting` so many times.
  print,
  /// Tile 0 of chip 0 sends the operand to tile 0 of chip 1, which keeps it in `received`.
  cross_link,
  /// So many times, tile 0 of chip 0 reads a word of stream 0, and writes one more to stream 1.
  echo,
  /// Tile 0 reads the word in that row of remote buffer 0 into `received`.
  read_row,
};

constexpr uint32_t word_for(Task task, uint32_t operand = 0) { return static_cast<uint32_t>(task) | operand << 8; }

/// What each tile keeps at `notes_address`.
struct Notes {
  /// Tasks begun.
  uint32_t tasks;
  uint32_t last_word;
  uint32_t received;
};

constexpr uint32_t notes_address = isa::memory_base + 0x2000;
/// From here, 4 KiB are free on any machine.
constexpr uint32_t free_address = notes_address + 0x100;
constexpr uint32_t bad_address = 0x40;
inline constexpr char greeting[] = "hello, host";

}  // namespace ipusim::conformance
