#pragma once

/// @file
/// Random numbers from the tiles' generators. They follow from the seed (Engine::set_random_seed, 0 at first), the
/// replica, and the executable. Each run goes on from where the last one stopped.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Returns the variable that holds the next seed of the chip on which operations are being placed. The first call for a
/// chip declares it.
Variable random_state(Graph& graph);
/// Returns an int32 scalar that has a new value each time the program reaches this point, and advances `random_state`.
Tensor next_seed(Graph& graph);
/// Returns uniformly distributed int32 values.
Tensor random_bits(Graph& graph, const Shape& shape);
/// Returns floats that are uniformly distributed from `low` up to `high`. Throws InputError for any other type.
Tensor random_uniform(Graph& graph, const TensorType& type, double low = 0, double high = 1);
/// Returns normally distributed floats with this mean and standard deviation. Throws InputError for any other type.
Tensor random_normal(Graph& graph, const TensorType& type, double mean = 0, double deviation = 1);
/// Returns bools, each of which is true with the probability that the same element of `probability` gives.
Tensor bernoulli(Tensor probability);
/// Zeroes each element with the probability `ratio`, and scales up the others to keep the mean.
Tensor dropout(Tensor x, double ratio);

}  // namespace ipusim::compiler
