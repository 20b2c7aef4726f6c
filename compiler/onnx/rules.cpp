#include "compiler/onnx/rules.hpp"

#include <fmt/ranges.h>

#include <set>

#include "compiler/onnx/idioms.hpp"
#include "compiler/onnx/model.hpp"

namespace ipusim::compiler {
namespace {

struct Group {
  std::string_view title;
  std::vector<Rule> (*rules)();
};

constexpr Group groups[] = {
    {"Element-wise", elementwise_rules},
    {"Shapes", shape_rules},
    {"Indexing and sorting", indexing_rules},
    {"Reductions and norms", reduction_rules},
    {"Products", layer_rules},
    {"Pools", pool_rules},
    {"Resampling", resampling_rules},
    {"Recurrent layers", recurrent_rules},
    {"Attention", attention_rules},
    {"Quantisation", quantization_rules},
    {"Signals", signal_rules},
    {"Random numbers", random_rules},
    {"Losses and optimisers", training_rules},
    {"Control flow", control_rules},
    {"Sequences and optionals", sequence_rules},
    {"onnxruntime's attention", microsoft_attention_rules},
    {"onnxruntime's fused layers", microsoft_layer_rules},
    {"onnxruntime's quantised weights", microsoft_quantized_rules},
    {"onnxruntime's 8-bit layers", microsoft_byte_rules},
};

const std::map<std::string_view, Rule>& rules() {
  static const auto all = [] {
    std::map<std::string_view, Rule> by_name;
    for (const Group& group : groups) {
      for (const Rule& rule : group.rules()) by_name.emplace(rule.name, with_idioms(rule));
    }
    return by_name;
  }();
  return all;
}

}  // namespace

const Rule* find_rule(std::string_view name) {
  const auto found = rules().find(name);
  return found == rules().end() ? nullptr : &found->second;
}

std::vector<std::string_view> supported_onnx_operators() {
  std::vector<std::string_view> names;
  for (const auto& [name, rule] : rules()) names.push_back(name);
  return names;
}

std::string onnx_operator_table() {
  std::string table = "| Group | Operators |\n|---|---|\n";
  for (const Group& group : groups) {
    std::set<std::string_view> names;
    for (const Rule& rule : group.rules()) names.insert(rule.name);
    table += fmt::format("| {} | `{}` |\n", group.title, fmt::join(names, "`, `"));
  }
  return table;
}

}  // namespace ipusim::compiler
