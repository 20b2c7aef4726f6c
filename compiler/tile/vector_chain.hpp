#pragma once

#include "compiler/tile/tile_program.hpp"
#include "spec/isa/vector.hpp"

namespace ipusim::compiler {

/// The code by which tile instructions know the elements of a tensor.
inline isa::ElementType element_type(DataType type) { return format_of(narrowed(type)).element; }
/// An integer type of so many bytes, which moves any element unchanged.
inline isa::ElementType bits_type(int64_t size) {
  return size == 4 ? isa::ElementType::i32 : size == 2 ? isa::ElementType::u16 : isa::ElementType::u8;
}

/// How workers share a block of rows and columns.
struct WorkerSplit {
  isa::SliceAxis axis;
  int64_t share;
  int64_t workers;

  /// Along one axis of `extent`, in shares of at least `least` that are a multiple of `granule`.
  static WorkerSplit along(const Machine& machine, isa::SliceAxis axis, int64_t extent, int64_t least, int64_t granule);
};

/// An operand of a vector operation: memory, or else an immediate.
struct VectorArgument {
  std::optional<Place> place;
  isa::ElementType type = isa::ElementType::i32;
  int64_t row_stride = 0;
  int16_t column_stride = 0;
  uint32_t bits = 0;
  /// Added to a source's address or value.
  std::optional<ReplicaWord> replica_word;

  static VectorArgument dense(Place place, isa::ElementType type, int64_t columns) { return {place, type, columns, 1}; }
  static VectorArgument immediate(uint32_t bits) { return {.bits = bits}; }
};

/// What stops a vector operation, and how the error names it.
struct Checks {
  /// Any of the isa::VectorFlag bits other than `stochastic`.
  uint8_t flags = 0;
  LabelId label = 0;

  void apply_to(isa::VectorOperation& operation) const {
    operation.flags = (operation.flags & isa::stochastic) | flags;
    operation.sources[isa::label_source].address = label;
  }
};

/// Appends an isa::VectorOperation to a vertex's state. `operation` has all but its operands. Returns its position.
size_t append_operation(Vertex& vertex, isa::VectorOperation operation, const VectorArgument& result,
                        std::span<const VectorArgument> sources);

/// Builds a `vector_chain` vertex: operations over one block, each worker taking its slice through all of them.
class VectorChain {
 public:
  VectorChain(const Machine& machine, TileId tile, int64_t rows, int64_t columns);

  void add(isa::VectorOp op, const VectorArgument& result, std::span<const VectorArgument> sources, Checks checks = {});
  Vertex finish() { return std::move(vertex_); }

 private:
  isa::VectorOperation block_{};
  Vertex vertex_;
};

}  // namespace ipusim::compiler
