#pragma once

/// @file
/// Functions: graphs that other graphs call.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Defines a function whose parameters have these types. `body` is called once, adds its operations to the graph that
/// it is given, and returns the results. The root graph owns the function.
Graph& define_function(Graph& graph, std::string name, const std::vector<TensorType>& parameters,
                       const std::function<Tensors(Graph&, const Tensors&)>& body);

/// Calls a function and returns its results. However often it is called on one chip, its code exists there once. Throws
/// InputError unless the arguments have the parameters' types.
Tensors call(Graph& caller, const Graph& function, const Tensors& arguments);

/// Adds only the FunctionCall node of a `call`. `result_of` then gives its results.
Tensor begin_call(Graph& caller, const Graph& function, const Tensors& arguments);
/// Returns a result of a call that `begin_call` added. The function may have gained that result after the call.
Tensor result_of(Tensor call, uint32_t index);

}  // namespace ipusim::compiler
