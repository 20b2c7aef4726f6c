#pragma once

// An ONNX operator is a row in one of these tables: its name, and its meaning in terms of the graph's operations.

#include "compiler/onnx/call.hpp"
#include "compiler/onnx/errors.hpp"

namespace ipusim::compiler {

struct Rule {
  /// An operator's outputs, in order.
  struct Results {
    Values values;
    Results(Tensor one) : values{one} {}                     // NOLINT(google-explicit-constructor)
    Results(const Value& one) : values{one} {}               // NOLINT(google-explicit-constructor)
    Results(const Tensors& all) : values(values_of(all)) {}  // NOLINT(google-explicit-constructor)
    Results(Values all) : values(std::move(all)) {}          // NOLINT(google-explicit-constructor)
  };
  /// With its domain before it, unless that is the standard one.
  std::string_view name;
  std::function<Results(const Call&)> build;
};

/// Null if there is none.
const Rule* find_rule(std::string_view name);

std::vector<Rule> attention_rules();
std::vector<Rule> control_rules();
std::vector<Rule> elementwise_rules();
std::vector<Rule> indexing_rules();
std::vector<Rule> layer_rules();
std::vector<Rule> microsoft_attention_rules();
std::vector<Rule> microsoft_byte_rules();
std::vector<Rule> microsoft_layer_rules();
std::vector<Rule> microsoft_quantized_rules();
std::vector<Rule> pool_rules();
std::vector<Rule> quantization_rules();
std::vector<Rule> random_rules();
std::vector<Rule> recurrent_rules();
std::vector<Rule> reduction_rules();
std::vector<Rule> resampling_rules();
std::vector<Rule> sequence_rules();
std::vector<Rule> shape_rules();
std::vector<Rule> signal_rules();
std::vector<Rule> training_rules();

}  // namespace ipusim::compiler
