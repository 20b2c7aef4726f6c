// Exchanges: between tiles, between chips, and with the host.

#include <algorithm>

#include "compiler/tile_api/program.hpp"
#include "support/error.hpp"

namespace ipusim::tiles {
namespace {

using compiler::Exchange;
using isa::DescriptorKind;

void check_no_overlap(std::vector<Copy> copies) {
  std::erase_if(copies, [](const Copy& copy) { return copy.to.size == 0; });
  std::ranges::sort(copies, {}, [](const Copy& copy) { return std::pair(copy.to.array, copy.to.first); });
  const auto clash = std::ranges::adjacent_find(copies, [](const Copy& a, const Copy& b) {
    return a.to.array == b.to.array && a.to.first + a.to.size > b.to.first;
  });
  if (clash != copies.end())
    throw InputError("two copies of one exchange write element {} of an array", std::next(clash)->to.first);
}

}  // namespace

void Program::sync() {
  for (uint32_t chip = 0; chip < chips_.size(); ++chip) add_step(chip, "sync", Exchange{});
}

void Program::exchange(std::vector<Move> moves) {
  std::map<uint32_t, Exchange> exchanges = exchanges_for(std::move(moves), machine_);
  ChipSet group;
  for (const auto& [chip, step] : exchanges) group[chip] = !step.external.empty();
  for (auto& [chip, step] : exchanges) {
    if (!step.external.empty()) step.group = chips_[chip].sync_group({group});
    add_step(chip, "copy", std::move(step));
  }
}

void Program::copy(const std::vector<Copy>& copies) {
  std::vector<Move> moves;
  for (const Copy& copy : copies) {
    const TensorType from{array_of(copy.from).type, {copy.from.size}};
    const TensorType to{array_of(copy.to).type, {copy.to.size}};
    if (from != to) throw InputError("cannot copy {} to {}", to_string(from), to_string(to));
    std::vector<Piece> targets = pieces_of(copy.to);
    auto target = targets.begin();
    for (Piece source : pieces_of(copy.from)) {
      while (source.bytes > 0) {
        const int64_t bytes = std::min(source.bytes, target->bytes);
        moves.push_back({{source.location, source.place, bytes}, {target->location, target->place, bytes}});
        for (Piece* piece : {&source, &*target}) *piece = {piece->location, piece->place + bytes, piece->bytes - bytes};
        if (target->bytes == 0) ++target;
      }
    }
  }
  check_no_overlap(copies);
  exchange(std::move(moves));
}

void Program::transfer(const std::string& stream, Slice slice, bool to_host, uint32_t depth) {
  if (depth > StreamInfo::max_depth)
    throw InputError("stream '{}' may have a depth of up to {}", stream, StreamInfo::max_depth);
  const std::vector<Piece> pieces = pieces_of(slice);
  const auto elsewhere = [&](const Piece& piece) { return piece.location.chip != pieces[0].location.chip; };
  if (pieces.empty() || std::ranges::any_of(pieces, elsewhere))
    throw InputError("an item of stream '{}' must have elements, all on one chip", stream);
  const StreamInfo info{.name = stream,
                        .type = {array_of(slice).type, {slice.size}},
                        .to_host = to_host,
                        .depth = depth,
                        .chip = pieces[0].location.chip.value};
  const auto declared = std::ranges::find_if(
      streams_, [&](const StreamInfo& other) { return other.name == stream && other.to_host == to_host; });
  if (declared != streams_.end() && (declared->type != info.type || declared->chip != info.chip)) {
    throw InputError("stream '{}' carries {} on chip {}, not {} on chip {}", stream, to_string(declared->type),
                     declared->chip, to_string(info.type), info.chip);
  }

  Exchange step;
  uint32_t offset = 0;
  for (const Piece& piece : pieces) {
    step.external.push_back({piece.place.buffer,
                             {to_host ? DescriptorKind::stream_write : DescriptorKind::stream_read,
                              static_cast<uint32_t>(declared - streams_.begin()), offset, piece.pattern()}});
    offset += static_cast<uint32_t>(piece.bytes);
  }
  add_step(info.chip, stream, std::move(step));
  if (declared == streams_.end()) streams_.push_back(info);
}

/// The flag goes to tile 0 of every chip, and from there to all its tiles.
void Program::test(compiler::Control::Kind kind, Slice flag) {
  if (array_of(flag).type != DataType::boolean || flag.size != 1) {
    throw InputError("a flag must be one bool, not {}", to_string(TensorType{array_of(flag).type, {flag.size}}));
  }
  const Piece source = pieces_of(flag)[0];
  std::vector<Piece> local;
  std::vector<Move> moves;
  for (ChipId chip; chip.value < chips_.size(); ++chip.value) {
    local.push_back(chip == source.location.chip ? source : Piece{{chip}, {add_buffer({chip}, "flag", 1, false)}, 1});
    if (chip != source.location.chip) moves.push_back({source, local.back()});
  }
  exchange(moves);
  for (ChipId chip; chip.value < chips_.size(); ++chip.value) {
    const compiler::BufferId word = add_buffer({chip}, "flag", sizeof(uint32_t), false);
    exchange({{local[chip.value], {{chip}, {word}, 1}}});
    add_step(chip.value, "flag",
             compiler::Control{.kind = kind, .words = {word}, .set_by = {{chips_[chip.value].steps.size() - 1, 0}}});
  }
}

}  // namespace ipusim::tiles
