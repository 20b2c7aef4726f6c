#pragma once

#include "runtime/tensor/tensor.hpp"

namespace ipusim {

/// Floats match within `absolute + relative * |expected|`. A NaN matches a NaN, and integers must be equal.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

struct Comparison {
  /// Empty if the tensors match.
  std::string mismatch;
  double largest_error = 0;
};

Comparison compare(const HostTensor& actual, const HostTensor& expected, Tolerance tolerance);

}  // namespace ipusim
