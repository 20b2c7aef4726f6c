#include "compiler/tile/fold_stages.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/graph/strides.hpp"

namespace ipusim::compiler {
namespace {

using Start = FoldStages::Start;
using Stages = FoldStages::Stages;

/// Elements can also be folded by a chain of operations on two, which takes a VectorOperation of state for each. These
/// are the longest such chains for an axis that is folded whole, and for a window.
constexpr int64_t longest_axis_chain = 4;
constexpr int64_t longest_window_chain = 27;

/// An array of a FoldProblem, and where it starts.
struct Located {
  VectorArray array;
  Start start;

  /// The same array from so many positions along an axis.
  [[nodiscard]] Located from(size_t axis, int64_t position) const {
    return {array, {start.place, start.offset + position * array.strides[axis] * isa::size_of(array.type)}};
  }
};

/// What is left of a problem after some stages.
struct Remainder {
  std::vector<FoldAxis> axes;
  std::vector<Located> inputs;
  VectorFormula terms;

  [[nodiscard]] Shape extents() const {
    Shape extents;
    for (const FoldAxis& axis : axes) extents.push_back(axis.extent());
    return extents;
  }
};

class StageSearch {
 public:
  StageSearch(const Machine& machine, const FoldProblem& problem)
      : machine_(machine), problem_(problem), result_{problem.result, {problem.inputs.size()}} {
    for (size_t i = 0; i < problem.inputs.size(); ++i) whole_.inputs.push_back({problem.inputs[i], {i}});
    whole_.axes = problem.axes;
    whole_.terms = problem.terms;
    join_folded_axes();
    const bool accumulates = problem.op == isa::VectorOp::fadd || problem.op == isa::VectorOp::fmul;
    partial_type_ = accumulates ? isa::ElementType::f32 : problem.result.type;
  }

  /// Folds whole axes first, longest first, because that leaves the fewest partial results. Windows go from the
  /// outermost axis inwards, so that the rows stay long and contiguous for as long as they can.
  [[nodiscard]] Stages axis_by_axis() const {
    std::vector<int64_t> folded(problem_.order.begin(), problem_.order.end());
    std::erase_if(folded, [&](int64_t axis) { return whole_.axes[axis].kernel == 1; });
    std::ranges::stable_sort(folded, std::greater(), [&](int64_t axis) {
      return whole_.axes[axis].positions == 1 ? whole_.axes[axis].kernel : 0;
    });
    // A box with nothing to fold is copied by folding one element.
    if (folded.empty()) folded.push_back(problem_.order.front());

    Stages stages;
    Remainder left = whole_;
    for (const int64_t axis : folded) {
      Remainder next{left.axes};
      next.axes[axis] = {left.axes[axis].positions};
      next.inputs = {axis == folded.back() ? result_ : add_partials(stages, next.extents())};
      add_quickest(stages, left, axis, next.inputs[0], true);
      left = std::move(next);
    }
    return stages;
  }

  /// Folds all of each window in one chain, which needs no partial results.
  [[nodiscard]] std::optional<Stages> all_at_once() const {
    int64_t elements = 1;
    for (const FoldAxis& axis : whole_.axes) elements *= axis.kernel;
    const auto folds = [](const FoldAxis& axis) { return axis.kernel > 1; };
    if (std::ranges::count_if(whole_.axes, folds) < 2 || elements > longest_window_chain || !can_chain(whole_))
      return std::nullopt;
    Stages stages;
    add(stages, chain(whole_, all_axes(whole_.axes.size()), result_));
    return stages;
  }

 private:
  static void add(Stages& stages, FoldStages::Stage stage) {
    stages.cycles += stage.nest.cycles();
    stages.list.push_back(std::move(stage));
  }

  /// Two axes that are folded whole become one, if every input goes on from one into the other.
  void join_folded_axes() {
    std::vector<FoldAxis>& axes = whole_.axes;
    std::optional<int64_t> inner;
    for (size_t i = problem_.order.size(); i-- > 0;) {
      const int64_t outer = problem_.order[i];
      if (axes[outer].extent() == 1) continue;
      const bool whole = axes[outer].positions == 1 && axes[outer].dilation == 1;
      if (whole && inner && std::ranges::all_of(problem_.inputs, [&](const VectorArray& input) {
            return input.strides[outer] == input.strides[*inner] * axes[*inner].kernel;
          })) {
        axes[*inner].kernel *= std::exchange(axes[outer].kernel, 1);
      } else {
        inner = whole ? std::optional(outer) : std::nullopt;
      }
    }
  }

