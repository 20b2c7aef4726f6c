#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/graph/evaluate.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/passes/node_patterns.hpp"
#include "compiler/passes/passes.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

constexpr double greatest_int32 = 0x1p31 - 1;

/// A bound on the magnitude of an int64 operation's result, from the bounds on its first two operands.
double bound_of(ScalarOp op, double a, double b) {
  switch (op) {
    case ScalarOp::add:
    case ScalarOp::sub: return a + b;
    case ScalarOp::mul: return a == 0 || b == 0 ? 0 : a * b;
    case ScalarOp::shift_left: return a * std::exp2(std::min(b, 31.0));
    case ScalarOp::bit_and:
    case ScalarOp::bit_or:
    case ScalarOp::bit_xor: return 2 * std::max(a, b);
    case ScalarOp::rem: return std::min(a, b);
    case ScalarOp::div:
    case ScalarOp::shift_right: return a;
    default: return std::max(a, b);
  }
}

/// For each known node of integers, a bound on the magnitude of its elements, found without working them out.
std::vector<double> integer_bounds(const Module& module) {
  std::vector<double> bounds(module.nodes.size());
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (!node.known || is_float(node.type.type)) continue;
    double& bound = bounds[id];
    if (node.type.type != DataType::int32) {
      bound = UINT8_MAX;
      continue;
    }
    for (const NodeId input : node.inputs) bound = std::max(bound, bounds[input]);
    if (const auto* constant = node.as<Constant>()) {
      // Nothing can be worked out from absent integers, so they need no 64 bits.
      for (int64_t i = 0; !constant->value.is_absent() && i < node.type.elements(); ++i)
        bound = std::max(bound, std::abs(constant->value.real(i)));
    } else if (const auto* reduce = node.as<Reduce>(); reduce != nullptr && may_overflow(reduce->op, false)) {
      const int64_t terms = module.nodes[node.inputs[0]].type.elements() / node.type.elements();
      bound = reduce->op == ScalarOp::add ? bound * static_cast<double>(terms) : std::pow(bound, terms);
      if (!node.is_int64()) bound = std::min(bound, greatest_int32);
    } else if (const auto* formula = node.as<Elementwise>()) {
      const Elementwise::Step& step = formula->steps.back();
      if (step.floats) bound = HUGE_VAL;
      if (node.inputs.size() == 2) bound = bound_of(step.op, bounds[node.inputs[0]], bounds[node.inputs[1]]);
      if (!step.int64) bound = std::min(bound, greatest_int32);
    }
  }
  return bounds;
}

/// The known nodes that take or give integers which may not fit in 32 bits. There are none if working them out would
/// take too much of the host's memory: the device then stops at an overflow.
std::vector<bool> needing_64_bits(const Module& module) {
  const std::vector<double> bounds = integer_bounds(module);
  const auto is_beyond = [&](NodeId id) { return bounds[id] > greatest_int32; };
  std::vector<bool> needing(module.nodes.size());
  std::vector<bool> on_the_way(module.nodes.size());
  int64_t work = 0;
  for (auto id = static_cast<NodeId>(module.nodes.size()); id-- > 0;) {
    const Node& node = module.nodes[id];
    needing[id] = node.known && (is_beyond(id) || std::ranges::any_of(node.inputs, is_beyond));
    if (!on_the_way[id] && (!needing[id] || node.is_free())) continue;
    work += node.type.elements();
    if (node.type.elements() > Evaluator::max_elements || work > 2 * Evaluator::max_elements)
      return std::vector<bool>(module.nodes.size());
    for (const NodeId input : node.inputs) on_the_way[input] = true;
  }
  return needing;
}

/// Whether the node converts bytes or bfloat16, in which a model keeps weights so that they take less memory.
bool widens_a_small_format(const Module& module, const Node& node) {
  const Elementwise::Step* step = only_step(node);
  if (step == nullptr || step->op != ScalarOp::cast || !is_float(step->type)) return false;
  const DataType source = module.nodes[node.inputs[0]].type.type;
  const bool small = source == DataType::bfloat16 || (size_of(source) == 1 && source != DataType::boolean);
  return small && size_of(step->type) > size_of(source);
}

