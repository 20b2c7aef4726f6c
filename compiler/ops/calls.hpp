#pragma once

// Functions: graphs that other graphs call.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// A function of tensors of these types. `body` makes its operations in the graph that it is given.
Graph& define_function(Graph& graph, std::string name, const std::vector<TensorType>& parameters,
                       const std::function<Tensors(Graph&, const Tensors&)>& body);

/// Its results. However often it is called on one chip, the function's code exists there once.
Tensors call(Graph& caller, const Graph& function, const Tensors& arguments);

/// The two halves of that: the FunctionCall node, and one of its results, which the function may have gained since.
Tensor begin_call(Graph& caller, const Graph& function, const Tensors& arguments);
Tensor result_of(Tensor call, uint32_t index);

}  // namespace ipusim::compiler
