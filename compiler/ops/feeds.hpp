#pragma once

/// @file
/// The device's ends of infeed and outfeed queues. After compiling, `connect` each queue to the engine.

#include "compiler/ops/control_flow.hpp"
#include "runtime/feeds/infeed_queue.hpp"
#include "runtime/feeds/outfeed_queue.hpp"

namespace ipusim::compiler {

/// Reads this replica's next element from an infeed queue.
Feed<Tensor> dequeue(Graph& graph, const InfeedQueue& queue);
/// Writes values to an outfeed queue. A graph has at most one such queue, and everything enqueued on it must have the
/// same members and types.
void enqueue(const OutfeedQueue& queue, const Feed<Tensor>& values);

/// Adds a loop that dequeues an element in each iteration. The element's members follow the carried values in the
/// body's arguments.
Tensors repeat(Graph& graph, int64_t count, const Tensors& initial, const InfeedQueue& queue, const LoopBody& body);
/// Adds a loop that dequeues an element in each iteration, and whose count is an int32 scalar computed at run time.
Tensors repeat(Tensor count, const Tensors& initial, const InfeedQueue& queue, const LoopBody& body);

/// Throws InputError if replicas use queues and never communicate, which is usually a forgotten all-reduce.
void check_replicas_communicate(const Module& module);

}  // namespace ipusim::compiler
