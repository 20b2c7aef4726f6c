// `ipusim sweep` and `ipusim generate`.

#include <boost/algorithm/string.hpp>
#include <boost/tokenizer.hpp>
#include <nlohmann/json.hpp>
#include <onnx/onnx_pb.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "runtime/tensor/npy_file.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/places.hpp"
#include "tests/support/process.hpp"
#include "tests/tools/command.hpp"
#include "tools/sweep/point_runner.hpp"
#include "tools/sweep/sweep_file.hpp"

namespace ipusim::test {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::Not;

const std::string tiny = "generator: transformer\nconfig: small\nparameters:\n  layers: 1\n  width: 16\n";

Words sweep_of(const std::string& yaml, Words options = {}) {
  options.insert(options.begin(), {"sweep", scratch_file("sweep.yaml", yaml), "-o", scratch("out")});
  return options;
}

Words column(const std::string& name) {
  Words lines;
  boost::split(lines, boost::trim_copy(content_of(scratch("out/results.csv"))), boost::is_any_of("\n"));
  Words cells;
  size_t index = 0;
  for (const std::string& line : lines) {
    const boost::tokenizer<boost::escaped_list_separator<char>> tokens(line);
    const Words row(tokens.begin(), tokens.end());
    if (&line == lines.data()) index = std::ranges::find(row, name) - row.begin();
    if (&line != lines.data()) cells.push_back(row.at(index));
  }
  return cells;
}

std::string generated(const std::string& name, Words options = {}) {
  options.insert(options.begin(), {"generate", "transformer", "--width=16", "--sequence=8", "-o", scratch(name)});
  json_of(options);
  return scratch(name);
}

class Sweep : public testing::Test {
  void TearDown() override { std::filesystem::remove_all(scratch("out")); }
};

TEST_F(Sweep, EachRowIsWhatARunGives) {
  const std::string digits = source_folder() / "examples/digits/digits.onnx";
  const json summary =
      json_of(sweep_of("\xef\xbb\xbf"
                       "config: small\r\nmachine:\r\n  exchange: {bytes_per_cycle: [4, 8]}\r\n"
                       "shapes: {images: [batch, 1, 8, 8]}\r\nparameters: {batch: 4, replicas: [1, 2]}\r\n",
                       {"--model", digits, "--jobs", "2"}));
  EXPECT_EQ(summary["ok"], 4);
  EXPECT_THAT(column("exchange.bytes_per_cycle"), ElementsAre("4", "4", "8", "8"));
  EXPECT_THAT(column("chips_used"), ElementsAre("1", "2", "1", "2"));
  const json run = json_of({"run", digits, "--random-inputs", "--shape=images=4x1x8x8", "--replicas=2",
                            "--config=small", "--set=exchange.bytes_per_cycle=8"});
  EXPECT_EQ(column("cycles")[3], run["cycles"]["total"].dump());
  EXPECT_EQ(column("exchange_cycles")[3], run["cycles"]["exchange"].dump());
  EXPECT_DOUBLE_EQ(std::stod(column("items_per_second")[3]), 4 / run["simulated_seconds"].get<double>());
  EXPECT_THAT(content_of(scratch("out/plots.html")),
              Says(R"("values":["1","2"])", R"("choices":)", "\"cycles\":" + column("cycles")[3]));
}

TEST_F(Sweep, AFailedPointIsARowWithItsReason) {
  const std::string yaml = tiny + "  heads: [4, 3]\n  sequence: 256\nmachine: {tile.memory: [624 KiB, 64 KiB]}";
  EXPECT_EQ(json_of(sweep_of(yaml))["failed"], 3);
  EXPECT_THAT(column("status"), ElementsAre("ok", "failed", "failed", "failed"));
  EXPECT_THAT(column("reason"), ElementsAre("", Says("64 KiB"), Says("3 heads"), Says("3 heads")));
  EXPECT_EQ(column("cycles")[1], "");
  const Finished none = ipusim(sweep_of(yaml, {"--set", "tile.memory=64 KiB"}));
  EXPECT_EQ(none.status, 1);
  EXPECT_THAT(none.err, Says("every point failed"));
}

TEST_F(Sweep, SplitsATransformerOverReplicasAndStages) {
  json_of(
      sweep_of("generator: transformer\nconfig: small\n"
               "parameters: {width: 16, sequence: 8, batch: 2, replicas: [1, 2], stages: [1, 2]}"));
  EXPECT_THAT(column("chips_used"), ElementsAre("1", "2", "2", "4"));
}

TEST_F(Sweep, ReusesARowOnlyWhileAllThatDecidesItIsTheSame) {
  const auto reused = [](const std::string& clocks) {
    return json_of(sweep_of("model: m.onnx\nconfig: mine.yaml\nmachine: {chip.clock: " + clocks + "}"))["reused"];
  };
  generated("m.onnx");
  scratch_file("mine.yaml", "extends: base.yaml");
  scratch_file("base.yaml", "extends: small");
  EXPECT_EQ(reused("1 GHz"), 0);
  EXPECT_EQ(reused("[2 GHz, 1000 MHz]"), 1);
  const Words before = column("cycles");
  scratch_file("base.yaml", "extends: small\nsync: {base_cycles: 400}");
  EXPECT_EQ(reused("1 GHz"), 0);
  EXPECT_GT(std::stoi(column("cycles")[0]), std::stoi(before[1]));
  generated("m.onnx", {"--seed=1"});
  EXPECT_EQ(reused("1 GHz"), 0);
  for (const auto& row : std::filesystem::directory_iterator(scratch("out/points")))
    std::filesystem::resize_file(row, 9);
  EXPECT_EQ(reused("1 GHz"), 0);

  onnx::ModelProto model;
  ASSERT_TRUE(model.ParseFromString(content_of(scratch("m.onnx"))));
  onnx::TensorProto& weights = *model.mutable_graph()->mutable_initializer()->rbegin();
  scratch_file("weights.bin", weights.raw_data());
  weights.clear_raw_data();
  weights.set_data_location(onnx::TensorProto::EXTERNAL);
  weights.add_external_data()->set_key("location");
  weights.mutable_external_data(0)->set_value("weights.bin");
  scratch_file("m.onnx", model.SerializeAsString());
  EXPECT_EQ(reused("1 GHz"), 0);
  EXPECT_EQ(reused("1 GHz"), 1);
  scratch_file("weights.bin", std::string(64, '\0'));
  EXPECT_EQ(reused("1 GHz"), 0);
}

TEST_F(Sweep, TiedKeysChangeTogetherAndLimitsExclude) {
  const std::string yaml = tiny +
                           "machine: {chip.tiles: [16, 8, 8, 1000], tile.memory: [256 KiB, 512 KiB, 256 KiB, 1 MiB],"
                           " chip.clock: [1 GHz, 3 GHz]}\ntie: [chip.tiles, tile.memory]\n";
  json summary = json_of(sweep_of(yaml + "limits: {area: 200 mm2, power: 8 W}"));
  EXPECT_THAT(column("tile.memory"),
              ElementsAre("256 KiB", "256 KiB", "512 KiB", "512 KiB", "256 KiB", "256 KiB", "1 MiB", "1 MiB"));
  EXPECT_THAT(column("status"),
              ElementsAre("ok", "excluded", "ok", "excluded", "ok", "excluded", "excluded", "excluded"));
  EXPECT_THAT(column("reason")[1], Says("draws", "the limit is 8 W"));
  EXPECT_THAT(column("reason")[6], Says("the limit is 200 mm2"));
  EXPECT_NE(column("cycles")[1], "");
  EXPECT_EQ(column("cycles")[6], "");
  EXPECT_EQ(summary["excluded"], 5);
  EXPECT_EQ(summary["failed"], 0);

  // Limits and objectives decide nothing about a run, so changing them runs nothing again.
  summary = json_of(sweep_of(yaml + "limits: {area: 200 mm2}\nobjectives: area_mm2"));
  EXPECT_EQ(summary["reused"], 6);
  EXPECT_THAT(column("front"), ElementsAre("0", "0", "0", "0", "1", "1", "0", "0"));
}

TEST_F(Sweep, WarnsOfAKeyThatChangesNothing) {
  const Finished run = ipusim(sweep_of(
      tiny + "machine: {link.max_retries: [1, 2], link.rail_rate: [1 GB/s, 9 GB/s], energy.activity: [0.5, 1]}"));
  EXPECT_THAT(run.err, Says("warning: 'link.max_retries' changes nothing",
                            "warning: 'link.rail_rate' changes no simulated time"));
  EXPECT_THAT(run.err, Not(HasSubstr("'energy.activity'")));
  EXPECT_THAT(run.out, Says("4 reused an executable"));
}

TEST_F(Sweep, ReusesAnExecutableWhereOnlyTimingDiffers) {
  json_of({"generate", "transformer", "--width=64", "--sequence=32", "-o", scratch("m.onnx")});
  const std::string yaml =
      "model: m.onnx\nconfig: small\nreuse_executables: true\n"
      "machine: {tile.memory: [624 KiB, 32 KiB], exchange.bytes_per_cycle: [4, 1, 64]}";
  const json summary = json_of(sweep_of(yaml, {"--jobs=2"}));
  EXPECT_EQ(summary["reused_executables"], 2);
  EXPECT_THAT(column("status"), ElementsAre("ok", "ok", "ok", "failed", "failed", "failed"));
  const auto cycles_with = [](const std::string& planned) {
    return json_of({"run", scratch("m.onnx"), "--random-inputs", "--config=small", "--set=exchange.bytes_per_cycle=64",
                    "--plan-for=exchange.bytes_per_cycle=" + planned})["cycles"]["total"]
        .dump();
  };
  EXPECT_EQ(column("cycles")[2], cycles_with("4"));
  EXPECT_NE(column("cycles")[2], cycles_with("64"));
  EXPECT_EQ(json_of(sweep_of(yaml, {"--set=exchange.bytes_per_cycle=64"}))["reused"], 2);
  EXPECT_FALSE(std::filesystem::exists(scratch("out/points/executables-0")));
}

TEST_F(Sweep, AnyGeneratorIsJudgedByItsSteadyState) {
  json_of(
      sweep_of("generator: bert-base\nconfig: small\nparameters: {layers: 2, width: 16, heads: 2, vocabulary: 9,"
               " sequence: 4, batch: 2, replicas: 2, stages: 2, batches: 6}",
               {"--timing-only"}));
  const auto figure = [](const std::string& name) { return std::stod(column(name)[0]); };
  EXPECT_EQ(figure("chips_used"), 4);
  EXPECT_DOUBLE_EQ(figure("items_per_second"), 2 * figure("batches_per_second"));
  EXPECT_DOUBLE_EQ(figure("energy_per_item") * figure("items_per_second"), figure("watts"));
  EXPECT_LT(figure("energy_per_item"), figure("energy") / 12);
}

/// The first point is quick, and the second runs for seconds.
class RunningSweep : public Sweep {
 protected:
  void SetUp() override {
    // Orphans become this process's children, so none can go unnoticed.
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    Words command = sweep_of(with_sequences("[2, 1024]"), {"--jobs=1"});
    command.insert(command.begin(), ipusim_program());
    sweep_.emplace(command);
    wait_until([] { return std::filesystem::exists(scratch("out/results.csv")) && column("status")[0] == "ok"; });
    wait_until([&] { return !children_of(sweep_->pid()).empty(); });
    point_ = children_of(sweep_->pid()).at(0);
  }

