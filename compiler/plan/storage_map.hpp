#pragma once

#include <limits>

#include "compiler/plan/grains.hpp"
#include "compiler/plan/memory_budget.hpp"
#include "compiler/plan/schedule.hpp"

namespace ipusim::compiler {

/// Adds storages to a plan, gives them layouts, and charges the memory budget for them while they are live. A weight or
/// variable has no layout until its first user chooses one.
class StorageMap {
 public:
  static constexpr NodeId never = std::numeric_limits<NodeId>::max();

  /// What the planner knows about a storage, beyond what the plan records.
  struct Notes {
    /// The step that last wrote it.
    StepIndex ready = before_all_steps;
    /// It is the table of a tied gather.
    bool tied = false;
    /// The last node that needs it.
    NodeId last_use = never;
    /// It holds the result of an operation, and is no variable or weight.
    bool is_result = false;
    /// A node that may write over it although it is no result, because it holds a variable that is being updated.
    NodeId updater = never;
    /// Some of its cells may be the very buffers of this other storage.
    std::optional<StorageId> alias;
    /// Its index among the groups of weights that must have one layout.
    std::optional<size_t> group;
  };

  StorageMap(Plan& plan, Bindings& bindings, MemoryBudget& memory)
      : plan_(plan), bindings_(bindings), memory_(memory) {}

  [[nodiscard]] const std::deque<Storage>& all() const { return plan_.storages; }
  [[nodiscard]] Storage& operator[](StorageId id) const { return plan_.storages[id]; }
  [[nodiscard]] Notes& notes(StorageId id) { return notes_[id]; }

  /// The layout in terms of a view's own axes, if the view falls into a grid of boxes that each lie contiguously on one
  /// compute tile.
  [[nodiscard]] std::optional<Layout> layout_of(const View& view) const;
  /// The same without the tiles. It is much quicker, because it checks only the first and the last box.
  [[nodiscard]] std::optional<Layout> grid_of(const View& view) const;
  [[nodiscard]] std::vector<Grain> grains_of(const View& view) const {
    return find_grains(bindings_, plan_.storages, view);
  }
  /// The step that wrote the middle element of a view.
  [[nodiscard]] StepIndex ready_of(const View& view) const;

  /// Whether the view's base is a storage that has no layout yet.
  [[nodiscard]] bool is_unplaced(const View& view) const { return view.storage && !(*this)[*view.storage].layout; }
  /// If the view only rearranges whole storages that have no layout, so that `place_like` will work, the number of
  /// tensors that will take that layout. Otherwise 0.
  [[nodiscard]] int64_t free_copies(const View& view) const;

  StorageId add(Storage storage);
  /// Makes storages take one layout, tile for tile, when the first of them is given one.
  void group(std::vector<StorageId> members);
  /// Adds the storage for a result of the node that is being planned. The caller notes when it is ready.
  StorageId allocate(DataType type, Layout layout);
  /// Charges the tiles for a storage until the end of its last use.
  void hold(StorageId id);

  /// Gives the storages behind a view this layout, if they are free. Each cell of a loaded storage goes to one of its
  /// `users` if their memory allows; without users, it prefers its tile in the layout.
  void place_like(const View& view, Layout layout, std::span<const std::span<const TileId>> users = {});
  /// Gives a plain layout to each storage behind the view that has none.
  void place_all(const View& view);
  /// A layout that spreads a tensor evenly over as many tiles as it deserves, with its axes stored in `order`. Its
  /// elements are to go through so many `steps` of a formula.
  [[nodiscard]] Layout plain_layout(const TensorType& type, const Shape& order, size_t steps = 1) const;

  /// Ends the planning of a node, and refunds the storages that no later one needs.
  void finish(NodeId node);
  /// Whether nothing needs what a storage holds after the node that is being planned.
  [[nodiscard]] bool dies_now(StorageId id) const {
    return (notes_[id].is_result && notes_[id].last_use <= now_) || notes_[id].updater == now_;
  }

  /// Lets nodes that are still to be planned stand in grids, for as long as it lasts, to see what would follow.
  class Trial {
   public:
    explicit Trial(StorageMap& map) : map_(map) {}
    Trial(const Trial&) = delete;
    Trial& operator=(const Trial&) = delete;
    ~Trial();

    void assume(NodeId node, Layout grid);

   private:
    StorageMap& map_;
    std::vector<NodeId> nodes_;
  };

 private:
  [[nodiscard]] std::optional<Layout> renamed(const View& view, bool with_tiles) const;
  [[nodiscard]] std::optional<TileId> holder_of(const View& view, const Layout& grid, size_t cell) const;
  /// The first storage behind a view, if all of them are free.
  [[nodiscard]] std::optional<StorageId> free_storage(const View& view, int depth = 0) const;
  void adopt(const View& view, const Layout& layout);
  void set_layout(StorageId id, Layout layout);

  Plan& plan_;
  Bindings& bindings_;
  MemoryBudget& memory_;
  std::deque<Notes> notes_;
  std::vector<std::vector<StorageId>> groups_;
  /// The node that is being planned.
  NodeId now_ = 0;
  /// The storages that the tiles are charged for, by a node at which they may die.
  std::multimap<NodeId, StorageId> held_;
};

}  // namespace ipusim::compiler
