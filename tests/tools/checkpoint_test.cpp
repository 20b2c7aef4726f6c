// `--checkpoint` and `--restore`.

#include <random>

#include "tests/tools/command.hpp"

namespace ipusim::test {
namespace {

Words digits_with(const Words& options) {
  const std::filesystem::path folder = source_folder() / "examples/digits";
  Words words = {
      "run", folder / "digits.onnx", "--config", "small", "--input", "images=" + (folder / "images.npy").string()};
  words.insert(words.end(), options.begin(), options.end());
  return words;
}

TEST(Checkpoint, AModelGoesOnFromAnySyncToTheSameBitsAndCycles) {
  const auto plain = json_of(digits_with({"--outputs", scratch("plain")}));
  std::mt19937 random(3);
  for (int turn = 0; turn < 4; ++turn) {
    const std::string cycle = std::to_string(random() % 200'000), outputs = scratch("from-" + cycle);
    SCOPED_TRACE(cycle);
    EXPECT_EQ(json_of(digits_with({"--checkpoint", scratch("run"), "--checkpoint-at", cycle}))["cycles"],
              plain["cycles"]);
    EXPECT_EQ(json_of(digits_with({"--restore", scratch("run"), "--outputs", outputs}))["cycles"], plain["cycles"]);
    EXPECT_EQ(content_of(outputs + "/output_0.npy"), content_of(scratch("plain/output_0.npy")));
  }
}

TEST(Checkpoint, ABareProgramKeepsItsRegistersAndItsOutputSoFar) {
  const std::string program = compile_for_tile(R"cpp(
    int run() {
      print('a');
      float sum = 0;
      for (int pass = 0; pass < 100; ++pass) {
        tile::sync<isa::Zone::chip>();
        sum += static_cast<float>(pass);
      }
      print('b');
      return sum == 4950 ? 0 : 1;
    })cpp");
  const Words run = {"exec", program, "--config", "small"};
  Words saving = run, restoring = run;
  saving.insert(saving.end(), {"--checkpoint", scratch("run"), "--checkpoint-at", "2000"});
  restoring.insert(restoring.end(), {"--restore", scratch("run")});
  EXPECT_EQ(ipusim(saving).out, "ab");
  const Finished restored = ipusim(restoring);
  EXPECT_EQ(restored.status, 0);
  EXPECT_EQ(restored.out, "ab");
  EXPECT_EQ(json_of(restoring)["cycles"], json_of(run)["cycles"]);
}

TEST(Checkpoint, RefusesADamagedNewerOrForeignFile) {
  json_of(digits_with({"--checkpoint", scratch("run"), "--checkpoint-at", "100000"}));
  const std::string whole = content_of(scratch("run"));
  const auto refusal = [](const std::string& content, Words options = {}) {
    options.insert(options.end(), {"--restore", scratch_file("other", content)});
    return failure(2, ipusim(digits_with(options)));
  };
  const auto with_byte = [&](size_t at, int value) {
    return std::string(whole).replace(at, 1, 1, static_cast<char>(value));
  };
  EXPECT_THAT(refusal(""), Says("cannot restore", "other", "not a checkpoint"));
  EXPECT_THAT(refusal(whole.substr(0, whole.size() - 1)), Says("cut short"));
  EXPECT_THAT(refusal(with_byte(whole.size() / 2, whole[whole.size() / 2] ^ 1)), Says("damaged"));
  EXPECT_THAT(refusal(with_byte(8, 2)), Says("version 2", "newer"));
  EXPECT_THAT(refusal(whole, {"--set", "chip.clock=1 GHz"}), Says("another machine", "chip.clock"));
  EXPECT_THAT(
      failure(2, ipusim({"exec", assemble("li a7, 93\necall"), "--config", "small", "--restore", scratch("run")})),
      Says("another program"));
}

TEST(Checkpoint, SaysSoIfNoneCanBeSaved) {
  EXPECT_THAT(failure(1, ipusim(digits_with({"--checkpoint", scratch("run"), "--checkpoint-at", "1000000000"}))),
              Says("no checkpoint was saved"));
  EXPECT_THAT(failure(2, ipusim(digits_with({"--checkpoint", scratch("absent/run")}))), Says("absent/run"));
}

}  // namespace
}  // namespace ipusim::test
