#include "compiler/lower/lower.hpp"

#include <utility>

#include "compiler/lower/kinds.hpp"
#include "compiler/lower/operations.hpp"
#include "support/internal_error.hpp"

namespace ipusim::compiler {
namespace {

Control control_of(const Node& node, const Begin& begin) {
  switch (begin.kind) {
    case Begin::Kind::program: return {Control::Kind::program};
    case Begin::Kind::loop: return {Control::Kind::loop};
    case Begin::Kind::passes: return {Control::Kind::passes, {}, begin.count, begin.first};
    case Begin::Kind::function: return {Control::Kind::function, {}, {}, begin.first};
    case Begin::Kind::branch: return {Control::Kind::branch};
    case Begin::Kind::repeat: break;
  }
  return {Control::Kind::repeat, {}, node.inputs.empty() ? std::optional(begin.count) : std::nullopt};
}

class ModuleLowering {
 public:
  ModuleLowering(const Module& module, Plan plan, const Machine& machine, const LowerOptions& options)
      : module_(module),
        plan_(std::move(plan)),
        bindings_(module),
        buffers_(module, plan_.storages, builder_),
        lowering_{module, machine, options, plan_.storages, bindings_, builder_, buffers_} {
    TileProgram& program = builder_.program();
    program.labels = options.labels;
    program.first_io_tile = plan_.compute_tiles;
    program.float_traps = options.float_traps;
  }

  TileProgram run() {
    const auto& progress = lowering_.options.progress;
    for (NodeId id = 0; id < plan_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      if (node.is_view()) continue;
      const NodePlan plan = std::move(plan_.nodes[id]);
      builder_.name_after(node, kind_of(module_, node));
      during(fmt::format("lowering '{}'", node.label),
             [&] { std::visit([&](const auto& op) { visit(node, op, plan); }, node.op); });
      bindings_.bind(id, plan);
      if (progress) progress(id + 1, plan_.nodes.size());
    }
    // A plan that ends early leaves scopes open.
    for (; depth_ > 0; --depth_) builder_.control({}, {Control::Kind::end});
    return std::move(builder_.program());
  }

 private:
  template <typename Op>
  void visit(const Node& node, const Op& op, const NodePlan& plan) {
    if constexpr (requires { lower(lowering_, node, op, plan); }) {
      lower(lowering_, node, op, plan);
    } else {
      throw Error("the primitive '{}' has no lowering", Op::name);
    }
  }

  void visit(const Node& node, const Constant& /*constant*/, const NodePlan& plan) {
    if (plan.storage) buffers_.declare_constant(*plan.storage, node);
  }

  void visit(const Node& /*node*/, const Read& read, const NodePlan& plan) {
    if (plan.tasks.empty()) return;
    buffers_.places(read.variable);
    copy(plan.tasks[0]);
  }

  void visit(const Node& /*node*/, const Assign& /*assign*/, const NodePlan& plan) {
    if (!plan.tasks.empty()) copy(plan.tasks[0]);
  }

  void visit(const Node& node, const Begin& begin, const NodePlan& plan) {
    ++depth_;
    control(plan.tasks[0], control_of(node, begin));
  }

  void visit(const Node& /*node*/, const ExitUnless& /*exit*/, const NodePlan& plan) {
    control(plan.tasks[0], {Control::Kind::exit_unless});
  }

  void visit(const Node& node, const Invoke& invoke, const NodePlan& plan) {
    Control call{Control::Kind::invoke, {}, {}, static_cast<int32_t>(invoke.function)};
    call.remote_buffers = invoke.remote_buffers;
    const Node& first_call = *first_calls_.try_emplace(invoke.function, &node).first->second;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const StorageId named = bindings_.view_of(first_call.inputs[index]).storage.value();
      const StorageId given = bindings_.view_of(node.inputs[index]).storage.value();
      const std::optional<Layout>& layout = plan_.storages[named].layout;
      if (!plan_.storages[named].loaded || !layout) continue;
      const Layout& own = plan_.storages[given].layout.value();
      if (own.cuts != layout->cuts || own.order != layout->order || own.tiles != layout->tiles)
        throw std::logic_error("the weights of a shared layer's calls have different layouts");
      for (const Place& place : buffers_.places(given)) call.weights.push_back(place.buffer);
    }
    control(plan.tasks[0], std::move(call));
  }

  void visit(const Node& /*node*/, const End& /*end*/, const NodePlan& plan) {
    --depth_;
    control(plan.tasks[0], {Control::Kind::end});
  }

  void copy(const Task& task) {
    copy_into(lowering_, std::get<CopyForm>(task.form).source, task.result.value());
    builder_.copy(task);
  }

  /// A repeat keeps its counter in a word on each tile, and a branch or exit tests one. The task may set that word.
  void control(const Task& task, Control control) {
    using enum Control::Kind;
    if (control.kind == repeat || control.kind == branch || control.kind == exit_unless)
      control.words = {builder_.buffer(TileId{0}, sizeof(uint32_t))};
    if (const auto* copy = std::get_if<CopyForm>(&task.form)) {
      broadcast_into(lowering_, copy->source, control.words);
      builder_.exchange(task);
      control.set_by = builder_.last_multicast();
    }
    builder_.control(task, std::move(control));
  }

  const Module& module_;
  Plan plan_;
  Bindings bindings_;
  ProgramBuilder builder_;
  StorageBuffers buffers_;
  Lowering lowering_;
  int depth_ = 0;
  /// By function.
  std::map<uint32_t, const Node*> first_calls_;
};

}  // namespace

TileProgram lower(const Module& module, Plan plan, const Machine& machine, const LowerOptions& options) {
  return ModuleLowering(module, std::move(plan), machine, options).run();
}

}  // namespace ipusim::compiler
