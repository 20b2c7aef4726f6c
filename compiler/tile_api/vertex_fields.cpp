#include "compiler/tile_api/vertex_fields.hpp"

#include <map>

#include "runtime/executable/debug_info.hpp"
#include "support/error.hpp"
#include "support/suggestion.hpp"

namespace ipusim::compiler {
namespace {

/// IPUSIM_VERTEX puts this before a vertex's name, to name the symbol that holds the letters of its fields.
constexpr std::string_view fields_prefix = "ipusim_fields_";

/// Describes a letter of tile::FieldLetters, for messages.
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
  // These are the formats for which tile code has a type other than an integer.
  static const std::map<DataType, char> own_letters = {
      {DataType::float32, 'F'}, {DataType::float16, 'H'}, {DataType::boolean, 'B'}};
  // A vertex takes any other format as integers of the same size.
  static const std::map<int64_t, char> letters_by_size = {{4, 'I'}, {2, '?'}, {1, 'C'}};
  const DataType stored = narrowed(type);
  return own_letters.contains(stored) ? own_letters.at(stored) : letters_by_size.at(size_of(stored));
}

std::vector<VertexField> fields_of(const TileCode& code, const std::string& vertex) {
  const std::string letters = letters_of_fields(code.file, vertex);
  const std::vector<StructMember> members = members_behind(code.file.content.bytes(), "ipusim_type_" + vertex);
  const auto is_whole = [](const StructMember& member) { return member.type.starts_with("Whole<"); };
  if (members.size() != letters.size() && std::ranges::any_of(members, is_whole))
    throw InputError("vertex '{}' has a whole field, so it cannot also have an array among its fields", vertex);
  std::vector<VertexField> fields;
  for (size_t i = 0; i < letters.size(); ++i) {
    const StructMember member = members.size() == letters.size() ? members[i] : StructMember{std::to_string(i)};
    fields.push_back({member.name, letters[i], is_whole(member)});
  }
  return fields;
}

std::string checked_entry(const TileCode& code, const std::string& vertex, std::string_view fields) {
  const std::string letters = letters_of_fields(code.file, vertex);
  if (letters.size() != fields.size())
    throw InputError("vertex '{}' has {} fields, but was given {}", vertex, letters.size(), fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    if (fields[i] != letters[i])
      throw InputError("field {} of vertex '{}' takes {}, not {}; its name is '{}'", i, vertex,
                       name_of_field(letters[i]), name_of_field(fields[i]), fields_of(code, vertex)[i].name);
  }
  return std::string(entry_prefix) + vertex;
}

}  // namespace ipusim::compiler
