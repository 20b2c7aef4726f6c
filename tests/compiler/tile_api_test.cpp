#include "compiler/tile_api/program.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

using testing::ElementsAre;
using tiles::Location;
using tiles::Slice;

constexpr std::string_view counting = R"cpp(
  using namespace ipusim;
  struct Count {
    tile::Span<int32_t> value;
    tile::Span<bool> more;
    int32_t limit;
    void compute(tile::Worker) const { more[0] = ++value[0] < limit; }
  };
  IPUSIM_VERTEX(Count)
  struct Talk {
    float number;
    int32_t lines;
    void compute(tile::Worker worker) const {
      for (int32_t i = 0; i < lines; ++i)
        printf("%s %u of %u: %5.2f %d %x %c%%\n", "worker", worker.index, worker.count, 1 / number, -i, -1, 'a');
    }
  };
  IPUSIM_VERTEX(Talk)
)cpp";

Location tile(int chip, int number) { return {ChipId{chip}, TileId{number}}; }

HostTensor integers(const std::vector<int64_t>& values) {
  return HostTensor::from_integers({DataType::int32, {std::ssize(values)}}, values);
}

class TileApi : public testing::Test {
 protected:
  void use(std::string_view source) {
    program.use_codelets({{scratch("my \"own\".cpp"), std::string(source)}},
                         {.cache = scratch("cache"), .log = [this](const std::string& text) { log += text; }});
  }

  tiles::Program program{load_machine("small"), 3};
  std::string log;
};

TEST_F(TileApi, CopiesAnyElementsBetweenAnyTilesAtOnce) {
  Random random(1);
  std::vector<Location> places;
  for (int i = 0; i < 9; ++i) places.push_back(tile(i % 3, static_cast<int>(random.between(0, 2))));
  std::vector<int64_t> values = random.tensor({DataType::int32, {100}}, 0, 999).integers();
  const Slice array = program.variable("array", integers(values), spread_over(places, 100));
  program.program("main", [&] {
    for (int step = 0; step < 30; ++step) {
      std::vector<tiles::Copy> copies;
      const std::vector<int64_t> old = values;
      for (int64_t to = 0, count = 0; to < 75; to += count) {
        const int64_t from = random.among<int64_t>({0, random.between(0, 75)});
        count = random.between(0, 25);
        copies.push_back({array.part(from, count), array.part(to, count)});
        std::copy_n(old.begin() + from, count, values.begin() + to);
      }
      program.copy(copies);
    }
  });
  const auto engine = engine_for(program.compile());
  engine->run();
  EXPECT_EQ(engine->read_tensor("array").integers(), values);
}

