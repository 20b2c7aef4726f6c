#include "compiler/passes/operation_sequence.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "compiler/graph/fingerprint.hpp"
#include "compiler/graph/strides.hpp"
#include "compiler/plan/snapshots.hpp"

namespace ipusim::compiler {
namespace {

using Role = OperationSequence::Role;

/// Gives equal texts equal numbers, counting from 0.
class Numbering {
 public:
  uint32_t operator()(std::string text) {
    return numbers_.try_emplace(std::move(text), static_cast<uint32_t>(numbers_.size())).first->second;
  }

 private:
  std::unordered_map<std::string, uint32_t> numbers_;
};

/// For each node, a number for the stretch of its scope that it is in. A loop's exit starts a new stretch.
std::vector<NodeId> regions_of(const Module& module) {
  std::vector<NodeId> regions;
  std::vector<NodeId> open = {0};
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    regions.push_back(open.back());
    if (node.as<Begin>() != nullptr) open.push_back(id + 1);
    if (node.as<ExitUnless>() != nullptr) open.back() = id + 1;
    if (node.as<End>() != nullptr) open.pop_back();
  }
  return regions;
}

std::vector<Role> roles_of(const Module& module, const std::vector<NodeId>& regions) {
  // Only an assignment that a region repeats can become part of a shared layer.
  std::set<std::pair<uint32_t, NodeId>> assigned;
  std::vector<bool> changes_in_layers(module.variables.size());
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const auto* assign = module.nodes[id].as<Assign>();
    if (assign != nullptr && !assigned.emplace(assign->variable, regions[id]).second)
      changes_in_layers[assign->variable] = true;
  }
  const std::vector<bool> copied = reads_needing_copies(module);
  std::vector<Role> roles(module.nodes.size(), Role::operation);
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (node.is_view()) {
      roles[id] = Role::view;
    } else if (node.as<Constant>() != nullptr) {
      roles[id] = is_literal(node) || node.type.elements() == 0 ? Role::literal : Role::weight;
    } else if (const auto* read = node.as<Read>()) {
      if (module.variables[read->variable].initial && !changes_in_layers[read->variable] && !copied[id])
        roles[id] = Role::weight;
    }
  }
  return roles;
}

/// Control flow and what differs between replicas stay where they are. So do transfers, but for the compute tiles' own
/// with remote buffers.
bool may_be_shared(const Node& node) {
  if (remote_buffer_of(node)) return !node.directives.io_tiles;
  if (node.has_effect()) return node.as<Assign>() != nullptr;
  return node.as<Collective>() == nullptr && node.as<ReplicaConstant>() == nullptr;
}

/// The labels by which an operation may stop a run. They are part of its code, so a function can have only one set.
std::string fault_labels(const Node& node) {
  const bool checks = node.as<Gather>() != nullptr || node.as<Scatter>() != nullptr ||
                      (node.as<Reduce>() != nullptr && node.is_int64());
  std::string labels = checks ? node.label : "";
  const Elementwise* formula = node.as<Reduce>() != nullptr ? &node.as<Reduce>()->terms : node.as<Elementwise>();
  if (formula == nullptr) return labels;
  for (const Elementwise::Step& step : formula->steps) {
    const bool divides = !step.floats && !step.quiet && (step.op == ScalarOp::div || step.op == ScalarOp::rem);
    if (divides || (step.int64 && may_overflow(step.op, step.floats)))
      labels += '\0' + (step.label.empty() ? node.label : step.label);
  }
  return labels;
}

/// Its fingerprint without the directives that only the earlier passes follow, and without the remote buffer, which
/// each call may choose.
std::string action_of(Node node) {
  if (auto* load = std::get_if<RemoteLoad>(&node.op)) load->buffer = 0;
  if (auto* store = std::get_if<RemoteStore>(&node.op)) store->buffer = 0;
  Directives& how = node.directives;
  how.merge = how.unordered_block = 0;
  how.in_sequence = how.recomputed = how.sealed = false;
  return fingerprint(node);
}

/// Numbers what each node is to its users. A value and a view of all of it in its own shape get the same number.
class Appearances {
 public:
  void add(const Node& node, Role role) {
    if (const auto* view = node.as<Strided>()) {
      wholes_.push_back(seen(bases_[node.inputs[0]], view->offset, node.type, view->strides));
      return bases_.push_back(wholes_.back());
    }
    uint32_t base = 0;
    if (role == Role::operation) {
      base = numbers_(fmt::format("value {} {}", name_of(node.type.type), node.type.elements()));
    } else if (role == Role::weight) {
      base = numbers_("weight " + to_string(node.type));
    } else {
      base = numbers_("other " + of_inputs(node) + fingerprint(node));
    }
    bases_.push_back(base);
    wholes_.push_back(seen(base, 0, node.type, row_major_strides(node.type.shape)));
  }

  [[nodiscard]] std::string of_inputs(const Node& node) const {
    std::string text;
    for (const NodeId input : node.inputs) text += fmt::format("{} ", wholes_[input]);
    return text + ';';
  }

