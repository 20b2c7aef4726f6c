// A sweep goes through the nodes from the last to the first. A node whose users all want one split is done in that
// split, and asks its inputs for what it then needs. A product that cannot follow its users is where a split starts:
// it tries each of its rules, follows that back through the graph, and takes the one with the lowest estimate. Summing
// over split channels wins when the split reaches an earlier product, whose result then need not be gathered. That is
// how the second layer of an MLP finds the first, and how attention's output finds the heads.

#include "compiler/parallel/choose_splits.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compiler/graph/node_queries.hpp"

namespace ipusim::compiler {
namespace {

/// What the users of a node want of it.
struct Demand {
  std::optional<ChipSplit> split;
  bool differs = false;

  void add(ChipSplit wanted) {
    differs |= split.value_or(wanted) != wanted;
    split = wanted;
  }
  /// Users that differ all get their parts from the whole.
  [[nodiscard]] ChipSplit agreed() const { return differs ? ChipSplit{} : split.value_or(ChipSplit{}); }
};

/// Rough estimates in cycles. They only rank the rules of one product.
struct SplitPrices {
  double collective;
  double link_byte;
  /// Each chip picks its part out of a whole tensor.
  double picking;
  double mac;
  /// A byte that stays in each chip's memory.
  double held_byte;

  SplitPrices(const Module& module, const Machine& machine, uint32_t chips)
      : collective(static_cast<double>(
            machine.cycles_in(machine.link.entry_latency + machine.link.board_latency + machine.sync.hop_latency)
                .value +
            4 * machine.sync.base_cycles)),
        link_byte(static_cast<double>(machine.chip.clock) / static_cast<double>(machine.link.rail_rate)),
        picking(collective / 2),
        mac(1 / static_cast<double>(machine.chip.tiles * machine.matrix.macs_f32)) {
    // To use up all the spare memory is as bad as a collective after every product.
    const int64_t memory = machine.chip.tiles * machine.tile.memory;
    const int64_t spare = std::max(memory * 3 / 4 - module.lasting_bytes() / chips, memory / 64);
    const auto products =
        std::ranges::count_if(module.nodes, [](const Node& n) { return n.as<Contraction>() != nullptr; });
    held_byte = collective * static_cast<double>(products + 1) / static_cast<double>(spare);
  }

  [[nodiscard]] double gathering(const Node& node) const {
    return collective + link_byte * static_cast<double>(node.type.bytes());
  }
};

class SplitChooser {
 public:
  SplitChooser(const Module& module, const Machine& machine, uint32_t chips)
      : module_(module),
        chips_(chips),
        prices_(module, machine, chips),
        large_table_bytes_(machine.chip.tiles * machine.tile.memory / 64),
        readers_(module.nodes.size()),
        variables_(module.variables.size()) {
    find_weights();
    find_readers();
    find_products_that_matter();
  }

  ChosenSplits run() {
    // A variable gets its split from a read, and the next sweep then reaches what is assigned to it.
    for (auto undecided = std::ssize(variables_) + 1;;) {
      sweep();
      const auto left = std::count(variables_.begin(), variables_.end(), std::nullopt);
      if (std::exchange(undecided, left) == left) break;
    }
    settles_ = true;
    sweep();
    for (NodeId id = 0; id < module_.nodes.size(); ++id) put_off_gathering(id);
    for (const auto& split : variables_) chosen_.variables.push_back(split.value_or(ChipSplit{}));
    return std::move(chosen_);
  }

 private:
  [[nodiscard]] const Node& node_at(NodeId id) const { return module_.nodes[id]; }
  [[nodiscard]] SplitRule whole_rule(NodeId id) const { return rule_for(module_, node_at(id), {}).value(); }

  /// A variable that is scattered into, such as a cache of keys, holds no weights.
  void find_weights() {
    std::vector<bool> assigned(module_.variables.size());
    std::vector<bool> scattered(module_.variables.size());
    for (const Node& node : module_.nodes) {
      const auto* assign = node.as<Assign>();
      if (assign == nullptr) continue;
      assigned[assign->variable] = true;
      for (const SplitSource& source : sources_of(module_, node.inputs[0], {}).sources) {
        if (node_at(source.node).as<Scatter>() != nullptr) scattered[assign->variable] = true;
      }
    }
    for (const Node& node : module_.nodes) {
      const auto* read = node.as<Read>();
      const bool lasting = read != nullptr && module_.variables[read->variable].initial;
      const bool constant = node.as<Constant>() != nullptr;
      const bool derived =
          !node.has_effect() && !node.inputs.empty() && node.as<RandomBits>() == nullptr &&
          std::ranges::all_of(node.inputs, [&](NodeId id) -> bool { return chosen_.from_weights[id]; });
      chosen_.fixed.push_back(constant || (lasting && !assigned[read->variable]));
      chosen_.from_weights.push_back(constant || derived || (lasting && !scattered[read->variable]));
    }
  }

