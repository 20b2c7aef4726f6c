#pragma once

#include <filesystem>
#include <functional>

#include "compiler/tile/emit.hpp"

namespace ipusim::compiler {

/// C++ for the tiles, written with firmware/codelet.hpp, which is included for it.
struct CodeletSource {
  /// For the compiler's messages. Quoted includes are looked for in its folder.
  std::filesystem::path name;
  std::string text;

  static CodeletSource read(const std::filesystem::path& path);
};

struct CodeletOptions {
  /// Of each worker. The compiler refuses a function that needs more than half.
  uint32_t stack_bytes = 2048;
  /// By default $IPUSIM_CACHE, or else "ipusim" in the user's cache folder.
  std::filesystem::path cache;
  /// Told the compiler's warnings, and whether the cache had the code.
  std::function<void(const std::string&)> log;
  /// Without it, a debugger sees every line and variable of the sources. Their stack frames are then larger.
  bool optimize = true;
};

/// Builds the firmware with these sources, using clang++ and lld ($IPUSIM_TILE_CXX names another clang++), unless the
/// cache has the result. Throws InputError with the compiler's own messages.
TileCode compile_codelets(const std::vector<CodeletSource>& sources, const CodeletOptions& options = {});

}  // namespace ipusim::compiler
