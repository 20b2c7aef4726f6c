#include <nlohmann/json.hpp>

#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"
#include "tests/support/process.hpp"

namespace ipusim::test {
namespace {

using nlohmann::json;

TEST(ProfileOption, WritesAProfileAndATraceThatAddUp) {
  const std::string model = source_folder() / "examples/digits/digits.onnx";
  ASSERT_EQ(ipusim({"compile", model, "--shape", "images=4x1x8x8", "--config", "small", "--pipeline", "2", "-o",
                    scratch("digits.ipux")})
                .status,
            0);
  const Finished run = ipusim({"run", scratch("digits.ipux"), "--random-inputs", "--config", "small", "--json",
                               "--iterations", "2", "--profile", scratch("made/here")});
  ASSERT_EQ(run.status, 0) << run.err;
  const json profile = json::parse(content_of(scratch("made/here/profile.json")));
  EXPECT_EQ(profile["version"], 1);
  EXPECT_EQ(profile["cycles"], json::parse(run.out)["cycles"]);
  EXPECT_EQ(profile["exchange_bytes"].get<int64_t>() + profile["link_bytes"].get<int64_t>(),
            json::parse(run.out)["exchange_bytes"]);

  const int64_t total = profile["cycles"]["total"];
  std::array<int64_t, 2> by_ops{};
  for (const json& op : profile["ops"]) {
    for (const char* phase : {"compute", "exchange", "sync", "host"}) by_ops.at(op["chip"]) += op[phase].get<int64_t>();
  }
  EXPECT_THAT(by_ops, testing::Each(total));
  EXPECT_THAT(profile["ops"].dump(), Says("/2/Conv"));

  int64_t traced = 0;
  const json trace = json::parse(content_of(scratch("made/here/trace.json")));
  for (const json& event : trace["traceEvents"])
    traced += event["ph"] == "X" ? event["args"]["cycles"].get<int64_t>() : 0;
  EXPECT_EQ(traced, 2 * total);
}

TEST(ProfileOption, AsksForAnOldExecutableToBeCompiledAgain) {
  const Finished run = ipusim({"run", source_folder() / "tests/runtime/data/digits-version-1.ipux", "--random-inputs",
                               "--config", "small", "--profile", scratch("old")});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.err, Says("compile the model again"));
}

}  // namespace

}  // namespace ipusim::test
