#pragma once

// Chooses how one round of a reduction is cut between the tiles: where the data lies, or in boxes that are fetched.

#include "compiler/plan/planning.hpp"
#include "compiler/tile/vector_nest.hpp"

namespace ipusim::compiler {

/// What later nodes do with the tensor that a reduction reads, as the rest of a softmax or a norm does.
struct FoldSequel {
  /// The instructions of the element-wise operations on it and on their results.
  int64_t steps = 0;
  /// The further reductions of those along the same axes.
  int64_t folds = 0;
  /// They can use the boxes that this reduction fetches.
  bool may_keep_input = false;
};

/// One round of a reduction.
struct FoldRound {
  /// The shape of what is folded, and the form without its scratch.
  Shape shape;
  FoldForm form;
  /// With the axes of each window joined.
  std::vector<View> operands;
  VectorFormula terms;
  isa::VectorOp op;
  /// The type of its results.
  DataType type;
  /// An integer that overflows stops the run. Only the total has to fit, so partial results are avoided.
  bool checked = false;
  FoldSequel sequel;
};

struct FoldChoice {
  Layout work;
  int64_t scratch_bytes;
  /// Later nodes should read the first operand's boxes in place of the tensor.
  bool keeps_input;
};

/// If the work is cut along a folded axis, its cells give partial results, and there are fewer of those than elements.
FoldChoice choose_fold(const Planning& planning, const FoldRound& round);

}  // namespace ipusim::compiler