  void find_readers() {
    only_stored_.resize(module_.nodes.size());
    for (auto id = static_cast<NodeId>(module_.nodes.size()); id-- > 0;) {
      const Node& node = node_at(id);
      if (node.is_view()) continue;
      const auto* assign = node.as<Assign>();
      only_stored_[id] =
          assign != nullptr
              ? module_.variables[assign->variable].initial.has_value()
              : !node.has_effect() && node.as<Contraction>() == nullptr &&
                    std::ranges::all_of(readers_[id], [&](NodeId user) -> bool { return only_stored_[user]; });
      for (const NodeId input : node.inputs) {
        for (const SplitSource& source : sources_of(module_, input, {}).sources) readers_[source.node].insert(id);
      }
    }
  }

  /// The larger of a product's two operands that come from weights, if either does.
  [[nodiscard]] std::optional<size_t> weight_operand(const Node& node) const {
    const auto bytes = [&](size_t i) {
      return chosen_.from_weights[node.inputs[i]] ? node_at(node.inputs[i]).type.bytes() : 0;
    };
    if (bytes(0) + bytes(1) == 0) return std::nullopt;
    return bytes(0) > bytes(1) ? 0 : 1;
  }

  /// Products of one shape are judged together, so that the layers of a model are split alike.
  void find_products_that_matter() {
    constexpr double negligible = 0.005;
    struct Load {
      double macs = 0;
      double weight_bytes = 0;
      std::vector<NodeId> products;
    };
    std::map<std::pair<Shape, Shape>, Load> loads;
    Load all;
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = node_at(id);
      if (node.as<Contraction>() == nullptr) continue;
      const std::optional<size_t> weights = weight_operand(node);
      for (Load* load : {&all, &loads[{node.type.shape, node_at(node.inputs[1]).type.shape}]}) {
        load->macs += multiply_adds(module_, node);
        load->weight_bytes += weights ? static_cast<double>(node_at(node.inputs[*weights]).type.bytes()) : 0;
        load->products.push_back(id);
      }
    }
    matters_.resize(module_.nodes.size());
    for (const auto& [shapes, load] : loads) {
      for (const NodeId id : load.products)
        matters_[id] = load.macs > negligible * all.macs || load.weight_bytes > negligible * all.weight_bytes;
    }
  }

  [[nodiscard]] bool divides_weights(NodeId id, const SplitRule& rule) const {
    const std::optional<size_t> weights = matters_[id] ? weight_operand(node_at(id)) : std::nullopt;
    return !weights || !rule.inputs[*weights].is_whole();
  }

  /// The rule by which a node gives its users the split that they want.
  [[nodiscard]] std::optional<SplitRule> following(NodeId id, ChipSplit split) const {
    std::optional<SplitRule> rule = split.is_whole() ? std::nullopt : rule_for(module_, node_at(id), split);
    return rule && divides_weights(id, *rule) ? rule : std::nullopt;
  }

  /// All the reads of a variable stand for one tensor.
  [[nodiscard]] int64_t identity_of(NodeId id) const {
    const auto* read = node_at(id).as<Read>();
    return read != nullptr ? -1 - int64_t{read->variable} : id;
  }

  /// The part of a tensor that each chip has beyond an even share.
  [[nodiscard]] double excess(ChipSplit split) const {
    return static_cast<double>(split.share(chips_)) / static_cast<double>(split.units) - 1.0 / chips_;
  }

