#include "compiler/onnx/calibration.hpp"

#include <algorithm>
#include <cmath>

#include "support/error.hpp"

namespace ipusim::compiler {

OperandRanges measured_ranges(ModelSession& session, const NamedTensors& inputs) {
  session.run(inputs);
  const Executable& executable = session.engine().executable();
  OperandRanges ranges;
  for (const StoredTensor& variable : executable.tensors) {
    if (!variable.name.starts_with(range_variable_prefix)) continue;
    const std::string operand = variable.name.substr(range_variable_prefix.size());
    for (uint32_t replica = 0; replica < executable.replicas; ++replica) {
      const double largest = session.engine().read_tensor(variable.name, replica).real(0);
      if (!std::isfinite(largest))
        throw InputError("{} is infinite or NaN in float16 for the given inputs, so it has no scale in fp8", operand);
      ranges[operand] = std::max(ranges[operand], largest);
    }
  }
  return ranges;
}

}  // namespace ipusim::compiler
