#pragma once

// Runs a formula over a box of any rank. The vector unit has two axes, so the supervisor loops over the others, and
// over pieces that are small enough for the intermediate values to need little memory.

#include <limits>

#include "compiler/tile/vector_chain.hpp"

namespace ipusim::compiler {

/// The vector operations that are done at each point of a box.
struct VectorFormula {
  struct Value {
    enum class Kind : uint8_t { array, step, immediate };
    Kind kind;
    /// The index of the array or the earlier step, or else the bits.
    uint32_t number;
  };
  struct Step {
    isa::VectorOp op;
    isa::ElementType type;
    boost::container::small_vector<Value, 3> sources;
    Checks checks;
  };

  std::vector<Step> steps;
  /// Narrow float results round stochastically.
  bool stochastic = false;
};

/// Elements in tile memory, one for each point of a box.
struct VectorArray {
  isa::ElementType type;
  /// In elements, for each axis of the box. Zero repeats an element.
  Shape strides;
  /// This input has the result's memory and strides.
  bool overwritten = false;
};

/// The quickest vertex for a formula over a box.
class VectorNest {
 public:
  /// The last of the arrays is the result, which the last step writes. If there is a `folded_axis`, the last step
  /// reduces its source along that.
  VectorNest(const Machine& machine, VectorFormula formula, Shape extents, std::vector<VectorArray> arrays,
             std::optional<size_t> folded_axis = {});

  /// From the supervisor's reading of the command to the end of the last worker. It is infinite, and there is no
  /// vertex, if the intermediate values along the whole of the folded axis do not fit in the scratch memory.
  [[nodiscard]] double cycles() const { return mapping_.cycles; }
  [[nodiscard]] int64_t scratch_bytes() const { return slot_offset(slot_sizes_.size()); }
  /// The most points whose intermediate values can be held at once.
  [[nodiscard]] int64_t capacity() const { return capacity_; }

  /// `places` has the start of each array. `scratch` is only used if there are `scratch_bytes`.
  [[nodiscard]] Vertex vertex(TileId tile, std::span<const Place> places, Place scratch) const;

 private:
  /// Where a step's source or result is: an array, a slot of the scratch memory, or the instruction itself.
  struct Operand {
    enum class Kind : uint8_t { array, slot, immediate };
    Kind kind;
    uint32_t number;
  };

  /// Which axes of the box the instructions take. The pieces are cut along the axis that the workers share.
  struct Mapping {
    size_t rows = 0;
    size_t columns = 0;
    isa::SliceAxis slice_axis = isa::SliceAxis::rows;
    int64_t piece = 1;
    double cycles = std::numeric_limits<double>::infinity();

    [[nodiscard]] size_t sliced() const { return slice_axis == isa::SliceAxis::rows ? rows : columns; }
    [[nodiscard]] size_t whole() const { return slice_axis == isa::SliceAxis::rows ? columns : rows; }
  };

  struct Loop {
    size_t axis;
    int64_t count;
    /// The positions along the axis that one iteration covers.
    int64_t step;
  };
  using Loops = boost::container::small_vector<Loop, 4>;

  void join_axes();
  void choose_slots();
  void consider(Mapping mapping);
  [[nodiscard]] Operand operand_of(VectorFormula::Value value) const;
  [[nodiscard]] isa::ElementType type_of(VectorFormula::Value value) const;
  [[nodiscard]] WorkerSplit split(const Mapping& mapping, int64_t extent) const;
  [[nodiscard]] Loops loops(const Mapping& mapping) const;
  [[nodiscard]] bool moves(Operand operand, const Loops& loops) const;
  [[nodiscard]] int64_t issues(const Mapping& mapping, int64_t extent) const;
  [[nodiscard]] int64_t slot_offset(size_t slot) const;
  [[nodiscard]] VectorArgument argument(VectorFormula::Value value, std::span<const Place> places, Place scratch) const;
  /// Appends the loops, given the byte position of each moving address and the array to which it points.
  void append_loops(Vertex& vertex, const Loops& loops, std::span<const std::pair<size_t, uint32_t>> moving) const;

  const Machine* machine_;
  VectorFormula formula_;
  /// The last two axes have extent 1. They stand in where an instruction has only one row or column.
  Shape extents_;
  std::vector<VectorArray> arrays_;
  std::optional<size_t> folded_axis_;
  /// Where each step writes.
  std::vector<Operand> targets_;
  /// The bytes of an element in each slot.
  std::vector<int64_t> slot_sizes_;
  int64_t capacity_ = isa::max_vector_elements;
  /// The columns in a worker's share are a multiple of this, which is what one issue takes of the widest elements.
  int64_t lanes_ = 1;
  Mapping mapping_;
};

/// About what a vertex of one operation costs, apart from that operation's issues.
double vector_launch_cycles(const Machine& machine);

}  // namespace ipusim::compiler
