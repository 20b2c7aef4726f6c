#include "compiler/ops/random.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/graph/placement.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/math.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// A float32 in [0, 1) that has no more digits than the type.
Tensor fraction(Graph& graph, const TensorType& type) {
  if (!is_float(type.type)) throw InputError("random numbers are floats, not {}", name_of(type.type));
  const double steps = 2 / format_of(narrowed(type.type)).epsilon();
  return cast(apply(ScalarOp::bit_and, {random_bits(graph, type.shape), steps - 1}), DataType::float32) * (1 / steps);
}

}  // namespace

Variable random_state(Graph& graph) {
  const int32_t chip = std::max(graph.directives().chip, 0);
  const std::string name = std::string(random_state_name) + std::to_string(chip);
  const auto& variables = graph.root().module().variables;
  const auto found = std::ranges::find(variables, name, &VariableInfo::name);
  if (found != variables.end()) return {&graph.root(), static_cast<uint32_t>(found - variables.begin())};
  const Directed home = on_chip(graph, chip);
  return graph.variable(name, HostTensor::filled({DataType::int32, {}}, 0));
}

Tensor next_seed(Graph& graph) {
  const Variable state = random_state(graph);
  const Tensor seed = graph.read(state);
  // A linear congruence that visits every int32. The generators scramble what they are seeded with.
  const Directed wrapping = with_integers(graph, DataType::int32);
  graph.assign(state, seed * 747796405 + 1442695041);
  return seed;
}

Tensor random_bits(Graph& graph, const Shape& shape) {
  return graph.add(RandomBits{}, {next_seed(graph)}, {DataType::int32, shape});
}

Tensor random_uniform(Graph& graph, const TensorType& type, double low, double high) {
  return cast(multiply_add(fraction(graph, type), high - low, low), type.type);
}

Tensor random_normal(Graph& graph, const TensorType& type, double mean, double deviation) {
  // Box and Muller's transform.
  constexpr double turn = 2 * std::numbers::pi;
  const TensorType wide{is_narrow_float(type.type) ? computed_as(type.type) : type.type, type.shape};
  const Tensor radius = square_root(logarithm(1 - fraction(graph, wide)) * -2);
  const Tensor normal = radius * cosine_within(fraction(graph, wide) * turn, turn);
  return cast(multiply_add(normal, deviation, mean), type.type);
}

Tensor bernoulli(Tensor probability) {
  return less(fraction(probability.graph(), {DataType::float32, probability.shape()}),
              cast(probability, DataType::float32));
}

Tensor dropout(Tensor x, double ratio) {
  if (!(ratio >= 0 && ratio <= 1) || !is_float(x.dtype())) {
    throw InputError("dropout takes floats and a ratio from 0 to 1, not {} and {}", name_of(x.dtype()), ratio);
  }
  if (ratio == 0) return x;
  const int32_t chosen = x.graph().directives().chip;
  const Directed beside(x.graph(), &Directives::chip, chosen != any_chip ? chosen : x.node().chip());
  const Tensor dropped = bernoulli(x.graph().filled({DataType::float32, x.shape()}, ratio));
  return select(dropped, 0, x * (ratio == 1 ? 0 : 1 / (1 - ratio)));
}

}  // namespace ipusim::compiler
