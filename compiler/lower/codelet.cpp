#include <utility>

#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {

void lower(const Lowering& lowering, const Node& node, const Codelet& codelet, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  const Layout& layout = task.work;
  const int64_t width = node.type.shape[1];
  const std::vector<Place>& result = lowering.result(task);
  std::vector<std::vector<Place>> inputs;
  for (size_t i = 0; i < task.operands.size(); ++i) inputs.push_back(fetch(lowering, task, i));

  const auto workers = static_cast<uint32_t>(lowering.machine.tile.workers);
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    for (int64_t row = 0; row < layout.extents(cell)[0]; ++row) {
      Vertex& vertex = vertices.emplace_back(Vertex{layout.tiles[cell], codelet.function, workers, {workers}});
      const auto add_span = [&](Place start, DataType type, int64_t first, int64_t count) {
        vertex.refer(vertex.append(std::array<uint32_t, 2>{0, static_cast<uint32_t>(count)}),
                     start + first * size_of(type));
      };
      for (size_t i = 0; i < inputs.size(); ++i) {
        const TensorType& type = lowering.module.nodes[node.inputs[i]].type;
        add_span(inputs[i][cell], type.type, type.shape[0] == 1 ? 0 : row * type.shape[1], type.shape[1]);
      }
      int64_t first = row * width;
      for (const int64_t part : codelet.parts)
        add_span(result[cell], node.type.type, std::exchange(first, first + part), part);
      vertex.state.insert(vertex.state.end(), codelet.words.begin(), codelet.words.end());
    }
  }
  lowering.builder.compute(task, std::move(vertices));
}

}  // namespace ipusim::compiler
