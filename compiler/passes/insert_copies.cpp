#include <algorithm>
#include <bit>

#include "compiler/graph/placement.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/graph/scopes.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

class CopyInserter {
 public:
  explicit CopyInserter(const Module& module) : module_(module), scopes_(module), rewriter_(module) {
    std::vector<NodeId> open;
    for (NodeId id = 0; id < module.nodes.size(); ++id) {
      const Node& node = module.nodes[id];
      if (node.as<Begin>() != nullptr) open.push_back(id);
      holders_.push_back(node.is_view() ? ChipSet() : chip_bit(node.chip()));
      for (const NodeId input : node.inputs) holders_[id] |= node.is_view() ? holders_[input] : ChipSet();
      users_.push_back(node.is_view() ? ChipSet() : node.is_control() ? scopes_.at(open.back()).chips : holders_[id]);
      if (node.as<End>() != nullptr) open.pop_back();
    }
  }

  Module run() {
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      if (users_[id].none()) {
        rewriter_.keep(id);
        continue;
      }
      if (node.as<Begin>() != nullptr) bring_outer_values(id);
      // A condition becomes one input for each chip.
      Tensors inputs;
      each_user(id, [&](int32_t chip) {
        for (const NodeId input : node.inputs) inputs.push_back(bring(input, chip));
      });
      rewriter_[id] = copy_node(rewriter_.graph(), node, inputs);
    }
    return rewriter_.finish();
  }

 private:
  template <typename Visit>
  void each_user(NodeId id, Visit visit) {
    for (size_t chip = 0, left = users_[id].count(); left > 0; ++chip) {
      if (!users_[id][chip]) continue;
      visit(static_cast<int32_t>(chip));
      --left;
    }
  }

  /// What a scope uses from outside crosses once, before it.
  void bring_outer_values(NodeId begin) {
    const auto inner_view = [&](NodeId id) { return id > begin && module_.nodes[id].is_view(); };
    for (NodeId id = begin + 1; id < scopes_.at(begin).end; ++id) {
      each_user(id, [&](int32_t chip) {
        for (const NodeId input : module_.nodes[id].inputs) {
          for_each_source(module_, input, inner_view, [&](NodeId source) {
            if (source < begin) bring(source, chip);
          });
        }
      });
    }
  }

  Tensor present(NodeId id, int32_t chip) {
    if ((holders_[id] & ~chip_bit(chip)).none()) return rewriter_[id];
    const auto copy = copies_.find({id, chip});
    return copy == copies_.end() ? Tensor() : copy->second;
  }

  /// A view crosses itself if it is smaller than what it looks at, and that is not there already.
  bool crosses_whole(NodeId id, int32_t chip) {
    const Node& node = module_.nodes[id];
    if (!node.is_view()) return true;
    if (node.as<Strided>() == nullptr || holders_[id].count() != 1) return false;
    const Node& base = module_.nodes[node.inputs[0]];
    return !base.is_view() && node.type.elements() < base.type.elements() && !present(node.inputs[0], chip);
  }

  Tensor bring(NodeId wanted, int32_t chip) {
    Graph& graph = rewriter_.graph();
    const auto existing = [&](NodeId id) {
      if (const Tensor there = present(id, chip); there || !crosses_whole(id, chip)) return there;
      const Directed arriving(graph, Directives{.chip = chip});
      graph.name_like(module_.nodes[id]);
      return copies_[{id, chip}] = graph.add(ChipCopy{}, {rewriter_[id]}, module_.nodes[id].type);
    };
    return copy_missing(module_, wanted, existing, [&](NodeId id, const Tensors& inputs) {
      copies_[{id, chip}] = copy_node(graph, module_.nodes[id], inputs);
    });
  }

  const Module& module_;
  Scopes scopes_;
  Rewriter rewriter_;
  /// By node: the chips that hold its elements, and those that need its inputs.
  std::vector<ChipSet> holders_;
  std::vector<ChipSet> users_;
  std::map<std::pair<NodeId, int32_t>, Tensor> copies_;
};

}  // namespace

void insert_copies(Module& module) {
  if (std::ranges::any_of(module.nodes, [](const Node& node) { return node.chip() > 0; }))
    module = CopyInserter(module).run();
}

}  // namespace ipusim::compiler
