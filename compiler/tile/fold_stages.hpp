#pragma once

// Reduces a box on one tile, along whole axes or in sliding windows. An instruction folds one axis, so a box may take
// several stages, with partial results between them.

#include "compiler/tile/vector_nest.hpp"

namespace ipusim::compiler {

/// An axis of a box, along which each of `positions` results folds `kernel` elements. An axis that is kept has a kernel
/// of 1, and one that is folded whole has one position.
struct FoldAxis {
  int64_t positions = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;

  [[nodiscard]] int64_t extent() const { return (positions - 1) * stride + (kernel - 1) * dilation + 1; }
};

/// A reduction of one box.
struct FoldProblem {
  std::vector<FoldAxis> axes;
  /// The axes in the order in which partial results are stored, outermost first.
  Shape order;
  /// Their strides go from element to element of the box.
  std::vector<VectorArray> inputs;
  /// What is folded: the last step's value, or the only input if there are no steps.
  VectorFormula terms;
  isa::VectorOp op;
  Checks checks;
  /// Its strides go from position to position.
  VectorArray result;
};

/// The quickest vertices for a reduction, which a tile runs in order.
class FoldStages {
 public:
  /// It keeps within `memory` bytes of scratch if it can.
  FoldStages(const Machine& machine, const FoldProblem& problem, int64_t memory);

  [[nodiscard]] double cycles() const { return stages_.cycles; }
  /// For intermediate values and partial results.
  [[nodiscard]] int64_t scratch_bytes() const { return stages_.bytes(); }

  /// `places` has the start of each input, then of the result, and then of the scratch memory.
  void add_vertices(TileId tile, std::span<const Place> places, std::vector<Vertex>& vertices) const;

  /// A distance in bytes from one of those places.
  struct Start {
    size_t place;
    int64_t offset = 0;
  };
  struct Stage {
    VectorNest nest;
    /// One for each of its arrays.
    std::vector<Start> starts;
  };
  struct Stages {
    std::vector<Stage> list;
    double cycles = 0;
    /// The partial results come first in the scratch memory, and the intermediate values of a stage after them.
    int64_t partial_bytes = 0;

    [[nodiscard]] int64_t bytes() const;
  };

 private:
  Stages stages_;
};

}  // namespace ipusim::compiler
