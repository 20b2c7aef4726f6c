#include <tuple>

#include "compiler/graph/placement.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/ops/random.hpp"
#include "compiler/passes/passes.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

class Linker {
 public:
  Linker(const Graph& root, bool outline) : root_(root), out_(root.module()), calls_(root.functions().size()) {
    if (outline) count_calls(root);
  }

  Module run() {
    write_out(root_, {}, {}, false);
    while (out_.open_scopes() > 0) out_.close_scope();
    return out_.take();
  }

 private:
  /// Arguments and results cross in temporaries.
  struct Outlined {
    uint32_t number;
    std::vector<Variable> parameters;
    std::vector<Variable> results;
    bool defined = false;
  };

  /// One writing out of a graph.
  struct Instance {
    const Graph& graph;
    Tensors values;
    std::map<NodeId, Tensors> results;
    std::map<uint32_t, uint32_t> temporaries;
  };

  void count_calls(const Graph& graph) {
    for (const Node& node : graph.module().nodes) {
      const auto* call = node.as<FunctionCall>();
      if (call != nullptr && calls_[call->function]++ == 0) count_calls(*root_.functions()[call->function]);
    }
  }

  static Directives within(Directives own, const Directives& caller) {
    if (own.chip == any_chip) own.chip = caller.chip;
    if (own.merge == 0) own.merge = caller.merge;
    if (!own.in_sequence) own.unordered_block = caller.unordered_block;
    own.io_tiles |= caller.io_tiles;
    own.in_sequence |= caller.in_sequence;
    own.recomputed |= caller.recomputed;
    return own;
  }

  Tensors write_out(const Graph& graph, const Tensors& arguments, const Directives& caller, bool in_pipeline) {
    constexpr int max_depth = 64;
    if (++depth_ > max_depth)
      throw InputError("'{}' calls itself, or calls are nested more than {} deep", graph.name(), max_depth);
    Instance instance{graph};
    std::vector<bool> pipelined = {in_pipeline};
    for (Node node : graph.module().nodes) {
      node.directives = within(node.directives, caller);
      if (const auto* begin = node.as<Begin>()) pipelined.push_back(pipelined.back() || begin->pipelined);
      if (node.as<End>() != nullptr) pipelined.pop_back();
      const auto* parameter = node.as<Parameter>();
      instance.values.push_back(parameter != nullptr ? arguments[parameter->index]
                                                     : write(instance, node, pipelined.back()));
    }
    --depth_;
    Tensors results;
    for (const NodeId result : graph.module().results) results.push_back(instance.values[result]);
    return results;
  }

  Tensor write(Instance& instance, Node& node, bool in_pipeline) {
    if (const auto* result = node.as<CallResult>()) return instance.results.at(node.inputs[0]).at(result->index);
    Tensors inputs;
    for (const NodeId input : node.inputs) inputs.push_back(instance.values[input]);
    if (node.as<Surrogate>() != nullptr) return inputs[0];
    if (const auto* call = node.as<FunctionCall>()) {
      const Graph& function = *root_.functions()[call->function];
      if (function.module().parameters.size() != inputs.size() || function.open_scopes() > 1) {
        throw InputError("the function '{}' was not complete when it was called", function.name());
      }
      instance.results[static_cast<NodeId>(instance.values.size())] =
          calls_[call->function] > 1 && !in_pipeline ? invoke(node, function, inputs)
                                                     : write_out(function, inputs, node.directives, in_pipeline);
      return {};
    }
    if (const auto* constant = node.as<Constant>(); constant != nullptr && &instance.graph != &root_) {
      // All copies of a function, and its gradient, share its weights.
      Tensor& shared = constants_[{constant->value.identity(), node.label, to_string(node.type)}];
      return shared = shared ? shared : copy_node(out_, node, {});
    }
    if (auto* read = std::get_if<Read>(&node.op)) localise(instance, node, read->variable);
    if (auto* assign = std::get_if<Assign>(&node.op)) localise(instance, node, assign->variable);
    return copy_node(out_, node, inputs);
  }

  /// A function's temporaries are its copy's own, and its random state is that of the chip that it runs on.
  void localise(Instance& instance, const Node& node, uint32_t& variable) {
    const VariableInfo& info = root_.module().variables[variable];
    if (info.name.starts_with(random_state_name) && &instance.graph != &root_) {
      const Directed there(out_, node.directives);
      variable = random_state(out_).index;
    }
    if (info.owner != &instance.graph || info.owner == &root_) return;
    const auto [entry, fresh] = instance.temporaries.try_emplace(variable);
    if (fresh) entry->second = out_.temporary(info.type).index;
    variable = entry->second;
  }

  Tensors invoke(const Node& call, const Graph& function, const Tensors& arguments) {
    const Module& callee = function.module();
    const Directives place{.chip = call.chip(), .io_tiles = call.directives.io_tiles};
    const auto [entry, fresh] = outlined_.try_emplace({&function, place.chip, place.io_tiles});
    Outlined& outlined = entry->second;
    if (!fresh && !outlined.defined) throw InputError("'{}' calls itself", function.name());
    if (fresh) outlined.number = static_cast<uint32_t>(outlined_.size() - 1);

    const Directed there(out_, Directives{.chip = call.chip()});
    out_.name_like(call);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Directed own(out_, &Directives::chip, within(callee.nodes[callee.parameters[i]].directives, place).chip);
      if (fresh) outlined.parameters.push_back(out_.temporary(arguments[i].type()));
      out_.assign(outlined.parameters[i], arguments[i]);
    }
    if (fresh) define(function, outlined, place);
    out_.add(Invoke{{}, outlined.number}, {}, Graph::no_value());
    return read_all(outlined.results);
  }

  void define(const Graph& function, Outlined& outlined, const Directives& place) {
    out_.open_scope({{}, Begin::Kind::function, 0, static_cast<int32_t>(outlined.number)}, {});
    for (const Tensor& result : write_out(function, read_all(outlined.parameters), place, false)) {
      const Directed own(out_, &Directives::chip, result.node().known ? place.chip : any_chip);
      out_.set_label(function.name());
      out_.assign(outlined.results.emplace_back(out_.temporary(result.type())), result);
    }
    out_.close_scope();
    outlined.defined = true;
  }

  Tensors read_all(const std::vector<Variable>& variables) {
    Tensors values;
    for (const Variable& variable : variables) values.push_back(out_.read(variable));
    return values;
  }

  const Graph& root_;
  Graph out_;
  /// By function: from how many places it is called.
  std::vector<int> calls_;
  std::map<std::tuple<const Graph*, int32_t, bool>, Outlined> outlined_;
  std::map<std::tuple<const void*, std::string, std::string>, Tensor> constants_;
  int depth_ = 0;
};

}  // namespace

Module link_calls(const Graph& graph, bool outline) {
  if (&graph.root() != &graph) throw InputError("'{}' is a function; compile the graph that calls it", graph.name());
  return Linker(graph, outline).run();
}

}  // namespace ipusim::compiler
