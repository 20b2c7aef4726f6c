#include "tools/generate/transformer.hpp"

#include <onnx/onnx_pb.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "spec/half.hpp"
#include "support/error.hpp"

namespace ipusim::generate {
namespace {

using Extents = std::vector<int64_t>;

/// Protobuf holds 2 GiB, and the rest of the model needs some of that.
constexpr int64_t max_weight_bytes = int64_t{2000} << 20;

/// Values are named after the nodes that make them, and nodes after their place in the model.
class Builder {
 public:
  Builder(const Transformer& model, onnx::GraphProto& graph) : model_(model), graph_(graph), random_(model.seed) {}

  void build() {
    declare(*graph_.add_input(), "x");
    std::string x = "x";
    for (int64_t layer = 0; layer < model_.layers; ++layer) {
      for (const auto& [part, body] : {std::pair("attention", &Builder::attention), std::pair("mlp", &Builder::mlp)}) {
        scope_ = fmt::format("layer{}/{}/", layer, part);
        const std::string sum = node("Add", "residual", {x, (this->*body)(x)});
        x = node("LayerNormalization", "norm",
                 {sum, weights("norm.scale", {model_.width}, 1, 0.1F), weights("norm.bias", {model_.width}, 0, 0.1F)});
      }
    }
    last_node().set_output(0, std::string("y"));
    declare(*graph_.add_output(), "y");
  }

 private:
  std::string attention(const std::string& x) {
    const int64_t depth = model_.width / model_.heads;
    // Reshape keeps an extent of 0, so the batch may be split between replicas.
    const std::string by_head = shape("by_head", {0, 0, model_.heads, depth});
    const auto project = [&](const std::string& name, const Extents& order) {
      const std::string split = node("Reshape", name + ".split", {dense(name, x, model_.width, model_.width), by_head});
      return transpose(name + ".heads", split, order);
    };
    const std::string query = project("query", {0, 2, 1, 3});
    const std::string key = project("key", {0, 2, 3, 1});
    const std::string value = project("value", {0, 2, 1, 3});
    const std::string scores = node("MatMul", "scores", {query, key});
    const std::string scaled =
        node("Mul", "scale", {scores, scalar("factor", 1 / std::sqrt(static_cast<float>(depth)))});
    const std::string mixed = node("MatMul", "mix", {node("Softmax", "softmax", {scaled}), value});
    const std::string by_token = transpose("tokens", mixed, {0, 2, 1, 3});
    return dense("output", node("Reshape", "join", {by_token, shape("joined", {0, 0, model_.width})}), model_.width,
                 model_.width);
  }

  std::string mlp(const std::string& x) {
    const int64_t hidden = 4 * model_.width;
    return dense("down", node("Gelu", "gelu", {dense("up", x, model_.width, hidden)}), hidden, model_.width);
  }

  /// The weights' variance keeps that of the values.
  std::string dense(const std::string& name, const std::string& x, int64_t from, int64_t to) {
    const float reach = std::sqrt(3 / static_cast<float>(from));
    const std::string product = node("MatMul", name, {x, weights(name + ".weight", {from, to}, 0, reach)});
    return node("Add", name + ".add", {product, weights(name + ".bias", {to}, 0, 0.1F)});
  }

  std::string transpose(const std::string& name, const std::string& x, const Extents& order) {
    std::string result = node("Transpose", name, {x});
    onnx::AttributeProto& attribute = *last_node().add_attribute();
    attribute.set_name("perm");
    attribute.set_type(onnx::AttributeProto::INTS);
    attribute.mutable_ints()->Add(order.begin(), order.end());
    return result;
  }

  std::string node(const std::string& type, const std::string& name, std::initializer_list<std::string> inputs) {
    onnx::NodeProto& made = *graph_.add_node();
    made.set_op_type(type);
    made.set_name(scope_ + name);
    for (const std::string& input : inputs) made.add_input(input);
    made.add_output(made.name());
    return made.name();
  }

  onnx::NodeProto& last_node() { return *graph_.mutable_node()->rbegin(); }

  onnx::TensorProto& initializer(const std::string& name, int type, const Extents& extents) {
    onnx::TensorProto& tensor = *graph_.add_initializer();
    tensor.set_name(scope_ + name);
    tensor.set_data_type(type);
    tensor.mutable_dims()->Add(extents.begin(), extents.end());
    return tensor;
  }

  std::string shape(const std::string& name, const Extents& extents) {
    onnx::TensorProto& tensor = initializer(name, onnx::TensorProto::INT64, {std::ssize(extents)});
    tensor.mutable_int64_data()->Add(extents.begin(), extents.end());
    return tensor.name();
  }

  /// Uniform within `reach` of `centre`. The standard's distributions would differ between libraries.
  std::string weights(const std::string& name, const Extents& extents, float centre, float reach) {
    onnx::TensorProto& tensor = initializer(name, element_type(), extents);
    const size_t size = model_.half ? sizeof(uint16_t) : sizeof(float);
    std::string& bytes = *tensor.mutable_raw_data();
    bytes.resize(std::accumulate(extents.begin(), extents.end(), size, std::multiplies<>()));
    for (size_t at = 0; at < bytes.size(); at += size) {
      const float value = centre + reach * (static_cast<float>(random_()) * 0x1p-31F - 1);
      const uint32_t bits = model_.half ? float_to_half(value) : std::bit_cast<uint32_t>(value);
      std::memcpy(&bytes[at], &bits, size);
    }
    return tensor.name();
  }

  std::string scalar(const std::string& name, float value) { return weights(name, {}, value, 0); }

  void declare(onnx::ValueInfoProto& value, const std::string& name) const {
    value.set_name(name);
    auto& type = *value.mutable_type()->mutable_tensor_type();
    type.set_elem_type(element_type());
    for (const int64_t extent : {model_.batch, model_.sequence, model_.width}) {
      type.mutable_shape()->add_dim()->set_dim_value(extent);
    }
  }

  [[nodiscard]] int element_type() const { return model_.half ? onnx::TensorProto::FLOAT16 : onnx::TensorProto::FLOAT; }

  const Transformer& model_;
  onnx::GraphProto& graph_;
  std::mt19937 random_;
  std::string scope_;
};

}  // namespace

Transformer::Transformer(const std::map<std::string, std::string>& values) {
  std::map<std::string, std::string> own = values;
  for (const Parameter& parameter : transformer_parameters) {
    parameter.check(own.emplace(parameter.name, parameter.fallback).first->second);
  }
  layers = std::stoll(own["layers"]);
  width = std::stoll(own["width"]);
  heads = std::stoll(own["heads"]);
  batch = std::stoll(own["batch"]);
  sequence = std::stoll(own["sequence"]);
  half = own["type"] == "f16";
  seed = std::stoll(own["seed"]);
  if (width % heads != 0) throw InputError("a width of {} does not divide between {} heads", width, heads);
  if (const int64_t bytes = weight_count() * (half ? 2 : 4); bytes > max_weight_bytes) {
    throw InputError("the transformer would have {} MiB of weights, and the limit is {} MiB", bytes >> 20,
                     max_weight_bytes >> 20);
  }
}

std::string Transformer::onnx() const {
  onnx::ModelProto model;
  model.set_ir_version(9);
  model.add_opset_import()->set_version(20);
  model.set_producer_name("ipusim");
  model.mutable_graph()->set_name("transformer");
  Builder(*this, *model.mutable_graph()).build();
  return model.SerializeAsString();
}

}  // namespace ipusim::generate
