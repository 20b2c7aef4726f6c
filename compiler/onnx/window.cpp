#include "compiler/onnx/window.hpp"

#include <algorithm>
#include <utility>

#include "support/error.hpp"

namespace ipusim::compiler {

Shape space_of(Tensor x) {
  if (x.rank() < 3) throw InputError("{} has no spatial axes", to_string(x.shape()));
  return part_of(x.shape(), 2);
}

Shape per_axis(const Call& call, std::string_view name, size_t count, std::optional<Shape> fallback) {
  constexpr int64_t most = 1 << 24;
  Shape values = call.list(name, std::move(fallback));
  if (values.size() != count ||
      std::any_of(values.begin(), values.end(), [](int64_t value) { return value < 0 || value > most; })) {
    throw InputError("'{}' must be {} numbers from 0 to {}", name, count, most);
  }
  return values;
}

Window::Window(const Call& call, Shape extents, const std::optional<Shape>& weights_kernel)
    : space(std::move(extents)),
      kernel(per_axis(call, "kernel_shape", space.size(), weights_kernel)),
      auto_pad(call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"})) {
  const size_t axes = space.size();
  if (kernel != weights_kernel.value_or(kernel)) throw InputError("kernel_shape is not that of the weights");
  strides = per_axis(call, "strides", axes, Shape(axes, 1));
  dilations = per_axis(call, "dilations", axes, Shape(axes, 1));
  // Times any extent, a stride must stay within 64 bits.
  constexpr int64_t longest_stride = 1 << 22;
  if (std::any_of(strides.begin(), strides.end(), [](int64_t stride) { return stride < 1 || stride > longest_stride; }))
    throw InputError("a stride must be from 1 to {}", longest_stride);
  const Shape pads = per_axis(call, "pads", 2 * axes, Shape(2 * axes, 0));
  before = part_of(pads, 0, axes);
  after = part_of(pads, axes, 2 * axes);
}

void Window::share_padding(size_t i, int64_t total) {
  const int64_t smaller = total >> 1;
  before[i] = auto_pad == "SAME_UPPER" ? smaller : total - smaller;
  after[i] = total - before[i];
}

Window& Window::sliding() {
  for (size_t i = 0; same() && i < space.size(); ++i) {
    share_padding(i, std::max<int64_t>((ceil_div(space[i], strides[i]) - 1) * strides[i] + span(i) - space[i], 0));
  }
  return *this;
}

}  // namespace ipusim::compiler
