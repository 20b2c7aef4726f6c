#pragma once

/// @file
/// Reads and writes NumPy's .npy format. The functions throw InputError, naming the file.

#include <filesystem>
#include <optional>

#include "runtime/tensor/tensor.hpp"

namespace ipusim {

/// Reads a file in either byte order, and in C or Fortran order.
HostTensor load_npy(const std::filesystem::path& path);
/// Reads a file that may hold one of ml_dtypes' formats, most of which NumPy records only as plain bytes of some size.
/// Such elements get the `expected` type if that type is stored so. Otherwise elements of two bytes are bfloat16, and
/// those of one byte are an error.
HostTensor load_npy(const std::filesystem::path& path, std::optional<DataType> expected);
/// Writes a file. NumPy loads bfloat16, fp8 and int4 as plain bytes, to which its `view` method can give their type.
void save_npy(const HostTensor& tensor, const std::filesystem::path& path);

}  // namespace ipusim
