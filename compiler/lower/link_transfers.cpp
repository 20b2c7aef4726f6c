// A tensor crosses between the chips of a replica in row-major stretches, each between tiles of the same number.

#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {

void lower(const Lowering& lowering, const Node& node, const LinkTransfer& transfer, const NodePlan& plan) {
  const Module& module = lowering.module;
  // `value` is given the number of a replica's first chip.
  const auto by_replica = [&](const auto& value) {
    std::vector<uint32_t> values;
    for (uint32_t replica = 0; replica < module.replicas; ++replica)
      values.push_back(static_cast<uint32_t>(value(replica * module.chips)));
    return lowering.builder.replica_word(std::move(values));
  };
  // A descriptor's peer has the chip in its upper 16 bits. The sync group has a bit for each chip, in two words.
  const ReplicaWord peer = by_replica([&](uint32_t first) { return (first + transfer.peer) << 16; });
  const std::array group = {by_replica([&](uint32_t first) { return transfer.chips << first; }),
                            by_replica([&](uint32_t first) { return transfer.chips << first >> 32; })};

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
