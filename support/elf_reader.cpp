#include "support/elf_reader.hpp"

#include <gelf.h>

#include "support/error.hpp"

namespace ipusim {
namespace {

Elf* open_in_memory(std::string& bytes) {
  [[maybe_unused]] static const unsigned initialised = elf_version(EV_CURRENT);
  return elf_memory(bytes.data(), bytes.size());
}

GElf_Phdr program_header(Elf* elf, int index, const std::string& name) {
  GElf_Phdr header;
  if (gelf_getphdr(elf, index, &header) == nullptr) throw InputError("{} is cut short in its program headers", name);
  return header;
}

}  // namespace

ElfReader::ElfReader(std::string bytes, std::string name)
    : name_(std::move(name)),
      content_(Blob::owning(bytes)),
      workspace_(std::move(bytes)),
      elf_(open_in_memory(workspace_), elf_end) {
  GElf_Ehdr header;
  if (gelf_getehdr(elf_.get(), &header) == nullptr) throw InputError("{} is not an ELF file, or is cut short", name_);
  header_ = {.is_32_bit = header.e_ident[EI_CLASS] == ELFCLASS32,
             .is_little_endian = header.e_ident[EI_DATA] == ELFDATA2LSB,
             .type = header.e_type,
             .machine = header.e_machine,
             .flags = header.e_flags,
             .entry = header.e_entry};
  program_headers_ = header.e_phnum;
}

ElfReader::~ElfReader() = default;

bool ElfReader::needs_dynamic_linker() const {
  for (int i = 0; i < program_headers_; ++i) {
    if (program_header(elf_.get(), i, name_).p_type == PT_INTERP) return true;
  }
  return false;
}

std::vector<ElfReader::Segment> ElfReader::loadable_segments() const {
  std::vector<Segment> segments;
  for (int i = 0; i < program_headers_; ++i) {
    const GElf_Phdr header = program_header(elf_.get(), i, name_);
    if (header.p_type != PT_LOAD || header.p_memsz == 0) continue;
    // A segment of nothing but zeros may have any offset.
    const bool has_content = header.p_filesz > 0;
    const bool is_in_file = header.p_offset <= content_.size() && header.p_filesz <= content_.size() - header.p_offset;
    if (header.p_filesz > header.p_memsz || (has_content && !is_in_file))
      throw InputError("{} is cut short or damaged in segment {}", name_, i);
    segments.push_back({header.p_vaddr, header.p_paddr,
                        has_content ? content_.part(header.p_offset, header.p_filesz) : Blob(), header.p_memsz});
  }
  return segments;
}

std::vector<ElfReader::Symbol> ElfReader::symbols() const {
  Elf* const elf = elf_.get();
  std::vector<Symbol> found;
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr; section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_SYMTAB) continue;
    Elf_Data* table = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(table, i, &symbol) != nullptr; ++i) {
      if (const char* name = elf_strptr(elf, header.sh_link, symbol.st_name)) {
        found.push_back({name, symbol.st_value, symbol.st_size, GELF_ST_TYPE(symbol.st_info) == STT_FUNC,
                         GELF_ST_BIND(symbol.st_info) == STB_GLOBAL});
      }
    }
  }
  return found;
}

}  // namespace ipusim
