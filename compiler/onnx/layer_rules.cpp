// Matrix products, convolutions and pools.

#include "compiler/graph/math.hpp"
#include "compiler/graph/products.hpp"
#include "compiler/graph/views.hpp"
#include "compiler/onnx/rules.hpp"
#include "spec/error.hpp"

namespace ipusim::compiler {
namespace {

Tensor gemm(const Call& call) {
  call.ignore({"broadcast"});
  const auto operand = [&](size_t input, std::string_view flag) {
    return transpose(call[input], call.flag(flag) ? Shape{1, 0} : Shape{0, 1});
  };
  const auto scaled = [](Tensor x, double factor) {
    return factor == 1 ? x : cast(cast(x, DataType::float32) * factor, x.dtype());
  };
  const Tensor product = scaled(matmul(operand(0, "transA"), operand(1, "transB")), call.real("alpha", 1));
  const double beta = call.real("beta", 1);
  return call.has(2) && beta != 0 ? product + broadcast_to(scaled(call[2], beta), product.shape()) : product;
}

Shape space_of(Tensor x) {
  if (x.rank() < 3) throw InputError("{} has no spatial axes", to_string(x.shape()));
  return part_of(x.shape(), 2);
}

/// An attribute with `count` numbers, none of them negative or absurd.
Shape per_axis(const Call& call, std::string_view name, size_t count, std::optional<Shape> fallback) {
  constexpr int64_t most = 1 << 24;
  Shape values = call.list(name, std::move(fallback));
  if (values.size() != count ||
      std::any_of(values.begin(), values.end(), [](int64_t value) { return value < 0 || value > most; })) {
    throw InputError("'{}' must be {} numbers from 0 to {}", name, count, most);
  }
  return values;
}

/// The attributes that convolutions and pools share.
struct Window : WindowGeometry {
  Shape space;
  Shape kernel;
  std::string_view auto_pad;

  Window(const Call& call, const std::optional<Shape>& weights_kernel)
      : space(space_of(call[0])),
        kernel(per_axis(call, "kernel_shape", space.size(), weights_kernel)),
        auto_pad(call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"})) {
    const size_t axes = space.size();
    if (kernel != weights_kernel.value_or(kernel)) throw InputError("kernel_shape is not that of the weights");
    strides = per_axis(call, "strides", axes, Shape(axes, 1));
    dilations = per_axis(call, "dilations", axes, Shape(axes, 1));
    if (element_count(strides) == 0) throw InputError("a stride is 0");
    const Shape pads = per_axis(call, "pads", 2 * axes, Shape(2 * axes, 0));
    before = part_of(pads, 0, axes);
    after = part_of(pads, axes, 2 * axes);
  }

  [[nodiscard]] bool same() const { return auto_pad.starts_with("SAME"); }
  [[nodiscard]] int64_t span(size_t i) const { return (kernel[i] - 1) * dilations[i] + 1; }

  void share_padding(size_t i, int64_t total) {
    const int64_t smaller = total >> 1;
    before[i] = auto_pad == "SAME_UPPER" ? smaller : total - smaller;
    after[i] = total - before[i];
  }

