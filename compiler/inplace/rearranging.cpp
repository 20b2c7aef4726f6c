#include <algorithm>
#include <numeric>

#include "compiler/graph/strides.hpp"
#include "compiler/inplace/op_forms.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/math.hpp"

namespace ipusim::inplace::ops {
namespace {

using Value = compiler::Tensor;
using Values = compiler::Tensors;
using Lens = MutableTensor::Lens;

/// An operation that shows `t` through a lens: as an alias if its name ends in an underscore, and else as a copy.
MutableTensor through(const std::string& name, const MutableTensor& t, const Where& where,
                      const std::function<Lens()>& make) {
  MutableGraph& graph = graph_of(name, {t}, where);
  return graph.add_op(name, {t}, where, [&] {
    return MutableTensors{name.ends_with('_') ? MutableTensor(t, graph.fresh_name(), make())
                                              : graph.result(make().view(t.value()))};
  })[0];
}

Lens reshaping(const MutableTensor& t, Shape shape) {
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    check_shape(shape);
    *open = t.type().elements() / std::max<int64_t>(element_count(shape), 1);
  }
  return {[shape](Value whole) { return compiler::reshape(whole, shape); },
          [](Value whole, Value part) { return compiler::reshape(part, whole.shape()); }};
}

Lens transposing(const MutableTensor& t, const std::optional<Shape>& permutation) {
  const Shape axes = compiler::all_axes(t.shape().size());
  const Shape order = compiler::checked_axes(permutation.value_or(Shape(axes.rbegin(), axes.rend())), axes.size());
  Shape inverse = axes;
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return {[order](Value whole) { return compiler::transpose(whole, order); },
          [inverse](Value, Value part) { return compiler::transpose(part, inverse); }};
}

Lens slicing(const MutableTensor& t, const PerAxis& start, const PerAxis& stop, const PerAxis& step,
             const PerAxis& axis) {
  struct Range {
    int64_t axis, start, stop, step;
  };
  const size_t count = std::max({start.size(), stop.size(), step.size(), axis.size()});
  std::vector<Range> ranges;
  Shape axes;
  for (size_t i = 0; i < count; ++i) {
    const auto of = [&](const PerAxis& list, int64_t fallback) {
      if (!list.empty() && list.size() != count) throw InputError("start, stop, step and axis must be equally long");
      return list.empty() ? fallback : list[i].value_or(fallback);
    };
    const int64_t stride = of(step, 1);
    ranges.push_back({axes.emplace_back(of(axis, static_cast<int64_t>(i))), of(start, stride < 0 ? -1 : 0),
                      of(stop, stride < 0 ? -max_elements - 1 : max_elements), stride});
  }
  compiler::checked_axes(axes, t.shape().size());

  // The whole, and what is left after each axis.
  const auto stages = [ranges](Value whole) {
    Values parts = {whole};
    for (const Range& range : ranges)
      parts.push_back(compiler::slice(parts.back(), range.axis, range.start, range.stop, range.step));
    return parts;
  };
  const auto replace = [ranges, stages](Value whole, Value part) {
    const Values parts = stages(whole);
    for (size_t i = ranges.size(); i-- > 0;)
      part = replace_slice(parts[i], part, ranges[i].axis, ranges[i].start, ranges[i].step);
    // A copy, or each later read would have to be traced through all the updates.
    const Directed copied(whole.graph(), &compiler::Directives::sealed, true);
    return compiler::apply(compiler::ScalarOp::cast, {part});
  };
  return {[stages](Value whole) { return stages(whole).back(); }, replace};
}

MutableTensors split_into(const MutableTensor& t, int64_t axis, const Where& where,
                          const std::function<Shape(int64_t extent)>& sizes_of) {
  MutableGraph& graph = graph_of("split", {t}, where);
  return graph.add_op("split", {t}, where, [&] {
    const int64_t extent = t.shape()[compiler::checked_axis(axis, t.shape().size())];
    Values parts;
    int64_t position = 0;
    for (const int64_t size : sizes_of(extent)) {
      if (size < 0 || size > extent - position) throw InputError("the parts do not fit in an axis of {}", extent);
      parts.push_back(compiler::slice(t.value(), axis, position, position + size));
      position += size;
    }
    if (position != extent) throw InputError("the parts cover {} of an axis of {}", position, extent);
    return results_of(graph, parts);
  });
}

Formula updating(const Shape& axes, const Shape& sizes) {
  return [&](const Values& x) {
    if (compiler::pick(x[2].shape(), compiler::checked_axes(axes, x[2].rank())) != sizes)
      throw InputError("the update does not have the sizes {}", to_string(sizes));
    return compiler::dynamic_update(x[0], x[1], x[2], axes);
  };
}

Formula taking(int64_t axis, bool tied, std::optional<double> proportion) {
  return [=](const Values& x) {
    if (proportion && !(*proportion > 0))
      throw InputError("a proportion of memory must be above 0, not {}", *proportion);
    return compiler::gather(x[0], x[1], axis, {true, tied, proportion.value_or(0)});
  };
}

}  // namespace

