// Draws come from the tiles' generators, which the run's seed starts, so a node's own seed is not used.

#include "compiler/onnx/rules.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/random.hpp"
#include "compiler/ops/scans.hpp"

namespace ipusim::compiler {
namespace {

DataType drawn_type(const Call& call, DataType fallback) {
  call.ignore({"seed"});
  return call.type("dtype", fallback);
}

TensorType given_type(const Call& call) { return {drawn_type(call, DataType::float32), call.list("shape")}; }
TensorType like_input(const Call& call) { return {drawn_type(call, call[0].meant_dtype()), call[0].shape()}; }

Tensor uniform(const Call& call, const TensorType& type) {
  return random_uniform(call.graph(), type, call.real("low", 0), call.real("high", 1));
}

Tensor normal(const Call& call, const TensorType& type) {
  return random_normal(call.graph(), type, call.real("mean", 0), call.real("scale", 1));
}

/// The class is the number of running totals that a uniform draw reaches.
Tensor multinomial(const Call& call) {
  const Tensor totals = unsqueeze(cumulative_sum(softmax(cast(call.of_rank(0, 2), DataType::float32), {1}), 1), {1});
  const Shape draws = {totals.shape()[0], call.integer("sample_size", 1), 1};
  const Tensor levels =
      random_uniform(call.graph(), {DataType::float32, draws}, 0, 1) * slice(totals, 2, -1, max_elements);
  const Tensor reached = cast(less_equal(slice(totals, 2, 0, -1), levels), DataType::int32);
  return cast(squeeze(reduce(reached, ScalarOp::add, {2}), {2}), drawn_type(call, DataType::int32));
}

Tensors dropout_rule(const Call& call) {
  call.ignore({"ratio", "seed", "is_test"});
  Graph& graph = call.graph();
  const Tensor x = call[0];
  if (!call.has(2) || (call[2].node().known && call.known_scalar(2).integer(0) == 0))
    return {x, graph.filled({call.opset() < 10 ? x.dtype() : DataType::boolean, x.shape()}, 1)};
  const Tensor ratio = call.has(1) ? reshape(call.floats(1), {}) : graph.filled({DataType::float32, {}}, 0.5);
  const Tensor share = select(reshape(call[2], {}), 1 - ratio, 1);
  const Tensor kept = bernoulli(broadcast_to(share, x.shape()));
  return {cast(select(kept, call.floats(0) / share, 0), x.dtype()), kept};
}

}  // namespace

std::vector<Rule> random_rules() {
  using C = const Call&;
  return {
      {"Bernoulli", [](C c) { return cast(bernoulli(c.floats(0)), like_input(c).type); }},
      {"Dropout", dropout_rule},
      {"Multinomial", multinomial},
      {"RandomNormal", [](C c) { return normal(c, given_type(c)); }},
      {"RandomNormalLike", [](C c) { return normal(c, like_input(c)); }},
      {"RandomUniform", [](C c) { return uniform(c, given_type(c)); }},
      {"RandomUniformLike", [](C c) { return uniform(c, like_input(c)); }},
  };
}

}  // namespace ipusim::compiler
