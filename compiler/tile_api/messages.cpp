#include "compiler/tile_api/messages.hpp"

#include <algorithm>
#include <span>
#include <tuple>

namespace ipusim::tiles {
namespace {

using Moves = std::span<const Move>;

uint32_t peer_at(Location location) { return location.chip.value << 16 | location.tile.value; }

/// The longest start of `moves` in which `follows` holds for each move and the next.
template <typename Follows>
Moves leading(Moves moves, Follows follows) {
  size_t count = 1;
  while (count < moves.size() && follows(moves[count - 1], moves[count])) ++count;
  return moves.first(count);
}

/// The longest start of `moves` that one descriptor can cover: at the `root` end, the pieces are evenly spaced in one
/// buffer, and at the `leaf` end they are on consecutive tiles.
Moves leading_star(Moves moves, Piece Move::*root, Piece Move::*leaf) {
  const auto step = [&](const Move& a, const Move& b) { return (b.*root).place.offset - (a.*root).place.offset; };
  return leading(moves, [&](const Move& a, const Move& b) {
    return (a.*root).location.chip == (b.*root).location.chip && (a.*root).place.buffer == (b.*root).place.buffer &&
           a.from.bytes == b.from.bytes && step(a, b) == step(moves[0], moves[1]) &&
           peer_at((b.*leaf).location) == peer_at((a.*leaf).location) + 1;
  });
}

/// The pattern of such a star at its root, with a run for each move.
isa::Pattern star_pattern(Moves star, Piece Move::*root) {
  isa::Pattern pattern = (star[0].*root).pattern();
  pattern.depth = 1;
  pattern.loops[0] = {static_cast<uint32_t>(star.size()),
                      static_cast<int32_t>((star[1].*root).place.offset - (star[0].*root).place.offset)};
  return pattern;
}

class MessageWriter {
 public:
  explicit MessageWriter(const Machine& machine) : machine_(machine) {}

  std::map<uint32_t, compiler::Exchange> write(std::vector<Move> moves) {
    // Different tiles share a message, if they take the same bytes to the same offset of their buffers.
    const auto message_of = [](const Move& move) {
      return std::tuple(move.from.location.chip, move.from.place.buffer, move.from.place.offset, move.from.bytes,
                        move.to.place.offset);
    };
    std::stable_sort(moves.begin(), moves.end(), [&](const Move& a, const Move& b) {
      return std::pair(message_of(a), peer_at(a.to.location)) < std::pair(message_of(b), peer_at(b.to.location));
    });
    for (Moves rest = moves; !rest.empty();) {
      const Moves shared = leading(rest, [&](const Move& a, const Move& b) {
        return message_of(a) == message_of(b) && peer_at(a.to.location) != peer_at(b.to.location) &&
               b.to.location.chip.value <= a.to.location.chip.value + 1;
      });
      add_message(shared);
      rest = rest.subspan(shared.size());
    }
    add_lone_moves();
    return std::move(exchanges_);
  }

 private:
  /// The moves have one source, and their targets are in order, on consecutive chips.
  void add_message(Moves moves) {
    const Piece& from = moves.front().from;
    const uint32_t first = moves.front().to.location.chip.value, last = moves.back().to.location.chip.value;
    if (first == last && first == from.location.chip.value) return add_multicast(moves);
    if (moves.size() == 1) return lone_moves_.push_back(moves.front());
    ++tag_;
    if (first == last) {
      add(from, isa::DescriptorKind::link_send, first << 16 | isa::every_tile, from.pattern());
    } else {
      add(from, isa::DescriptorKind::link_broadcast, first << 16 | last, from.pattern());
    }
    for (const Move& move : moves) add_receive(move);
  }

  void add_multicast(Moves moves) {
    const Move& first = moves.front();
    std::vector<compiler::BufferId> receivers;
    for (const Move& move : moves) receivers.push_back(move.to.place.buffer);
    const uint32_t chip = first.from.location.chip.value;
    std::vector<compiler::Multicast>& all = exchanges_[chip].multicasts;
    const auto [entry, fresh] = by_receivers_.try_emplace({chip, receivers}, all.size());
    if (fresh) all.push_back({std::move(receivers)});
    all[entry->second].messages.push_back({first.from.place.buffer, first.from.pattern(), first.to.pattern()});
  }

  void add_lone_moves() {
    for (Moves rest = lone_moves_; !rest.empty();) {
      ++tag_;
      const Move& first = rest.front();
      Moves star = leading_star(rest, &Move::from, &Move::to);
      if (star.size() > 1 && first.from.bytes <= machine_.link.packet_bytes) {
        add(first.from, isa::DescriptorKind::link_scatter, peer_at(first.to.location), star_pattern(star, &Move::from));
        for (const Move& move : star) add_receive(move);
      } else {
        star = leading_star(rest, &Move::to, &Move::from);
        for (const Move& move : star)
          add(move.from, isa::DescriptorKind::link_send, peer_at(move.to.location), move.from.pattern());
        if (star.size() == 1) {
          add_receive(first);
        } else {
          add(first.to, isa::DescriptorKind::link_gather, peer_at(first.from.location), star_pattern(star, &Move::to));
        }
      }
      rest = rest.subspan(star.size());
    }
  }

  void add_receive(const Move& move) {
    add(move.to, isa::DescriptorKind::link_receive, peer_at(move.from.location), move.to.pattern());
  }

  void add(const Piece& piece, isa::DescriptorKind kind, uint32_t peer, const isa::Pattern& pattern) {
    exchanges_[piece.location.chip.value].external.push_back({piece.place.buffer, {kind, peer, tag_, pattern}});
  }

  const Machine& machine_;
  std::map<uint32_t, compiler::Exchange> exchanges_;
  /// The number of each multicast, by its chip and its receivers.
  std::map<std::pair<uint32_t, std::vector<compiler::BufferId>>, size_t> by_receivers_;
  /// The moves between chips that share their message with no other, in the order of their sources.
  std::vector<Move> lone_moves_;
  uint32_t tag_ = 0;
};

}  // namespace

std::map<uint32_t, compiler::Exchange> exchanges_for(std::vector<Move> moves, const Machine& machine) {
  return MessageWriter(machine).write(std::move(moves));
}

}  // namespace ipusim::tiles
