#pragma once

// Loops and branches that run on the device. Their bodies may use any tensor made before them.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Takes the values carried by a loop and returns their successors, of the same types.
using LoopBody = std::function<Tensors(const Tensors&)>;

/// Runs `body` `count` times, which may be zero, and returns the last values.
Tensors repeat(Graph& graph, int64_t count, const Tensors& initial, const LoopBody& body);

/// The count is an int32 scalar, known at run time. A negative one counts as zero.
Tensors repeat(Tensor count, const Tensors& initial, const LoopBody& body);

/// `condition` gives a bool scalar, and is tested before each pass.
Tensors while_loop(Graph& graph, const Tensors& initial, const std::function<Tensor(const Tensors&)>& condition,
                   const LoopBody& body);

/// Runs one branch, by a bool scalar. Both must give the same types.
Tensors conditional(Tensor condition, const std::function<Tensors()>& if_true,
                    const std::function<Tensors()>& if_false);

/// As `repeat`, where passes overlap: each chip starts on its part of the next pass while the others finish theirs.
/// Values are those of the plain loop. A variable that the body assigns must be used in one stage only.
void pipeline(Graph& graph, int64_t count, const std::function<void()>& body);

struct Scanned {
  Tensors state;
  Tensors outputs;
};
/// A loop of `length` passes, at least one, whose outputs are stacked along a new axis 0. `step` is an int32 scalar.
/// Up to 16 passes are written out, and then it is known.
Scanned scan(Graph& graph, int64_t length, const Tensors& initial,
             const std::function<Scanned(Tensor step, const Tensors& state)>& body);

}  // namespace ipusim::compiler
