#pragma once

#include "compiler/tile/allocation.hpp"

namespace ipusim::compiler {

/// Collects one chip's part of an executable's StepMap while its steps are written. The map lists the steps of a shared
/// layer once for each call, under that call's labels, as if every call had been written out just before its invoke.
class StepMapWriter {
 public:
  StepMapWriter(const TileProgram& program, uint32_t chip);

  /// Moves on to the program's next step.
  void begin(const Step& step);
  /// The present step has a vertex's state, or a list, at this word of a tile's image.
  void mark(TileId tile, uint32_t word);
  void finish(const Allocation& allocation, StepMap& map);

 private:
  /// The function of a shared layer.
  struct Layer {
    /// The program's steps that open and close it.
    uint32_t begin;
    uint32_t end;
    /// For each call, the distance in the map from the first call's steps to its own.
    std::vector<uint32_t> distances;
  };

  /// The entries of the map that a step of the program has. Those of an invoke include its call's steps.
  struct Entries {
    uint32_t first;
    uint32_t last;
    /// The layer that the step is in, if any. Then the entries are those of the first call.
    const Layer* layer = nullptr;
  };

  void number_steps();
  void count(const Exchange& exchange, StepInfo& info);
  void copy_for_calls(const Layer& layer);
  /// Only where it changes.
  [[nodiscard]] std::vector<MemoryLevel> levels(const Allocation& allocation, TileId tile) const;

  const TileProgram& program_;
  uint32_t chip_;
  /// By the function's number.
  std::map<uint32_t, Layer> layers_;
  /// By step of the program.
  std::vector<Entries> entries_;
  size_t steps_begun_ = 0;
  std::vector<StepInfo> steps_;
  /// By tile.
  std::vector<std::vector<CommandMark>> marks_;
  std::vector<uint32_t> received_;
  /// What `steps_begun_` was at the tile's latest mark.
  std::vector<size_t> last_marked_;
};

}  // namespace ipusim::compiler
