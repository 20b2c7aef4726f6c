#include "compiler/gradient/gradients.hpp"

#include <algorithm>
#include <tuple>

#include "compiler/gradient/dependence.hpp"
#include "compiler/gradient/forward_values.hpp"
#include "compiler/gradient/rules.hpp"
#include "compiler/graph/placement.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/ops/calls.hpp"
#include "compiler/ops/math.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// The gradient of a function. It takes those of some results and then `kept`, and gives those of some parameters.
struct GradientFunction {
  /// A value of the forward pass: the function's argument, or else its result, of this number.
  struct Kept {
    bool is_argument;
    uint32_t index;
  };

  Graph* graph;
  std::vector<Kept> kept;
};

/// By function, then the parameters and the results that have gradients.
using GradientFunctions =
    std::map<std::tuple<uint32_t, std::vector<uint32_t>, std::vector<uint32_t>>, GradientFunction>;

/// One backward pass over a graph. For a function it is written to another one, and `import` brings values over.
class Backward {
 public:
  Backward(Graph& forward, Graph& out, const std::vector<NodeId>& inputs, const GradientOptions& options,
           GradientFunctions& functions, int depth, std::function<Tensor(NodeId)> import)
      : forward_(forward),
        module_(forward.module()),
        out_(out),
        inputs_(inputs),
        dependence_(forward, inputs),
        options_(options),
        functions_(functions),
        depth_(depth),
        values_(module_, out, std::move(import)) {}

  /// The gradient of each input.
  Tensors run(const std::vector<NodeId>& outputs, const Tensors& seeds) {
    const Directed restored(out_, Directives{});
    const std::string label = out_.label();
    if (options_.recompute && !outputs.empty()) values_.recompute(dependence_.first(), std::ranges::max(outputs));
    for (size_t i = 0; i < outputs.size(); ++i) accumulate(outputs[i], seeds[i]);
    // Only earlier nodes gain gradients on the way.
    for (auto next = gradients_.end(); next != gradients_.begin();) {
      --next;
      propagate(next->first, next->second);
    }
    Tensors results;
    for (const NodeId input : inputs_) {
      results.push_back(gradients_.contains(input) ? gradients_[input] : out_.filled(module_.nodes[input].type, 0));
    }
    out_.set_label(label);
    return results;
  }

 private:
  void accumulate(NodeId id, Tensor gradient) {
    if (!gradient || dependence_.of(id) == Dependence::Kind::none) return;
    Tensor& sum = gradients_[id];
    // Sealed, as a fused sum would keep all its terms until the last is there.
    const Directed there(out_, Directives{.chip = module_.nodes[id].chip(), .sealed = true});
    sum = sum ? sum + gradient : gradient;
  }

