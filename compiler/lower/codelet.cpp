#include <utility>

#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {

Storage lower(const Lowering& lowering, const Node& node, const Codelet& codelet) {
  const int64_t rows = node.type.shape[0], width = node.type.shape[1];
  const Layout layout = Layout::blocked({rows, width}, {ceil_div(rows, lowering.machine().chip.tiles), width}, {0, 1});
  Storage result = lowering.storage.allocate(node.type.type, layout);
  std::vector<std::vector<Place>> inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const View view = lowering.input(node, i);
    inputs.push_back(fetch(lowering, view, layout, {Need::along(layout, 0), Need::whole(view.shape[1])}, {0, 1}));
  }

  const auto workers = static_cast<uint32_t>(lowering.machine().tile.workers);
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
        add_span(inputs[i][cell], type.type, row * type.shape[1], type.shape[1]);
      }
      int64_t first = row * width;
      for (const int64_t part : codelet.parts)
        add_span(result.places[cell], node.type.type, std::exchange(first, first + part), part);
      vertex.state.insert(vertex.state.end(), codelet.words.begin(), codelet.words.end());
    }
  }
  result.ready = lowering.builder.compute(std::move(vertices));
  return result;
}

}  // namespace ipusim::compiler
