#pragma once

// NumPy's .npy format. Both functions throw InputError, naming the file.

#include <filesystem>

#include "runtime/tensor/tensor.hpp"

namespace ipusim {

/// Takes either byte order, and Fortran order too.
HostTensor load_npy(const std::filesystem::path& path);
void save_npy(const HostTensor& tensor, const std::filesystem::path& path);

}  // namespace ipusim
