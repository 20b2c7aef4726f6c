// The work is the input, cut into blocks of rows and of positions. Each tile sorts its own block, and then the tiles of
// a row merge theirs in the rounds of tile/merge_network.hpp. The first blocks end up holding the result.

#include "compiler/plan/exchange_cost.hpp"
#include "compiler/plan/footprint.hpp"
#include "compiler/plan/operations.hpp"
#include "compiler/tile/merge_network.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {
namespace {

struct SortBlock {
  int64_t rows;
  int64_t length;
  double cycles = 0;
  int64_t bytes = 0;
};

/// The extents are those of the input, of which each row keeps `k` elements.
SortBlock sort_block(const Machine& machine, const Shape& extents, int64_t k, int64_t rows, int64_t length) {
  // What it takes to make an item of an element, and to take a kept one apart again.
  constexpr int64_t item_cycles = 20;
  constexpr int64_t kept_cycles = 5;
  constexpr int64_t item_bytes = sizeof(abi::SortItem);
  const int64_t blocks = ceil_div(extents[1], length);
  const int64_t tiles = blocks * ceil_div(extents[0], rows);
  const int64_t kept = std::min(length, k);
  int64_t cycles = rows * (length * item_cycles + kept * kept_cycles);
  for (const std::vector<LocalMerges>& level : merge_levels(rows, length, k)) {
    for (const LocalMerges& step : level) cycles += step.merges.cycles(machine);
  }
  const double round = exchange_cycles(machine, contiguous_traffic(machine, rows * kept * item_bytes, 1), tiles) +
                       static_cast<double>(Merges{rows, kept, kept, kept}.cycles(machine));
  return {rows, length,
          static_cast<double>(cycles) +
              exchange_cycles(machine, contiguous_traffic(machine, rows * length * 4, 1), tiles) +
              round * static_cast<double>(merge_round_count(blocks, ceil_div(k, length))),
          rows * item_bytes * (2 * length + kept)};
}

/// The quickest block among those within `memory` or, if none is, the smallest.
SortBlock best_sort_block(const Machine& machine, const Shape& extents, int64_t k, int64_t memory) {
  const int64_t tiles = machine.chip.tiles;
  std::optional<SortBlock> best;
  const auto consider = [&](int64_t row_parts, int64_t blocks) {
    const SortBlock block =
        sort_block(machine, extents, k, ceil_div(extents[0], row_parts), ceil_div(extents[1], blocks));
    const auto score = [&](const SortBlock& of) { return std::pair(std::max(of.bytes, memory), of.cycles); };
    if (!best || score(block) < score(*best)) best = block;
  };
  // The rounds grow at each power of two, so only those numbers of blocks and the most that there is room for can win.
  for (int64_t row_parts = std::min(extents[0], tiles); row_parts > 0; row_parts = row_parts * 7 / 8) {
    const int64_t most = std::min(tiles / row_parts, extents[1]);
    for (int64_t blocks = 1; blocks < most; blocks *= 2) consider(row_parts, blocks);
    consider(row_parts, most);
  }
  return best.value();
}

}  // namespace

int64_t sort_footprint(const Machine& machine, const Shape& input, int64_t k) {
  return best_sort_block(machine, input, k, 0).bytes;
}

NodePlan plan(const Planning& planning, const Node& node, const Sort& /*sort*/) {
  const View input = planning.input(node, 0);
  const int64_t planes = node.type.shape[0];
  const int64_t k = node.type.shape[2];
  const SortBlock block = best_sort_block(planning.machine, input.shape, k, planning.memory.working_bytes());
  Task task{Layout::blocked(input.shape, {block.rows, block.length}, {0, 1})};
  planning.fetch(task, input);

  Layout result = Layout::blocked(node.type.shape, {planes, block.rows, block.length}, {0, 1, 2});
  const size_t blocks = task.work.cuts[1].size() - 1;
  const size_t wanted = result.cuts[2].size() - 1;
  for (size_t cell = 0; cell < result.cells(); ++cell)
    result.tiles[cell] = task.work.tiles[cell / wanted * blocks + cell % wanted];
  planning.memory.note_buffer(block.rows * block.length * static_cast<int64_t>(sizeof(abi::SortItem)));
  planning.compute(task, node.type.type, std::move(result));
  return NodePlan::of(std::move(task));
}

}  // namespace ipusim::compiler
