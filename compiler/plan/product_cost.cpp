#include "compiler/plan/product_cost.hpp"

#include <algorithm>
#include <utility>

#include "compiler/graph/coding.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::compiler {
namespace {

constexpr size_t channels = ContractionShape::channel_axis;

/// The supervisor's instructions for an exchange and a vertex, and the bytes of those two commands.
constexpr double command_cycles = 30;
constexpr double command_bytes = 100;

/// Each pass has its own code, so no tile has room for more.
constexpr int64_t most_passes = 512;

/// Whether a smaller box is one contiguous run of a larger one that is dense in `order`.
bool is_run_of(const Shape& part, const Shape& whole, const Shape& order) {
  bool inside = false;
  for (const int64_t axis : order) {
    if (inside && part[axis] != whole[axis]) return false;
    inside |= part[axis] > 1;
  }
  return true;
}

/// The extent of a pass, if an axis is done in so many nearly equal ones.
int64_t pass_extent(int64_t extent, int64_t passes, int64_t granule) {
  return std::min(round_up(ceil_div(extent, passes), granule), extent);
}

/// The extents of a pass that writes one contiguous stretch of a cell's result, for about so many passes.
Shape stretch_of(Shape block, const Shape& order, const Shape& granules, int64_t passes) {
  for (size_t i = 1; i < order.size() && passes > 1; ++i) {
    const int64_t extent = block[order[i]];
    const int64_t granule = granules[order[i]];
    block[order[i]] = pass_extent(extent, passes, passes * granule <= extent ? granule : 1);
    passes = ceil_div(passes, extent);
  }
  return block;
}

Audience audience_of(size_t operand, const ProductCut& cut) {
  const int64_t tiles = element_count(cut.parts);
  const int64_t weight_boxes = cut.parts[channels] * cut.parts[ContractionShape::group_axis] * cut.parts.back();
  const int64_t boxes = operand == Product::input ? tiles / cut.parts.back() : weight_boxes;
  return {boxes, tiles / boxes};
}

}  // namespace

ProductForm Product::form(bool transposed) const {
  const UnitChoice& unit = units[transposed ? 1 : 0];
  ProductForm result{.shape = shape, .transposed = transposed, .stored = stored, .conversions = unit.conversions};
  result.shape.form = unit.form;
  result.shape.scaling = unit.scaling;
  return result;
}

bool Product::may_be_transposed() const {
  return element_count(shape.kernel) == 1 && element_count(shape.strides) == 1;
}

Shape folded_piece(const Machine& machine, const ProductForm& form, const ProductCut& cut) {
  Shape block = cut.block;
  block[channels] = 1;
  const int64_t granule = std::max<int64_t>(machine.matrix.depth_bytes / size_of(form.shape.form.operands), 1);
  return even_blocks(block, form.result_order(), cut.parts[channels],
                     cut.fold_granule > 0 ? cut.fold_granule : granule);
}

std::optional<std::vector<Cuts>> cuts_following(const Product& product, size_t operand) {
  const std::optional<Layout>& grid = product.operands[operand].grid;
  if (!grid) return std::nullopt;
  const std::vector<Cuts>& held = grid->cuts;
  std::vector<Cuts> cuts;
  for (const int64_t extent : product.work) cuts.push_back({0, extent});
  cuts[ContractionShape::group_axis] = held[0];
  const ContractionShape& shape = product.shape;
  const Coding& coding = product.stored[Product::weights].coding;
  const auto keeps_groups_whole = [&] {
    return std::all_of(cuts[channels].begin(), cuts[channels].end() - 1,
                       [&](int64_t position) { return position % cut_multiple(coding) == 0; });
  };
  if (operand == Product::weights) {
    cuts[channels] = held[held.size() - 2];
    for (int64_t& position : cuts[channels]) position *= numbers_served(coding, 0);
    cuts.back() = held.back();
    const bool whole_kernel =
        std::all_of(held.begin() + 1, held.end() - 2, [](const Cuts& c) { return c.size() == 2; });
    return whole_kernel && keeps_groups_whole() ? std::optional(cuts) : std::nullopt;
  }
  cuts[channels] = held.back();
  if (!keeps_groups_whole()) return std::nullopt;
  cuts[ContractionShape::batch_axis] = held[1];
  for (size_t i = 0; i < shape.kernel.size(); ++i) {
    const size_t axis = ContractionShape::first_position_axis + i;
    if (shape.kernel[i] == 1 && shape.strides[i] == 1) {
      cuts[axis] = held[2 + i];
    } else if (held[2 + i] != Cuts{0, shape.reach(i, product.work[axis])}) {
      return std::nullopt;
    }
  }
  return cuts;
}

