#pragma once

#include <fmt/core.h>

#include "compiler/lower/fetch.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {

/// How a gather's or scatter's errors name it.
inline LabelId index_label(const Lowering& lowering, const Node& node, int64_t rows) {
  return lowering.builder.add_label(fmt::format("'{}', which indexes an axis of {}", node.label, rows));
}

/// For a cell of work whose axis 0 is the table's rows. The address is left to the caller.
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
