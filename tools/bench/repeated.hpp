#pragma once

#include "compiler/tile_api/program.hpp"

namespace ipusim::bench {

/// Adds the two programs of a Workload, and compiles.
inline Executable repeated(tiles::Program& program, const std::function<void()>& work) {
  for (const int32_t count : {1, 2}) program.program(std::to_string(count), [&] { program.repeat(count, work); });
  return program.compile();
}

}  // namespace ipusim::bench
