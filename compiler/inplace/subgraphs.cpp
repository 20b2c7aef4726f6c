#include <algorithm>
#include <cmath>

#include "compiler/inplace/op_forms.hpp"
#include "compiler/ops/calls.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/math.hpp"

namespace ipusim::inplace::ops {
namespace {

using Values = compiler::Tensors;

/// Calls a subgraph, and returns its outputs. The inputs that it changes by reference are replaced in `arguments`.
Values run(MutableGraph& graph, MutableGraph& callee, Values& arguments) {
  if (&graph == &callee) throw InputError("a graph cannot call itself");
  const std::vector<size_t>& changed = callee.complete();
  Values results = compiler::call(graph.values(), callee.values(), arguments);
  for (size_t i = 0; i < changed.size(); ++i) arguments[changed[i]] = results[callee.output_count() + i];
  results.resize(callee.output_count());
  return results;
}

void write_back(MutableGraph& callee, const MutableTensors& inputs, const Values& arguments) {
  for (const size_t input : callee.complete()) inputs[input].set(arguments[input]);
}

/// The inputs of a loop's body that differ from pass to pass.
class Loop {
 public:
  Loop(MutableGraph& graph, MutableGraph& body, const MutableTensors& inputs)
      : graph_(graph), body_(body), inputs_(inputs), arguments_(values_of(inputs)) {
    for (size_t input = 0; input < body.output_count(); ++input) carried_.push_back(input);
    for (const size_t input : body.complete()) {
      if (input < body.output_count())
        throw InputError("input {} is both replaced by an output and changed by reference", input);
      carried_.push_back(input);
    }
    if (!carried_.empty() && carried_.back() >= inputs.size())
      throw InputError("the body has more outputs or inputs than the {} given", inputs.size());
  }

  [[nodiscard]] Values initial() const { return carried_of(arguments_); }

  [[nodiscard]] Values arguments(const Values& carried) const {
    Values all = arguments_;
    for (size_t i = 0; i < carried.size(); ++i) all[carried_[i]] = carried[i];
    return all;
  }

  [[nodiscard]] compiler::LoopBody pass() const {
    return [this](const Values& carried) {
      Values all = arguments(carried);
      std::ranges::copy(run(graph_, body_, all), all.begin());
      return carried_of(all);
    };
  }

  [[nodiscard]] MutableTensors finish(Values carried) const {
    write_back(body_, inputs_, arguments(carried));
    carried.resize(body_.output_count());
    return results_of(graph_, carried);
  }

 private:
  [[nodiscard]] Values carried_of(const Values& all) const {
    Values carried;
    for (const size_t input : carried_) carried.push_back(all[input]);
    return carried;
  }

  MutableGraph& graph_;
  MutableGraph& body_;
  const MutableTensors& inputs_;
  Values arguments_;
  std::vector<size_t> carried_;
};

MutableTensors joined(std::initializer_list<MutableTensors> parts) {
  MutableTensors all;
  for (const MutableTensors& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

}  // namespace

MutableTensors call(MutableGraph& graph, MutableGraph& callee, const MutableTensors& inputs, const Where& where) {
  return graph.add_op("call", inputs, where, [&] {
    Values arguments = values_of(inputs);
    const Values outputs = run(graph, callee, arguments);
    write_back(callee, inputs, arguments);
    return results_of(graph, outputs);
  });
}

MutableTensors repeat(MutableGraph& graph, MutableGraph& body, const Operand& count, const MutableTensors& inputs,
                      const Where& where) {
  return graph.add_op("repeat", joined({given({count.tensor}), inputs}), where, [&] {
    const Loop loop(graph, body, inputs);
    if (count.tensor) return loop.finish(compiler::repeat(count.tensor.value(), loop.initial(), loop.pass()));
    if (!(std::abs(count.number) < 0x1p62) || count.number != std::floor(count.number))
      throw InputError("a loop cannot run {} times", count.number);
    return loop.finish(
        compiler::repeat(graph.values(), static_cast<int64_t>(count.number), loop.initial(), loop.pass()));
  });
}

MutableTensors while_loop(MutableGraph& graph, MutableGraph& condition, MutableGraph& body,
                          const MutableTensors& inputs, const Where& where) {
  return graph.add_op("while_loop", inputs, where, [&] {
    if (condition.output_count() != 1 || !condition.complete().empty())
      throw InputError("the condition must give one output, and change no input");
    const Loop loop(graph, body, inputs);
    const auto test = [&](const Values& carried) {
      Values arguments = loop.arguments(carried);
      return run(graph, condition, arguments)[0];
    };
    return loop.finish(compiler::while_loop(graph.values(), loop.initial(), test, loop.pass()));
  });
}

MutableTensors conditional(const MutableTensor& condition, MutableGraph& if_true, MutableGraph& if_false,
                           const MutableTensors& true_inputs, const MutableTensors& false_inputs, const Where& where) {
  MutableGraph& graph = graph_of("conditional", {condition}, where);
  const MutableTensors all = joined({{condition}, true_inputs, false_inputs});
  return graph.add_op("conditional", all, where, [&] {
    Values taken = values_of(true_inputs);
    Values other = values_of(false_inputs);
    // Each branch gives its outputs, then the inputs of both that may change.
    const auto branch = [&](MutableGraph& callee, Values& arguments) {
      const Values unchanged = arguments;
      Values results = run(graph, callee, arguments);
      for (const size_t input : if_true.complete()) results.push_back(taken.at(input));
      for (const size_t input : if_false.complete()) results.push_back(other.at(input));
      arguments = unchanged;
      return results;
    };
    if (taken.size() != if_true.values().module().parameters.size() ||
        other.size() != if_false.values().module().parameters.size() ||
        if_true.output_count() != if_false.output_count()) {
      throw InputError("each branch needs all its inputs, and both as many outputs");
    }
    Values results = compiler::conditional(
        condition.value(), [&] { return branch(if_true, taken); }, [&] { return branch(if_false, other); });
    // An input of the branch not taken may be an alias of one that changed, and must not undo that.
    auto next = results.begin() + static_cast<ptrdiff_t>(if_true.output_count());
    const compiler::Tensor test = compiler::reshape(condition.value(), {});
    for (const size_t input : if_true.complete()) true_inputs[input].set(*next++);
    for (const size_t input : if_false.complete())
      false_inputs[input].set(select(test, false_inputs[input].value(), *next++));
    results.resize(if_true.output_count());
    return results_of(graph, results);
  });
}

}  // namespace ipusim::inplace::ops
