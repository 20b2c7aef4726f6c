#include "tools/bench/bench.hpp"

#include <nlohmann/json.hpp>

#include "tests/support/graphs.hpp"
#include "tests/support/process.hpp"

namespace ipusim::test {
namespace {

using bench::Request;
using nlohmann::json;

/// Two columns of tiles on each of six chips.
Machine machine() { return machine_named("mk2", {"chip.tiles=100", "chips=6"}); }

double per_second(int64_t each_cycle) { return static_cast<double>(each_cycle * machine().chip.clock); }

bench::Measurement measure(bench::Kind kind, const Request& request) {
  return bench::measure(kind(machine(), request), device_for(machine()));
}

/// As `size` grows, by steps that are no powers of two, time must not fall, nor the rate pass `peak`. A bench that
/// the compiler plans may gain 2% from a better cut.
void check_growth(bench::Kind kind, Request request, int64_t most, double peak,
                  int64_t Request::*size = &Request::bytes) {
  const double least_share = kind == bench::all_reduce || kind == bench::matmul ? 0.98 : 1;
  Cycles before;
  for (request.*size = 1; request.*size <= most; request.*size += request.*size * 2 / 3 + 1) {
    const bench::Measurement found = measure(kind, request);
    EXPECT_GE(found.cycles.value, least_share * static_cast<double>(before.value)) << request.*size;
    EXPECT_LE(found.rate, peak) << request.*size;
    before = found.cycles;
  }
}

tiles::Location tile(int chip, int number) { return {ChipId{chip}, TileId{number}}; }

TEST(Benches, Transfers) {
  const double port = per_second(4);
  for (const tiles::Location to : {tile(0, 99), tile(1, 0), tile(5, 7)})
    check_growth(bench::transfer, {.from = tile(0, 1), .to = to}, 200'000, port);
  check_growth(bench::transfer, {.to = tile(0, 5), .loaded = true}, 50'000, 100 * port);
  check_growth(bench::transfer, {.to = tile(2, 5), .loaded = true}, 50'000, 32e9);
}

TEST(Benches, Patterns) {
  const double port = per_second(4);
  for (const int64_t tiles : {7, 130}) {
    const auto all_ports = static_cast<double>(tiles) * port;
    check_growth(bench::broadcast, {.tiles = tiles}, 50'000, 2 * (all_ports - port));
    check_growth(bench::gather, {.tiles = tiles}, 3000, port);
    check_growth(bench::scatter, {.tiles = tiles}, 3000, port);
    check_growth(bench::all_to_all, {.tiles = tiles}, 600, all_ports);
    check_growth(bench::permute, {.tiles = tiles}, 50'000, all_ports);
  }
}

TEST(Benches, ABroadcastIsTwiceAsWideAsAnyExchange) {
  for (const int64_t width : {2, 4, 8, 32}) {
    const Machine wider = machine_named("small", {fmt::format("exchange.bytes_per_cycle={}", width)});
    const Cycles cycles =
        bench::measure(bench::broadcast(wider, {.bytes = 64'000, .tiles = 5}), device_for(wider)).cycles;
    EXPECT_NEAR(cycles.value, 64'000.0 / (2 * width), 250);
  }
}

TEST(Benches, AnAllToAllTakesAboutAsLongAsOneOfItsScatters) {
  const Machine mk1 = machine_named("mk1", {"chip.tiles=304"});
  const auto cycles = [&](bench::Kind kind) { return bench::measure(kind(mk1, {}), device_for(mk1)).cycles.value; };
  EXPECT_LT(10 * cycles(bench::all_to_all), 11 * cycles(bench::scatter));
}

TEST(Benches, AGatherOrScatterOverSixteenChipsFitsOnItsRoot) {
  const Machine mk1 = load_machine("mk1");
  for (const bench::Kind kind : {bench::gather, bench::scatter})
    EXPECT_LT(kind(mk1, {.tiles = 16 * mk1.chip.tiles}).executable.max_tile_bytes, 160 << 10);
}

TEST(Benches, LinksAndHost) {
  check_growth(bench::link, {.to = tile(3, 0)}, 5'000'000, 32e9);
  check_growth(bench::link, {.to = tile(1, 0), .both_ways = true}, 5'000'000, 64e9);
  check_growth(bench::host, {}, 5'000'000, 3.3e9);
  check_growth(bench::host, {.to_host = true}, 5'000'000, 3.76e9);
  // Each chip has three links, and must send all but its own share.
  for (const uint32_t replicas : {2U, 6U})
    check_growth(bench::all_reduce, {.replicas = replicas}, 2'000'000, 3 * 32e9 * replicas / (replicas - 1));
}

TEST(Benches, UnitsComeCloseToTheirPeaks) {
  const auto share = [](bench::Kind kind, const Request& request, int64_t each_cycle) {
    return measure(kind, request).rate / per_second(100 * each_cycle);
  };
  const auto close = testing::AllOf(testing::Gt(0.95), testing::Le(1));
  EXPECT_THAT(share(bench::memory, {}, 16), close);
  EXPECT_THAT(share(bench::memory, {.triad = true}, 24), close);
  EXPECT_THAT(share(bench::flops, {}, 2 * 16), close);
  EXPECT_THAT(share(bench::flops, {.type = DataType::float16}, 2 * 64), close);
}

TEST(Benches, Matmuls) {
  check_growth(bench::matmul, {.k = 200, .n = 120}, 2000, per_second(100 * 2 * 16), &Request::m);
  check_growth(bench::matmul, {.type = DataType::float16, .m = 90, .n = 120}, 4000, per_second(100 * 2 * 64),
               &Request::k);
}

TEST(Benches, NarrowFormatsRunAtTheirOwnRatesOrAreConverted) {
  for (const auto& [type, key] : {std::pair{DataType::bfloat16, "bf16"},
                                  {DataType::float8_e4m3, "fp8"},
                                  {DataType::float8_e5m2, "fp8"},
                                  {DataType::int8, "int8"},
                                  {DataType::int4, "int4"}}) {
    SCOPED_TRACE(name_of(type));
    const std::string path = std::string("matrix.macs_") + key;
    const Machine without = machine_named("mk2", {"chip.tiles=4"});
    const Machine with = machine_named("mk2", {"chip.tiles=4", path + "=128"});
    const Request request{.type = type, .m = 240, .k = 129, .n = 64};
    const auto on = [&](const Machine& target, bench::Kind kind) {
      return bench::measure(kind(target, request), device_for(target));
    };
    EXPECT_THAT(on(with, bench::flops).rate / per_second(4 * 2 * 128),
                testing::AllOf(testing::Gt(0.94), testing::Le(1)));
    EXPECT_THAT(error_of([&] { bench::flops(without, request); }), Says(path));
    EXPECT_LT(on(with, bench::matmul).cycles, on(without, bench::matmul).cycles);
  }
}

TEST(Benches, NoticeWrongData) {
  bench::Workload workload = bench::transfer(machine(), {.to = tile(0, 1)});
  workload.connect = [](Engine& engine) { engine.write_tensor("sent", HostTensor::filled({DataType::uint8, {4}}, 7)); };
  EXPECT_THAT(error_of<ApplicationError>([&] { bench::measure(workload, device_for(machine())); }),
              Says("came out wrong"));
}

TEST(BenchCommand, GivesJsonAndRefusesWhatCannotBe) {
  const Finished done = ipusim({"bench", "gather", "--config", "small", "--tiles", "20", "--bytes", "8", "--json"});
  const json found = json::parse(done.out);
  EXPECT_DOUBLE_EQ(found["seconds"].get<double>(), found["cycles"].get<double>() / 1.325e9);
  EXPECT_DOUBLE_EQ(found["bytes_per_second"].get<double>(), 19 * 8 / found["seconds"].get<double>());

  const auto refusal = [](Words words) {
    words.insert(words.begin(), {"bench", "--config", "pod4"});
    const Finished refused = ipusim(words);
    EXPECT_EQ(refused.status, 2);
    return refused.err;
  };
  EXPECT_THAT(refusal({"transfer", "--from", "0", "--to", "0:1"}), Says("--from must be CHIP:TILE"));
  EXPECT_THAT(refusal({"transfer", "--from", "0:0", "--to", "0:1472", "--loaded"}), Says("no tile 0:1472"));
  EXPECT_THAT(refusal({"link", "--from", "0", "--to", "4"}), Says("1 to 4 chips"));
  EXPECT_THAT(refusal({"gather", "--bytes", "100000"}), Says("do not fit on a tile"));
  EXPECT_THAT(refusal({"all-to-all", "--tiles", "5000"}), Says("limits"));
  EXPECT_THAT(refusal({"matmul", "--m", "100000000"}), Says("do not fit"));
  EXPECT_THAT(refusal({"Gather"}), Says("not a kind of bench", "'gather'"));
  EXPECT_THAT(refusal({"flops", "--type", "f16"}), Says("not expected", "--type"));
  EXPECT_THAT(refusal({}), Says("a kind of bench is needed"));
  EXPECT_THAT(refusal({"flops", "--dtype", "f64"}), Says("f64"));
}

/// The products take most of the time, and the largest systems most of the rest.
TEST(ValidateLong, TheModelIsCloseToSilicon) {
  const Finished done = ipusim({"validate", "--skip=matmul", "--skip=16-chips", "--json"});
  ASSERT_EQ(done.status, 0) << done.err;
  const json result = json::parse(done.out);
  ASSERT_EQ(result["points"].size(), 48);
  double sum = 0, predicted_sum = 0, predicted = 0;
  for (const json& point : result["points"]) {
    const double error = point["model"].get<double>() / point["measured"].get<double>() - 1;
    EXPECT_DOUBLE_EQ(point["error"].get<double>(), error);
    EXPECT_LE(std::abs(error), 0.2) << point["id"];
    sum += std::abs(error);
    if (point["use"] != "predicted") continue;
    predicted_sum += std::abs(error);
    ++predicted;
  }
  EXPECT_LE(sum / 48, 0.04);
  EXPECT_NEAR(result["mean_absolute_error"].get<double>(), sum / 48, 1e-12);
  EXPECT_NEAR(result["predicted_mean_absolute_error"].get<double>(), predicted_sum / predicted, 1e-12);
}

TEST(Validate, ShowsThinProductsApartAndFailsIfTheModelIsFarOff) {
  const Finished thin = ipusim({"validate", "--only=f32-1024x4", "--only=broadcast-2-tiles", "--json"});
  const json result = json::parse(thin.out);
  ASSERT_EQ(result["points"].size(), 1);
  EXPECT_EQ(result["thin_points"].at(0)["id"], "bow-matmul-f32-1024x4");
  EXPECT_EQ(result["mean_absolute_error"], std::abs(result["points"][0]["error"].get<double>()));

  EXPECT_EQ(ipusim({"validate", "--only=broadcast-2-tiles", "--set=sync.base_cycles=100"}).status, 1);
  EXPECT_EQ(thin.err, "");
  EXPECT_THAT(ipusim({"validate", "--only=broadcast-2-tiles", "--config=small"}).err, Says("--config changes nothing"));
  EXPECT_THAT(ipusim({"validate", "--only=nothing"}).err, Says("no point has 'nothing'"));
  EXPECT_THAT(ipusim({"validate", "--only=gather", "--skip=mk1"}).err, Says("leaves no point"));
}

}  // namespace

}  // namespace ipusim::test
