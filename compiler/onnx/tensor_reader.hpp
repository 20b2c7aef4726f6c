#pragma once

#include <filesystem>
#include <map>

#include "runtime/tensor.hpp"

namespace onnx {
class TensorProto;
}

namespace ipusim::compiler {

/// Protocol Buffers' own limit.
constexpr size_t max_onnx_file_bytes = (size_t{1} << 31) - 1;

/// For a TensorProto.DataType. Throws InputError for one that has no counterpart.
DataType onnx_data_type(int64_t code);

/// Reads the tensors of one ONNX file, without copying their data where it can.
class TensorReader {
 public:
  /// `owner` keeps the file's messages alive. External data is looked for in `folder`.
  TensorReader(std::shared_ptr<const void> owner, std::filesystem::path folder)
      : owner_(std::move(owner)), folder_(std::move(folder)) {}

  HostTensor read(const onnx::TensorProto& tensor);

 private:
  Blob external_data(const onnx::TensorProto& tensor, size_t bytes);

  std::shared_ptr<const void> owner_;
  std::filesystem::path folder_;
  std::map<std::filesystem::path, Blob> files_;
};

}  // namespace ipusim::compiler
