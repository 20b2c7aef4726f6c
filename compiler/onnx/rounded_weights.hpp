#pragma once

// Rounds the constants of a float32 model to a float of 16 bits.

#include "runtime/tensor/tensor.hpp"

namespace ipusim::compiler {

/// Models use numbers of at least this magnitude in place of infinity.
constexpr double least_mask = 1e9;

/// The magnitude that a mask gets if it is beyond a type. It is half of the range, so that adding a score to it still
/// gives a finite number.
constexpr double saturated_mask(DataType type) { return power_of_two(format_of(type).max_exponent()); }

/// What becomes of the finite elements that the type cannot hold.
enum class BeyondRange {
  refused,  ///< They are an error.
  masks,    ///< Those of a mask become `saturated_mask`, and others are an error.
  bounds,   ///< They are only compared with, and saturate at the largest value.
};

/// Takes float32. A single number that is not zero does not become zero, since it may guard a division. Throws
/// InputError, naming the element, for a value that is beyond the range and may not saturate.
HostTensor rounded_weights(const HostTensor& tensor, DataType type, BeyondRange beyond);

/// Whether no finite element of a float32 tensor rounds to an infinity.
bool fits_in(const HostTensor& tensor, DataType type);

}  // namespace ipusim::compiler
