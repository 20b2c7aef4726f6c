#pragma once

#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

namespace onnx {
class ModelProto;
class NodeProto;
class TensorProto;
}  // namespace onnx

namespace ipusim::generate {

using Extents = std::vector<int64_t>;

/// The element types of generated models, with ONNX's codes.
enum class Element : uint8_t { float32 = 1, int64 = 7, float16 = 10 };

/// A generated ONNX file.
struct Model {
  std::string content;
  /// How many numbers its weights have. Scalars and shapes are not counted.
  int64_t weights = 0;
  std::vector<std::pair<std::string, Extents>> inputs;
};

/// Writes an ONNX graph. Values are named after the nodes that make them, and nodes after their place in the model.
class OnnxBuilder {
 public:
  /// Protobuf holds 2 GiB, and the rest of the model needs some of that.
  static constexpr int64_t max_weight_bytes = int64_t{2000} << 20;
  /// Without values, there may be a few times what the largest system holds.
  static constexpr int64_t max_absent_bytes = int64_t{1} << 42;

  /// A whole number, or a list of them.
  struct Attribute {
    std::string name;
    Extents values;
    bool list = true;

    static Attribute number(std::string called, int64_t value) { return {std::move(called), {value}, false}; }
  };

  /// Weights and arithmetic have the type `floats`, and the weights' values depend only on `seed`. Without one, they
  /// are external data in a file that is never written.
  OnnxBuilder(const std::string& name, int64_t opset, Element floats, std::optional<uint32_t> seed);
  OnnxBuilder(const OnnxBuilder&) = delete;
  OnnxBuilder& operator=(const OnnxBuilder&) = delete;
  ~OnnxBuilder();

  [[nodiscard]] Element floats() const { return floats_; }
  /// Sets the prefix of the names that are made from now on.
  void set_scope(std::string scope) { scope_ = std::move(scope); }

  std::string input(const std::string& name, Element type, const Extents& extents);
  /// Makes the result of the latest node an output of the model.
  void output(const std::string& name, const Extents& extents);

  std::string node(const std::string& type, const std::string& name, const std::vector<std::string>& inputs,
                   const std::vector<Attribute>& attributes = {});
  /// Gives the latest node a further result.
  std::string further_result(const std::string& name);
  /// Gives the latest node an attribute that is a float.
  void set_real(const std::string& attribute, float value);

  /// A constant list of int64.
  std::string integers(const std::string& name, const Extents& values);
  /// A constant int64 with the shape `extents`.
  std::string integers(const std::string& name, const Extents& values, const Extents& extents);
  std::string scalar(const std::string& name, float value) { return weights(name, {}, value, 0); }
  /// Uniform within `reach` of `centre`. Throws InputError if the model's weights would pass `max_weight_bytes`.
  std::string weights(const std::string& name, const Extents& extents, float centre, float reach);

  Model finish();

 private:
  onnx::NodeProto& last_node();
  onnx::TensorProto& initializer(const std::string& name, Element type, const Extents& extents);

  std::unique_ptr<onnx::ModelProto> model_;
  Element floats_;
  /// The standard's distributions would differ between libraries, so only the engine is used.
  std::mt19937 random_;
  bool has_values_;
  std::string scope_;
  std::vector<std::pair<std::string, Extents>> inputs_;
  int64_t weights_ = 0;
};

}  // namespace ipusim::generate
