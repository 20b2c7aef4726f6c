// The planner goes through the nodes in order. It looks ahead to the users of a product before it chooses a cut, and
// never revises a decision.

#include <fmt/core.h>

#include <utility>

#include "compiler/graph/fingerprint.hpp"
#include "compiler/plan/boxes.hpp"
#include "compiler/plan/carried_temporaries.hpp"
#include "compiler/plan/indexing.hpp"
#include "compiler/plan/operations.hpp"
#include "compiler/plan/product_search.hpp"
#include "compiler/plan/snapshots.hpp"
#include "compiler/plan/updates.hpp"
#include "compiler/plan/weight_groups.hpp"
#include "support/internal_error.hpp"

namespace ipusim::compiler {
namespace {

Machine without_io_tiles(Machine machine, uint32_t io_tiles) {
  machine.chip.tiles -= io_tiles;
  return machine;
}

MemoryDemand demand_of(const Module& module, const Lifetimes& lifetimes, const PlanOptions& options) {
  // The code of a step on the vector unit, beside that of a product with its exchanges.
  constexpr double simple_operation = 0.25;
  double operations = 0;
  for (const Node& node : module.nodes) {
    if (node.is_free() || node.is_control() || node.as<Read>() != nullptr) continue;
    operations += node.as<Contraction>() != nullptr ? 1 : simple_operation;
  }
  return {module.lasting_bytes(), lifetimes.peak_bytes(), operations, options.reserved_bytes};
}

class Planner {
 public:
  Planner(const Module& module, const Machine& machine, const PlanOptions& options)
      : module_(module),
        machine_(without_io_tiles(machine, options.io_tiles)),
        plan_{static_cast<uint32_t>(machine_.chip.tiles)},
        bindings_(module),
        lifetimes_(module),
        memory_(machine_, demand_of(module, lifetimes_, options), options.thrift),
        storage_(plan_, bindings_, memory_),
        schedule_(memory_, machine.chip.tiles),
        products_(machine_, memory_),
        planning_{module, machine_, options, bindings_, storage_, memory_, schedule_, lifetimes_, products_},
        copied_reads_(reads_needing_copies(module)),
        updated_inputs_(inputs_updated_in_place(module, lifetimes_, copied_reads_)),
        table_users_(first_users_as_tables(module)) {
    const std::vector<bool> carried = carried_temporaries(module);
    for (const VariableInfo& variable : module.variables) {
      const StorageId id = storage_.add({.type = variable.type, .loaded = variable.initial.has_value()});
      storage_[id].loops_back = !variable.initial && carried[id];
      storage_.notes(id).last_use = lifetimes_.last_use_of_variable(id);
    }
    bind_weights();
  }

  Plan run() {
    const auto& progress = planning_.options.progress;
    plan_.nodes.reserve(module_.nodes.size());
    for (NodeId id = 0; id < module_.nodes.size() && !memory_.hopeless(); ++id) {
      const Node& node = module_.nodes[id];
      NodePlan& planned = plan_.nodes.emplace_back();
      if (node.is_view()) {
        storage_.finish(id);
        continue;
      }
      planning_.node_id = id;
      const std::optional<StorageId> updated = offer_variable(id);
      during(fmt::format("planning '{}'", node.label),
             [&] { planned = std::visit([&](const auto& op) { return visit(id, node, op); }, node.op); });
      if (updated) protect_variable(*updated, planned);
      keep_results(id, planned);
      bindings_.bind(id, planned);
      storage_.finish(id);
      if (!node.is_free()) note_arrivals(node, planned);
      if (progress) progress(id + 1, module_.nodes.size());
    }
    return std::move(plan_);
  }

 private:
  /// Weights are bound from the start, so that the planner sees them when it looks ahead.
  void bind_weights() {
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      if (const auto* read = node.as<Read>(); read != nullptr && !copied_reads_[id]) {
        bindings_.bind(id, {.storage = read->variable});
      } else if (node.as<Constant>() != nullptr && !is_literal(node) && node.type.elements() > 0) {
        bindings_.bind(id, {.storage = storage_.add({.type = node.type, .loaded = true})});
      }
    }
    for (const std::vector<NodeId>& group : weight_groups(module_)) {
      std::vector<StorageId> members;
      for (const NodeId id : group) {
        const auto* read = module_.nodes[id].as<Read>();
        members.push_back(read != nullptr ? read->variable : bindings_.view_of(id).storage.value());
      }
      storage_.group(std::move(members));
    }
  }

  /// Lets a node write over the storage of a variable's value, if it is a step towards that variable's next value.
  std::optional<StorageId> offer_variable(NodeId id) {
    const auto input = updated_inputs_.find(id);
    if (input == updated_inputs_.end()) return std::nullopt;
    const std::optional<StorageId> storage = bindings_.view_of(input->second).storage;
    if (storage) storage_.notes(*storage).updater = id;
    return storage;
  }

  /// A result that lies in a variable's memory is not freed with its last use, so no other node may write over it.
  void protect_variable(StorageId updated, const NodePlan& planned) {
    const Task& task = planned.tasks[0];
    if (!task.overwrites || storage_.notes(updated).is_result) return;
    const std::vector<std::optional<StoredRun>>& runs = task.operands[*task.overwrites].in_place;
    for (size_t cell = 0; cell < runs.size(); ++cell) {
      if (tile_of(runs[cell], storage_.all()) == task.work.tiles[cell])
        storage_.notes(task.result.value()).is_result = false;
    }
    if (replaces_exactly(task, updated)) {
      const auto earlier = updated_in_place_.find(updated);
      updated_in_place_[task.result.value()] = earlier != updated_in_place_.end() ? earlier->second : updated;
    }
  }

