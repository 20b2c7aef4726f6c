#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "support/blob.hpp"

struct Elf;

namespace ipusim {

/// Reads an ELF file for any processor from memory. Where a member is a code, <elf.h> names its values.
/// Whatever finds the file damaged throws InputError.
class ElfReader {
 public:
  struct Header {
    bool is_32_bit;
    bool is_little_endian;
    /// Such as ET_EXEC.
    uint16_t type;
    /// Such as EM_RISCV.
    uint16_t machine;
    /// Each processor's ABI gives these their meaning.
    uint32_t flags;
    uint64_t entry;
  };

  struct Segment {
    uint64_t virtual_address;
    uint64_t physical_address;
    Blob content;
    /// The size in memory, which is at least the content's. The rest is zeros.
    uint64_t bytes;
  };

  struct Symbol {
    std::string name;
    uint64_t value;
    uint64_t bytes;
    bool is_function;
    bool is_global;
  };

  /// Errors call the file `name`.
  ElfReader(std::string bytes, std::string name);
  ElfReader(const ElfReader&) = delete;
  ElfReader& operator=(const ElfReader&) = delete;
  ~ElfReader();

  /// The whole file. It and the segments' contents may outlive the reader.
  [[nodiscard]] const Blob& content() const { return content_; }
  [[nodiscard]] const Header& header() const { return header_; }
  [[nodiscard]] bool needs_dynamic_linker() const;
  /// The segments that take up memory, in the file's order.
  [[nodiscard]] std::vector<Segment> loadable_segments() const;
  /// The entries of the symbol table. A stripped file has none.
  [[nodiscard]] std::vector<Symbol> symbols() const;

 private:
  std::string name_;
  Blob content_;
  /// libelf needs a copy that it may write to.
  std::string workspace_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  Header header_{};
  int program_headers_ = 0;
};

}  // namespace ipusim
