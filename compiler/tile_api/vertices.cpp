// Compute sets.

#include <algorithm>
#include <bit>

#include "compiler/tile_api/program.hpp"
#include "compiler/tile_api/vertex_fields.hpp"
#include "support/error.hpp"

namespace ipusim::tiles {

void Program::use_codelets(const std::vector<CodeletSource>& sources, const CodeletOptions& options) {
  if (!functions_.empty()) throw InputError("codelets must be given before any compute set");
  code_ = compile_codelets(sources, options);
}

compiler::Vertex Program::prepare(const Vertex& vertex) {
  check(vertex.location);
  const auto [chip, tile] = vertex.location;
  std::string letters;
  for (const Vertex::Field& field : vertex.fields) {
    const auto* slice = std::get_if<Slice>(&field);
    letters += slice != nullptr     ? compiler::span_field(array_of(*slice).type)
               : field.index() == 1 ? compiler::int_field
                                    : compiler::float_field;
  }
  const std::string entry = compiler::checked_entry(code_, vertex.name, letters);
  const auto workers = static_cast<uint32_t>(vertex.workers == 0 ? machine_.tile.workers : vertex.workers);
  if (workers > machine_.tile.workers)
    throw InputError("vertex '{}' asks for {} workers of {}", vertex.name, workers, machine_.tile.workers);

  compiler::Vertex result{tile, *functions_.insert(entry).first, workers, {workers}};
  for (const Vertex::Field& field : vertex.fields) {
    const auto* slice = std::get_if<Slice>(&field);
    const auto number = &field - vertex.fields.data();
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
          number, vertex.name, chip.value, tile.value, array_of(*slice).name);
    }
    result.refer(position, pieces[0].place);
  }

  return result;
}

void Program::compute(const std::vector<Vertex>& vertices) {
  std::map<uint32_t, compiler::ComputeSet> sets;
  for (const Vertex& vertex : vertices) sets[vertex.location.chip.value].vertices.push_back(prepare(vertex));
  for (auto& [chip, set] : sets) compute(ChipId{chip}, std::move(set));
}

void Program::compute(ChipId chip, compiler::ComputeSet set) {
  if (set.vertices.empty()) return;
  for (const compiler::Vertex& vertex : set.vertices) {
    check({chip, vertex.tile});
    chips_[chip.value].tiles = std::max(chips_[chip.value].tiles, vertex.tile.value + 1);
  }
  std::string_view name = set.vertices.front().function;
  name.remove_prefix(name.starts_with(compiler::entry_prefix) ? compiler::entry_prefix.size() : 0);
  add_step(chip.value, std::string(name), std::move(set));
}

compiler::Place Program::place_of(Slice slice) const {
  const std::vector<Piece> pieces = pieces_of(slice);
  if (pieces.size() != 1) throw InputError("a slice of '{}' is not within one stretch", array_of(slice).name);
  return pieces[0].place;
}

}  // namespace ipusim::tiles
