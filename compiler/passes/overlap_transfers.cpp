#include <algorithm>

#include "compiler/graph/placement.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/graph/scopes.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

bool is_io_stream(const Node& node) {
  return node.directives.io_tiles && (node.as<HostLoad>() != nullptr || node.as<HostStore>() != nullptr);
}

class Overlapper {
 public:
  explicit Overlapper(const Module& module)
      : module_(module), scopes_(module), rewriter_(module), graph_(rewriter_.graph()) {}

  Module run() {
    std::vector<std::vector<NodeId>> open;
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      if (node.as<Begin>() != nullptr) {
        begin_scope(id, open.emplace_back(movable_transfers(id)));
      } else if (!items_.contains(id)) {
        rewriter_.keep(id);
      } else if (node.as<HostStore>() != nullptr) {
        const Directed there = beside(id, false);
        graph_.assign(items_.at(id), rewriter_[node.inputs[0]]);
      }
      if (node.as<End>() == nullptr) continue;
      store(open.back());
      open.pop_back();
    }
    return rewriter_.finish();
  }

 private:
  /// Those that happen once in every pass of a loop of known count, and are the only use of their stream there.
  [[nodiscard]] std::vector<NodeId> movable_transfers(NodeId begin) const {
    const auto& loop = std::get<Begin>(module_.nodes[begin].op);
    std::vector<NodeId> transfers;
    if (loop.kind != Begin::Kind::repeat || loop.count < 2) return transfers;
    const Scopes::Scope& scope = scopes_.at(begin);
    for (NodeId id = begin + 1; id < scope.end; ++id) {
      const Node& node = module_.nodes[id];
      if (node.as<Begin>() != nullptr) id = scopes_.at(id).end;
      if (is_io_stream(node) && scope.uses.at(access_of(node).value().resource) == 1) transfers.push_back(id);
    }
    return transfers;
  }

  Directed beside(NodeId id, bool io_tiles) {
    graph_.name_like(module_.nodes[id]);
    return {graph_, Directives{.chip = module_.nodes[id].chip(), .io_tiles = io_tiles}};
  }

  [[nodiscard]] bool is_load(NodeId id) const { return module_.nodes[id].as<HostLoad>() != nullptr; }

  void load(const std::vector<NodeId>& transfers) {
    for (const NodeId id : transfers) {
      const Directed there = beside(id, true);
      if (is_load(id)) graph_.assign(items_.at(id), copy_node(graph_, module_.nodes[id], {}));
    }
  }

  void store(const std::vector<NodeId>& transfers) {
    for (const NodeId id : transfers) {
      if (!is_load(id)) copy_node(graph_, module_.nodes[id], {graph_.read(items_.at(id))});
    }
  }

  /// A pass starts with all that the two sets of tiles have for each other. From there on they work apart.
  void begin_scope(NodeId begin, const std::vector<NodeId>& transfers) {
    for (const NodeId id : transfers) {
      items_[id] = graph_.temporary(module_.nodes[is_load(id) ? id : module_.nodes[id].inputs[0]].type);
    }
    load(transfers);
    rewriter_.keep(begin);
    if (transfers.empty()) return;

    std::map<NodeId, Tensor> outgoing;
    for (const NodeId id : transfers) {
      const Directed there = beside(id, !is_load(id));
      const Tensor moved = copy_between_tile_sets(graph_.read(items_.at(id)));
      (is_load(id) ? rewriter_[id] : outgoing[id]) = moved;
    }
    const int32_t count = std::get<Begin>(module_.nodes[begin].op).count;
    graph_.scope({{}, Begin::Kind::passes, count - 1, 1}, {}, [&] {
      for (const NodeId id : transfers) {
        if (!is_load(id)) copy_node(graph_, module_.nodes[id], {outgoing.at(id)});
      }
    });
    graph_.scope({{}, Begin::Kind::passes, count - 1, 0}, {}, [&] { load(transfers); });
  }

  const Module& module_;
  Scopes scopes_;
  Rewriter rewriter_;
  Graph& graph_;
  /// By transfer: the next item, on the I/O tiles, or the last one, on the compute tiles.
  std::map<NodeId, Variable> items_;
};

}  // namespace

void overlap_transfers(Module& module) {
  if (std::ranges::any_of(module.nodes, is_io_stream)) module = Overlapper(module).run();
}

}  // namespace ipusim::compiler
