#include "tools/generate/onnx_builder.hpp"

#include <onnx/onnx_pb.h>

#include <cstring>
#include <numeric>

#include "spec/half.hpp"
#include "support/error.hpp"

namespace ipusim::generate {
namespace {

void declare(onnx::ValueInfoProto& value, const std::string& name, Element element, const Extents& extents) {
  value.set_name(name);
  auto& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(element));
  for (const int64_t extent : extents) type.mutable_shape()->add_dim()->set_dim_value(extent);
}

template <typename Draw>
void fill_with(std::string& bytes, size_t count, Draw draw) {
  bytes.resize(count * sizeof(draw()));
  char* const data = bytes.data();
  for (size_t i = 0; i < count; ++i) {
    const auto value = draw();
    std::memcpy(data + i * sizeof(value), &value, sizeof(value));
  }
}

}  // namespace

OnnxBuilder::OnnxBuilder(const std::string& name, int64_t opset, Element floats, std::optional<uint32_t> seed)
    : model_(std::make_unique<onnx::ModelProto>()),
      floats_(floats),
      random_(seed.value_or(0)),
      has_values_(seed.has_value()) {
  model_->set_ir_version(9);
  model_->add_opset_import()->set_version(opset);
  model_->set_producer_name("ipusim");
  model_->mutable_graph()->set_name(name);
}

OnnxBuilder::~OnnxBuilder() = default;

std::string OnnxBuilder::input(const std::string& name, Element type, const Extents& extents) {
  declare(*model_->mutable_graph()->add_input(), name, type, extents);
  inputs_.emplace_back(name, extents);
  return name;
}

void OnnxBuilder::output(const std::string& name, const Extents& extents) {
  last_node().set_output(0, name);
  declare(*model_->mutable_graph()->add_output(), name, floats_, extents);
}

std::string OnnxBuilder::node(const std::string& type, const std::string& name, const std::vector<std::string>& inputs,
                              const std::vector<Attribute>& attributes) {
  onnx::NodeProto& made = *model_->mutable_graph()->add_node();
  made.set_op_type(type);
  made.set_name(scope_ + name);
  for (const std::string& input : inputs) made.add_input(input);
  made.add_output(made.name());
  for (const Attribute& given : attributes) {
    onnx::AttributeProto& attribute = *made.add_attribute();
    attribute.set_name(given.name);
    attribute.set_type(given.list ? onnx::AttributeProto::INTS : onnx::AttributeProto::INT);
    if (given.list) {
      attribute.mutable_ints()->Add(given.values.begin(), given.values.end());
    } else {
      attribute.set_i(given.values.at(0));
    }
  }
  return made.name();
}

std::string OnnxBuilder::further_result(const std::string& name) {
  last_node().add_output(scope_ + name);
  return scope_ + name;
}

void OnnxBuilder::set_real(const std::string& attribute, float value) {
  onnx::AttributeProto& made = *last_node().add_attribute();
  made.set_name(attribute);
  made.set_type(onnx::AttributeProto::FLOAT);
  made.set_f(value);
}

std::string OnnxBuilder::integers(const std::string& name, const Extents& values) {
  return integers(name, values, {std::ssize(values)});
}

std::string OnnxBuilder::integers(const std::string& name, const Extents& values, const Extents& extents) {
  onnx::TensorProto& tensor = initializer(name, Element::int64, extents);
  tensor.mutable_int64_data()->Add(values.begin(), values.end());
  return tensor.name();
}

std::string OnnxBuilder::weights(const std::string& name, const Extents& extents, float centre, float reach) {
  const bool half = floats_ == Element::float16;
  // The product of four extents may be beyond int64.
  const double count = std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies<double>());
  const int64_t limit = has_values_ ? max_weight_bytes : max_absent_bytes;
  if ((static_cast<double>(weights_) + count) * (half ? 2 : 4) > static_cast<double>(limit)) {
    throw InputError("with '{}{}' the model would have more than the limit of {} MiB of weights{}", scope_, name,
                     limit >> 20, has_values_ ? "; one for timing-only runs, with --no-weights, may have more" : "");
  }
  if (!extents.empty()) weights_ += static_cast<int64_t>(count);
  onnx::TensorProto& tensor = initializer(name, floats_, extents);
  if (!has_values_ && !extents.empty()) {
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    onnx::StringStringEntryProto& location = *tensor.add_external_data();
    location.set_key("location");
    location.set_value("weights-that-were-not-generated");
    return tensor.name();
  }
  const auto draw = [&] {
    return centre + reach * (static_cast<float>(static_cast<uint32_t>(random_())) * 0x1p-31F - 1);
  };
  if (half) {
    fill_with(*tensor.mutable_raw_data(), static_cast<size_t>(count), [&] { return float_to_half(draw()); });
  } else {
    fill_with(*tensor.mutable_raw_data(), static_cast<size_t>(count), draw);
  }
  return tensor.name();
}

Model OnnxBuilder::finish() { return {model_->SerializeAsString(), weights_, inputs_}; }

onnx::NodeProto& OnnxBuilder::last_node() { return *model_->mutable_graph()->mutable_node()->rbegin(); }

onnx::TensorProto& OnnxBuilder::initializer(const std::string& name, Element type, const Extents& extents) {
  onnx::TensorProto& tensor = *model_->mutable_graph()->add_initializer();
  tensor.set_name(scope_ + name);
  tensor.set_data_type(static_cast<int>(type));
  tensor.mutable_dims()->Add(extents.begin(), extents.end());
  return tensor;
}

}  // namespace ipusim::generate
