#pragma once

/// @file
/// The compiler's output, which an Engine runs, and the functions that save and load it as an .ipux file.

#include <filesystem>
#include <functional>
#include <optional>

#include "runtime/executable/step_map.hpp"
#include "runtime/tensor/tensor.hpp"
#include "spec/elf_file.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim {

/// The declaration of a stream, which carries items of one tensor type between the host and each replica.
struct StreamInfo {
  std::string name;
  /// The type of one item, as the host sees it. The bytes on the stream are of `device_type()`.
  TensorType type;
  bool to_host = false;
  /// Whether one source feeds every replica.
  bool broadcast = false;
  /// How many items may be in flight. With zero there is no prefetch, and the tiles wait for each item.
  uint32_t depth = 1;
  /// The name of the feed queue that the stream belongs to, if any. The stream's name then starts with it.
  std::string queue;
  /// The one chip of each replica that uses it.
  uint32_t chip = 0;
  /// For an input that was fixed at compile time, its value. No program reads such a stream.
  std::optional<HostTensor> fixed;
  /// For an input or output of a model: how many batches, of one item each, a run streams through it.
  uint32_t batches = 1;
  /// The cycles may depend on the values of its items, so a timing-only run needs them. The compiler sets this.
  bool decides_time = true;
  static constexpr uint32_t max_depth = 4096;

  /// Returns the type of an item on the device, where int64, float64 and int4 become int32, float32 and int8.
  [[nodiscard]] TensorType device_type() const { return {narrowed(type.type), type.shape}; }
};

/// The declaration of a remote buffer: `repeats` rows in streaming memory. Each replica has its own copy.
struct RemoteBufferInfo {
  std::string name;
  /// The type of one row on the device.
  TensorType row;
  int64_t repeats = 1;
  /// The one chip of each replica that uses it.
  uint32_t chip = 0;
  /// All its rows, flat, if they have values from the start.
  std::optional<HostTensor> initial;
  /// As StreamInfo::decides_time.
  bool decides_time = true;

  static constexpr int64_t max_row_bytes = (int64_t{1} << 31) - 1;
  static constexpr int64_t max_repeats = (int64_t{1} << 31) - 1;
};

/// A word of a tile's image that differs between replicas: loading adds the replica's value of a table to it.
struct ImagePatch {
  TileId tile;
  uint32_t word;
  uint32_t table;
};

/// Where a tensor lies: each piece is a box of it, stored densely.
struct Placement {
  /// The box of the tensor that one tile holds.
  struct Piece {
    TileId tile;
    TileAddress address;
    /// The index of the piece's first element in the row-major tensor.
    int64_t offset;
    Shape extents;
  };

  /// How a tensor is split between chips. Each chip's part is `run` elements of every `pitch`, from that chip's start
  /// on. Parts may overlap.
  struct Parts {
    int64_t run = 0;
    int64_t pitch = 0;
    /// The first element of each chip's part, indexed by the chip within the replica.
    std::vector<int64_t> starts;
  };

  /// For each axis of a piece, its stride in elements of the row-major tensor.
  Shape strides;
  std::vector<Piece> pieces;
  /// If it is set, offsets and strides count the elements of the part that the piece's chip has.
  std::optional<Parts> parts;
};

/// A weight or a variable. The program does not depend on its value. A weight that several chips use has an entry for
/// each.
struct StoredTensor {
  std::string name;
  HostTensor initial;
  /// Programs may change it.
  bool variable = false;
  /// It has no pieces if no program uses the tensor.
  Placement placement;
  /// Constants were worked out from it while compiling, so it cannot be replaced.
  bool folded = false;
  /// Which of the compiled graph's weights and variables it is, or -1 if the compiler made it up.
  int32_t source = -1;
  /// As StreamInfo::decides_time.
  bool decides_time = true;
};

/// Starts the names of the int32 variables, one for each chip, that seed the next random operation.
constexpr std::string_view random_state_name = "random state of chip ";

/// A bool variable of this name is false in a timing-only run, whatever it has been given. What a program ANDs with it
/// therefore decides nothing there, and need not be computed.
constexpr std::string_view full_run_flag_name = "is_full_run";

/// A program that Engine::run can run by name.
struct ProgramInfo {
  std::string name;
  /// Indices of the streams that it uses.
  std::vector<uint32_t> streams;
};

/// A compiled set of programs for one machine structure: what an .ipux file holds.
struct Executable {
  Machine machine;
  /// The number of replicas. All run the same tile images, each on `chips` consecutive chips.
  uint32_t replicas = 1;

  /// The firmware, the same for every tile.
  Blob code;
  TileAddress code_address;
  TileAddress entry;
  std::vector<Symbol> symbols;

  /// Commands and descriptors, for equally many first tiles of each of a replica's chips. The other tiles stay idle.
  /// Patches and pieces name a tile by its place here.
  std::vector<Blob> tile_images;
  TileAddress image_address;
  /// The words of the images that differ between replicas, in order of tile.
  std::vector<ImagePatch> patches;
  /// The values that the patches add, indexed by table and then by replica.
  std::vector<uint32_t> patch_values;

  std::vector<StoredTensor> tensors;
  std::vector<StreamInfo> streams;
  std::vector<RemoteBufferInfo> remote_buffers;
  std::vector<ProgramInfo> programs;
  /// Names of the operations that can abort. Label 0 is unused.
  std::vector<std::string> labels;

  /// How many tiles of a replica hold data or do work.
  uint32_t tiles_used = 0;
  uint32_t max_tile_bytes = 0;
  /// The number of chips in each replica.
  uint32_t chips = 1;
  /// It has code that may write to the tiles' consoles.
  bool prints = false;
  /// The map from the tiles' commands to the program's steps, which a Profiler needs.
  StepMap step_map;
  /// The ELF file that `code` came from, for a debugger.
  Blob elf;
  /// The groups of chips that its syncs name, by their place here counted from 1. If there are none, its syncs have a
  /// bit for each chip.
  std::vector<ChipSet> sync_groups;

  [[nodiscard]] uint32_t total_chips() const { return replicas * chips; }
  /// Returns how many tiles of each chip run the program.
  [[nodiscard]] uint32_t active_tiles() const { return static_cast<uint32_t>(tile_images.size()) / chips; }
  /// Returns the device's number for a chip that is counted within a replica.
  [[nodiscard]] ChipId chip_of(uint32_t replica, uint32_t chip) const { return ChipId{replica * chips + chip}; }

  /// Throws InputError, saying what differs, unless the device's structure is the one compiled for.
  void check_runs_on(const Machine& device) const;
};

/// Writes an .ipux file. Throws InputError on failure, and then leaves any earlier file as it was.
void save_executable(const Executable& executable, const std::filesystem::path& path);

/// Reads an .ipux file. Throws InputError, saying whether the file is of another kind, truncated, altered or from a
/// newer version.
Executable load_executable(const std::filesystem::path& path);

/// Saves an executable for the compilation cache, without the values of remote buffers and of tensors that have a
/// StoredTensor::source.
void save_without_weights(const Executable& executable, const std::filesystem::path& path);
/// Loads a file that `save_without_weights` wrote, and takes the tensors' values from `weights`. The caller must fill
/// in the remote buffers.
Executable load_with_weights(const std::filesystem::path& path, std::span<const HostTensor> weights);

/// Whether the file starts as an executable does.
bool looks_like_executable(const std::filesystem::path& path);

}  // namespace ipusim
