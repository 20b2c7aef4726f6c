// A stream's item is the plain row-major tensor, so each tile moves one contiguous stretch of it.

#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {
namespace {

void transfer(const Lowering& lowering, const Task& task, isa::DescriptorKind kind, uint32_t stream, DataType type,
              const std::vector<Place>& places) {
  const Layout& layout = task.work;
  const Shape strides = row_major_strides(layout.shape());
  std::vector<ExternalTransfer> transfers;
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    const auto offset = static_cast<uint32_t>(offset_of(layout.origin(cell), strides) * size_of(type));
    const auto bytes = static_cast<uint32_t>(element_count(layout.extents(cell)) * size_of(type));
    transfers.push_back(
        {places[cell].buffer, {kind, stream, offset, {static_cast<uint32_t>(places[cell].offset), bytes}}});
  }
  lowering.builder.transfer(task, std::move(transfers));
}

}  // namespace

void lower(const Lowering& lowering, const Node& node, const HostLoad& load, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  transfer(lowering, task, isa::DescriptorKind::stream_read, load.stream, node.type.type, lowering.result(task));
}

void lower(const Lowering& lowering, const Node& /*node*/, const HostStore& store, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  transfer(lowering, task, isa::DescriptorKind::stream_write, store.stream, task.operands[0].view.type,
           fetch(lowering, task, 0));
}

}  // namespace ipusim::compiler