TEST_F(TileApi, BroadcastsScattersAndGathersAcrossChipsKeepTheirOrder) {
  Random random(2);
  constexpr int64_t tiles = 48, share = 200;
  std::vector<tiles::Stretch> mapping;
  for (int i = 0; i < tiles; ++i) mapping.push_back({tile(i / 16, i % 16), share});
  std::vector<int64_t> values = random.tensor({DataType::int32, {tiles * share}}, 0, 99'999).integers();
  const Slice array = program.variable("array", integers(values), mapping);
  program.program("main", [&] {
    for (int step = 0; step < 60; ++step) {
      const bool gathers = step % 3 == 0, broadcasts = step % 3 == 1;
      const int64_t root = random.between(0, tiles - 1) * share, count = random.between(1, 3);
      const int64_t stride = broadcasts ? 0 : random.among<int64_t>({count, count + 1, -count});
      std::vector<tiles::Copy> copies;
      const std::vector<int64_t> old = values;
      for (int64_t leaf = random.between(0, 20); leaf < tiles; leaf += random.among<int64_t>({1, 1, 1, 1, 1, 2})) {
        int64_t from = root + (stride < 0 ? share - count : 0) + leaf * stride, to = leaf * share + step;
        if (gathers) std::swap(from, to);
        copies.push_back({array.part(from, count), array.part(to, count)});
        std::copy_n(old.begin() + from, count, values.begin() + to);
      }
      program.copy(copies);
    }
  });
  const auto engine = engine_for(program.compile());
  engine->run();
  EXPECT_EQ(engine->read_tensor("array").integers(), values);
}

TEST_F(TileApi, AllChipsFollowAFlagThatAVertexSets) {
  use(counting);
  const Slice counts = program.temporary(DataType::int32, {{tile(2, 5), 1}, {tile(0, 9), 1}});
  const Slice more =
      program.variable("more", HostTensor::filled({DataType::boolean, {2}}, 1), {{tile(2, 5), 1}, {tile(0, 9), 1}});
  program.program("main", [&] {
    program.host_load("start", counts.part(0, 1));
    program.repeat_while(more.part(0, 1), [&] {
      program.compute({{"Count", tile(2, 5), {counts.part(0, 1), more.part(0, 1), 7}, 1}});
      program.copy({{counts.part(0, 1), counts.part(1, 1)}});
      program.run_if(more.part(0, 1), [&] { program.host_store("seen", counts.part(1, 1)); });
    });
  });
  EXPECT_THAT(program.listing(), Says("chip 2:", "ipusim_vertex_Count", "branch"));
  const auto engine = engine_for(program.compile());
  const HostTensor start = integers({3});
  std::array<int32_t, 4> seen{};
  engine->connect("start", 0, ring_source(start.bytes()));
  engine->connect("seen", 0, ring_sink(std::as_writable_bytes(std::span(seen))));
  engine->run();
  EXPECT_THAT(seen, ElementsAre(4, 5, 6, 0));
}

TEST_F(TileApi, PrintfReachesTheHostAndOutlastsAFault) {
  use(counting);
  program.trap(isa::float_division_by_zero);
  program.program("long", [&] { program.compute({{"Talk", tile(1, 3), {0.5F, 2000}, 2}}); });
  program.program("wrong", [&] { program.compute({{"Talk", tile(0, 2), {0.0F, 1}}}); });
  const auto engine = engine_for(program.compile());
  std::string text;
  const RunOptions options{.output = [&](ChipId chip, TileId number, std::string_view line) {
    text += fmt::format("{}:{} {}", chip.value, number.value, line);
  }};
  engine->run("long", options);
  EXPECT_THAT(text, testing::StartsWith("1:3 worker 0 of 2:  2.00 0 ffffffff a%\n"));
  EXPECT_THAT(text, testing::EndsWith("1:3 worker 1 of 2:  2.00 -1999 ffffffff a%\n"));
  EXPECT_EQ(count_of("\n", text), 4000);
  EXPECT_THAT(error_of<ApplicationError>([&] { engine->run("wrong", options); }),
              Says("tile 0:2", "division by zero in 'Talk'"));
}

TEST_F(TileApi, CodeletsAreCachedWithWhatTheyInclude) {
  const auto logged = [&](std::string_view header) {
    scratch_file("header.hpp", header);
    log.clear();
    use("#include \"header.hpp\"");
    return log;
  };
  EXPECT_THAT(logged("int f() { int idle; return 1; }"), Says("cache miss", "unused variable 'idle'"));
  EXPECT_EQ(logged("int f() { int idle; return 1; }"), "codelets: cache hit");
  EXPECT_THAT(logged("int f() { return 2; }"), Says("cache miss"));
}

TEST_F(TileApi, TheCompilersErrorsArePassedOn) {
  EXPECT_THAT(error_of([&] { use("\nint f() { return missing; }"); }),
              Says("my \"own\".cpp:2:18", "undeclared identifier 'missing'"));
  EXPECT_THAT(error_of([&] { use("int counter; int f() { return ++counter; }"); }),
              Says("no global or static variables"));
  EXPECT_THAT(error_of([&] { use("void g(char*); void f() { char big[4000]; g(big); }"); }), Says("stack frame size"));
}

TEST_F(TileApi, MistakesAreRefusedByName) {
  use(counting);
  const Slice array = program.variable("array", integers({1, 2}), {{tile(0, 0), 1}, {tile(1, 0), 1}});
  const Slice flag = program.variable("flag", HostTensor::filled({DataType::boolean, {1}}, 1), {{tile(0, 0), 1}});
  const auto refusal = [&](const std::function<void()>& step) {
    return error_of([&] { program.program("main", step); });
  };
  EXPECT_THAT(refusal([&] { program.compute({{"Cuont", tile(0, 0)}}); }), Says("no vertex named 'Cuont'", "'Count'"));
  EXPECT_THAT(refusal([&] {
                program.compute({{"Count", tile(0, 0), {array, flag, 1}}});
              }),
              Says("field 0", "'array'", "tile 0:0"));
  EXPECT_THAT(refusal([&] { program.compute({{"Count", tile(0, 0), {1}}}); }), Says("has 3 fields", "given 1"));
  EXPECT_THAT(refusal([&] {
                program.compute({{"Talk", tile(0, 0), {2, 2}}});
              }),
              Says("field 0", "takes float32, not int32"));
  EXPECT_THAT(refusal([&] {
                program.compute({{"Count", tile(0, 0), {array.part(0, 1), array, 1}}});
              }),
              Says("field 1", "takes span of bool, not span of int32"));
  EXPECT_THAT(refusal([&] { program.compute({{"Count", tile(3, 0)}}); }), Says("no tile 3:0"));
  EXPECT_THAT(refusal([&] { program.copy({{array, array}, {array, array}}); }), Says("two copies"));
  EXPECT_THAT(refusal([&] { program.copy({{array, array.part(1, 1)}}); }), Says("int32 2 to int32 1"));
  EXPECT_THAT(refusal([&] { program.host_store("out", array); }), Says("all on one chip"));
  EXPECT_THAT(refusal([&] { program.run_if(array, [] {}); }), Says("one bool"));
  EXPECT_THAT(error_of([&] {
                program.variable("short", integers({1, 2}), {{tile(0, 0), 1}});
              }),
              Says("2 elements", "mapping 1"));
}

}  // namespace

}  // namespace ipusim::test
