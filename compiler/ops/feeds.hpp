#pragma once

// The device's ends of infeed and outfeed queues. After compiling, `connect` each queue to the engine.

#include "compiler/ops/control_flow.hpp"
#include "runtime/feeds/infeed_queue.hpp"
#include "runtime/feeds/outfeed_queue.hpp"

namespace ipusim::compiler {

/// This replica's next element.
Feed<Tensor> dequeue(Graph& graph, const InfeedQueue& queue);
/// A graph has at most one outfeed queue, and everything enqueued on it has the same members and types.
void enqueue(const OutfeedQueue& queue, const Feed<Tensor>& values);

/// Loops that dequeue an element for each pass. Its members follow the carried values in the body's arguments.
Tensors repeat(Graph& graph, int64_t count, const Tensors& initial, const InfeedQueue& queue, const LoopBody& body);
Tensors repeat(Tensor count, const Tensors& initial, const InfeedQueue& queue, const LoopBody& body);

/// Throws InputError if replicas use queues and never communicate, which is usually a forgotten all-reduce.
void check_replicas_communicate(const Module& module);

}  // namespace ipusim::compiler
