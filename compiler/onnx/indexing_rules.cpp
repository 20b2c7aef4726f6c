// Operators that pick or place elements by their positions.

#include "compiler/onnx/rules.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/division.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/sorting.hpp"

namespace ipusim::compiler {
namespace {

using Scatter = std::function<Tensor(Tensor x, Tensor updates, ScalarOp op)>;

Tensor with_reduction(const Call& call, const Scatter& place) {
  static const std::map<std::string_view, ScalarOp> ops = {{"none", ScalarOp::cast},
                                                           {"add", ScalarOp::add},
                                                           {"mul", ScalarOp::mul},
                                                           {"max", ScalarOp::max},
                                                           {"min", ScalarOp::min}};
  const std::string_view reduction = call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (reduction != "mean") return place(call[0], call[2], ops.at(reduction));
  const Tensor sums = place(widened(call[0]), widened(call[2]), ScalarOp::add);
  const auto ones = [&](Tensor like) { return call.graph().filled({sums.dtype(), like.shape()}, 1); };
  const Tensor counts = place(ones(call[0]), ones(call[2]), ScalarOp::add);
  return cast(is_float(sums.dtype()) ? sums / counts : floored_quotient(sums, counts), call[0].meant_dtype());
}

Tensor place_elements(const Call& call) {
  return with_reduction(call, [&](Tensor x, Tensor updates, ScalarOp op) {
    return scatter_elements(x, call[1], updates, call.integer("axis", 0), op);
  });
}

Tensor place_points(const Call& call) {
  return with_reduction(call, [&](Tensor x, Tensor updates, ScalarOp op) {
    if (extent_of(call[1], -1) > 0) return scatter_points(x, call[1], updates, op);
    // A point without coordinates is the whole tensor.
    return item_of(scatter_points(unsqueeze(x, {0}), zero_padded(call[1], -1, 0, 1), updates, op), 0, 0);
  });
}

Tensor update_cache(const Call& call) {
  const auto axis = static_cast<int64_t>(checked_axis(call.integer("axis", -2), call[0].rank()));
  if (axis == 0) throw InputError("axis 0 is the batch");
  const Tensor updates = call.of_rank(1, call[0].rank());
  Tensor places = positions(call.graph(), updates.shape(), axis);
  if (call.has(2)) places = places + reshape(call[2], joined({{updates.shape()[0]}, Shape(updates.rank() - 1, 1)}));
  if (call.choice("mode", {"linear", "circular"}) == "circular")
    places = apply(ScalarOp::rem, {places, static_cast<double>(extent_of(call[0], axis))});
  return put_along(call[0], places, updates, {ScalarOp::cast, true, static_cast<size_t>(axis)});
}

Tensor compress(const Call& call) {
  const std::vector<int64_t> condition = call.known(call.of_rank(1, 1)).integers();
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < std::ssize(condition); ++i) {
    if (condition[i] != 0) kept.push_back(i);
  }
  const Tensor indices = call.graph().constant(HostTensor::from_integers({DataType::int32, {std::ssize(kept)}}, kept));
  return gather(call.has("axis") ? call[0] : flatten(call[0]), indices, call.integer("axis", 0));
}

Tensor reverse_sequences(const Call& call) {
  const Shape axes = {call.integer("batch_axis", 1), call.integer("time_axis", 0)};
  if (axes != Shape{0, 1} && axes != Shape{1, 0}) throw InputError("the batch and time axes must be 0 and 1");
  const Tensor x = move_axis(call[0], axes[1], 1);
  const Shape rows = part_of(x.shape(), 0, 2);
  const Tensor lengths = reshape(call[1], {rows[0], 1});
  const Tensor time = positions(call.graph(), rows, 1);
  const Tensor sources = select(less(time, lengths), lengths - 1 - time, time);
  return move_axis(gather_points(x, unsqueeze(sources, {-1}), 1), 1, axes[1]);
}

Tensors best_elements(const Call& call) {
  call.ignore({"sorted"});
  const int64_t k = call.has(1) ? call.known_scalar(1).integer(0) : call.integer("k");
  const Ranked best = top_k(call[0], k, call.integer("axis", -1), call.flag("largest", true));
  return {best.values, cast(best.indices, DataType::int64)};
}

}  // namespace

std::vector<Rule> indexing_rules() {
  using C = const Call&;
  return {
      {"Compress", compress},
      {"Gather", [](C c) { return gather(c[0], c[1], c.integer("axis", 0)); }},
      {"GatherElements", [](C c) { return gather_elements(c[0], c[1], c.integer("axis", 0)); }},
      {"GatherND", [](C c) { return gather_points(c[0], c[1], c.integer("batch_dims", 0)); }},
      {"ReverseSequence", reverse_sequences},
      {"Scatter", place_elements},
      {"ScatterElements", place_elements},
      {"ScatterND", place_points},
      {"TensorScatter", update_cache},
      {"TopK", best_elements},
  };
}

}  // namespace ipusim::compiler
