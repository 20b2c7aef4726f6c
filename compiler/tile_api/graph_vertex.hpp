#pragma once

/// @file
/// Uses a vertex of a codelet as a custom operation in a graph.

#include "compiler/graph/graph.hpp"
#include "compiler/tile_api/codelets.hpp"

namespace ipusim::compiler {

/// Which vertex `apply_vertex` runs, with its result types and scalar arguments.
struct VertexCall {
  using Scalar = std::variant<int32_t, float>;

  /// The name that was given to IPUSIM_VERTEX.
  std::string vertex;
  /// The types of the results, which must all have the same element type.
  std::vector<TensorType> outputs;
  /// The values of the vertex's scalar fields, in the order of their declaration.
  std::vector<Scalar> scalars;
  /// The vertex runs once for each of so many equal, row-major parts of every input and output, spread over the tiles.
  /// An input whose field is a tile::Whole is not divided.
  int64_t parts = 1;
  /// The scalar fields by name, as an alternative to `scalars`. An integer is accepted for a float field.
  std::map<std::string, Scalar> attributes;
};

/// Adds a user's vertex to the graph as an operation without a gradient, and returns its outputs. The vertex's fields
/// are a span for each input, a span for each output, and the scalars. CompileOptions::code must be the same code.
Tensors apply_vertex(const TileCode& code, const VertexCall& call, const Tensors& inputs);

}  // namespace ipusim::compiler
