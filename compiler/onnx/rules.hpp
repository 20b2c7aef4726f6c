#pragma once

// An ONNX operator is a row in one of these tables: its name, and its meaning in terms of the graph's operations.

#include "compiler/onnx/call.hpp"

namespace ipusim::compiler {

struct Rule {
  /// An operator's outputs, in order.
  struct Results {
    Tensors tensors;
    Results(Tensor one) : tensors{one} {}              // NOLINT(google-explicit-constructor)
    Results(Tensors all) : tensors(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  };
  std::string_view name;
  std::function<Results(const Call&)> build;
};

std::vector<Rule> elementwise_rules();
std::vector<Rule> shape_rules();
std::vector<Rule> reduction_rules();
std::vector<Rule> layer_rules();

}  // namespace ipusim::compiler
