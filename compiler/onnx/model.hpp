#pragma once

/// @file
/// Reads ONNX models, and imports them into a graph.

#include <filesystem>
#include <map>

#include "compiler/graph/graph.hpp"
#include "compiler/onnx/precision.hpp"
#include "runtime/model_session.hpp"

namespace ipusim::compiler {

class ModelFile;

/// The shapes of a model's inputs, by name.
using NamedShapes = std::map<std::string, Shape, std::less<>>;

/// How a model is to be run; docs/networks.md has the details.
struct ImportOptions {
  /// The number format in which the model runs.
  Precision precision = Precision::as_stored;
  /// Products of float16 and of fp8 keep their partial sums in float16.
  bool half_partials = false;
  /// The number of batches that one run streams through a loop. Streams are then prefetched, and the chips of a replica
  /// form a pipeline.
  uint32_t batches = 1;
  /// Inputs and outputs go through the I/O tiles that CompileOptions reserves.
  bool io_tiles = false;
  /// For fp8, the program only measures the operands that are not weights, and leaves them in float16.
  /// `measured_ranges`, in calibration.hpp, runs such a program.
  bool calibrating = false;
  /// For fp8, the ranges that `measured_ranges` returned, from which the operands' scales are derived.
  OperandRanges ranges;
  /// Accepts a weight whose external data file is missing, as a HostTensor::absent. That is enough for a timing-only
  /// run.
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
  /// Reads and checks the file. Throws InputError if it is damaged or has unsupported operators, all of which the
  /// message lists.
  explicit OnnxModel(const std::filesystem::path& path);
  /// Reads a model from the bytes of its file. Messages call it by `path`.
  OnnxModel(const std::filesystem::path& path, const std::string& content);

  /// Returns the names of the required inputs, in the model's order. Inputs that have an initializer count as weights,
  /// and are left out.
  [[nodiscard]] std::vector<std::string> input_names() const;
  /// The inputs that have an initializer. That is only their default: one that `import_into` is given a shape or data
  /// for becomes an input like any other.
  [[nodiscard]] std::vector<std::string> optional_input_names() const;

  /// The element type that the file declares for an input. It has no value for an unknown name or type.
  [[nodiscard]] std::optional<DataType> input_type(std::string_view name) const;

  /// Returns the inputs in the model's order, including those that have an initializer.
  [[nodiscard]] std::vector<DeclaredValue> declared_inputs() const;
  /// Returns the outputs in the model's order.
  [[nodiscard]] std::vector<DeclaredValue> declared_outputs() const;

  /// Returns messages for the user about a model that was accepted: one for each operator set version that the
  /// importer's rules do not cover.
  [[nodiscard]] std::vector<std::string> warnings() const;

  /// Adds the program "main", with a stream for each input and output. `shapes` settles the extents that the model
  /// leaves open, and is for all of the graph's replicas together: they share axis 0.
  ///
  /// `data` settles extents too. An input whose value is needed when compiling, such as Reshape's shape, takes it from
  /// there and becomes a fixed stream. No other value in `data` is used.
  void import_into(Graph& graph, const NamedShapes& shapes, const NamedTensors& data = {}) const;
  /// Imports the model as the other overload does, with options for precision, batching and I/O.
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

/// Returns the names of the ONNX operators that can be imported, in alphabetical order.
std::vector<std::string_view> supported_onnx_operators();

/// Returns the manual's table of the supported operators, in Markdown.
std::string onnx_operator_table();

}  // namespace ipusim::compiler
