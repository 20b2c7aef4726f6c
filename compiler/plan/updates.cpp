#include "compiler/plan/updates.hpp"

#include <algorithm>

#include "compiler/graph/strides.hpp"

namespace ipusim::compiler {
namespace {

class UpdateFinder {
 public:
  UpdateFinder(const Module& module, const Lifetimes& lifetimes, const std::vector<bool>& copied_reads)
      : module_(module),
        lifetimes_(lifetimes),
        copied_reads_(copied_reads),
        assignments_(module.variables.size()),
        busy_until_(module.variables.size()) {
    for (NodeId id = 0; id < module.nodes.size(); ++id) {
      if (const auto* assign = module.nodes[id].as<Assign>()) assignments_[assign->variable].push_back(id);
      if (module.nodes[id].as<Invoke>() != nullptr) calls_.push_back(id);
    }
  }

  std::map<NodeId, NodeId> run() {
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      if (node.is_control()) last_control_ = id;
      if (const auto* read = node.as<Read>()) use(read->variable, copied_reads_[id] ? id : lifetimes_.last_use(id));
      if (const auto* assign = node.as<Assign>()) {
        find_chain(id, assign->variable);
        use(assign->variable, id);
      }
    }
    return std::move(inputs_);
  }

 private:
  void use(uint32_t variable, NodeId until) { busy_until_[variable] = std::max(busy_until_[variable], until); }

  /// The node behind any views that have as many elements as it does. `moved` is set if they reorder the elements.
  NodeId behind_views(NodeId id, bool& moved) const {
    while (const auto* view = module_.nodes[id].as<Strided>()) {
      const Node& node = module_.nodes[id];
      if (node.type.elements() != module_.nodes[node.inputs[0]].type.elements()) break;
      Shape shape = node.type.shape;
      Shape strides = view->strides;
      coalesce(shape, strides);
      moved |= shape.size() > 1 || (shape.size() == 1 && strides[0] != 1);
      id = node.inputs[0];
    }
    return id;
  }

  [[nodiscard]] bool reads_in_place(NodeId id, uint32_t variable) const {
    const auto* read = module_.nodes[id].as<Read>();
    return read != nullptr && read->variable == variable && !copied_reads_[id];
  }

  /// Whether the variable may be assigned between two nodes. Any call may do so.
  [[nodiscard]] bool is_assigned_between(uint32_t variable, NodeId after, NodeId until) const {
    const auto has_one = [&](const std::vector<NodeId>& ids) {
      const auto next = std::ranges::upper_bound(ids, after);
      return next != ids.end() && *next <= until;
    };
    return has_one(assignments_[variable]) || has_one(calls_);
  }

  void find_chain(NodeId assignment, uint32_t variable) {
    bool moved = false;
    const NodeId last = behind_views(module_.nodes[assignment].inputs[0], moved);
    std::map<NodeId, NodeId> chain;
    NodeId link = last;
    while (module_.nodes[link].as<Scatter>() != nullptr) {
      const NodeId table = chain[link] = module_.nodes[link].inputs[0];
      const NodeId earlier = behind_views(table, moved);
      if (lifetimes_.last_use(earlier) > link) return;
      link = earlier;
    }
    if (module_.nodes[link].as<Elementwise>() != nullptr) {
      const std::vector<NodeId>& inputs = module_.nodes[link].inputs;
      const auto input = std::ranges::find_if(inputs, [&](NodeId id) {
        bool ignored = false;
        return reads_in_place(behind_views(id, ignored), variable);
      });
      if (input == inputs.end()) return;
      link = behind_views(chain[link] = *input, moved);
    }
    if (chain.empty() || !reads_in_place(link, variable)) return;
    const NodeId first = chain.begin()->first;
    // A node that starts another variable's chain leaves its result in that variable's memory.
    if (inputs_.contains(first)) return;
    if (first < busy_until_[variable] || first < last_control_) return;
    // After the assignment, the last link is only still in its memory if that moved nothing.
    const NodeId needed = lifetimes_.last_use(last);
    if (needed > assignment && (moved || is_assigned_between(variable, assignment, needed))) return;
    // Even its last user must not start the next chain, since that would read the memory that it writes over.
    use(variable, needed + 1);
    inputs_.merge(chain);
  }

  const Module& module_;
  const Lifetimes& lifetimes_;
  const std::vector<bool>& copied_reads_;
  std::vector<std::vector<NodeId>> assignments_;
  std::vector<NodeId> calls_;
  /// For each variable, the last node that uses its memory on account of the nodes so far.
  std::vector<NodeId> busy_until_;
  NodeId last_control_ = 0;
  std::map<NodeId, NodeId> inputs_;
};

}  // namespace

std::map<NodeId, NodeId> inputs_updated_in_place(const Module& module, const Lifetimes& lifetimes,
                                                 const std::vector<bool>& copied_reads) {
  return UpdateFinder(module, lifetimes, copied_reads).run();
}

}  // namespace ipusim::compiler
