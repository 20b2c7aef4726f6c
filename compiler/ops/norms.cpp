#include "compiler/ops/norms.hpp"

#include "compiler/graph/placement.hpp"
#include "compiler/ops/powers.hpp"
#include "compiler/ops/products.hpp"

namespace ipusim::compiler {

Tensor sum_of_magnitudes(Tensor x, const Shape& axes) { return reduce(absolute(x), ScalarOp::add, axes); }

Tensor euclidean_norm(Tensor x, const Shape& axes) { return square_root(reduce(x * x, ScalarOp::add, axes)); }

Tensor p_norm(Tensor x, double p, const std::function<Tensor(Tensor)>& sum) {
  const auto raised = [](Tensor base, double exponent) {
    return power(base, base.graph().filled({DataType::float32, {}}, exponent));
  };
  return raised(sum(raised(absolute(x), p)), 1 / p);
}

Tensor log_sum_exp(Tensor x, const Shape& axes) {
  const Tensor top = reduce(x, ScalarOp::max, axes);
  // Subtracting an infinite maximum would give NaNs.
  const Tensor shift = select(less(absolute(top), highest_value(x.dtype())), top, 0);
  return logarithm(reduce(exponential(x - shift), ScalarOp::add, axes)) + shift;
}

Standardized standardize(Tensor x, const Shape& axes, double epsilon) {
  const Tensor wide = cast(x, DataType::float32);
  const Tensor centre = mean(wide, axes);
  if (x.dtype() == DataType::float16) {
    // Half of a difference cannot overflow. It is worked out twice, within the formulas that use it, and not stored.
    const Tensor offset = centre * -0.5;
    const auto half_centred = [&] { return widened(cast(multiply_add(wide, 0.5, offset), x.dtype())); };
    const Tensor first = half_centred();
    const Tensor inverse_deviation = 1 / square_root(multiply_add(mean(first * first, axes), 4, epsilon));
    const Directed again(x.graph(), &Directives::recomputed, true);
    const Tensor second = half_centred();
    return {cast(second * (inverse_deviation * 2), x.dtype()), centre, inverse_deviation};
  }
  const Tensor centred = wide - centre;
  const Tensor inverse_deviation = 1 / square_root(mean(centred * centred, axes) + epsilon);
  return {cast(centred * inverse_deviation, x.dtype()), centre, inverse_deviation};
}

Tensor batch_normalized(Tensor x, const ChannelStatistics& channels, double epsilon) {
  const auto kept = [&](Tensor t) { return widened(rounded_step(t, partials_for(x))); };
  const Tensor deviation = square_root(widened(channels.variance) + epsilon);
  const Tensor scale = kept((channels.weight ? Operand(widened(channels.weight)) : 1) / deviation);
  const Tensor centre = widened(channels.mean) * scale;
  const Tensor shift = kept(channels.bias ? widened(channels.bias) - centre : -centre);
  return multiply_add(widened(x), scale, shift);
}

Tensor rms_normalized(Tensor x, const Shape& axes, double epsilon) {
  return in_single_precision(x,
                             [&](Tensor wide) { return wide * (1 / square_root(mean(wide * wide, axes) + epsilon)); });
}

}  // namespace ipusim::compiler
