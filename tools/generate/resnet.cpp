#include "tools/generate/resnet.hpp"

#include <fmt/format.h>

#include <numeric>

#include "tools/generate/layers.hpp"

namespace ipusim::generate {
namespace {

/// A ReLU halves the mean square, which the convolution before it makes up for.
constexpr float relu_gain = 2;
/// A block works on a quarter of the channels that it gives.
constexpr int64_t expansion = 4;

std::string activated(OnnxBuilder& builder, const std::string& name, const std::string& x, Convolution layer) {
  layer.gain = relu_gain;
  return builder.node("Relu", name + ".relu", {convolve(builder, name, x, layer)});
}

/// `block` has the channels and stride of the whole, and the gain of the branch that is added to the input.
std::string bottleneck(OnnxBuilder& builder, const std::string& x, const Convolution& block) {
  const int64_t inner = block.to / expansion;
  std::string y = activated(builder, "reduce", x, {.from = block.from, .to = inner});
  y = activated(builder, "conv", y, {.from = inner, .to = inner, .kernel = 3, .stride = block.stride, .padding = 1});
  y = convolve(builder, "expand", y, {.from = inner, .to = block.to, .gain = block.gain});
  const std::string shortcut =
      block.from == block.to && block.stride == 1
          ? x
          : convolve(builder, "shortcut", x, {.from = block.from, .to = block.to, .stride = block.stride});
  return builder.node("Relu", "relu", {builder.node("Add", "residual", {y, shortcut})});
}

}  // namespace

Model resnet(const Settings& settings) {
  OnnxBuilder builder("resnet", 17, float_type(settings, "type"), settings.seed());
  const Extents depths = settings.numbers("depths");
  // The branches together add about as much as the input holds, however many there are.
  const float gain = relu_gain / static_cast<float>(std::accumulate(depths.begin(), depths.end(), int64_t{0}));
  int64_t channels = settings.number("width");

  std::string x = image_input(builder, settings);
  builder.set_scope("stem/");
  x = activated(builder, "conv", x, {.from = 3, .to = channels, .kernel = 7, .stride = 2, .padding = 3});
  x = builder.node("MaxPool", "pool", {x}, {{"kernel_shape", {3, 3}}, {"pads", {1, 1, 1, 1}}, {"strides", {2, 2}}});
  for (size_t stage = 0; stage < depths.size(); ++stage) {
    const int64_t features = settings.number("width") * expansion << stage;
    for (int64_t block = 0; block < depths[stage]; ++block) {
      builder.set_scope(fmt::format("stage{}/block{}/", stage, block));
      x = bottleneck(builder, x,
                     {.from = channels, .to = features, .stride = stage > 0 && block == 0 ? 2 : 1, .gain = gain});
      channels = features;
    }
  }
  builder.set_scope("head/");
  x = builder.node("Flatten", "flatten", {builder.node("GlobalAveragePool", "pool", {x})});
  classify(builder, x, settings.number("batch"), channels, settings.number("classes"));
  return builder.finish();
}

}  // namespace ipusim::generate
