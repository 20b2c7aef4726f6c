#include "compiler/plan/fold_search.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/plan/block_search.hpp"
#include "compiler/plan/exchange_cost.hpp"
#include "compiler/plan/vector_operands.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::compiler {
namespace {

class FoldSearch {
 public:
  FoldSearch(const Planning& planning, const FoldRound& round)
      : planning_(planning),
        machine_(planning.machine),
        round_(round),
        form_(round.form),
        memory_(planning.memory.working_bytes()) {
    for (const View& given : round.operands) {
      const View view = without_repeats(given);
      const bool lies_somewhere = planning.storage.free_copies(view) == 0;
      operands_.push_back({view, planning.storage.grains_of(view), lies_somewhere,
                           lies_somewhere && !given.repeats() ? held_work(view) : std::nullopt});
      element_size_ = std::max<int64_t>(element_size_, size_of(view.type));
    }
    for (const VectorFormula::Step& step : round.terms.steps)
      element_size_ = std::max<int64_t>(element_size_, isa::size_of(step.type));
    order_ = all_axes(round.shape.size());
    if (!operands_.empty()) {
      const auto elements = [](const Operand& operand) { return element_count(operand.view.shape); };
      order_ = memory_order(std::ranges::max_element(operands_, {}, elements)->grains);
    }
    // One instruction can then take all the folded axes.
    if (round.checked) order_ = with_folded_inside(order_);
  }

  [[nodiscard]] FoldChoice choose() const {
    std::optional<Candidate> best;
    const auto consider = [&](Layout work, bool fetched) {
      Candidate candidate = assess(std::move(work), fetched);
      if (!best || candidate.rank < best->rank) best = std::move(candidate);
    };
    int64_t holders = 1;
    for (const Operand& operand : operands_) {
      if (!operand.held) continue;
      holders = std::max(holders, std::ssize(operand.held->tiles));
      if (makes_progress(operand.held->blocks()) && (!round_.checked || operand.held->is_ordered_as(order_)))
        consider(*operand.held, false);
    }
    // However few its elements are, a tensor on very many tiles is gathered more quickly in two rounds than in one.
    const int64_t passes = 1 + std::ssize(round_.terms.steps) + round_.sequel.steps + 2 * round_.sequel.folds;
    const int64_t tiles = std::max(tiles_for(element_count(round_.shape) * passes, machine_.chip.tiles),
                                   std::min(static_cast<int64_t>(std::sqrt(holders)), machine_.chip.tiles));
    const bool unbeatable = best && best->rank <= Rank{memory_, false, least_fetching_cycles(tiles)};
    if (!unbeatable) {
      consider(Layout::blocked(round_.shape, search(tiles, order_, false), order_), true);
      consider(Layout::blocked(round_.shape, search(tiles, order_, true), order_), true);
      // The exchange can also turn columns into rows, an element at a time.
      const Shape by_rows = with_folded_inside(order_);
      if (form_.windows.empty() && !Layout::blocked(round_.shape, round_.shape, order_).is_ordered_as(by_rows))
        consider(Layout::blocked(round_.shape, search(tiles, by_rows, false), by_rows), true);
    }
    Candidate& chosen = best.value();
    if (chosen.fetched) chosen.choice.work = planning_.memory.deal(std::move(chosen.choice.work));
    return std::move(chosen.choice);
  }

 private:
  struct Operand {
    View view;
    std::vector<Grain> grains;
    /// Otherwise it is a weight, which will be put where it is needed.
    bool lies_somewhere;
    /// The work that would find it in place.
    std::optional<Layout> held;
  };

  /// The bytes or else the limit, whether a checked sum has partial results, and the cycles. The least is the best.
  using Rank = std::tuple<int64_t, bool, double>;

  struct Candidate {
    FoldChoice choice;
    bool fetched;
    Rank rank;
  };

  [[nodiscard]] bool is_folded(int64_t axis) const { return std::ranges::count(form_.folded, axis) > 0; }

  [[nodiscard]] Shape with_folded_inside(Shape order) const {
    std::ranges::stable_partition(order, [&](int64_t axis) { return !is_folded(axis); });
    return order;
  }

  [[nodiscard]] bool makes_progress(const Shape& block) const { return element_count(pick(block, form_.folded)) > 1; }

  /// Windows can be folded in place only if no cell needs its neighbour's elements.
  [[nodiscard]] std::optional<Layout> held_work(const View& view) const {
    std::optional<Layout> layout = planning_.storage.layout_of(view);
    for (const FoldForm::Window& window : form_.windows) {
      if (!layout || layout->cuts[window.positions].size() > 2) return std::nullopt;
      for (const int64_t axis : {window.positions, window.kernel}) layout->cuts[axis] = {0, round_.shape[axis]};
    }
    return layout;
  }

