// The matmul and convolution planner. A plan cuts the work along every axis; cutting the channels leaves partial sums
// to combine.

#include "compiler/lower/block_search.hpp"
#include "compiler/lower/footprint.hpp"
#include "compiler/lower/matrix_nest.hpp"
#include "compiler/lower/operations.hpp"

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
  using enum isa::MatrixPrecision;
  return {type == DataType::float32 ? f32
          : sums == type            ? f16
                                    : mixed,
          part_of(weights, 1, 1 + op.strides.size()), op.strides, op.dilations};
}

Shape granules_of(const Machine& machine, const ContractionShape& shape, size_t axes) {
  Shape granules(axes, 1);
  granules[channel_axis] = machine.matrix.depth_bytes / isa::operand_size(shape.precision);
  granules.back() = machine.matrix.columns;
  return granules;
}

Shape weight_box_of(const ContractionShape& shape, const Shape& block) {
  return joined({{block[group_axis]}, shape.kernel, {block[channel_axis], block.back()}});
}

int64_t tile_bytes(const ContractionShape& shape, const Shape& block, bool partial) {
  return (element_count(shape.input_box(block)) + element_count(weight_box_of(shape, block))) *
             isa::operand_size(shape.precision) +
         element_count(block) / block[channel_axis] * isa::sum_size(shape.precision) * (partial ? 2 : 1);
}

Shape plan_blocks(const Lowering& lowering, const ContractionShape& shape, const Shape& work, const View& input,
                  const View& weights) {
  const Machine& machine = lowering.machine();
  const int64_t size = size_of(input.type);
  const std::vector<Grain> input_grains = lowering.storage.grains_of(input);
  const std::vector<Grain> weight_grains = lowering.storage.grains_of(weights);
  const Storage* stored = lowering.storage.storage_of(weights);
  const bool weights_follow_plan = stored != nullptr && !stored->layout;

  const auto cost = [&](const Shape& block, const Shape& parts) {
    const Shape input_box = shape.input_box(block);
    const Shape weight_box = weight_box_of(shape, block);
    const int64_t input_bytes = element_count(input_box) * size;
    const int64_t weight_bytes = element_count(weight_box) * size;
    const int64_t sums = element_count(block) / block[channel_axis];
    const int64_t tiles = element_count(parts);
    const bool weights_in_place =
        weights_follow_plan && tiles == parts[channel_axis] * parts[group_axis] * parts.back();

    const int64_t received = input_bytes + (weights_in_place ? 0 : weight_bytes);
    const double descriptors =
        pieces_of(input_box, input, input_grains) + pieces_of(weight_box, weights, weight_grains);
    const double cycles = static_cast<double>(ceil_div(received, machine.exchange.bytes_per_cycle) +
                                              MatrixNest(machine, shape, block).cycles()) +
                          combining_cycles(machine, parts[channel_axis], sums, isa::sum_size(shape.precision)) +
                          descriptor_charge * descriptors + tile_charge * static_cast<double>(tiles);
    return BlockCost{cycles, tile_bytes(shape, block, parts[channel_axis] > 1)};
  };
  return search_blocks(work, granules_of(machine, shape, work.size()), machine.chip.tiles,
                       lowering.builder.working_bytes(), cost);
}

/// Weights that a tied gather has laid out are multiplied where they are.
std::optional<Layout> tied_work(const Lowering& lowering, const ContractionShape& shape, const Shape& box,
                                const View& weights) {
  const Storage* stored = lowering.storage.storage_of(weights);
  const auto held = stored != nullptr && stored->tied ? lowering.storage.layout_of(weights) : std::nullopt;
  if (!held || box[group_axis] * element_count(shape.kernel) > 1) return std::nullopt;
  Shape block = box;
  block[channel_axis] = held->blocks()[held->rank() - 2];
  block.back() = held->blocks().back();
  Layout work = Layout::blocked(box, block, all_axes(box.size()));
  const bool alike = work.cuts[channel_axis] == held->cuts[held->rank() - 2] && work.cuts.back() == held->cuts.back();
  if (!alike || tile_bytes(shape, block, true) - element_count(weight_box_of(shape, block)) * size_of(weights.type) >
                    lowering.builder.working_bytes())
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

Storage lower(const Lowering& lowering, const Node& node, const Contraction& contraction) {
  const View input = lowering.input(node, 0);
  const View weights = lowering.input(node, 1);
  const size_t axes = contraction.strides.size();
  const ContractionShape shape = shape_of(contraction, input.type, node.type.type, weights.shape);
  const Shape box = joined({{input.shape.back()}, node.type.shape});
  const std::optional<Layout> tied = tied_work(lowering, shape, box, weights);
  const Layout work = tied ? *tied
                           : lowering.builder.deal(Layout::blocked(
                                 box, plan_blocks(lowering, shape, box, input, weights), all_axes(box.size())));

  std::vector<Need> input_needs = {Need::along(work, group_axis), Need::along(work, batch_axis)};
  std::vector<Need> weight_needs = {Need::along(work, group_axis)};
  for (size_t i = 0; i < axes; ++i) {
    for (Need::Range& range : input_needs.emplace_back(Need::along(work, first_position_axis + i)).ranges) {
      range = {range.first * shape.strides[i], shape.reach(i, range.count)};
    }
    weight_needs.push_back(Need::whole(shape.kernel[i]));
  }
  input_needs.push_back(Need::along(work, channel_axis));
  weight_needs.push_back(Need::along(work, channel_axis));
  weight_needs.push_back(Need::along(work, box.size() - 1));
  const std::vector<Place> inputs = fetch(lowering, input, work, input_needs, all_axes(input_needs.size()));
  const std::vector<Place> filters = fetch(lowering, weights, work, weight_needs, all_axes(weight_needs.size()));

  Layout layout = work;
  layout.cuts[channel_axis] = even_cuts(work.parts()[channel_axis], 1);
  Storage partials = lowering.storage.allocate(node.type.type, std::move(layout));
  std::vector<Vertex> vertices;
  for (size_t cell = 0; cell < work.cells(); ++cell) {
    const MatrixNest nest(lowering.machine(), shape, work.extents(cell));
    vertices.push_back(nest.vertex(work.tiles[cell], inputs[cell], filters[cell], partials.places[cell]));
  }
  partials.ready = lowering.builder.compute(std::move(vertices), 2 * element_count(box) * element_count(shape.kernel));
  return combine_partials(lowering, std::move(partials), {isa::VectorOp::fadd, element_type(node.type.type)});
}

}  // namespace ipusim::compiler
