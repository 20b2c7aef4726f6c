#include "compiler/plan/planning.hpp"

#include <algorithm>

#include "compiler/plan/boxes.hpp"
#include "compiler/threads/parallel.hpp"

namespace ipusim::compiler {
namespace {

/// What the schedule and the memory budget need to know about where a box comes from. Finding this is much quicker
/// than writing the box's messages, because a walk over a storage is not split between that storage's cells.
struct Origins {
  StepIndex ready = before_all_steps;
  bool on_io_tile = false;
  boost::container::small_vector<uint32_t, 2> literals;

  void add(const Planning& planning, StorageId id) {
    ready = std::max(ready, planning.storage.notes(id).ready);
    on_io_tile |= planning.memory.is_io_tile(planning.storage[id].layout.value().tiles[0]);
  }

  /// Adds those of a walk over a view. If the walk reads just one stretch of one storage, `only_source` is given that.
  template <typename OnlySource>
  void add(const Planning& planning, const View& view, const Walk& walk, const OnlySource& only_source) {
    if (view.storage) {
      add(planning, *view.storage);
      return only_source(*view.storage, walk);
    }
    int64_t pieces = 0;
    std::optional<std::pair<StorageId, Walk>> first;
    planning.bindings.trace(view, walk, [&](const Bindings::Source& source) {
      check_pieces(pieces, planning.machine);
      if (source.storage) {
        add(planning, *source.storage);
        if (pieces == 0) first.emplace(*source.storage, source.walk);
      } else if (literals.empty() || literals.back() != source.literal) {
        literals.push_back(source.literal);
      }
      ++pieces;
    });
    if (pieces == 1 && first) only_source(first->first, first->second);
  }

  void add(const Planning& planning, const View& view, const Walk& walk) {
    add(planning, view, walk, [](StorageId, const Walk&) {});
  }

  /// Notes a multicast from these origins. Its literals are kept on its first receiver.
  void send(const Planning& planning, TileId first_receiver) const {
    for (const uint32_t bits : literals) planning.memory.house_literal(first_receiver, bits);
    planning.schedule.note_send(ready, on_io_tile);
  }
};

/// The run of one cell that a walk over a storage copies unchanged, if that is all that it does.
std::optional<StoredRun> run_of(StorageId id, const Layout& layout, const Walk& walk) {
  const std::optional<CellWalk> piece = within_one_cell(walk, layout.cuts);
  if (!piece) return std::nullopt;
  const auto [cell, in_cell] = locate(*piece, layout);
  if (!in_cell.is_contiguous()) return std::nullopt;
  return StoredRun{id, static_cast<uint32_t>(cell), static_cast<uint32_t>(in_cell.from)};
}

/// The cuts that the needs make of the view, if they cover it exactly once.
std::optional<std::vector<Cuts>> grid_of(const View& view, const std::vector<Need>& needs) {
  std::vector<Cuts> grid;
  for (size_t axis = 0; axis < needs.size(); ++axis) {
    Cuts& cuts = grid.emplace_back(Cuts{0});
    for (const Need::Range& range : needs[axis].ranges) {
      if (range.first != cuts.back()) return std::nullopt;
      cuts.push_back(range.first + range.count);
    }
    if (cuts.back() != view.shape[axis]) return std::nullopt;
  }
  return grid;
}

/// Gives the operand's storage a cell for each box, near the cells that use that box, if it has no layout yet.
void place_for_users(StorageMap& storage, const Fetch& fetch, const Layout& work, const Boxes& boxes) {
  auto grid = storage.is_unplaced(fetch.view) ? grid_of(fetch.view, fetch.needs) : std::nullopt;
  if (!grid) return;
  Layout layout{std::move(*grid), fetch.order};
  std::vector<std::vector<TileId>> users(boxes.size());
  for (size_t box = 0; box < boxes.size(); ++box) {
    for (const uint32_t cell : boxes.cells(box)) users[box].push_back(work.tiles[cell]);
    layout.tiles.push_back(users[box].front());
  }
  storage.place_like(fetch.view, layout, users);
}

}  // namespace

Layout Planning::contiguous(const Node& node, const Shape& shape) const {
  const bool io = node.directives.io_tiles && options.io_tiles > 0;
  Layout layout = spread(shape, all_axes(shape.size()), io ? options.io_tiles : machine.chip.tiles);
  for (TileId& tile : layout.tiles) tile.value += io ? machine.chip.tiles : 0;
  return layout;
}

std::vector<Need> Planning::same_cells(const Layout& work) {
  std::vector<Need> needs;
  for (size_t axis = 0; axis < work.rank(); ++axis) needs.push_back(Need::along(work, axis));
  return needs;
}

void Planning::fetch(Task& task, const View& view, std::vector<Need> needs, Shape order) const {
  Fetch& operand = task.operands.emplace_back(Fetch{view, std::move(needs), std::move(order)});
  const Boxes boxes(task.work, operand.needs);
  place_for_users(storage, operand, task.work, boxes);
  storage.place_all(view);

  operand.in_place.resize(boxes.size());
  std::vector<Origins> origins(boxes.size());
  std::vector<int64_t> bytes(boxes.size());
  parallel_for(boxes.size(), [&](size_t box) {
    const Walk walk = boxes.walk(box, view, operand.order);
    bytes[box] = walk.elements() * size_of(view.type);
    // A box that cannot fit will be reported, and may have any number of pieces.
    if (bytes[box] > machine.tile.memory) return;
    origins[box].add(*this, view, walk, [&](StorageId id, const Walk& only) {
      operand.in_place[box] = run_of(id, storage[id].layout.value(), only);
    });
  });

  for (size_t box = 0; box < boxes.size(); ++box) {
    schedule.note_use(origins[box].ready);
    const Boxes::Cells receivers = boxes.receivers(box, tile_of(operand.in_place[box], storage.all()));
    if (receivers.empty()) continue;
    memory.note_buffer(bytes[box]);
    origins[box].send(*this, task.work.tiles[receivers.front()]);
    for (const uint32_t cell : receivers) schedule.note_receive(task.work.tiles[cell], bytes[box]);
  }
}

Task Planning::copy(const View& view, StorageId target) const {
  storage.place_all(view);
  const Layout& layout = storage[target].layout.value();
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    // The copy must not land before what last wrote the target.
    Origins origins{.ready = storage.notes(target).ready};
    if (view.storage) {
      origins.add(*this, *view.storage);
    } else {
      walks_into_cell(view, layout, cell, [&](const Walk& walk) { origins.add(*this, view, walk); });
    }
    origins.send(*this, layout.tiles[cell]);
    schedule.note_receive(layout.tiles[cell], element_count(layout.extents(cell)) * size_of(storage[target].type.type));
  }
  return {.result = target, .form = CopyForm{view}};
}

Task Planning::condition(const View& view) const {
  storage.place_all(view);
  Origins origins;
  origins.add(*this, view, {view.offset});
  // The word starts out on tile 0 only. `reach_tiles` gives it to the others once it is known which tiles are used.
  origins.send(*this, TileId{0});
  schedule.note_receive(TileId{0}, sizeof(uint32_t));
  return {.form = CopyForm{view}};
}

void Planning::compute(Task& task, DataType type, Layout result) const {
  const StorageId id = storage.allocate(type, std::move(result));
  task.result = id;
  storage.notes(id).ready = schedule.compute(task);
}

}  // namespace ipusim::compiler