ProductCost::ProductCost(const Machine& machine, const MemoryBudget& memory, const Product& product, bool transposed,
                         int64_t working_bytes)
    : machine_(machine),
      memory_(memory),
      product_(product),
      form_(product.form(transposed)),
      working_bytes_(working_bytes),
      granules_(form_.granules(machine, product.work)),
      orders_{form_.input_order(), form_.weight_order()},
      result_order_(form_.result_order()) {}

std::optional<ProductCut> ProductCost::following(size_t operand) const {
  auto cuts = cuts_following(product_, operand);
  if (!cuts || !product_.operands[operand].grid.value().is_ordered_as(orders_[operand])) return std::nullopt;
  const Layout grid{std::move(*cuts)};
  ProductCut cut{grid.blocks(), grid.parts(), form_.transposed, operand};
  if (element_count(cut.parts) > machine_.chip.tiles) return std::nullopt;
  complete(cut, true);
  return cut;
}

std::vector<ProductCut> ProductCost::foldings(ProductCut cut) const {
  std::vector<ProductCut> cuts;
  int64_t least = max_elements;
  for (const int64_t granule : {0, 4, 1}) {
    cut.fold_granule = granule;
    const int64_t piece = element_count(folded_piece(machine_, form_, cut));
    if (2 * piece > least) continue;
    least = piece;
    complete(cuts.emplace_back(cut), true);
  }
  return cuts;
}

Shape ProductCost::box_of(size_t operand, const Shape& work) const {
  return operand == Product::input ? form_.shape.input_box(work)
                                   : form_.stored[operand].part_box(0, form_.weight_box(work));
}

int64_t ProductCost::sum_bytes(const Shape& block) const {
  return element_count(block) / block[channels] * size_of(form_.shape.form.sums);
}

int64_t ProductCost::span(const ProductCut& cut) const {
  return std::max(element_count(cut.parts), memory_.tiles_in_use());
}

bool ProductCost::can_broadcast(size_t operand, const ProductCut& cut) const {
  const Audience audience = audience_of(operand, cut);
  // A cut that follows an operand has that operand's tiles, in whatever order they are.
  return is_broadcast(machine_, audience.users) &&
         (audience.boxes == 1 || (!cut.follows && audience.users % machine_.exchange.broadcast_factor == 0));
}

ProductCost::Supply ProductCost::supply(size_t operand, const ProductCut& cut) const {
  const Product::Operand& source = product_.operands[operand];
  const auto [boxes, users] = audience_of(operand, cut);
  const bool shared = cut.neighbours_share_weights == (operand == Product::weights) && can_broadcast(operand, cut);
  const Audience audience{boxes, shared ? users : 1};
  const Shape box = box_of(operand, cut.pass);
  const int64_t size = size_of(source.view.type);
  Supply result{.bytes = element_count(box) * size};
  if (source.free_copies == 0 && cut.follows != operand) {
    result.traffic = source.grains.empty()
                         ? contiguous_traffic(machine_, result.bytes, users, audience.users)
                         : fetch_traffic(machine_, source.view, source.grains, box, orders_[operand], audience);
    return result;
  }

  const Shape whole = box_of(operand, cut.block);
  const int64_t lasting = element_count(whole) * size * source.free_copies;
  const int64_t pieces = memory_.pieces_for(lasting, boxes);
  const int64_t even = element_count(source.view.shape) * size * source.free_copies / machine_.chip.tiles;
  result.surplus_bytes = std::max<int64_t>(lasting / pieces - even - memory_.imbalance_bytes(), 0);
  // A box that has parts of two tensors must be put together first.
  const bool joins = operand == Product::weights && product_.seam % cut.block.back() != 0;
  if (users == 1 && pieces == 1 && !joins && is_run_of(box, whole, orders_[operand])) {
    result.bytes = 0;
    return result;
  }
  // A pass may find its part of the box on just some of the tiles that hold it.
  result.traffic = contiguous_traffic(machine_, result.bytes, pieces, audience.users);
  result.traffic.sending *= static_cast<double>(std::min(element_count(whole) / element_count(box), pieces));
  return result;
}

ProductCost::Supply ProductCost::prepared(size_t operand, const ProductCut& cut) const {
  Supply result = supply(operand, cut);
  // The parameters lie as the codes do, and so move only if those do.
  if (operand == Product::weights && result.bytes > 0 && !product_.parameters.empty()) {
    const int64_t bytes = form_.stored[operand].parameter_bytes(form_.weight_box(cut.pass));
    result.bytes += bytes;
    result.traffic = result.traffic + contiguous_traffic(machine_, bytes, audience_of(operand, cut).users);
  }
  if (const std::optional<OperandConversion> conversion = form_.conversion(machine_, operand, cut.pass)) {
    result.bytes += conversion->result_bytes() + conversion->scratch_bytes();
    result.cycles = conversion->cycles();
    result.code_bytes = command_bytes;
  }
  return result;
}

