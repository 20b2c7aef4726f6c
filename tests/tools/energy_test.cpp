// Energy and area in the command's results, and the tables of `ipusim report`.

#include "tests/tools/command.hpp"

namespace ipusim::test {
namespace {

using nlohmann::json;

json run_transformer(const Words& options) {
  if (!std::filesystem::exists(scratch("t.onnx"))) {
    json_of({"generate", "transformer", "--layers=3", "--width=32", "--sequence=8", "-o", scratch("t.onnx")});
  }
  Words arguments = {"run", scratch("t.onnx"), "--random-inputs", "--config=small"};
  arguments.insert(arguments.end(), options.begin(), options.end());
  return json_of(arguments);
}

double sum_of_parts(const json& amounts) {
  double sum = 0;
  for (const auto& [name, amount] : amounts.items()) sum += name == "total" ? 0 : amount.get<double>();
  return sum;
}

TEST(EnergyOfARun, IsTheSameHoweverItIsSimulated) {
  const json plain = run_transformer({"--pipeline=2", "--threads=1"});
  EXPECT_DOUBLE_EQ(sum_of_parts(plain["energy"]), plain["energy"]["total"]);
  EXPECT_DOUBLE_EQ(sum_of_parts(plain["area_mm2"]), plain["area_mm2"]["total"]);
  EXPECT_DOUBLE_EQ(plain["watts"].get<double>() * plain["simulated_seconds"].get<double>(), plain["energy"]["total"]);
  EXPECT_GT(plain["energy"]["links"], 0);
  const std::vector<Words> ways = {
      {"--threads=2", "--iterations=3"},
      {"--timing-only"},
      {"--profile", scratch("p")},
      {"--set=rtl.amp=replace", "--set=rtl.exchange=replace", "--set=rtl.sync=replace", "--set=rtl.tiles=2"}};
  for (Words way : ways) {
    way.emplace_back("--pipeline=2");
    const json other = run_transformer(way);
    for (const char* key : {"activity", "energy", "watts", "chip_watts"}) EXPECT_EQ(other[key], plain[key]) << way[0];
  }
}

TEST(EnergyOfARun, CountsBytesByWhereTheyGo) {
  const auto energy = [](Words bench, const Words& unit_prices) {
    bench.insert(bench.begin(), "bench");
    bench.insert(bench.end(), {"--bytes=1000", "--set=chip.tiles=16", "--set=chip.tiles_per_column=4",
                               "--set=chip.tiles_per_island=1", "--set=energy.activity=1"});
    for (const char* key : {"fabric_byte", "fabric_island", "fabric_column", "link_byte"})
      bench.push_back(fmt::format("--set=energy.{}={} nJ", key, std::ranges::count(unit_prices, key)));
    const json parts = json_of(bench)["energy"];
    return std::round((parts["exchange"].get<double>() + parts["links"].get<double>()) / 1e-6);
  };
  // Tile 1 is on island 1 of column 0, and tile 14 on island 2 of column 3.
  EXPECT_EQ(energy({"transfer", "--from=0:1", "--to=0:14"}, {"fabric_island"}), 2 + 3);
  EXPECT_EQ(energy({"transfer", "--from=0:1", "--to=0:14"}, {"fabric_column"}), 3);
  EXPECT_EQ(energy({"broadcast", "--tiles=16"}, {"fabric_column"}), 3);
  EXPECT_EQ(energy({"broadcast", "--tiles=16"}, {"fabric_byte"}), 15);
  EXPECT_EQ(energy({"transfer", "--from=0:0", "--to=5:0"}, {"link_byte"}), 3);
  EXPECT_GT(run_transformer({"--weights=remote"})["activity"]["streaming_memory_bytes"], 3 * 12 * 32 * 32 * 4);
}

TEST(EnergyOfARun, AChipAboveItsLimitIsWarnedOf) {
  const json batches = run_transformer({"--pipeline=3", "--batches=8"});
  const double whole = batches["chip_watts"], steady = batches["per_batch"]["chip_watts"];
  ASSERT_GT(steady, whole);
  const auto said = [](const Words& command, double limit) {
    Words arguments = command;
    arguments.insert(arguments.end(), {"--config=small", fmt::format("--set=power.limit={:.6f} W", limit)});
    return ipusim(arguments).err;
  };
  const Words run = {"run", scratch("t.onnx"), "--timing-only", "--pipeline=3", "--batches=8"};
  EXPECT_THAT(said(run, (whole + steady) / 2), Says("warning: a chip draws", "power.limit"));
  EXPECT_EQ(said(run, 1.01 * steady), "");
  EXPECT_THAT(said({"bench", "flops"}, 1), Says("warning: a chip draws"));
}

TEST(ReportTables, EveryGroupingAddsUpToTheRun) {
  const json run = run_transformer({"--pipeline=2", "--batches=4", "--precision=f16", "--profile", scratch("p")});
  for (const char* by : {"layer", "module", "role", "kind", "operator", "op"}) {
    const json rows = json_of({"report", scratch("p"), "--by", by})["rows"];
    const auto total = [&](const std::string& column) {
      double sum = 0;
      for (const json& row : rows) sum += row[column].get<double>();
      return sum;
    };
    EXPECT_DOUBLE_EQ(total("cycles"), run["cycles"]["total"]) << by;
    for (const auto& [part, joules] : run["energy"].items())
      EXPECT_NEAR(total(part == "total" ? "energy" : "energy_" + part), joules, 1e-12 * joules.get<double>()) << by;
  }
  EXPECT_FALSE(std::filesystem::exists(scratch("p/report.html")));
}

TEST(ReportTables, RowsAreLayersAndMergedProductsHaveAllTheirNames) {
  const json run = run_transformer({"--precision=f16", "--partials=f16", "--profile", scratch("p")});
  const auto rows_by = [](const char* by) {
    json rows;
    for (const json& row : json_of({"report", scratch("p"), "--by", by}).value("rows", json())) rows[row["name"]] = row;
    return rows;
  };
  const json layers = rows_by("layer"), kinds = rows_by("kind");
  EXPECT_EQ(layers.size(), 4) << layers;
  // The last layer also converts its result to float32.
  EXPECT_EQ(layers["layer1"]["flops"].get<int>() + 8 * 32, layers["layer2"]["flops"]);
  EXPECT_TRUE(rows_by("role").contains("layer*/mlp"));
  EXPECT_EQ(rows_by("op")["layer1/attention/(query + key + value)"]["flops"], 3 * 2 * 8 * 32 * 32);

  const json& products = kinds["matmul"];
  const double macs = run["activity"]["macs_f16"];
  EXPECT_EQ(products["flops"], 2 * macs);
  EXPECT_EQ(products["peak"], "float16");
  EXPECT_DOUBLE_EQ(products["share_of_peak"], macs / (16 * 64 * products["cycles"].get<double>()));
  EXPECT_EQ(kinds["host transfer"]["bound"], "host link");
  EXPECT_EQ(kinds["element-wise"]["peak"], "vector unit");
  EXPECT_THAT(ipusim({"report", scratch("p"), "--chip=1"}).err, Says("has no chip 1"));
}

TEST(ReportTables, AComparedProfileNeedNotHaveTheChip) {
  for (const char* replicas : {"1", "2"}) {
    json_of({"run", source_folder() / "examples/digits/digits.onnx", "--shape=images=2x1x8x8", "--random-inputs",
             "--config=small", "--replicas", replicas, "--profile", scratch(replicas)});
  }
  const auto compared = [](const std::string& chip) {
    return ipusim({"report", scratch("2"), "--compare", scratch("1"), "--chip", chip, "--json"});
  };
  EXPECT_TRUE(json::parse(compared("0").out).contains("compared_rows"));
  const Finished lacking = compared("1");
  EXPECT_THAT(lacking.err, Says("warning: there is no second table", "has no chip 1"));
  EXPECT_FALSE(json::parse(lacking.out).contains("compared_rows"));
  EXPECT_FALSE(json::parse(lacking.out).at("rows").empty());
}

TEST(ReportTables, AProfileOfTheFirstReleaseHasLayersAndNoEnergy) {
  const json rows = json_of({"report", source_folder() / "tests/compatibility/releases/6943c62/profile.json", "--csv",
                             scratch("layers.csv")})["rows"];
  EXPECT_EQ(rows[1]["name"], "layer0");
  EXPECT_TRUE(rows[1]["energy"].is_null() && rows[1]["share_of_peak"].is_null());
  EXPECT_THAT(content_of(scratch("layers.csv")), Says("name,cycles,share,", "\nlayer0,"));
}

}  // namespace
}  // namespace ipusim::test
