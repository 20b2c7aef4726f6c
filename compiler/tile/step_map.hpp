#pragma once

#include "compiler/tile/allocation.hpp"

namespace ipusim::compiler {

/// Collects one chip's part of an executable's StepMap while its steps are written.
class StepMapWriter {
 public:
  StepMapWriter(const TileProgram& program, uint32_t chip)
      : program_(program), chip_(chip), marks_(program.tiles), received_(program.tiles) {}

  void begin(const Step& step);
  /// The present step has a vertex's state, or a list, at this word of a tile's image.
  void mark(TileId tile, uint32_t word);
  void finish(const Allocation& allocation, StepMap& map);

 private:
  void count(const Exchange& exchange, StepInfo& info);

  const TileProgram& program_;
  uint32_t chip_;
  std::vector<StepInfo> steps_;
  /// By tile.
  std::vector<std::vector<CommandMark>> marks_;
  std::vector<uint32_t> received_;
};

}  // namespace ipusim::compiler
