#pragma once

#include "compiler/tile/emit.hpp"

namespace ipusim::compiler {

/// IPUSIM_VERTEX puts it before a vertex's name.
constexpr std::string_view entry_prefix = "ipusim_vertex_";

/// What a user's vertex takes, as letters of tile::FieldLetters.
constexpr char int_field = 'i';
constexpr char float_field = 'f';
char span_field(DataType type);

struct VertexField {
  /// Its number, if the code has no debugging information.
  std::string name;
  char letter;
  /// Whether it is a tile::Whole.
  bool is_whole = false;

  [[nodiscard]] bool is_span() const { return letter != int_field && letter != float_field; }
};

/// Throws InputError unless the code has the vertex.
std::vector<VertexField> fields_of(const TileCode& code, const std::string& vertex);

/// The symbol of the vertex's entry. Throws InputError unless the code has the vertex, with these fields.
std::string checked_entry(const TileCode& code, const std::string& vertex, std::string_view fields);

}  // namespace ipusim::compiler
