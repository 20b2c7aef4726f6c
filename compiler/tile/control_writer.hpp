#pragma once

#include <functional>
#include <map>
#include <set>

#include "compiler/tile/command_writer.hpp"
#include "compiler/tile/tile_program.hpp"
#include "runtime/executable/executable.hpp"

namespace ipusim::compiler {

/// Writes a chip's control steps as each tile's jumps, and keeps track of the streams that each program uses.
class ControlWriter {
 public:
  ControlWriter(std::span<CommandWriter> writers, TileAddress image, std::function<uint32_t(BufferId)> address)
      : writers_(writers), image_(image), address_(std::move(address)) {}

  void write(const Control& control, const std::string& label);
  void note_stream(uint32_t stream) { scopes_.back().streams.insert(stream); }
  [[nodiscard]] const std::vector<ProgramInfo>& programs() const { return programs_; }

 private:
  /// A jump whose target is not known yet.
  struct Exit {
    uint32_t command;
    uint32_t target_word;
  };

  /// Positions are by tile.
  struct Scope {
    const Control* control;
    std::vector<uint32_t> starts;
    std::vector<std::vector<Exit>> exits;
    /// A function's last jump, whose target each call sets.
    std::vector<uint32_t> returns;
    std::set<uint32_t> streams;
  };

  void open(const Control& control, const std::string& label);
  void test(const Control& control, abi::Command command);
  void invoke(const Scope& function);
  void close();

  std::span<CommandWriter> writers_;
  TileAddress image_;
  std::function<uint32_t(BufferId)> address_;
  std::vector<Scope> scopes_;
  std::map<int32_t, Scope> functions_;
  std::vector<ProgramInfo> programs_;
};

}  // namespace ipusim::compiler
