#include "compiler/graph/strides.hpp"
#include "compiler/inplace/ir_names.hpp"
#include "compiler/inplace/ops.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

namespace ops = inplace::ops;
using testing::ElementsAre;
using Values = std::vector<std::vector<double>>;

class Ops : public testing::Test {
 protected:
  /// One that is not known when compiling.
  inplace::MutableTensor given(const Shape& shape, const std::vector<double>& values,
                               DataType type = DataType::float32) {
    return ops::variable(graph, HostTensor::from_reals({type, shape}, values), "given " + std::to_string(count_++));
  }
  inplace::MutableTensor index(const std::vector<double>& values) {
    return given({std::ssize(values)}, values, DataType::int32);
  }

  Values run(const inplace::MutableTensors& results, const CompileOptions& options = {}, int runs = 1) {
    for (const inplace::MutableTensor& result : results)
      ops::host_store(ir.d2h_stream(std::to_string(count_++), result.type()), result);
    const Machine machine = machine_named("small", {"chips=2"});
    ModelSession session(std::make_shared<Executable>(ir.compile(machine, options)), device_for(machine));
    for (; runs > 1; --runs) session.run({});
    Values values;
    for (const HostTensor& output : session.run({}).outputs) values.push_back(output.reals());
    return values;
  }

  inplace::Ir ir;
  inplace::MutableGraph& graph = ir.main_graph();

 private:
  int count_ = 0;
};

TEST_F(Ops, TheNamesOfTheNamespaceIrMeanTheSame) {
  ipusim::ir::Graph& same = graph;
  const ipusim::ir::Tensor x = ipusim::ir::ops::init(same, {2}, DataType::float32, "x", ipusim::ir::Where());
  ipusim::ir::ops::add_(ipusim::ir::ops::slice_(x, ipusim::ir::PerAxis(1)), ipusim::ir::Operand(3));
  EXPECT_EQ(run(ipusim::ir::Tensors{x * 2}), (Values{{0, 6}}));
}

TEST_F(Ops, Arithmetic) {
  const inplace::MutableTensor a = given({2, 2}, {0, 2, 4, 6});
  const inplace::MutableTensor b = given({2}, {1, 2});
  const Values found = run({a + b, a - 1, 2 * a, a / b, ops::matmul(a, b), ops::equal(a, b), ops::logical_not(a),
                            ops::cast(a / 4, DataType::int8), ops::softmax(a * 0, 1), ops::gelu(a * 100),
                            ops::init(graph, {2}, DataType::int32)});
  EXPECT_EQ(found, (Values{{1, 4, 5, 8},
                           {-1, 1, 3, 5},
                           {0, 4, 8, 12},
                           {0, 1, 4, 3},
                           {4, 16},
                           {0, 1, 0, 0},
                           {1, 0, 0, 0},
                           {0, 0, 1, 1},
                           {0.5, 0.5, 0.5, 0.5},
                           {0, 200, 400, 600},
                           {0, 0}}));
}

TEST_F(Ops, Rearranging) {
  const inplace::MutableTensor a = given({2, 3}, {0, 1, 2, 3, 4, 5});
  const Values found = run({ops::transpose(a), ops::slice(a, 1), ops::slice(a, {}, {}, -1, 1),
                            ops::slice(a, {0, -1}, {1, std::nullopt}, {1, -2}), ops::slice(a, 2, 0, {}, 1),
                            ops::split(a, 3, 1)[2], ops::split(ops::reshape(a, {-1}), {1, 5})[0]});
  EXPECT_EQ(found, (Values{{0, 3, 1, 4, 2, 5}, {3, 4, 5}, {2, 1, 0, 5, 4, 3}, {2, 0}, {}, {2, 5}, {0}}));
}

TEST_F(Ops, AnAliasSeesChangesAndACopyDoesNot) {
  const inplace::MutableTensor a = given({4}, {1, 2, 3, 4});
  const inplace::MutableTensor copy = ops::slice(a, 1, 3);
  const inplace::MutableTensor alias = ops::slice_(a, 1, 3);
  const inplace::MutableTensor before = alias * 1;
  EXPECT_EQ(ops::add_(ops::slice_(ops::detach_(a), {}, {}, -2), 10).shape(), Shape{2});
  ops::mul_(alias, 2);
  EXPECT_EQ(run({a, copy, alias, before}), (Values{{1, 24, 6, 14}, {2, 3}, {24, 6}, {2, 3}}));
}

TEST_F(Ops, UpdatesOfVariablesLastFromRunToRun) {
  const inplace::MutableTensor step = given({}, {0}, DataType::int32);
  const inplace::MutableTensor average = given({1}, {99}, DataType::float16);
  const inplace::MutableTensor last = given({1}, {0});
  const inplace::MutableTensor sample = ops::add_(given({1}, {0}), 2);
  ops::accumulate_mean_(average, sample, step);
  ops::copy_var_update_(last, sample);
  ops::increment_mod_(step, 1, 3);
  const inplace::MutableTensor byte = ops::increment_mod_(given({1}, {250}, DataType::uint8), 10, 255);
  EXPECT_EQ(run({step, average, last, byte, ops::increment_mod_(given({1}, {0.5}), -1, 2)}, {}, 3),
            (Values{{0}, {4}, {6}, {25}, {1.5}}));
}

