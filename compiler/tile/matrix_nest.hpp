#pragma once

#include "compiler/graph/primitives.hpp"
#include "compiler/tile/vector_chain.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {

/// What the matrix unit multiplies its products by.
struct MatrixScaling {
  /// All of them, by 2 to this power.
  int32_t exponent = 0;
  /// If it is set, each weight has a scale of this type, which so many channels share. With 0, all of a box's do.
  std::optional<isa::ElementType> scale_type;
  int64_t scale_channels = 0;
};

/// A contraction's work is a box with the axes [channels, groups, batch, positions..., features].
struct ContractionShape {
  static constexpr size_t channel_axis = 0, group_axis = 1, batch_axis = 2, first_position_axis = 3;

  /// The formats of the operands and of the sums.
  isa::MatrixForm form;
  Shape kernel;
  Shape strides;
  Shape dilations;
  MatrixScaling scaling;

  /// How much of the input's spatial axis `i` is under so many positions.
  [[nodiscard]] int64_t reach(size_t i, int64_t positions) const {
    return (positions - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1;
  }
  /// The box of the input, [groups, batch, space..., channels], that a box of work reads.
  [[nodiscard]] Shape input_box(const Shape& work) const;
  /// For each axis of the work, the multiple at which a cut leaves no block of weights partly empty. It is never more
  /// than the axis's extent. Rows have 1, because the workers share them as a whole and not along one axis.
  [[nodiscard]] Shape granules(const Machine& machine, const Shape& whole_work) const;
};

/// How one tile does a box of a contraction on dense operands: a matrix operation, by the quicker of the methods
/// `blocked` and `few_channels`. A window of more than two axes may also need loops round it.
class MatrixNest {
 public:
  MatrixNest(const Machine& machine, const ContractionShape& shape, const Shape& work);

  /// The vertex's cycles, for the planner.
  [[nodiscard]] int64_t cycles() const { return cycles_; }
  /// With `accumulate`, the vertex adds to what the result holds. `scales` is used only if the weights have any.
  [[nodiscard]] Vertex vertex(TileId tile, Place input, Place weights, Place result, bool accumulate = false,
                              Place scales = {}) const;

 private:
  abi::MatrixNest state_{};
  isa::MatrixExtension extension_{};
  isa::WeightScales scales_{};
  /// The innermost comes first.
  boost::container::small_vector<abi::MatrixLoop, 3> loops_;
  int64_t cycles_ = 0;
};

}  // namespace ipusim::compiler
