#include "compiler/lower/operations.hpp"
#include "compiler/lower/vector_chain.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {
namespace {

/// One for each cell. They fill `result`, if there is one.
StepIndex seed_and_draw(const Lowering& lowering, const Node& node, const Layout& layout, const Storage* result) {
  constexpr int64_t least_share = 96;
  const std::vector<Place> seeds = fetch(lowering, lowering.input(node, 0), layout, {}, {});
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    const int64_t count = element_count(layout.extents(cell));
    const auto split = WorkerSplit::along(lowering.machine(), isa::SliceAxis::columns, count, least_share, 2);
    Vertex& vertex =
        vertices.emplace_back(Vertex{layout.tiles[cell], "random_bits", static_cast<uint32_t>(split.workers)});
    vertex.append(abi::RandomBits{{static_cast<uint32_t>(split.share), result != nullptr ? 1U : 0U}});
    vertex.refer(offsetof(abi::RandomBits, seed), seeds[cell]);
    if (result == nullptr) continue;
    append_operation(
        vertex,
        {.op = isa::VectorOp::random, .slice_axis = split.axis, .rows = 1, .columns = static_cast<uint32_t>(count)},
        VectorArgument::dense(result->places[cell], isa::ElementType::i32, count), {});
  }
  return lowering.builder.compute(std::move(vertices));
}

}  // namespace

Storage lower(const Lowering& lowering, const Node& node, const RandomBits& /*random*/) {
  const Layout layout = spread(node.type.shape, all_axes(node.type.shape.size()), lowering.machine().chip.tiles);
  Storage result = lowering.storage.allocate(node.type.type, layout);
  result.ready = seed_and_draw(lowering, node, layout, &result);
  return result;
}

void lower(const Lowering& lowering, const Node& node, const SeedTiles& /*seed*/) {
  seed_and_draw(lowering, node, Layout::blocked({lowering.machine().chip.tiles}, {1}, {0}), nullptr);
}

}  // namespace ipusim::compiler