/// Leaves `known` set only in the nodes that the host is to work out.
void choose_folded(Module& module) {
  constexpr int64_t always_small = 1 << 16;
  const std::vector<bool> needs_64_bits = needing_64_bits(module);
  // The host keeps every value on the way, so its work may be only so many elements, and a multiple of the constants.
  int64_t budget = int64_t{1} << 24;
  for (const Node& node : module.nodes) budget += node.as<Constant>() != nullptr ? 8 * node.type.elements() : 0;
  // The most elements of any constant behind a node, or of any value on the way.
  std::vector<int64_t> stored(module.nodes.size());
  std::vector<int64_t> widest(module.nodes.size());
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    Node& node = module.nodes[id];
    const int64_t elements = node.type.elements();
    widest[id] = elements;
    stored[id] = node.as<Constant>() != nullptr ? elements : 0;
    bool inputs_folded = true;
    for (const NodeId input : node.inputs) {
      stored[id] = std::max(stored[id], stored[input]);
      widest[id] = std::max(widest[id], widest[input]);
      inputs_folded &= module.nodes[input].known;
    }
    if (!node.known || needs_64_bits[id]) continue;
    node.known = inputs_folded;
    if (!node.known || node.is_free()) continue;
    if (stored[id] > always_small && widens_a_small_format(module, node)) {
      node.known = false;
      continue;
    }
    node.known = widest[id] <= std::clamp(stored[id], always_small, Evaluator::max_elements) && elements <= budget;
    if (node.known) budget -= elements;
  }
}

bool is_uniform(const HostTensor& value) {
  const DataType type = value.type().type;
  if (value.is_absent() || value.type().elements() < 2 || (!is_float(type) && type != DataType::boolean)) return false;
  const auto bytes = value.bytes();
  return std::equal(bytes.begin() + size_of(type), bytes.end(), bytes.begin());
}

/// Makes each of these constants, whose elements are all the same, a broadcast literal.
void make_literals(Module& module, const std::set<NodeId>& uniform) {
  Rewriter rewriter(module);
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (uniform.contains(id)) {
      rewriter.stand_for(node);
      rewriter[id] = rewriter.graph().filled(node.type, node.as<Constant>()->value.real(0));
    } else {
      rewriter.keep(id);
    }
  }
  module = rewriter.finish();
}

}  // namespace

bool fold_constants(Module& module) {
  choose_folded(module);
  std::vector<bool> used_on_device(module.nodes.size());
  std::vector<bool> weights(module.nodes.size());
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    weights[id] = (node.as<Constant>() != nullptr && node.as<Constant>()->weight) ||
                  std::ranges::any_of(node.inputs, [&](NodeId input) -> bool { return weights[input]; });
  }

  Evaluator evaluator(module);
  std::vector<bool> folded(module.nodes.size());
  // The vector unit widens a float as it loads it, so such a cast is folded only for other users.
  std::vector<bool> needed_wide(module.nodes.size());
  std::set<NodeId> uniform;
  for (auto id = static_cast<NodeId>(module.nodes.size()); id-- > 0;) {
    Node& node = module.nodes[id];
    const bool stays =
        !node.known || node.is_view() || (is_widening(module, node) && node.type.elements() > 1 && !needed_wide[id]);
    const bool replaced = used_on_device[id] && !stays;
    for (const NodeId input : node.inputs) folded[input] = folded[input] || folded[id] || replaced;
    if (used_on_device[id] ? stays : node.has_effect()) {
      const bool wide = node.as<Strided>() != nullptr ? needed_wide[id] : node.as<Elementwise>() == nullptr;
      for (const NodeId input : node.inputs) {
        used_on_device[input] = true;
        needed_wide[input] = needed_wide[input] || wide;
      }
    } else if (replaced) {
      const bool computed = node.as<Constant>() == nullptr;
      try {
        // What follows from a weight is no literal either.
        node.op = Constant{evaluator.value(id), folded[id], weights[id]};
      } catch (const InputError& error) {
        throw InputError("'{}': {}", node.label, error.what());
      }
      node.inputs.clear();
      if (computed && !weights[id] && is_uniform(node.as<Constant>()->value)) uniform.insert(id);
    }
  }
  if (!uniform.empty()) make_literals(module, uniform);
  return !uniform.empty();
}

}  // namespace ipusim::compiler