  static std::string with_sequences(const std::string& list) {
    return "generator: transformer\nconfig: mk2\nparameters: {layers: 8, width: 16, batch: 4, sequence: " + list + "}";
  }

  std::optional<Process> sweep_;
  pid_t point_ = 0;
};

class StoppedSweepLong : public RunningSweep, public testing::WithParamInterface<int> {};

TEST_P(StoppedSweepLong, StopsItsChildrenAndKeepsFinishedPoints) {
  wait_until([&] { return !children_of(point_).empty(); });
  ::kill(sweep_->pid(), GetParam());
  EXPECT_EQ(sweep_->wait().status, GetParam() == SIGINT ? 130 : -SIGKILL);
  int status = 0;
  ASSERT_EQ(::waitpid(point_, &status, 0), point_);
  EXPECT_EQ(WEXITSTATUS(status), 128 + SIGTERM);
  EXPECT_THAT(children_of(::getpid()), testing::IsEmpty());
  EXPECT_THAT(column("status"), ElementsAre("ok", "pending"));
  EXPECT_EQ(json_of(sweep_of(with_sequences("[1, 2]")))["reused"], 1);
}

INSTANTIATE_TEST_SUITE_P(Signals, StoppedSweepLong, testing::Values(SIGINT, SIGKILL));

TEST_F(RunningSweep, DoesNotKeepAPointThatWasKilled) {
  ::kill(point_, SIGKILL);
  EXPECT_EQ(sweep_->wait().status, 3);
  EXPECT_THAT(column("status"), ElementsAre("ok", "crashed"));
  EXPECT_THAT(column("reason")[1], Says("signal 9"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch("out/points")), {}), 1);
}

