#pragma once

#include <fmt/core.h>

#include "compiler/lower/lowering.hpp"

namespace ipusim::compiler {

/// The label by which a run-time error names a gather or scatter.
inline LabelId index_label(const Lowering& lowering, const Node& node, int64_t rows) {
  return lowering.builder.add_label(fmt::format("'{}', which indexes an axis of {}", node.label, rows));
}

}  // namespace ipusim::compiler
