// In pass p of the new loop, stage s works on pass p - s of the old one. It sits out the passes in which the pipeline
// fills or drains. Values wait for later stages in slots on their own chip.

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "compiler/graph/placement.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/graph/scopes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/stages.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

class Pipeliner {
 public:
  Pipeliner(const Module& module, Rewriter& rewriter, NodeId begin, const Scopes::Scope& scope)
      : module_(module),
        rewriter_(rewriter),
        graph_(rewriter.graph()),
        begin_(begin),
        end_(scope.end),
        stages_(divide(scope)) {
    for (const StageEdge& edge : stages_.edges) {
      const size_t needed = age_for(edge.from, edge.to) + 1;
      while (slots_[edge.from].size() < needed)
        slots_[edge.from].push_back(graph_.temporary(module.nodes[edge.from].type));
    }
  }

  void run() {
    const Node& loop = module_.nodes[begin_];
    const int32_t count = std::get<Begin>(loop.op).count;
    if (count > std::numeric_limits<int32_t>::max() - stages_.count)
      throw InputError("a pipeline cannot run {} times", count);
    rewriter_.stand_for(loop);
    graph_.open_scope({{}, Begin::Kind::repeat, count + stages_.count - 1}, {});
    // Later stages come first, and so read their values before earlier ones replace them.
    for (int32_t stage = stages_.count - 1; stage >= 0; --stage) {
      shift(stage);
      graph_.name_like(loop);
      graph_.open_scope({{}, Begin::Kind::passes, count, stage}, {});
      write_stage(stage);
      graph_.close_scope();
    }
    write_copies();
    graph_.close_scope();
  }

 private:
  /// What no pass changes goes before the loop, and the rest into stages.
  Stages divide(const Scopes::Scope& scope) {
    for (NodeId id = begin_ + 1; id < end_; ++id) {
      const Node& node = module_.nodes[id];
      const bool steady = node.as<Read>() != nullptr && !scope.changed.contains(access_of(node).value().resource);
      const bool outer = std::ranges::all_of(node.inputs, [&](NodeId input) { return bool(rewriter_[input]); });
      if (steady || ((node.is_free() || node.known || node.as<ChipCopy>() != nullptr) && outer)) rewriter_.keep(id);
    }
    return {module_, begin_, end_, [this](NodeId id) { return own(id); }};
  }

  [[nodiscard]] bool own(NodeId id) const { return !rewriter_[id] && !module_.nodes[id].is_view(); }

  /// Which slot a user finds a value in, or -1 if it is of the user's own pass through the loop.
  [[nodiscard]] int32_t age_for(NodeId value, NodeId user) const {
    return stages_.of(user) - stages_.of(value) - (stages_.crosses(user) ? 0 : 1);
  }

  Directed beside(NodeId id) {
    graph_.name_like(module_.nodes[id]);
    return {graph_, Directives{.chip = module_.nodes[id].chip()}};
  }

  void shift(int32_t stage) {
    for (const auto& [id, slots] : slots_) {
      if (stages_.of(id) != stage) continue;
      const Directed there = beside(id);
      for (size_t age = slots.size(); age-- > 1;) graph_.assign(slots[age], graph_.read(slots[age - 1]));
    }
  }

  void read_slot(const StageEdge& edge) {
    const Directed there = beside(edge.from);
    if (!local_[edge.from]) local_[edge.from] = graph_.read(slots_.at(edge.from).at(age_for(edge.from, edge.to)));
  }

  void write_slot(NodeId id, Tensor value) {
    const Directed there = beside(id);
    if (const auto slots = slots_.find(id); slots != slots_.end() && !slots->second.empty())
      graph_.assign(slots->second[0], value);
  }

  Tensors inputs_of(NodeId id) {
    const auto existing = [&](NodeId next) { return rewriter_[next] ? rewriter_[next] : local_[next]; };
    const auto make = [&](NodeId view, const Tensors& inputs) {
      local_[view] = copy_node(graph_, module_.nodes[view], inputs);
    };
    Tensors inputs;
    for (const NodeId input : module_.nodes[id].inputs) inputs.push_back(copy_missing(module_, input, existing, make));
    return inputs;
  }

  void write_stage(int32_t stage) {
    const auto belongs = [&](NodeId id) { return own(id) && stages_.of(id) == stage && !stages_.crosses(id); };
    local_.clear();
    for (const StageEdge& edge : stages_.edges) {
      if (belongs(edge.to) && stages_.of(edge.from) < stage) read_slot(edge);
    }
    for (NodeId id = begin_ + 1; id < end_; ++id) {
      if (belongs(id)) write_slot(id, local_[id] = copy_node(graph_, module_.nodes[id], inputs_of(id)));
    }
  }

  /// All chips exchange at once, at the end of a pass.
  void write_copies() {
    std::map<NodeId, Tensors> sources;
    for (const StageEdge& edge : stages_.edges) {
      if (!stages_.crosses(edge.to)) continue;
      local_.clear();
      read_slot(edge);
      sources[edge.to] = inputs_of(edge.to);
    }
    for (auto& [id, values] : sources) values = {copy_node(graph_, module_.nodes[id], values)};
    for (const auto& [id, values] : sources) write_slot(id, values[0]);
  }

  const Module& module_;
  Rewriter& rewriter_;
  Graph& graph_;
  NodeId begin_;
  NodeId end_;
  Stages stages_;
  /// For a value that later stages use: its last few, newest first.
  std::map<NodeId, std::vector<Variable>> slots_;
  /// The values of the stage being written.
  std::unordered_map<NodeId, Tensor> local_;
};

}  // namespace

void pipeline_loops(Module& module) {
  const auto is_pipelined = [](const Node& node) {
    return node.as<Begin>() != nullptr && node.as<Begin>()->pipelined && node.as<Begin>()->count > 0;
  };
  if (std::ranges::none_of(module.nodes, is_pipelined)) return;
  const Scopes scopes(module);
  Rewriter rewriter(module);
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    if (!is_pipelined(module.nodes[id]) || scopes.at(id).chips.count() < 2) {
      rewriter.keep(id);
      continue;
    }
    Pipeliner(module, rewriter, id, scopes.at(id)).run();
    id = scopes.at(id).end;
  }
  module = rewriter.finish();
}

}  // namespace ipusim::compiler
