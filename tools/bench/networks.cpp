#include "tools/bench/networks.hpp"

#include <boost/algorithm/string/split.hpp>

#include <cmath>

#include "compiler/compile.hpp"
#include "support/embedded_file.hpp"
#include "tools/bench/random_inputs.hpp"
#include "tools/generate/generators.hpp"

namespace ipusim {
std::span<const EmbeddedFile> network_measurements();
}

namespace ipusim::bench {
namespace {

bool takes_images(const std::string& network) {
  return std::ranges::count(generate::generator_named(network).parameters, "images", &generate::Parameter::name) > 0;
}

}  // namespace

std::vector<NetworkPoint> network_points() {
  std::vector<std::string> lines;
  boost::split(lines, network_measurements().front().content, [](char letter) { return letter == '\n'; });
  std::vector<NetworkPoint> points;
  for (size_t line = 1; line < lines.size() && !lines[line].empty(); ++line) {
    std::vector<std::string> fields;
    boost::split(fields, lines[line], [](char letter) { return letter == ','; });
    points.push_back({.id = fields.at(0),
                      .network = fields.at(1),
                      .parameters = {{"batch", fields.at(2)}},
                      .batch = std::stoll(fields.at(2)),
                      .io_tiles = static_cast<uint32_t>(std::stoul(fields.at(3))),
                      .samples_per_second = std::stod(fields.at(4)),
                      .conditions = fields.at(5),
                      .source = fields.at(6),
                      .quicker_by = fields.at(7)});
    if (takes_images(points.back().network)) points.back().parameters["images"] = "f16";
  }
  return points;
}

compiler::OnnxModel generate_network(const NetworkPoint& point, RunMode mode) {
  generate::ParameterValues parameters = point.parameters;
  if (mode == RunMode::timing_only) generate::leave_out_weights(parameters);
  return {point.id, generate::generate_model(point.network, parameters).content};
}

std::shared_ptr<const Executable> compile_network(const compiler::OnnxModel& model, const NetworkPoint& point,
                                                  const Machine& machine, int threads) {
  // Two batches give one interval between outputs. I/O tiles are one more stage, which takes one more batch to fill.
  const bool has_io_tiles = point.io_tiles > 0;
  compiler::Graph graph;
  model.import_into(graph, {}, {},
                    {.precision = compiler::Precision::f16,
                     .half_partials = true,
                     .batches = has_io_tiles ? 3U : 2U,
                     .io_tiles = has_io_tiles,
                     .absent_weights = true});
  return std::make_shared<Executable>(
      compiler::compile(graph, machine, {.threads = threads, .io_tiles = point.io_tiles}));
}

SteadyState run_network(const std::shared_ptr<const Executable>& executable, std::shared_ptr<Device> device,
                        RunMode mode) {
  NamedTensors inputs;
  if (mode == RunMode::full) add_random_inputs(*executable, inputs);
  ModelSession session(executable, std::move(device), mode);
  const ModelSession::Result result = session.run(inputs);
  for (const HostTensor& output : result.outputs) {
    if (!output.is_absent() && !std::ranges::all_of(output.reals(), [](double value) { return std::isfinite(value); }))
      throw ApplicationError("an output of the network is not finite");
  }
  if (!result.rates || !result.rates->steady) throw ApplicationError("the run did not reach its steady state");
  return {*result.rates, steady_costs_of(session.engine().device().machine(), result.counters,
                                         model_batches(*executable), result.rates->period)};
}

}  // namespace ipusim::bench
