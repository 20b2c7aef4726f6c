// Reductions, and the softmaxes and normalisations that are made of them.

#include "compiler/onnx/rules.hpp"
#include "compiler/onnx/unrounded.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/norms.hpp"
#include "compiler/ops/scans.hpp"
#include "compiler/ops/views.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

using Build = decltype(Rule::build);
using OverAxes = Tensor (*)(Tensor, const Shape&);

Tensor sum(Tensor x, const Shape& axes) { return reduce(x, ScalarOp::add, axes); }
Tensor log_sum(Tensor x, const Shape& axes) { return logarithm(sum(x, axes)); }

Build reduction(OverAxes function) {
  return [function](const Call& call) {
    Shape axes = call.list_or_input("axes", 1, Shape{});
    if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = all_axes(call[0].rank());
    const Tensor result = in_single_precision(call[0], [&](Tensor x) { return function(x, axes); });
    return call.flag("keepdims", true) ? result : squeeze(result, axes);
  };
}

/// Integers go through float32, and the result is truncated.
template <OverAxes Function>
Tensor in_floats(Tensor x, const Shape& axes) {
  return cast(Function(cast(x, DataType::float32), axes), x.meant_dtype());
}

Build position_of(ScalarOp extreme) {
  return [extreme](const Call& call) {
    const int64_t axis = call.integer("axis", 0);
    const Tensor result = cast(arg_extreme(call[0], extreme, axis, call.flag("select_last_index")), DataType::int64);
    return call.flag("keepdims", true) ? result : squeeze(result, {axis});
  };
}

Shape axes_from(Tensor x, int64_t first) { return part_of(all_axes(x.rank()), checked_axis(first, x.rank())); }

/// Before opset 13 these work on all the axes from the given one.
Build along_axis(OverAxes function) {
  return [function](const Call& call) {
    return function(call[0],
                    call.opset() < 13 ? axes_from(call[0], call.integer("axis", 1)) : Shape{call.integer("axis", -1)});
  };
}

Tensor hardmax(Tensor x, const Shape& axes) {
  const auto first = static_cast<int64_t>(checked_axis(axes.front(), x.rank()));
  const Tensor rows = reshape(x, joined({part_of(x.shape(), 0, first),
                                         {element_count(pick(x.shape(), checked_axes(axes, x.rank())))},
                                         part_of(x.shape(), first + axes.size())}));
  const Tensor chosen =
      equal(positions(x.graph(), rows.shape(), first), arg_extreme(rows, ScalarOp::max, first, false));
  return reshape(cast(chosen, x.dtype()), x.shape());
}

Build running(Tensor (*cumulative)(Tensor, int64_t), double identity) {
  return [cumulative, identity](const Call& call) {
    const int64_t axis = call.known_scalar(1).integer(0);
    const auto turn = [&](Tensor x) { return call.flag("reverse") ? flipped(x, axis) : x; };
    const Tensor terms = turn(call[0]);
    const Tensor first = call.graph().filled({terms.dtype(), {}}, identity);
    return turn(cumulative(call.flag("exclusive") ? pad(terms, axis, 1, -1, first) : terms, axis));
  };
}

/// An input with a number for each channel, as float32 and lined up with axis 1 of input 0.
Tensor per_channel(const Call& call, size_t input) {
  const Shape& shape = call[0].shape();
  if (shape.size() < 2) return cast(call[input], DataType::float32);
  return reshape(cast(call[input], DataType::float32), joined({{shape[1]}, Shape(shape.size() - 2, 1)}));
}

/// Normalises by the batch's own statistics, and also gives the running ones updated.
Tensors training_batch_normalization(const Call& call) {
  const Tensor x = call.floats(0);
  Shape axes = all_axes(x.rank());
  if (x.rank() > 1) axes.erase(axes.begin() + 1);
  const Tensor centre = mean(x, axes);
  const Tensor centred = x - centre;
  const Tensor variance = mean(centred * centred, axes);
  const Tensor scale = per_channel(call, 1) / square_root(variance + call.real("epsilon", 1e-5));
  const auto updated = [&](size_t input, Tensor current) {
    const double momentum = call.real("momentum", 0.9);
    return cast(multiply_add(call.floats(input), momentum, reshape(current, call[input].shape()) * (1 - momentum)),
                call[input].dtype());
  };
  return {cast(multiply_add(centred, scale, per_channel(call, 2)), call[0].dtype()), updated(3, centre),
          updated(4, variance)};
}

Tensors batch_normalization(const Call& call) {
  call.ignore({"momentum", "is_test", "spatial"});
  // Before opset 14, asking for the running statistics is what selects training.
  if (call.flag("training_mode") || (call.opset() < 14 && call.wants(1))) return training_batch_normalization(call);
  const ChannelStatistics channels{per_channel(call, 3), per_channel(call, 4), per_channel(call, 1),
                                   per_channel(call, 2)};
  if (!is_float(call[0].dtype())) throw InputError("input 0 must hold floats, not {}", name_of(call[0].dtype()));
  const Tensor sums = unrounded_product(call[0]);
  return {cast(batch_normalized(sums ? sums : call[0], channels, call.real("epsilon", 1e-5)), call[0].dtype())};
}

