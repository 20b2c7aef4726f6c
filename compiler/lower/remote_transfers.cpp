// Each tile moves its own columns of its own rows, and holds those rows' numbers.

#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {
namespace {

StepIndex transfer(const Lowering& lowering, const Node& node, isa::DescriptorKind kind, uint32_t buffer,
                   const Storage& data) {
  const Layout& layout = data.layout.value();
  const int64_t size = size_of(data.type.type);
  const std::vector<Place> rows = fetch(lowering, lowering.input(node, 0), layout, {Need::along(layout, 0)}, {0});
  std::vector<ExternalTransfer> transfers;
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    const Shape extents = layout.extents(cell);
    const auto run = static_cast<int32_t>(extents[1] * size);
    const isa::Pattern pattern{static_cast<uint32_t>(data.places[cell].offset),
                               static_cast<uint32_t>(run),
                               1,
                               {{static_cast<uint32_t>(extents[0]), run}}};
    transfers.push_back({data.places[cell].buffer,
                         {kind, buffer, 0, pattern, static_cast<uint32_t>(layout.origin(cell)[1] * size)},
                         rows[cell]});
  }
  return lowering.builder.transfer(std::move(transfers));
}

}  // namespace

Storage lower(const Lowering& lowering, const Node& node, const RemoteLoad& load) {
  Storage result = lowering.storage.allocate(node.type.type, lowering.contiguous(node, node.type.shape));
  result.ready = transfer(lowering, node, isa::DescriptorKind::remote_read, load.buffer, result);
  return result;
}

void lower(const Lowering& lowering, const Node& node, const RemoteStore& store) {
  const View value = lowering.input(node, 1);
  const Layout layout = lowering.contiguous(node, value.shape);
  transfer(lowering, node, isa::DescriptorKind::remote_write, store.buffer,
           {{value.type, value.shape}, layout, fetch(lowering, value, layout)});
}

}  // namespace ipusim::compiler
