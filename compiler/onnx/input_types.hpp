#pragma once

#include "compiler/onnx/model.hpp"

namespace onnx {
class GraphProto;
class ValueInfoProto;
}  // namespace onnx

namespace ipusim::compiler {

/// A graph's inputs, but for those that have an initializer.
std::vector<const onnx::ValueInfoProto*> fed_inputs(const onnx::GraphProto& graph);

/// Throws InputError for one that is a sequence, a map or an optional.
void check_inputs_and_outputs(const onnx::GraphProto& graph);

/// One replica's stream for each fed input. An extent's name that one given shape settles holds for all inputs.
/// Those in `fixed` are constants, which every replica has whole.
std::vector<StreamInfo> input_streams(const onnx::GraphProto& graph, const NamedShapes& shapes,
                                      const NamedTensors& fixed, uint32_t replicas);

}  // namespace ipusim::compiler
