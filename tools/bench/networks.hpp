#pragma once

// Whole networks, run as they were when silicon was measured; docs/networks.md has the method.

#include "compiler/onnx/model.hpp"
#include "runtime/model_session.hpp"
#include "spec/costs/costs.hpp"
#include "tools/generate/parameters.hpp"

namespace ipusim::bench {

/// A row of tools/bench/networks.csv.
struct NetworkPoint {
  std::string id;
  /// The kind that `ipusim generate` is given, and its parameters, which include the batch.
  std::string network;
  generate::ParameterValues parameters;
  int64_t batch = 0;
  uint32_t io_tiles = 0;
  double samples_per_second = 0;
  std::string conditions;
  std::string source;
  /// If it is not empty, the plan to which docs/networks.md traces the model's being much quicker than silicon.
  std::string quicker_by;
};

std::vector<NetworkPoint> network_points();

/// The network in float32, in memory. Images are float16. For a timing-only run, it has no weights.
compiler::OnnxModel generate_network(const NetworkPoint& point, RunMode mode = RunMode::full);

/// Compiles the network in float16 with float16 partial sums, for as few batches as reach the steady
/// state. Throws InputError if it does not fit.
std::shared_ptr<const Executable> compile_network(const compiler::OnnxModel& model, const NetworkPoint& point,
                                                  const Machine& machine, int threads);

struct SteadyState {
  BatchRates rates;
  /// Of one batch.
  Costs costs;
};

/// Runs the result of `compile_network` on made-up inputs. Throws ApplicationError if an output is not finite.
SteadyState run_network(const std::shared_ptr<const Executable>& executable, std::shared_ptr<Device> device,
                        RunMode mode = RunMode::full);

}  // namespace ipusim::bench
