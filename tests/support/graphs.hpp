#pragma once

// Running graphs on a device, and plain host tensors to compare them with.

#include <random>

#include "compiler/compile.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/views.hpp"
#include "runtime/model_session.hpp"
#include "spec/machine/reader.hpp"
#include "tests/support/errors.hpp"

namespace ipusim::test {

using namespace compiler;
using HostTensors = std::vector<HostTensor>;
using Formula = std::function<Tensors(const Tensors&)>;

Machine machine_named(const std::string& name, const std::vector<std::string>& settings = {});
/// One device for each machine, kept for the life of the process.
std::shared_ptr<Device> device_for(const Machine& machine);
/// With as many chips as it needs, unless the machine says otherwise.
std::unique_ptr<Engine> engine_for(const Graph& graph, const Machine& machine = load_machine("small"),
                                   const CompileOptions& options = {});
std::unique_ptr<Engine> engine_for(Executable executable);

/// A model whose inputs are named "0", "1", and so on.
std::shared_ptr<const Executable> compile_formula(const Machine& machine, const HostTensors& inputs,
                                                  const Formula& formula, const CompileOptions& options = {});
NamedTensors numbered(const HostTensors& inputs);
ModelSession::Result run_formula(const Machine& machine, const HostTensors& inputs, const Formula& formula,
                                 const CompileOptions& options = {});
/// What the observer is given for a stage.
std::string listing(std::string_view stage, const HostTensors& inputs, const Formula& formula,
                    CompileOptions options = {});
/// All of them, for comparing.
inline std::vector<int64_t> figures_of(const RunCounters& run) {
  return {run.compute.value, run.exchange.value, run.sync.value,    run.host.value,
          run.instructions,  run.syncs,          run.exchange_bytes};
}
int count_of(std::string_view phrase, std::string_view text);

class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}
  /// Both ends are included.
  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(engine_() % (most - least + 1)); }
  template <typename Value>
  Value among(std::initializer_list<Value> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  /// Small whole numbers, whose sums and products are exact in any order.
  HostTensor tensor(const TensorType& type, int64_t least = -3, int64_t most = 3);
  /// From -1 to 1.
  HostTensor fractions(const Shape& shape);

 private:
  std::mt19937_64 engine_;
};

HostTensor tabulate(const TensorType& type, const std::function<double(const Shape&)>& element);
double at(const HostTensor& tensor, const Shape& index);
HostTensor floats(const Shape& shape, const std::vector<double>& values);
testing::AssertionResult matches(const HostTensor& actual, const HostTensor& expected, double tolerance = 0);

}  // namespace ipusim::test
