#pragma once

#include "compiler/plan/bindings.hpp"
#include "compiler/plan/memory_budget.hpp"
#include "compiler/plan/schedule.hpp"

namespace ipusim::compiler {

/// How a view's axis lies in tile memory.
struct Grain {
  /// An axis with a smaller stride lies further in. It is only good for comparing the axes of one view.
  int64_t stride;
  /// Roughly how many neighbours along the axis share a tile.
  int64_t run;
};

/// The axes of a view, outermost in memory first.
Shape memory_order(std::span<const Grain> grains);

/// Adds storages to a plan and gives them layouts. A weight or variable has none until its first user chooses one.
class StorageMap {
 public:
  /// What the planner knows about a storage, beyond what the plan records.
  struct Notes {
    /// The step that last wrote it.
    StepIndex ready = before_all_steps;
    /// It is the table of a tied gather.
    bool tied = false;
  };

  StorageMap(Plan& plan, Bindings& bindings, MemoryBudget& memory)
      : plan_(plan), bindings_(bindings), memory_(memory) {}

  [[nodiscard]] const std::deque<Storage>& all() const { return plan_.storages; }
  [[nodiscard]] Storage& operator[](StorageId id) const { return plan_.storages[id]; }
  [[nodiscard]] Notes& notes(StorageId id) { return notes_[id]; }

  /// The layout in terms of a view's own axes, if the view only renames the axes of a storage that has one on the
  /// compute tiles.
  [[nodiscard]] std::optional<Layout> layout_of(const View& view) const;
  [[nodiscard]] std::vector<Grain> grains_of(const View& view) const;
  /// Whether the view's base is a storage that has no layout yet.
  [[nodiscard]] bool is_unplaced(const View& view) const { return view.storage && !(*this)[*view.storage].layout; }

  StorageId add(Storage storage);
  /// Adds the storage for a result. The caller notes when it is ready.
  StorageId allocate(DataType type, Layout layout);

  /// If the view only renames the axes of a storage without a layout, gives it this one. Each cell of a loaded storage
  /// goes to one of its `users` if their memory allows; without users, it prefers its tile in the layout.
  void place_like(const View& view, const Layout& layout, std::span<const std::vector<TileId>> users = {});
  /// Gives a plain layout to each storage behind the view that has none.
  void place_all(const View& view);

 private:
  void place(Storage& storage, Layout layout, std::span<const std::vector<TileId>> users);

  Plan& plan_;
  Bindings& bindings_;
  MemoryBudget& memory_;
  std::deque<Notes> notes_;
};

}  // namespace ipusim::compiler
