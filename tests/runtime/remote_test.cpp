#include "compiler/ops/remote.hpp"

#include "tests/support/graphs.hpp"
#include "tests/support/process.hpp"

namespace ipusim::test {
namespace {

using testing::ElementsAre;

/// "store" and "load" move the variable "rows" at the offsets in "at".
std::unique_ptr<Engine> table(const TensorType& row, int64_t repeats, int64_t count,
                              const Machine& machine = load_machine("small"), uint32_t replicas = 1) {
  Graph graph(replicas);
  const RemoteBuffer buffer = graph.remote_buffer("table", row, repeats);
  const Variable rows = graph.variable("rows", HostTensor::filled({row.type, joined({{count}, row.shape})}, 0));
  const Variable at = graph.variable("at", HostTensor::filled({DataType::int32, {count}}, 0));
  graph.program("store", [&] { remote_store(graph.read(rows), graph.read(at), buffer); });
  graph.program("load", [&] { graph.assign(rows, remote_load(buffer, graph.read(at))); });
  return engine_for(graph, machine);
}

HostTensor look_up(Engine& engine, const HostTensor& offsets) {
  engine.write_tensor("at", offsets);
  engine.run("load");
  return engine.read_tensor("rows");
}

HostTensor one(int64_t offset) { return HostTensor::from_integers({DataType::int32, {1}}, std::array{offset}); }

TEST(RemoteBuffers, BehaveAsAnArrayOfRowsInEachReplica) {
  for (uint32_t seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const TensorType row{random.among({DataType::float32, DataType::float16, DataType::int8}),
                         random.among<Shape>({{}, {3}, {7, 19}, {2003}})};
    const int64_t repeats = random.between(1, 40);
    const auto count = random.among<int64_t>({1, 2, 13, 37});
    const auto engine = table(row, repeats, count, load_machine("small"), 2);
    const int64_t width = row.elements();
    const HostTensor initial = random.tensor({row.type, joined({{repeats}, row.shape})});
    engine->write_remote("table", 0, initial);
    std::vector expected(2, initial.reals());
    for (int step = 0; step < 3; ++step) {
      for (const uint32_t replica : {0, 1}) {
        const HostTensor at = random.tensor({DataType::int32, {count}}, 0, repeats - 1);
        const HostTensor rows = random.tensor({row.type, joined({{count}, row.shape})}, -99, 99);
        engine->write_tensor("at", at, replica);
        engine->write_tensor("rows", rows, replica);
        for (int64_t i = 0; i < count * width; ++i)
          expected[replica][at.integer(i / width) * width + i % width] = rows.real(i);
      }
      engine->run("store");
    }
    const HostTensor at = random.tensor({DataType::int32, {count}}, 0, repeats - 1);
    const HostTensor loaded = look_up(*engine, at);
    for (int64_t i = 0; i < count * width; ++i)
      ASSERT_EQ(loaded.real(i), expected[0][at.integer(i / width) * width + i % width]);
    for (int64_t r = 0; r < repeats; ++r) {
      EXPECT_TRUE(matches(engine->read_remote("table", r, 1),
                          HostTensor::from_reals(row, std::span(expected[1]).subspan(r * width, width))));
    }
  }
}

TEST(RemoteBuffers, HoldAFullTableLargerThanTheChip) {
  constexpr int64_t rows = 40'000;
  constexpr int64_t width = 128;
  const Machine small = load_machine("small");
  ASSERT_GT(rows * width * 4, 2 * small.chip.tiles * small.tile.memory);
  const auto engine = table({DataType::int32, {width}}, rows, 1000);
  engine->write_remote(
      "table", 0, tabulate({DataType::int32, {rows, width}}, [next = 0.0](const Shape&) mutable { return next++; }));
  const HostTensor at = Random(1).tensor({DataType::int32, {1000}}, 0, rows - 1);
  EXPECT_TRUE(matches(look_up(*engine, at), tabulate({DataType::int32, {1000, width}},
                                                     [&](const Shape& i) { return at.integer(i[0]) * width + i[1]; })));
}

TEST(RemoteBuffers, OnlyTouchedRowsTakeHostMemory) {
  constexpr int64_t rows = 100'000'000;
  constexpr int64_t touched = 4096;
  const TensorType row{DataType::float32, {128}};
  const auto engine = table(row, rows, touched, load_machine("mk2"));
  const HostTensor at = tabulate({DataType::int32, {touched}}, [](const Shape& i) { return i[0] * (rows / touched); });
  engine->load();
  const int64_t before = resident_bytes(engine->device().process_id());
  for (int64_t i = 0; i < touched; ++i)
    engine->write_remote("table", at.integer(i), HostTensor::filled(row, at.real(i)));
  if (!sanitized) {
    EXPECT_LT(resident_bytes(engine->device().process_id()) - before, 2 * touched * row.bytes());
  }
  EXPECT_TRUE(matches(look_up(*engine, at),
                      tabulate({DataType::float32, {touched, 128}}, [&](const Shape& i) { return at.real(i[0]); })));
}

TEST(RemoteBuffers, MistakesNameTheBufferAndRow) {
  const auto engine = table({DataType::float32, {2}}, 8, 1);
  engine->write_remote("table", 2, floats({2}, {5, 6}));
  EXPECT_THAT(error_of<ApplicationError>([&] { look_up(*engine, one(8)); }), Says("'table' has no row 8", "8 rows"));
  EXPECT_THAT(error_of<ApplicationError>([&] { look_up(*engine, one(-1)); }), Says("'table' has no row -1"));
  EXPECT_THAT(error_of<ApplicationError>([&] { look_up(*engine, one(3)); }),
              Says("row 3 of remote buffer 'table'", "before it was written"));
  EXPECT_THAT(look_up(*engine, one(2)).reals(), ElementsAre(5, 6));
  EXPECT_THAT(error_of<ApplicationError>([&] { engine->read_remote("table", 1); }),
              Says("row 1 of remote buffer 'table'", "before it was written"));
  EXPECT_THAT(engine->read_tensor("rows").reals(), ElementsAre(5, 6));
  EXPECT_THAT(error_of([&] {
                engine->write_remote("table", 7, floats({2, 2}, {1, 2, 3, 4}));
              }),
              Says("'table' has no row 8"));
  EXPECT_THAT(error_of([&] { engine->write_remote("table", 0, floats({3}, {1, 2, 3})); }), Says("'table'", "shape 3"));
  EXPECT_THAT(look_up(*engine, one(2)).reals(), ElementsAre(5, 6));
}

TEST(RemoteBuffers, ANewEngineFindsNoRowsOfAnOldOne) {
  const Machine machine = machine_named("small", {"streaming_memory.size=1 MiB"});
  const auto make = [&](int64_t rows) { return table({DataType::float32, {256}}, rows, 1, machine); };
  EXPECT_THAT(error_of([&] { make(1025); }), Says("'table'", "streaming memory"));
  auto first = make(1000);
  first->run("store");
  EXPECT_THAT(error_of([&] { make(100); }), Says("other engines"));
  first.reset();
  EXPECT_THROW(make(1000)->run("load"), ApplicationError);
}

TEST(RemoteBuffers, AccessesKeepProgramOrder) {
  const auto result = run_formula(
      load_machine("small"), {floats({2}, {1, 2}), HostTensor::filled({DataType::int32, {}}, 1)}, [](const Tensors& x) {
        const RemoteBuffer buffer = x[0].graph().remote_buffer("open", {}, 4);
        remote_store(x[0], x[1] * 3, buffer);
        const Tensor first = remote_load(x[0], x[1] + 2, buffer);
        remote_store(x[0] * 10, x[1] * 3, buffer);
        remote_store(first + 1);
        return Tensors{first, remote_load(buffer, x[1] * 3), remote_load(x[0])};
      });
  EXPECT_THAT(result.outputs[0].reals(), ElementsAre(1, 2));
  EXPECT_THAT(result.outputs[1].reals(), ElementsAre(10, 20));
  EXPECT_THAT(result.outputs[2].reals(), ElementsAre(2, 3));
}

TEST(RemoteBuffers, HandlesSettleAtTheirFirstUse) {
  Graph graph;
  const Tensor pair = graph.constant(floats({2}, {1, 2}));
  const RemoteBuffer buffer = graph.remote_buffer("open");
  EXPECT_THAT(error_of([&] { graph.remote_buffer("none", {}, 0); }), Says("0 repeats"));
  graph.program("main", [&] {
    EXPECT_THAT(error_of([&] { remote_load(buffer); }), Says("no type yet"));
    remote_store(pair, {}, buffer);
    EXPECT_THAT(error_of([&] { remote_store(cast(pair, DataType::float16), {}, buffer); }),
                Says("'open'", "float32 2", "float16 2"));
    EXPECT_THAT(error_of([&] {
                  remote_store(pair, graph.filled({DataType::int32, {3}}, 0), buffer);
                }),
                Says("3 offsets"));
    remote_store(pair);
    EXPECT_THAT(error_of([&] { remote_store(pair + 1); }), Says("second tensor"));
  });
}

}  // namespace
}  // namespace ipusim::test
