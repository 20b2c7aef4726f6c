#include "tests/rtl/runs.hpp"

namespace ipusim::test {
namespace {

using nlohmann::json;

TEST(MatrixRtl, APluginOfVersionOneIsGivenOnlyTheMethodThatItKnows) {
  const std::string wrong = plugin("amp_of_zeros");
  const json modelled = json_of(with(digits(), {}));
  for (const std::string mode : {"lockstep", "replace"}) {
    const json found = json_of(with(digits(), {"rtl.amp=" + mode, "rtl.plugins.amp=" + wrong, "rtl.tiles=16"}));
    EXPECT_EQ(found["cycles"], modelled["cycles"]);
    EXPECT_EQ(found["rtl"]["amp"]["transactions"], 0);
    EXPECT_GT(found["rtl"]["amp"]["left_to_model"], 0);
  }
  const std::string released = source_folder() / "tests/compatibility/releases/6943c62/amp.jsonl";
  EXPECT_EQ(json_of({"replay", released, "--plugin", wrong}, 1)["mismatches"], 1);
}

TEST(MatrixRtl, LeavesFormsThatItLacksToTheModelAndSaysSo) {
  for (const std::string format : {"bf16", "fp8", "int8", "int4"}) {
    const Words bench = {"bench", "flops", "--dtype=" + format, "--set=matrix.macs_" + format + "=64"};
    const json modelled = json_of(with(bench, {}));
    for (const std::string mode : {"lockstep", "replace"}) {
      // The bench checks the products.
      const json found = json_of(with(bench, {"rtl.amp=" + mode, "rtl.tiles=1", "rtl.record=" + scratch("record")}));
      EXPECT_EQ(found["cycles"], modelled["cycles"]);
      EXPECT_EQ(found["rtl"]["amp"]["transactions"], 0);
      EXPECT_GT(found["rtl"]["amp"]["left_to_model"], 0);
    }
    EXPECT_THAT(ipusim(with(bench, {"rtl.amp=replace", "rtl.tiles=1"})).out, testing::HasSubstr("left to the model"));
  }
}

TEST(MatrixRtl, FollowsTheKeysOfItsBlocks) {
  for (const Words& settings :
       {Words{"matrix.launch_issues=1", "matrix.block_issues=3", "matrix.macs_f16=8", "matrix.macs_mixed=8"},
        Words{"matrix.sum_bytes=64", "matrix.depth_bytes=16", "matrix.macs_f32=32", "matrix.macs_f16=16",
              "matrix.weight_bytes_per_cycle=3"}}) {
    EXPECT_EQ(json_of(with({"replay", "--random", "amp", "--count", "150"}, settings))["transactions"], 150);
  }
  EXPECT_THAT(failure(2, ipusim(with(digits(), {"rtl.amp=replace", "matrix.sum_bytes=16"}))), Says("matrix.sum_bytes"));
  EXPECT_THAT(json_of(with({"replay", "--random", "amp"}, {"matrix.few_taps=3"}), 1).dump(), Says("matrix.few_taps"));
}

TEST(MatrixRtl, RefusesARecordingWhoseDepthIsNotWholeSegments) {
  json_of(with(digits(), {"rtl.amp=lockstep", "rtl.tiles=16", "rtl.record=" + scratch("record")}));
  const std::string path = scratch("record/amp-0-0.jsonl"), text = content_of(path);
  const auto refusal = [&](const json& changes) {
    json first = transactions_in(path).at(0);
    first.update(changes);
    const std::string header = text.substr(0, text.find('\n') + 1);
    return failure(2, ipusim({"replay", scratch_file("bad.jsonl", header + first.dump())}));
  };
  EXPECT_THAT(refusal({{"taps", 1000}}), Says("bad.jsonl:2", "taps * channels"));
  EXPECT_THAT(refusal({{"channels", 0}}), Says("taps * channels"));
  EXPECT_THAT(refusal({{"groups", 0}}), Says("at least 1"));
  EXPECT_THAT(refusal({{"groups", 1000}}), Says("sizes"));
}

}  // namespace
}  // namespace ipusim::test
