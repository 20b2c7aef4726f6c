#include "tools/bench/random_inputs.hpp"

#include <random>

namespace ipusim::bench {

void add_random_inputs(const Executable& executable, NamedTensors& inputs) {
  std::mt19937 random;
  for (const StreamInfo& input : model_inputs(executable)) {
    if (input.fixed) continue;
    std::vector<double> values(input.type.elements());
    for (double& value : values)
      value =
          is_float(input.type.type) ? static_cast<double>(random()) * 0x1p-31 - 1 : static_cast<double>(random() & 1);
    inputs.emplace(input.name, HostTensor::from_reals(input.type, values));
  }
}

}  // namespace ipusim::bench
