#pragma once

#include "compiler/graph/graph.hpp"
#include "compiler/tile_api/codelets.hpp"

namespace ipusim::compiler {

struct VertexCall {
  using Scalar = std::variant<int32_t, float>;

  std::string vertex;
  /// Of one element type.
  std::vector<TensorType> outputs;
  /// In the order of the fields.
  std::vector<Scalar> scalars;
  /// The vertex runs once for each of so many equal, row-major parts of every input and output, spread over the tiles.
  /// An input whose field is a tile::Whole is not divided.
  int64_t parts = 1;
  /// In place of `scalars`, by the fields' names. An integer serves for a float.
  std::map<std::string, Scalar> attributes;
};

/// A user's vertex as an operation of a graph, which has no gradient. Its fields are a span for each input, a span for
/// each output, and the scalars. CompileOptions::code must be the same code.
Tensors apply_vertex(const TileCode& code, const VertexCall& call, const Tensors& inputs);

}  // namespace ipusim::compiler
