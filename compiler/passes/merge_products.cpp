#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/graph/fingerprint.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/ops/views.hpp"
#include "compiler/passes/node_patterns.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// The merged result lives until its last part has been used, so there cannot be any number of parts.
constexpr size_t most_merged_products = 4;
constexpr int64_t feature_axis = 3;
/// With no more rows than this, a product's time is mostly its syncs and its loads of weights, whatever follows it.
constexpr int64_t few_rows = 32;

/// A matmul, followed by the element-wise operations that complete it with operands for each feature.
using Projection = std::vector<NodeId>;

/// "a/(b + c)" for "a/b" and "a/c".
std::string joined_paths(std::vector<std::string> paths) {
  paths.erase(std::ranges::unique(paths).begin(), paths.end());
  if (paths.size() == 1) return paths[0];
  std::string start = paths[0];
  for (const std::string& path : paths) start.erase(std::ranges::mismatch(start, path).in1, start.end());
  start.resize(start.find_last_of("./") + 1);
  for (std::string& path : paths) path.erase(0, start.size());
  return fmt::format("{}({})", start, fmt::join(paths, " + "));
}

class ProductMerger {
 public:
  explicit ProductMerger(const Module& module)
      : module_(module),
        rewriter_(module),
        unchanging_(unchanging_nodes(module)),
        uses_(use_counts(module)),
        vector_user_(module.nodes.size()) {
    for (NodeId id = 0; id < module.nodes.size(); ++id) {
      const Node& node = module.nodes[id];
      if (node.as<Elementwise>() == nullptr && node.as<Reduce>() == nullptr) continue;
      for (const NodeId input : node.inputs) vector_user_[input] = id;
    }
  }