  /// The cost of getting a constant or a variable with a split. What is held with another already is copied or moved.
  [[nodiscard]] double holding(NodeId id, ChipSplit split) const {
    const Node& node = node_at(id);
    const auto bytes = static_cast<double>(node.type.bytes());
    std::optional<ChipSplit> held;
    if (!chosen_.fixed[id]) {
      held = variables_[node.as<Read>()->variable];
    } else if (const auto found = weight_splits_.find(identity_of(id)); found != weight_splits_.end()) {
      held = found->second;
    }
    if (held.value_or(split) == split) return excess(split) * bytes * prices_.held_byte;
    return held->is_whole() ? prices_.picking : 2 * prices_.gathering(node) + bytes * prices_.held_byte;
  }

  /// Follows a rule back as the sweep would, and adds up what it costs and saves.
  [[nodiscard]] double estimate(NodeId start, const SplitRule& rule) const {
    std::map<NodeId, Demand, std::greater<>> pending;
    std::set<NodeId> followed;
    double cycles = prices_.gathering(node_at(start)) +
                    (rule.partial ? prices_.link_byte * static_cast<double>(node_at(start).type.bytes()) : 0);
    const auto follow = [&](NodeId id, const SplitRule& way) {
      followed.insert(id);
      cycles += excess(way.partial ? way.inputs[0] : way.result) * multiply_adds(module_, node_at(id)) * prices_.mac;
      for (size_t i = 0; i < way.inputs.size(); ++i) {
        const SplitSources found = sources_of(module_, node_at(id).inputs[i], way.inputs[i]);
        for (const NodeId view : found.whole_views)
          cycles += prices_.picking + static_cast<double>(node_at(view).type.bytes()) * prices_.held_byte;
        for (const SplitSource& source : found.sources)
          pending.try_emplace(source.node, demands_[source.node]).first->second.add(source.split);
      }
    };
    follow(start, rule);
    while (!pending.empty()) {
      const auto [id, demand] = *pending.begin();
      pending.erase(pending.begin());
      const Node& node = node_at(id);
      const ChipSplit split = demand.agreed();
      if (split.is_whole() && !demand.differs) continue;
      if (chosen_.fixed[id] || node.as<Read>() != nullptr) {
        cycles += demand.differs ? 2 * prices_.gathering(node) : holding(id, split);
        continue;
      }
      // The sweep has yet to reach some users. Those of weights are expected to agree, and others to want the whole.
      const auto agrees = [&](NodeId user) { return user > start || followed.contains(user) || only_stored_[user]; };
      const std::optional<SplitRule> next =
          chosen_.from_weights[id] || std::ranges::all_of(readers_[id], agrees) ? following(id, split) : std::nullopt;
      if (!next) {
        cycles += prices_.picking;
        continue;
      }
      cycles -= matters_[id] ? prices_.gathering(node) : 0;
      follow(id, *next);
    }
    return cycles;
  }

  /// A table of weights is split if it is large, or if a product has split it.
  [[nodiscard]] bool splits_table(const Node& node) const {
    if (node.as<Gather>() == nullptr || !chosen_.from_weights[node.inputs[0]]) return false;
    return std::ranges::any_of(sources_of(module_, node.inputs[0], {}).sources, [&](const SplitSource& table) {
      const auto* read = node_at(table.node).as<Read>();
      return node_at(table.node).type.bytes() > large_table_bytes_ ||
             weight_splits_.contains(identity_of(table.node)) || !demands_[table.node].agreed().is_whole() ||
             (read != nullptr && !variables_[read->variable].value_or(ChipSplit{}).is_whole());
    });
  }

  [[nodiscard]] SplitRule best_rule(NodeId id) const {
    const Node& node = node_at(id);
    std::vector<SplitRule> rules;
    for (const ChipSplit split : splits_of(node.type.shape, chips_)) {
      if (auto rule = following(id, split)) rules.push_back(std::move(*rule));
    }
    std::ranges::move(partial_rules(module_, node, chips_), std::back_inserter(rules));
    if (node.as<Gather>() != nullptr)
      std::erase_if(rules, [](const SplitRule& rule) { return rule.inputs[0].is_whole(); });
    std::pair best{std::numeric_limits<double>::infinity(), whole_rule(id)};
    for (SplitRule& rule : rules) {
      if (const double cycles = estimate(id, rule); cycles < best.first) best = {cycles, std::move(rule)};
    }
    return best.second;
  }

