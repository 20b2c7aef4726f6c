// Resizing images, and sampling them at points.

#include <algorithm>
#include <cmath>

#include "compiler/onnx/rules.hpp"
#include "compiler/onnx/window.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/ops/resampling.hpp"

namespace ipusim::compiler {
namespace {

using Kind = Filter::Kind;
using Border = Filter::Border;

constexpr double longest_axis = 1 << 22;

Kind kind_named(std::string_view mode) {
  if (mode == "nearest") return Kind::nearest;
  return mode.ends_with("linear") ? Kind::linear : Kind::cubic;
}

struct ResizedAxis {
  int64_t axis;
  double input, output, scale;
  /// The region to crop, as fractions.
  double start = 0, end = 1;

  /// Where in the input an output element comes from.
  [[nodiscard]] double source(std::string_view transform, double at) const {
    if (transform == "asymmetric") return at / scale;
    if (transform == "tf_half_pixel_for_nn") return (at + 0.5) / scale;
    if (transform == "align_corners") {
      // When shrinking, ONNX's test data has the corner where it is before the output's length is rounded down.
      return output > 1 ? at * (input - 1) / ((scale < 1 ? scale * input : output) - 1) : 0;
    }
    if (transform == "tf_crop_and_resize")
      return (input - 1) * (output > 1 ? start + at * (end - start) / (output - 1) : (start + end) / 2);
    if (transform == "pytorch_half_pixel" && output <= 1) return 0;
    const double offset = transform == "half_pixel_symmetric" ? (input - output / scale) / 2 : 0;
    return offset + (at + 0.5) / scale - 0.5;
  }
};

std::vector<double> known_reals(const Call& call, size_t input, size_t count) {
  if (call[input].shape() != Shape{static_cast<int64_t>(count)})
    throw InputError("input {} must be {} numbers, not {}", input, count, to_string(call[input].type()));
  return call.known(input).reals();
}

/// `targets` are sizes or scales.
std::vector<ResizedAxis> resized_axes(Tensor x, const Shape& axes, const std::vector<double>& targets, bool are_sizes,
                                      std::string_view policy) {
  if (targets.size() != axes.size()) throw InputError("there must be a scale for each of the {} axes", axes.size());
  std::vector<ResizedAxis> all;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto input = static_cast<double>(x.shape()[axes[i]]);
    const double output = are_sizes ? targets[i] : std::floor(static_cast<float>(input * targets[i]));
    all.push_back({axes[i], input, output, !are_sizes ? targets[i] : input > 0 ? output / input : 1});
  }
  if (are_sizes && policy != "stretch" && !all.empty()) {
    const auto range = std::ranges::minmax(all, {}, &ResizedAxis::scale);
    for (ResizedAxis& axis : all) {
      axis.scale = (policy == "not_larger" ? range.min : range.max).scale;
      axis.output = std::floor(axis.scale * axis.input + 0.5);
    }
  }
  for (const ResizedAxis& axis : all) {
    if (!(axis.output >= 0 && axis.output <= longest_axis && (axis.scale > 0 || are_sizes)))
      throw InputError("scales must be positive, and axis {} must become 0 to {} long", axis.axis, longest_axis);
  }
  return all;
}

struct Resizing {
  Filter filter;
  std::string_view transform = "asymmetric";
  /// Before opset 11, nearest rounds down when enlarging and up when shrinking.
  std::string_view rounding;
  bool antialias = false;
  double extrapolation = 0;

  [[nodiscard]] double rounded(double at, double scale) const {
    if (rounding == "round_prefer_floor") return std::ceil(at - 0.5);
    if (rounding == "round_prefer_ceil") return std::floor(at + 0.5);
    return rounding == "ceil" || (rounding.empty() && scale < 1) ? std::ceil(at) : std::floor(at);
  }

