#include "tools/generate/transformer.hpp"

#include "support/error.hpp"
#include "tools/generate/layers.hpp"

namespace ipusim::generate {

Transformer::Transformer(const ParameterValues& values) {
  const Settings settings(transformer_parameters, values);
  layers = settings.number("layers");
  width = settings.number("width");
  heads = settings.number("heads");
  batch = settings.number("batch");
  sequence = settings.number("sequence");
  half = settings.text("type") == "f16";
  seed = settings.seed();
  if (width % heads != 0) throw InputError("a width of {} does not divide between {} heads", width, heads);
  if (const int64_t bytes = weight_count() * (half ? 2 : 4); seed && bytes > OnnxBuilder::max_weight_bytes) {
    throw InputError(
        "the transformer would have {} MiB of weights, and the limit is {} MiB; one for timing-only runs, with "
        "--no-weights, may have more",
        bytes >> 20, OnnxBuilder::max_weight_bytes >> 20);
  }
}

Model Transformer::model() const {
  OnnxBuilder builder("transformer", 20, half ? Element::float16 : Element::float32, seed);
  std::string x = builder.input("x", builder.floats(), {batch, sequence, width});
  const auto add_and_normalise = [&](const std::string& branch) {
    x = layer_norm(builder, "norm", builder.node("Add", "residual", {x, branch}), width);
  };
  for (int64_t layer = 0; layer < layers; ++layer) {
    builder.set_scope(fmt::format("layer{}/attention/", layer));
    add_and_normalise(attention(builder, x, width, heads));
    builder.set_scope(fmt::format("layer{}/mlp/", layer));
    const std::string hidden = builder.node("Gelu", "gelu", {dense(builder, "up", x, width, 4 * width)});
    add_and_normalise(dense(builder, "down", hidden, 4 * width, width));
  }
  builder.output("y", {batch, sequence, width});
  return builder.finish();
}

}  // namespace ipusim::generate
