#include "compiler/lower/operations.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {
namespace {

/// Adds a vertex for each cell, which seeds its tile's generator and then fills the task's result, if there is one.
void seed_and_draw(const Lowering& lowering, const Task& task) {
  const Layout& layout = task.work;
  const std::vector<Place>* result = task.result ? &lowering.result(task) : nullptr;
  const std::vector<Place> seeds = fetch(lowering, task, 0);
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    const int64_t count = element_count(layout.extents(cell));
    const auto split = WorkerSplit::along(lowering.machine, isa::SliceAxis::columns, count, 1, 2);
    Vertex& vertex =
        vertices.emplace_back(Vertex{layout.tiles[cell], "random_bits", static_cast<uint32_t>(split.workers)});
    vertex.append(abi::RandomBits{{static_cast<uint32_t>(split.share), result != nullptr ? 1U : 0U}});
    vertex.refer(offsetof(abi::RandomBits, seed), seeds[cell]);
    if (result == nullptr) continue;
    append_operation(
        vertex,
        {.op = isa::VectorOp::random, .slice_axis = split.axis, .rows = 1, .columns = static_cast<uint32_t>(count)},
        VectorArgument::dense((*result)[cell], isa::ElementType::i32, count), {});
  }
  lowering.builder.compute(task, std::move(vertices));
}

}  // namespace

void lower(const Lowering& lowering, const Node& /*node*/, const RandomBits& /*random*/, const NodePlan& plan) {
  seed_and_draw(lowering, plan.tasks[0]);
}

void lower(const Lowering& lowering, const Node& /*node*/, const SeedTiles& /*seed*/, const NodePlan& plan) {
  seed_and_draw(lowering, plan.tasks[0]);
}

}  // namespace ipusim::compiler
