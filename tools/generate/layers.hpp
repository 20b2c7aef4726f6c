#pragma once

// The layers that generated models are made of. Each weight's variance keeps that of the values, so activations stay
// near 1 at any depth. The functions return the name of their result.

#include "tools/generate/onnx_builder.hpp"
#include "tools/generate/parameters.hpp"

namespace ipusim::generate {

/// The type that the parameter of this name gives as `f16` or `f32`.
Element float_type(const Settings& settings, std::string_view name);

/// The input `pixel_values`, of the type that the parameter `images` asks for, converted to the model's own.
std::string image_input(OnnxBuilder& builder, const Settings& settings);

/// MatMul and Add, on the last axis.
std::string dense(OnnxBuilder& builder, const std::string& name, const std::string& x, int64_t from, int64_t to);
/// Gemm on a matrix, which gives the output `logits`.
void classify(OnnxBuilder& builder, const std::string& x, int64_t batch, int64_t from, int64_t classes);
std::string layer_norm(OnnxBuilder& builder, const std::string& name, const std::string& x, int64_t width);

struct Convolution {
  int64_t from;
  int64_t to;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  /// The mean square of the results, as a multiple of that of the inputs.
  float gain = 1;
};
/// Conv with a bias, into which exporters fold a batch norm.
std::string convolve(OnnxBuilder& builder, const std::string& name, const std::string& x, const Convolution& layer);

/// Self-attention on batch x sequence x width. Unless `mask` is empty, it is added to the scores.
std::string attention(OnnxBuilder& builder, const std::string& x, int64_t width, int64_t heads,
                      const std::string& mask = "");

}  // namespace ipusim::generate
