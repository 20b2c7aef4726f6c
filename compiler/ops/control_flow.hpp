#pragma once

/// @file
/// Loops and branches that run on the device. Their bodies may use any tensor made before them.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Takes the values carried by a loop and returns their successors, of the same types.
using LoopBody = std::function<Tensors(const Tensors&)>;

/// Adds a loop of `count` iterations, which may be zero, and returns the carried values after the last. `body` is
/// called once, to add the loop's operations.
Tensors repeat(Graph& graph, int64_t count, const Tensors& initial, const LoopBody& body);

/// Adds a loop whose count is an int32 scalar that is computed at run time. A negative count means zero.
Tensors repeat(Tensor count, const Tensors& initial, const LoopBody& body);

/// Adds a loop that runs while `condition` gives true, and returns the last carried values. The condition is a bool
/// scalar, and is tested before each iteration.
Tensors while_loop(Graph& graph, const Tensors& initial, const std::function<Tensor(const Tensors&)>& condition,
                   const LoopBody& body);

/// Adds a branch on a bool scalar, and returns the results of the side that runs. Both sides must give the same types.
Tensors conditional(Tensor condition, const std::function<Tensors()>& if_true,
                    const std::function<Tensors()>& if_false);

/// Adds a loop whose iterations overlap: each chip starts on its stage of the next iteration while the others finish
/// theirs. The values are those of a plain `repeat`. A variable that the body assigns must be used in one stage only.
void pipeline(Graph& graph, int64_t count, const std::function<void()>& body);

/// The carried state and the outputs of a `scan`, or of one of its iterations.
struct Scanned {
  Tensors state;
  Tensors outputs;
};
/// Adds a loop of `length` iterations, at least one, whose outputs are stacked along a new axis 0. `step` is the
/// iteration's number, an int32 scalar. A loop of up to 16 iterations is unrolled, and `step` is then a constant.
Scanned scan(Graph& graph, int64_t length, const Tensors& initial,
             const std::function<Scanned(Tensor step, const Tensors& state)>& body);

}  // namespace ipusim::compiler
