#include "runtime/executable/debug_info.hpp"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fmt/format.h>

#include <cstdlib>
#include <functional>
#include <memory>

namespace ipusim {
namespace {

bool is_firmware_header(std::string_view path) {
  return path.ends_with("firmware/tile.hpp") || path.ends_with("firmware/codelet.hpp") ||
         path.ends_with("firmware/units.hpp");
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

/// Visits the compilation units until `visit` returns true.
void find_unit(std::span<const std::byte> elf, const std::function<bool(Dwarf_Die&)>& visit) {
  elf_version(EV_CURRENT);
  std::string copy(reinterpret_cast<const char*>(elf.data()), elf.size());
  const std::unique_ptr<Elf, int (*)(Elf*)> file(elf_memory(copy.data(), copy.size()), elf_end);
  if (!file) return;
  const std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf(dwarf_begin_elf(file.get(), DWARF_C_READ, nullptr), dwarf_end);
  Dwarf_Die die;
  for (Dwarf_CU* unit = nullptr; dwarf_get_units(dwarf.get(), unit, &unit, nullptr, nullptr, &die, nullptr) == 0;) {
    if (visit(die)) return;
  }
}

std::vector<Dwarf_Die> children_of(Dwarf_Die parent) {
  std::vector<Dwarf_Die> children;
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child))
    children.push_back(child);
  return children;
}

std::string name_of_entry(Dwarf_Die die) {
  const char* const name = dwarf_diename(&die);
  return name != nullptr ? name : "";
}

/// Without its qualifiers and aliases. An entry that has no type stands for itself.
Dwarf_Die type_of_entry(Dwarf_Die die) {
  Dwarf_Attribute attribute;
  Dwarf_Die type;
  if (dwarf_formref_die(dwarf_attr(&die, DW_AT_type, &attribute), &type) == nullptr) return die;
  dwarf_peel_type(&type, &type);
  return type;
}

void add_members(Dwarf_Die type, std::vector<StructMember>& members) {
  for (Dwarf_Die& child : children_of(type)) {
    if (dwarf_tag(&child) == DW_TAG_member && dwarf_hasattr(&child, DW_AT_data_member_location) != 0)
      members.push_back({name_of_entry(child), name_of_entry(type_of_entry(child))});
  }
}

bool find_members(Dwarf_Die scope, std::string_view pointer, std::vector<StructMember>& members) {
  for (Dwarf_Die& child : children_of(scope)) {
    if (dwarf_tag(&child) == DW_TAG_namespace && find_members(child, pointer, members)) return true;
    if (dwarf_tag(&child) != DW_TAG_variable || name_of_entry(child) != pointer) continue;
    add_members(type_of_entry(type_of_entry(child)), members);
    return true;
  }
  return false;
}

}  // namespace

std::string source_line(std::span<const std::byte> elf, TileAddress pc) {
  std::string line;
  find_unit(elf, [&](Dwarf_Die& unit) {
    if (dwarf_haspc(&unit, pc.value) != 1) return false;
    line = line_in_unit(unit, pc);
    return true;
  });
  return line;
}

std::vector<StructMember> members_behind(std::span<const std::byte> elf, std::string_view pointer) {
  std::vector<StructMember> members;
  find_unit(elf, [&](Dwarf_Die& unit) { return find_members(unit, pointer, members); });
  return members;
}

}  // namespace ipusim
