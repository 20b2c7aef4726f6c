#pragma once

#include "tools/generate/onnx_builder.hpp"
#include "tools/generate/parameters.hpp"

namespace ipusim::generate {

/// Hugging Face's ResNetForImageClassification with bottleneck blocks, from `pixel_values` to `logits`. As in PyTorch's
/// exports, each batch norm is folded into its convolution.
Model resnet(const Settings& settings);

}  // namespace ipusim::generate
