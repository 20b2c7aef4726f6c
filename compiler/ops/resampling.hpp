#pragma once

/// @file
/// Interpolation between a tensor's elements, for resizing and grid sampling. Element i of an axis is at the coordinate
/// i.

#include <vector>

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// An interpolation kernel, and how it treats the borders.
struct Filter {
  /// The interpolation method. `nearest` rounds halves to even.
  enum class Kind { nearest, linear, cubic };
  /// What lies beyond the ends.
  enum class Border {
    edge,
    zeros,
    excluded,   ///< Nothing: the other weights grow to make up for it. Only for `resample`.
    reflected,  ///< Mirrored about the end elements. Only for `sample_terms`.
    symmetric,  ///< Mirrored about their outer edges. Only for `sample_terms`.
  };
  Kind kind = Kind::linear;
  Border border = Border::edge;
  /// The parameter of Keys' cubic.
  double cubic = -0.75;
};

/// Replaces an axis by its values at known coordinates. A `width` above 1 widens the filter, against aliasing.
/// Only `nearest` takes other types than floats.
Tensor resample(Tensor x, int64_t axis, const std::vector<double>& coordinates, const Filter& filter, double width = 1);

/// Samples float32 [images, channels, space...] at run-time points. `images` holds the int32 image of each point, and
/// `coordinates` a tensor for each spatial axis; they broadcast together. The result is [terms, points..., channels]:
/// each neighbour times its weight, so that the samples are its sums over axis 0.
Tensor sample_terms(Tensor x, Tensor images, const Tensors& coordinates, const Filter& filter);

}  // namespace ipusim::compiler
