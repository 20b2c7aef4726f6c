#pragma once

#include "compiler/onnx/call.hpp"
#include "compiler/ops/products.hpp"

namespace ipusim::compiler {

/// The extents after the batch and the channels. Throws InputError if there are none.
Shape space_of(Tensor x);

/// An attribute with `count` numbers, none of them negative or absurd.
Shape per_axis(const Call& call, std::string_view name, size_t count, std::optional<Shape> fallback);

/// The attributes that convolutions and pools share.
struct Window : WindowGeometry {
  Shape space;
  Shape kernel;
  std::string_view auto_pad;

  /// Over the spatial axes of input 0.
  Window(const Call& call, const std::optional<Shape>& weights_kernel)
      : Window(call, space_of(call[0]), weights_kernel) {}
  Window(const Call& call, Shape extents, const std::optional<Shape>& weights_kernel);

  [[nodiscard]] bool same() const { return auto_pad.starts_with("SAME"); }
  [[nodiscard]] int64_t span(size_t i) const { return (kernel[i] - 1) * dilations[i] + 1; }

  void share_padding(size_t i, int64_t total);
  /// Settles auto_pad for a window that slides over the input.
  Window& sliding();
};

}  // namespace ipusim::compiler
