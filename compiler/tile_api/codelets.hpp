#pragma once

/// @file
/// Compiles the user's codelets, which are C++ for the tiles, together with the tile firmware.

#include <filesystem>
#include <functional>

#include "compiler/tile/emit.hpp"

namespace ipusim::compiler {

/// C++ for the tiles, written with firmware/codelet.hpp, which is included for it.
struct CodeletSource {
  /// For the compiler's messages. Quoted includes are looked for in its folder.
  std::filesystem::path name;
  std::string text;

  /// Reads a source from a file.
  static CodeletSource read(const std::filesystem::path& path);
};

/// The options of `compile_codelets`.
struct CodeletOptions {
  /// The size of each worker's stack. The compiler refuses a function that needs more than half of it.
  uint32_t stack_bytes = 2048;
  /// The folder in which compiled code is cached. By default it is `$IPUSIM_CACHE`, or else "ipusim" in the user's
  /// cache folder.
  std::filesystem::path cache;
  /// If set, it receives the compiler's warnings, and is told whether the cache had the code.
  std::function<void(const std::string&)> log;
  /// Whether to optimise. If false, a debugger sees every line and variable of the sources, and stack frames are
  /// larger.
  bool optimize = true;
};

/// Builds the firmware with these sources, using clang++ and lld ($IPUSIM_TILE_CXX names another clang++), unless the
/// cache has the result. Throws InputError with the compiler's own messages.
TileCode compile_codelets(const std::vector<CodeletSource>& sources, const CodeletOptions& options = {});

}  // namespace ipusim::compiler