TEST_F(Sweep, StopsIfAFileChangesUnderIt) {
  // The sweep starts this in place of the device, so the change comes in the middle of a point.
  const std::filesystem::path device = std::filesystem::path(ipusim_program()).replace_filename("ipusim-device");
  const std::string machine = scratch_file("mine.yaml", "extends: small");
  const std::string wrapper = scratch_file(
      "device", fmt::format("#!/bin/sh\necho 'extends: mk1' >'{}'\nexec '{}' \"$@\"\n", machine, device.string()));
  std::filesystem::permissions(wrapper, std::filesystem::perms::owner_all);
  Words command = sweep_of("generator: transformer\nconfig: mine.yaml\nparameters: {width: 8}");
  command.insert(command.begin(), {"/usr/bin/env", "IPUSIM_DEVICE_PROGRAM=" + wrapper, ipusim_program()});
  EXPECT_THAT(Process(command).wait().err, Says("changed during the sweep"));
  EXPECT_TRUE(std::filesystem::is_empty(scratch("out/points")));
}

TEST_F(Sweep, ValuesStayText) {
  const Words names = {"=1+1.yaml", "+a,b.yaml", "-h.yaml", "@<b>$(x).yaml"};
  for (const std::string& name : names) scratch_file(name, "extends: small");
  EXPECT_EQ(json_of(sweep_of("generator: transformer\nparameters: {width: 8}\nconfig: " + json(names).dump()))["ok"],
            4);
  EXPECT_THAT(column("config"), ElementsAre("'=1+1.yaml", "'+a,b.yaml", "'-h.yaml", "'@<b>$(x).yaml"));
  EXPECT_THAT(content_of(scratch("out/plots.html")),
              testing::AllOf(Says(R"("=1+1.yaml")", R"("@\u003cb>$(x).yaml")"), Not(HasSubstr("<b>"))));
}

