#include "tools/generate/layers.hpp"

#include <cmath>

#include "support/error.hpp"

namespace ipusim::generate {
namespace {

using Attribute = OnnxBuilder::Attribute;

constexpr float bias_reach = 0.1F;

/// A uniform weight of this reach has the variance `gain` / `terms`.
float reach_for(int64_t terms, float gain = 1) { return std::sqrt(3 * gain / static_cast<float>(terms)); }

}  // namespace

Element float_type(const Settings& settings, std::string_view name) {
  return settings.text(name) == "f16" ? Element::float16 : Element::float32;
}

std::string image_input(OnnxBuilder& builder, const Settings& settings) {
  const Element type = settings.text("images") == "auto" ? builder.floats() : float_type(settings, "images");
  const int64_t side = settings.number("image");
  std::string images = builder.input("pixel_values", type, {settings.number("batch"), 3, side, side});
  if (type == builder.floats()) return images;
  return builder.node("Cast", "images", {images}, {Attribute::number("to", static_cast<int64_t>(builder.floats()))});
}

std::string dense(OnnxBuilder& builder, const std::string& name, const std::string& x, int64_t from, int64_t to) {
  const std::string product =
      builder.node("MatMul", name, {x, builder.weights(name + ".weight", {from, to}, 0, reach_for(from))});
  return builder.node("Add", name + ".add", {product, builder.weights(name + ".bias", {to}, 0, bias_reach)});
}

void classify(OnnxBuilder& builder, const std::string& x, int64_t batch, int64_t from, int64_t classes) {
  builder.node("Gemm", "classifier",
               {x, builder.weights("classifier.weight", {classes, from}, 0, reach_for(from)),
                builder.weights("classifier.bias", {classes}, 0, bias_reach)},
               {Attribute::number("transB", 1)});
  builder.output("logits", {batch, classes});
}

std::string layer_norm(OnnxBuilder& builder, const std::string& name, const std::string& x, int64_t width) {
  return builder.node("LayerNormalization", name,
                      {x, builder.weights(name + ".scale", {width}, 1, bias_reach),
                       builder.weights(name + ".bias", {width}, 0, bias_reach)});
}

std::string convolve(OnnxBuilder& builder, const std::string& name, const std::string& x, const Convolution& layer) {
  const float reach = reach_for(layer.from * layer.kernel * layer.kernel, layer.gain);
  return builder.node(
      "Conv", name,
      {x, builder.weights(name + ".weight", {layer.to, layer.from, layer.kernel, layer.kernel}, 0, reach),
       builder.weights(name + ".bias", {layer.to}, 0, bias_reach)},
      {{"kernel_shape", Extents(2, layer.kernel)},
       {"pads", Extents(4, layer.padding)},
       {"strides", Extents(2, layer.stride)}});
}

std::string attention(OnnxBuilder& builder, const std::string& x, int64_t width, int64_t heads,
                      const std::string& mask) {
  if (width % heads != 0) throw InputError("a width of {} does not divide between {} heads", width, heads);
  const int64_t depth = width / heads;
  const auto transpose = [&](const std::string& name, const std::string& value, const Extents& order) {
    return builder.node("Transpose", name, {value}, {{"perm", order}});
  };
  // Reshape keeps an extent of 0, so the batch may be split between replicas.
  const std::string by_head = builder.integers("by_head", {0, 0, heads, depth});
  const auto project = [&](const std::string& name, const Extents& order) {
    const std::string split =
        builder.node("Reshape", name + ".split", {dense(builder, name, x, width, width), by_head});
    return transpose(name + ".heads", split, order);
  };
  const std::string query = project("query", {0, 2, 1, 3});
  const std::string key = project("key", {0, 2, 3, 1});
  const std::string value = project("value", {0, 2, 1, 3});
  std::string scores = builder.node("MatMul", "scores", {query, key});
  scores = builder.node("Mul", "scale", {scores, builder.scalar("factor", 1 / std::sqrt(static_cast<float>(depth)))});
  if (!mask.empty()) scores = builder.node("Add", "mask", {scores, mask});
  const std::string mixed = builder.node("MatMul", "mix", {builder.node("Softmax", "softmax", {scores}), value});
  const std::string by_token = transpose("tokens", mixed, {0, 2, 1, 3});
  return dense(builder, "output",
               builder.node("Reshape", "join", {by_token, builder.integers("joined", {0, 0, width})}), width, width);
}

}  // namespace ipusim::generate
