#pragma once

#include <filesystem>
#include <map>

#include "compiler/graph/graph.hpp"

namespace onnx {
class ModelProto;
}

namespace ipusim::compiler {

using NamedShapes = std::map<std::string, Shape, std::less<>>;

/// An ONNX file. Every function throws InputError, naming the file and the node at fault.
class OnnxModel {
 public:
  /// Refuses a file that is damaged, and lists all the operators in it that are not supported.
  explicit OnnxModel(const std::filesystem::path& path);

  /// In the model's order. Those that have an initializer are weights, and are left out.
  [[nodiscard]] std::vector<std::string> input_names() const;

  /// Adds the program "main", with a stream for each input and output. `shapes` settles the extents that the model
  /// leaves open, and is for all of the graph's replicas together: they share axis 0.
  void import_into(Graph& graph, const NamedShapes& shapes) const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<const onnx::ModelProto> proto_;
};

/// Reads a serialised TensorProto, such as the input_0.pb of ONNX's test data.
HostTensor load_onnx_tensor(const std::filesystem::path& path);

/// In alphabetical order.
std::vector<std::string_view> supported_onnx_operators();

}  // namespace ipusim::compiler
