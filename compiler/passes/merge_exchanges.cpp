#include <algorithm>
#include <numeric>

#include "compiler/graph/scopes.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// Whether it may change places with its neighbours in a block.
bool is_movable(const Node& node) { return !node.is_control() && node.as<SeedTiles>() == nullptr; }

/// Gives each node of a block a round. A round is its other nodes, then its transfers, all in one exchange.
class Rounds {
 public:
  Rounds(const Module& module, NodeId first, NodeId end) : module_(module), first_(first) {
    for (NodeId id = first; id < end; ++id) add(id);
  }

  [[nodiscard]] std::pair<int, bool> place_of(NodeId id) const {
    return {rounds_[id - first_], is_transfer(module_.nodes[id])};
  }

 private:
  struct Uses {
    int after_changes = 0;
    int after_all = 0;
  };

  /// The first round in which something can use what this node did.
  [[nodiscard]] int after(NodeId id) const {
    return id < first_ ? 0 : rounds_[id - first_] + (is_transfer(module_.nodes[id]) ? 1 : 0);
  }

  void add(NodeId id) {
    const Node& node = module_.nodes[id];
    int& round = rounds_.emplace_back(0);
    for (const NodeId input : node.inputs) round = std::max(round, after(input));
    const auto access = access_of(node);
    if (access)
      round =
          std::max(round, access->changes ? uses_[access->resource].after_all : uses_[access->resource].after_changes);

    const bool ordered = node.directives.in_sequence && !node.is_free();
    if (ordered) {
      if (node.directives.unordered_block == 0 || node.directives.unordered_block != block_) before_ = so_far_;
      block_ = node.directives.unordered_block;
      // Transfers that follow each other may still share an exchange.
      round = std::max(round, is_transfer(node) ? before_.first : before_.second);
      so_far_ = {std::max(so_far_.first, round), std::max(so_far_.second, after(id))};
    }
    if (!access) return;
    Uses& uses = uses_[access->resource];
    uses.after_all = std::max(uses.after_all, after(id));
    if (access->changes) uses.after_changes = after(id);
  }

  const Module& module_;
  NodeId first_;
  std::vector<int> rounds_;
  std::map<Resource, Uses> uses_;
  /// Of the nodes in sequence so far, and of those before the present unordered block: the last round, and the first
  /// after them.
  std::pair<int, int> so_far_;
  std::pair<int, int> before_;
  uint32_t block_ = 0;
};

}  // namespace

void merge_exchanges(Module& module) {
  const auto count = static_cast<NodeId>(module.nodes.size());
  std::vector<NodeId> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (NodeId first = 0, end = 1; first < count; first = end++) {
    const uint32_t block = module.nodes[first].directives.merge;
    if (block == 0 || !is_movable(module.nodes[first])) continue;
    const auto within = [&](const Node& node) {
      return node.is_free() || node.as<ChipCopy>() != nullptr || (node.directives.merge == block && is_movable(node));
    };
    while (end < count && within(module.nodes[end])) ++end;

    const Rounds rounds(module, first, end);
    const auto place = [&](NodeId id) {
      return std::pair(rounds.place_of(id), is_transfer(module.nodes[id]) ? module.nodes[id].chip() : 0);
    };
    std::stable_sort(order.begin() + first, order.begin() + end,
                     [&](NodeId a, NodeId b) { return place(a) < place(b); });
    for (NodeId i = first; i + 1 < end; ++i) {
      module.nodes[order[i]].shares_sync =
          is_transfer(module.nodes[order[i]]) && place(order[i]) == place(order[i + 1]);
    }
  }

  std::deque<Node> sorted;
  std::vector<NodeId> new_id(count);
  for (const NodeId id : order) {
    new_id[id] = static_cast<NodeId>(sorted.size());
    for (NodeId& input : sorted.emplace_back(std::move(module.nodes[id])).inputs) input = new_id[input];
  }
  module.nodes = std::move(sorted);
}

}  // namespace ipusim::compiler
