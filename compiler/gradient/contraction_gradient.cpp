#include "compiler/gradient/rules.hpp"
#include "compiler/graph/strides.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/products.hpp"

namespace ipusim::compiler {
namespace {

/// A contraction of the spread-out gradient with the mirrored kernel.
Tensor for_input(const Contraction& op, const Shape& input, Tensor weights, Tensor gradient) {
  const Tensor zero = gradient.graph().filled({gradient.dtype(), {}}, 0);
  const auto axes = std::ssize(op.strides);
  for (int64_t i = 0; i < axes; ++i) {
    gradient = spread_out(gradient, 2 + i, op.strides[i], zero);
    gradient = pad(gradient, 2 + i, (weights.shape()[1 + i] - 1) * op.dilations[i],
                   input[2 + i] - gradient.shape()[2 + i], zero);
    weights = slice(weights, 1 + i, -1, -max_elements, -1);
  }
  return contract(gradient, move_axis(weights, -1, -2), Shape(axes, 1), op.dilations);
}

/// A product over the batch and the positions, of what each weight met there and the gradient.
Tensor for_weights(const Contraction& op, Tensor input, const Shape& weights, Tensor gradient) {
  const size_t axes = op.strides.size();
  const Shape steps = row_major_strides(input.shape());
  Shape kernel_steps;
  Shape position_steps;
  for (size_t i = 0; i < axes; ++i) {
    kernel_steps.push_back(steps[2 + i] * op.dilations[i]);
    position_steps.push_back(steps[2 + i] * op.strides[i]);
  }
  const Shape places = part_of(gradient.shape(), 1, 2 + axes);
  const Tensor met = strided(input, joined({part_of(weights, 0, 2 + axes), places}), 0,
                             joined({{steps[0]}, kernel_steps, {1, steps[1]}, position_steps}));
  const int64_t groups = weights[0];
  const int64_t depth = element_count(places);
  return reshape(contract(reshape(met, {groups, 1, met.elements() / groups / depth, depth}),
                          reshape(gradient, {groups, 1, depth, weights.back()}), {1}, {1}),
                 weights);
}

}  // namespace

Tensor contraction_gradient(const Forward& forward, const Contraction& op, size_t input, Tensor gradient) {
  const TensorType& type = forward.input_type(input);
  gradient = cast(gradient, type.type);
  return cast(input == 0 ? for_input(op, type.shape, forward.input(1), gradient)
                         : for_weights(op, forward.input(0), type.shape, gradient),
              type.type);
}

}  // namespace ipusim::compiler
