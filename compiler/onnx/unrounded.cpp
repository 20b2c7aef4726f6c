#include "compiler/onnx/unrounded.hpp"

#include "compiler/ops/math.hpp"
#include "compiler/ops/views.hpp"

namespace ipusim::compiler {
namespace {

/// How many views, scales and biases may lie between a product and its use.
constexpr int most_steps = 16;

Tensor input_of(Tensor x, size_t index) { return {x.graph(), x.node().inputs[index]}; }

bool is_step(Tensor x, ScalarOp op) {
  const auto* formula = x.node().as<Elementwise>();
  return formula != nullptr && formula->steps.size() == 1 && formula->steps[0].op == op;
}

/// Whether `x` is a constant, an input or a broadcast, and so not another layer's result. Adding such a result ends the
/// product, so that a chain of residual sums stays in the narrow type.
bool is_scale_or_bias(Tensor x) {
  Tensor source = x;
  while (source.node().as<Strided>() != nullptr || is_step(source, ScalarOp::cast)) source = input_of(source, 0);
  return source.node().known || source.node().as<HostLoad>() != nullptr || source.elements() < x.elements();
}

bool holds_sums(Tensor x, int steps) {
  if (x.node().as<Contraction>() != nullptr) return is_narrow_float(input_of(x, 0).dtype());
  if (steps == 0) return false;
  if (x.node().as<Strided>() != nullptr) return holds_sums(input_of(x, 0), steps - 1);
  if (!is_step(x, ScalarOp::add) && !is_step(x, ScalarOp::sub) && !is_step(x, ScalarOp::mul) &&
      !is_step(x, ScalarOp::div))
    return false;
  const Tensor a = input_of(x, 0);
  const Tensor b = input_of(x, 1);
  return is_scale_or_bias(b) ? holds_sums(a, steps - 1) : is_scale_or_bias(a) && holds_sums(b, steps - 1);
}

Tensor unrounded(Tensor x, int steps) {
  if (const auto* view = x.node().as<Strided>(); view != nullptr && steps > 0) {
    const Tensor whole = unrounded(input_of(x, 0), steps - 1);
    return whole ? strided(whole, x.shape(), view->offset, view->strides) : Tensor();
  }
  return is_step(x, ScalarOp::cast) && holds_sums(input_of(x, 0), steps) ? input_of(x, 0) : Tensor();
}

}  // namespace

Tensor unrounded_product(Tensor x) { return is_narrow_float(x.dtype()) ? unrounded(x, most_steps) : Tensor(); }

Tensor widened_product(Tensor x) {
  const Tensor sums = unrounded_product(x);
  return sums ? sums : cast(x, DataType::float32);
}

}  // namespace ipusim::compiler
