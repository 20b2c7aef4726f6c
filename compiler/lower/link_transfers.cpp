// A tensor crosses between the chips of a replica in row-major stretches, each between tiles of the same number.

#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {

void lower(const Lowering& lowering, const Node& node, const LinkTransfer& transfer, const NodePlan& plan) {
  const Module& module = lowering.module;
  std::vector<uint32_t> peers;
  std::vector<ChipSet> groups(module.replicas);
  for (uint32_t replica = 0; replica < module.replicas; ++replica) {
    const uint32_t first = replica * module.chips;
    // A descriptor's peer has the chip in its upper 16 bits.
    peers.push_back((first + transfer.peer) << 16);
    for (const uint32_t chip : transfer.chips) groups[replica].set(first + chip);
  }
  const ReplicaWord peer = lowering.builder.replica_word(std::move(peers));
  const uint32_t group = lowering.builder.sync_group(std::move(groups));

  const bool sends = !node.inputs.empty();
  const TensorType& type = sends ? module.nodes[node.inputs[0]].type : node.type;
  const Task& task = plan.tasks[0];
  const Layout& layout = task.work;
  const std::vector<Place> places = sends ? fetch(lowering, task, 0) : lowering.result(task);
  std::vector<ExternalTransfer> transfers;
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    const isa::Pattern pattern{static_cast<uint32_t>(places[cell].offset),
                               static_cast<uint32_t>(element_count(layout.extents(cell)) * size_of(type.type))};
    transfers.push_back({.buffer = places[cell].buffer,
                         .descriptor = {sends ? isa::DescriptorKind::link_send : isa::DescriptorKind::link_receive,
                                        layout.tiles[cell].value, transfer.tag, pattern},
                         .peer_word = peer});
  }
  lowering.builder.transfer(task, std::move(transfers), group);
}

}  // namespace ipusim::compiler
