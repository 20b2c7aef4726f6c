// Operations go to the chips in the order of the program, each chip taking its share of the weights and the work. A
// weight is placed once, by its first user. An operation that uses it again, in another program or as a tied head,
// returns to its chip, and so does whatever follows from that operation until there are new weights to place.

#include <algorithm>
#include <numeric>

#include "compiler/graph/rewriter.hpp"
#include "compiler/graph/scopes.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// What an operation adds to its chip.
struct StageLoad {
  /// The bytes of the constants and variables that it is the first to use.
  double weights = 0;
  double work = 0;
  /// The earlier operation on whose chip it must be.
  std::optional<NodeId> beside;
  /// Its result is as hard to move as a weight: it is made of weights alone, or is an updated table.
  bool anchors = false;
};

class StageLoads {
 public:
  StageLoads(const Module& module, bool short_of_memory)
      : loads(module.nodes.size()),
        variable_users(module.variables.size()),
        module_(module),
        constant_users_(module.nodes.size()) {
    std::vector<bool> pipelined = {false};
    for (NodeId id = 0; id < module.nodes.size(); ++id) {
      const Node& node = module.nodes[id];
      if (const auto* begin = node.as<Begin>()) pipelined.push_back(pipelined.back() || begin->pipelined);
      if (node.as<End>() != nullptr) pipelined.pop_back();
      // A pipeline is quicker if a second chip has its own copy of a constant.
      copies_constants_ = pipelined.back() && !short_of_memory;
      if (const auto* assign = node.as<Assign>()) {
        place_with_value(assign->variable, node.inputs[0]);
      } else if (is_operation(node)) {
        add(id);
      }
    }
  }

  /// By node.
  std::vector<StageLoad> loads;
  /// By variable: the operation on whose chip it lives.
  std::vector<std::optional<NodeId>> variable_users;

 private:
  /// An operand, and the earlier operation whose chip it draws its user to, if any.
  struct Pull {
    int64_t bytes = 0;
    NodeId origin = 0;
    std::optional<NodeId> to;
  };

  struct Operands {
    int64_t new_bytes = 0;
    /// The largest weight that has a chip, and the largest of the other operands.
    Pull weight;
    Pull value;
  };

  static bool is_operation(const Node& node) { return !node.is_free() && !node.known && node.as<Read>() == nullptr; }

  /// The constants, reads and operations behind a node's views and known values.
  void for_each_origin(NodeId id, const std::function<void(NodeId)>& visit) const {
    const auto leads_on = [&](NodeId next) {
      const Node& node = module_.nodes[next];
      return node.is_view() || (node.known && !node.is_free());
    };
    for_each_source(module_, id, leads_on, visit);
  }

  [[nodiscard]] int64_t lasting_bytes(uint32_t variable) const {
    return module_.variables[variable].initial ? module_.variables[variable].type.bytes() : 0;
  }

  void place_with_value(uint32_t variable, NodeId value) {
    for_each_origin(value, [&](NodeId origin) {
      const Node& node = module_.nodes[origin];
      if (variable_users[variable] || !is_operation(node) || node.as<HostLoad>() != nullptr) return;
      variable_users[variable] = origin;
      loads[origin].weights += static_cast<double>(lasting_bytes(variable));
    });
  }

  /// `is_table` says that the operation multiplies by this operand, or indexes it.
  void note(NodeId id, NodeId origin, bool is_table, Operands& operands) {
    const Node& node = module_.nodes[origin];
    const auto* read = node.as<Read>();
    const auto pull = [&](Pull& strongest, std::optional<NodeId> to) {
      // Of equal operands the newer counts, so that a residual moves on with its layers.
      if (std::pair(node.type.bytes(), origin) > std::pair(strongest.bytes, strongest.origin))
        strongest = {node.type.bytes(), origin, to};
    };
    if (is_operation(node)) {
      if (loads[origin].anchors) return pull(operands.weight, origin);
      return pull(operands.value, loads[origin].beside ? std::optional(origin) : std::nullopt);
    }
    std::optional<NodeId>& user = read != nullptr ? variable_users[read->variable] : constant_users_[origin];
    if (!user) {
      user = id;
      operands.new_bytes += read != nullptr ? lasting_bytes(read->variable) : node.type.bytes();
    }
    if (*user == id) return;
    if (read == nullptr ? is_table && !copies_constants_
                        : lasting_bytes(read->variable) > 0 || (is_table && module_.nodes[id].as<Scatter>() != nullptr))
      pull(operands.weight, user);
  }