  [[nodiscard]] Tensor apply_to(Tensor input, std::vector<ResizedAxis> axes) const {
    Graph& graph = input.graph();
    const bool crops = transform == "tf_crop_and_resize";
    // Shrinking first keeps what lies between the steps small.
    std::ranges::stable_sort(axes, {}, &ResizedAxis::scale);
    Tensor x = filter.kind == Kind::nearest ? input : cast(input, DataType::float32);
    Tensors masks;
    for (const ResizedAxis& axis : axes) {
      if (axis.scale == 1 && axis.start == 0 && axis.end == 1) continue;
      std::vector<double> coordinates;
      std::vector<int64_t> within;
      for (int64_t i = 0; i < static_cast<int64_t>(axis.output); ++i) {
        const double exact = axis.source(transform, static_cast<double>(i));
        // Scales are float32, so a coordinate that close to a boundary is meant to be on it.
        const double at = static_cast<float>(exact);
        within.push_back(at >= 0 && at <= axis.input - 1 ? 1 : 0);
        coordinates.push_back(filter.kind == Kind::nearest ? rounded(at, axis.scale) : exact);
      }
      x = resample(x, axis.axis, coordinates, filter, antialias ? std::max(1 / axis.scale, 1.0) : 1);
      if (!crops) continue;
      const HostTensor mask = HostTensor::from_integers({DataType::boolean, {std::ssize(within)}}, within);
      masks.push_back(lined_up(graph.constant(mask), axis.axis, x.rank()));
    }
    for (const Tensor& mask : masks) x = select(mask, x, extrapolation);
    const DataType type = input.meant_dtype();
    if (is_float(type) || !is_float(x.dtype())) return cast(x, type);
    return cast(clamp(apply(ScalarOp::round, {x}), lowest_value(type), highest_value(type)), type);
  }
};

Tensor upsample(const Call& call) {
  const Shape axes = all_axes(call[0].rank());
  const auto scales = call.has(1) ? known_reals(call, 1, axes.size()) : call.reals("scales");
  const Resizing resizing{{kind_named(call.choice("mode", {"nearest", "linear", "bilinear"}))}};
  return resizing.apply_to(call[0], resized_axes(call[0], axes, scales, false, "stretch"));
}

Tensor resize(const Call& call) {
  if (call.opset() < 11) return upsample(call);
  const Resizing resizing{
      {kind_named(call.choice("mode", {"nearest", "linear", "cubic"})),
       call.flag("exclude_outside") ? Border::excluded : Border::edge, call.real("cubic_coeff_a", -0.75)},
      call.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                   "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      call.flag("antialias"),
      call.real("extrapolation_value", 0)};
  const auto is_given = [&](size_t input) { return call.has(input) && call[input].elements() > 0; };
  if (is_given(2) == is_given(3)) throw InputError("there must be either scales or sizes");
  const Shape which = checked_axes(call.list("axes", all_axes(call[0].rank())), call[0].rank());
  auto axes = resized_axes(call[0], which, known_reals(call, is_given(3) ? 3 : 2, which.size()), is_given(3),
                           call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  if (resizing.transform == "tf_crop_and_resize") {
    const std::vector<double> region = known_reals(call, 1, 2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i].start = region[i];
      axes[i].end = region[axes.size() + i];
    }
  }
  return resizing.apply_to(call[0], axes);
}

Tensor folded(Tensor x, ScalarOp op, const Shape& axes) { return squeeze(reduce(x, op, axes), axes); }

Tensor counting(Graph& graph, const Shape& shape, size_t axis) {
  return cast(positions(graph, shape, axis), DataType::float32);
}

Tensor grid_sample(const Call& call) {
  const Shape space = space_of(call[0]);
  const Tensor grid = cast(call.of_rank(1, call[0].rank()), DataType::float32);
  if (grid.shape()[0] != call[0].shape()[0] || grid.shape().back() != std::ssize(space))
    throw InputError("a grid of {} does not fit an input of {}", to_string(grid.shape()), to_string(call[0].shape()));
  const bool aligned = call.flag("align_corners");
  const std::string_view padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const Border mirror = aligned ? Border::reflected : Border::symmetric;
  const Filter filter{kind_named(call.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})),
                      padding == "reflection" ? mirror
                      : padding == "zeros"    ? Border::zeros
                                              : Border::edge};
  Tensors coordinates;
  for (int64_t i = 0; i < std::ssize(space); ++i) {
    const Tensor shifted = item_of(grid, -1, std::ssize(space) - 1 - i) + 1;
    const auto extent = static_cast<double>(space[i]);
    coordinates.push_back(aligned ? shifted * ((extent - 1) / 2) : (shifted * extent - 1) * 0.5);
  }
  const Tensor images = positions(call.graph(), coordinates[0].shape(), 0);
  const Tensor terms = sample_terms(cast(call[0], DataType::float32), images, coordinates, filter);
  return cast(move_axis(folded(terms, ScalarOp::add, {0}), -1, 1), call[0].dtype());
}

