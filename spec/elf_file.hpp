#pragma once

#include <string>
#include <vector>

#include "spec/units.hpp"
#include "support/blob.hpp"

namespace ipusim {

struct Symbol {
  std::string name;
  TileAddress address;
  uint32_t bytes = 0;
};

/// A statically linked RV32 program, as a tile or the board controller loads it.
struct ElfFile {
  struct Segment {
    /// Where it is loaded, which is its physical address.
    TileAddress address;
    Blob content;
    /// The size in memory, which is at least the content's. The rest is zeros.
    uint32_t bytes;
  };

  std::string name;
  TileAddress entry;
  std::vector<Segment> segments;
  /// The functions and the global symbols.
  std::vector<Symbol> symbols;
  /// The whole file, with any debugging information.
  Blob content;

  /// Throws InputError, naming the file as `name`, unless it is a whole program that a tile can execute.
  static ElfFile parse(std::string bytes, const std::string& name);

  /// Throws as `parse` and `read_file` do.
  static ElfFile read(const std::string& path);

  /// Throws InputError unless all of it lies in a memory of this size.
  void check_fits(int64_t memory_bytes, std::string_view memory_name) const;

  /// Throws InputError if the program has no such symbol.
  [[nodiscard]] TileAddress address_of(std::string_view symbol) const;
};

}  // namespace ipusim
