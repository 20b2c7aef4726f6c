#include "compiler/ops/pooling.hpp"

#include <numeric>

#include "compiler/graph/strides.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/math.hpp"

namespace ipusim::compiler {
namespace {

/// A kernel of more elements than this counts as large, and is folded one axis at a time.
constexpr int64_t large = 16;

/// Sums of narrow floats are float32. Widening just before the reduction lets that read the narrow elements itself.
Tensor as_folded(Tensor x, ScalarOp op) { return op == ScalarOp::add && is_float(x.dtype()) ? widened(x) : x; }

/// Folds the window that starts at each element of the last axis. Windows of 1, 2, 4 and so on are each made from two
/// of the last size, and the kernel's binary digits say which of them make up the whole.
Tensor fold_by_doubling(Tensor x, ScalarOp op, int64_t kernel, int64_t stride, int64_t dilation) {
  const int64_t starts = extent_of(x, -1) - (kernel - 1) * dilation;
  Tensor result;
  for (int64_t width = 1, covered = 0; covered < kernel; width *= 2) {
    if (const int64_t half = width / 2 * dilation; half > 0)
      x = apply(op, {slice(x, -1, 0, -half), slice(x, -1, half, max_elements)});
    if ((kernel & width) == 0) continue;
    const Tensor part = slice(x, -1, covered * dilation, covered * dilation + starts, stride);
    result = result ? apply(op, {result, part}) : part;
    covered += width;
  }
  return result;
}

/// Doubling is for long windows that overlap much, where a reduction would read each element many times.
Tensor fold_last_axis(Tensor x, ScalarOp op, int64_t kernel, int64_t stride, int64_t dilation) {
  const int64_t extent = extent_of(x, -1);
  if (kernel <= std::max(large, 4 * extent / window_positions({extent}, {kernel}, {stride}, {dilation})[0]))
    return squeeze(reduce(as_folded(windows(x, {kernel}, {stride}, {dilation}), op), op, {-1}), {-1});
  return in_single_precision(as_folded(x, op),
                             [&](Tensor wide) { return fold_by_doubling(wide, op, kernel, stride, dilation); });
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
  // A derivative has an element for each of every window's, so large windows go an axis at a time.
  if (element_count(kernel_) <= large) {
    const Tensor all = windows(x, kernel_, window_.strides, window_.dilations);
    const Shape kernel_axes = part_of(all_axes(all.rank()), x.rank());
    return squeeze(reduce(as_folded(all, op), op, kernel_axes), kernel_axes);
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

Tensor Pool::average(Tensor x, bool counts_padding) const {
  const Tensor counts = fold(x.graph().filled({x.dtype(), space_}, 1), ScalarOp::add, counts_padding ? 1 : 0, 0);
  const Tensor sums = fold(x, ScalarOp::add, 0, 0);
  // A product is quicker than a quotient, and its extra error is far below the rounding of a narrow float.
  return is_narrow_float(x.dtype()) ? sums * (1 / counts) : sums / counts;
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
