#pragma once

#include "compiler/onnx/model.hpp"

namespace onnx {
class GraphProto;
class ValueInfoProto;
}  // namespace onnx

namespace ipusim::compiler {

/// A graph's inputs, but for those that have an initializer.
std::vector<const onnx::ValueInfoProto*> fed_inputs(const onnx::GraphProto& graph);

/// One replica's stream for each of those. An extent's name that one given shape settles holds for all inputs.
std::vector<StreamInfo> input_streams(const onnx::GraphProto& graph, const NamedShapes& shapes, uint32_t replicas);

}  // namespace ipusim::compiler
