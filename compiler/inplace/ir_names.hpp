#pragma once

/// @file
/// The namespace `ipusim::ir`, which gives other names to what `ipusim::inplace` declares. The installed headers under
/// compiler/ir/ include this one, so that programs written with those names compile.

#include "compiler/inplace/ops.hpp"

namespace ipusim::ir {

using Graph = inplace::MutableGraph;
using Tensor = inplace::MutableTensor;
using Tensors = inplace::MutableTensors;

// NOLINTBEGIN(misc-unused-using-decls)
using inplace::Directed;
using inplace::Ir;
using inplace::Op;
using inplace::Operand;
using inplace::Passing;
using inplace::PerAxis;
using inplace::RemoteBufferHandle;
using inplace::Stream;
using inplace::Where;

using inplace::operator+;
using inplace::operator-;
using inplace::operator*;
using inplace::operator/;
// NOLINTEND(misc-unused-using-decls)

// This is a namespace and not an alias of one, so that a program can add its own operations to it.
namespace ops {
using namespace inplace::ops;  // NOLINT(google-build-using-namespace)
}  // namespace ops

}  // namespace ipusim::ir
