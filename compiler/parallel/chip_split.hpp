#pragma once

// How a tensor is divided between the chips that work on it together, and what that means for its operands.

#include <compare>
#include <optional>

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Takes a tensor as [anything, units, inner] in row-major order, and gives each chip a stretch of the units. Reshapes
/// therefore leave it as it is. One unit means that every chip has the whole tensor.
///
/// All chips run one program, so their stretches are equally long. They overlap if the chips do not divide the units,
/// and then a unit counts only on the last chip that starts at or before it, which is its owner.
struct ChipSplit {
  int64_t units = 1;
  int64_t inner = 1;

  [[nodiscard]] bool is_whole() const { return units == 1; }
  /// How many units each chip has.
  [[nodiscard]] int64_t share(uint32_t chips) const { return ceil_div(units, chips); }
  /// The first unit of a chip. It owns those up to the first of the next.
  [[nodiscard]] int64_t first(uint32_t rank, uint32_t chips) const { return units * rank / chips; }
  [[nodiscard]] bool overlaps(uint32_t chips) const { return units % chips != 0 && !is_whole(); }

  friend auto operator<=>(const ChipSplit&, const ChipSplit&) = default;
};

/// One way in which the chips can do an operation without communicating.
struct SplitRule {
  ChipSplit result;
  /// What each chip needs of each input.
  std::vector<ChipSplit> inputs;
  /// The result is whole once the chips' results are added up.
  bool partial = false;
};

/// The axis that a split divides. There is none if the units do not lie within one axis.
std::optional<size_t> split_axis(const Shape& shape, ChipSplit split);
/// The type of each chip's part.
TensorType part_type(const TensorType& type, ChipSplit split, uint32_t chips);

/// The splits along one axis that are worth considering, those with the longest stretches first.
std::vector<ChipSplit> splits_along(const Shape& shape, size_t axis, uint32_t chips);
/// The same along all axes, from the last.
std::vector<ChipSplit> splits_of(const Shape& shape, uint32_t chips);

/// How to get a node's result with this split. There always is a rule for the whole result.
std::optional<SplitRule> rule_for(const Module& module, const Node& node, ChipSplit result);
/// The rules that divide a contraction's channels, or the rows of a gather's table.
std::vector<SplitRule> partial_rules(const Module& module, const Node& node, uint32_t chips);

/// The view that shows a chip's part of a Strided node, given that its input has the split `input`.
Strided view_of_part(const Strided& view, ChipSplit input, uint32_t chips);

/// A node that is no view, and the split in which it is read.
struct SplitSource {
  NodeId node;
  ChipSplit split;
};

struct SplitSources {
  std::vector<SplitSource> sources;
  /// The views that the split cannot pass. Each chip picks its part out of the whole of these.
  std::vector<NodeId> whole_views;
};

/// What lies behind any views, if a node is wanted with a split.
SplitSources sources_of(const Module& module, NodeId id, ChipSplit split);

}  // namespace ipusim::compiler
