#pragma once

#include <map>

#include "compiler/ops/collectives.hpp"
#include "compiler/parallel/chip_split.hpp"

namespace ipusim::compiler {

/// Adds the operations by which the chips of a tensor-parallel replica work together. In the graph, each of those chips
/// is a replica, and `size` consecutive ones are a team.
class ChipTeam {
 public:
  ChipTeam(Graph& graph, uint32_t size) : graph_(graph), size_(size), group_(CommGroup::consecutive(size)) {}

  /// Values that depend only on a chip's rank are made once, until this is called at the edge of a scope.
  void forget() { made_.clear(); }

  /// A bool scalar.
  Tensor is_first();
  /// Gives every chip the first chip's value.
  Tensor from_first(Tensor x);
  /// Adds up the chips' values. Narrow floats are added in float32, and every chip gets the same bits.
  Tensor sum(Tensor x);

  /// The tensor of this shape that the chips have the parts of.
  Tensor gathered(Tensor part, const Shape& shape, ChipSplit split);
  /// This chip's part of a tensor that every chip has.
  Tensor picked(Tensor whole, ChipSplit split);
  /// A part with zeros in place of the units that other chips own.
  Tensor owned(Tensor part, ChipSplit split);
  /// `x`, or zeros on a chip that owns no unit.
  Tensor if_owner(Tensor x, ChipSplit split);

  /// Gathers from a table of `rows` rows, of which each chip has a stretch. Every chip gets the whole result.
  Tensor look_up(const Gather& op, Tensor part, Tensor indices, int64_t rows, int64_t units);

 private:
  /// An int32 scalar: `first` of this chip's rank, or of the next rank, times `scale`.
  Tensor bound(int64_t units, uint32_t ranks_on, int64_t scale = 1);
  Tensor by_rank(const std::function<int64_t(uint32_t)>& value);
  /// A bool for each of a chip's units: whether the chip owns it.
  Tensor ownership(int64_t units);
  Tensor once(std::string_view what, int64_t units, const std::function<Tensor()>& make);

  Graph& graph_;
  uint32_t size_;
  CommGroup group_;
  /// By what it is, its units and its chip.
  std::map<std::tuple<std::string_view, int64_t, int32_t>, Tensor> made_;
};

}  // namespace ipusim::compiler
