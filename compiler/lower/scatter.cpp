// Exchanges have fixed patterns, so each tile gets all the updates for its columns, and applies those to its own rows.

#include "compiler/lower/block_search.hpp"
#include "compiler/lower/checks.hpp"
#include "compiler/lower/footprint.hpp"
#include "compiler/lower/operations.hpp"
#include "compiler/lower/row_indices.hpp"
#include "compiler/lower/vector_chain.hpp"

namespace ipusim::compiler {
namespace {

constexpr int64_t run_bytes = 32;

BlockCosts costs(const Machine& machine, int64_t count, int64_t size) {
  return [&machine, count, size](const Shape& block, const Shape& parts) {
    constexpr int64_t issues_for_an_index = 9;
    const int64_t table = element_count(block) * size;
    const int64_t updates = count * block[1] * size;
    const int64_t cycles = (table + updates + 4 * count) / machine.exchange.bytes_per_cycle +
                           count * issues_for_an_index * machine.tile.workers +
                           (table + updates / parts[0]) / machine.vector.bytes_per_issue;
    return BlockCost{static_cast<double>(cycles) + tile_charge * static_cast<double>(element_count(parts)),
                     2 * table + updates + 4 * count};
  };
}

}  // namespace

int64_t scatter_footprint(const Machine& machine, const TensorType& table, int64_t count) {
  const int64_t size = size_of(table.type);
  return least_bytes(table.shape, {1, run_bytes / size}, machine.chip.tiles, costs(machine, count, size));
}

Storage lower(const Lowering& lowering, const Node& node, const Scatter& scatter) {
  const View updates = lowering.input(node, 2);
  const int64_t count = updates.shape[0];
  const int64_t size = size_of(updates.type);
  const Shape& shape = node.type.shape;
  const Shape blocks =
      search_blocks(shape, {1, run_bytes / size},
                    tiles_for(node.type.elements() + element_count(updates.shape), lowering.machine().chip.tiles),
                    lowering.builder.working_bytes(), costs(lowering.machine(), count, size));
  const Layout work = Layout::blocked(shape, blocks, {0, 1});
  const auto tables = fetch(lowering, lowering.input(node, 0), work);
  const auto indices = fetch(lowering, lowering.input(node, 1), work, {Need::whole(count)}, {0});
  const auto rows = fetch(lowering, updates, work, {Need::whole(count), Need::along(work, 1)}, {0, 1});

  Storage result = lowering.storage.allocate(node.type.type, work);
  const LabelId label = index_label(lowering, node, shape[0]);
  const bool replaces = scatter.op == ScalarOp::cast;
  const isa::ElementType type = replaces ? bits_type(size) : element_type(node.type.type);
  const isa::VectorOp fold =
      replaces ? isa::VectorOp::imove : info_of(scatter.op).instruction(is_float(node.type.type));
  const Checks checks = checks_of(lowering, node, scatter.op);
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const Shape extents = work.extents(cell);
    const auto word = [](int64_t value) { return static_cast<uint32_t>(value); };
    // Every worker reads all the indices, which only pays if there is much to copy or fold.
    const auto split =
        WorkerSplit::along(lowering.machine(), isa::SliceAxis::rows, extents[0], ceil_div(run_bytes, extents[1]), 1);
    Vertex& vertex = vertices.emplace_back(Vertex{work.tiles[cell], "scatter_rows", word(split.workers)});
    vertex.append(abi::ScatterRows{word(split.share), row_indices(work, cell, scatter.wraps, label), word(count),
                                   word(extents[1] * size)});
    vertex.refer(offsetof(abi::ScatterRows, lookup.indices), indices[cell]);

    isa::VectorOperation operation{.op = isa::VectorOp::imove, .rows = word(extents[0]), .columns = word(extents[1])};
    append_operation(vertex, operation, VectorArgument::dense(result.places[cell], bits_type(size), extents[1]),
                     std::array{VectorArgument::dense(tables[cell], bits_type(size), extents[1])});
    operation.op = fold;
    checks.apply_to(operation);
    const auto total = VectorArgument::dense(result.places[cell], type, extents[1]);
    append_operation(vertex, operation, total, std::array{VectorArgument::dense(rows[cell], type, 0), total});
  }
  result.ready = lowering.builder.compute(std::move(vertices));
  return result;
}

}  // namespace ipusim::compiler
