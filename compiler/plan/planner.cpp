// The planner is greedy: it goes through the nodes in order, and never revises a decision.

#include <fmt/core.h>

#include <utility>

#include "compiler/graph/fingerprint.hpp"
#include "compiler/plan/operations.hpp"
#include "compiler/plan/snapshots.hpp"
#include "support/internal_error.hpp"

namespace ipusim::compiler {
namespace {

Machine without_io_tiles(Machine machine, uint32_t io_tiles) {
  machine.chip.tiles -= io_tiles;
  return machine;
}

class Planner {
 public:
  Planner(const Module& module, const Machine& machine, const PlanOptions& options)
      : module_(module),
        machine_(without_io_tiles(machine, options.io_tiles)),
        plan_{static_cast<uint32_t>(machine_.chip.tiles)},
        bindings_(module),
        memory_(machine_, module.lasting_bytes(), options.frugal),
        storage_(plan_, bindings_, memory_),
        schedule_(memory_, machine.chip.tiles),
        planning_{module, machine_, options, bindings_, storage_, memory_, schedule_},
        copied_reads_(reads_needing_copies(module)) {
    for (const VariableInfo& variable : module.variables)
      storage_.add({.type = variable.type, .loaded = variable.initial.has_value()});
  }

  Plan run() {
    const auto& progress = planning_.options.progress;
    plan_.nodes.reserve(module_.nodes.size());
    for (NodeId id = 0; id < module_.nodes.size() && !memory_.hopeless(); ++id) {
      const Node& node = module_.nodes[id];
      NodePlan& planned = plan_.nodes.emplace_back();
      if (node.is_view()) continue;
      during(fmt::format("planning '{}'", node.label),
             [&] { planned = std::visit([&](const auto& op) { return visit(id, node, op); }, node.op); });
      bindings_.bind(id, planned);
      if (!node.is_free()) note_arrivals(node, planned);
      if (progress) progress(id + 1, module_.nodes.size());
    }
    return std::move(plan_);
  }

 private:
  /// The results of transfers that wait for a later one arrive with the first that does not wait.
  void note_arrivals(const Node& node, const NodePlan& planned) {
    if (!node.shares_sync) {
      for (const StorageId result : std::exchange(awaited_, {})) storage_.notes(result).ready = schedule_.last_step();
    } else if (planned.storage) {
      awaited_.push_back(*planned.storage);
    }
  }

  template <typename Op>
  NodePlan visit(NodeId /*id*/, const Node& node, const Op& op) {
    if constexpr (requires { plan(planning_, node, op); }) {
      return plan(planning_, node, op);
    } else {
      if (!node.is_control()) throw Error("the passes left a {} in the graph", Op::name);
      Task task = node.inputs.empty() ? Task{} : planning_.condition(planning_.input(node, 0));
      schedule_.control(task);
      return NodePlan::of(std::move(task));
    }
  }

  NodePlan visit(NodeId /*id*/, const Node& node, const Constant& /*constant*/) {
    if (is_literal(node) || node.type.elements() == 0) return {};
    return {.storage = storage_.add({.type = node.type, .loaded = true})};
  }

  NodePlan visit(NodeId id, const Node& node, const Read& read) {
    Storage& variable = storage_[read.variable];
    if (!variable.loaded && !variable.layout) variable.loops_back = true;
    if (!copied_reads_[id]) return {.storage = read.variable};
    const View view = View::of(read.variable, node.type);
    storage_.place_all(view);
    const StorageId copy = storage_.allocate(node.type.type, variable.layout.value());
    Task task = planning_.copy(view, copy);
    storage_.notes(copy).ready = schedule_.exchange(task);
    return NodePlan::of(std::move(task));
  }

  /// A variable without a layout takes that of the first value assigned to it.
  NodePlan visit(NodeId /*id*/, const Node& node, const Assign& assign) {
    const View value = planning_.input(node, 0);
    const View target = View::of(assign.variable, {value.type, value.shape});
    if (storage_.is_unplaced(target)) {
      const bool to_io_tiles = node.directives.io_tiles && !storage_[assign.variable].loaded;
      if (const auto layout = to_io_tiles ? planning_.contiguous(node, value.shape) : storage_.layout_of(value))
        storage_.place_like(target, *layout);
      storage_.place_all(target);
    }
    Task task = planning_.copy(value, assign.variable);
    storage_.notes(assign.variable).ready = schedule_.exchange(task, true);
    return NodePlan::of(std::move(task));
  }

  const Module& module_;
  Machine machine_;
  Plan plan_;
  Bindings bindings_;
  MemoryBudget memory_;
  StorageMap storage_;
  Schedule schedule_;
  Planning planning_;
  std::vector<bool> copied_reads_;
  std::vector<StorageId> awaited_;
};

}  // namespace

Plan make_plan(const Module& module, const Machine& machine, const PlanOptions& options) {
  return Planner(module, machine, options).run();
}

}  // namespace ipusim::compiler