  void add(NodeId id) {
    const Node& node = module_.nodes[id];
    const bool multiplies = node.as<Contraction>() != nullptr;
    const bool indexes = node.as<Gather>() != nullptr || node.as<Scatter>() != nullptr;
    Operands operands;
    for (size_t i = 0; i < node.inputs.size(); ++i)
      for_each_origin(node.inputs[i],
                      [&](NodeId origin) { note(id, origin, multiplies || (indexes && i == 0), operands); });

    StageLoad& load = loads[id];
    load.weights = static_cast<double>(operands.new_bytes);
    const int64_t enough = multiplies || indexes ? 1 : operands.value.bytes;
    if (operands.weight.to && operands.weight.bytes >= std::max(enough, operands.new_bytes)) {
      load.beside = operands.weight.to;
    } else if (operands.new_bytes < enough) {
      load.beside = operands.value.to;
    }
    load.anchors = node.as<Scatter>() != nullptr ? operands.weight.to || operands.new_bytes >= node.type.bytes()
                                                 : node.as<Elementwise>() != nullptr && operands.value.bytes == 0 &&
                                                       operands.new_bytes + operands.weight.bytes > 0;
    load.work = load.beside ? 0 : static_cast<double>(node.type.elements());
    if (multiplies) {
      const Shape& filters = module_.nodes[node.inputs[1]].type.shape;
      load.work *= static_cast<double>(element_count(filters)) / static_cast<double>(filters.front() * filters.back());
    }
  }

  const Module& module_;
  /// By node that is a constant: its first user.
  std::vector<std::optional<NodeId>> constant_users_;
  bool copies_constants_ = false;
};

/// By node: its share of what is to be balanced.
std::vector<double> shares_of(const std::vector<StageLoad>& loads, int64_t memory) {
  double all_weights = 0;
  double all_work = 0;
  for (const StageLoad& load : loads) {
    all_weights += load.weights;
    all_work += load.work;
  }
  const double for_work = all_weights > static_cast<double>(memory) / 4 ? 0 : 0.5;
  std::vector<double> shares;
  for (const StageLoad& load : loads)
    shares.push_back(for_work * load.work / std::max(all_work, 1.0) +
                     (1 - for_work) * load.weights / std::max(all_weights, 1.0));
  return shares;
}

/// An input arrives where it is first used.
void place_inputs(Module& module) {
  std::vector<int32_t> first_user(module.nodes.size(), any_chip);
  for (auto id = static_cast<NodeId>(module.nodes.size()); id-- > 0;) {
    Node& node = module.nodes[id];
    if (node.is_view() || node.as<HostLoad>() != nullptr) node.directives.chip = first_user[id];
    for (const NodeId input : node.inputs) {
      if (node.chip() != any_chip && (first_user[input] == any_chip || node.chip() < first_user[input]))
        first_user[input] = node.chip();
    }
  }
}

}  // namespace

void shard_over_chips(Module& module, int64_t memory, uint32_t chips) {
  const StageLoads stages(module, module.lasting_bytes() > memory * chips / 4);
  const std::vector<double> shares = shares_of(stages.loads, memory * chips);
  const double all = std::max(std::accumulate(shares.begin(), shares.end(), 0.0), 1e-9);
  double done = 0;
  int32_t chip = 0;

  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    Node& node = module.nodes[id];
    const std::optional<NodeId> beside = stages.loads[id].beside;
    // A chip's stretch starts with something worth moving for.
    const auto due = static_cast<int32_t>(std::min((done + shares[id] / 2) / all * chips, chips - 1.0));
    if ((node.as<Elementwise>() == nullptr || shares[id] / all * chips > 0.01) && shares[id] > 0 && !beside)
      chip = std::max(chip, due);
    done += shares[id];
    node.directives.chip = node.as<HostStore>() != nullptr ? any_chip : beside ? module.nodes[*beside].chip() : chip;
  }
  module.homes.clear();
  for (uint32_t variable = 0; variable < module.variables.size(); ++variable) {
    if (const std::optional<NodeId> user = stages.variable_users[variable])
      module.homes[{Resource::Kind::variable, variable}] = std::max(module.nodes[*user].chip(), 0);
  }
  for (Node& node : module.nodes) {
    const auto access = access_of(node);
    if (const auto home = access ? module.homes.find(access->resource) : module.homes.end(); home != module.homes.end())
      node.directives.chip = home->second;
  }
  place_inputs(module);
  Rewriter rewriter(module);
  for (NodeId id = 0; id < module.nodes.size(); ++id) rewriter.keep(id);
  module = rewriter.finish();
}

}  // namespace ipusim::compiler
