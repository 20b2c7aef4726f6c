#include "compiler/training/loss_scaling.hpp"

#include <limits>

namespace ipusim::compiler {
namespace {

/// No element is larger than the norm, so this leaves a margin of eight to the largest float16.
constexpr double wanted_norm = 1 << 13;
constexpr double greatest_factor = 1 << 24;
/// Gradients that are not finite even with this factor have another cause, which skipping steps would only hide.
constexpr double least_factor = 1.0 / (1 << 20);
/// The limit doubles once in so many steps. It is a power of two.
constexpr int32_t steps_between_rises = 256;

}  // namespace

AutomaticLossScale::AutomaticLossScale(Graph& graph, double most)
    : graph_(graph),
      most_(most),
      factor_(graph.variable("loss scale", HostTensor::filled({DataType::float32, {}}, 1))),
      limit_(graph.variable("loss scale limit", HostTensor::filled({DataType::float32, {}}, greatest_factor))) {}

Tensor AutomaticLossScale::follow(Tensor norm, Tensor scale, Tensor step) const {
  const Tensor factor = graph_.read(factor_), limit = graph_.read(limit_), scaled_norm = norm * scale;
  const Tensor room = minimum(minimum(limit / factor, most_ / scale), wanted_norm / (scaled_norm + 1e-20));
  Tensor growth = select(less(2 * wanted_norm, scaled_norm), 0.5, graph_.filled(norm.type(), 1));
  for (const double candidate : {2, 16, 256}) growth = select(less_equal(candidate, room), candidate, growth);

  const Tensor is_finite = less(norm, std::numeric_limits<double>::infinity());
  const Tensor rises = equal(apply(ScalarOp::bit_and, {step, steps_between_rises - 1}), 0);
  graph_.assign(limit_, select(is_finite, select(rises, minimum(limit * 2, greatest_factor), limit), factor * 0.5));
  graph_.assign(factor_, maximum(factor * select(is_finite, growth, 0.125), least_factor));
  return apply(ScalarOp::bit_or, {is_finite, less_equal(factor, least_factor)});
}

}  // namespace ipusim::compiler
