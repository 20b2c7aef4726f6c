#pragma once

#include "compiler/tile/tile_program.hpp"

namespace ipusim::compiler {

/// By step: whether a run that ends early may stop before it, without leaving an item half done. That is the first
/// stream transfer in each loop over items: one that has transfers of its own, and lies in no other such loop.
std::vector<bool> rest_points(const TileProgram& program);

}  // namespace ipusim::compiler
