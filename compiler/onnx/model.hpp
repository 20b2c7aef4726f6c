#pragma once

#include <filesystem>
#include <map>

#include "compiler/graph/graph.hpp"
#include "compiler/onnx/precision.hpp"
#include "runtime/model_session.hpp"

namespace ipusim::compiler {

class ModelFile;

using NamedShapes = std::map<std::string, Shape, std::less<>>;

/// How a model is to be run; docs/networks.md has the details.
struct ImportOptions {
  Precision precision = Precision::as_stored;
  /// Products of float16 and of fp8 keep their partial sums in float16.
  bool half_partials = false;
  /// A run streams so many batches through a loop. Streams are prefetched, and the chips of a replica form a pipeline.
  uint32_t batches = 1;
  /// Inputs and outputs go through the I/O tiles that CompileOptions reserves.
  bool io_tiles = false;
  /// For fp8, the program only measures the operands that are not weights, and leaves them in float16.
  /// `measured_ranges`, in calibration.hpp, runs such a program.
  bool calibrating = false;
  /// For fp8, the result of that run, from which the scales follow.
  OperandRanges ranges;
  /// A weight whose file of external data does not exist is absent, which serves a timing-only run.
  bool absent_weights = false;
};

/// An input or an output, as the file declares it.
struct DeclaredValue {
  /// A number, the name of an extent that is left open, or nothing for an open one without a name.
  using Extent = std::optional<std::variant<int64_t, std::string>>;

  std::string name;
  /// A code of ONNX's TensorProto.DataType.
  int32_t element_type;
  std::vector<Extent> shape;
};

/// An ONNX file. Every function throws InputError, naming the file and the node at fault.
class OnnxModel {
 public:
  /// Refuses a file that is damaged, and lists all the operators in it that are not supported.
  explicit OnnxModel(const std::filesystem::path& path);
  /// The same for the content of a file that is in memory. Messages call it by `path`.
  OnnxModel(const std::filesystem::path& path, const std::string& content);

  /// In the model's order. Those that have an initializer are weights, and are left out.
  [[nodiscard]] std::vector<std::string> input_names() const;
  /// The inputs that have an initializer. That is only their default: one that `import_into` is given a shape or data
  /// for becomes an input like any other.
  [[nodiscard]] std::vector<std::string> optional_input_names() const;

  /// The element type that the file declares for an input. It has no value for an unknown name or type.
  [[nodiscard]] std::optional<DataType> input_type(std::string_view name) const;

  /// In the model's order. The inputs include those that have an initializer.
  [[nodiscard]] std::vector<DeclaredValue> declared_inputs() const;
  [[nodiscard]] std::vector<DeclaredValue> declared_outputs() const;

  /// What a user should be told of a model that is accepted: each version of the operators that the rules do not cover.
  [[nodiscard]] std::vector<std::string> warnings() const;

  /// Adds the program "main", with a stream for each input and output. `shapes` settles the extents that the model
  /// leaves open, and is for all of the graph's replicas together: they share axis 0.
  ///
  /// `data` settles extents too. An input whose value is needed when compiling, such as Reshape's shape, takes it from
  /// there and becomes a fixed stream. No other value in `data` is used.
  void import_into(Graph& graph, const NamedShapes& shapes, const NamedTensors& data = {}) const;
  void import_into(Graph& graph, const NamedShapes& shapes, const NamedTensors& data,
                   const ImportOptions& options) const;

 private:
  OnnxModel(std::shared_ptr<const ModelFile> file, std::filesystem::path path);

  std::filesystem::path path_;
  std::shared_ptr<const ModelFile> file_;
};

/// Reads a serialised TensorProto, such as the input_0.pb of ONNX's test data.
HostTensor load_onnx_tensor(const std::filesystem::path& path);
/// The name that such a file gives its tensor, which may be empty.
std::string onnx_tensor_name(const std::filesystem::path& path);

/// In alphabetical order.
std::vector<std::string_view> supported_onnx_operators();

/// The manual's table of them, in Markdown.
std::string onnx_operator_table();

}  // namespace ipusim::compiler
