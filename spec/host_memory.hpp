#pragma once

// Structures that the driver keeps in DMA memory for the device to read; docs/device.md is the manual.

#include <cstdint>

namespace ipusim {

enum class DmaKind : uint16_t {
  to_tiles,  ///< The same bytes go to each of `tile_count` tiles.
  from_tile,
  from_console,  ///< Takes the oldest `bytes` of the tile's console.
  to_remote,     ///< These three reach the chip's streaming memory, and ignore the tiles.
  from_remote,
  discard_remote,   ///< Makes the range unwritten. It must be a multiple of `remote_alignment`, as must its start.
  from_trace,       ///< Takes the oldest `bytes` of the chip's trace.
  from_checkpoint,  ///< Takes the oldest `bytes` of the device's checkpoint.
  to_checkpoint,    ///< Adds to the checkpoint that is to be restored.
};

constexpr int64_t remote_alignment = 4096;
/// The most that one descriptor moves.
constexpr uint64_t max_dma_bytes = 16 << 20;

/// One entry of the list that DMA_LIST points to.
struct DmaDescriptor {
  uint64_t host_address;
  uint64_t device_address;
  uint64_t bytes;
  DmaKind kind;
  uint16_t chip;
  uint16_t tile;
  uint16_t tile_count;
};
static_assert(sizeof(DmaDescriptor) == 32);

/// A console holds one of these for each `write` call, followed by its bytes.
struct ConsoleRecord {
  uint32_t file;
  uint32_t bytes;
};

/// When one item of a stream moved, in cycles from the start of the run.
struct StreamItemTimes {
  /// Its first byte entered the host link.
  int64_t begin;
  /// Its last byte left the host link.
  int64_t end;
  /// The tiles took it, or handed it over. With buffering, an input can arrive long before that.
  int64_t at_tiles;
};

/// "IPUTIMES". The value of StreamRing::times_key that asks for times.
constexpr uint64_t stream_times_key = 0x53454d4954555049;

constexpr uint64_t no_items = ~uint64_t{0};

/// One entry of the table that STREAM_TABLE points to: a ring of `slots` items. Item n is in slot n % slots.
/// Each side advances its own count when it is done with an item.
struct alignas(64) StreamRing {
  /// In a timing-only run, `no_items` here says that the items have no values.
  uint64_t address;
  uint64_t item_bytes;
  uint32_t slots;
  /// How many items the link moves ahead of the tiles (input) or behind them (output). Zero makes tiles wait for each.
  uint32_t buffering;
  uint64_t host_count;
  uint64_t device_count;
  /// The address of a StreamItemTimes for each slot, which the device writes before it advances its count.
  uint64_t times_address;
  /// Unless this is `stream_times_key` there are no times, so a driver that wants none may leave anything in both.
  uint64_t times_key;
};

/// One entry of the table that SYNC_TABLE points to. Chip c is in the group if bit c % 64 of word c / 64 is set.
struct SyncGroupBits {
  uint64_t words[16];
};
constexpr uint64_t max_sync_groups = 1 << 16;

/// One entry of the table that REMOTE_TABLE points to: where a remote buffer is in each chip's streaming memory.
struct RemoteExtent {
  uint64_t address;
  uint32_t row_bytes;
  uint32_t rows;
};

}  // namespace ipusim
