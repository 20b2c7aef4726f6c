#pragma once

#include "compiler/graph/primitives.hpp"
#include "compiler/tile/vector_chain.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {

/// A contraction's work is a box with the axes [channels, groups, batch, positions..., features].
struct ContractionShape {
  static constexpr size_t channel_axis = 0, group_axis = 1, batch_axis = 2, first_position_axis = 3;

  /// The formats of the operands and of the sums.
  isa::MatrixForm form;
  Shape kernel;
  Shape strides;
  Shape dilations;

  /// How much of the input's spatial axis `i` is under so many positions.
  [[nodiscard]] int64_t reach(size_t i, int64_t positions) const {
    return (positions - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1;
  }
  /// The box of the input, [groups, batch, space..., channels], that a box of work reads.
  [[nodiscard]] Shape input_box(const Shape& work) const;
};

/// How one tile does a box of a contraction on dense operands: a matrix operation inside loops.
class MatrixNest {
 public:
  MatrixNest(const Machine& machine, const ContractionShape& shape, const Shape& work);

  /// An estimate of the vertex's cycles, for the planner.
  [[nodiscard]] int64_t cycles() const { return cycles_; }
  [[nodiscard]] Vertex vertex(TileId tile, Place input, Place weights, Place result) const;

 private:
  void split_between_workers(const Machine& machine);

  isa::MatrixOperation operation_{};
  boost::container::small_vector<abi::MatrixLoop, 5> loops_;
  WorkerSplit split_{};
  int64_t cycles_ = 0;
};

}  // namespace ipusim::compiler