  [[nodiscard]] Located add_partials(Stages& stages, const Shape& extents) const {
    Located partials{{partial_type_, Shape(extents.size())}, {result_.start.place + 1, stages.partial_bytes}};
    int64_t elements = 1;
    for (size_t i = extents.size(); i-- > 0;) {
      partials.array.strides[problem_.order[i]] = elements;
      elements *= extents[problem_.order[i]];
    }
    stages.partial_bytes += round_up(elements * isa::size_of(partial_type_), 8);
    return partials;
  }

  /// Only the total of a checked sum has to fit, so that is left to one instruction where it can be.
  [[nodiscard]] bool is_checked() const { return (problem_.checks.flags & isa::checks_overflow) != 0; }
  [[nodiscard]] bool can_chain(const Remainder& left) const { return left.terms.steps.empty() && !is_checked(); }

  /// One reduction instruction for an axis, which `how` divides into windows.
  [[nodiscard]] FoldStages::Stage instruction(const Remainder& left, size_t axis, FoldAxis how,
                                              const Located& target) const {
    Shape extents = left.extents();
    extents[axis] = how.positions;
    extents.push_back(how.kernel);
    std::vector<VectorArray> arrays;
    std::vector<Start> starts;
    for (const Located& input : left.inputs) {
      Shape& strides = arrays.emplace_back(input.array).strides;
      strides.push_back(strides[axis] * how.dilation);
      strides[axis] *= how.stride;
      starts.push_back(input.start);
    }
    arrays.emplace_back(target.array).strides.push_back(0);
    starts.push_back(target.start);

    using enum VectorFormula::Value::Kind;
    VectorFormula formula = left.terms;
    const auto steps = static_cast<uint32_t>(formula.steps.size());
    formula.steps.push_back({problem_.op,
                             target.array.type,
                             {steps == 0 ? VectorFormula::Value{array, 0} : VectorFormula::Value{step, steps - 1}},
                             problem_.checks});
    return {{machine_, std::move(formula), extents, std::move(arrays), extents.size() - 1}, std::move(starts)};
  }

  /// An operation for each further element of the windows along `folded`, each on a shifted view of the input.
  [[nodiscard]] FoldStages::Stage chain(const Remainder& left, const Shape& folded, const Located& target) const {
    Shape extents = left.extents();
    Shape kernel(extents.size(), 1);
    VectorArray strided = left.inputs[0].array;
    for (const int64_t axis : folded) {
      extents[axis] = left.axes[axis].positions;
      kernel[axis] = left.axes[axis].kernel;
      strided.strides[axis] *= left.axes[axis].stride;
    }
    using enum VectorFormula::Value::Kind;
    VectorFormula formula;
    std::vector<Start> starts;
    Shape index(extents.size(), 0);
    do {
      Located shifted = left.inputs[0];
      for (const int64_t axis : folded) shifted = shifted.from(axis, index[axis] * left.axes[axis].dilation);
      if (const auto number = static_cast<uint32_t>(starts.size()); number > 0) {
        const auto total = number == 1 ? VectorFormula::Value{array, 0} : VectorFormula::Value{step, number - 2};
        formula.steps.push_back({problem_.op, partial_type_, {total, {array, number}}, problem_.checks});
      }
      starts.push_back(shifted.start);
    } while (next_index(index, kernel));
    formula.steps.back().type = target.array.type;
    std::vector<VectorArray> arrays(starts.size(), strided);
    arrays.push_back(target.array);
    starts.push_back(target.start);
    return {{machine_, std::move(formula), extents, std::move(arrays)}, std::move(starts)};
  }