MutableTensor reshape(const MutableTensor& t, const Shape& shape, const Where& where) {
  return through("reshape", t, where, [&] { return reshaping(t, shape); });
}

MutableTensor transpose(const MutableTensor& t, const std::optional<Shape>& permutation, const Where& where) {
  return through("transpose", t, where, [&] { return transposing(t, permutation); });
}

MutableTensor slice(const MutableTensor& t, const PerAxis& start, const PerAxis& stop, const PerAxis& step,
                    const PerAxis& axis, const Where& where) {
  return through("slice", t, where, [&] { return slicing(t, start, stop, step, axis); });
}

MutableTensor reshape_(const MutableTensor& t, const Shape& shape, const Where& where) {
  return through("reshape_", t, where, [&] { return reshaping(t, shape); });
}

MutableTensor transpose_(const MutableTensor& t, const std::optional<Shape>& permutation, const Where& where) {
  return through("transpose_", t, where, [&] { return transposing(t, permutation); });
}

MutableTensor slice_(const MutableTensor& t, const PerAxis& start, const PerAxis& stop, const PerAxis& step,
                     const PerAxis& axis, const Where& where) {
  return through("slice_", t, where, [&] { return slicing(t, start, stop, step, axis); });
}

MutableTensor detach_(const MutableTensor& t, const Where& where) {
  return through("detach_", t, where, [] { return Lens{compiler::detach, [](Value, Value part) { return part; }}; });
}

MutableTensors split(const MutableTensor& t, int64_t parts, int64_t axis, const Where& where) {
  return split_into(t, axis, where, [&](int64_t extent) {
    if (parts < 1 || parts > std::max<int64_t>(extent, 1) || extent % parts != 0)
      throw InputError("an axis of {} has no {} equal parts", extent, parts);
    return Shape(parts, extent / parts);
  });
}

MutableTensors split(const MutableTensor& t, const Shape& sizes, int64_t axis, const Where& where) {
  return split_into(t, axis, where, [&](int64_t) { return sizes; });
}

MutableTensor concat(const MutableTensors& parts, int64_t axis, const Where& where) {
  return apply(
      "concat", parts, [&](const Values& x) { return compiler::concat(x, axis); }, where);
}

MutableTensor dynamic_slice(const MutableTensor& t, const MutableTensor& index, const Shape& axes, const Shape& sizes,
                            bool /*no_overlap*/, const Where& where) {
  return apply(
      "dynamic_slice", {t, index}, [&](const Values& x) { return compiler::dynamic_slice(x[0], x[1], axes, sizes); },
      where);
}

MutableTensor dynamic_update(const MutableTensor& t, const MutableTensor& index, const MutableTensor& update,
                             const Shape& axes, const Shape& sizes, bool /*no_overlap*/, const Where& where) {
  return apply("dynamic_update", {t, index, update}, updating(axes, sizes), where);
}

MutableTensor dynamic_update_(const MutableTensor& t, const MutableTensor& index, const MutableTensor& update,
                              const Shape& axes, const Shape& sizes, bool /*no_overlap*/, const Where& where) {
  return apply_in_place("dynamic_update_", {t, index, update}, updating(axes, sizes), where);
}

MutableTensor gather(const MutableTensor& t, const MutableTensor& indices, int64_t axis,
                     std::optional<double> available_memory_proportion, const Where& where) {
  return apply("gather", {t, indices}, taking(axis, false, available_memory_proportion), where);
}

MutableTensor tied_gather(const MutableTensor& t, const MutableTensor& indices, int64_t axis,
                          std::optional<double> available_memory_proportion, const Where& where) {
  return apply("tied_gather", {t, indices}, taking(axis, true, available_memory_proportion), where);
}

}  // namespace ipusim::inplace::ops
