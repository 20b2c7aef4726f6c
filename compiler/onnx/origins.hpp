#pragma once

#include "compiler/graph/primitives.hpp"

namespace onnx {
class NodeProto;
}

namespace ipusim::compiler {

/// The scope of a node is what PyTorch's exporter has noted in its metadata, or else its label up to the last '/'.
SharedOrigin origin_of(const onnx::NodeProto& node, const std::string& label);

}  // namespace ipusim::compiler
