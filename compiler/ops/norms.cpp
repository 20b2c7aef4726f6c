#include "compiler/ops/norms.hpp"

#include "compiler/ops/powers.hpp"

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
  const Tensor centred = wide - centre;
  const Tensor inverse_deviation = 1 / square_root(mean(centred * centred, axes) + epsilon);
  return {cast(centred * inverse_deviation, x.dtype()), centre, inverse_deviation};
}

Tensor rms_normalized(Tensor x, const Shape& axes, double epsilon) {
  return in_single_precision(x,
                             [&](Tensor wide) { return wide * (1 / square_root(mean(wide * wide, axes) + epsilon)); });
}

}  // namespace ipusim::compiler
