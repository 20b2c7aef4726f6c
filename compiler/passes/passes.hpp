#pragma once

// The passes, in the order in which compile.cpp runs them.

#include "compiler/graph/graph.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::compiler {

/// Makes one module of a graph and its functions, without what only gradients need. With `outline`, a function that is
/// called from several places becomes one scope for each chip. Otherwise, and in a pipeline, each call is written out.
Module link_calls(const Graph& graph, bool outline);

/// Drops the nodes that no effect depends on, and numbers the rest afresh.
void remove_dead_nodes(Module& module);

/// Does equal operations once, and leaves out those that change no value.
void simplify(Module& module);

/// Has contractions and gathers read the codes of quantised tensors, and narrow weights in place of their conversions.
/// A scale that is the same for all the terms of a sum is applied to that sum.
void narrow_products(Module& module);

/// Replaces computations on constants by their values, unless that would take more memory than their inputs do.
/// Integer arithmetic that may pass beyond 32 bits is folded even then, since the device could not do it.
/// A result whose floats or truth values are all the same becomes a literal. Returns whether there was such a result.
bool fold_constants(Module& module);

/// Gives int64 constants the device's 32 bits. The limits of int64 become those of int32, unless arithmetic is done on
/// them. Throws InputError for any other value that does not fit.
void narrow_constants(Module& module);

/// Writes each Dequantize that is left as element-wise operations. Those of weights go just before their first user.
void expand_dequantization(Module& module);

/// Starts each program by seeding the generators, for stochastic rounding.
void seed_tiles(Module& module);

/// Assigns a variable directly after the scatter that updates it, so that later users read the variable itself.
void assign_early(Module& module);

/// Makes one group of the groups of a matmul that have the same weights, as the heads of grouped-query attention do.
void share_repeated_weights(Module& module);

/// Moves element-wise operations and reductions across reshapes and transposes, so that each has the very shape of the
/// product or other result that feeds it. An operation whose operands all repeat along an axis is done once for it.
void align_with_producers(Module& module);

/// Leaves out conversions between floats that the vector unit does as it loads and stores, which changes no bit. Also
/// makes a multiply-add of a product and a sum that end in a narrow float.
void mix_precisions(Module& module);

/// Makes one matmul of neighbouring ones that have the same input, weights that do not change, and like biases.
void merge_products(Module& module);

/// Works out small operands that depend only on weights, such as a batch norm's scale, at the start of their program.
void hoist_invariants(Module& module, const Machine& machine);

/// Does gathers, scatters and sorts in parts, one after another, so that each needs at most `tile_bytes` of a tile. It
/// also cuts them, and contractions, so that none has more than `weight_bytes` of constant weights.
void split_large_operations(Module& module, const Machine& machine, int64_t tile_bytes, int64_t weight_bytes);

/// Makes each slice of a weight that has more than `bytes` a weight of its own.
void cut_weights(Module& module, int64_t bytes);

/// Moves weights to remote buffers, and loads each just before it is used.
void stream_weights(Module& module);

/// Gives each of `chips` chips a stretch of the operations, with equal weights where memory is short and otherwise with
/// equal weights and work together. A chip has `memory` bytes. Later users of a weight go to the chip of its first.
void shard_over_chips(Module& module, int64_t memory, uint32_t chips);

/// Puts each computed table that a loop gathers a few rows from in a variable, just before the loop.
void hoist_tables(Module& module);

/// Gives a chip its own copy of each variable of another chip that it multiplies by or gathers from, if no program
/// assigns that variable.
void copy_shared_weights(Module& module);

/// Adds a ChipCopy wherever a value is used on another chip. Conditions reach all the chips that follow them.
void insert_copies(Module& module);

/// Rewrites each pipelined loop so that its stages, which ChipCopies divide, work on different passes at once.
void pipeline_loops(Module& module);

/// Sends the streams whose items the I/O tiles have no room for straight to the compute tiles, largest first. The host
/// link still prefetches them. Returns a sentence about each.
std::vector<std::string> limit_io_transfers(Module& module, const Machine& machine, uint32_t io_tiles);

/// Has the I/O tiles load the next pass's items, and store those of the pass before, while a loop's body computes.
void overlap_transfers(Module& module);

/// Joins element-wise operations whose intermediate values nothing else uses into one formula. If only a reduction
/// uses its result, the formula becomes that reduction's terms.
void fuse_elementwise(Module& module);

/// If memory is short, does each large product whose sums are rounded to a narrower type in slices, each together with
/// the element-wise operation that rounds it. Each level of `thrift` above 1 halves the slices.
void slice_wide_sums(Module& module, const Machine& machine, int thrift);

/// Brings together the independent transfers of each `merge_exchange` block, and has them share a sync.
void merge_exchanges(Module& module);

/// A module for each chip of a replica, in which ChipCopies are LinkTransfers.
std::vector<Module> partition(Module module);

/// Makes the repeated layers of one chip's module calls of one function, where that saves enough of the tiles' memory.
/// Unless memory is short, by its own estimate or as the caller says, the calls must also add hardly any cycles.
void share_layers(Module& module, const Machine& machine, bool short_of_memory);

}  // namespace ipusim::compiler
