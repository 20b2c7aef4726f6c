#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace ipusim::compiler {

using OnnxNodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using OnnxOpsets = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

/// A model as parsed, with an index of its own functions.
class ModelFile {
 public:
  /// Of functions and the bodies of If, Loop and Scan, together.
  static constexpr int max_nesting = 32;
  /// With functions expanded and loops unrolled.
  static constexpr int64_t max_nodes = 1 << 20;
  /// The versions of the standard operators that the rules were written for.
  static constexpr int64_t oldest_opset = 6;
  static constexpr int64_t newest_opset = 29;

  struct Function {
    const onnx::FunctionProto* proto;
    std::vector<onnx::AttributeProto> defaults;
  };

  /// Throws InputError if it is damaged, is beyond the limits above, or uses operators that have no rule.
  explicit ModelFile(const std::filesystem::path& path);
  /// The same for a model that is in memory. Messages call it by `path`.
  ModelFile(const std::filesystem::path& path, const std::string& content);
  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;

  [[nodiscard]] const onnx::ModelProto& proto() const { return proto_; }
  /// The versions of the standard operators that the model and its functions import.
  [[nodiscard]] std::set<int64_t> standard_opsets() const;
  /// The function that a node calls, or null.
  [[nodiscard]] const Function* function_of(const onnx::NodeProto& node) const;

 private:
  onnx::ModelProto proto_;
  /// By operator name and overload.
  std::map<std::pair<std::string, std::string>, Function> functions_;
};

/// With its domain before it, unless that is the standard one.
std::string operator_name(const onnx::NodeProto& node);

/// The version of the standard operators, or else `fallback`.
int64_t standard_opset(const OnnxOpsets& opsets, int64_t fallback);

/// Each node after those that make its inputs, and otherwise as in the file. The format asks for that order, but some
/// converters do not keep it. A cycle stays as it is, and shows as a missing input.
std::vector<const onnx::NodeProto*> in_order_of_use(const OnnxNodes& nodes);

}  // namespace ipusim::compiler