  /// It is missing for a node that so far only leads to variables without a split.
  std::optional<SplitRule> choose(NodeId id) {
    const Node& node = node_at(id);
    if (const auto* assign = node.as<Assign>()) {
      std::optional<ChipSplit>& split = variables_[assign->variable];
      if (!split && settles_) split.emplace();
      return split ? std::optional(SplitRule{{}, {*split}}) : std::nullopt;
    }
    if (node.is_view() || chosen_.fixed[id] || (!node.has_effect() && !demands_[id].split)) return std::nullopt;
    const ChipSplit wanted = demands_[id].agreed();
    if (const auto* read = node.as<Read>()) {
      std::optional<ChipSplit>& split = variables_[read->variable];
      split = split.value_or(wanted);
      return SplitRule{*split};
    }
    const bool is_table = splits_table(node);
    if (auto rule = following(id, wanted); rule && !(is_table && rule->inputs[0].is_whole())) return rule;
    return matters_[id] || is_table ? best_rule(id) : whole_rule(id);
  }

  void sweep() {
    demands_.assign(module_.nodes.size(), {});
    chosen_.rules.resize(module_.nodes.size());
    // By node: whether a product has asked for it, directly or through other work on weights.
    std::vector<bool> multiplied(module_.nodes.size());
    for (auto id = static_cast<NodeId>(module_.nodes.size()); id-- > 0;) {
      const std::optional<SplitRule> rule = choose(id);
      chosen_.rules[id] = rule ? *rule : whole_rule(id);
      for (size_t i = 0; rule && i < rule->inputs.size(); ++i) {
        for (const auto& [source, split] : sources_of(module_, node_at(id).inputs[i], rule->inputs[i]).sources) {
          demands_[source].add(split);
          if (split.is_whole() || !chosen_.from_weights[source] || !(matters_[id] || multiplied[id])) continue;
          multiplied[source] = true;
          if (chosen_.fixed[source]) weight_splits_.try_emplace(identity_of(source), split);
        }
      }
    }
  }

  /// Whether a rule needs nothing but weights, and tensors as the chips have them already.
  [[nodiscard]] bool needs_no_moves(const Node& node, const SplitRule& rule) const {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const SplitSources found = sources_of(module_, node.inputs[i], rule.inputs[i]);
      const auto is_there = [&](const SplitSource& source) {
        return chosen_.fixed[source.node] || chosen_.rules[source.node].result == source.split;
      };
      if (!found.whole_views.empty() || !std::ranges::all_of(found.sources, is_there)) return false;
    }
    return true;
  }

  /// The only user of a split result, such as a bias, a rounding or a pool, comes before the gathering if it can.
  void put_off_gathering(NodeId id) {
    const Node& node = node_at(id);
    if ((node.as<Elementwise>() == nullptr && node.as<Reduce>() == nullptr) || !chosen_.rules[id].result.is_whole())
      return;
    for (const NodeId input : node.inputs) {
      const NodeId source = sources_of(module_, input, {}).sources.front().node;
      const ChipSplit before = chosen_.rules[source].result;
      if (before.is_whole() || readers_[source].size() > 1 || node.type.bytes() > node_at(source).type.bytes())
        continue;
      for (const ChipSplit split : splits_of(node.type.shape, chips_)) {
        std::optional<SplitRule> rule = split.units == before.units ? rule_for(module_, node, split) : std::nullopt;
        if (!rule || !needs_no_moves(node, *rule)) continue;
        chosen_.rules[id] = std::move(*rule);
        return;
      }
    }
  }

  const Module& module_;
  uint32_t chips_;
  SplitPrices prices_;
  int64_t large_table_bytes_;
  ChosenSplits chosen_;
  /// By node that is no view: the others that read it, through any views.
  std::vector<std::set<NodeId>> readers_;
  /// By node: whether it only leads to lasting variables, which can take any split.
  std::vector<bool> only_stored_;
  /// By node: whether it is a product that has to be split.
  std::vector<bool> matters_;
  std::vector<Demand> demands_;
  std::vector<std::optional<ChipSplit>> variables_;
  /// By `identity_of` a constant or a variable that is never assigned: the split that a product first gave it.
  std::map<int64_t, ChipSplit> weight_splits_;
  /// In the last sweep, a variable that still has no split is whole.
  bool settles_ = false;
};

}  // namespace

ChosenSplits choose_splits(const Module& module, const Machine& machine, uint32_t chips) {
  return SplitChooser(module, machine, chips).run();
}

}  // namespace ipusim::compiler
