// Each tile moves its own columns of its own rows, and holds those rows' numbers.

#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {
namespace {

/// The row numbers are the task's last operand.
void transfer(const Lowering& lowering, const Task& task, isa::DescriptorKind kind, uint32_t buffer, DataType type,
              const std::vector<Place>& places) {
  const Layout& layout = task.work;
  const int64_t size = size_of(type);
  const std::vector<Place> rows = fetch(lowering, task, task.operands.size() - 1);
  std::vector<ExternalTransfer> transfers;
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    const Shape extents = layout.extents(cell);
    const auto run = static_cast<int32_t>(extents[1] * size);
    const isa::Pattern pattern{static_cast<uint32_t>(places[cell].offset),
                               static_cast<uint32_t>(run),
                               1,
                               {{static_cast<uint32_t>(extents[0]), run}}};
    transfers.push_back({places[cell].buffer,
                         {kind, buffer, 0, pattern, static_cast<uint32_t>(layout.origin(cell)[1] * size)},
                         rows[cell]});
  }
  lowering.builder.transfer(task, std::move(transfers));
}

}  // namespace

void lower(const Lowering& lowering, const Node& node, const RemoteLoad& load, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  transfer(lowering, task, isa::DescriptorKind::remote_read, load.buffer, node.type.type, lowering.result(task));
}

void lower(const Lowering& lowering, const Node& /*node*/, const RemoteStore& store, const NodePlan& plan) {
  const Task& task = plan.tasks[0];
  transfer(lowering, task, isa::DescriptorKind::remote_write, store.buffer, task.operands[0].view.type,
           fetch(lowering, task, 0));
}

}  // namespace ipusim::compiler
