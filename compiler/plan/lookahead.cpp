#include "compiler/plan/lookahead.hpp"

#include <algorithm>
#include <numeric>

#include "compiler/plan/product_search.hpp"
#include "compiler/plan/vector_operands.hpp"
#include "compiler/tile/vector_nest.hpp"

namespace ipusim::compiler {
namespace {

/// The lookahead visits at most so many nodes, views included.
constexpr int horizon = 96;

Product::Operand operand_of(const Planning& planning, const View& view, bool may_be_free) {
  Product::Operand operand{view, may_be_free ? planning.storage.free_copies(view) : 0};
  if (operand.free_copies > 0) return operand;
  operand.grains = planning.storage.grains_of(view);
  bool cut = false;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) cut |= operand.grains[axis].run < view.shape[axis];
  operand.grid = planning.storage.grid_of(view);
  // Elements that seem to be all in one cell, but that no cell holds, have not been given a place yet.
  if (!cut && !operand.grid) operand.grains.clear();
  return operand;
}

double streaming_cycles(const Machine& machine, const Layout& grid, DataType type, size_t times) {
  return static_cast<double>(element_count(grid.blocks()) * size_of(type) * static_cast<int64_t>(times)) /
         static_cast<double>(machine.vector.bytes_per_issue);
}

}  // namespace

Product product_of(const Planning& planning, const Node& node) {
  const auto& op = std::get<Contraction>(node.op);
  const View input = planning.input(node, 0);
  const View weights = planning.input(node, 1);
  Product product{{{}, part_of(weights.shape, 1, 1 + op.strides.size()), op.strides, op.dilations},
                  joined({{input.shape.back()}, node.type.shape})};
  product.stored = {StoredFormat{input.type, op.exponents[0]}, StoredFormat{weights.type, op.exponents[1], op.weights}};
  for (size_t index = 2; index < node.inputs.size(); ++index) {
    const View view = planning.input(node, index);
    const std::optional<HostTensor> literal = planning.bindings.literal_of(view);
    product.stored[Product::weights].parameters.push_back(
        {view.type, without_repeats(view).shape, view.repeats(),
         literal ? std::optional(static_cast<float>(literal->real(0))) : std::nullopt});
    if (!literal) product.parameters.push_back(without_repeats(view));
  }
  for (const bool transposed : {false, true}) {
    product.units[transposed ? 1 : 0] = choose_form(planning.machine, product.stored, node.type.type,
                                                    product.shape.kernel, input.shape.back(), transposed);
  }
  product.shape.form = product.units[0].form;
  const Node& source = planning.module.nodes[node.inputs[1]];
  if (const auto* concat = source.as<Concat>(); concat != nullptr && concat->axis + 1 == weights.shape.size()) {
    for (const NodeId part : source.inputs)
      product.seam = std::gcd(product.seam, planning.module.nodes[part].type.shape.back());
  }
  // The boxes of a windowed input overlap, so they make no layout. Of two views of one tensor, only one can choose.
  const bool input_may_be_free = product.may_be_transposed() && (!input.storage || input.storage != weights.storage);
  product.operands = {operand_of(planning, input, input_may_be_free), operand_of(planning, weights, true)};
  return product;
}

Lookahead::Lookahead(const Planning& planning)
    : planning_(planning), working_bytes_(planning.memory.working_bytes()), reached_{planning.node_id} {
  const std::vector<NodeId>& first_users = planning.lifetimes.users(planning.node_id);
  std::set<NodeId> pending(first_users.begin(), first_users.end());
  for (int visited = 0; visited < horizon && !pending.empty(); ++visited) {
    const NodeId id = pending.extract(pending.begin()).value();
    const Node& node = planning.module.nodes[id];
    if (!node.is_view()) {
      const bool is_map = node.as<Elementwise>() != nullptr;
      if (!is_map && node.as<Reduce>() == nullptr && node.as<Contraction>() == nullptr) continue;
      const auto ours = std::ranges::find_if(node.inputs, [&](NodeId input) {
        return reached_.contains(input) && !(is_map && planning.bindings.view_of(input).repeats());
      });
      if (ours == node.inputs.end()) continue;
      const bool waits = is_map && std::ranges::any_of(node.inputs, [&](NodeId input) {
                           return is_still_to_be_made(input, node.type.elements());
                         });
      users_.push_back({id, static_cast<size_t>(ours - node.inputs.begin()), waits});
      if (!is_map || waits) continue;
    }
    reached_.insert(id);
    const std::vector<NodeId>& users = planning.lifetimes.users(id);
    pending.insert(users.begin(), users.begin() + std::min<ptrdiff_t>(std::ssize(users), horizon));
  }
}

