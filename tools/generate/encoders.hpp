#pragma once

// Hugging Face's BERT and ViT, with the nodes that PyTorch's exporter writes for them at opset 17.

#include "tools/generate/onnx_builder.hpp"
#include "tools/generate/parameters.hpp"

namespace ipusim::generate {

/// BertForQuestionAnswering, from `input_ids`, `attention_mask` and `token_type_ids` to `start_logits` and
/// `end_logits`.
Model bert(const Settings& settings);

/// ViTForImageClassification, from `pixel_values` to `logits`.
Model vision_transformer(const Settings& settings);

}  // namespace ipusim::generate
