#pragma once

/// @file
/// Rows of remote buffers. `offsets` is an int32 scalar for one row, which is 0 if it is left out, or a vector of k
/// for a tensor of k rows. Without a buffer, an operation uses the graph's default one for the row's type.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Stores rows in a remote buffer. If an offset is repeated, the last row for it is kept.
void remote_store(Tensor value, Tensor offsets = {}, std::optional<RemoteBuffer> buffer = {});
/// Loads rows of a remote buffer. The result has the type of `like`, whose value is not used.
Tensor remote_load(Tensor like, Tensor offsets = {}, std::optional<RemoteBuffer> buffer = {});
/// Loads rows of a remote buffer whose row type has been declared, or set by an earlier use.
Tensor remote_load(RemoteBuffer buffer, Tensor offsets = {});

}  // namespace ipusim::compiler
