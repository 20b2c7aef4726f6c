// The first call of a layer is written as: assignments of its copied operands, the function, an Invoke, and Reads of
// its results. Later calls are the same without the function.

#include <algorithm>
#include <unordered_map>

#include "compiler/passes/choose_layers.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

class LayerSharer {
 public:
  LayerSharer(Module& module, const OperationSequence& sequence, std::vector<RepeatedLayer> layers)
      : module_(module), sequence_(sequence) {
    uint32_t number = 0;
    for (const Node& node : module.nodes) {
      scopes_ = std::max(scopes_, node.scope + 1);
      if (const auto* invoke = node.as<Invoke>()) number = std::max(number, invoke->function + 1);
    }
    for (RepeatedLayer& layer : layers) {
      for (size_t call = 0; call < layer.starts.size(); ++call) calls_[layer.starts[call]] = {functions_.size(), call};
      functions_.push_back({std::move(layer), number++});
    }
  }

  void run() {
    // The planner lays out all the weights of a group at once, so it must know them before the function.
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      if (module_.nodes[id].as<Constant>() != nullptr) bring(id, outer_);
    }
    uint32_t shared_until = 0;
    for (const NodeId id : sequence_.order) {
      if (sequence_.roles[id] == OperationSequence::Role::operation) {
        const uint32_t position = sequence_.positions[id];
        if (const auto call = calls_.find(position); call != calls_.end()) {
          Function& function = functions_[call->second.first];
          write_call(function, call->second.second);
          shared_until = position + function.layer.length;
        }
        if (position < shared_until) continue;
      }
      bring(id, outer_);
    }
    part_split_syncs();
    module_.nodes = std::move(nodes_);
  }

 private:
  using Passing = RepeatedLayer::Operand::Passing;
  /// The new node for each old one.
  using NewNodes = std::unordered_map<NodeId, NodeId>;

  struct Function {
    RepeatedLayer layer;
    uint32_t number;
    /// The temporary of each operand that is copied, and of each result.
    std::vector<uint32_t> parameters;
    std::vector<uint32_t> results;
  };

  /// Remote transfers that shared a sync may now lie on both sides of a function's edge.
  void part_split_syncs() {
    Node* last = nullptr;
    for (Node& node : nodes_) {
      if (node.is_free() || node.as<Read>() != nullptr) continue;
      if (last != nullptr && is_transfer(*last) && (node.is_control() || node.as<Assign>() != nullptr))
        last->shares_sync = false;
      last = &node;
    }
  }

  NodeId append(Node node) {
    nodes_.push_back(std::move(node));
    return static_cast<NodeId>(nodes_.size() - 1);
  }

  /// Copies a node unless it has been copied, and before it those of its inputs that have not.
  NodeId bring(NodeId wanted, NewNodes& known) {
    for (std::vector<NodeId> pending = {wanted}; !pending.empty();) {
      const NodeId id = pending.back();
      const bool missing = !known.contains(id);
      for (const NodeId input : module_.nodes[id].inputs) {
        if (missing && !known.contains(input)) pending.push_back(input);
      }
      if (pending.back() != id) continue;
      pending.pop_back();
      if (!missing) continue;
      Node node = module_.nodes[id];
      for (NodeId& input : node.inputs) input = known.at(input);
      known[id] = append(std::move(node));
    }
    return known.at(wanted);
  }

  [[nodiscard]] NodeId operation(const RepeatedLayer& layer, size_t call, uint32_t position) const {
    return sequence_.operations[layer.starts[call] + position];
  }

  /// Appends a node without a value, which has the label, scope and chip of an old one.
  NodeId append_effect(Primitive op, std::vector<NodeId> inputs, NodeId beside) {
    const Node& old = module_.nodes[beside];
    return append({std::move(op),
                   std::move(inputs),
                   Graph::no_value(),
                   old.label,
                   old.scope,
                   false,
                   {.chip = old.chip()},
                   false,
                   {},
                   old.origin});
  }

  /// Appends a Read that stands for an old node, and so has its shape.
  NodeId append_read(uint32_t variable, NodeId value, NodeId beside) {
    Node& read = nodes_[append_effect(Read{variable}, {}, beside)];
    read.type = module_.nodes[value].type;
    read.directives.integers = module_.nodes[value].directives.integers;
    return static_cast<NodeId>(nodes_.size() - 1);
  }

  uint32_t temporary(NodeId value) {
    module_.variables.push_back({.type = module_.nodes[value].type});
    return static_cast<uint32_t>(module_.variables.size() - 1);
  }

  void declare(Function& function) {
    const RepeatedLayer& layer = function.layer;
    for (const RepeatedLayer::Operand& operand : layer.operands)
      function.parameters.push_back(operand.passing == Passing::copied ? temporary(operand.nodes[0]) : 0);
    for (const RepeatedLayer::Result& result : layer.results) {
      function.results.push_back(result.feeds ? function.parameters[*result.feeds]
                                              : temporary(operation(layer, 0, result.position)));
    }
  }

  [[nodiscard]] std::set<uint32_t> variables_assigned(const RepeatedLayer& layer, size_t call) const {
    std::set<uint32_t> variables;
    for (uint32_t position = 0; position < layer.length; ++position) {
      if (const auto* assign = module_.nodes[operation(layer, call, position)].as<Assign>())
        variables.insert(assign->variable);
    }
    return variables;
  }

  [[nodiscard]] bool is_assigned_weight(NodeId id, const std::set<uint32_t>& assigned) const {
    const auto* read = module_.nodes[id].as<Read>();
    return read != nullptr && sequence_.roles[id] == OperationSequence::Role::weight &&
           assigned.contains(read->variable);
  }

  void write_call(Function& function, size_t call) {
    const RepeatedLayer& layer = function.layer;
    const NodeId first = operation(layer, call, 0);
    if (call == 0) declare(function);
    std::vector<bool> in_place(layer.operands.size());
    for (const RepeatedLayer::Result& result : layer.results) {
      if (call > 0 && result.feeds)
        in_place[*result.feeds] =
            layer.operands[*result.feeds].nodes[call] == operation(layer, call - 1, result.position);
    }
    const std::set<uint32_t> assigned = variables_assigned(layer, call);
    std::vector<NodeId> direct;
    std::vector<NodeId> changed;
    for (size_t index = 0; index < layer.operands.size(); ++index) {
      const NodeId value = layer.operands[index].nodes[call];
      const auto* read = module_.nodes[value].as<Read>();
      if (layer.operands[index].passing == Passing::copied) {
        if (!in_place[index]) append_effect(Assign{{}, function.parameters[index]}, {bring(value, outer_)}, first);
      } else if (is_assigned_weight(value, assigned)) {
        changed.push_back(value);
      } else if (read != nullptr && sequence_.roles[value] == OperationSequence::Role::weight) {
        // The planner may bind a Read that has other users to a copy, and the call needs the variable itself.
        direct.push_back(append_read(read->variable, value, first));
      } else {
        direct.push_back(bring(value, outer_));
      }
    }
    if (call == 0) define(function, direct, assigned);
    // These Reads come after the function, or they would be taken for values that must outlast its assignments.
    for (const NodeId value : changed)
      direct.push_back(append_read(std::get<Read>(module_.nodes[value].op).variable, value, first));
    append_effect(Invoke{{}, function.number, layer.remote_buffers[call]}, std::move(direct), first);
    for (size_t index = 0; index < layer.results.size(); ++index) {
      const NodeId result = operation(layer, call, layer.results[index].position);
      outer_[result] = append_read(function.results[index], result, result);
    }
  }

  void define(const Function& function, std::span<const NodeId> direct, const std::set<uint32_t>& assigned) {
    const RepeatedLayer& layer = function.layer;
    const NodeId first = operation(layer, 0, 0);
    const NodeId begin =
        append_effect(Begin{{}, Begin::Kind::function, 0, static_cast<int32_t>(function.number)}, {}, first);
    const auto label_calls = [&](NodeId id, uint32_t position) {
      for (size_t call = 0; call < layer.starts.size(); ++call) {
        const Node& own = module_.nodes[operation(layer, call, position)];
        nodes_[id].call_labels.emplace_back(own.label, own.origin);
      }
    };
    label_calls(begin, 0);

    // Views, literals, the Reads of a weight that the function assigns, and any further Reads of another weight are
    // copied into the function as its operations need them.
    NewNodes inner;
    auto next_direct = direct.begin();
    for (size_t index = 0; index < layer.operands.size(); ++index) {
      const NodeId value = layer.operands[index].nodes[0];
      if (is_assigned_weight(value, assigned)) continue;
      const bool copied = layer.operands[index].passing == Passing::copied;
      inner[value] = copied ? append_read(function.parameters[index], value, first) : *next_direct++;
      if (copied) label_calls(inner[value], 0);
    }
    for (uint32_t position = 0; position < layer.length; ++position)
      label_calls(bring(operation(layer, 0, position), inner), position);
    for (size_t index = 0; index < layer.results.size(); ++index) {
      const uint32_t position = layer.results[index].position;
      const NodeId result = operation(layer, 0, position);
      label_calls(append_effect(Assign{{}, function.results[index]}, {inner.at(result)}, result), position);
    }
    label_calls(append_effect(End{}, {}, first), 0);
    for (NodeId id = begin + 1; id < nodes_.size(); ++id) nodes_[id].scope = scopes_;
    ++scopes_;
  }

  Module& module_;
  const OperationSequence& sequence_;
  std::vector<Function> functions_;
  /// By the position of a call's first operation: the index of its function, and which call of that it is.
  std::map<uint32_t, std::pair<size_t, size_t>> calls_;
  uint32_t scopes_ = 0;
  std::deque<Node> nodes_;
  NewNodes outer_;
};

}  // namespace

void share_layers(Module& module, const Machine& machine, bool short_of_memory) {
  const OperationSequence sequence(module);
  std::vector<RepeatedLayer> layers = choose_layers(module, sequence, machine, short_of_memory);
  if (!layers.empty()) LayerSharer(module, sequence, std::move(layers)).run();
}

}  // namespace ipusim::compiler
