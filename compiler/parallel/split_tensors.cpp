#include <algorithm>
#include <set>

#include "compiler/graph/placement.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/ops/views.hpp"
#include "compiler/parallel/chip_team.hpp"
#include "compiler/parallel/choose_splits.hpp"
#include "compiler/parallel/tensor_parallel.hpp"

namespace ipusim::compiler {
namespace {

class TensorSplitter {
 public:
  TensorSplitter(const Module& module, const Machine& machine, uint32_t chips, size_t weights)
      : module_(module),
        chips_(chips),
        weights_(weights),
        chosen_(choose_splits(module, machine, chips)),
        wanted_(wanted_splits()),
        graph_(declarations()),
        team_(graph_, chips) {}

  Module run() {
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      if (node.is_view() || values_.contains({id, {}})) continue;
      work_for(node);
      if (chosen_.fixed[id]) {
        for (const ChipSplit split : wanted_[id]) values_[{id, split}] = fixed_part(node, split);
      } else if (is_transfer(node)) {
        transfer_from(id);
      } else {
        compute(id);
      }
      if (node.is_control()) {
        derived_.clear();
        team_.forget();
      }
    }
    return graph_.take();
  }

  std::vector<SplitWeight> take_parts() { return std::move(parts_); }

 private:
  using Form = std::pair<NodeId, ChipSplit>;

  /// By node that is no view: the splits that it is read in.
  [[nodiscard]] std::vector<std::set<ChipSplit>> wanted_splits() const {
    std::vector<std::set<ChipSplit>> wanted(module_.nodes.size());
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      for (size_t i = 0; i < node.inputs.size() && !node.is_view(); ++i) {
        for (const auto& [source, split] : sources_of(module_, node.inputs[i], chosen_.rules[id].inputs[i]).sources)
          wanted[source].insert(split);
      }
    }
    return wanted;
  }

  /// Numbers the part of a weight, and gives a value of its type. No later pass depends on that value.
  HostTensor stand_in(const HostTensor& whole, ChipSplit split, int32_t& source) {
    parts_.push_back({source, split});
    source = static_cast<int32_t>(weights_ + parts_.size() - 1);
    const TensorType type = part_type(whole.type(), split, chips_);
    return whole.front_as(type.shape);
  }

  VariableInfo variable_part(VariableInfo variable, ChipSplit split) {
    variable.type = part_type(variable.type, split, chips_);
    if (variable.initial && !split.is_whole()) variable.initial = stand_in(*variable.initial, split, variable.source);
    return variable;
  }

