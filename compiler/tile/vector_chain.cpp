#include "compiler/tile/vector_chain.hpp"

#include <algorithm>
#include <array>

#include "spec/program_abi.hpp"

namespace ipusim::compiler {

WorkerSplit WorkerSplit::along(const Machine& machine, isa::SliceAxis axis, int64_t extent, int64_t least,
                               int64_t granule) {
  const int64_t share = std::min(round_up(std::max(ceil_div(extent, machine.tile.workers), least), granule), extent);
  return {axis, share, ceil_div(extent, share)};
}

size_t append_operation(Vertex& vertex, isa::VectorOperation operation, const VectorArgument& result,
                        std::span<const VectorArgument> sources) {
  const auto encode = [](const VectorArgument& argument) {
    return isa::VectorOperand{argument.bits, static_cast<int32_t>(argument.row_stride), argument.column_stride,
                              argument.type, static_cast<uint8_t>(argument.place ? 0 : 1)};
  };
  if (isa::traits_of(operation.op).has_half_form) operation.flags |= isa::half_function;
  operation.result = encode(result);
  std::ranges::transform(sources, operation.sources, encode);
  const size_t position = vertex.append(operation);
  vertex.refer(position + offsetof(isa::VectorOperation, result), result.place.value());
  for (size_t i = 0; i < sources.size(); ++i) {
    const size_t operand = position + offsetof(isa::VectorOperation, sources) + i * sizeof(isa::VectorOperand);
    if (const auto& place = sources[i].place) vertex.refer(operand, *place);
    if (const auto& added = sources[i].replica_word)
      vertex.patches.push_back({static_cast<uint32_t>(operand / 4), *added});
  }
  return position;
}

VectorChain::VectorChain(const Machine& machine, TileId tile, int64_t rows, int64_t columns) {
  // A share of the columns is whole issues, even if its elements are bytes.
  const auto by_columns =
      WorkerSplit::along(machine, isa::SliceAxis::columns, columns, 1, machine.vector.bytes_per_issue);
  const auto by_rows = WorkerSplit::along(machine, isa::SliceAxis::rows, rows, 1, 1);
  const WorkerSplit split = by_rows.share * columns <= rows * by_columns.share ? by_rows : by_columns;
  block_ = {.slice_axis = split.axis, .rows = static_cast<uint32_t>(rows), .columns = static_cast<uint32_t>(columns)};
  vertex_ = {tile, "vector_chain", static_cast<uint32_t>(split.workers)};
  vertex_.append(abi::VectorChain{static_cast<uint32_t>(split.share), 0});
}

void VectorChain::add(isa::VectorOp op, const VectorArgument& result, std::span<const VectorArgument> sources,
                      Checks checks) {
  block_.op = op;
  checks.apply_to(block_);
  append_operation(vertex_, block_, result, sources);
  ++vertex_.state[offsetof(abi::VectorChain, count) / 4];
}

}  // namespace ipusim::compiler
