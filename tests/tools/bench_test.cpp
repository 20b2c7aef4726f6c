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

/// As `size` grows, by steps that are no powers of two, time must not fall, nor the rate pass `peak`.
void check_growth(bench::Kind kind, Request request, int64_t most, double peak,
                  int64_t Request::*size = &Request::bytes) {
  Cycles before;
  for (request.*size = 1; request.*size <= most; request.*size += request.*size * 2 / 3 + 1) {
    const bench::Measurement found = measure(kind, request);
    EXPECT_GE(found.cycles.value, before.value) << request.*size;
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
    check_growth(bench::broadcast, {.tiles = tiles}, 50'000, all_ports - port);
    check_growth(bench::gather, {.tiles = tiles}, 3000, port);
    check_growth(bench::scatter, {.tiles = tiles}, 3000, port);
    check_growth(bench::all_to_all, {.tiles = tiles}, 600, all_ports);
    check_growth(bench::permute, {.tiles = tiles}, 50'000, all_ports);
  }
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
  EXPECT_THAT(refusal({}), Says("a kind of bench is needed"));
  EXPECT_THAT(refusal({"flops", "--dtype", "f64"}), Says("f64"));
}

TEST(ValidateLong, TheModelIsCloseToSilicon) {
  const Finished done = ipusim({"validate", "--json"});
  ASSERT_EQ(done.status, 0) << done.err;
  const json points = json::parse(done.out)["points"];
  ASSERT_EQ(points.size(), 20);
  double sum = 0;
  for (const json& point : points) {
    const double error = point["model"].get<double>() / point["measured"].get<double>() - 1;
    EXPECT_DOUBLE_EQ(point["error"].get<double>(), error);
    EXPECT_LE(std::abs(error), 0.15) << point["id"];
    sum += std::abs(error);
  }
  EXPECT_LE(sum / 20, 0.05);
}

}  // namespace

}  // namespace ipusim::test