Tensor affine_grid(const Call& call) {
  const Shape size = call.known_list(1);
  const int64_t axes = std::ssize(size) - 2;
  check_shape(size);
  if (axes < 1 || call[0].shape() != Shape{size[0], axes, axes + 1})
    throw InputError("matrices of {} do not fit the size {}", to_string(call[0].shape()), to_string(size));
  const Shape space = part_of(size, 2);
  const auto column = [&](int64_t index) {
    return reshape(item_of(call.floats(0), 2, index), joined({{size[0]}, Shape(axes, 1), {axes}}));
  };
  const bool aligned = call.flag("align_corners");
  Tensor grid = column(axes);
  for (int64_t i = 0; i < axes; ++i) {
    const auto extent = static_cast<double>(space[i]);
    const Tensor twice = counting(call.graph(), joined({space, {1}}), i) * 2;
    grid = multiply_add((aligned ? twice / std::max(extent - 1, 1.0) : (twice + 1) / extent) - 1, column(axes - 1 - i),
                        grid);
  }
  return cast(grid, call[0].dtype());
}

/// Samples are laid out as [regions, rows, columns, samples down, samples across].
Tensor roi_align(const Call& call) {
  Graph& graph = call.graph();
  const Shape space = space_of(call.of_rank(0, 4));
  const int64_t regions = call.of_rank(2, 1).shape()[0];
  const Tensor corners = reshape(call.floats(1), {regions, 1, 1, 1, 1, 4}) * call.real("spatial_scale", 1);
  const bool shifts =
      call.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == "half_pixel" &&
      call.opset() >= 16;
  const int64_t ratio = call.integer("sampling_ratio", 0);
  Shape shape = {regions, call.integer("output_height", 1), call.integer("output_width", 1), 1, 1};
  check_shape(shape);
  if (shape[1] == 0 || shape[2] == 0) throw InputError("the output's height and width must be positive");
  Tensors coordinates;
  Tensor counted = graph.filled({DataType::boolean, {}}, 1);
  Tensor within = counted;
  Tensor total = graph.filled({DataType::float32, {}}, 1);
  for (int64_t i = 0; i < 2; ++i) {
    const Tensor start = item_of(corners, -1, 1 - i);
    const Tensor size = item_of(corners, -1, 3 - i) - start;
    const Tensor bin = (shifts ? size : maximum(size, 1)) / static_cast<double>(shape[1 + i]);
    shape[3 + i] = ratio > 0 ? ratio : ceil_div(space[i], shape[1 + i]) + 1;
    check_shape(shape);
    // There is room for a region a little larger than the image. The look-up reports one that needs more samples.
    const Tensor samples = ratio > 0 ? graph.filled({DataType::float32, {}}, static_cast<double>(ratio))
                                     : gather(counting(graph, {shape[3 + i] + 1}, 0),
                                              cast(maximum(apply(ScalarOp::ceil, {bin}), 0), DataType::int32));
    const Tensor sample = counting(graph, shape, 3 + i);
    const Tensor at =
        start - (shifts ? 0.5 : 0) + bin * (counting(graph, shape, 1 + i) + (sample + 0.5) / maximum(samples, 1));
    counted = logical_and(counted, less(sample, samples));
    within = logical_and(within, logical_and(less_equal(-1, at), less_equal(at, static_cast<double>(space[i]))));
    total = total * maximum(samples, 1);
    coordinates.push_back(clamp(at, 0, static_cast<double>(space[i] - 1)));
  }
  const Tensor all = sample_terms(call.floats(0), reshape(call[2], {regions, 1, 1, 1, 1}), coordinates, {});
  const Tensor terms = select(unsqueeze(within, {-1}), all, 0);
  counted = unsqueeze(counted, {-1});
  Tensor pooled;
  if (call.choice("mode", {"avg", "max"}) == "avg") {
    pooled = folded(select(counted, terms, 0) / unsqueeze(total, {-1}), ScalarOp::add, {0, 4, 5});
  } else {
    pooled = folded(select(counted, terms, -HUGE_VAL), ScalarOp::max, {0, 4, 5});
    pooled = select(equal(pooled, -HUGE_VAL), 0, pooled);
  }
  return cast(move_axis(pooled, -1, 1), call[0].dtype());
}