bool Lookahead::is_still_to_be_made(NodeId input, int64_t elements) const {
  const Module& module = planning_.module;
  while (module.nodes[input].is_view() && !reached_.contains(input)) input = module.nodes[input].inputs[0];
  const Node& source = module.nodes[input];
  return input > planning_.node_id && !reached_.contains(input) && !source.is_free() && source.as<Read>() == nullptr &&
         2 * source.type.elements() > elements;
}

double Lookahead::moving_cycles(const View& view, const Layout& grid) const {
  const Traffic traffic = fetch_traffic(planning_.machine, view, planning_.storage.grains_of(view), grid.blocks(),
                                        grid.order, {element_count(grid.parts())});
  return planning_.memory.score(exchange_cycles(planning_.machine, traffic, planning_.memory.tiles_in_use()),
                                traffic.code_bytes);
}

double Lookahead::elementwise_cycles(const User& user, StorageMap::Trial& trial) const {
  const Node& node = planning_.module.nodes[user.id];
  const StorageMap& storage = planning_.storage;
  const View ours = planning_.input(node, user.input);
  std::optional<Layout> grid = user.waits ? std::nullopt : storage.grid_of(ours);
  double cycles = 0;
  if (!grid) {
    grid = storage.plain_layout(node.type, memory_order(storage.grains_of(ours)));
    grid->tiles.clear();
    cycles = moving_cycles(ours, *grid);
    if (user.waits) return cycles;
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const View view = planning_.input(node, i);
    const std::optional<Layout> own = i == user.input ? std::nullopt : storage.grid_of(view);
    if (own && (own->cuts != grid->cuts || !own->is_ordered_as(grid->order))) cycles += moving_cycles(view, *grid);
  }
  cycles += streaming_cycles(planning_.machine, *grid, ours.type, std::get<Elementwise>(node.op).steps.size());
  trial.assume(user.id, std::move(*grid));
  return cycles;
}

double Lookahead::reduction_cycles(const User& user) const {
  const Node& node = planning_.module.nodes[user.id];
  const Machine& machine = planning_.machine;
  const View view = planning_.input(node, user.input);
  Shape order = memory_order(planning_.storage.grains_of(view));
  const auto is_kept = [&](int64_t axis) { return node.type.shape[axis] == view.shape[axis]; };
  std::ranges::stable_partition(order, is_kept);
  const Layout by_rows = planning_.storage.plain_layout({view.type, view.shape}, order);
  const double fetched = moving_cycles(view, by_rows) + streaming_cycles(machine, by_rows, view.type, 1);
  const std::optional<Layout> grid = planning_.storage.grid_of(view);
  if (!grid) return fetched;

  const Shape blocks = grid->blocks();
  const Shape parts = grid->parts();
  int64_t results = 1;
  int64_t sharers = 1;
  for (const int64_t axis : order) (is_kept(axis) ? results : sharers) *= is_kept(axis) ? blocks[axis] : parts[axis];
  const double local = streaming_cycles(machine, *grid, view.type, 1);
  if (sharers == 1) return local;
  // Partial results travel to the tiles that fold them, and the results come back.
  const Traffic partials = contiguous_traffic(machine, std::max(results, sharers) * size_of(node.type.type), sharers);
  return std::min(fetched, local + 2 * (exchange_cycles(machine, partials, planning_.memory.tiles_in_use()) +
                                        vector_launch_cycles(machine)));
}

double Lookahead::cycles(Layout grid) const {
  StorageMap::Trial trial(planning_.storage);
  trial.assume(planning_.node_id, std::move(grid));
  double cycles = 0;
  for (const User& user : users_) {
    const Node& node = planning_.module.nodes[user.id];
    if (node.as<Elementwise>() != nullptr) {
      cycles += elementwise_cycles(user, trial);
    } else if (node.as<Reduce>() != nullptr) {
      cycles += reduction_cycles(user);
    } else {
      cycles += planning_.products.estimate(product_of(planning_, node), working_bytes_);
    }
  }
  return cycles;
}

}  // namespace ipusim::compiler