  void propagate(NodeId id, Tensor gradient) {
    const Node& node = module_.nodes[id];
    if (dependence_.of(id) == Dependence::Kind::stored) {
      throw InputError(
          "no gradient passes through a loop, a branch, a variable or a remote buffer, as it would at '{}'",
          node.label);
    }
    out_.set_label("gradient of " + node.label);
    out_.directives().chip = node.chip();
    if (node.as<FunctionCall>() != nullptr) return propagate_call(id);
    if (const auto* result = node.as<CallResult>()) {
      if (dependence_.of(node.inputs[0]) == Dependence::Kind::none) return;
      Tensor& sum = result_gradients_[node.inputs[0]][result->index];
      sum = sum ? sum + gradient : gradient;
      gradients_[node.inputs[0]];
      return;
    }
    const Forward forward{module_, id, [this](NodeId wanted) { return values_(wanted); }};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (dependence_.of(node.inputs[i]) != Dependence::Kind::none)
        accumulate(node.inputs[i], input_gradient(forward, i, gradient));
    }
  }

  void propagate_call(NodeId id) {
    const Node& node = module_.nodes[id];
    std::vector<uint32_t> parameters;
    for (uint32_t i = 0; i < node.inputs.size(); ++i) {
      if (dependence_.of(node.inputs[i]) != Dependence::Kind::none) parameters.push_back(i);
    }
    std::vector<uint32_t> results;
    Tensors arguments;
    for (const auto& [index, gradient] : result_gradients_[id]) {
      results.push_back(index);
      arguments.push_back(gradient);
    }
    const GradientFunction& function = function_for(node.as<FunctionCall>()->function, parameters, results);
    for (const GradientFunction::Kept& kept : function.kept) {
      arguments.push_back(
          values_(kept.is_argument ? node.inputs[kept.index] : result_of({forward_, id}, kept.index).id()));
    }
    const Tensors found = call(out_, *function.graph, arguments);
    for (size_t i = 0; i < parameters.size(); ++i) accumulate(node.inputs[parameters[i]], found[i]);
  }

  const GradientFunction& function_for(uint32_t number, const std::vector<uint32_t>& parameters,
                                       const std::vector<uint32_t>& results) {
    constexpr int max_depth = 64;
    Graph& callee = *out_.functions()[number];
    if (depth_ == max_depth)
      throw InputError("'{}' calls itself, or calls are nested more than {} deep", callee.name(), max_depth);
    if (const auto made = functions_.find({number, parameters, results}); made != functions_.end()) return made->second;
    GradientFunction function{&out_.function("gradient of " + callee.name())};

    const Module& module = callee.module();
    std::vector<NodeId> inputs(parameters.size());
    std::ranges::transform(parameters, inputs.begin(), [&](uint32_t index) { return module.parameters[index]; });
    std::vector<NodeId> outputs;
    Tensors seeds;
    for (const uint32_t index : results)
      seeds.push_back(function.graph->parameter(module.nodes[outputs.emplace_back(module.results[index])].type));
    const auto import = [&](NodeId id) {
      const auto* parameter = module.nodes[id].as<Parameter>();
      function.kept.push_back(
          {parameter != nullptr, parameter != nullptr ? parameter->index : callee.keep_result({callee, id})});
      const Directed there(*function.graph, &Directives::chip, module.nodes[id].chip());
      return function.graph->parameter(module.nodes[id].type);
    };
    for (const Tensor& gradient :
         Backward(callee, *function.graph, inputs, options_, functions_, depth_ + 1, import).run(outputs, seeds)) {
      function.graph->add_result(gradient);
    }
    return functions_[{number, parameters, results}] = std::move(function);
  }

  Graph& forward_;
  const Module& module_;
  Graph& out_;
  const std::vector<NodeId>& inputs_;
  Dependence dependence_;
  const GradientOptions& options_;
  GradientFunctions& functions_;
  /// Of calls.
  int depth_;
  std::map<NodeId, Tensor> gradients_;
  /// By call, then result.
  std::map<NodeId, std::map<uint32_t, Tensor>> result_gradients_;
  ForwardValues values_;
};

std::vector<NodeId> float_nodes(const Tensors& tensors, const Graph& graph) {
  std::vector<NodeId> ids;
  for (const Tensor& tensor : tensors) {
    if (&tensor.graph() != &graph) throw InputError("the tensor '{}' belongs to another graph", tensor.node().label);
    if (!is_float(tensor.dtype()))
      throw InputError("'{}' is {}, and only floats have gradients", tensor.node().label, name_of(tensor.dtype()));
    ids.push_back(tensor.id());
  }
  return ids;
}

}  // namespace

Tensors gradients(const Tensors& outputs, const Tensors& output_gradients, const Tensors& inputs,
                  const GradientOptions& options) {
  if (outputs.empty() || !std::ranges::equal(outputs, output_gradients, {}, &Tensor::type, &Tensor::type)) {
    throw InputError("each output needs a gradient of its own type, and there must be one");
  }
  Graph& graph = outputs[0].graph();
  GradientFunctions functions;
  // A view's users may look straight at its base, so its gradient is that of the elements that it shows.
  std::vector<NodeId> bases = float_nodes(inputs, graph);
  std::vector<std::vector<NodeId>> views(bases.size());
  for (size_t i = 0; i < bases.size(); ++i) {
    for (; graph.module().nodes[bases[i]].as<Strided>() != nullptr;
         bases[i] = graph.module().nodes[bases[i]].inputs[0]) {
      views[i].push_back(bases[i]);
    }
    if (inputs[i].elements() > Tensor(graph, bases[i]).elements()) {
      throw InputError("'{}' repeats its elements; take the gradient for `distinct` of it", inputs[i].node().label);
    }
  }
  Tensors found =
      Backward(graph, graph, bases, options, functions, 0, {}).run(float_nodes(outputs, graph), output_gradients);
  for (size_t i = 0; i < found.size(); ++i) {
    for (auto view = views[i].rbegin(); view != views[i].rend(); ++view)
      found[i] = copy_node(graph, graph.module().nodes[*view], {found[i]});
  }
  return found;
}

Tensor distinct(Tensor x) {
  return is_float(x.dtype()) ? x.graph().add(Surrogate{}, {x, x, x.graph().filled(x.type(), 1)}, x.type()) : x;
}

Tensors gradients(Tensor loss, const Tensors& inputs, const GradientOptions& options) {
  if (loss.elements() != 1) throw InputError("a loss must be one number, not {}", to_string(loss.type()));
  return gradients({loss}, {loss.graph().filled(loss.type(), 1)}, inputs, options);
}

Tensor recomputation_checkpoint(Tensor x) { return x.graph().add(Surrogate{true}, {x}, x.type()); }

}  // namespace ipusim::compiler
