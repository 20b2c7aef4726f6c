#include <fmt/format.h>

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {
namespace {

std::string details(const Begin& begin, bool has_input) {
  switch (begin.kind) {
    case Begin::Kind::program: return "[program]";
    case Begin::Kind::repeat: return has_input ? "[repeat]" : fmt::format("[repeat {}]", begin.count);
    case Begin::Kind::loop: return "[loop]";
    case Begin::Kind::branch: return "[branch]";
    case Begin::Kind::passes:
      return fmt::format("[passes {} to {}]", begin.first, int64_t{begin.first} + begin.count - 1);
    case Begin::Kind::function: break;
  }
  return fmt::format("[function {}]", begin.first);
}

std::string remarks(const Node& node) {
  if (node.is_free() || node.is_control()) return "";
  return fmt::format("{}{}{}{}", node.chip() > 0 ? fmt::format(" on chip {}", node.chip()) : "",
                     node.directives.io_tiles && is_transfer(node) ? " on I/O tiles" : "",
                     node.directives.recomputed ? " again" : "", node.shares_sync ? " with the next" : "");
}

std::string names(const Elementwise& formula) {
  std::vector<std::string_view> all;
  for (const Elementwise::Step& step : formula.steps) all.push_back(info_of(step.op).name);
  return fmt::to_string(fmt::join(all, " "));
}

std::string details(const Node& node) {
  if (const auto* view = node.as<Strided>())
    return fmt::format("[{}; {}]", view->offset, fmt::join(view->strides, ", "));
  if (const auto* concat = node.as<Concat>()) return fmt::format("[{}]", concat->axis);
  if (const auto* reduce = node.as<Reduce>()) {
    const std::string_view op = info_of(reduce->op).name;
    return reduce->terms.steps.empty() ? fmt::format("[{}]", op) : fmt::format("[{} of {}]", op, names(reduce->terms));
  }
  if (const auto access = access_of(node)) return fmt::format("[{}]", access->resource.index);
  if (const auto* call = node.as<FunctionCall>()) return fmt::format("[{}]", call->function);
  if (const auto* invoke = node.as<Invoke>()) return fmt::format("[{}]", invoke->function);
  if (const auto* result = node.as<CallResult>()) return fmt::format("[{}]", result->index);
  if (const auto* begin = node.as<Begin>()) return details(*begin, !node.inputs.empty());
  const auto* formula = node.as<Elementwise>();
  return formula == nullptr ? "" : fmt::format("[{}]", names(*formula));
}

}  // namespace

std::string to_string(const Module& module) {
  std::string text;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    const std::string_view name = std::visit([](const auto& op) { return op.name; }, node.op);
    const std::string type = node.type == Graph::no_value() ? "" : ": " + to_string(node.type);
    text += fmt::format("{} = {}{}({}){}{}  # {}\n", id, name, details(node), fmt::join(node.inputs, ", "), type,
                        remarks(node), node.label);
  }
  return text;
}

std::string to_string(const Graph& graph) {
  std::string text = to_string(graph.module());
  for (size_t index = 0; index < graph.functions().size(); ++index) {
    const Graph& function = *graph.functions()[index];
    text += fmt::format("function {} '{}' gives ({}):\n{}", index, function.name(),
                        fmt::join(function.module().results, ", "), to_string(function.module()));
  }
  return text;
}

}  // namespace ipusim::compiler
