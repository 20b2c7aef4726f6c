#pragma once

// The lower level of the compiler: buffers on tiles, and the steps that all tiles take together.

#include <algorithm>
#include <optional>
#include <variant>

#include "runtime/executable/executable.hpp"
#include "spec/isa/exchange.hpp"

namespace ipusim::compiler {

using ipusim::to_string;

using BufferId = uint32_t;
/// An index into `TileProgram::labels`.
using LabelId = uint32_t;

/// An index into `TileProgram::replica_words`: a number that differs between replicas, and is added to a word of the
/// image when that is loaded.
using ReplicaWord = uint32_t;

/// Memory on one tile. Unless it is persistent, it lives from the first step that names it to the last.
struct Buffer {
  TileId tile;
  LabelId label;
  int64_t bytes;
  bool persistent = false;
  /// A pass of the loops around its first use reads what the pass before left in it.
  bool loops_back = false;
};

struct Place {
  BufferId buffer;
  int64_t offset = 0;

  Place operator+(int64_t bytes) const { return {buffer, offset + bytes}; }
};

/// A piece of work for a tile's workers: a function of the firmware, and its state.
struct Vertex {
  /// The buffer's address is added to a word of the state.
  struct Reference {
    uint32_t word;
    BufferId buffer;
  };

  struct Patch {
    uint32_t word;
    ReplicaWord added;
  };

  TileId tile;
  std::string_view function;
  uint32_t workers = 1;
  std::vector<uint32_t> state;
  std::vector<Reference> references;
  std::vector<Patch> patches;
  /// The function runs on the supervisor, and starts the workers itself.
  bool supervises = false;

  /// Returns the byte position of the fields.
  template <typename Fields>
  size_t append(const Fields& fields) {
    static_assert(std::has_unique_object_representations_v<Fields> && sizeof(Fields) % 4 == 0);
    const size_t first = state.size();
    state.resize(first + sizeof(Fields) / 4);
    std::memcpy(&state[first], &fields, sizeof(Fields));
    return first * 4;
  }

  /// Makes the word at a byte position the address of `place`.
  void refer(size_t position, Place place) {
    state[position / 4] = static_cast<uint32_t>(place.offset);
    references.push_back({static_cast<uint32_t>(position / 4), place.buffer});
  }
};

/// Vertices that need no sync between them, or with the steps on either side. A tile runs its own in order.
struct ComputeSet {
  std::vector<Vertex> vertices;
  /// For profiles.
  int64_t flops = 0;
};

/// Fills the same shape of buffer on several tiles at once. Patterns' addresses are offsets into their buffers.
struct Multicast {
  struct Message {
    BufferId source;
    isa::Pattern from;
    isa::Pattern to;
  };

  std::vector<BufferId> receivers;
  std::vector<Message> messages;
};

/// A descriptor that reaches beyond the chip. Its pattern's address is an offset into the buffer.
struct ExternalTransfer {
  BufferId buffer;
  isa::Descriptor descriptor;
  /// A remote transfer's row numbers.
  std::optional<Place> rows;
  /// Added to the pattern's address, and to the peer.
  std::optional<ReplicaWord> address_word;
  std::optional<ReplicaWord> peer_word;
};

/// A sync, then transfers. Everything sent is read before anything received is written.
struct Exchange {
  std::vector<Multicast> multicasts;
  std::vector<ExternalTransfer> external;
  /// If it syncs several chips, this is an index into `TileProgram::sync_groups`.
  std::optional<uint32_t> group;
};

/// Control flow, which every tile of the program follows. Steps between an opening kind and its `end` are its body.
struct Control {
  enum class Kind { program, repeat, loop, branch, exit_unless, end, passes, function, invoke };
  Kind kind;
  /// For each tile: a repeat's counter, or the byte that a branch or exit tests.
  std::vector<BufferId> words;
  /// What a repeat sets its counters to, unless an exchange has set them.
  std::optional<int32_t> count;
  /// The first of the `count` passes, of the repeat around it, in which the body runs; or the number of a function.
  int32_t number = 0;
  /// The exchange, and its multicast, that sets the words.
  std::optional<std::pair<size_t, size_t>> set_by;
  /// The weights that an invoke gives its function. The function's steps name those of its first invoke, and each
  /// call reads its own in their place.
  std::vector<BufferId> weights;
  /// The same for the numbers of remote buffers.
  std::vector<uint32_t> remote_buffers;

  [[nodiscard]] bool gives_operands() const { return !weights.empty() || !remote_buffers.empty(); }
  [[nodiscard]] bool opens() const { return kind != Kind::exit_unless && kind != Kind::end && kind != Kind::invoke; }
  [[nodiscard]] bool loops() const { return kind == Kind::repeat || kind == Kind::loop; }
};

struct Step {
  LabelId label;
  std::variant<ComputeSet, Exchange, Control> action;
  /// In the function that repeated layers share, the step's label in call k is this plus k. Elsewhere it is 0.
  LabelId call_labels = 0;
};

/// A StoredTensor whose pieces have buffers, in order, and no addresses yet.
struct TensorBuffers {
  StoredTensor tensor;
  std::vector<BufferId> buffers;
};

/// What one chip does.
struct TileProgram {
  /// All buffers and vertices are on the first so many tiles.
  uint32_t tiles = 1;
  std::vector<std::string> labels = {""};
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<TensorBuffers> tensors;
  /// Each has a value for every replica.
  std::vector<std::vector<uint32_t>> replica_words;
  /// Each has, for every replica, the chips that meet at a sync.
  std::vector<std::vector<ChipSet>> sync_groups;
  /// Those from here on are I/O tiles.
  uint32_t first_io_tile = ~0U;
  /// The isa::FloatExceptions that stop a vertex.
  uint32_t float_traps = 0;
  /// By label. Those of an earlier chip's labels are empty, and the last labels may have none.
  std::vector<Origin> origins;

  [[nodiscard]] TileId tile_of(BufferId buffer) const { return buffers[buffer].tile; }
  /// Returns the index of this entry of `sync_groups`, which it adds unless it is there.
  uint32_t sync_group(std::vector<ChipSet> by_replica) {
    const auto index = static_cast<uint32_t>(std::ranges::find(sync_groups, by_replica) - sync_groups.begin());
    if (index == sync_groups.size()) sync_groups.push_back(std::move(by_replica));
    return index;
  }
};

/// Gives the control steps, which so far have a word on tile 0, one on each of `tiles`. Only when a program is complete
/// is it known which tiles have to follow them.
void reach_tiles(TileProgram& program, uint32_t tiles);

/// One line for each step, with its tiles, messages and bytes.
std::string to_string(const TileProgram& program);

}  // namespace ipusim::compiler