TEST_F(Ops, DynamicSlicesAndGathers) {
  const inplace::MutableTensor a = given({3, 3}, {0, 1, 2, 3, 4, 5, 6, 7, 8});
  const Values found = run({ops::dynamic_slice(a, index({2, 1}), {1, 0}, {1, 2}),
                            ops::dynamic_update(a, index({1, 1}), given({2, 1}, {-1, -2}), {0, 1}, {2, 1}),
                            ops::gather(a, index({2, -3}), 1), ops::tied_gather(a, index({1}))});
  EXPECT_EQ(found, (Values{{5, 8}, {0, 1, 2, 3, -1, 5, 6, -2, 8}, {2, 0, 5, 3, 8, 6}, {3, 4, 5}}));
}

TEST_F(Ops, ASliceBeforeItsAxisStopsTheRunAndNamesTheLine) {
  const int line = __LINE__ + 1;
  const inplace::MutableTensor part = ops::dynamic_slice(given({3}, {0, 1, 2}), index({-1}), {0}, {1});
  EXPECT_THAT(error_of<ApplicationError>([&] { run({part}); }),
              Says("index -1", fmt::format("dynamic_slice at ir_test.cpp:{}", line)));
}

TEST_F(Ops, AnUpdatePastItsAxisStopsTheRun) {
  EXPECT_THAT(error_of<ApplicationError>([&] {
                run({ops::dynamic_update(given({3}, {0, 1, 2}), index({2}), given({2}, {0, 0}), {0}, {2})});
              }),
              Says("index 3"));
}

/// The fullest tile's bytes, for lookups in a table that a matmul uses too.
uint32_t embedding_bytes(bool tied, std::optional<double> proportion, int64_t lookups) {
  const HostTensor table = Random(1).tensor({DataType::float32, {2048, 128}});
  const HostTensor rows = Random(2).tensor({DataType::int32, {lookups}}, 0, 2047);
  inplace::Ir ir;
  const inplace::MutableTensor weights = ops::variable(ir.main_graph(), table, "table");
  const inplace::MutableTensor found = (tied ? ops::tied_gather : ops::gather)(
      weights, ops::host_load(ir.main_graph(), ir.h2d_stream("0", rows.type())), 0, proportion, {});
  const inplace::MutableTensor scores = ops::matmul(ops::slice(found, 0, 4), ops::transpose(weights));
  ops::host_store(ir.d2h_stream("0", scores.type()), scores);
  const auto executable = std::make_shared<Executable>(ir.compile(load_machine("small")));
  const HostTensor expected = tabulate(scores.type(), [&](const Shape& i) {
    double sum = 0;
    for (int64_t k = 0; k < 128; ++k) sum += table.real(rows.integer(i[0]) * 128 + k) * table.real(i[1] * 128 + k);
    return sum;
  });
  EXPECT_TRUE(
      matches(ModelSession(executable, device_for(load_machine("small"))).run(numbered({rows})).outputs[0], expected));
  return executable->max_tile_bytes;
}

TEST(Gathers, ATiedTableIsNotCopiedForItsMatmul) {
  EXPECT_LT(embedding_bytes(true, {}, 8), embedding_bytes(false, {}, 8) * 2 / 3);
}

TEST(Gathers, AProportionBoundsTheirMemory) {
  EXPECT_LT(embedding_bytes(false, 0.15, 2000), embedding_bytes(false, 1, 2000));
}

TEST_F(Ops, RemoteRowsAndOtherTiles) {
  const inplace::MutableTensor a = given({2}, {1, 2});
  const inplace::RemoteBufferHandle rows = ir.remote_buffer("rows", {}, 4);
  const inplace::MutableTensor overwritten = ops::init(graph, {2}, DataType::float32);
  ops::remote_store(a);
  ops::remote_store(ops::add_(a, 1));
  ops::remote_store(a * 10, given({}, {3}, DataType::int32), rows);
  ops::remote_load_(overwritten, given({}, {3}, DataType::int32), rows);
  EXPECT_THAT(error_of([&] { ops::remote_store(overwritten); }), Says("holds 'given 0'"));
  const inplace::MutableTensor moved = [&] {
    const Directed block = graph.io_tiles();
    return ops::io_tile_copy(a);
  }();
  const inplace::MutableTensor far = ops::ipu_copy(ops::io_tile_copy(moved), 1);
  EXPECT_THAT(error_of([&] { ops::ipu_copy(far, 0, 0); }), Says("on chip 1, not 0"));
  EXPECT_THAT(error_of([&] { ops::ipu_copy(ops::constant(graph, floats({}, {1})), 1); }), Says("cannot be inferred"));
  EXPECT_EQ(run({ops::remote_load(a), overwritten, far}, {.io_tiles = 2}), (Values{{2, 3}, {20, 30}, {2, 3}}));
}

