#pragma once

#include <fmt/core.h>

#include "compiler/lower/lowering.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {

/// The label by which a run-time error names a gather or scatter.
inline LabelId index_label(const Lowering& lowering, const Node& node, int64_t rows) {
  return lowering.builder.add_label(fmt::format("'{}', which indexes an axis of {}", node.label, rows));
}

/// Tells a vertex which rows its cell has, for work whose axis 0 is the table's rows. The caller sets the address.
inline abi::RowIndices row_indices(const Layout& work, size_t cell, bool wraps, LabelId label) {
  const auto rows = static_cast<uint32_t>(work.cuts[0].back());
  return {0,
          rows,
          wraps ? rows : 0,
          static_cast<uint32_t>(work.origin(cell)[0]),
          static_cast<uint32_t>(work.extents(cell)[0]),
          label};
}

}  // namespace ipusim::compiler
