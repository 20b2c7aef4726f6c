#pragma once

#include "compiler/onnx/model.hpp"

namespace onnx {
class GraphProto;
class ValueInfoProto;
}  // namespace onnx

namespace ipusim::compiler {

/// The inputs that have an initializer, with its shape.
NamedShapes input_defaults(const onnx::GraphProto& graph);

/// A graph's inputs, but for those that have an initializer and are not in `given`.
std::vector<const onnx::ValueInfoProto*> fed_inputs(const onnx::GraphProto& graph, const NamedShapes& given = {});

/// Throws InputError for one that is a sequence, a map or an optional.
void check_inputs_and_outputs(const onnx::GraphProto& graph);

/// One replica's stream for each fed input. An extent's name that one given shape settles holds for all inputs.
/// Those in `fixed` are constants, which every replica has whole. So has it a value that replaces an initializer of the
/// same shape.
std::vector<StreamInfo> input_streams(const onnx::GraphProto& graph, const NamedShapes& shapes,
                                      const NamedTensors& fixed, uint32_t replicas);

}  // namespace ipusim::compiler
