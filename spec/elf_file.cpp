#include "spec/elf_file.hpp"

#include <elf.h>

#include <algorithm>

#include "spec/isa/extension.hpp"
#include "support/elf_reader.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace ipusim {
namespace {

void check_header(const ElfReader::Header& header, const std::string& name) {
  constexpr std::string_view flags = "--target=riscv32 -march=rv32imf_zfh -mabi=ilp32f -nostdlib -static";
  if (!header.is_32_bit || !header.is_little_endian || header.machine != EM_RISCV)
    throw InputError("{} is not a 32-bit RISC-V program; build it with {}", name, flags);
  if (header.type != ET_EXEC) throw InputError("{} is not a linked, static executable; build it with {}", name, flags);
  if ((header.flags & EF_RISCV_RVC) != 0 || (header.flags & EF_RISCV_FLOAT_ABI) > EF_RISCV_FLOAT_ABI_SINGLE) {
    throw InputError("{} uses compressed or double-precision instructions, which tiles lack; build it with {}", name,
                     flags);
  }
}

/// Without address translation, a segment's content goes to its physical address. The program's own start-up code
/// copies it to the virtual address and adds the zeros. Nothing can have copied the start-up code itself, so the entry
/// moves with its segment. Some linkers leave every physical address zero, which means that they are not used.
void place_segments(ElfFile& file, const std::vector<ElfReader::Segment>& segments) {
  const bool has_physical_addresses =
      std::ranges::any_of(segments, [](const ElfReader::Segment& segment) { return segment.physical_address != 0; });
  const uint64_t entry = file.entry.value;
  for (const ElfReader::Segment& segment : segments) {
    const uint64_t start = segment.virtual_address;
    const size_t content_bytes = segment.content.size();
    if (!has_physical_addresses || segment.physical_address == start || content_bytes == 0) {
      file.segments.push_back({TileAddress{start}, segment.content, static_cast<uint32_t>(segment.bytes)});
      continue;
    }
    if (entry >= start && entry - start < content_bytes)
      file.entry = TileAddress{segment.physical_address + (entry - start)};
    file.segments.push_back(
        {TileAddress{segment.physical_address}, segment.content, static_cast<uint32_t>(content_bytes)});
  }
}

}  // namespace

ElfFile ElfFile::parse(std::string bytes, const std::string& name) {
  const ElfReader reader(std::move(bytes), name);
  check_header(reader.header(), name);
  if (reader.needs_dynamic_linker()) throw InputError("{} needs a dynamic linker; build it with -static", name);

  ElfFile result{.name = name, .entry = TileAddress{reader.header().entry}, .content = reader.content()};
  place_segments(result, reader.loadable_segments());
  if (result.segments.empty()) throw InputError("{} has nothing to load", name);
  for (const ElfReader::Symbol& symbol : reader.symbols()) {
    if (symbol.is_function || symbol.is_global)
      result.symbols.push_back({symbol.name, TileAddress{symbol.value}, static_cast<uint32_t>(symbol.bytes)});
  }
  return result;
}

ElfFile ElfFile::read(const std::string& path) {
  constexpr size_t max_file_bytes = 256 << 20;
  return parse(read_file(path, max_file_bytes), path);
}

void ElfFile::check_fits(int64_t memory_bytes, std::string_view memory_name) const {
  const int64_t top = isa::memory_base + memory_bytes;
  for (const Segment& segment : segments) {
    const int64_t end = int64_t{segment.address.value} + segment.bytes;
    if (segment.address.value < isa::memory_base || end > top) {
      throw InputError("{} has a segment at {:#x} to {:#x}, outside {} ({:#x} to {:#x})", name, segment.address.value,
                       end - 1, memory_name, isa::memory_base, top - 1);
    }
  }
}

TileAddress ElfFile::address_of(std::string_view symbol) const {
  const auto found = std::ranges::find(symbols, symbol, &Symbol::name);
  if (found == symbols.end()) throw InputError("{} has no symbol '{}'", name, symbol);
  return found->address;
}

}  // namespace ipusim