/// Samples the input at [images, offset groups, kernel, positions...], which a convolution with a kernel of 1 then
/// mixes.
Tensor deformable_convolution(const Call& call) {
  const Window window = Window(call, space_of(call[1])).sliding();
  const int64_t axes = std::ssize(window.space);
  const Shape& shape = call[0].shape();
  const int64_t groups = call.integer("offset_group", 1);
  if (groups < 1 || groups > shape[1] || shape[1] % groups != 0)
    throw InputError("{} offset groups do not divide the channels", groups);
  const Shape places =
      window_positions(space_of(pad_space(call[0], window, 0)), window.kernel, window.strides, window.dilations);
  const Shape points = joined({{shape[0] * groups}, window.kernel, places});
  const Tensor offsets = reshape(call.floats(2), joined({{shape[0] * groups}, window.kernel, {axes}, places}));
  Tensors coordinates;
  for (int64_t i = 0; i < axes; ++i) {
    coordinates.push_back(item_of(offsets, 1 + axes, i) +
                          (counting(call.graph(), points, 1 + i) * static_cast<double>(window.dilations[i]) +
                           counting(call.graph(), points, 1 + axes + i) * static_cast<double>(window.strides[i]) -
                           static_cast<double>(window.before[i])));
  }
  const Tensor images = reshape(call.floats(0), joined({{points[0], shape[1] / groups}, window.space}));
  const Tensor terms =
      sample_terms(images, positions(call.graph(), points, 0), coordinates, {Kind::linear, Border::zeros});
  Tensor samples = folded(terms, ScalarOp::add, {0});
  if (call.has(4)) samples = samples * reshape(call.floats(4), joined({points, {1}}));
  const int64_t taps = element_count(window.kernel);
  const Shape ones(axes, 1);
  const Tensor result =
      convolution(reshape(move_axis(samples, -1, 1), joined({{shape[0], shape[1] * taps}, places})),
                  reshape(call.floats(1), joined({{call[1].shape()[0], call[1].shape()[1] * taps}, ones})),
                  {ones, ones, Shape(axes, 0), Shape(axes, 0)}, call.integer("group", 1));
  return cast(call.has(3) ? result + lined_up(call.floats(3), 1, result.rank()) : result, call[0].dtype());
}

}  // namespace

std::vector<Rule> resampling_rules() {
  return {
      {"AffineGrid", affine_grid}, {"DeformConv", deformable_convolution},
      {"GridSample", grid_sample}, {"Resize", resize},
      {"RoiAlign", roi_align},     {"Upsample", upsample},
  };
}

}  // namespace ipusim::compiler
