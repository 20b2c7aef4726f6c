#pragma once

// NumPy's .npy format. Both functions throw InputError, naming the file.

#include <filesystem>
#include <optional>

#include "runtime/tensor/tensor.hpp"

namespace ipusim {

/// Takes either byte order, and Fortran order too.
HostTensor load_npy(const std::filesystem::path& path);
/// NumPy stores most of ml_dtypes' formats as plain bytes, and records only their size. Those are taken as the
/// `expected` type if that is stored so. Otherwise elements of two bytes are bfloat16, and those of one byte are an
/// error.
HostTensor load_npy(const std::filesystem::path& path, std::optional<DataType> expected);
/// NumPy loads bfloat16, fp8 and int4 as plain bytes, which `view` then gives their type.
void save_npy(const HostTensor& tensor, const std::filesystem::path& path);

}  // namespace ipusim