TEST_F(Sweep, NamesThePlaceOfAMistake) {
  generated("m.onnx");
  const std::string ten = "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]";
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"", "sweep.yaml: a sweep needs a 'model'"},
      {"- 1", ":1:1: a sweep must hold keys"},
      {"modle: m.onnx", ":1:1: unknown key 'modle'; did you mean 'model'?"},
      {"model: none.onnx", ":1:8: there is no model file"},
      {"model: m.onnx\nbench: host", ":2:1: a sweep has one kind of workload"},
      {"model: m.onnx\n---\nconfig: mk1", ":3:1: a second YAML document"},
      {"model: m.onnx\nconfig: [mk2, mk3]", ":2:15: no machine or file is named 'mk3'"},
      {"model: m.onnx\nparameters: {batch: 2}", ":2:14: unknown parameter 'batch', which no shape"},
      {"model: m.onnx\nshapes: {x: [batch, 8, 16]}", ":2:14: the extent 'batch' needs a value"},
      {"model: m.onnx\nshapes: {z: [1]}", "has no input named 'z'"},
      {"bench: --help", ":1:8: '--help' is not a kind of bench"},
      {"bench: host\nparameters: {device: x}", ":2:14: 'device' cannot be a parameter"},
      {tiny + "  width: 8", ":6:3: 'width' is repeated from line 5"},
      {tiny + "  batch: [1, 0x2]", ":6:14: batch must be a whole number"},
      {tiny + "  batch: [1, 1]", ":6:14: '1' is listed twice"},
      {tiny + "  batch: []", ":6:3: 'batch' needs a value"},
      {tiny + "  batch: &a [*a]", "must be one line"},
      {tiny + "  batch: [1", "not valid YAML"},
      {tiny + "machine: {tile: {memroy: 1}}", ":6:18: unknown machine key 'tile.memroy'; did you mean 'tile.memory'?"},
      {tiny + "machine: {tile.memory: [64 KiB, lots]}", ":6:33: tile.memory=lots"},
      {tiny + "machine: {tile.workers: 2, tile: {workers: 4}}", ":6:35: 'tile.workers' is repeated"},
      {"generator: bert", ":1:12: there is no generator named 'bert'"},
      {"pytorch: m.onnx", ":1:10: 'm.onnx' is not a file and a function"},
      {"pytorch: none.py:f", ":1:10: there is no Python file"},
      {tiny + "  batch: [1, 2]\ntie: [batch, heads]", ":7:14: the sweep does not set 'heads'"},
      {tiny + "  batch: [1, 2]\n  heads: [1, 2, 4]\ntie: [batch, heads]",
       ":8:14: 'heads' has 3 values and 'batch' has 2"},
      {tiny + "  batch: [1, 1]\n  heads: [2, 2]\ntie: [[batch, heads]]", ":6:14: '1' with '2' is listed twice"},
      {tiny + "limits: {area: 823}", ":6:16: '823' has no unit; did you mean '823 mm2'?"},
      {tiny + "limits: {watts: 3 W}", ":6:10: unknown key 'watts'"},
      {tiny + "objectives: [energy_per_token]", ":6:14: 'energy_per_token' is not a figure"},
      {tiny + "search: 60", ":6:1: 'search' must hold keys, such as {points: 60}"},
      {tiny + "search: {seed: 1}", ":6:1: a search needs a number of 'points'"},
      {tiny + "machine: {chip.tiles: [4, 8]}\nreuse_executables: chip.tiles", ":7:20: 'chip.tiles' decides more"},
      {tiny + fmt::format("  batch: {0}\n  heads: {0}\n  seed: {0}\n  stages: {0}\n  replicas: {0}", ten),
       ":10:3: with 'replicas' the sweep has 100000 points, and the limit is 10000"},
  };
  for (const auto& [yaml, message] : mistakes) {
    const Finished run = ipusim(sweep_of(yaml));
    EXPECT_EQ(run.status, 2) << yaml;
    EXPECT_THAT(run.err, Says("sweep.yaml", message));
    EXPECT_FALSE(std::filesystem::exists(scratch("out"))) << yaml;
  }
}

