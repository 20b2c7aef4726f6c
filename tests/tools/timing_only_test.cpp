// The command's quicker ways to the same cycles: timing-only runs, and compiled supersteps.

#include "tests/tools/command.hpp"

namespace ipusim::test {
namespace {

Words followed_by(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

/// All that a run reports but its wall times and its mode, with its profile.
nlohmann::json figures_of_run(const std::string& model, const Words& options) {
  nlohmann::json result = json_of(followed_by(
      {"run", model, "--random-inputs", "--config=small", "--iterations=2", "--profile", scratch("profile")}, options));
  for (const char* key : {"wall_seconds", "timing_only"}) result.erase(key);
  result["profile"] = nlohmann::json::parse(content_of(scratch("profile") + "/profile.json"));
  return result;
}

const std::vector<Words> little_networks = {
    {"bert-base", "--layers=2", "--width=24", "--sequence=8", "--vocabulary=300", "--batch=2"},
    {"resnet50", "--depths=1,1", "--width=4", "--image=16", "--classes=4", "--batch=2"}};

TEST(TimingOnly, GivesAFullRunsFiguresAndProfileWithOrWithoutWeights) {
  const std::string model = scratch("model.onnx");
  const std::vector<Words> all_options = {{"--precision=f16", "--batches=3", "--io-tiles=2"},
                                          {"--pipeline=2", "--weights=remote"},
                                          {"--tensor-parallel=2"}};
  for (const Words& network : little_networks) {
    for (const Words& options : all_options) {
      json_of(followed_by({"generate", "-o", model}, network));
      const nlohmann::json full = figures_of_run(model, options);
      const Words timed = followed_by(options, {"--timing-only"});
      EXPECT_EQ(nlohmann::json::diff(full, figures_of_run(model, timed)).dump(), "[]") << network[0] << options[0];
      json_of(followed_by({"generate", "--no-weights", "-o", model}, network));
      EXPECT_EQ(figures_of_run(model, timed)["cycles"], full["cycles"]) << network[0] << options[0];
    }
  }
}

TEST(TimingOnly, NoOtherRunTakesAModelWithoutWeightsAndItGivesNoOutputs) {
  const std::string model = scratch("hollow.onnx"), program = scratch("hollow.ipux");
  json_of({"generate", "transformer", "--width=16", "--sequence=4", "--no-weights", "-o", model});
  json_of({"compile", model, "--timing-only", "--config=small", "-o", program});
  for (const std::string& file : {model, program}) {
    const Words run = {"run", file, "--config=small"};
    EXPECT_THAT(failure(2, ipusim(followed_by(run, {"--random-inputs"}))), HasSubstr("timing-only"));
    EXPECT_THAT(ipusim(followed_by(run, {"--timing-only"})).out, HasSubstr("not computed"));
    EXPECT_THAT(failure(2, ipusim(followed_by(run, {"--timing-only", "--outputs", scratch("out")}))),
                HasSubstr("no outputs"));
  }
  EXPECT_THAT(failure(2, ipusim({"run", program, "--config=small", "--timing-only", "--set=rtl.amp=lockstep"})),
              HasSubstr("RTL"));
}

TEST(TimingOnly, EndsWithItsOwnerOfASharedDevice) {
  const Served device("timed");
  json_of({"generate", "transformer", "--width=16", "--sequence=4", "-o", scratch("model.onnx")});
  const Words run = {"run", scratch("model.onnx"), "--random-inputs", "--device", device.socket};
  const nlohmann::json timed = json_of(followed_by(run, {"--timing-only"}));
  EXPECT_EQ(json_of(followed_by(run, {"--outputs", scratch("outputs")}))["cycles"], timed["cycles"]);
}

TEST(TimingOnly, ASweepGivesTheSameCycles) {
  const std::string file =
      scratch_file("sweep.yaml", "generator: transformer\nconfig: small\nparameters: {width: 16, sequence: 4}\n");
  json_of({"generate", "transformer", "--width=16", "--sequence=4", "-o", scratch("model.onnx")});
  const nlohmann::json full = json_of({"run", scratch("model.onnx"), "--random-inputs", "--config=small"});
  const nlohmann::json sweep = json_of({"sweep", file, "--timing-only", "-o", scratch("results")});
  EXPECT_THAT(content_of(sweep["csv"].get<std::string>()), HasSubstr("," + full["cycles"]["total"].dump() + ","));
}

TEST(TimingOnlyLong, TheNetworksAreWithinTheirBoundsOfSilicon) {
  EXPECT_EQ(json_of({"validate", "--networks", "--timing-only"})["points"].size(), 5);
}

TEST(CompiledSupersteps, ChangeNoBitOrCycleOfANetwork) {
  const std::string model = scratch("model.onnx");
  for (const Words& network : little_networks) {
    json_of(followed_by({"generate", "-o", model}, network));
    std::set<std::pair<nlohmann::json, std::string>> results;
    for (const char* policy : {"never", "always"}) {
      ::setenv("IPUSIM_COMPILE_SUPERSTEPS", policy, 1);
      const nlohmann::json figures = figures_of_run(model, {"--batches=3", "--outputs", scratch("outputs")});
      results.emplace(figures, content_of(scratch("outputs") + "/output_0.npy"));
    }
    EXPECT_EQ(results.size(), 1) << network[0];
  }
}

}  // namespace
}  // namespace ipusim::test