 private:
  uint32_t seen(uint32_t base, int64_t offset, const TensorType& type, Shape strides) {
    for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] = type.shape[axis] == 1 ? 0 : strides[axis];
    return numbers_(fmt::format("view {} {} {} {}", base, offset, to_string(type), fmt::join(strides, " ")));
  }

  Numbering numbers_;
  /// By node: as the flat base of a view, and as an operand.
  std::vector<uint32_t> bases_;
  std::vector<uint32_t> wholes_;
};

/// By node. Only those of operations have a meaning.
std::vector<uint32_t> tokens_of(const Module& module, const std::vector<Role>& roles,
                                const std::vector<NodeId>& regions, const std::map<uint32_t, NodeId>& weight_reads) {
  Appearances appearances;
  Numbering numbers;
  std::vector<uint32_t> tokens(module.nodes.size());
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    appearances.add(node, roles[id]);
    if (roles[id] != Role::operation) continue;
    // A call redirects all of its function's addresses of a weight. The function can therefore assign each call's own,
    // and cannot also read one for itself.
    const auto* read = node.as<Read>();
    const auto* assign = node.as<Assign>();
    const bool shared = may_be_shared(node) && (read == nullptr || !weight_reads.contains(read->variable));
    const std::string action = assign != nullptr && weight_reads.contains(assign->variable)
                                   ? "assign " + to_string(module.variables[assign->variable].type)
                                   : action_of(node);
    tokens[id] =
        numbers(shared ? fmt::format("{} {}{}{}", regions[id], appearances.of_inputs(node), action, fault_labels(node))
                       : std::to_string(id));
  }
  return tokens;
}

/// The pure operations that have no equal, and that serve several equal operations or only others of this kind.
std::vector<bool> common_operations(const Module& module, const std::vector<Role>& roles,
                                    const std::vector<uint32_t>& tokens) {
  struct Users {
    /// The last that stays in its place.
    std::optional<NodeId> last;
    bool repeated = false;
  };
  std::vector<uint32_t> counts(module.nodes.size());
  for (NodeId id = 0; id < module.nodes.size(); ++id) counts[tokens[id]] += roles[id] == Role::operation ? 1 : 0;
  std::vector<Users> users(module.nodes.size());
  std::vector<bool> common(module.nodes.size());
  for (auto id = static_cast<NodeId>(module.nodes.size()); id-- > 0;) {
    const Node& node = module.nodes[id];
    common[id] = roles[id] == Role::operation && counts[tokens[id]] == 1 && may_be_shared(node) && !node.has_effect() &&
                 node.as<Read>() == nullptr && (users[id].repeated || !users[id].last);
    if (common[id]) continue;
    const Users passed = node.is_view() ? users[id] : Users{id};
    for (const NodeId input : node.inputs) {
      Users& known = users[input];
      known.repeated |= passed.repeated || (known.last && passed.last && known.last != passed.last &&
                                            tokens[*known.last] == tokens[*passed.last]);
      if (!known.last) known.last = passed.last;
    }
  }
  return common;
}

std::vector<NodeId> order_of(const Module& module, const std::vector<Role>& roles, const std::vector<bool>& common) {
  // A node comes just after its anchor. Nothing moves past an effect, since that may change a variable that it reads.
  std::vector<NodeId> anchors(module.nodes.size());
  std::vector<NodeId> order;
  NodeId last_effect = 0;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (node.has_effect()) last_effect = id;
    if (roles[id] == Role::operation) anchors[id] = common[id] ? last_effect : id;
    for (const NodeId input : node.inputs) anchors[id] = std::max(anchors[id], anchors[input]);
    if (!node.is_free()) order.push_back(id);
  }
  std::ranges::stable_sort(order, {}, [&](NodeId id) { return roles[id] == Role::weight ? id : anchors[id]; });
  return order;
}

}  // namespace

OperationSequence::OperationSequence(const Module& module)
    : positions(module.nodes.size()), last_uses(module.nodes.size()) {
  const std::vector<NodeId> regions = regions_of(module);
  roles = roles_of(module, regions);
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const auto* read = module.nodes[id].as<Read>();
    if (read != nullptr && roles[id] == Role::weight) weight_reads.emplace(read->variable, id);
  }
  const std::vector<uint32_t> by_node = tokens_of(module, roles, regions, weight_reads);
  order = order_of(module, roles, common_operations(module, roles, by_node));
  for (const NodeId id : order) {
    if (roles[id] != Role::operation) continue;
    positions[id] = static_cast<uint32_t>(operations.size());
    operations.push_back(id);
    tokens.push_back(by_node[id]);
  }
  for (auto id = static_cast<NodeId>(module.nodes.size()); id-- > 0;) {
    const uint32_t use = roles[id] == Role::view ? last_uses[id] : positions[id];
    for (const NodeId input : module.nodes[id].inputs) last_uses[input] = std::max(last_uses[input], use);
  }
}

}  // namespace ipusim::compiler