ProductCost::Fold ProductCost::fold(const ProductCut& cut, bool exact) const {
  const int64_t sharers = cut.parts[channels];
  const int64_t sums = sum_bytes(cut.block);
  if (sharers == 1) return {.result_bytes = sums};
  const int64_t size = size_of(form_.shape.form.sums);
  const int64_t piece = exact ? element_count(folded_piece(machine_, form_, cut)) * size
                              : std::max(ceil_div(sums, sharers), std::min(sums, machine_.vector.bytes_per_issue));
  Traffic traffic = contiguous_traffic(machine_, piece * sharers, sharers);
  traffic.code_bytes += static_cast<double>(ceil_div(sums, piece)) * descriptor_bytes;
  // The scalar instructions of the vertex that adds them up.
  constexpr int64_t vertex_issues = 12;
  const int64_t workers = machine_.tile.workers;
  const int64_t adding =
      vertex_issues + vector_issues(machine_, isa::VectorOp::fadd, sharers, ceil_div(piece / size, workers), size);
  return {exchange_cycles(machine_, traffic, span(cut)) + static_cast<double>(adding * workers) + command_cycles,
          traffic.code_bytes + command_bytes, piece * (sharers + 1), piece};
}

int64_t ProductCost::evaluate(ProductCut& cut, const Fold& folding) const {
  cut.neighbours_share_weights =
      can_broadcast(Product::weights, cut) &&
      (!can_broadcast(Product::input, cut) ||
       element_count(box_of(Product::weights, cut.pass)) > element_count(box_of(Product::input, cut.pass)));
  const Supply input = prepared(Product::input, cut);
  const Supply weights = prepared(Product::weights, cut);
  const Traffic traffic = input.traffic + weights.traffic;
  double passes = 1;
  for (size_t axis = 0; axis < cut.block.size(); ++axis) {
    if (cut.pass[axis] != cut.block[axis]) passes *= static_cast<double>(ceil_div(cut.block[axis], cut.pass[axis]));
  }
  cut.cycles =
      folding.cycles + passes * (exchange_cycles(machine_, traffic, span(cut)) + command_cycles + input.cycles +
                                 weights.cycles + static_cast<double>(form_.nest(machine_, cut.pass).cycles()));
  cut.score = memory_.score(cut.cycles, folding.code_bytes + passes * (traffic.code_bytes + input.code_bytes +
                                                                       weights.code_bytes + command_bytes));

  const int64_t copies = input.bytes + weights.bytes;
  const int64_t surplus = input.surplus_bytes + weights.surplus_bytes;
  const int64_t even_result = sum_bytes(product_.work) / machine_.chip.tiles;
  const int64_t excess = std::max<int64_t>(sum_bytes(cut.block) + std::max(copies, folding.bytes) - working_bytes_, 0) +
                         surplus +
                         std::max<int64_t>(folding.result_bytes - even_result - 2 * memory_.imbalance_bytes(), 0);
  cut.excess = ceil_div(16 * excess, working_bytes_);
  return copies;
}

// Passes along the channels shrink both operands. Passes along the outer axes of the result write consecutive parts
// of it, and help where there are few channels.
void ProductCost::complete(ProductCut& cut, bool exact) const {
  const Fold folding = fold(cut, exact);
  cut.pass = cut.block;
  const int64_t sums = sum_bytes(cut.block);
  const int64_t allowed = std::max(working_bytes_ - sums, working_bytes_ / 8);
  if (evaluate(cut, folding) <= allowed) return;

  const int64_t results = element_count(cut.block) / cut.block[channels];
  const int64_t depth = cut.block[channels];
  ProductCut trial = cut;
  Shape tried;
  for (int64_t passes = 1; passes <= std::min(results, most_passes); passes += (passes + 1) / 2) {
    const Shape stretch = stretch_of(cut.block, result_order_, granules_, passes);
    if (passes > 1 && stretch == std::exchange(tried, stretch)) continue;
    trial.pass = stretch;
    const int64_t copies = evaluate(trial, folding);
    if (copies > allowed) {
      const int64_t granule = granules_[channels];
      const int64_t fitting = std::max(depth * allowed / copies / granule * granule, granule);
      trial.pass[channels] = pass_extent(depth, std::min(ceil_div(depth, fitting), most_passes / passes), granule);
      evaluate(trial, folding);
    }
    const bool better = trial.is_better_than(cut);
    if (better) cut = trial;
    if (copies <= allowed || (!better && cut.excess == 0)) return;
  }
}

}  // namespace ipusim::compiler