  /// Folds a whole axis in so many segments, which different workers or pieces can take, and then folds their results.
  /// Segments that take turns along the axis lengthen the rows of an instruction, if the axis is not the innermost.
  void add_segments(Stages& stages, const Remainder& left, size_t axis, int64_t count, const Located& target) const {
    const FoldAxis whole = left.axes[axis];
    const int64_t length = whole.kernel / count;
    const int64_t rest = whole.kernel % count;
    const bool take_turns =
        std::ranges::none_of(left.inputs, [&](const Located& input) { return input.array.strides[axis] == 1; });
    Remainder next{left.axes};
    next.axes[axis] = {1, count + (rest > 0 ? 1 : 0)};
    const Located partials = next.inputs.emplace_back(add_partials(stages, next.extents()));
    add(stages, instruction(left, axis,
                            {count, length, whole.dilation * (take_turns ? 1 : length),
                             whole.dilation * (take_turns ? count : 1)},
                            partials));
    if (rest > 0) {
      Remainder tail = left;
      for (Located& input : tail.inputs) input = input.from(axis, count * length * whole.dilation);
      tail.axes[axis].kernel = rest;
      add_quickest(stages, tail, axis, partials.from(axis, count), false);
    }
    add_quickest(stages, next, axis, target, false);
  }

  /// Enough segments for all the workers and their lanes, or for a segment of each worker to fit in `capacity`.
  [[nodiscard]] std::vector<int64_t> segment_counts(int64_t length, int64_t capacity) const {
    const int64_t workers = machine_.tile.workers;
    std::vector<int64_t> counts = {2, 3, workers, 4 * workers};
    for (const int64_t at_once : {workers, 4 * workers}) {
      const int64_t least = ceil_div(length, std::max<int64_t>(capacity / at_once, 2));
      if (least == 1) continue;
      counts.push_back(round_up(least, workers));
      // Segments that cover the axis exactly save a vertex.
      int64_t divisor = least;
      while (divisor < 2 * least && length % divisor != 0) ++divisor;
      counts.push_back(divisor);
    }
    std::erase_if(counts, [&](int64_t count) { return 2 * count > length; });
    return counts;
  }

  /// Without `may_divide`, the axis is only divided into segments if it cannot be folded otherwise.
  void add_quickest(Stages& stages, const Remainder& left, size_t axis, const Located& target, bool may_divide) const {
    const FoldAxis how = left.axes[axis];
    const Stages start{.partial_bytes = stages.partial_bytes};
    Stages best = start;
    add(best, instruction(left, axis, how, target));
    const int64_t capacity = best.list[0].nest.capacity();
    const auto consider = [&](const auto& fill) {
      Stages other = start;
      fill(other);
      if (other.cycles < best.cycles) best = std::move(other);
    };
    if (how.kernel > 1 && how.kernel <= (how.positions > 1 ? longest_window_chain : longest_axis_chain) &&
        can_chain(left))
      consider([&](Stages& other) { add(other, chain(left, {static_cast<int64_t>(axis)}, target)); });
    const bool may_pay = may_divide && !is_checked() && best.cycles > 3 * vector_launch_cycles(machine_);
    if (how.positions == 1 && (may_pay || std::isinf(best.cycles))) {
      for (const int64_t count : segment_counts(how.kernel, capacity))
        consider([&](Stages& other) { add_segments(other, left, axis, count, target); });
    }
    stages.cycles += best.cycles;
    stages.partial_bytes = best.partial_bytes;
    std::ranges::move(best.list, std::back_inserter(stages.list));
  }

  const Machine& machine_;
  const FoldProblem& problem_;
  Located result_;
  Remainder whole_;
  isa::ElementType partial_type_;
};

}  // namespace

int64_t FoldStages::Stages::bytes() const {
  int64_t intermediate = 0;
  for (const Stage& stage : list) intermediate = std::max(intermediate, stage.nest.scratch_bytes());
  return partial_bytes + intermediate;
}

FoldStages::FoldStages(const Machine& machine, const FoldProblem& problem, int64_t memory) {
  const StageSearch search(machine, problem);
  stages_ = search.axis_by_axis();
  if (std::optional<Stages> at_once = search.all_at_once();
      at_once && (at_once->cycles < cycles() || scratch_bytes() > std::max(memory, at_once->bytes())))
    stages_ = std::move(*at_once);
}

void FoldStages::add_vertices(TileId tile, std::span<const Place> places, std::vector<Vertex>& vertices) const {
  for (const Stage& stage : stages_.list) {
    boost::container::small_vector<Place, 8> starts;
    for (const Start& start : stage.starts) starts.push_back(places[start.place] + start.offset);
    vertices.push_back(stage.nest.vertex(tile, {starts.data(), starts.size()}, places.back() + stages_.partial_bytes));
  }
}

}  // namespace ipusim::compiler