  /// Gives nothing if no products merge.
  std::optional<Module> run() {
    const std::map<NodeId, std::vector<Projection>> groups = find_groups();
    if (groups.empty()) return std::nullopt;
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      if (const auto group = groups.find(id); group != groups.end()) merge(group->second);
      if (!rewriter_[id]) rewriter_.keep(id);
    }
    return rewriter_.finish();
  }

 private:
  [[nodiscard]] bool is_per_feature(NodeId id) const {
    const auto* view = module_.nodes[id].as<Strided>();
    const Shape& shape = module_.nodes[id].type.shape;
    const auto varies = [&](int64_t axis) { return shape[axis] > 1 && (view == nullptr || view->strides[axis] != 0); };
    return unchanging_[id] && std::ranges::none_of(all_axes(feature_axis), varies);
  }

  /// The node that holds the operand's one value, if that is a literal.
  [[nodiscard]] std::optional<NodeId> literal_behind(NodeId id) const {
    if (module_.nodes[id].as<Strided>() != nullptr) id = module_.nodes[id].inputs[0];
    return is_literal(module_.nodes[id]) ? std::optional(id) : std::nullopt;
  }

  static bool has_few_rows(const Node& product) {
    return product.type.elements() <= few_rows * product.type.shape.back();
  }

  /// It is empty if there are many rows and other element-wise work follows, which is better done on a product of its
  /// own.
  [[nodiscard]] Projection projection_from(NodeId product) const {
    const Node& node = module_.nodes[product];
    const Shape& weights = module_.nodes[node.inputs[1]].type.shape;
    const bool fixed =
        std::all_of(node.inputs.begin() + 1, node.inputs.end(), [&](NodeId id) { return unchanging_[id]; });
    if (weights.size() != feature_axis + 1 || weights[0] * weights[1] != 1 || !fixed || node.directives.in_sequence)
      return {};
    Projection chain = {product};
    while (const std::optional<NodeId> user = vector_user_[chain.back()]) {
      const Node& next = module_.nodes[*user];
      const auto fits = [&](NodeId input) { return input == chain.back() || is_per_feature(input); };
      if (uses_[chain.back()] > 1 || next.as<Elementwise>() == nullptr ||
          !may_absorb(next, module_.nodes[chain.back()]) || !std::ranges::all_of(next.inputs, fits))
        return has_few_rows(node) ? Projection{product} : Projection{};
      chain.push_back(*user);
    }
    return chain;
  }

  /// Equal for projections that differ only in their features.
  [[nodiscard]] std::string signature(const Projection& chain) const {
    std::string text;
    for (size_t place = 0; place < chain.size(); ++place) {
      Node node = module_.nodes[chain[place]];
      node.type.shape.back() = 1;
      text += fingerprint(node) + std::to_string(node.scope);
      for (const NodeId input : std::span(node.inputs).subspan(place == 0 ? 1 : 0)) {
        const std::optional<NodeId> literal = literal_behind(input);
        text += place > 0 && input == chain[place - 1] ? "<" : literal ? fingerprint(module_.nodes[*literal]) : "+";
        text += name_of(module_.nodes[input].type.type);
      }
    }
    return text;
  }

  /// Equal for equal views of one tensor.
  [[nodiscard]] std::string identity(NodeId id) const {
    std::string text;
    for (; module_.nodes[id].as<Strided>() != nullptr; id = module_.nodes[id].inputs[0])
      text += fingerprint(module_.nodes[id]);
    return text + std::to_string(id);
  }

  /// By the first product of each. Members are neighbours among the products, and so belong to one layer.
  [[nodiscard]] std::map<NodeId, std::vector<Projection>> find_groups() const {
    std::map<NodeId, std::vector<Projection>> groups;
    std::string input;
    std::map<std::string, NodeId> open;
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      if (node.as<Contraction>() == nullptr) continue;
      const std::string own = identity(node.inputs[0]);
      if (std::exchange(input, own) != own) open.clear();
      const Projection chain = projection_from(id);
      if (chain.empty()) continue;
      NodeId& first = open.try_emplace(signature(has_few_rows(node) ? Projection{id} : chain), id).first->second;
      if (groups[first].size() == most_merged_products) first = id;
      groups[first].push_back(chain);
    }
    std::erase_if(groups, [](const auto& group) { return group.second.size() < 2; });
    for (auto& [first, group] : groups) {
      const std::string leading = signature(group[0]);
      if (std::ranges::all_of(group, [&](const Projection& chain) { return signature(chain) == leading; })) continue;
      for (Projection& chain : group) chain.resize(1);
    }
    return groups;
  }

  /// An unchanging node, which is added now if its place is later.
  Tensor early(NodeId id) {
    return copy_missing(
        module_, id, [&](NodeId node) { return rewriter_[node]; },
        [&](NodeId node, const Tensors& /*inputs*/) { rewriter_.keep(node); });
  }

  /// The members' operands of one operation, side by side and broadcast to `shape`.
  Tensor joined_operand(const std::vector<Projection>& group, size_t place, size_t index, const Shape& shape) {
    const auto operand = [&](const Projection& chain) { return module_.nodes[chain[place]].inputs[index]; };
    if (const auto literal = literal_behind(operand(group[0])))
      return broadcast_to(reshape(early(*literal), {}), shape);
    Tensors rows;
    for (const Projection& chain : group) {
      const Tensor x = early(operand(chain));
      rows.push_back(strided(x, {x.shape().back()}, 0, {1}));
    }
    return broadcast_to(concat(rows, 0), shape);
  }

  /// The members' operations at one place in their chains become one, which profiles show under all their names.
  [[nodiscard]] Node merged_node(const std::vector<Projection>& group, size_t place) const {
    Node merged = module_.nodes[group[0][place]];
    std::vector<std::string> names, modules;
    for (const Projection& chain : group) {
      const Node& node = module_.nodes[chain[place]];
      names.push_back(node.origin && !node.origin->name.empty() ? node.origin->name : node.label);
      modules.push_back(node.origin ? node.origin->module : "");
    }
    merged.origin = std::make_shared<Origin>(
        Origin{joined_paths(names), joined_paths(modules), merged.origin ? merged.origin->operator_name : ""});
    return merged;
  }

  void merge(const std::vector<Projection>& group) {
    Node product = merged_node(group, 0);
    rewriter_.stand_for(product);
    Tensors operands = {rewriter_[product.inputs[0]]};
    for (size_t index = 1; index < product.inputs.size(); ++index) {
      Tensors parts;
      for (const Projection& chain : group) parts.push_back(early(module_.nodes[chain[0]].inputs[index]));
      const Tensor all = concat(parts, feature_axis);
      const std::optional<NodeId> literal = literal_behind(product.inputs[index]);
      operands.push_back(literal ? broadcast_to(reshape(early(*literal), {}), all.shape()) : all);
    }
    product.type.shape.back() = operands[1].shape().back();
    Tensor result = copy_node(rewriter_.graph(), product, operands);

    for (size_t place = 1; place < group[0].size(); ++place) {
      Node node = merged_node(group, place);
      node.type.shape = result.shape();
      Tensors inputs;
      for (size_t index = 0; index < node.inputs.size(); ++index) {
        const bool chained = node.inputs[index] == group[0][place - 1];
        inputs.push_back(chained ? result : joined_operand(group, place, index, node.type.shape));
      }
      result = copy_node(rewriter_.graph(), node, inputs);
    }

    int64_t first = 0;
    for (const Projection& chain : group) {
      const int64_t end = first + module_.nodes[chain[0]].type.shape.back();
      // Only the last node of a chain has users outside it, so the others merely count as done.
      const Tensor part = slice(result, feature_axis, std::exchange(first, end), end);
      for (const NodeId member : chain) rewriter_[member] = part;
    }
  }

  const Module& module_;
  Rewriter rewriter_;
  std::vector<bool> unchanging_;
  std::vector<uint32_t> uses_;
  /// By node: an element-wise operation or a reduction that reads it directly.
  std::vector<std::optional<NodeId>> vector_user_;
};

}  // namespace

void merge_products(Module& module) {
  if (std::optional<Module> merged = ProductMerger(module).run()) module = std::move(*merged);
}

}  // namespace ipusim::compiler
