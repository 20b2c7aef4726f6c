// Each tile turns its block into abi::SortItems and sorts them. The tiles of a row then merge their blocks in rounds,
// and those that end up with the first items take them apart into the result's planes.

#include <bit>
#include <utility>

#include "compiler/lower/operations.hpp"
#include "compiler/tile/merge_network.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {
namespace {

class SortLowering {
 public:
  SortLowering(const Lowering& lowering, const Node& node, const Sort& sort, const Task& task)
      : lowering_(lowering),
        machine_(lowering.machine),
        task_(task),
        input_type_(task.operands[0].view.type),
        planes_(node.type.shape[0]),
        k_(node.type.shape[2]),
        blocks_(task.work.cuts[1].size() - 1),
        wanted_(ceil_div(k_, task.work.blocks()[1])),
        inverted_(sort.descending ? ~sign_bit : sign_bit) {}

  void run() {
    const std::vector<Place> inputs = fetch(lowering_, task_, 0);
    for (size_t cell = 0; cell < task_.work.cells(); ++cell) sort_block(cell, inputs[cell]);
    lowering_.builder.compute(task_, std::exchange(vertices_, {}));

    for (const std::vector<MergeSplit>& round : merge_rounds(static_cast<int64_t>(blocks_), wanted_)) {
      for (size_t first = 0; first < cells_.size(); first += blocks_) merge_round(round, first);
      lowering_.builder.compute({}, std::exchange(vertices_, {}));
    }

    const std::vector<Place>& results = lowering_.result(task_);
    const auto wanted = static_cast<size_t>(wanted_);
    for (size_t cell = 0; cell < results.size(); ++cell) {
      const size_t block = cell % wanted;
      take_apart(cells_[cell / wanted * blocks_ + block], k_ - task_.work.cuts[1][block], results[cell]);
    }
    lowering_.builder.compute({}, std::move(vertices_));
  }

 private:
  static constexpr uint32_t sign_bit = 1U << 31;
  static constexpr int64_t item_bytes = sizeof(abi::SortItem);
  static constexpr int64_t tag_offset = offsetof(abi::SortItem, tag);

  /// One tile's sorted items, [rows][length].
  struct Cell {
    TileId tile;
    int64_t rows;
    int64_t length;
    BufferId items;
    /// The next merges write here.
    BufferId spare;
  };

  [[nodiscard]] isa::ElementType wide_type() const {
    return is_float(input_type_) ? isa::ElementType::f32 : isa::ElementType::i32;
  }

  void sort_block(size_t index, Place input) {
    const TileId tile = task_.work.tiles[index];
    const int64_t rows = task_.work.extents(index)[0];
    const int64_t length = task_.work.extents(index)[1];
    const auto buffer = [&] { return lowering_.builder.buffer(tile, rows * length * item_bytes); };
    Cell& cell = cells_.emplace_back(Cell{tile, rows, std::min(length, k_), buffer(), buffer()});

    // This transposes, with the shorter axis as the one whose stride must fit in 16 bits.
    const bool by_rows = rows <= length;
    const auto narrow = [](int64_t stride) { return static_cast<int16_t>(stride); };
    const VectorArgument from{input, element_type(input_type_), by_rows ? length : 1, narrow(by_rows ? 1 : length)};
    const VectorArgument to{Place{cell.items}, wide_type(), by_rows ? 2 : 2 * rows, narrow(by_rows ? 2 * rows : 2)};
    VectorChain widen(machine_, tile, std::min(rows, length), std::max(rows, length));
    if (is_float(input_type_)) {
      // A product with 1 changes nothing but NaNs, which all become the same one, with a key above that of infinity.
      widen.add(isa::VectorOp::fmul, to, std::array{from, VectorArgument::immediate(std::bit_cast<uint32_t>(1.0F))},
                {isa::quiet});
    } else {
      widen.add(isa::VectorOp::imove, to, std::array{from});
    }
    vertices_.push_back(widen.finish());

    const auto word = [](int64_t value) { return static_cast<uint32_t>(value); };
    const int64_t share = ceil_div(rows * length, machine_.tile.workers);
    Vertex& keys = vertices_.emplace_back(Vertex{tile, "sort_keys", word(ceil_div(rows * length, share))});
    keys.append(abi::SortKeys{.share = word(share),
                              .count = word(rows * length),
                              .rows = word(rows),
                              .first_position = word(task_.work.origin(index)[1]),
                              .floats = is_float(input_type_) ? ~0U : 0,
                              .inverted = inverted_});
    keys.refer(offsetof(abi::SortKeys, items), {cell.items});

    for (const std::vector<LocalMerges>& level : merge_levels(rows, length, k_)) {
      for (const LocalMerges& step : level) {
        vertices_.push_back(step.merges.vertex(machine_, tile, {cell.items, step.left * item_bytes},
                                               {cell.items, step.right * item_bytes},
                                               {cell.spare, step.result * item_bytes}));
      }
      std::swap(cell.items, cell.spare);
    }
  }

