#pragma once

// How one tile gathers or scatters, with the firmware's `gather_rows` and `indexed_rows` vertices.

#include <array>

#include "compiler/graph/strides.hpp"
#include "compiler/tile/vector_chain.hpp"
#include "spec/machine/machine.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {

/// The axes of a gather or a scatter. Its *list* is the gather's result or the scatter's updates: a tensor like the
/// table, with a row for each lookup.
struct IndexedShape {
  IndexedShape(const TensorType& table_type, const Shape& indices, size_t indexed_axis);

  Shape table;
  int64_t element_size;
  size_t axis;
  int64_t lookups;
  /// The axes along which each position has its own indices, and the remaining axes other than `axis`.
  Shape group_axes;
  Shape column_axes;
  /// The order in which a tile stores the axes of its part of the list, outermost first.
  Shape list_order;

  [[nodiscard]] int64_t rows() const { return table[axis]; }
};

/// A tile's box of the table and of the list, as the vertex's loops. A row is a matrix of `outer` by `inner` elements.
struct RowLoops {
  /// The steps are in elements.
  struct Loop {
    int64_t count = 1;
    int64_t table_step = 0;
    int64_t list_step = 0;
  };

  Loop groups, outer, inner;
  Loop rows, lookups;

  /// Gives nothing if a box whose axes are stored in this order needs more loops than the vertex has.
  static std::optional<RowLoops> of(const IndexedShape& shape, const Shape& table_box, const Shape& table_order,
                                    int64_t lookups);
};

/// One tile's part of a gather or scatter, with the quickest way to share it between the workers.
class IndexedRows {
 public:
  enum class Direction : uint8_t { gather, scatter };

  IndexedRows(const Machine& machine, const IndexedShape& shape, const RowLoops& loops, Direction direction);

  /// An estimate. That of a scatter is for indices that are spread evenly over the table.
  [[nodiscard]] double cycles() const { return sharing_.cycles + finding_cycles_; }
  /// The scratch memory that it needs, for the links between the lookups that name the tile's own rows.
  [[nodiscard]] int64_t link_bytes() const { return finding_cycles_ > 0 ? 4 * loops_.lookups.count : 0; }

  struct Arguments {
    Place table, indices, list;
    /// The first row of the table that the tile holds.
    int64_t first_row;
    bool wraps;
    /// It names the operation if an index is out of range.
    LabelId label;
    /// What is done with each row. A scatter's has the update as source 0, and the table's row as source 1. A gather's
    /// has the table's row, and then a mask that says whether the tile holds the row that was asked for.
    isa::VectorOp op;
    isa::ElementType type;
    Checks checks;
    /// It must be given if `link_bytes` is not 0.
    std::optional<Place> links;
  };
  void append_to(std::vector<Vertex>& vertices, TileId tile, const Arguments& arguments) const;

 private:
  struct Sharing {
    abi::IndexedRows::Range range;
    int64_t share;
    int64_t workers;
    double cycles;
    /// There is one index, and one worker runs the shorter vertex `gather_row` or `indexed_row`.
    bool single = false;
  };

  [[nodiscard]] std::array<int64_t, abi::IndexedRows::range_count> extents() const;
  /// The quickest, if each worker that does not share out the lookups reads so many of each group's.
  [[nodiscard]] Sharing best_sharing(const Machine& machine, double lookups_read) const;
  [[nodiscard]] Vertex vertex(TileId tile, const Arguments& arguments, const Sharing& sharing,
                              abi::IndexedRows::Linking linking) const;

  RowLoops loops_;
  Direction direction_;
  int64_t table_rows_;
  int64_t element_size_;
  isa::SliceAxis slice_axis_;
  Sharing sharing_;
  /// These are 0 unless the workers first find the lookups that name the tile's own rows.
  int64_t finding_share_ = 0;
  double finding_cycles_ = 0;
};

}  // namespace ipusim::compiler
