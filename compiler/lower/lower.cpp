#include "compiler/lower/lower.hpp"

#include "compiler/lower/operations.hpp"
#include "compiler/lower/snapshots.hpp"

namespace ipusim::compiler {
namespace {

int64_t persistent_bytes(const Module& module) {
  int64_t bytes = 0;
  for (const Node& node : module.nodes) bytes += node.as<Constant>() != nullptr ? node.type.bytes() : 0;
  for (const VariableInfo& variable : module.variables) bytes += variable.initial ? variable.type.bytes() : 0;
  return bytes;
}

class ModuleLowering {
 public:
  ModuleLowering(const Module& module, const Machine& machine, bool frugal)
      : module_(module),
        builder_(machine, persistent_bytes(module), frugal),
        storage_(module, builder_),
        lowering_{module, builder_, storage_},
        copied_reads_(reads_needing_copies(module)) {}

  TileProgram run(const LowerOptions& options) {
    for (NodeId id = 0; id < module_.nodes.size() && !builder_.hopeless(); ++id) {
      const Node& node = module_.nodes[id];
      if (node.is_view()) continue;
      builder_.set_label(node.label);
      std::visit([&](const auto& op) { visit(id, node, op); }, node.op);
      if (options.progress) options.progress(id + 1, module_.nodes.size());
    }
    for (; depth_ > 0; --depth_) builder_.control({Control::Kind::end});
    reach_every_tile();
    return std::move(builder_.program());
  }

 private:
  /// A control step's word, which so far only tile 0 has.
  struct ControlWord {
    StepIndex control;
    /// The exchange whose last multicast sets it, if any does.
    std::optional<std::pair<StepIndex, size_t>> multicast;
  };

  template <typename Op>
  void visit(NodeId id, const Node& node, const Op& op) {
    if constexpr (std::is_same_v<Op, Strided> || std::is_same_v<Op, Concat>) {
      return;
    } else if constexpr (std::is_void_v<decltype(lower(lowering_, node, op))>) {
      lower(lowering_, node, op);
    } else {
      storage_.bind(id, lower(lowering_, node, op));
    }
  }

  void visit(NodeId id, const Node& /*node*/, const Constant& /*constant*/) { storage_.declare_constant(id); }

  void visit(NodeId id, const Node& node, const Read& read) {
    storage_.alias(id, read.variable);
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
    const auto layout = storage_.layout_of(value);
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
      case Begin::Kind::branch: return test(node, {Control::Kind::branch});
      case Begin::Kind::repeat:
        return test(node, {Control::Kind::repeat, {}, node.inputs.empty() ? std::optional(begin.count) : std::nullopt});
    }
  }

  void visit(NodeId /*id*/, const Node& node, const ExitUnless& /*exit*/) { test(node, {Control::Kind::exit_unless}); }

  void visit(NodeId /*id*/, const Node& /*node*/, const End& /*end*/) {
    --depth_;
    builder_.control({Control::Kind::end});
  }

  /// Adds a control step that looks at a word on each tile, set from the node's input if it has one.
  void test(const Node& node, Control control) {
    control.words = {builder_.buffer(TileId{0}, 4)};
    ControlWord word{};
    if (!node.inputs.empty()) {
      broadcast_into(lowering_, lowering_.input(node, 0), control.words);
      const StepIndex step = builder_.flush();
      word.multicast = {step, std::get<Exchange>(builder_.program().steps[step].action).multicasts.size() - 1};
    }
    word.control = builder_.control(std::move(control));
    control_words_.push_back(word);
  }

  /// Only now is it known which tiles the program uses.
  void reach_every_tile() {
    TileProgram& program = builder_.program();
    for (const ControlWord& word : control_words_) {
      std::vector<BufferId>& words = std::get<Control>(program.steps[word.control].action).words;
      builder_.set_label("control flow");
      for (uint32_t tile = 1; tile < program.tiles; ++tile) words.push_back(builder_.buffer(TileId{tile}, 4));
      if (!word.multicast) continue;
      std::get<Exchange>(program.steps[word.multicast->first].action).multicasts[word.multicast->second].receivers =
          words;
    }
  }

  const Module& module_;
  ProgramBuilder builder_;
  StorageMap storage_;
  Lowering lowering_;
  std::vector<bool> copied_reads_;
  std::vector<ControlWord> control_words_;
  int depth_ = 0;
};

}  // namespace

TileProgram lower(const Module& module, const Machine& machine, const LowerOptions& options) {
  return ModuleLowering(module, machine, options.frugal).run(options);
}

}  // namespace ipusim::compiler
