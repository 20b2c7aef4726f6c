#pragma once

// What the operations are written with.

#include "compiler/inplace/ops.hpp"
#include "support/error.hpp"

namespace ipusim::ir::ops {

inline compiler::Tensors values_of(const Tensors& tensors) {
  compiler::Tensors values;
  for (const Tensor& tensor : tensors) values.push_back(tensor.value());
  return values;
}

inline Tensors results_of(Graph& graph, const compiler::Tensors& values) {
  Tensors tensors;
  for (const compiler::Tensor& value : values) tensors.push_back(graph.result(value));
  return tensors;
}

/// Without the optional ones that are left out.
inline Tensors given(Tensors tensors) {
  std::erase(tensors, Tensor());
  return tensors;
}

/// That of the first input.
inline Graph& graph_of(const std::string& name, const Tensors& inputs, const Where& where) {
  if (inputs.empty() || !inputs[0]) throw InputError("{}:{}: {}: a tensor is missing", where.file, where.line, name);
  return inputs[0].graph();
}

/// As `apply`, with the result in the place of the first input.
inline Tensor apply_in_place(const std::string& name, const Tensors& inputs, const Formula& formula,
                             const Where& where) {
  return graph_of(name, inputs, where).add_op(name, inputs, where, [&] {
    inputs[0].set(formula(values_of(inputs)));
    return Tensors{inputs[0]};
  })[0];
}

}  // namespace ipusim::ir::ops
