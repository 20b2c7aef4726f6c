#pragma once

#include "compiler/tile/tile_program.hpp"
#include "runtime/tensor/tensor.hpp"
#include "spec/elf_file.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {

/// The firmware, with any vertices of the user's.
struct TileCode {
  ElfFile file;
  /// Of each context.
  uint32_t stack_bytes = abi::stack_bytes;
  bool prints = false;

  /// With the library's vertices only.
  static const TileCode& library();
  /// That, unless the machine names a replacement. Throws InputError.
  static TileCode of(const Machine& machine);
};

/// Gives buffers their addresses, orders the exchanges, and writes each tile's commands. The result's replicas, streams
/// and remote buffers are left to the caller. Throws OutOfMemory if a tile's code and data do not fit.
///
/// There is a tile program for each chip of a replica. All have the same programs, and each one's labels start with
/// those of the one before.
Executable emit(std::vector<TileProgram> chips, const Machine& machine, const TileCode& code = TileCode::library());
inline Executable emit(const TileProgram& program, const Machine& machine) {
  return emit(std::vector{program}, machine, TileCode::of(machine));
}

}  // namespace ipusim::compiler
