#include "compiler/tile/tile_program.hpp"

namespace ipusim::compiler {

void reach_tiles(TileProgram& program, uint32_t tiles) {
  program.tiles = tiles;
  for (Step& step : program.steps) {
    auto* control = std::get_if<Control>(&step.action);
    if (control == nullptr || control->words.empty()) continue;
    for (size_t tile = control->words.size(); tile < tiles; ++tile) {
      control->words.push_back(static_cast<BufferId>(program.buffers.size()));
      program.buffers.push_back({TileId{tile}, step.label, sizeof(uint32_t)});
    }
    if (!control->set_by) continue;
    std::get<Exchange>(program.steps[control->set_by->first].action).multicasts[control->set_by->second].receivers =
        control->words;
  }
}

}  // namespace ipusim::compiler
