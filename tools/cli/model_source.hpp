#pragma once

#include "compiler/compile.hpp"
#include "compiler/onnx/model.hpp"
#include "runtime/model_session.hpp"
#include "tools/cli/target.hpp"

namespace ipusim::cli {

/// The model or executable that the options name, with the inputs that they give. Throws InputError.
class ModelSource {
 public:
  explicit ModelSource(const ModelOptions& options);

  [[nodiscard]] const NamedTensors& inputs() const { return inputs_; }
  /// The data folder's output_N.pb, by N.
  [[nodiscard]] std::map<size_t, HostTensor> expected_outputs() const;

  /// Compiles a model, showing progress. For fp8 it first runs the model on the target, to find the scales.
  [[nodiscard]] std::shared_ptr<const Executable> executable(const Target& target,
                                                             compiler::CompileOptions options = {}) const;

 private:
  [[nodiscard]] std::shared_ptr<const Executable> compiled(const compiler::Graph& graph, const Target& target,
                                                           compiler::CompileOptions options) const;
  [[nodiscard]] compiler::OperandRanges calibrated_ranges(const Target& target) const;
  [[nodiscard]] std::optional<DataType> input_type(const std::string& name) const;
  /// A data folder numbers only the required inputs.
  void read_inputs(const std::vector<std::string>& required, const std::vector<std::string>& optional);

  ModelOptions options_;
  std::optional<compiler::OnnxModel> model_;
  std::shared_ptr<const Executable> compiled_;
  NamedTensors inputs_;
  compiler::NamedShapes shapes_;
};

}  // namespace ipusim::cli
