#include <fmt/format.h>

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {
namespace {

std::string details(const Node& node) {
  if (const auto* view = node.as<Strided>())
    return fmt::format("[{}; {}]", view->offset, fmt::join(view->strides, ", "));
  if (const auto* concat = node.as<Concat>()) return fmt::format("[{}]", concat->axis);
  if (const auto* reduce = node.as<Reduce>()) return fmt::format("[{}]", info_of(reduce->op).name);
  const auto* formula = node.as<Elementwise>();
  if (formula == nullptr) return "";
  std::vector<std::string_view> names;
  for (const Elementwise::Step& step : formula->steps) names.push_back(info_of(step.op).name);
  return fmt::format("[{}]", fmt::join(names, " "));
}

}  // namespace

std::string to_string(const Module& module) {
  std::string text;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    const std::string_view name = std::visit([](const auto& op) { return op.name; }, node.op);
    const std::string type = node.type == Graph::no_value() ? "" : ": " + to_string(node.type);
    text +=
        fmt::format("{} = {}{}({}){}  # {}\n", id, name, details(node), fmt::join(node.inputs, ", "), type, node.label);
  }
  return text;
}

}  // namespace ipusim::compiler
