#pragma once

#include "compiler/graph/graph.hpp"
#include "compiler/tile_api/codelets.hpp"

namespace ipusim::compiler {

struct VertexCall {
  std::string vertex;
  /// Of one element type.
  std::vector<TensorType> outputs;
  std::vector<std::variant<int32_t, float>> scalars;
  /// The vertex runs once for each of so many equal, row-major parts of every input and output, spread over the tiles.
  int64_t parts = 1;
};

/// A user's vertex as an operation of a graph, which has no gradient. Its fields are a span for each input, a span for
/// each output, and the scalars. CompileOptions::code must be the same code.
Tensors apply_vertex(const TileCode& code, const VertexCall& call, const Tensors& inputs);

}  // namespace ipusim::compiler
