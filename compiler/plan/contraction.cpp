// The matmul and convolution planner. It tries cuts along every axis of the work. Cutting the channels leaves partial
// sums, which a second task combines.

#include "compiler/plan/block_search.hpp"
#include "compiler/plan/footprint.hpp"
#include "compiler/plan/operations.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

constexpr size_t channel_axis = ContractionShape::channel_axis;
constexpr size_t group_axis = ContractionShape::group_axis;
constexpr size_t batch_axis = ContractionShape::batch_axis;
constexpr size_t first_position_axis = ContractionShape::first_position_axis;

/// How many tiles a box of a view is spread over, on average.
double pieces_of(const Shape& box, const View& view, const std::vector<Grain>& grains) {
  double pieces = 1;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    const int64_t run = grains[axis].run;
    const bool aligned = box[axis] % run == 0 || run % box[axis] == 0 || box[axis] == view.shape[axis];
    if (run >= view.shape[axis]) continue;
    pieces *= aligned ? static_cast<double>(ceil_div(box[axis], run))
                      : 1 + static_cast<double>(box[axis] - 1) / static_cast<double>(run);
  }
  return pieces;
}

ContractionShape shape_of(const Contraction& op, DataType type, DataType sums, const Shape& weights) {
  const isa::MatrixForm* form = isa::find_matrix_form(type, sums);
  if (form == nullptr)
    throw Error("the matrix unit cannot multiply {} with {} sums", format_of(type).name, format_of(sums).name);
  return {*form, part_of(weights, 1, 1 + op.strides.size()), op.strides, op.dilations};
}

/// A block's extents are multiples of these, so that the matrix unit works on no padding.
Shape granules_of(const Machine& machine, const ContractionShape& shape, size_t axes) {
  Shape granules(axes, 1);
  granules[channel_axis] = machine.matrix.depth_bytes / size_of(shape.form.operands);
  granules.back() = machine.matrix.columns;
  return granules;
}

Shape weight_box_of(const ContractionShape& shape, const Shape& block) {
  return joined({{block[group_axis]}, shape.kernel, {block[channel_axis], block.back()}});
}

/// With `partial` sums, a tile also receives as many again from other tiles, to combine them.
int64_t tile_bytes(const ContractionShape& shape, const Shape& block, bool partial) {
  return (element_count(shape.input_box(block)) + element_count(weight_box_of(shape, block))) *
             size_of(shape.form.operands) +
         element_count(block) / block[channel_axis] * size_of(shape.form.sums) * (partial ? 2 : 1);
}

Shape plan_blocks(const Planning& planning, const ContractionShape& shape, const Shape& work, const View& input,
                  const View& weights) {
  const Machine& machine = planning.machine;
  const int64_t size = size_of(input.type);
  const std::vector<Grain> input_grains = planning.storage.grains_of(input);
  const std::vector<Grain> weight_grains = planning.storage.grains_of(weights);
  const bool weights_follow_plan = planning.storage.is_unplaced(weights);

  const auto cost = [&](const Shape& block, const Shape& parts) {
    const Shape input_box = shape.input_box(block);
    const Shape weight_box = weight_box_of(shape, block);
    const int64_t input_bytes = element_count(input_box) * size;
    const int64_t weight_bytes = element_count(weight_box) * size;
    const int64_t sums = element_count(block) / block[channel_axis];
    const int64_t tiles = element_count(parts);
    // If only the axes of the weights are cut, each block of them has one user, and can live on its tile.
    const bool weights_in_place =
        weights_follow_plan && tiles == parts[channel_axis] * parts[group_axis] * parts.back();

    const int64_t received = input_bytes + (weights_in_place ? 0 : weight_bytes);
    const double descriptors =
        pieces_of(input_box, input, input_grains) + pieces_of(weight_box, weights, weight_grains);
    const double cycles = static_cast<double>(ceil_div(received, machine.exchange.bytes_per_cycle) +
                                              MatrixNest(machine, shape, block).cycles()) +
                          combining_cycles(machine, parts[channel_axis], sums, size_of(shape.form.sums)) +
                          descriptor_charge * descriptors + tile_charge * static_cast<double>(tiles);
    return BlockCost{cycles, tile_bytes(shape, block, parts[channel_axis] > 1)};
  };
  return search_blocks(work, granules_of(machine, shape, work.size()), machine.chip.tiles,
                       planning.memory.working_bytes(), cost);
}

/// Weights that a tied gather has laid out are multiplied where they are.
std::optional<Layout> tied_work(const Planning& planning, const ContractionShape& shape, const Shape& box,
                                const View& weights) {
  const bool tied = weights.storage && planning.storage.notes(*weights.storage).tied;
  const auto held = tied ? planning.storage.layout_of(weights) : std::nullopt;
  if (!held || box[group_axis] * element_count(shape.kernel) > 1) return std::nullopt;
  Shape block = box;
  block[channel_axis] = held->blocks()[held->rank() - 2];
  block.back() = held->blocks().back();
  Layout work = Layout::blocked(box, block, all_axes(box.size()));
  const bool alike = work.cuts[channel_axis] == held->cuts[held->rank() - 2] && work.cuts.back() == held->cuts.back();
  if (!alike || tile_bytes(shape, block, true) - element_count(weight_box_of(shape, block)) * size_of(weights.type) >
                    planning.memory.working_bytes())
    return std::nullopt;
  work.tiles = held->tiles;
  return work;
}

}  // namespace

int64_t contraction_footprint(const Machine& machine, const Contraction& op, const TensorType& input,
                              const Shape& weights, const TensorType& result) {
  const ContractionShape shape = shape_of(op, input.type, result.type, weights);
  const Shape box = joined({{input.shape.back()}, result.shape});
  return least_bytes(box, granules_of(machine, shape, box.size()), machine.chip.tiles,
                     [&](const Shape& block, const Shape& parts) {
                       return BlockCost{0, tile_bytes(shape, block, parts[channel_axis] > 1)};
                     });
}

NodePlan plan(const Planning& planning, const Node& node, const Contraction& contraction) {
  const View input = planning.input(node, 0);
  const View weights = planning.input(node, 1);
  const ContractionShape shape = shape_of(contraction, input.type, node.type.type, weights.shape);
  const Shape box = joined({{input.shape.back()}, node.type.shape});
  const Shape row_major = all_axes(box.size());
  std::optional<Layout> cut = tied_work(planning, shape, box, weights);
  if (!cut)
    cut = planning.memory.deal(Layout::blocked(box, plan_blocks(planning, shape, box, input, weights), row_major));
  Task task{.work = std::move(*cut), .form = shape};
  const Layout& work = task.work;

  std::vector<Need> input_needs = {Need::along(work, group_axis), Need::along(work, batch_axis)};
  std::vector<Need> weight_needs = {Need::along(work, group_axis)};
  for (size_t i = 0; i < shape.kernel.size(); ++i) {
    for (Need::Range& range : input_needs.emplace_back(Need::along(work, first_position_axis + i)).ranges) {
      range = {range.first * shape.strides[i], shape.reach(i, range.count)};
    }
    weight_needs.push_back(Need::whole(shape.kernel[i]));
  }
  input_needs.push_back(Need::along(work, channel_axis));
  weight_needs.push_back(Need::along(work, channel_axis));
  weight_needs.push_back(Need::along(work, box.size() - 1));
  planning.fetch(task, input, std::move(input_needs), all_axes(input.shape.size()));
  planning.fetch(task, weights, std::move(weight_needs), all_axes(weights.shape.size()));
  return compute_and_combine(planning, std::move(task), node.type.type, row_major);
}

}  // namespace ipusim::compiler
