#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "runtime/executable/step_map.hpp"
#include "runtime/tensor/tensor.hpp"
#include "spec/elf_file.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim {

struct StreamInfo {
  std::string name;
  /// Of one item, as the host sees it. Its bytes on the stream are of the narrowed type.
  TensorType type;
  bool to_host = false;
  /// One source feeds every replica.
  bool broadcast = false;
  /// How many items may be on their way. With zero there is no prefetch, and the tiles wait for each item.
  uint32_t depth = 1;
  /// The feed queue that it belongs to, if any. Then that starts its name.
  std::string queue;
  /// The one chip of each replica that uses it.
  uint32_t chip = 0;
  /// The value that an input was compiled for. Then no program reads it.
  std::optional<HostTensor> fixed;
  /// For an input or output of a model: how many batches, of one item each, a run streams through it.
  uint32_t batches = 1;
  /// The cycles may depend on the values of its items, so a timing-only run needs them. The compiler sets this.
  bool decides_time = true;
  static constexpr uint32_t max_depth = 4096;

  [[nodiscard]] TensorType device_type() const { return {narrowed(type.type), type.shape}; }
};

/// Rows in streaming memory. Each replica has its own.
struct RemoteBufferInfo {
  std::string name;
  /// On the device.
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
  struct Piece {
    TileId tile;
    TileAddress address;
    /// Of its first element, in the row-major tensor.
    int64_t offset;
    Shape extents;
  };

  /// Of a tensor that is split between chips. Each chip's part is `run` elements of every `pitch`, from that chip's
  /// start on. Parts may overlap.
  struct Parts {
    int64_t run = 0;
    int64_t pitch = 0;
    /// By chip of the replica.
    std::vector<int64_t> starts;
  };

  /// In the row-major tensor, for each axis of a piece.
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

struct ProgramInfo {
  std::string name;
  /// Indices of the streams that it uses.
  std::vector<uint32_t> streams;
};

/// A compiled set of programs for one machine structure: what an .ipux file holds.
struct Executable {
  Machine machine;
  /// All run the same images, each on `chips` consecutive chips.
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
  /// In order of tile.
  std::vector<ImagePatch> patches;
  /// By table, then replica.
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
  uint32_t chips = 1;
  /// It has code that may write to the tiles' consoles.
  bool prints = false;
  StepMap step_map;
  /// The ELF file that `code` came from, for a debugger.
  Blob elf;
  /// The groups of chips that its syncs name, by their place here counted from 1. If there are none, its syncs have a
  /// bit for each chip.
  std::vector<ChipSet> sync_groups;

  [[nodiscard]] uint32_t total_chips() const { return replicas * chips; }
  [[nodiscard]] uint32_t active_tiles() const { return static_cast<uint32_t>(tile_images.size()) / chips; }
  [[nodiscard]] ChipId chip_of(uint32_t replica, uint32_t chip) const { return ChipId{replica * chips + chip}; }

  /// Throws InputError, saying what differs, unless the device's structure is the one compiled for.
  void check_runs_on(const Machine& device) const;
};

/// Throws InputError on failure, and then leaves any earlier file as it was.
void save_executable(const Executable& executable, const std::filesystem::path& path);

/// Throws InputError saying whether the file is of another kind, truncated, altered or from a newer version.
Executable load_executable(const std::filesystem::path& path);

/// For a cache: the same without the values of remote buffers and of tensors that have a `source`. Loading takes
/// the latter from `weights`, and leaves the buffers to the caller.
void save_without_weights(const Executable& executable, const std::filesystem::path& path);
Executable load_with_weights(const std::filesystem::path& path, std::span<const HostTensor> weights);

/// Whether the file starts as an executable does.
bool looks_like_executable(const std::filesystem::path& path);

}  // namespace ipusim
