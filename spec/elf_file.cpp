#include "spec/elf_file.hpp"

#include <gelf.h>

#include <algorithm>

#include "spec/isa/extension.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace ipusim {
namespace {

void check_header(const GElf_Ehdr& header, const std::string& name) {
  constexpr std::string_view flags = "--target=riscv32 -march=rv32imf_zfh -mabi=ilp32f -nostdlib -static";
  if (header.e_ident[EI_CLASS] != ELFCLASS32 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
      header.e_machine != EM_RISCV) {
    throw InputError("{} is not a 32-bit RISC-V program; build it with {}", name, flags);
  }
  if (header.e_type != ET_EXEC)
    throw InputError("{} is not a linked, static executable; build it with {}", name, flags);
  if ((header.e_flags & EF_RISCV_RVC) != 0 || (header.e_flags & EF_RISCV_FLOAT_ABI) > EF_RISCV_FLOAT_ABI_SINGLE) {
    throw InputError("{} uses compressed or double-precision instructions, which tiles lack; build it with {}", name,
                     flags);
  }
}

std::vector<Symbol> read_symbols(Elf* elf) {
  std::vector<Symbol> symbols;
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr; section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_SYMTAB) continue;
    Elf_Data* table = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(table, i, &symbol) != nullptr; ++i) {
      const char* name = elf_strptr(elf, header.sh_link, symbol.st_name);
      const bool wanted = GELF_ST_TYPE(symbol.st_info) == STT_FUNC || GELF_ST_BIND(symbol.st_info) == STB_GLOBAL;
      if (name != nullptr && wanted)
        symbols.push_back({name, TileAddress{symbol.st_value}, static_cast<uint32_t>(symbol.st_size)});
    }
  }
  return symbols;
}

/// Without address translation, a segment's content goes to its p_paddr, and the program's own start-up code copies it
/// to p_vaddr and adds the zeros. Nothing can have copied the start-up code itself, so the entry moves with its
/// segment. Some linkers leave every p_paddr zero, which means that it is not used.
void move_to_load_addresses(ElfFile& file, const std::vector<TileAddress>& physical) {
  if (std::ranges::count(physical, TileAddress{0}) == std::ssize(physical)) return;
  const uint32_t entry = file.entry.value;
  for (size_t i = 0; i < file.segments.size(); ++i) {
    ElfFile::Segment& segment = file.segments[i];
    if (segment.address == physical[i] || segment.content.size() == 0) continue;
    if (entry >= segment.address.value && entry - segment.address.value < segment.content.size())
      file.entry = TileAddress{physical[i].value + (entry - segment.address.value)};
    segment.address = physical[i];
    segment.bytes = static_cast<uint32_t>(segment.content.size());
  }
}

}  // namespace

ElfFile ElfFile::parse(std::string bytes, const std::string& name) {
  [[maybe_unused]] static const unsigned initialised = elf_version(EV_CURRENT);
  const Blob file = Blob::owning(bytes);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_memory(bytes.data(), bytes.size()), elf_end);
  GElf_Ehdr header;
  if (gelf_getehdr(elf.get(), &header) == nullptr) throw InputError("{} is not an ELF file, or is cut short", name);
  check_header(header, name);

  ElfFile result{name, TileAddress{header.e_entry}, {}, read_symbols(elf.get()), file};
  std::vector<TileAddress> physical_addresses;
  for (int i = 0; i < header.e_phnum; ++i) {
    GElf_Phdr segment;
    if (gelf_getphdr(elf.get(), i, &segment) == nullptr)
      throw InputError("{} is cut short in its program headers", name);
    if (segment.p_type == PT_INTERP) throw InputError("{} needs a dynamic linker; build it with -static", name);
    if (segment.p_type != PT_LOAD || segment.p_memsz == 0) continue;
    if (segment.p_filesz > segment.p_memsz ||
        (segment.p_filesz > 0 && segment.p_offset + segment.p_filesz > file.size())) {
      throw InputError("{} is cut short or damaged in segment {}", name, i);
    }
    physical_addresses.push_back(TileAddress{segment.p_paddr});
    result.segments.push_back({TileAddress{segment.p_vaddr},
                               segment.p_filesz == 0 ? Blob() : file.part(segment.p_offset, segment.p_filesz),
                               static_cast<uint32_t>(segment.p_memsz)});
  }
  move_to_load_addresses(result, physical_addresses);
  if (result.segments.empty()) throw InputError("{} has nothing to load", name);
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
