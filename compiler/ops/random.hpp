#pragma once

// Random numbers from the tiles' generators. They follow from the seed (Engine::set_random_seed, 0 at first), the
// replica, and the executable. Each run goes on from where the last one stopped.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// The present chip's, which it declares at its first use.
Variable random_state(Graph& graph);
/// An int32 scalar that is another each time the program gets here.
Tensor next_seed(Graph& graph);
/// Uniform int32s.
Tensor random_bits(Graph& graph, const Shape& shape);
/// Floats from `low` up to `high`.
Tensor random_uniform(Graph& graph, const TensorType& type, double low = 0, double high = 1);
Tensor random_normal(Graph& graph, const TensorType& type, double mean = 0, double deviation = 1);
/// Bools that are true with these probabilities.
Tensor bernoulli(Tensor probability);
/// Zeroes each element with the probability `ratio`, and scales up the others to keep the mean.
Tensor dropout(Tensor x, double ratio);

}  // namespace ipusim::compiler
