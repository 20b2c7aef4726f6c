// Pools, and the operators that spread windows out again.

#include <algorithm>
#include <numeric>

#include "compiler/onnx/rules.hpp"
#include "compiler/onnx/window.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/norms.hpp"
#include "compiler/ops/pooling.hpp"

namespace ipusim::compiler {
namespace {

Pool pool_of(const Call& call) {
  const Window window = Window(call, std::nullopt).sliding();
  return {window.space, window.kernel, window, call.flag("ceil_mode") && window.auto_pad == "NOTSET"};
}

Tensors max_pool(const Call& call) {
  const Tensor x = call[0];
  const bool column_major = call.flag("storage_order");
  const double lowest = lowest_value(x.dtype());
  const Pool pool = pool_of(call);
  const Tensor greatest = pool.fold(x, ScalarOp::max, lowest, lowest);
  if (!call.wants(1)) return {greatest};
  const Shape& space = pool.space();
  Tensor places = pool.locate(x, greatest);
  if (column_major) {
    const Shape axes = all_axes(space.size());
    const Tensor by_column = numbered(call.graph(), Shape(space.rbegin(), space.rend()));
    places = gather(flatten(transpose(by_column, Shape(axes.rbegin(), axes.rend()))), places);
  }
  const Tensor planes = numbered(call.graph(), joined({part_of(x.shape(), 0, 2), Shape(space.size(), 1)}));
  return {greatest, cast(places, DataType::int64) + planes * static_cast<double>(element_count(space))};
}

Tensor average_pool(const Call& call) {
  const Pool pool = pool_of(call);
  return cast(pool.average(call[0], call.flag("count_include_pad")), call[0].meant_dtype());
}

/// The p-norm, where `sum` adds up the powers.
Tensor norm(const Call& call, const std::function<Tensor(Tensor)>& sum) {
  const auto p = static_cast<double>(call.integer("p", 2));
  if (p < 1) throw InputError("p must be positive");
  return cast(p_norm(call.floats(0), p, sum), call[0].dtype());
}

Tensor lp_pool(const Call& call) {
  return norm(call, [&](Tensor x) { return pool_of(call).fold(x, ScalarOp::add, 0, 0); });
}

Tensor global_lp_pool(const Call& call) {
  space_of(call[0]);
  return norm(call, [](Tensor x) { return reduce(x, ScalarOp::add, part_of(all_axes(x.rank()), 2)); });
}

/// The indices are into output_shape or, without that, into the shape that the window implies.
Tensor max_unpool(const Call& call) {
  const Window window(call, std::nullopt);
  Shape shape = call[0].shape();
  for (size_t i = 0; i < window.space.size(); ++i)
    shape[2 + i] = (window.space[i] - 1) * window.strides[i] + window.span(i) - window.before[i] - window.after[i];
  if (call.has(2)) shape = call.known_list(2);
  if (shape.size() != call[0].rank()) throw InputError("output_shape must have {} extents", call[0].rank());
  check_shape(shape);
  return reshape(scatter(flatten(call.graph().filled({call[0].dtype(), shape}, 0)), call[1], call[0]), shape);
}

Tensor columns_to_image(const Call& call) {
  Graph& graph = call.graph();
  const Shape& columns = call.of_rank(0, 3).shape();
  const Window window(call, call.known_list(1), call.known_list(2));
  const Tensor image = numbered(graph, window.space);
  // What falls on the padding goes to a spare last row.
  const Tensor places = windows(pad_space(image, window, -1), window.kernel, window.strides, window.dilations);
  const int64_t taps = element_count(window.kernel);
  if (columns[1] % taps != 0 || places.elements() / taps != columns[2]) {
    throw InputError("{} is not {} blocks of {} for each channel", to_string(columns), places.elements() / taps, taps);
  }
  const int64_t planes = columns[0] * (columns[1] / taps);
  const Tensor updates = transpose(reshape(call[0], {planes, taps, columns[2]}), {2, 1, 0});
  const Tensor sums = scatter(graph.filled({call[0].dtype(), {image.elements() + 1, planes}}, 0),
                              reshape(places, {columns[2], taps}), updates, 0, ScalarOp::add);
  return reshape(move_axis(slice(sums, 0, 0, -1), 0, 1), joined({{columns[0], columns[1] / taps}, window.space}));
}

}  // namespace

std::vector<Rule> pool_rules() {
  return {
      {"AveragePool", average_pool}, {"Col2Im", columns_to_image}, {"GlobalLpPool", global_lp_pool},
      {"LpPool", lp_pool},           {"MaxPool", max_pool},        {"MaxUnpool", max_unpool},
  };
}

}  // namespace ipusim::compiler
