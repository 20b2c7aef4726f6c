#pragma once

#include "sim/base/log_file.hpp"
#include "sim/core/tile_observer.hpp"

namespace ipusim::sim {

/// Writes a line for each instruction of one tile, to tile-CHIP-TILE.log in a folder.
class InstructionLog : public TileObserver {
 public:
  /// Throws InputError.
  InstructionLog(const std::string& folder, TilePlace place);

  void executed(const Step& step, const Context& state) override;
  void paused() override { file_.flush(); }

 private:
  LogFile file_;
};

}  // namespace ipusim::sim
