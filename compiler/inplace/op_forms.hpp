#pragma once

// Helpers for writing the operations of ops.hpp.

#include "compiler/inplace/ops.hpp"
#include "support/error.hpp"

namespace ipusim::inplace::ops {

inline compiler::Tensors values_of(const MutableTensors& tensors) {
  compiler::Tensors values;
  for (const MutableTensor& tensor : tensors) values.push_back(tensor.value());
  return values;
}

inline MutableTensors results_of(MutableGraph& graph, const compiler::Tensors& values) {
  MutableTensors tensors;
  for (const compiler::Tensor& value : values) tensors.push_back(graph.result(value));
  return tensors;
}

/// Drops the optional tensors that the caller left out.
inline MutableTensors given(MutableTensors tensors) {
  std::erase(tensors, MutableTensor());
  return tensors;
}

/// The graph of the first input. Throws InputError if that input is missing.
inline MutableGraph& graph_of(const std::string& name, const MutableTensors& inputs, const Where& where) {
  if (inputs.empty() || !inputs[0]) throw InputError("{}:{}: {}: a tensor is missing", where.file, where.line, name);
  return inputs[0].graph();
}

/// As `apply`, with the result in the place of the first input.
inline MutableTensor apply_in_place(const std::string& name, const MutableTensors& inputs, const Formula& formula,
                                    const Where& where) {
  return graph_of(name, inputs, where).add_op(name, inputs, where, [&] {
    inputs[0].set(formula(values_of(inputs)));
    return MutableTensors{inputs[0]};
  })[0];
}

}  // namespace ipusim::inplace::ops