  /// A variable that no program assigns is held once for each split that it is read in.
  Module declarations() {
    Module declared{module_.replicas * chips_, {},           module_.variables, module_.streams,
                    module_.remote_buffers,    module_.homes};
    for (uint32_t index = 0; index < module_.variables.size(); ++index)
      declared.variables[index] = variable_part(module_.variables[index], chosen_.variables[index]);
    std::vector<bool> taken(module_.variables.size());
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const auto* read = module_.nodes[id].as<Read>();
      if (read == nullptr || !chosen_.fixed[id]) continue;
      for (const ChipSplit split : wanted_[id]) {
        const uint32_t index = taken[read->variable] ? declared.variables.size() : read->variable;
        if (!fixed_variables_.try_emplace({read->variable, split}, index).second) continue;
        declared.variables.resize(std::max<size_t>(declared.variables.size(), index + 1));
        declared.variables[index] = variable_part(module_.variables[read->variable], split);
        taken[read->variable] = true;
      }
    }
    return declared;
  }

  /// What is added next is done for this node, on its chip.
  void work_for(const Node& node) {
    if (!node.is_free() && node.chip() != graph_.directives().chip) derived_.clear();
    graph_.name_like(node);
    graph_.directives() = {.chip = node.is_free() ? graph_.directives().chip : node.chip()};
  }

  Tensor fixed_part(Node node, ChipSplit split) {
    node.type = part_type(node.type, split, chips_);
    if (auto* read = std::get_if<Read>(&node.op)) {
      read->variable = fixed_variables_.at({read->variable, split});
    } else if (auto& constant = std::get<Constant>(node.op); !split.is_whole()) {
      constant.value = stand_in(constant.value, split, constant.source);
      // Even a part of one element differs between the chips, and so cannot be a literal.
      constant.weight |= node.type.elements() == 1;
    }
    return copy_node(graph_, node, {});
  }

  [[nodiscard]] Tensor existing(const Form& form) const {
    for (const auto* tensors : {&values_, &derived_}) {
      if (const auto found = tensors->find(form); found != tensors->end()) return found->second;
    }
    return {};
  }

  Tensor view_part(Node node, const SplitRule& rule, const Tensors& inputs) {
    node.type = part_type(node.type, rule.result, chips_);
    const auto* view = node.as<Strided>();
    if (view == nullptr) return copy_node(graph_, node, inputs);
    const Strided part = view_of_part(*view, rule.inputs[0], chips_);
    const Directed alike(graph_, node.directives);
    return strided(inputs[0], node.type.shape, part.offset, part.strides);
  }

  /// A chip's part of a node. It adds the views that lead there, and picks the part out of the whole where it must.
  Tensor part_of_node(const Form& wanted) {
    for (std::vector<Form> pending = {wanted}; !pending.empty();) {
      const Form form = pending.back();
      if (existing(form)) {
        pending.pop_back();
        continue;
      }
      const Node& node = module_.nodes[form.first];
      const std::optional<SplitRule> rule = node.is_view() ? rule_for(module_, node, form.second) : std::nullopt;
      std::vector<Form> needed;
      if (!rule) needed.emplace_back(form.first, ChipSplit{});
      for (size_t i = 0; rule && i < node.inputs.size(); ++i) needed.emplace_back(node.inputs[i], rule->inputs[i]);
      Tensors inputs;
      for (const Form& input : needed) {
        if (!inputs.emplace_back(existing(input))) pending.push_back(input);
      }
      if (pending.back() != form) continue;
      derived_[form] = rule ? view_part(node, *rule, inputs) : team_.picked(inputs[0], form.second);
    }
    return existing(wanted);
  }

  Tensors inputs_of(NodeId id) {
    Tensors inputs;
    for (size_t i = 0; i < module_.nodes[id].inputs.size(); ++i)
      inputs.push_back(part_of_node({module_.nodes[id].inputs[i], chosen_.rules[id].inputs[i]}));
    return inputs;
  }

  /// A user's collective joins the chips that have the same rank in their teams.
  void spread_over_teams(Node& node) const {
    if (auto* collective = std::get_if<Collective>(&node.op)) collective->group.stride *= chips_;
    if (auto* constant = std::get_if<ReplicaConstant>(&node.op)) {
      std::vector<uint32_t> values;
      for (const uint32_t value : constant->values) values.insert(values.end(), chips_, value);
      constant->values = std::move(values);
    }
  }

  /// Channels that several chips have count on their owner only.
  Tensor summed_product(const Node& node, const SplitRule& rule, Tensors inputs) {
    const ChipSplit channels = rule.inputs[0];
    if (!channels.overlaps(chips_)) return team_.sum(copy_node(graph_, node, inputs));
    if (channels.share(chips_) == 1) return team_.sum(team_.if_owner(copy_node(graph_, node, inputs), channels));
    // Zeros in one operand would do if the other were finite, which only weights are taken to be.
    const bool masks_second = !chosen_.from_weights[node.inputs[1]];
    if (masks_second) inputs[1] = team_.owned(inputs[1], rule.inputs[1]);
    if (!masks_second || !chosen_.from_weights[node.inputs[0]]) inputs[0] = team_.owned(inputs[0], channels);
    return team_.sum(copy_node(graph_, node, inputs));
  }

  void compute(NodeId id) {
    Node node = module_.nodes[id];
    const SplitRule& rule = chosen_.rules[id];
    const Tensors inputs = inputs_of(id);
    node.type = part_type(node.type, rule.result, chips_);
    spread_over_teams(node);
    Tensor& value = values_[{id, rule.result}];
    if (!rule.partial) {
      value = copy_node(graph_, node, inputs);
    } else if (const auto* gather = node.as<Gather>()) {
      const int64_t rows = module_.nodes[node.inputs[0]].type.shape[gather->axis];
      value = team_.look_up(*gather, inputs[0], inputs[1], rows, rule.inputs[0].units);
    } else {
      value = summed_product(node, rule, inputs);
    }
    // Each chip has generators of its own.
    if (node.as<RandomBits>() != nullptr) value = team_.from_first(value);
    if (!rule.result.is_whole() && wanted_[id].size() > wanted_[id].count(rule.result))
      values_[{id, {}}] = team_.gathered(value, module_.nodes[id].type.shape, rule.result);
  }

  /// The transfers from this one on that can share a branch, and so a sync.
  [[nodiscard]] std::vector<NodeId> neighbouring_transfers(NodeId first) const {
    std::vector<NodeId> transfers = {first};
    for (NodeId id = first + 1; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      if (node.is_free()) continue;
      const auto is_earlier = [&](NodeId input) {
        return std::ranges::all_of(sources_of(module_, input, {}).sources,
                                   [&](const SplitSource& source) { return source.node < first; });
      };
      if (!is_transfer(node) || node.chip() != module_.nodes[first].chip() ||
          !std::ranges::all_of(node.inputs, is_earlier))
        break;
      transfers.push_back(id);
    }
    return transfers;
  }

  /// Only the first chip of a team has streams and remote buffers. It passes on what it loads.
  void transfer_from(NodeId first) {
    struct Transfer {
      NodeId id;
      Tensors inputs;
      std::optional<Variable> loaded;
    };
    std::vector<Transfer> transfers;
    for (const NodeId id : neighbouring_transfers(first)) {
      const TensorType& type = module_.nodes[id].type;
      Transfer& transfer = transfers.emplace_back(Transfer{id, inputs_of(id)});
      if (type.elements() == 0) continue;
      transfer.loaded = graph_.temporary(type);
      graph_.assign(*transfer.loaded, graph_.filled(type, 0));
    }
    graph_.scope({{}, Begin::Kind::branch}, std::array{team_.is_first()}, [&] {
      for (const Transfer& transfer : transfers)
        values_[{transfer.id, {}}] = copy_node(graph_, module_.nodes[transfer.id], transfer.inputs);
      for (const Transfer& transfer : transfers) {
        if (transfer.loaded) graph_.assign(*transfer.loaded, values_[{transfer.id, {}}]);
      }
    });
    for (const Transfer& transfer : transfers) {
      graph_.name_like(module_.nodes[transfer.id]);
      if (transfer.loaded) values_[{transfer.id, {}}] = team_.from_first(graph_.read(*transfer.loaded));
    }
  }

  const Module& module_;
  uint32_t chips_;
  size_t weights_;
  ChosenSplits chosen_;
  std::vector<std::set<ChipSplit>> wanted_;
  std::vector<SplitWeight> parts_;
  /// By a variable that no program assigns, and a split: the variable that holds it so.
  std::map<std::pair<uint32_t, ChipSplit>, uint32_t> fixed_variables_;
  Graph graph_;
  ChipTeam team_;
  /// The results of the nodes that are no views, and what has been gathered of them.
  std::map<Form, Tensor> values_;
  /// Views and picked parts, which serve until the scope or the chip changes.
  std::map<Form, Tensor> derived_;
};

}  // namespace

std::vector<SplitWeight> split_tensors(Module& module, const Machine& machine, uint32_t chips, size_t weights) {
  const Module whole = std::move(module);
  TensorSplitter splitter(whole, machine, chips, weights);
  module = splitter.run();
  return splitter.take_parts();
}

}  // namespace ipusim::compiler