  /// Settles auto_pad for a window that slides over the input.
  Window& sliding() {
    for (size_t i = 0; same() && i < space.size(); ++i) {
      share_padding(i, std::max<int64_t>((ceil_div(space[i], strides[i]) - 1) * strides[i] + span(i) - space[i], 0));
    }
    return *this;
  }
};

Tensor with_bias(const Call& call, Tensor x) {
  return call.has(2) ? x + reshape(call[2], joined({{x.shape()[1]}, Shape(x.rank() - 2, 1)})) : x;
}

Tensor convolve(const Call& call) {
  return with_bias(call,
                   convolution(call[0], call[1], Window(call, space_of(call[1])).sliding(), call.integer("group", 1)));
}

Tensor convolve_transposed(const Call& call) {
  Window window(call, space_of(call[1]));
  const size_t axes = window.space.size();
  const Shape extra = per_axis(call, "output_padding", axes, Shape(axes, 0));
  for (size_t i = 0; i < axes; ++i) {
    const int64_t full = (window.space[i] - 1) * window.strides[i] + window.span(i) + extra[i];
    if (call.has("output_shape")) {
      window.share_padding(i, full - per_axis(call, "output_shape", axes, {})[i]);
      // An output beyond the last window grows at its end.
      if (window.before[i] + window.after[i] < 0) window.after[i] += std::exchange(window.before[i], 0);
    } else if (window.same()) {
      window.share_padding(i, full - window.space[i] * window.strides[i]);
    }
    window.after[i] -= extra[i];
  }
  return with_bias(call, transposed_convolution(call[0], call[1], window, call.integer("group", 1)));
}

class Pool {
 public:
  explicit Pool(const Call& call) : window_(Window(call, std::nullopt).sliding()), overhang_(window_) {
    const bool rounds_up = call.flag("ceil_mode") && window_.auto_pad == "NOTSET";
    for (size_t i = 0; i < window_.space.size(); ++i) {
      const int64_t room = window_.before[i] + window_.space[i] + window_.after[i] - window_.span(i);
      const int64_t last_start = round_up(room, window_.strides[i]);
      overhang_.before[i] = 0;
      overhang_.after[i] =
          rounds_up && last_start < window_.before[i] + window_.space[i] ? std::max<int64_t>(last_start - room, 0) : 0;
    }
  }

  [[nodiscard]] const Shape& space() const { return window_.space; }

  /// The padding counts as `padding`, and what a last window has beyond that as `beyond`.
  [[nodiscard]] Tensor fold(Tensor x, ScalarOp op, double padding, double beyond) const {
    const auto fold_windows = [op](Tensor input, const Shape& kernel, const Shape& strides, const Shape& dilations) {
      const Tensor all = windows(input, kernel, strides, dilations);
      const Shape kernel_axes = part_of(all_axes(all.rank()), input.rank());
      return squeeze(reduce(all, op, kernel_axes), kernel_axes);
    };
    x = pad_space(pad_space(x, window_, padding), overhang_, beyond);
    // Every window is copied out, so large ones go an axis at a time.
    constexpr int64_t large = 16;
    if (element_count(window_.kernel) <= large)
      return fold_windows(x, window_.kernel, window_.strides, window_.dilations);
    for (size_t i = 0; i < window_.kernel.size(); ++i) {
      const int64_t axis = static_cast<int64_t>(i) - std::ssize(window_.kernel);
      x = move_axis(
          fold_windows(move_axis(x, axis, -1), {window_.kernel[i]}, {window_.strides[i]}, {window_.dilations[i]}), -1,
          axis);
    }
    return x;
  }

 private:
  Window window_;
  WindowGeometry overhang_;
};

Tensor max_pool(const Call& call) {
  call.ignore({"storage_order"});
  const double lowest = lowest_value(call[0].dtype());
  return Pool(call).fold(call[0], ScalarOp::max, lowest, lowest);
}

Tensor average_pool(const Call& call) {
  const Pool pool(call);
  return in_single_precision(call[0], [&](Tensor x) {
    const Tensor ones = call.graph().filled({x.dtype(), pool.space()}, 1);
    return pool.fold(x, ScalarOp::add, 0, 0) /
           pool.fold(ones, ScalarOp::add, call.flag("count_include_pad") ? 1 : 0, 0);
  });
}

}  // namespace

std::vector<Rule> layer_rules() {
  return {
      {"AveragePool", average_pool},
      {"Conv", convolve},
      {"ConvTranspose", convolve_transposed},
      {"Gemm", gemm},
      {"MatMul", [](const Call& call) { return matmul(call[0], call[1]); }},
      {"MaxPool", max_pool},
  };
}

}  // namespace ipusim::compiler
