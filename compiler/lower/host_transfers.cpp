// A stream's item is the plain row-major tensor, so each tile moves one contiguous stretch of it.

#include "compiler/lower/operations.hpp"

namespace ipusim::compiler {
namespace {

StepIndex transfer(const Lowering& lowering, isa::DescriptorKind kind, uint32_t stream, DataType type,
                   const Layout& layout, const std::vector<Place>& places) {
  const Shape strides = row_major_strides(layout.shape());
  std::vector<ExternalTransfer> transfers;
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    const auto offset = static_cast<uint32_t>(offset_of(layout.origin(cell), strides) * size_of(type));
    const auto bytes = static_cast<uint32_t>(element_count(layout.extents(cell)) * size_of(type));
    transfers.push_back(
        {places[cell].buffer, {kind, stream, offset, {static_cast<uint32_t>(places[cell].offset), bytes}}});
  }
  return lowering.builder.transfer(std::move(transfers));
}

}  // namespace

Storage lower(const Lowering& lowering, const Node& node, const HostLoad& load) {
  const Layout layout = lowering.contiguous(node, node.type.shape);
  Storage result = lowering.storage.allocate(node.type.type, layout);
  result.ready =
      transfer(lowering, isa::DescriptorKind::stream_read, load.stream, node.type.type, layout, result.places);
  return result;
}

void lower(const Lowering& lowering, const Node& node, const HostStore& store) {
  const View view = lowering.input(node, 0);
  const Layout layout = lowering.contiguous(node, view.shape);
  transfer(lowering, isa::DescriptorKind::stream_write, store.stream, view.type, layout, fetch(lowering, view, layout));
}

}  // namespace ipusim::compiler
