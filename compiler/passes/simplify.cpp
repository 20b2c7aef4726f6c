#include <cmath>
#include <unordered_map>

#include "compiler/graph/fingerprint.hpp"
#include "compiler/graph/node_queries.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/ops/views.hpp"
#include "compiler/passes/node_patterns.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// The number that all of a tensor's elements are, if it is a literal.
std::optional<double> number_in(Tensor x) {
  x = viewed_by(x);
  return is_literal(x.node()) ? std::optional(x.node().as<Constant>()->value.real(0)) : std::nullopt;
}

/// An earlier tensor that has just the bits that this step would give. Adding 0 to a float changes -0, and so stays.
Tensor unchanged_by(const Elementwise::Step& step, const Tensors& x) {
  const auto is = [&](size_t operand, double number) { return number_in(x[operand]) == number; };
  const Elementwise::Step* before = only_step(x[0].node());
  switch (step.op) {
    case ScalarOp::mul: return is(1, 1) ? x[0] : is(0, 1) ? x[1] : Tensor();
    case ScalarOp::div: return is(1, 1) ? x[0] : Tensor();
    case ScalarOp::add: return step.floats ? Tensor() : is(1, 0) ? x[0] : is(0, 0) ? x[1] : Tensor();
    case ScalarOp::sub: return is(1, 0) && !std::signbit(number_in(x[1]).value_or(0)) ? x[0] : Tensor();
    case ScalarOp::select: return is(0, 0) ? x[2] : is(0, 1) || x[1].id() == x[2].id() ? x[1] : Tensor();
    case ScalarOp::bit_and:
      return step.type != DataType::boolean ? Tensor() : is(1, 1) ? x[0] : is(0, 1) ? x[1] : Tensor();
    case ScalarOp::neg: return before != nullptr && before->op == ScalarOp::neg ? input_of(x[0], 0) : Tensor();
    case ScalarOp::cast: {
      if (step.saturates) return {};
      // Only a constant can hold more than 32 bits, which a cast to int32 then drops.
      if (step.type == x[0].dtype())
        return x[0].node().known && x[0].node().is_int64() && !step.int64 ? Tensor() : x[0];
      const bool widened = before != nullptr && before->op == ScalarOp::cast && size_of(step.type) < 4 &&
                           size_of(x[0].dtype()) == 4 && (is_float(x[0].dtype()) || !is_float(step.type));
      return widened && input_of(x[0], 0).dtype() == step.type ? input_of(x[0], 0) : Tensor();
    }
    default: return {};
  }
}

class Simplifier {
 public:
  explicit Simplifier(const Module& module) : module_(module), rewriter_(module) {}

  Module run() {
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      const Tensors inputs = rewriter_.inputs(node);
      const bool shareable =
          !node.has_effect() && node.as<Read>() == nullptr && (node.as<Constant>() == nullptr || is_literal(node));
      rewriter_[id] = shareable ? shared(node, inputs) : with_state(node, inputs);
    }
    return rewriter_.finish();
  }

 private:
  /// The operations of one open scope, by what they do and to what.
  struct Level {
    std::unordered_map<std::string, Tensor> values;
    /// A function runs from other places too, so it sees nothing that was computed around it.
    bool closed = false;
  };

  Tensor shared(const Node& node, const Tensors& inputs) {
    if (const Elementwise::Step* step = only_step(node); step != nullptr && !node.directives.sealed) {
      const Tensor same = unchanged_by(*step, inputs);
      if (same && (same.node().chip() == node.chip() || same.node().known)) return same;
    }
    std::string key = fingerprint(node);
    for (const Tensor& input : inputs) key += ' ' + std::to_string(input.id());
    for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
      if (const auto found = level->values.find(key); found != level->values.end()) return found->second;
      if (level->closed) break;
    }
    rewriter_.stand_for(node);
    const auto* view = node.as<Strided>();
    return levels_.back().values[std::move(key)] =
               view != nullptr ? strided(inputs[0], node.type.shape, view->offset, view->strides)
                               : copy_node(rewriter_.graph(), node, inputs);
  }

  Tensor with_state(const Node& node, const Tensors& inputs) {
    if (const auto* begin = node.as<Begin>()) levels_.push_back({{}, begin->kind == Begin::Kind::function});
    if (node.as<End>() != nullptr) levels_.pop_back();
    if (node.is_control()) current_.clear();
    if (const auto* assign = node.as<Assign>()) {
      const auto held = current_.extract(assign->variable);
      if (held && held.mapped() == inputs[0].id()) return {};
    }
    const Tensor copy = copy_node(rewriter_.graph(), node, inputs);
    if (const auto* read = node.as<Read>()) current_[read->variable] = copy.id();
    return copy;
  }

  const Module& module_;
  Rewriter rewriter_;
  std::vector<Level> levels_{1};
  /// By variable: the Read that still has its value.
  std::unordered_map<uint32_t, NodeId> current_;
};

}  // namespace

void simplify(Module& module) { module = Simplifier(module).run(); }

}  // namespace ipusim::compiler