  [[nodiscard]] double exchange(const Traffic& traffic, int64_t cells) const {
    return exchange_cycles(machine_, traffic,
                           std::max(planning_.memory.tiles_in_use(), std::min(cells, machine_.chip.tiles)));
  }

  /// No cut that fetches an operand can take less than this.
  [[nodiscard]] double least_fetching_cycles(int64_t tiles) const {
    int64_t bytes = 0;
    for (const Operand& operand : operands_)
      bytes = std::max(bytes, element_count(operand.view.shape) * size_of(operand.view.type));
    return exchange(contiguous_traffic(machine_, ceil_div(bytes, tiles), 1), 1) + vector_launch_cycles(machine_);
  }

  [[nodiscard]] int64_t results_of(const Shape& block) const { return element_count(pick(block, form_.kept)); }

  /// Adds what it takes to bring an operand's boxes to the cells.
  void add_fetch(const Operand& operand, const Shape& block, const Shape& parts, const Shape& order, Traffic& traffic,
                 int64_t& bytes) const {
    Shape box = folded_box(form_, block);
    Audience audience{1};
    for (size_t axis = 0; axis < box.size(); ++axis) {
      (operand.view.shape[axis] == 1 ? audience.users : audience.boxes) *= parts[axis];
      box[axis] = std::min(box[axis], operand.view.shape[axis]);
    }
    bytes += element_count(box) * size_of(operand.view.type);
    if (operand.lies_somewhere)
      traffic = traffic + fetch_traffic(machine_, operand.view, operand.grains, box, order, audience);
  }

  /// An estimate of the rounds that follow if the cells give partial results: one, or two that each fold the square
  /// root of their number. The tiles that hold them can share out a block, as long as all their workers get an issue.
  [[nodiscard]] double combining(const Shape& block, const Shape& parts) const {
    const int64_t partials = element_count(pick(parts, form_.folded));
    if (partials == 1) return 0;
    const int64_t bytes = results_of(block) * size_of(round_.type);
    const int64_t issue = machine_.vector.bytes_per_issue;
    const auto round_of = [&](int64_t count) {
      const int64_t share = ceil_div(bytes, std::clamp<int64_t>(bytes / (machine_.tile.workers * issue), 1, count));
      return exchange(contiguous_traffic(machine_, count * share, count), element_count(parts)) +
             2 * vector_launch_cycles(machine_) + static_cast<double>(count * steps_for(share, issue));
    };
    return std::min(round_of(partials), 2 * round_of(static_cast<int64_t>(std::ceil(std::sqrt(partials)))));
  }

  /// The issues that take a cell's elements through the vector unit once, in rows of only kept or only folded axes.
  [[nodiscard]] int64_t pass_issues(const Shape& block, const Shape& order) const {
    int64_t row = 1;
    std::optional<bool> row_is_folded;
    for (size_t i = order.size(); i-- > 0;) {
      const int64_t axis = order[i];
      if (block[axis] == 1) continue;
      if (row_is_folded.value_or(is_folded(axis)) != is_folded(axis)) break;
      row_is_folded = is_folded(axis);
      row *= block[axis];
    }
    return element_count(block) / row * steps_for(row * element_size_, machine_.vector.bytes_per_issue);
  }

  /// A quick estimate of a cell's vertices, which leaves out how well the workers share them.
  [[nodiscard]] double rough_cycles(const Shape& block, const Shape& order) const {
    if (form_.windows.empty())
      return static_cast<double>(pass_issues(block, order) * (1 + std::ssize(round_.terms.steps)));
    // The windows of an axis make rows of what lies inside it. The supervisor loops over its positions, or else over
    // what lies outside it.
    const Shape box = folded_box(form_, block);
    int64_t outside = 1;
    int64_t inside = element_count(box);
    double cycles = 0;
    for (const int64_t axis : order) {
      inside /= box[axis];
      const auto window = std::ranges::find(form_.windows, axis, &FoldForm::Window::positions);
      if (window == form_.windows.end()) {
        outside *= box[axis];
        continue;
      }
      const bool contiguous = window->stride == 1;
      const int64_t row = inside * (contiguous ? block[axis] : 1);
      const int64_t rows = outside * (contiguous ? 1 : block[axis]);
      const int64_t iterations = contiguous || inside == 1 ? 1 : std::min(outside, block[axis]);
      cycles += static_cast<double>(block[window->kernel] - 1) *
                (static_cast<double>(rows * steps_for(row * element_size_, machine_.vector.bytes_per_issue)) +
                 static_cast<double>(iterations) * vector_launch_cycles(machine_));
      outside *= block[axis];
    }
    return cycles;
  }

