// The planning of what moves data to or from the chip. The other side sees a plain row-major tensor, so each tile moves
// one contiguous stretch of it.

#include "compiler/plan/operations.hpp"

namespace ipusim::compiler {
namespace {

using isa::DescriptorKind;

/// Starts a task that receives the node's value in the cells of `work`.
Task receiving(const Planning& planning, const Node& node, Layout work) {
  const StorageId result = planning.storage.allocate(node.type.type, work);
  return {.work = std::move(work), .result = result};
}

/// Starts a task that sends a view from the cells of `work`.
Task sending(const Planning& planning, const View& view, Layout work) {
  Task task{std::move(work)};
  planning.fetch(task, view);
  return task;
}

NodePlan schedule(const Planning& planning, const Node& node, Task task, DescriptorKind kind,
                  std::optional<uint32_t> peer = {}) {
  const bool on_io_tiles = planning.memory.is_io_tile(task.work.tiles[0]);
  const StepIndex step = planning.schedule.transfer(task, {kind, peer, on_io_tiles}, node.shares_sync);
  if (task.result) planning.storage.notes(*task.result).ready = step;
  return NodePlan::of(std::move(task));
}

/// Each tile of a remote transfer holds the numbers of the rows that it moves.
void fetch_row_numbers(const Planning& planning, const Node& node, Task& task) {
  planning.fetch(task, planning.input(node, 0), {Need::along(task.work, 0)}, {0});
}

/// A collective gives each tile whole packets, and uses as many tiles as that gives work to.
int64_t columns_of_a_tile(const Machine& machine, const TensorType& type) {
  // With this many packets each, rounding up saves little, and might leave out one of a few tiles. That matters because
  // half of the tiles go each way round a ring.
  constexpr int64_t many_packets = 16;
  const int64_t packet = std::max<int64_t>(machine.link.packet_bytes / size_of(type.type), 1);
  const int64_t even = ceil_div(type.shape[1], machine.chip.tiles);
  return even > many_packets * packet ? even : round_up(even, packet);
}

}  // namespace

NodePlan plan(const Planning& planning, const Node& node, const HostLoad& load) {
  return schedule(planning, node, receiving(planning, node, planning.contiguous(node, node.type.shape)),
                  DescriptorKind::stream_read, load.stream);
}

NodePlan plan(const Planning& planning, const Node& node, const HostStore& store) {
  const View value = planning.input(node, 0);
  return schedule(planning, node, sending(planning, value, planning.contiguous(node, value.shape)),
                  DescriptorKind::stream_write, store.stream);
}

NodePlan plan(const Planning& planning, const Node& node, const RemoteLoad& load) {
  Task task = receiving(planning, node, planning.contiguous(node, node.type.shape));
  fetch_row_numbers(planning, node, task);
  return schedule(planning, node, std::move(task), DescriptorKind::remote_read, load.buffer);
}

NodePlan plan(const Planning& planning, const Node& node, const RemoteStore& store) {
  const View value = planning.input(node, 1);
  Task task = sending(planning, value, planning.contiguous(node, value.shape));
  fetch_row_numbers(planning, node, task);
  return schedule(planning, node, std::move(task), DescriptorKind::remote_write, store.buffer);
}

/// The two ends are planned apart, and must agree on the layout. It therefore depends on nothing but the shape.
NodePlan plan(const Planning& planning, const Node& node, const LinkTransfer& /*transfer*/) {
  const auto stretches = [&](const Shape& shape) {
    return spread(shape, all_axes(shape.size()), planning.machine.chip.tiles);
  };
  if (node.inputs.empty()) {
    return schedule(planning, node, receiving(planning, node, stretches(node.type.shape)),
                    DescriptorKind::link_receive);
  }
  const View value = planning.input(node, 0);
  return schedule(planning, node, sending(planning, value, stretches(value.shape)), DescriptorKind::link_send);
}

/// Each tile takes some columns of all the rows. The rounds of a ring count as one step, since nothing can come between
/// them.
NodePlan plan(const Planning& planning, const Node& node, const Collective& /*collective*/) {
  const int64_t columns = columns_of_a_tile(planning.machine, node.type);
  const auto by_columns = [&](const Shape& shape) { return Layout::blocked(shape, {shape[0], columns}, {0, 1}); };
  const View input = planning.input(node, 0);
  Task task = sending(planning, input, by_columns(input.shape));
  task.result = planning.storage.allocate(node.type.type, by_columns(node.type.shape));
  return schedule(planning, node, std::move(task), DescriptorKind::link_send);
}

}  // namespace ipusim::compiler
