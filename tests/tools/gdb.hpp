#pragma once

// Scripted sessions of a real GDB with `ipusim debug`.

#include "tests/tools/command.hpp"

namespace ipusim::test {

inline Words gdb(const std::string& symbols, const std::string& target, const Words& commands) {
  Words words = {"gdb-multiarch", "-batch", "-nx",
                 symbols,         "-ex",    fmt::format("target remote | {} debug {}", ipusim_program(), target)};
  for (const std::string& command : commands) words.insert(words.end(), {"-ex", command});
  return words;
}

inline std::string debug(const std::string& symbols, const std::string& target, const Words& commands) {
  const Finished session = Process(gdb(symbols, target, commands)).wait();
  return session.out + session.err;
}

inline std::string debug_bare(const std::string& program, const Words& commands) {
  return debug(program, program + " --config small", commands);
}

}  // namespace ipusim::test
