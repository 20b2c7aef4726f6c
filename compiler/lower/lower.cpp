#include "compiler/lower/lower.hpp"

#include <utility>

#include "compiler/lower/operations.hpp"
#include "compiler/lower/snapshots.hpp"
#include "support/internal_error.hpp"

namespace ipusim::compiler {
namespace {

Machine without_io_tiles(Machine machine, uint32_t io_tiles) {
  machine.chip.tiles -= io_tiles;
  return machine;
}

class ModuleLowering {
 public:
  ModuleLowering(const Module& module, const Machine& machine, const LowerOptions& options)
      : module_(module),
        machine_(without_io_tiles(machine, options.io_tiles)),
        builder_(machine_, module.lasting_bytes(), options.frugal),
        storage_(module, builder_),
        lowering_{module, builder_, storage_, options},
        copied_reads_(reads_needing_copies(module)) {
    TileProgram& program = builder_.program();
    program.labels = options.labels;
    program.first_io_tile = static_cast<uint32_t>(machine_.chip.tiles);
    program.float_traps = options.float_traps;
  }

  TileProgram run() {
    const auto& progress = lowering_.options.progress;
    for (NodeId id = 0; id < module_.nodes.size() && !builder_.hopeless(); ++id) {
      const Node& node = module_.nodes[id];
      if (node.is_view()) continue;
      builder_.set_label(node.label);
      builder_.hold_transfers(node.shares_sync);
      during(fmt::format("lowering '{}'", node.label),
             [&] { std::visit([&](const auto& op) { visit(id, node, op); }, node.op); });
      if (!node.is_free()) note_held(id);
      if (progress) progress(id + 1, module_.nodes.size());
    }
    for (; depth_ > 0; --depth_) builder_.control({Control::Kind::end});
    return std::move(builder_.program());
  }

 private:
  /// The results of held transfers arrive with the first that is not held.
  void note_held(NodeId id) {
    if (module_.nodes[id].shares_sync) return held_.push_back(id);
    for (const NodeId held : std::exchange(held_, {})) {
      if (Storage* result = storage_.storage_of({held})) result->ready = std::ssize(builder_.program().steps) - 1;
    }
  }

  template <typename Op>
  void visit(NodeId id, const Node& node, const Op& op) {
    if constexpr (!requires { lower(lowering_, node, op); }) {
      throw Error("the passes left a {} in the graph", Op::name);
    } else if constexpr (std::is_void_v<decltype(lower(lowering_, node, op))>) {
      lower(lowering_, node, op);
    } else {
      storage_.bind(id, lower(lowering_, node, op));
    }
  }

  void visit(NodeId id, const Node& /*node*/, const Constant& /*constant*/) { storage_.declare_constant(id); }

  void visit(NodeId id, const Node& node, const Read& read) {
    storage_.alias(id, read.variable);
    storage_.variable(read.variable).loops_back = true;
    if (!copied_reads_[id]) return;
    const View view = storage_.view_of(id);
    storage_.place_all(view);
    Storage copy = storage_.allocate(node.type.type, storage_.variable(read.variable).layout.value());
    copy_into(lowering_, view, copy);
    copy.ready = builder_.flush();
    storage_.bind(id, std::move(copy));
  }

  void visit(NodeId id, const Node& node, const Assign& assign) {
    const View value = lowering_.input(node, 0);
    // The Assign node has no value of its own, so it can stand for the variable.
    storage_.alias(id, assign.variable);
    const View target{id, value.type, 0, value.shape, row_major_strides(value.shape)};
    const bool to_io_tiles = node.directives.io_tiles && !module_.variables[assign.variable].initial;
    const auto layout = to_io_tiles ? lowering_.contiguous(node, value.shape) : storage_.layout_of(value);
    if (!layout || !storage_.place_like(target, *layout, {})) storage_.place_all(target);
    Storage& variable = storage_.variable(assign.variable);
    copy_into(lowering_, value, variable);
    variable.ready = builder_.flush(true);
  }

  void visit(NodeId /*id*/, const Node& node, const Begin& begin) {
    ++depth_;
    switch (begin.kind) {
      case Begin::Kind::program: builder_.control({Control::Kind::program}); return;
      case Begin::Kind::loop: builder_.control({Control::Kind::loop}); return;
      case Begin::Kind::passes: builder_.control({Control::Kind::passes, {}, begin.count, begin.first}); return;
      case Begin::Kind::function: builder_.control({Control::Kind::function, {}, {}, begin.first}); return;
      case Begin::Kind::branch: return test(node, {Control::Kind::branch});
      case Begin::Kind::repeat:
        return test(node, {Control::Kind::repeat, {}, node.inputs.empty() ? std::optional(begin.count) : std::nullopt});
    }
  }

  void visit(NodeId /*id*/, const Node& node, const ExitUnless& /*exit*/) { test(node, {Control::Kind::exit_unless}); }

  void visit(NodeId /*id*/, const Node& /*node*/, const Invoke& invoke) {
    builder_.control({Control::Kind::invoke, {}, {}, static_cast<int32_t>(invoke.function)});
  }

  void visit(NodeId /*id*/, const Node& /*node*/, const End& /*end*/) {
    --depth_;
    builder_.control({Control::Kind::end});
  }

  /// Adds a control step that looks at a word on each tile, set from the node's input if it has one.
  void test(const Node& node, Control control) {
    control.words = {builder_.buffer(TileId{0}, 4)};

    if (!node.inputs.empty()) {
      broadcast_into(lowering_, lowering_.input(node, 0), control.words);
      const StepIndex step = builder_.flush();
      control.set_by = {step, std::get<Exchange>(builder_.program().steps[step].action).multicasts.size() - 1};
    }
    builder_.control(std::move(control));
  }

  const Module& module_;
  Machine machine_;
  ProgramBuilder builder_;
  StorageMap storage_;
  Lowering lowering_;
  std::vector<bool> copied_reads_;
  std::vector<NodeId> held_;
  int depth_ = 0;
};

}  // namespace

TileProgram lower(const Module& module, const Machine& machine, const LowerOptions& options) {
  return ModuleLowering(module, machine, options).run();
}

}  // namespace ipusim::compiler
