#include "compiler/lower/fetch.hpp"

#include <algorithm>

#include "compiler/parallel.hpp"
#include "compiler/tile/allocation.hpp"

namespace ipusim::compiler {
namespace {

/// The messages that fill one dense box. Those from literals have no source buffer yet.
struct Delivery {
  std::vector<Multicast::Message> messages;
  std::vector<std::pair<size_t, uint32_t>> literals;
  StepIndex ready = before_all_steps;

  /// Whether the box lies, just as it is wanted, in one run of one buffer.
  [[nodiscard]] bool is_one_run() const {
    return messages.size() == 1 && literals.empty() && messages[0].from.depth == 0 && messages[0].to.depth == 0;
  }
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

void add_messages(Walk walk, Place source, int64_t size, std::vector<Multicast::Message>& messages) {
  const auto from = pattern_of(walk, source.offset + walk.from * size, &Walk::Loop::from_step, size);
  const auto to = pattern_of(walk, walk.to * size, &Walk::Loop::to_step, size);
  if (from && to) return messages.push_back({source.buffer, *from, *to});
  const auto shortest = std::ranges::min_element(walk.loops, {}, &Walk::Loop::count);
  const Walk::Loop unrolled = *shortest;
  walk.loops.erase(shortest);
  for (int64_t pass = 0; pass < unrolled.count; ++pass, walk.from += unrolled.from_step, walk.to += unrolled.to_step) {
    add_messages(walk, source, size, messages);
  }
}

Delivery plan_delivery(const Lowering& lowering, NodeId base, const Walk& walk, int64_t size) {
  Delivery delivery;
  lowering.storage.trace(base, walk, [&](const StorageMap::Source& source) {
    if (std::ssize(delivery.messages) > lowering.machine().tile.memory) {
      throw OutOfMemory("a tile would need more exchange descriptors than it has memory for");
    }
    if (source.storage == nullptr) {
      const size_t first = delivery.messages.size();
      add_messages(source.walk.through({}), {}, size, delivery.messages);
      for (size_t i = first; i < delivery.messages.size(); ++i) delivery.literals.emplace_back(i, source.literal);
      return;
    }
    const Layout& layout = source.storage->layout.value();
    Shape extents(layout.rank());
    int64_t cell = 0;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      const Cuts& cuts = layout.cuts[axis];
      const int64_t part = source.walk.part[axis];
      extents[axis] = cuts[part + 1] - cuts[part];
      cell = cell * (std::ssize(cuts) - 1) + part;
    }
    add_messages(source.walk.through(dense_strides(extents, layout.order)), source.storage->places[cell], size,
                 delivery.messages);
    delivery.ready = std::max(delivery.ready, source.storage->ready);
  });
  return delivery;
}

Walk walk_over(const View& view, const Shape& origin, const Shape& extents, const Shape& order) {
  const Shape dense = dense_strides(extents, order);
  Walk walk{view.offset + offset_of(origin, view.strides)};
  for (const int64_t axis : order) walk.loops.push_back({extents[axis], view.strides[axis], dense[axis]});
  return walk;
}

void queue(const Lowering& lowering, Delivery delivery, std::vector<BufferId> receivers) {
  if (receivers.empty()) return;
  const TileId first = lowering.builder.program().tile_of(receivers.front());
  for (const auto& [message, bits] : delivery.literals)
    delivery.messages[message].source = lowering.builder.literal(first, bits);
  delivery.messages.shrink_to_fit();
  lowering.builder.queue({std::move(receivers), std::move(delivery.messages)}, delivery.ready);
}

/// The grid that the needs make of the view, if they cover it exactly once.
std::optional<Layout> as_layout(const View& view, const std::vector<Need>& needs, const Shape& order) {
  Layout layout{{}, order};
  for (size_t axis = 0; axis < needs.size(); ++axis) {
    Cuts& cuts = layout.cuts.emplace_back(Cuts{0});
    for (const Need::Range& range : needs[axis].ranges) {
      if (range.first != cuts.back()) return std::nullopt;
      cuts.push_back(range.first + range.count);
    }
    if (cuts.back() != view.shape[axis]) return std::nullopt;
  }
  layout.tiles.resize(element_count(layout.parts()));
  return layout;
}

}  // namespace

Layout Lowering::contiguous(const Node& node, const Shape& shape) const {
  const bool io = node.directives.io_tiles && options.io_tiles > 0;
  Layout layout = spread(shape, all_axes(shape.size()), io ? options.io_tiles : machine().chip.tiles);
  for (TileId& tile : layout.tiles) tile.value += io ? machine().chip.tiles : 0;
  return layout;
}

Need Need::along(const Layout& work, size_t axis) {
  Need need{static_cast<int64_t>(axis)};
  const Cuts& cuts = work.cuts[axis];
  for (size_t part = 1; part < cuts.size(); ++part)
    need.ranges.push_back({cuts[part - 1], cuts[part] - cuts[part - 1]});
  return need;
}

std::vector<Need> same_cells(const Layout& work) {
  std::vector<Need> needs;
  for (size_t axis = 0; axis < work.rank(); ++axis) needs.push_back(Need::along(work, axis));
  return needs;
}

std::vector<Place> fetch(const Lowering& lowering, const View& view, const Layout& work, const std::vector<Need>& needs,
                         const Shape& order) {
  // Boxes are numbered in row-major order of the needs' ranges.
  Shape choices;
  for (const Need& need : needs) choices.push_back(std::ssize(need.ranges));
  const Shape box_strides = row_major_strides(choices);
  Shape box_steps(work.rank(), 0);
  for (size_t axis = 0; axis < needs.size(); ++axis) {
    if (needs[axis].work_axis >= 0) box_steps[needs[axis].work_axis] = box_strides[axis];
  }
  const auto boxes = static_cast<size_t>(element_count(choices));
  std::vector<std::vector<size_t>> cells(boxes);
  std::vector<std::vector<TileId>> users(boxes);
  const Shape parts = work.parts();
  Shape part(work.rank(), 0);
  for (size_t cell = 0; cell < work.cells(); ++cell, next_index(part, parts)) {
    cells[offset_of(part, box_steps)].push_back(cell);
    users[offset_of(part, box_steps)].push_back(work.tiles[cell]);
  }

  auto layout = as_layout(view, needs, order);
  for (size_t box = 0; layout && box < boxes; ++box) layout->tiles[box] = users[box].front();
  if (!layout || !lowering.storage.place_like(view, std::move(*layout), users)) lowering.storage.place_all(view);

  const int64_t size = size_of(view.type);
  std::vector<Delivery> deliveries(boxes);
  std::vector<int64_t> bytes(boxes);
  parallel_for(boxes, [&](size_t box) {
    Shape origin = unravel(static_cast<int64_t>(box), choices);
    Shape extents(needs.size());
    for (size_t axis = 0; axis < needs.size(); ++axis) {
      const Need::Range range = needs[axis].ranges[origin[axis]];
      origin[axis] = range.first;
      extents[axis] = range.count;
    }
    bytes[box] = element_count(extents) * size;
    // A box that cannot fit will be reported, and may have any number of pieces.
    if (bytes[box] <= lowering.machine().tile.memory) {
      deliveries[box] = plan_delivery(lowering, view.base, walk_over(view, origin, extents, order), size);
    }
  });

  std::vector<Place> places(work.cells());
  for (size_t box = 0; box < boxes; ++box) {
    // A tile may have several cells, but can only receive a message once.
    std::map<TileId, Place> on_tile;
    if (deliveries[box].is_one_run()) {
      const Multicast::Message& run = deliveries[box].messages[0];
      on_tile[lowering.builder.program().tile_of(run.source)] = {run.source, run.from.address};
    }
    std::vector<BufferId> receivers;
    for (const size_t cell : cells[box]) {
      const auto [entry, fresh] = on_tile.try_emplace(work.tiles[cell]);
      if (fresh) entry->second = {receivers.emplace_back(lowering.builder.buffer(work.tiles[cell], bytes[box]))};
      places[cell] = entry->second;
    }
    lowering.builder.note_use(deliveries[box].ready);
    queue(lowering, std::move(deliveries[box]), std::move(receivers));
  }
  return places;
}

void copy_into(const Lowering& lowering, const View& view, const Storage& target) {
  lowering.storage.place_all(view);
  const Layout& layout = target.layout.value();
  const View flat{view.base, view.type, 0, layout.shape(), row_major_strides(layout.shape())};
  const std::vector<Cuts> grid = uncut(view.shape);
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    // The layout's shape may be a reshape of the view's.
    Delivery all{.ready = target.ready};
    split(walk_over(flat, layout.origin(cell), layout.extents(cell), layout.order), grid, [&](const CellWalk& piece) {
      const Delivery part =
          plan_delivery(lowering, view.base, piece.through(view.strides, view.offset), size_of(view.type));
      for (const auto& [message, bits] : part.literals) all.literals.emplace_back(all.messages.size() + message, bits);
      all.messages.insert(all.messages.end(), part.messages.begin(), part.messages.end());
      all.ready = std::max(all.ready, part.ready);
    });
    queue(lowering, std::move(all), {target.places[cell].buffer});
  }
}

void broadcast_into(const Lowering& lowering, const View& view, std::vector<BufferId> targets) {
  lowering.storage.place_all(view);
  const Walk walk = walk_over(view, Shape(view.shape.size(), 0), view.shape, all_axes(view.shape.size()));
  queue(lowering, plan_delivery(lowering, view.base, walk, size_of(view.type)), std::move(targets));
}

}  // namespace ipusim::compiler
