#include "compiler/tile_api/vertex_fields.hpp"

#include <map>

#include "support/error.hpp"
#include "support/suggestion.hpp"

namespace ipusim::compiler {
namespace {

/// As IPUSIM_VERTEX names it.

constexpr std::string_view fields_prefix = "ipusim_fields_";

/// By the letters of tile::FieldLetters.
std::string_view name_of_field(char letter) {
  static const std::map<char, std::string_view> names = {
      {'i', "int32"},         {'f', "float32"},      {'F', "span of float32"}, {'H', "span of float16"},
      {'I', "span of int32"}, {'B', "span of bool"}, {'C', "span of bytes"}};
  return names.contains(letter) ? names.at(letter) : "span of a type that no array has";
}

std::string letters_of_fields(const ElfFile& code, const std::string& vertex) {
  std::vector<std::string> names;
  for (const Symbol& symbol : code.symbols) {
    if (!symbol.name.starts_with(fields_prefix)) continue;
    if (names.emplace_back(symbol.name.substr(fields_prefix.size())) != vertex) continue;
    const ElfFile::Segment& segment = code.segments.at(0);
    return reinterpret_cast<const char*>(&segment.content.bytes()[symbol.address.value - segment.address.value]);
  }
  throw InputError("the codelets have no vertex named '{}'; {}", vertex, suggestion(vertex, names));
}

}  // namespace

char span_field(DataType type) {
  // In the order of DataType.
  return "FHIBCC"[static_cast<size_t>(narrowed(type))];
}

std::string checked_entry(const TileCode& code, const std::string& vertex, std::string_view fields) {
  const std::string letters = letters_of_fields(code.file, vertex);
  if (letters.size() != fields.size())
    throw InputError("vertex '{}' has {} fields, but was given {}", vertex, letters.size(), fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    if (fields[i] != letters[i])
      throw InputError("field {} of vertex '{}' takes {}, not {}", i, vertex, name_of_field(letters[i]),
                       name_of_field(fields[i]));
  }
  return std::string(entry_prefix) + vertex;
}

}  // namespace ipusim::compiler
