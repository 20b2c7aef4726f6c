#pragma once

#include <string>
#include <vector>

#include "runtime/tensor.hpp"
#include "spec/units.hpp"

namespace ipusim {

struct Symbol {
  std::string name;
  TileAddress address;
  uint32_t bytes = 0;
};

/// A statically linked RV32 program.
struct ElfFile {
  struct Segment {
    TileAddress address;
    Blob content;
    /// At least the content's size. The rest is zeros.
    uint32_t bytes;
  };

  std::string name;
  TileAddress entry;
  std::vector<Segment> segments;
  std::vector<Symbol> symbols;

  /// Throws InputError, naming the file as `name`, unless it is a whole program that a tile can execute.
  static ElfFile parse(std::string content, const std::string& name);

  /// Throws InputError if there is none.
  [[nodiscard]] TileAddress address_of(std::string_view symbol) const;
};

}  // namespace ipusim
