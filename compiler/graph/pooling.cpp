#include "compiler/graph/pooling.hpp"

#include <numeric>

#include "compiler/graph/axes.hpp"
#include "compiler/graph/math.hpp"
#include "compiler/graph/strides.hpp"

namespace ipusim::compiler {
namespace {

/// Of a kernel, in elements.
constexpr int64_t large = 16;

/// Windows that overlap much are folded a part at a time, so that their copies stay near the size of the input.
Tensor fold_last_axis(Tensor x, ScalarOp op, int64_t kernel, int64_t stride, int64_t dilation) {
  constexpr int64_t most_parts = 256;
  const Tensor all = windows(x, {kernel}, {stride}, {dilation});
  const int64_t part = std::max({large, 4 * extent_of(x, -1) / extent_of(all, -2), kernel / most_parts});
  Tensor result = reduce(slice(all, -1, 0, part), op, {-1});
  for (int64_t start = part; start < kernel; start += part)
    result = apply(op, {result, reduce(slice(all, -1, start, start + part), op, {-1})});
  return squeeze(result, {-1});
}

}  // namespace

Tensor numbered(Graph& graph, const Shape& shape) {
  check_shape(shape);
  return reshape(positions(graph, {element_count(shape)}, 0), shape);
}

Pool::Pool(Shape space, Shape kernel, const WindowGeometry& geometry, bool rounds_up)
    : space_(std::move(space)), kernel_(std::move(kernel)), window_(geometry), overhang_(geometry) {
  for (size_t i = 0; i < space_.size(); ++i) {
    const int64_t span = (kernel_[i] - 1) * window_.dilations[i] + 1;
    const int64_t room = window_.before[i] + space_[i] + window_.after[i] - span;
    const int64_t last_start = round_up(room, window_.strides[i]);
    overhang_.before[i] = 0;
    overhang_.after[i] =
        rounds_up && last_start < window_.before[i] + space_[i] ? std::max<int64_t>(last_start - room, 0) : 0;
  }
}

Tensor Pool::fold(Tensor x, ScalarOp op, double padding, double beyond) const {
  x = pad_space(pad_space(x, window_, padding), overhang_, beyond);
  const int64_t axes = std::ssize(kernel_);
  window_positions(part_of(x.shape(), x.rank() - axes), kernel_, window_.strides, window_.dilations);
  // Every window is copied out, so large ones go an axis at a time.
  if (element_count(kernel_) <= large) {
    const Tensor all = windows(x, kernel_, window_.strides, window_.dilations);
    const Shape kernel_axes = part_of(all_axes(all.rank()), x.rank());
    return squeeze(reduce(all, op, kernel_axes), kernel_axes);
  }
  // No window touches the elements between multiples of this.
  const auto grain = [&](int64_t i) { return std::gcd(window_.strides[i], window_.dilations[i]); };
  for (int64_t i = 0; i < axes; ++i) x = slice(x, i - axes, 0, max_elements, grain(i));
  for (int64_t i = 0; i < axes; ++i) {
    x = move_axis(fold_last_axis(move_axis(x, i - axes, -1), op, kernel_[i], window_.strides[i] / grain(i),
                                 window_.dilations[i] / grain(i)),
                  -1, i - axes);
  }
  return x;
}

Tensor Pool::windows_of(Tensor x, double fill) const {
  return windows(pad_space(pad_space(x, window_, fill), overhang_, fill), kernel_, window_.strides, window_.dilations);
}

Tensor Pool::locate(Tensor x, Tensor greatest) const {
  const double nowhere = highest_value(DataType::int32);
  const Tensor all = windows_of(x, lowest_value(x.dtype()));
  const Shape kernel_axes = part_of(all_axes(all.rank()), x.rank());
  const Tensor found = apply(ScalarOp::bit_or, {equal(all, unsqueeze(greatest, kernel_axes)), not_equal(all, all)});
  const Tensor places = windows_of(numbered(x.graph(), space_), nowhere);
  return squeeze(reduce(select(found, places, nowhere), ScalarOp::min, kernel_axes), kernel_axes);
}

Tensor Pool::pick(Tensor x, Tensor places) const {
  const Tensor all = windows_of(x, 0);
  const Shape kernel_axes = part_of(all_axes(all.rank()), x.rank());
  const Tensor chosen = equal(windows_of(numbered(x.graph(), space_), -1), unsqueeze(places, kernel_axes));
  return squeeze(reduce(select(chosen, all, 0), ScalarOp::add, kernel_axes), kernel_axes);
}

}  // namespace ipusim::compiler
