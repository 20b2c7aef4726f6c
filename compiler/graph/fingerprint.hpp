#pragma once

/// @file
/// Keys by which compiler passes recognise nodes that do the same work.

#include <string>

#include "compiler/graph/primitives.hpp"

namespace ipusim::compiler {

/// Whether a constant's value becomes part of the code. Others are tensors that are loaded.
inline bool is_literal(const Node& node) {
  return node.as<Constant>() != nullptr && node.type.elements() <= 1 && !node.as<Constant>()->weight &&
         !node.as<Constant>()->value.is_absent();
}

/// Returns a byte string that is equal for two nodes exactly when they do the same to their inputs, in the same way and
/// place. It leaves out the inputs, the label, and the values of constants that are not literals.
std::string fingerprint(const Node& node);

}  // namespace ipusim::compiler