  [[nodiscard]] Shape search(int64_t tiles, const Shape& order, bool cuts_folded) const {
    Shape granules(round_.shape.size(), 1);
    granules[order.back()] = std::max<int64_t>(machine_.vector.bytes_per_issue / element_size_, 1);
    for (const int64_t axis : form_.folded) {
      if (!cuts_folded || std::ranges::count(form_.windows, axis, &FoldForm::Window::kernel) > 0)
        granules[axis] = round_.shape[axis];
    }
    return search_blocks(round_.shape, granules, tiles, memory_, [&](const Shape& block, const Shape& parts) {
      if (!makes_progress(block)) return BlockCost{0, max_elements * 16};
      Traffic traffic;
      int64_t bytes = results_of(block) * size_of(round_.type);
      for (const Operand& operand : operands_) add_fetch(operand, block, parts, order, traffic, bytes);
      const double cycles =
          exchange(traffic, element_count(parts)) + rough_cycles(block, order) + combining(block, parts);
      return BlockCost{planning_.memory.score(cycles, traffic.code_bytes), bytes};
    });
  }

  [[nodiscard]] FoldStages stages(const Shape& block, const Shape& order, int64_t memory) const {
    FoldProblem problem = fold_problem(form_, block, round_.type, order);
    const Shape box = folded_box(form_, block);
    for (const Operand& operand : operands_)
      problem.inputs.push_back(dense_array(operand.view.type, operand.view.shape, box, order));
    problem.terms = round_.terms;
    problem.op = round_.op;
    problem.checks.flags = round_.checked ? isa::checks_overflow : 0;
    return {machine_, problem, memory};
  }

  /// What the later nodes take, given the cycles of one reduction in this cut without its fetch, and of that fetch.
  [[nodiscard]] double sequel_cycles(const Layout& work, double folding, double fetching, bool stays) const {
    const FoldSequel& sequel = round_.sequel;
    if (sequel.steps == 0 && sequel.folds == 0) return 0;
    const Shape block = work.blocks();
    const Shape parts = work.parts();
    // Unless each result is on the one tile that needs it, it has to be sent back.
    const int64_t sharers = element_count(pick(parts, form_.folded));
    const int64_t result_bytes = results_of(block) * size_of(round_.type);
    const double returning =
        stays && sharers == 1 ? 0
                              : exchange(contiguous_traffic(machine_, result_bytes, 1, sharers), element_count(parts));
    const int64_t elements = element_count(round_.shape);
    const int64_t even_bytes = elements / tiles_for(elements, machine_.chip.tiles) * element_size_;
    const int64_t mapping =
        sequel.steps * (stays ? pass_issues(block, work.order) : even_bytes / machine_.vector.bytes_per_issue);
    const auto folds = static_cast<double>(sequel.folds);
    return static_cast<double>(mapping) + (1 + folds) * returning + folds * (folding + (stays ? 0 : fetching));
  }

  [[nodiscard]] Candidate assess(Layout work, bool fetched) const {
    const Shape block = work.blocks();
    const Shape parts = work.parts();
    Traffic traffic;
    int64_t bytes = results_of(block) * size_of(round_.type);
    for (const Operand& operand : operands_) {
      const std::optional<Layout>& held = operand.held;
      if (!held || held->cuts != work.cuts || held->tiles != work.tiles || !held->is_ordered_as(work.order))
        add_fetch(operand, block, parts, work.order, traffic, bytes);
    }
    std::vector<int64_t> cells_on(machine_.chip.tiles);
    for (const TileId tile : work.tiles) ++cells_on[tile.value];
    const int64_t most_cells = std::ranges::max(cells_on);

    const FoldStages folding = stages(block, work.order, memory_ / most_cells - bytes);
    bytes = (bytes + folding.scratch_bytes()) * most_cells;
    const double fetching = exchange(traffic, element_count(parts));
    const double own = folding.cycles() * static_cast<double>(most_cells) + combining(block, parts);
    // The copy has to leave room for a result of its own size.
    const bool keeps_input = fetched && round_.sequel.may_keep_input && 2 * bytes <= memory_;
    const double cycles = fetching + own + sequel_cycles(work, own, fetching, !fetched || keeps_input);
    const bool partial = element_count(pick(parts, form_.folded)) > 1;
    return {{std::move(work), folding.scratch_bytes(), keeps_input},
            fetched,
            {std::max(bytes, memory_), round_.checked && partial, planning_.memory.score(cycles, traffic.code_bytes)}};
  }

  const Planning& planning_;
  const Machine& machine_;
  const FoldRound& round_;
  const FoldForm& form_;
  int64_t memory_;
  std::vector<Operand> operands_;
  /// The bytes of the widest element that the vector unit handles.
  int64_t element_size_ = 1;
  /// The order of the axes in boxes that are fetched. It follows the data's, to keep the exchange's runs long.
  Shape order_;
};

}  // namespace

FoldChoice choose_fold(const Planning& planning, const FoldRound& round) {
  return FoldSearch(planning, round).choose();
}

}  // namespace ipusim::compiler
