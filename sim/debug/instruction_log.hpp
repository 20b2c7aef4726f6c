#pragma once

#include "sim/base/log_file.hpp"
#include "sim/core/tile_observer.hpp"

namespace ipusim::sim {

/// Writes a line for each instruction of one tile, to tile-CHIP-TILE.log in a folder.
class InstructionLog : public TileObserver {
 public:
  /// `window` has the first and the last cycle to log. Throws InputError.
  InstructionLog(const std::string& folder, TilePlace place, const std::array<int64_t, 2>& window);

  [[nodiscard]] Cycles next_interest(Cycles now) const override {
    return now <= last_ ? std::max(now, first_) : no_deadline;
  }

  void executed(const Step& step, const Context& state) override;
  void paused() override { file_.flush(); }

 private:
  LogFile file_;
  Cycles first_, last_;
};

}  // namespace ipusim::sim
