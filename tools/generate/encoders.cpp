#include "tools/generate/encoders.hpp"

#include <limits>
#include <numbers>
#include <numeric>

#include "support/error.hpp"
#include "tools/generate/layers.hpp"

namespace ipusim::generate {
namespace {

constexpr int64_t encoder_opset = 17;

OnnxBuilder::Attribute on_axis(int64_t axis) { return OnnxBuilder::Attribute::number("axis", axis); }

std::string encoder_norm(OnnxBuilder& builder, const std::string& x, int64_t width) {
  std::string result = layer_norm(builder, "norm", x, width);
  builder.set_real("epsilon", 1e-12F);
  return result;
}

/// Two dense layers, with GELU written out between them.
std::string feed_forward(OnnxBuilder& builder, const Settings& settings, const std::string& x) {
  const int64_t width = settings.number("width");
  const int64_t hidden = settings.text("hidden") == "auto" ? 4 * width : settings.number("hidden");
  const std::string up = dense(builder, "up", x, width, hidden);
  std::string y = builder.node("Div", "gelu.div", {up, builder.scalar("gelu.root", std::numbers::sqrt2_v<float>)});
  y = builder.node("Add", "gelu.add", {builder.node("Erf", "gelu.erf", {y}), builder.scalar("gelu.one", 1)});
  y = builder.node("Mul", "gelu", {builder.node("Mul", "gelu.mul", {up, y}), builder.scalar("gelu.half", 0.5F)});
  return dense(builder, "down", y, hidden, width);
}

/// Turns ones and zeros into what is added to the scores: zeros, and the lowest number of the model's type.
std::string additive_mask(OnnxBuilder& builder, const std::string& mask) {
  const float lowest = builder.floats() == Element::float16 ? -65504.0F : std::numeric_limits<float>::lowest();
  builder.set_scope("mask/");
  std::string x = builder.node("Unsqueeze", "unsqueeze", {mask, builder.integers("axes", {1, 2})});
  x = builder.node("Cast", "cast", {x}, {OnnxBuilder::Attribute::number("to", static_cast<int64_t>(builder.floats()))});
  x = builder.node("Sub", "invert", {builder.scalar("one", 1), x});
  return builder.node("Mul", "scale", {x, builder.scalar("lowest", lowest)});
}

std::string embed_tokens(OnnxBuilder& builder, const Settings& settings, const std::string& tokens,
                         const std::string& segments) {
  constexpr int64_t least_positions = 512;
  const int64_t width = settings.number("width");
  const int64_t sequence = settings.number("sequence");
  builder.set_scope("embeddings/");
  const auto look_up = [&](const std::string& name, int64_t rows, const std::string& indices) {
    return builder.node("Gather", name, {builder.weights(name + ".weight", {rows, width}, 0, 1), indices});
  };
  Extents places(sequence);
  std::iota(places.begin(), places.end(), 0);
  std::string x =
      builder.node("Add", "add_segments",
                   {look_up("words", settings.number("vocabulary"), tokens), look_up("segments", 2, segments)});
  const std::string positions =
      look_up("positions", std::max(sequence, least_positions), builder.integers("places", places, {1, sequence}));
  return encoder_norm(builder, builder.node("Add", "add_positions", {x, positions}), width);
}

std::string embed_patches(OnnxBuilder& builder, const Settings& settings, const std::string& images) {
  const int64_t width = settings.number("width");
  const int64_t patch = settings.number("patch");
  const int64_t across = settings.number("image") / patch;
  if (across == 0) throw InputError("a patch of {} is larger than the image of {}", patch, settings.number("image"));
  builder.set_scope("embeddings/");
  std::string x = convolve(builder, "patches", images, {.from = 3, .to = width, .kernel = patch, .stride = patch});
  x = builder.node("Reshape", "flatten", {x, builder.integers("flat", {0, 0, -1})});
  x = builder.node("Transpose", "tokens", {x}, {{"perm", {0, 2, 1}}});
  // The batch is read from the input's shape, so that it may be split between replicas.
  const std::string batch = builder.node(
      "Slice", "batch",
      {builder.node("Shape", "shape", {images}), builder.integers("from", {0}), builder.integers("to", {1})});
  const std::string each = builder.node("Concat", "each", {batch, builder.integers("ones", {1, 1})}, {on_axis(0)});
  const std::string first =
      builder.node("Expand", "class", {builder.weights("class.weight", {1, 1, width}, 0, 1), each});
  x = builder.node("Concat", "join", {first, x}, {on_axis(1)});
  return builder.node("Add", "positions",
                      {x, builder.weights("positions.weight", {1, across * across + 1, width}, 0, 1)});
}

}  // namespace

Model bert(const Settings& settings) {
  OnnxBuilder builder("bert", encoder_opset, float_type(settings, "type"), settings.seed());
  const int64_t width = settings.number("width");
  const Extents text = {settings.number("batch"), settings.number("sequence")};
  const std::string tokens = builder.input("input_ids", Element::int64, text);
  const std::string attended = builder.input("attention_mask", Element::int64, text);
  std::string x = embed_tokens(builder, settings, tokens, builder.input("token_type_ids", Element::int64, text));
  const std::string mask = additive_mask(builder, attended);
  for (int64_t layer = 0; layer < settings.number("layers"); ++layer) {
    builder.set_scope(fmt::format("layer{}/attention/", layer));
    x = builder.node("Add", "residual", {attention(builder, x, width, settings.number("heads"), mask), x});
    x = encoder_norm(builder, x, width);
    builder.set_scope(fmt::format("layer{}/mlp/", layer));
    x = encoder_norm(builder, builder.node("Add", "residual", {feed_forward(builder, settings, x), x}), width);
  }
  builder.set_scope("answer/");
  const std::string starts = builder.node(
      "Split", "starts", {dense(builder, "logits", x, width, 2), builder.integers("parts", {1, 1})}, {on_axis(-1)});
  const std::string ends = builder.further_result("ends");
  const std::string last_axis = builder.integers("last_axis", {2});
  for (const auto& [name, logits] : {std::pair("start_logits", starts), std::pair("end_logits", ends)}) {
    builder.node("Squeeze", name, {logits, last_axis});
    builder.output(name, text);
  }
  return builder.finish();
}

Model vision_transformer(const Settings& settings) {
  OnnxBuilder builder("vit", encoder_opset, float_type(settings, "type"), settings.seed());
  const int64_t width = settings.number("width");
  std::string x = embed_patches(builder, settings, image_input(builder, settings));
  for (int64_t layer = 0; layer < settings.number("layers"); ++layer) {
    builder.set_scope(fmt::format("layer{}/attention/", layer));
    x = builder.node("Add", "residual",
                     {attention(builder, encoder_norm(builder, x, width), width, settings.number("heads")), x});
    builder.set_scope(fmt::format("layer{}/mlp/", layer));
    x = builder.node("Add", "residual", {feed_forward(builder, settings, encoder_norm(builder, x, width)), x});
  }
  builder.set_scope("head/");
  x = builder.node("Gather", "class", {encoder_norm(builder, x, width), builder.integers("first", {0}, {})},
                   {on_axis(1)});
  classify(builder, x, settings.number("batch"), width, settings.number("classes"));
  return builder.finish();
}

}  // namespace ipusim::generate
