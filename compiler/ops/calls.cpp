#include "compiler/ops/calls.hpp"

#include <algorithm>

#include "compiler/graph/placement.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {

Graph& define_function(Graph& graph, std::string name, const std::vector<TensorType>& parameters,
                       const std::function<Tensors(Graph&, const Tensors&)>& body) {
  Graph& function = graph.function(std::move(name));
  Tensors arguments;
  for (const TensorType& type : parameters) arguments.push_back(function.parameter(type));
  for (const Tensor& result : body(function, arguments)) function.add_result(result);
  return function;
}

Tensor begin_call(Graph& caller, const Graph& function, const Tensors& arguments) {
  const auto& functions = caller.functions();
  const auto found = std::ranges::find(functions, &function, [](const auto& owner) { return owner.get(); });
  if (found == functions.end()) throw InputError("the graph '{}' is not a function of the caller's", function.name());
  const Module& callee = function.module();
  if (arguments.size() != callee.parameters.size()) {
    throw InputError("'{}' takes {} arguments, but was given {}", function.name(), callee.parameters.size(),
                     arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (const TensorType& type = callee.nodes[callee.parameters[i]].type; arguments[i].type() != type) {
      throw InputError("argument {} of '{}' must be {}, not {}", i, function.name(), to_string(type),
                       to_string(arguments[i].type()));
    }
  }
  return caller.add(FunctionCall{{}, static_cast<uint32_t>(found - functions.begin())}, arguments, Graph::no_value());
}

Tensor result_of(Tensor call, uint32_t index) {
  Graph& caller = call.graph();
  const Module& callee = caller.functions().at(std::get<FunctionCall>(call.node().op).function)->module();
  const Node& result = callee.nodes[callee.results.at(index)];
  const Directed there(caller, &Directives::chip, result.chip());
  const Directed alike(caller, &Directives::integers, result.directives.integers);
  return caller.add(CallResult{index}, {call}, result.type);
}

Tensors call(Graph& caller, const Graph& function, const Tensors& arguments) {
  const Tensor made = begin_call(caller, function, arguments);
  Tensors results;
  for (const uint32_t index : function.returned()) results.push_back(result_of(made, index));
  return results;
}

}  // namespace ipusim::compiler
