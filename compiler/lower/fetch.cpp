#include "compiler/lower/fetch.hpp"

#include <algorithm>
#include <numeric>

#include "compiler/plan/boxes.hpp"
#include "compiler/threads/parallel.hpp"

namespace ipusim::compiler {
namespace {

/// The messages that fill one dense box.
struct Delivery {
  std::vector<Multicast::Message> messages;
  /// The index and the bits of each message that comes from a literal, and so has no source buffer yet.
  std::vector<std::pair<size_t, uint32_t>> literals;
};

/// One side of a walk as a descriptor's pattern, unless that has too many loops.
std::optional<isa::Pattern> pattern_of(const Walk& walk, int64_t start, int64_t Walk::Loop::*step, int64_t size) {
  Shape counts;
  Shape strides;
  for (const Walk::Loop& loop : walk.loops) {
    counts.push_back(loop.count);
    strides.push_back(loop.*step);
  }
  coalesce(counts, strides);
  isa::Pattern pattern{static_cast<uint32_t>(start), static_cast<uint32_t>(size)};
  if (!counts.empty() && strides.back() == 1) {
    pattern.run *= counts.back();
    counts.pop_back();
  }
  if (counts.size() > isa::max_loops) return std::nullopt;
  for (size_t axis = counts.size(); axis-- > 0;) {
    pattern.loops[pattern.depth++] = {static_cast<uint32_t>(counts[axis]), static_cast<int32_t>(strides[axis] * size)};
  }
  return pattern;
}

/// If a descriptor cannot hold all the loops, the shortest is unrolled into several messages.
void add_messages(Walk walk, Place source, int64_t size, std::vector<Multicast::Message>& messages) {
  const auto from = pattern_of(walk, source.offset + walk.from * size, &Walk::Loop::from_step, size);
  const auto to = pattern_of(walk, walk.to * size, &Walk::Loop::to_step, size);
  if (from && to) return messages.push_back({source.buffer, *from, *to});
  const auto shortest = std::ranges::min_element(walk.loops, {}, &Walk::Loop::count);
  const Walk::Loop unrolled = *shortest;
  walk.loops.erase(shortest);
  for (int64_t i = 0; i < unrolled.count; ++i, walk.from += unrolled.from_step, walk.to += unrolled.to_step) {
    add_messages(walk, source, size, messages);
  }
}

/// Sends so many bytes from a literal's buffer, in the longest runs that divide them.
isa::Pattern repeated_literal(int64_t bytes) {
  const int64_t run = bytes <= literal_bytes ? bytes : std::gcd(bytes, literal_bytes);
  return {0, static_cast<uint32_t>(run), bytes > run ? 1U : 0U, {{static_cast<uint32_t>(bytes / run), 0}}};
}

/// Makes the buffers of the weights and variables behind a view, if this is their first use.
void add_source_buffers(const Lowering& lowering, const View& view) {
  lowering.bindings.visit_storages(view, [&](StorageId id) { lowering.buffers.places(id); });
}

/// Adds the messages for a walk over a view. Several threads may call it at once, after `add_source_buffers`.
void add_walk(const Lowering& lowering, const View& view, const Walk& walk, Delivery& delivery) {
  const int64_t size = size_of(view.type);
  std::vector<Multicast::Message>& messages = delivery.messages;
  const int64_t earlier = std::ssize(messages);
  lowering.bindings.trace(view, walk, [&](const Bindings::Source& source) {
    if (!source.storage) {
      check_pieces(std::ssize(messages) - earlier, lowering.machine);
      const size_t first = messages.size();
      // In a grid without axes, every step reads the same element.
      split_uncut(source.walk, {}, [&](const CellWalk& piece) { add_messages(piece.through({}), {}, size, messages); });
      for (size_t i = first; i < messages.size(); ++i) {
        messages[i].from = repeated_literal(messages[i].to.bytes());
        delivery.literals.emplace_back(i, source.literal);
      }
      return;
    }
    const Layout& layout = lowering.storages[*source.storage].layout.value();
    const std::vector<Place>& places = lowering.buffers.places(*source.storage);
    split(source.walk, layout.cuts, [&](const CellWalk& piece) {
      check_pieces(std::ssize(messages) - earlier, lowering.machine);
      auto [cell, in_cell] = locate(piece, layout);
      add_messages(std::move(in_cell), places[cell], size, messages);
    });
  });
}

/// Removes the messages that would copy bytes of `receiver` onto themselves.
void drop_messages_to_self(Delivery& delivery, BufferId receiver) {
  const auto same_loop = [](isa::Pattern::Loop a, isa::Pattern::Loop b) {
    return a.count == b.count && a.stride == b.stride;
  };
  auto literal = delivery.literals.begin();
  size_t kept = 0;
  for (size_t i = 0; i < delivery.messages.size(); ++i) {
    const auto& [source, from, to] = delivery.messages[i];
    if (literal != delivery.literals.end() && literal->first == i) {
      (literal++)->first = kept;
    } else if (source == receiver && from.address == to.address && from.run == to.run &&
               std::ranges::equal(std::span(from.loops, from.depth), std::span(to.loops, to.depth), same_loop)) {
      continue;
    }
    delivery.messages[kept++] = delivery.messages[i];
  }
  delivery.messages.resize(kept);
}

/// A multicast's literals are kept on its first receiver, which is where the planner has charged for them.
void queue(const Lowering& lowering, Delivery delivery, std::vector<BufferId> receivers) {
  const TileId first = lowering.builder.program().tile_of(receivers.front());
  for (const auto& [message, bits] : delivery.literals)
    delivery.messages[message].source = lowering.builder.literal(first, bits);
  delivery.messages.shrink_to_fit();
  lowering.builder.queue({std::move(receivers), std::move(delivery.messages)});
}

}  // namespace

std::vector<Place> fetch(const Lowering& lowering, const Task& task, size_t operand) {
  const Fetch& planned = task.operands[operand];
  const std::vector<TileId>& tiles = task.work.tiles;
  const int64_t size = size_of(planned.view.type);
  const Boxes boxes(task.work, planned.needs);
  add_source_buffers(lowering, planned.view);

  std::vector<Place> places(tiles.size());
  std::vector<size_t> sent;
  for (size_t box = 0; box < boxes.size(); ++box) {
    const std::optional<StoredRun>& run = planned.in_place[box];
    const std::optional<TileId> holder = tile_of(run, lowering.storages);
    bool all_in_place = true;
    for (const uint32_t cell : boxes.cells(box)) {
      if (run && tiles[cell] == holder) {
        places[cell] = lowering.buffers.places(run->storage)[run->cell] + run->offset * size;
      } else {
        all_in_place = false;
      }
    }
    if (!all_in_place) sent.push_back(box);
  }

  std::vector<Delivery> deliveries(sent.size());
  std::vector<int64_t> bytes(sent.size());
  parallel_for(sent.size(), [&](size_t i) {
    const Walk walk = boxes.walk(sent[i], planned.view, planned.order);
    bytes[i] = walk.elements() * size;
    // A box that cannot fit will be reported, and may have any number of pieces.
    if (bytes[i] > 0 && bytes[i] <= lowering.machine.tile.memory) add_walk(lowering, planned.view, walk, deliveries[i]);
  });

  for (size_t i = 0; i < sent.size(); ++i) {
    // In its last passes, a product has nothing left to do in its smaller cells.
    if (bytes[i] == 0) continue;
    const size_t box = sent[i];
    std::vector<BufferId> receivers;
    for (const uint32_t cell : boxes.receivers(box, tile_of(planned.in_place[box], lowering.storages)))
      places[cell] = {receivers.emplace_back(lowering.builder.buffer(tiles[cell], bytes[i]))};
    for (const uint32_t cell : boxes.cells(box)) places[cell] = places[boxes.first_on_tile(cell)];
    queue(lowering, std::move(deliveries[i]), std::move(receivers));
  }
  if (task.overwrites == operand) lowering.buffers.adopt(task.result.value(), places);
  return places;
}

void copy_into(const Lowering& lowering, const View& view, StorageId target) {
  const std::vector<Place>& places = lowering.buffers.places(target);
  add_source_buffers(lowering, view);
  const Layout& layout = lowering.storages[target].layout.value();
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    Delivery delivery;
    walks_into_cell(view, layout, cell, [&](const Walk& walk) { add_walk(lowering, view, walk, delivery); });
    // What is already in its place stays there, so an update of a part of a variable moves only that part.
    const BufferId buffer = places[cell].buffer;
    drop_messages_to_self(delivery, buffer);
    if (!delivery.messages.empty()) queue(lowering, std::move(delivery), {buffer});
  }
}

void broadcast_into(const Lowering& lowering, const View& view, std::vector<BufferId> targets) {
  add_source_buffers(lowering, view);
  Delivery delivery;
  add_walk(lowering, view, {view.offset}, delivery);
  queue(lowering, std::move(delivery), std::move(targets));
}

}  // namespace ipusim::compiler
