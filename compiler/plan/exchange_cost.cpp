#include "compiler/plan/exchange_cost.hpp"

#include <algorithm>

#include "spec/machine/timing.hpp"

namespace ipusim::compiler {
namespace {

/// How many cells a range of `count` positions reaches, on average, along an axis with this grain.
double cells_reached(int64_t count, int64_t extent, const Grain& grain) {
  if (grain.run >= extent) return 1;
  if (count == extent || count % grain.run == 0 || grain.run % count == 0)
    return static_cast<double>(ceil_div(count, grain.run));
  return 1 + static_cast<double>(count - 1) / static_cast<double>(grain.run);
}

/// The elements of a box that are contiguous both where they lie and where they are going.
int64_t run_length(std::span<const Grain> grains, const Shape& box, const Shape& order) {
  int64_t length = 1;
  for (size_t i = order.size(); i-- > 0;) {
    const auto axis = static_cast<size_t>(order[i]);
    if (box[axis] == 1) continue;
    if (grains[axis].step != length) break;
    length *= std::min(box[axis], grains[axis].run);
    if (grains[axis].run < box[axis]) break;
  }
  return length;
}

}  // namespace

Traffic fetch_traffic(const Machine& machine, const View& view, std::span<const Grain> grains, const Shape& box,
                      const Shape& order, Audience audience) {
  double pieces = 1;
  double holders = 1;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    pieces *= cells_reached(box[axis], view.shape[axis], grains[axis]);
    holders *= static_cast<double>(ceil_div(view.shape[axis], grains[axis].run));
  }
  const int64_t run = run_length(grains, box, order);
  const int64_t run_cycles = steps_for(run * size_of(view.type), message_bytes_per_cycle(machine, audience.users));
  const double receiving =
      std::max(static_cast<double>(element_count(box)) / static_cast<double>(run) * static_cast<double>(run_cycles),
               pieces * static_cast<double>(machine.exchange.descriptor_cycles));
  const auto boxes = static_cast<double>(audience.boxes);
  const double boxes_per_sender = boxes / std::min({holders, boxes * pieces, static_cast<double>(machine.chip.tiles)});
  return {receiving, receiving * boxes_per_sender, pieces * (1 + boxes_per_sender) * descriptor_bytes};
}

Traffic contiguous_traffic(const Machine& machine, int64_t bytes, int64_t pieces, int64_t users) {
  const auto each = static_cast<double>(std::max(
      steps_for(ceil_div(bytes, pieces), message_bytes_per_cycle(machine, users)), machine.exchange.descriptor_cycles));
  return {each * static_cast<double>(pieces), each, static_cast<double>(pieces + 1) * descriptor_bytes};
}

double exchange_cycles(const Machine& machine, const Traffic& traffic, int64_t tiles) {
  if (traffic.receiving == 0 && traffic.sending == 0) return 0;
  const TilePosition first(machine, TileId{0});
  const TilePosition last(machine, TileId{tiles - 1});
  return static_cast<double>((sync_latency(machine, tiles) + exchange_latency(machine, first, last)).value) +
         std::max(traffic.receiving, traffic.sending);
}

}  // namespace ipusim::compiler
