#include "compiler/plan/planning.hpp"

#include <algorithm>
#include <set>

#include "compiler/plan/boxes.hpp"
#include "compiler/threads/parallel.hpp"
#include "spec/machine/timing.hpp"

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

/// The cuts that the needs make of the view, if they cover it exactly once.
std::optional<std::vector<Cuts>> cuts_of_needs(const View& view, const std::vector<Need>& needs) {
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

}  // namespace

Layout Planning::contiguous(const Node& node, const Shape& shape) const {
  const bool io = node.directives.io_tiles && options.io_tiles > 0;
  const Shape order = all_axes(shape.size());
  const int64_t elements = element_count(shape);
  const int64_t tiles = tiles_for(elements, io ? options.io_tiles : machine.chip.tiles);
  const int64_t size = size_of(node.inputs.empty() ? node.type.type : module.nodes[node.inputs.back()].type.type);
  // A grid of stretches may leave many tiles empty. If that is too uneven, each tile takes several shorter stretches.
  constexpr int64_t most_stretches = 16;
  Shape blocks = outer_blocks(shape, order, tiles);
  const bool even = (element_count(blocks) - elements / tiles) * size <= memory.imbalance_bytes();
  for (int64_t each = 2; !even && each <= most_stretches && element_count(blocks) * size > memory.imbalance_bytes();
       each *= 2)
    blocks = outer_blocks(shape, order, tiles * each);
  Layout layout = Layout::blocked(shape, blocks, order);
  const int64_t cells = std::ssize(layout.tiles);
  for (TileId& tile : layout.tiles)
    tile = TileId{(cells > tiles ? tile.value * tiles / cells : tile.value) + (io ? machine.chip.tiles : 0)};
  return layout;
}

std::vector<Need> Planning::same_cells(const Layout& work) {
  std::vector<Need> needs;
  for (size_t axis = 0; axis < work.rank(); ++axis) needs.push_back(Need::along(work, axis));
  return needs;
}

void Planning::place_for_users(const Layout& work, const View& view, const std::vector<Need>& needs,
                               const Shape& order) const {
  const int64_t copies = storage.free_copies(view);
  auto cuts = copies > 0 ? cuts_of_needs(view, needs) : std::nullopt;
  if (!cuts) return;
  const Layout grid{std::move(*cuts), order};
  const Boxes boxes(work, needs);
  const Shape box = grid.blocks();
  const int64_t size = size_of(view.type);
  const int64_t pieces = memory.pieces_for(element_count(box) * size * copies, static_cast<int64_t>(boxes.size()));
  const int64_t granule = std::max<int64_t>(message_bytes_per_cycle(machine, machine.chip.tiles) / size, 1);
  Subdivision finer(grid.cuts, even_blocks(box, order, pieces, granule));

  std::vector<std::vector<TileId>> users_of_box(boxes.size());
  for (size_t i = 0; i < boxes.size(); ++i) {
    for (const uint32_t cell : boxes.cells(i)) users_of_box[i].push_back(work.tiles[cell]);
  }
  Layout layout{std::move(finer.cuts), order};
  std::vector<std::span<const TileId>> users;
  for (const Subdivision::Piece& piece : finer.pieces) {
    const std::span<const TileId> own = users.emplace_back(users_of_box[piece.cell]);
    layout.tiles.push_back(own[piece.index % own.size()]);
  }
  storage.place_like(view, std::move(layout), users);
}

void Planning::fetch(Task& task, const View& view, std::vector<Need> needs, Shape order) const {
  Fetch& operand = task.operands.emplace_back(Fetch{view, std::move(needs), std::move(order)});
  const Boxes boxes(task.work, operand.needs);
  place_for_users(task.work, view, operand.needs, operand.order);
  storage.place_all(view);

  operand.in_place.resize(boxes.size());
  std::vector<Origins> origins(boxes.size());
  std::vector<int64_t> bytes(boxes.size());
  parallel_for(boxes.size(), [&](size_t box) {
    const Walk walk = boxes.walk(box, view, operand.order);
    bytes[box] = walk.elements() * size_of(view.type);
    // A box that cannot fit will be reported, and may have any number of pieces.
    if (bytes[box] == 0 || bytes[box] > machine.tile.memory) return;
    // A tile that left a broadcast out would keep its neighbour from receiving it at the broadcast rate.
    if (is_broadcast(machine, std::ssize(boxes.receivers(box, std::nullopt))))
      return origins[box].add(*this, view, walk);
    origins[box].add(*this, view, walk, [&](StorageId id, const Walk& only) {
      operand.in_place[box] = find_run(id, storage[id].layout.value(), only);
    });
  });

  for (size_t box = 0; box < boxes.size(); ++box) {
    schedule.note_use(origins[box].ready);
    const Boxes::Cells receivers = boxes.receivers(box, tile_of(operand.in_place[box], storage.all()));
    if (receivers.empty() || bytes[box] == 0) continue;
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

bool Planning::may_overwrite(const Node& node, size_t index) const {
  const View view = input(node, index);
  return view.storage && storage.dies_now(*view.storage) && !storage.notes(*view.storage).alias &&
         !schedule.has_waiting_transfers() && !view.repeats() &&
         element_count(view.shape) == storage[*view.storage].type.elements();
}

bool Planning::try_to_overwrite(Task& task, uint32_t operand) const {
  const Fetch& taken = task.operands[operand];
  const Layout& work = task.work;
  if (taken.view.shape != work.shape() || taken.in_place.size() != work.cells() || !work.is_ordered_as(taken.order) ||
      schedule.has_waiting_transfers())
    return false;
  // Writing over a variable that the result is assigned to also saves the copy of that assignment.
  const auto is_updated = [&](const Fetch& fetch) {
    return fetch.view.storage && storage.notes(*fetch.view.storage).updater == node_id;
  };
  if (!is_updated(taken) && std::ranges::any_of(task.operands, is_updated)) return false;
  const auto original = [&](StorageId id) { return storage.notes(id).alias.value_or(id); };
  std::set<StorageId> originals;
  std::set<std::pair<StorageId, uint32_t>> cells;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const std::optional<StoredRun>& run = taken.in_place[cell];
    if (!run || tile_of(run, storage.all()) != work.tiles[cell]) continue;
    const Shape held = storage[run->storage].layout.value().extents(run->cell);
    if (!storage.dies_now(run->storage) || !storage.dies_now(original(run->storage)) ||
        element_count(held) != element_count(work.extents(cell)) || !cells.emplace(run->storage, run->cell).second)
      return false;
    originals.insert(original(run->storage));
  }
  // Another operand that reads the same memory in place might do so after it has been overwritten.
  for (const Fetch& other : task.operands) {
    const auto clashes = [&](const std::optional<StoredRun>& run) {
      return run && originals.contains(original(run->storage));
    };
    if (&other != &taken && std::ranges::any_of(other.in_place, clashes)) return false;
  }
  task.overwrites = operand;
  return true;
}

void Planning::compute(Task& task, DataType type, Layout result) const {
  const StorageId id = storage.allocate(type, std::move(result));
  task.result = id;
  storage.notes(id).ready = schedule.compute(task);
}

}  // namespace ipusim::compiler
