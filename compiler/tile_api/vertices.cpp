// Compute sets.

#include <algorithm>
#include <bit>

#include "compiler/tile_api/program.hpp"
#include "spec/error.hpp"
#include "spec/suggestion.hpp"

namespace ipusim::tiles {
namespace {

/// As IPUSIM_VERTEX names them.
constexpr std::string_view entry_prefix = "ipusim_vertex_";
constexpr std::string_view fields_prefix = "ipusim_fields_";

uint32_t bytes_of_fields(const ElfFile& code, const std::string& vertex) {
  std::vector<std::string> names;
  for (const Symbol& symbol : code.symbols) {
    if (!symbol.name.starts_with(fields_prefix)) continue;
    // A struct without fields has one byte.
    if (names.emplace_back(symbol.name.substr(fields_prefix.size())) == vertex)
      return symbol.bytes == 1 ? 0 : symbol.bytes;
  }
  throw InputError("the codelets have no vertex named '{}'; {}", vertex, suggestion(vertex, names));
}

}  // namespace

void Program::use_codelets(const std::vector<CodeletSource>& sources, const CodeletOptions& options) {
  if (!functions_.empty()) throw InputError("codelets must be given before any compute set");
  code_ = compile_codelets(sources, options);
}

compiler::Vertex Program::prepare(const Vertex& vertex) {
  check(vertex.location);
  const auto [chip, tile] = vertex.location;
  const uint32_t expected = bytes_of_fields(code_.file, vertex.name);
  const auto workers = static_cast<uint32_t>(vertex.workers == 0 ? machine_.tile.workers : vertex.workers);
  if (workers > machine_.tile.workers)
    throw InputError("vertex '{}' asks for {} workers of {}", vertex.name, workers, machine_.tile.workers);

  compiler::Vertex result{tile, *functions_.insert(std::string(entry_prefix) + vertex.name).first, workers, {workers}};
  for (const Vertex::Field& field : vertex.fields) {
    const auto* slice = std::get_if<Slice>(&field);
    if (slice == nullptr) {
      result.append(field.index() == 1 ? std::get<int32_t>(field) : std::bit_cast<int32_t>(std::get<float>(field)));
      continue;
    }
    const std::vector<Piece> pieces = pieces_of(*slice);
    const size_t position = result.append(std::array<uint32_t, 2>{0, static_cast<uint32_t>(slice->size)});
    if (pieces.empty()) continue;
    if (pieces.size() > 1 || pieces[0].location.chip != chip || pieces[0].location.tile != tile) {
      throw InputError(
          "field {} of vertex '{}' on tile {}:{} is not within one stretch of '{}' on that tile; copy it there first",
          &field - vertex.fields.data(), vertex.name, chip.value, tile.value, array_of(*slice).name);
    }
    result.refer(position, pieces[0].place);
  }
  if (const size_t given = 4 * (result.state.size() - 1); given != expected) {
    throw InputError("vertex '{}' has {} bytes of fields, but was given {}: a slice takes 8, and a number 4",
                     vertex.name, expected, given);
  }
  return result;
}

void Program::compute(const std::vector<Vertex>& vertices) {
  std::map<uint32_t, compiler::ComputeSet> sets;
  for (const Vertex& vertex : vertices) sets[vertex.location.chip.value].vertices.push_back(prepare(vertex));
  for (auto& [chip, set] : sets) {
    for (const compiler::Vertex& vertex : set.vertices)
      chips_[chip].tiles = std::max(chips_[chip].tiles, vertex.tile.value + 1);
    add_step(chip, vertices.front().name, std::move(set));
  }
}

}  // namespace ipusim::tiles
