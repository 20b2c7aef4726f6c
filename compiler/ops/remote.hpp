#pragma once

// Rows of remote buffers. `offsets` is an int32 scalar for one row, which is 0 if it is left out, or a vector of k
// for a tensor of k rows. Without a buffer, an operation uses the graph's default one for the row's type.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Of repeated offsets, the last one's row stays.
void remote_store(Tensor value, Tensor offsets = {}, std::optional<RemoteBuffer> buffer = {});
/// The result has the type of `like`, whose value is not used.
Tensor remote_load(Tensor like, Tensor offsets = {}, std::optional<RemoteBuffer> buffer = {});
/// For a buffer whose type is settled.
Tensor remote_load(RemoteBuffer buffer, Tensor offsets = {});

}  // namespace ipusim::compiler