  /// Whether a view is all of a storage, in order and in its own shape.
  [[nodiscard]] bool is_all_of(const View& view, StorageId id) const {
    return view.storage == id && view.offset == 0 && view.shape == storage_[id].type.shape &&
           view.strides == row_major_strides(view.shape);
  }

  /// Whether each element of a task's result takes the place of the same element of the storage that it overwrites.
  [[nodiscard]] bool replaces_exactly(const Task& task, StorageId old) const {
    const Fetch& taken = task.operands[task.overwrites.value()];
    const std::optional<Layout> before = is_all_of(taken.view, old) ? storage_.layout_of(taken.view) : std::nullopt;
    const Layout& after = storage_[task.result.value()].layout.value();
    const auto is_there = [](const std::optional<StoredRun>& run) { return run.has_value(); };
    return before && std::ranges::all_of(taken.in_place, is_there) && after.cuts == before->cuts &&
           after.tiles == before->tiles && after.is_ordered_as(before->order);
  }

  /// Notes until when the storages that a node leaves behind are needed.
  void keep_results(NodeId id, const NodePlan& planned) {
    if (planned.storage && storage_.notes(*planned.storage).is_result) {
      NodeId& last_use = storage_.notes(*planned.storage).last_use;
      last_use = std::max(last_use, lifetimes_.last_use(id));
    }
    if (!planned.input_copy) return;
    // Where the input was in place, its copy is the same memory.
    const NodeId input = module_.nodes[id].inputs[0];
    const StorageId source = bindings_.view_of(input).storage.value();
    StorageMap::Notes& copy = storage_.notes(*planned.input_copy);
    const Task& task = planned.tasks[0];
    const std::vector<std::optional<StoredRun>>& runs = task.operands[0].in_place;
    size_t shared = 0;
    for (size_t cell = 0; cell < runs.size(); ++cell)
      shared += tile_of(runs[cell], storage_.all()) == task.work.tiles[cell] ? 1 : 0;
    copy.is_result = true;
    copy.last_use = lifetimes_.last_use(input);
    if (shared > 0) copy.alias = storage_.notes(source).alias.value_or(source);
    if (shared < runs.size()) storage_.hold(*planned.input_copy);
  }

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
      // The inputs of an Invoke only say what the function uses.
      Task task =
          node.inputs.empty() || std::is_same_v<Op, Invoke> ? Task{} : planning_.condition(planning_.input(node, 0));
      schedule_.control(task);
      return NodePlan::of(std::move(task));
    }
  }

  NodePlan visit(NodeId id, const Node& /*node*/, const Constant& /*constant*/) {
    return {.storage = bindings_.view_of(id).storage};
  }

  NodePlan visit(NodeId id, const Node& node, const Read& read) {
    if (!copied_reads_[id]) return {.storage = read.variable};
    const View view = View::of(read.variable, node.type);
    storage_.place_all(view);
    const StorageId copy = storage_.allocate(node.type.type, storage_[read.variable].layout.value());
    Task task = planning_.copy(view, copy);
    storage_.notes(copy).ready = schedule_.exchange(task);
    return NodePlan::of(std::move(task));
  }

  /// A variable without a layout takes the one that suits it as a table, or else that of its first value.
  NodePlan visit(NodeId /*id*/, const Node& node, const Assign& assign) {
    const View value = planning_.input(node, 0);
    if (const auto found = value.storage ? updated_in_place_.find(*value.storage) : updated_in_place_.end();
        found != updated_in_place_.end() && found->second == assign.variable && is_all_of(value, found->first)) {
      storage_.notes(assign.variable).ready = storage_.notes(found->first).ready;
      return {};
    }
    const View target = View::of(assign.variable, {value.type, value.shape});
    if (storage_.is_unplaced(target)) {
      const bool to_io_tiles = node.directives.io_tiles && !storage_[assign.variable].loaded;
      if (const auto user = table_users_.find(assign.variable); user != table_users_.end() && !to_io_tiles) {
        // The temporary of a shared layer may be read in another shape than its own.
        const Node& lookup = module_.nodes[user->second];
        storage_.place_like(View::of(assign.variable, module_.nodes[lookup.inputs[0]].type),
                            table_layout(planning_, lookup));
      }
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
  Lifetimes lifetimes_;
  MemoryBudget memory_;
  StorageMap storage_;
  Schedule schedule_;
  ProductSearch products_;
  Planning planning_;
  std::vector<bool> copied_reads_;
  std::map<NodeId, NodeId> updated_inputs_;
  /// By a result that lies exactly in a variable's memory: that variable. Assigning it there takes no step.
  std::map<StorageId, StorageId> updated_in_place_;
  std::map<uint32_t, NodeId> table_users_;
  std::vector<StorageId> awaited_;
};

}  // namespace

Plan make_plan(const Module& module, const Machine& machine, const PlanOptions& options) {
  return Planner(module, machine, options).run();
}

}  // namespace ipusim::compiler