TEST_F(Sweep, TheExamplesAreValid) {
  const auto points = [](const std::string& name, const sweep::Overrides& overrides) {
    return list_points(read_sweep(source_folder() / "examples/sweeps" / name, overrides)).size();
  };
  EXPECT_EQ(points("transformer.yaml", {}), 12);
  EXPECT_EQ(points("broadcast.yaml", {}), 8);
  EXPECT_EQ(points("training.yaml", {}), 4);
  EXPECT_EQ(points("resnet-50.yaml", {.model = generated("m.onnx")}), 4);
}

TEST_F(Sweep, ABenchsParametersAreItsOptions) {
  const std::vector<sweep::Point> points = list_points(
      sweep::read_sweep(scratch_file("s.yaml", "bench: transfer\nparameters: {to: '0:1', loaded: [true, false]}"), {}));
  EXPECT_THAT(arguments_of(points.at(0)),
              ElementsAre("bench", "transfer", "--loaded", "--to=0:1", "--config=mk2", "--json"));
  EXPECT_THAT(arguments_of(points.at(1)), ElementsAre("bench", "transfer", "--to=0:1", "--config=mk2", "--json"));
}

TEST_F(Sweep, RunsABench) {
  json_of(sweep_of("bench: broadcast\nconfig: small\nparameters: {tiles: 8, bytes: [64, 4096, =1+1]}"));
  const json run = json_of({"bench", "broadcast", "--config=small", "--tiles=8", "--bytes=4096"});
  EXPECT_THAT(column("status"), ElementsAre("ok", "ok", "failed"));
  EXPECT_EQ(column("bytes")[2], "'=1+1");
  EXPECT_DOUBLE_EQ(std::stod(column("cycles")[1]), run["cycles"].get<double>());
  EXPECT_DOUBLE_EQ(std::stod(column("bytes_per_second")[1]), run["bytes_per_second"].get<double>());
}

TEST(Generate, WeightsFollowTheSeedInEitherType) {
  EXPECT_EQ(content_of(generated("a.onnx")), content_of(generated("b.onnx")));
  const auto output = [](const Words& options) {
    json_of({"run", generated("m.onnx", options), "--random-inputs", "--config=small", "--outputs", scratch("y")});
    return load_npy(scratch("y/output_0.npy"));
  };
  const HostTensor single = output({});
  const HostTensor half = output({"--type=f16"});
  ASSERT_EQ(single.shape(), Shape({1, 8, 16}));
  EXPECT_EQ(half.type().type, DataType::float16);
  for (int64_t i = 0; i < single.type().elements(); ++i) EXPECT_NEAR(half.real(i), single.real(i), 0.05);
  EXPECT_NE(output({"--seed=1"}).real(0), single.real(0));
}

TEST(Generate, RefusesAModelThatOnnxCannotHold) {
  const Finished run = ipusim({"generate", "transformer", "--width=65536", "-o", scratch("m.onnx")});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.err, Says("the limit is 2000 MiB"));
}

}  // namespace
}  // namespace ipusim::test
