// The plan of a matmul or convolution. Of the quickest cuts, it takes the one that is quickest together with the
// result's users. Cutting the channels leaves partial sums, which a last task folds.

#include <algorithm>

#include "compiler/graph/coding.hpp"
#include "compiler/plan/lookahead.hpp"
#include "compiler/plan/operations.hpp"
#include "compiler/plan/product_search.hpp"

namespace ipusim::compiler {
namespace {

constexpr size_t channel_axis = ContractionShape::channel_axis;
constexpr size_t group_axis = ContractionShape::group_axis;
constexpr size_t batch_axis = ContractionShape::batch_axis;
constexpr size_t first_position_axis = ContractionShape::first_position_axis;

/// Describes the node's product, after giving a layout to each operand that cannot take the one that the product wants.
Product placed_product(const Planning& planning, const Node& node) {
  const Product first_look = product_of(planning, node);
  for (const Product::Operand& operand : first_look.operands) {
    if (operand.free_copies == 0) planning.storage.place_all(operand.view);
  }
  Product product = product_of(planning, node);
  for (Product::Operand& operand : product.operands) {
    std::optional<Layout> layout = operand.grid ? planning.storage.layout_of(operand.view) : std::nullopt;
    if (layout) std::ranges::sort(layout->tiles);
    if (!layout || std::ranges::adjacent_find(layout->tiles) != layout->tiles.end()) operand.grid.reset();
  }
  return product;
}

Layout grid_of_work(const Product& product, const ProductCut& cut) {
  Layout grid{.order = product.form(cut.transposed).result_order()};
  if (cut.follows) {
    grid.cuts = cuts_following(product, *cut.follows).value();
  } else {
    for (size_t axis = 0; axis < cut.block.size(); ++axis)
      grid.cuts.push_back(even_cuts(product.work[axis], cut.block[axis]));
  }
  return grid;
}

/// The cells of the result. The tiles that hold partial sums of one cell of the work share that cell out.
Subdivision result_cells(const Machine& machine, const Product& product, const ProductCut& cut, const Layout& work) {
  std::vector<Cuts> cuts = work.cuts;
  cuts[channel_axis] = {0, 1};
  return {cuts, folded_piece(machine, product.form(cut.transposed), cut)};
}

ProductCut choose_cut(const Planning& planning, const Product& product) {
  const int64_t working_bytes = planning.memory.working_bytes();
  // Weights that a tied gather has laid out are multiplied where they are.
  if (const std::optional<StorageId> weights = product.operands[Product::weights].view.storage;
      weights && planning.storage.notes(*weights).tied) {
    const auto cut =
        ProductCost(planning.machine, planning.memory, product, false, working_bytes).following(Product::weights);
    if (cut && cut->excess == 0) return *cut;
  }
  std::vector<ProductCut> cuts = planning.products.shortlist(product, working_bytes);
  const Lookahead lookahead(planning);
  if (cuts.size() == 1 || !lookahead.has_users()) return cuts[0];
  for (ProductCut& cut : cuts) {
    const Layout work = grid_of_work(product, cut);
    cut.score += lookahead.cycles({result_cells(planning.machine, product, cut, work).cuts, work.order});
  }
  return std::ranges::min(cuts, {}, &ProductCut::score);
}

Layout lay_out_work(const Planning& planning, const Product& product, const ProductCut& cut) {
  Layout work = grid_of_work(product, cut);
  if (!cut.follows) {
    Shape numbering = all_axes(work.rank());
    if (cut.neighbours_share_weights) std::rotate(numbering.begin() + batch_axis, numbering.end() - 1, numbering.end());
    const Shape steps = dense_strides(cut.parts, numbering);
    Shape part(work.rank(), 0);
    do {
      work.tiles.emplace_back(offset_of(part, steps));
    } while (next_index(part, cut.parts));
    return planning.memory.deal(std::move(work));
  }
  // The operand's axes in the order of the work's, which is the order in which cells are numbered.
  const Layout held = planning.storage.layout_of(product.operands[*cut.follows].view).value();
  const auto last = static_cast<int64_t>(held.rank()) - 1;
  const Shape axes = *cut.follows == Product::input
                         ? joined({{last}, part_of(all_axes(held.rank()), 0, last)})
                         : joined({{last - 1}, part_of(all_axes(held.rank()), 0, last - 1), {last}});
  work.tiles = held.select(axes).tiles;
  return work;
}

/// What cells need of the codes (part 0) or of a parameter, given what they need of the weights that those stand for.
std::vector<Need> needs_of_part(const StoredFormat& stored, size_t part, std::vector<Need> needs) {
  for (Need::Range& range : needs[needs.size() - 2].ranges)
    range = {stored_position(stored.coding, part, range.first), stored_extent(stored.coding, part, range.count)};
  for (size_t axis = 0; part > 0 && axis < needs.size(); ++axis) {
    if (stored.parameters[part - 1].shape[axis] == 1) needs[axis] = Need::whole(1);
  }
  return needs;
}

/// What each cell needs of each operand of the task, for its part of one pass.
std::vector<std::vector<Need>> needs_of(const Layout& work, const ProductForm& form) {
  const auto along = [&](size_t axis) {
    Need need = Need::along(work, axis);
    for (Need::Range& range : need.ranges) {
      const int64_t count = std::clamp<int64_t>(range.count - form.first[axis], 0, form.extents[axis]);
      range = {range.first + (count > 0 ? form.first[axis] : 0), count};
    }
    return need;
  };
  const ContractionShape& shape = form.shape;
  std::vector<Need> input = {along(group_axis), along(batch_axis)};
  std::vector<Need> weights = {along(group_axis)};
  for (size_t i = 0; i < shape.kernel.size(); ++i) {
    for (Need::Range& range : input.emplace_back(along(first_position_axis + i)).ranges)
      range = {range.first * shape.strides[i], range.count > 0 ? shape.reach(i, range.count) : 0};
    weights.push_back(Need::whole(shape.kernel[i]));
  }
  input.push_back(along(channel_axis));
  weights.push_back(along(channel_axis));
  weights.push_back(along(work.rank() - 1));
  const StoredFormat& stored = form.stored[Product::weights];
  std::vector<std::vector<Need>> needs = {std::move(input)};
  for (size_t part = 0; part <= stored.parameters.size(); ++part) {
    if (part == 0 || !stored.parameters[part - 1].literal) needs.push_back(needs_of_part(stored, part, weights));
  }
  return needs;
}

/// The form of a task that does all of each cell.
ProductForm form_of_cells(const Product& product, const ProductCut& cut) {
  ProductForm form = product.form(cut.transposed);
  form.first = Shape(cut.block.size(), 0);
  form.extents = cut.block;
  return form;
}

std::vector<Task> multiply_in_passes(const Planning& planning, const Product& product, const ProductCut& cut,
                                     const Layout& work) {
  ProductForm form = form_of_cells(product, cut);
  std::vector<View> views = {product.operands[Product::input].view, product.operands[Product::weights].view};
  views.insert(views.end(), product.parameters.begin(), product.parameters.end());
  std::vector<Shape> orders(views.size(), form.weight_order());
  orders[Product::input] = form.input_order();
  // The input comes last, so that the weights have the first choice of the tiles' memory.
  for (size_t turn = 1; turn <= views.size(); ++turn) {
    const size_t i = turn % views.size();
    planning.place_for_users(work, views[i], needs_of(work, form)[i], orders[i]);
  }

  Layout partials = work;
  partials.cuts[channel_axis] = even_cuts(cut.parts[channel_axis], 1);
  const StorageId sums = planning.storage.allocate(product.shape.form.sums, std::move(partials));
  Shape passes;
  for (size_t axis = 0; axis < work.rank(); ++axis) passes.push_back(ceil_div(cut.block[axis], cut.pass[axis]));
  form.extents = cut.pass;
  std::vector<Task> tasks;
  Shape pass(work.rank(), 0);
  do {
    for (size_t axis = 0; axis < work.rank(); ++axis) form.first[axis] = pass[axis] * cut.pass[axis];
    Task& task = tasks.emplace_back(Task{.work = work, .result = sums, .form = form});
    std::vector<std::vector<Need>> needs = needs_of(work, form);
    for (size_t i = 0; i < views.size(); ++i) planning.fetch(task, views[i], std::move(needs[i]), orders[i]);
    if (tasks.size() > 1) planning.schedule.close_exchange();
    planning.storage.notes(sums).ready = planning.schedule.compute(task);
  } while (next_index(pass, passes) && !planning.memory.hopeless());
  return tasks;
}

/// The n-th piece of a cell is folded on the tile of that cell's n-th partial sums.
Task fold_partial_sums(const Planning& planning, const Layout& work, Subdivision cells, StorageId sums) {
  const TensorType type = planning.storage[sums].type;
  const int64_t sharers = type.shape[channel_axis];
  Layout result{std::move(cells.cuts), work.order};
  for (const Subdivision::Piece& piece : cells.pieces)
    result.tiles.push_back(work.tiles[piece.index * (work.cells() / sharers) + piece.cell]);
  Task task{.work = result, .form = FoldForm{part_of(work.order, 1), {channel_axis}}};
  task.work.cuts[channel_axis] = {0, sharers};
  planning.fetch(task, View::of(sums, type));
  planning.compute(task, type.type, std::move(result));
  return task;
}

}  // namespace

std::optional<NodeId> product_reading(const Planning& planning, StorageId storage, size_t horizon) {
  const Module& module = planning.module;
  for (NodeId id = planning.node_id; id < std::min(planning.node_id + horizon, module.nodes.size()); ++id) {
    if (module.nodes[id].as<Contraction>() == nullptr) continue;
    const View weights = planning.input(module.nodes[id], 1);
    if (weights.storage == storage && planning.storage.free_copies(weights) > 0) return id;
  }
  return std::nullopt;
}

void place_weights_of(Planning planning, NodeId product_id) {
  planning.node_id = product_id;
  const Product product = product_of(planning, planning.module.nodes[product_id]);
  const ProductCut cut = choose_cut(planning, product);
  const Layout work = lay_out_work(planning, product, cut);
  const ProductForm form = form_of_cells(product, cut);
  planning.place_for_users(work, product.operands[Product::weights].view, needs_of(work, form)[Product::weights],
                           form.weight_order());
}

NodePlan plan(const Planning& planning, const Node& node, const Contraction& /*contraction*/) {
  const Product product = placed_product(planning, node);
  const ProductCut cut = choose_cut(planning, product);
  const Layout work = lay_out_work(planning, product, cut);
  std::vector<Task> tasks = multiply_in_passes(planning, product, cut, work);
  if (cut.parts[channel_axis] > 1) {
    tasks.push_back(
        fold_partial_sums(planning, work, result_cells(planning.machine, product, cut, work), tasks[0].result.value()));
  }
  return NodePlan::of(std::move(tasks));
}

}  // namespace ipusim::compiler