  /// Does one round among the blocks of the rows whose first cell is `first`.
  void merge_round(const std::vector<MergeSplit>& round, size_t first) {
    for (const MergeSplit& step : round) {
      const Cell& own = cells_[first + step.block];
      const Cell& other = cells_[first + step.other];
      const int64_t bytes = other.rows * other.length * item_bytes;
      const BufferId copy = lowering_.builder.buffer(own.tile, bytes);
      const isa::Pattern all{0, static_cast<uint32_t>(bytes)};
      lowering_.builder.queue({{copy}, {{other.items, all, all}}});
      const Merges merges{own.rows, own.length, other.length, own.length, step.block < step.other ? 0 : other.length};
      vertices_.push_back(merges.vertex(machine_, own.tile, {own.items}, {copy}, {own.spare}));
    }
    for (const MergeSplit& step : round) std::swap(cells_[first + step.block].items, cells_[first + step.block].spare);
  }

  /// Writes at most `most` items of each row to a cell of the result. It undoes what `sort_keys` did.
  void take_apart(const Cell& cell, int64_t most, Place result) {
    using enum isa::VectorOp;
    constexpr auto integer = isa::ElementType::i32;
    const int64_t count = std::min(cell.length, most);
    const auto field = [&](int64_t offset) {
      return VectorArgument{Place{cell.items, offset}, integer, 2 * cell.length, 2};
    };
    const auto plane = [&](Place start, int64_t number, isa::ElementType type) {
      return VectorArgument::dense(start + number * cell.rows * count * 4, type, count);
    };
    const auto number = &VectorArgument::immediate;
    const VectorArgument values = plane(result, 0, integer);
    const VectorArgument first = plane({cell.spare}, 0, integer);
    const VectorArgument second = plane({cell.spare}, 1, integer);

    VectorChain chain(machine_, cell.tile, cell.rows, count);
    chain.add(ixor, values, std::array{field(0), number(inverted_)});
    if (is_float(input_type_)) {
      chain.add(iand, first, std::array{field(tag_offset), number(1)});
      chain.add(isub, second, std::array{number(sign_bit), values});
      chain.add(iselect, values, std::array{first, second, values});
    }
    if (planes_ == 2) {
      chain.add(ishr, plane(result, 1, wide_type()), std::array{field(tag_offset), number(1)});
    } else {
      chain.add(ishr, first, std::array{field(tag_offset), number(1)});
      chain.add(iand, plane(result, 1, wide_type()), std::array{first, number((1U << Sort::digit_bits) - 1)});
      chain.add(ishr, plane(result, 2, wide_type()), std::array{first, number(Sort::digit_bits)});
    }
    vertices_.push_back(chain.finish());
  }

  const Lowering& lowering_;
  const Machine& machine_;
  const Task& task_;
  DataType input_type_;
  int64_t planes_;
  int64_t k_;
  /// The blocks of a row, and how many of them hold the result.
  size_t blocks_;
  int64_t wanted_;
  uint32_t inverted_;
  std::vector<Cell> cells_;
  /// Those of the step that is being written.
  std::vector<Vertex> vertices_;
};

}  // namespace

void lower(const Lowering& lowering, const Node& node, const Sort& sort, const NodePlan& plan) {
  SortLowering(lowering, node, sort, plan.tasks[0]).run();
}

}  // namespace ipusim::compiler