TEST_F(Ops, LoopsAndBranches) {
  const TensorType number{DataType::int32, {1}};
  inplace::MutableGraph& doubling = ir.create_graph("doubling");
  doubling.output(doubling.input(number) * 2);
  ops::add_(doubling.input(number, "calls", inplace::Passing::by_reference), 1);
  inplace::MutableGraph& below = ir.create_graph("below");
  below.output(ops::less(below.input(number), 100));
  below.input(number);

  const inplace::MutableTensor x = index({3});
  const inplace::MutableTensor calls = index({0});
  const inplace::MutableTensors results = {
      ops::repeat(graph, doubling, 0, {x, calls})[0],
      ops::repeat(graph, doubling, x, {x, calls})[0],
      ops::while_loop(graph, below, doubling, {x, calls})[0],
      ops::conditional(ops::equal(x, 3), doubling, doubling, {x, calls}, {x + 1, calls})[0],
      ops::conditional(ops::equal(x, 4), doubling, doubling, {x, calls}, {x + 1, calls})[0],
      calls};
  EXPECT_THAT(error_of([&] { doubling.input(number); }), Says("'doubling' has been called"));
  EXPECT_EQ(run(results), (Values{{3}, {24}, {192}, {6}, {8}, {11}}));
}

TEST_F(Ops, GradientsSeeThroughChangesInPlace) {
  const inplace::MutableTensor w = given({3}, {1, 2, 3});
  const inplace::MutableTensor y = w * w;
  ops::mul_(ops::slice_(y, 1, 2), 5);
  EXPECT_EQ(run(ops::gradients(ops::sum(y * ops::detach(w), {0}), {w})), (Values{{2, 40, 18}}));
}

TEST_F(Ops, EachTensorHasItsOwnGradient) {
  const inplace::MutableTensor x = given({2}, {1, 2});
  const inplace::MutableTensor w = ops::copy_var_update_(given({2}, {0, 0}), x);
  const inplace::MutableTensor bias = ops::init(graph, {2}, DataType::float32);
  const inplace::MutableTensor same = ops::reshape(x, {2});
  EXPECT_EQ(run(ops::gradients(ops::sum(x * 2 + w * 3 + same * 4 + bias * x, {0}), {w, same, bias})),
            (Values{{3, 3}, {4, 4}, {1, 2}}));
}

TEST_F(Ops, HooksSeeEachOperationUntilTheyAreRemoved) {
  const inplace::MutableTensor a = given({1}, {1});
  std::vector<std::string> seen;
  const int handle = graph.register_op_created_hook([&](const inplace::Op& op) {
    seen.push_back(fmt::format("{} {} {}", op.name, op.inputs.size(), op.outputs.size()));
  });
  ops::gelu(a + a);
  graph.remove_op_created_hook(handle);
  ops::gelu(a);
  EXPECT_THAT(seen, ElementsAre("add 2 1", "gelu 1 1"));
  EXPECT_THAT(error_of([&] { graph.remove_op_created_hook(handle); }), Says("no hook"));
}

TEST_F(Ops, ErrorsNameTheOperationTheTensorsAndTheLine) {
  const inplace::MutableTensor a = given({2}, {1, 2});
  const inplace::MutableTensor b = given({3}, {1, 2, 3});
  const int line = __LINE__ + 1;
  const auto sum = [&] { return a + b; };
  EXPECT_THAT(error_of(sum), Says(fmt::format("ir_test.cpp:{}: add('given 0' float32 2, 'given 1' float32 3)", line),
                                  "do not broadcast"));
  EXPECT_THAT(error_of([&] { ops::mul(a, index({1})); }), Says("ir_test.cpp:", "needs float32"));
  EXPECT_THAT(error_of([&] { ops::mul(index({1}), 0.5); }), Says("0.5 is not a value of int32"));
  EXPECT_THAT(error_of([&] { ops::add(a, ir.create_graph("other").input(a.type(), "far")); }),
              Says("'far' belongs to another graph"));
  EXPECT_THAT(error_of([&] {
                ops::add_(ops::slice_(ops::constant(graph, floats({2}, {1, 2}), "fixed"), 1), 1);
              }),
              Says("'fixed' is a constant"));
  EXPECT_THAT(error_of([&] { ops::add_(ops::slice_(b, 2), a); }), Says("cannot take float32 2"));
  EXPECT_THAT(error_of([&] { ops::split(b, 2); }), Says("no 2 equal parts"));
  EXPECT_THAT(error_of([&] { ops::host_store(ir.d2h_stream("out", a.type()), b); }),
              Says("stream 'out' holds float32 2"));
  EXPECT_THAT(error_of([&] { ops::gelu({}); }), Says("gelu: a tensor is missing"));
}

}  // namespace

}  // namespace ipusim::test
