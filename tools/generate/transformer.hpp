#pragma once

#include "tools/generate/onnx_builder.hpp"
#include "tools/generate/parameters.hpp"

namespace ipusim::generate {

inline constexpr std::array transformer_parameters = {
    Parameter{.name = "layers", .least = 1, .most = 1024, .fallback = "2"},
    Parameter{.name = "width", .least = 1, .most = 1 << 16, .fallback = "128"},
    Parameter{.name = "heads", .least = 1, .most = 1024, .fallback = "4"},
    Parameter{.name = "batch", .least = 1, .most = 1 << 16, .fallback = "1"},
    Parameter{.name = "sequence", .least = 1, .most = 1 << 16, .fallback = "64"},
    type_parameter,
    seed_parameter,
};

/// A stack of encoder layers from x to y, both batch x sequence x width, whose weights depend only on the parameters.
class Transformer {
 public:
  /// Takes its own parameters from `values`. Throws InputError if they make no model, or one too large for ONNX.
  explicit Transformer(const ParameterValues& values);

  [[nodiscard]] Model model() const;
  /// A layer's attention has 4 w^2 weights and 4 w biases, its MLP 8 w^2 and 5 w, and its two norms 4 w, for width w.
  [[nodiscard]] int64_t weight_count() const { return layers * (12 * width * width + 13 * width); }

  int64_t layers = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t batch = 0;
  int64_t sequence = 0;
  bool half = false;
  std::optional<uint32_t> seed;
};

}  // namespace ipusim::generate
