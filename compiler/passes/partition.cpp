#include <algorithm>

#include "compiler/graph/scopes.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

constexpr NodeId absent = ~0U;

/// By ChipCopy: the chips that meet at its sync. Copies that follow each other share one.
std::map<NodeId, LinkTransfer> batch_copies(const Module& module) {
  std::map<NodeId, LinkTransfer> transfers;
  std::vector<NodeId> batch;
  std::set<uint32_t> chips;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (node.as<ChipCopy>() != nullptr) {
      batch.push_back(id);
      for (const int32_t chip : {node.chip(), module.nodes[node.inputs[0]].chip()}) {
        if (chip != any_chip) chips.insert(chip);
      }
    } else if (!node.is_free()) {
      for (uint32_t tag = 0; tag < batch.size(); ++tag)
        transfers[batch[tag]] = {{}, 0, tag, {chips.begin(), chips.end()}};
      batch.clear();
      chips.clear();
    }
  }
  return transfers;
}

class ChipModule {
 public:
  ChipModule(const Module& whole, const Scopes& scopes, const std::map<NodeId, LinkTransfer>& transfers, int32_t chip)
      : whole_(whole), scopes_(scopes), transfers_(transfers), chip_(chip), ids_(whole.nodes.size(), absent) {}

  Module run() {
    Module part{whole_.replicas, {}, whole_.variables, whole_.streams, whole_.remote_buffers};
    for (uint32_t index = 0; index < part.variables.size(); ++index) {
      const auto home = whole_.homes.find({Resource::Kind::variable, index});
      if ((home == whole_.homes.end() ? 0 : home->second) != chip_) part.variables[index].initial.reset();
    }
    NodeId skipped_until = 0;
    for (NodeId id = 0; id < whole_.nodes.size(); ++id) {
      const Node& node = whole_.nodes[id];
      if (const auto* begin = node.as<Begin>();
          begin != nullptr && begin->kind != Begin::Kind::program && !has_work(scopes_.at(id))) {
        skipped_until = std::max(skipped_until, scopes_.at(id).end + 1);
      }
      if (!node.is_free() && node.as<ChipCopy>() == nullptr) last_transfer_ = absent;
      if (id >= skipped_until || node.is_free()) add(id);
    }
    part.nodes = std::move(nodes_);
    remove_dead_nodes(part);
    return part;
  }

 private:
  [[nodiscard]] bool has_work(const Scopes::Scope& scope) const { return scope.chips[chip_]; }
  [[nodiscard]] bool is_here(NodeId id) const { return ids_[id] != absent; }

  void add(NodeId id) {
    Node node = whole_.nodes[id];
    if (node.as<ChipCopy>() != nullptr) return add_transfer(id, std::move(node));

    if (const auto* invoke = node.as<Invoke>(); invoke != nullptr && !has_work(scopes_.invoked(*invoke))) return;
    if (node.is_control()) {
      // It has a condition for each chip.
      std::erase_if(node.inputs, [&](NodeId input) { return !is_here(input); });
      node.inputs.resize(std::min<size_t>(node.inputs.size(), 1));
    } else if (node.is_view() || node.known
                   ? !std::ranges::all_of(node.inputs, [&](NodeId input) { return is_here(input); })
                   : node.chip() != chip_ && node.chip() != any_chip) {
      return;
    }
    ids_[id] = append(std::move(node));
  }

  void add_transfer(NodeId id, Node node) {
    LinkTransfer transfer = transfers_.at(id);
    const int32_t source = whole_.nodes[node.inputs[0]].chip();
    const bool receives = node.chip() == chip_;
    if (!receives && source != chip_) return;
    transfer.peer = receives ? source : node.chip();
    node.op = transfer;
    if (receives) {
      node.inputs.clear();
    } else {
      node.type = Graph::no_value();
    }
    if (last_transfer_ != absent) nodes_[last_transfer_].shares_sync = true;
    last_transfer_ = append(std::move(node));
    if (receives) ids_[id] = last_transfer_;
  }

  NodeId append(Node node) {
    for (NodeId& input : node.inputs) input = ids_[input];
    nodes_.push_back(std::move(node));
    return static_cast<NodeId>(nodes_.size() - 1);
  }

  const Module& whole_;
  const Scopes& scopes_;
  const std::map<NodeId, LinkTransfer>& transfers_;
  int32_t chip_;
  std::vector<NodeId> ids_;
  std::deque<Node> nodes_;
  /// Of the batch being added.
  NodeId last_transfer_ = absent;
};

}  // namespace

std::vector<Module> partition(Module module) {
  int32_t chips = 1;
  for (const Node& node : module.nodes) chips = std::max(chips, node.is_control() ? 0 : node.chip() + 1);
  for (const auto& [resource, chip] : module.homes) chips = std::max(chips, chip + 1);
  std::vector<Module> parts;
  if (chips == 1) {
    parts.push_back(std::move(module));
    return parts;
  }
  const Scopes scopes(module);
  const auto transfers = batch_copies(module);
  for (int32_t chip = 0; chip < chips; ++chip) {
    parts.push_back(ChipModule(module, scopes, transfers, chip).run());
    parts.back().chip = chip;
    parts.back().chips = chips;
  }
  return parts;
}

}  // namespace ipusim::compiler
