#include "runtime/device/source_lines.hpp"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fmt/format.h>

#include <cstdlib>
#include <memory>

namespace ipusim {
namespace {

bool is_firmware_header(std::string_view path) {
  return path.ends_with("firmware/tile.hpp") || path.ends_with("firmware/codelet.hpp");
}

Dwarf_Word number_in(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &value);
  return value;
}

std::string line_in_unit(Dwarf_Die& unit, TileAddress pc) {
  Dwarf_Line* const row = dwarf_getsrc_die(&unit, pc.value);
  const char* file = dwarf_linesrc(row, nullptr, nullptr);
  int line = 0;
  if (file == nullptr || dwarf_lineno(row, &line) != 0) return "";

  Dwarf_Die* innermost = nullptr;
  Dwarf_Die* scopes = nullptr;
  const int count = dwarf_getscopes(&unit, pc.value, &innermost) > 0 ? dwarf_getscopes_die(innermost, &scopes) : 0;
  const std::unique_ptr<Dwarf_Die, void (*)(void*)> own_innermost(innermost, std::free), own_scopes(scopes, std::free);
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&unit, &files, nullptr);
  for (int index = 0; index < count && is_firmware_header(file); ++index) {
    const char* const caller = dwarf_filesrc(files, number_in(scopes[index], DW_AT_call_file), nullptr, nullptr);
    if (dwarf_tag(&scopes[index]) != DW_TAG_inlined_subroutine || caller == nullptr) continue;
    file = caller;
    line = static_cast<int>(number_in(scopes[index], DW_AT_call_line));
  }
  return line > 0 ? fmt::format("{}:{}", file, line) : file;
}

}  // namespace

std::string source_line(std::span<const std::byte> elf, TileAddress pc) {
  elf_version(EV_CURRENT);
  std::string copy(reinterpret_cast<const char*>(elf.data()), elf.size());
  const std::unique_ptr<Elf, int (*)(Elf*)> file(elf_memory(copy.data(), copy.size()), elf_end);
  if (!file) return "";
  const std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf(dwarf_begin_elf(file.get(), DWARF_C_READ, nullptr), dwarf_end);
  Dwarf_Die die;
  for (Dwarf_CU* unit = nullptr; dwarf_get_units(dwarf.get(), unit, &unit, nullptr, nullptr, &die, nullptr) == 0;) {
    if (dwarf_haspc(&die, pc.value) == 1) return line_in_unit(die, pc);
  }
  return "";
}

}  // namespace ipusim
