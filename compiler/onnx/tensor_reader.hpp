#pragma once

#include <filesystem>
#include <map>

#include "runtime/tensor/tensor.hpp"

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
  /// `owner` keeps the file's messages alive. External data is looked for in `folder`, and links may not lead out of
  /// it.
  TensorReader(std::shared_ptr<const void> owner, std::filesystem::path folder)
      : owner_(std::move(owner)), folder_(std::move(folder)), real_folder_(folder_) {}

  /// For the file at `path`. If that is a link, its external data may also be a link into the folder of its target,
  /// which is how Hugging Face's cache keeps a model.
  static TensorReader for_file(std::shared_ptr<const void> owner, const std::filesystem::path& path);

  /// From now on, a tensor whose file of external data does not exist is read as absent.
  void allow_absent_data() { allows_absent_data_ = true; }

  /// The elements of a UINT4 tensor become uint8.
  HostTensor read(const onnx::TensorProto& tensor);

 private:
  [[nodiscard]] Blob read_external_file(const std::filesystem::path& location) const;
  /// Throws InputError unless that is inside the model's folder.
  static std::filesystem::path location_of(const onnx::TensorProto& tensor);
  Blob external_data(const onnx::TensorProto& tensor, size_t bytes);

  std::shared_ptr<const void> owner_;
  std::filesystem::path folder_;
  /// Where the ONNX file is once links are followed.
  std::filesystem::path real_folder_;
  std::map<std::filesystem::path, Blob> files_;
  bool allows_absent_data_ = false;
};

}  // namespace ipusim::compiler
