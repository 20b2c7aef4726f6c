#pragma once

#include "sim/core/tile_core.hpp"

namespace ipusim::sim {

/// Tile 0 of a machine, with its memory and without a chip or SystemC.
class LoneTile {
 public:
  explicit LoneTile(Machine machine)
      : machine_(std::move(machine)), memory_(machine_.tile.memory + TileMemory::slack_bytes) {}
  LoneTile(const LoneTile&) = delete;
  LoneTile& operator=(const LoneTile&) = delete;

  [[nodiscard]] const Machine& machine() const { return machine_; }
  TileCore& core() { return core_; }

 private:
  Machine machine_;
  std::vector<std::byte> memory_;
  CodeCache code_{Translate::never};
  TileEnvironment environment_{machine_, code_};
  TileCore core_{environment_, {}, std::span(memory_).first(machine_.tile.memory)};
};

}  // namespace ipusim::sim