Tensor mean_variance_normalization(const Call& call) {
  Shape axes = call.list("axes", Shape{0, 2, 3});
  if (axes.empty()) axes = all_axes(call[0].rank());
  return in_single_precision(call[0], [&](Tensor x) {
    const Tensor centred = x - mean(x, axes);
    return centred / (square_root(mean(centred * centred, axes)) + call.real("epsilon", 1e-9));
  });
}

Tensor instance_normalization(const Call& call) {
  return in_single_precision(call[0], [&](Tensor x) {
    return multiply_add(standardize(x, axes_from(x, 2), call.real("epsilon", 1e-5)).value, per_channel(call, 1),
                        per_channel(call, 2));
  });
}

Tensor group_normalization(const Call& call) {
  call.ignore({"stash_type"});
  const Shape& shape = call[0].shape();
  const int64_t groups = call.integer("num_groups");
  if (shape.size() < 2 || groups < 1 || shape[1] % groups != 0)
    throw InputError("{} groups do not divide the channels", groups);
  // Scales and biases are for each group in opset 18, and for each channel later.
  const auto parameter = [&](size_t input) {
    return reshape(cast(call[input], DataType::float32), {groups, call[input].elements() / groups, 1});
  };
  return in_single_precision(call[0], [&](Tensor x) {
    const Tensor grouped = reshape(x, {shape[0], groups, shape[1] / groups, element_count(part_of(shape, 2))});
    return reshape(
        multiply_add(standardize(grouped, {2, 3}, call.real("epsilon", 1e-5)).value, parameter(1), parameter(2)),
        shape);
  });
}

Tensors layer_normalization(const Call& call) {
  call.ignore({"stash_type"});
  const Standardized x = standardize(call[0], axes_from(call[0], call.integer("axis", -1)), call.real("epsilon", 1e-5));
  return {call.has(2) ? multiply_add(x.value, call[1], call[2]) : x.value * call[1], x.mean, x.inverse_deviation};
}

Tensor rms_normalization(const Call& call) {
  call.ignore({"stash_type"});
  const Tensor scaled =
      rms_normalized(call[0], axes_from(call[0], call.integer("axis", -1)), call.real("epsilon", 1e-5));
  return cast(scaled, call[1].dtype()) * call[1];
}

Tensor lp_normalization(const Call& call) {
  const int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) throw InputError("p must be 1 or 2");
  return in_single_precision(call[0], [&](Tensor x) {
    const Tensor norm = (p == 1 ? sum_of_magnitudes : euclidean_norm)(x, {call.integer("axis", -1)});
    return x / select(equal(norm, 0), 1, norm);
  });
}

Tensor local_response_normalization(const Call& call) {
  const int64_t size = call.integer("size");
  if (size < 1) throw InputError("the size must be positive");
  return in_single_precision(call[0], [&](Tensor x) {
    const Tensor squares =
        pad(move_axis(x * x, 1, -1), -1, (size - 1) / 2, size / 2, call.graph().filled({x.dtype(), {}}, 0));
    const Tensor sums = move_axis(squeeze(sum(windows(squares, {size}, {1}, {1}), {-1}), {-1}), -1, 1);
    const Tensor base = multiply_add(sums, call.real("alpha", 1e-4) / static_cast<double>(size), call.real("bias", 1));
    return x * exponential(logarithm(base) * -call.real("beta", 0.75));
  });
}

}  // namespace

std::vector<Rule> reduction_rules() {
  using C = const Call&;
  using Axes = const Shape&;
  return {
      {"ArgMax", position_of(ScalarOp::max)},
      {"ArgMin", position_of(ScalarOp::min)},
      {"BatchNormalization", batch_normalization},
      {"CumProd", running(cumulative_product, 1)},
      {"CumSum", running(cumulative_sum, 0)},
      {"GlobalAveragePool", [](C c) { return mean(c[0], axes_from(c[0], 2)); }},
      {"GlobalMaxPool", [](C c) { return reduce(c[0], ScalarOp::max, axes_from(c[0], 2)); }},
      {"GroupNormalization", group_normalization},
      {"Hardmax", along_axis(hardmax)},
      {"InstanceNormalization", instance_normalization},
      {"LRN", local_response_normalization},
      {"LayerNormalization", layer_normalization},
      {"LogCumSumExp", [](C c) { return cumulative_log_sum_exp(c[0], c.integer("axis", 0)); }},
      {"LogSoftmax", along_axis(log_softmax)},
      {"LpNormalization", lp_normalization},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"RMSNormalization", rms_normalization},
      {"ReduceL1", reduction(sum_of_magnitudes)},
      {"ReduceL2", reduction(in_floats<euclidean_norm>)},
      {"ReduceLogSum", reduction(in_floats<log_sum>)},
      {"ReduceLogSumExp", reduction(in_floats<log_sum_exp>)},
      {"ReduceMax", reduction([](Tensor x, Axes axes) { return reduce(x, ScalarOp::max, axes); })},
      {"ReduceMean", reduction(mean)},
      {"ReduceMin", reduction([](Tensor x, Axes axes) { return reduce(x, ScalarOp::min, axes); })},
      {"ReduceProd", reduction([](Tensor x, Axes axes) { return reduce(x, ScalarOp::mul, axes); })},
      {"ReduceSum", reduction(sum)},
      {"ReduceSumSquare", reduction([](Tensor x, Axes axes) { return sum(x * x, axes); })},
      {"Softmax", along_axis(softmax)},
  };
}

}  // namespace ipusim::compiler
