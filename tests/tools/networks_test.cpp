#include "tools/bench/networks.hpp"

#include <gtest/gtest.h>

#include "spec/machine/reader.hpp"

namespace ipusim::test {
namespace {

/// Full-size runs are too slow for the suite, so each row keeps its method and gets a small network.
TEST(Networks, EveryRowReachesItsSteadyStateWithImagesInFloat16) {
  const std::map<std::string, generate::ParameterValues> small = {
      {"resnet50", {{"depths", "1"}, {"width", "4"}, {"image", "16"}, {"classes", "4"}}},
      {"bert-base", {{"layers", "1"}, {"width", "24"}, {"sequence", "4"}, {"vocabulary", "8"}}},
      {"bert-large", {{"layers", "1"}, {"width", "32"}, {"sequence", "4"}, {"vocabulary", "8"}}},
      {"vit-b16", {{"layers", "1"}, {"width", "24"}, {"image", "16"}, {"classes", "4"}}},
  };
  const Machine machine = load_machine("small", std::vector<std::string>{"chips=1"});
  const std::vector<bench::NetworkPoint> points = bench::network_points();
  ASSERT_EQ(points.size(), 5);
  for (bench::NetworkPoint point : points) {
    point.parameters.insert(small.at(point.network).begin(), small.at(point.network).end());
    point.io_tiles = std::min(point.io_tiles, 2U);
    const auto executable = bench::compile_network(bench::generate_network(point), point, machine, 1);
    const TensorType input = model_inputs(*executable).at(0).type;
    EXPECT_EQ(input.shape.at(0), point.batch) << point.id;
    EXPECT_EQ(input.type, input.shape.size() == 4 ? DataType::float16 : DataType::int64) << point.id;
    const BatchRates rates = bench::run_network(executable, Device::open(machine)).rates;
    EXPECT_GT(rates.latency, rates.period) << point.id;
  }
}

}  // namespace
}  // namespace ipusim::test
