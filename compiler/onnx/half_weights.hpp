#pragma once

// Rounds the constants of a float32 model to float16.

#include "runtime/tensor/tensor.hpp"

namespace ipusim::compiler {

constexpr double largest_half = 65504;
/// Models use numbers of at least this magnitude in place of infinity.
constexpr double least_mask = 1e9;
/// The magnitude that a mask gets. It is half of the range, so that adding a score to it still gives a finite number.
constexpr double half_mask = 32768;

/// What becomes of the finite elements that float16 cannot hold.
enum class BeyondHalf {
  refused,  ///< They are an error.
  masks,    ///< Those of a mask saturate at `half_mask`, and others are an error.
  bounds,   ///< They are only compared with, and saturate at `largest_half`.
};

/// Takes float32. A single number that is not zero does not become zero, since it may guard a division. Throws
/// InputError, naming the element, for a value that is beyond the range and may not saturate.
HostTensor rounded_to_half(const HostTensor& tensor, BeyondHalf beyond);

/// Whether no finite element of a float32 tensor rounds to an infinity.
bool fits_half(const HostTensor& tensor);

}  // namespace ipusim::compiler
