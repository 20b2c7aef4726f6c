// The vertex of a contraction, on one tile and through the firmware.

#include "compiler/tile/matrix_nest.hpp"

#include "compiler/tile_api/program.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

struct NestRun {
  int64_t cycles;
  HostTensor input, weights, before, after;
};

/// Runs a vertex once for its result, and takes its cycles from the difference between two of them and one.
NestRun run_nest(const Machine& machine, const ContractionShape& shape, const Shape& work, bool accumulate = false) {
  Random random(1);
  const Shape weight_box = joined({{work[1]}, shape.kernel, {work[0], work.back()}});
  NestRun run{0, random.tensor({shape.form.operands, shape.input_box(work)}, -1, 1),
              random.tensor({shape.form.operands, weight_box}, -1, 1),
              random.tensor({shape.form.sums, Shape(work.begin() + 1, work.end())}),
              random.tensor({shape.form.sums, {}})};
  tiles::Program program(machine);
  const auto place = [&](const char* name, const HostTensor& tensor) {
    return program.place_of(program.variable(name, tensor, {{{}, tensor.type().elements()}}));
  };
  const Vertex vertex = MatrixNest(machine, shape, work)
                            .vertex({}, place("input", run.input), place("weights", run.weights),
                                    place("result", run.before), accumulate);
  for (const size_t count : {1, 2}) {
    ComputeSet set;
    set.vertices.assign(count, vertex);
    program.program(std::to_string(count), [&] { program.compute(ChipId{0}, set); });
  }
  const auto engine = engine_for(program.compile());
  const Cycles once = engine->run("1").total();
  run.after = engine->read_tensor("result");
  run.cycles = (engine->run("2").total() - once).value;
  return run;
}

/// The definition of a convolution.
HostTensor convolved(const NestRun& run, const ContractionShape& shape, bool accumulate) {
  const size_t axes = shape.kernel.size();
  const int64_t channels = run.input.type().shape.back();
  return tabulate(run.before.type(), [&](const Shape& out) {
    double sum = accumulate ? at(run.before, out) : 0;
    for (int64_t step = 0; step < element_count(shape.kernel) * channels; ++step) {
      Shape in = out, weight(axes + 3, out[0]);
      in.back() = weight[axes + 1] = step % channels;
      weight.back() = out.back();
      int64_t taps = step / channels;
      for (size_t i = 0; i < axes; taps /= shape.kernel[i++]) {
        weight[1 + i] = taps % shape.kernel[i];
        in[2 + i] = out[2 + i] * shape.strides[i] + weight[1 + i] * shape.dilations[i];
      }
      sum += at(run.input, in) * at(run.weights, weight);
    }
    return sum;
  });
}

ContractionShape half_filter(const Shape& kernel) {
  return {isa::form_of(isa::MatrixPrecision::f16), kernel, Shape(kernel.size(), 1), Shape(kernel.size(), 1)};
}

TEST(MatrixVertex, OfOneBlockTakesWhatWasMeasuredOnBow) {
  const Machine machine = machine_named("bow", {"chip.tiles=4"});
  const auto beyond_rows = [&](int64_t rows) {
    return run_nest(machine, half_filter({}), {16, 1, rows, 16}).cycles - 4 * rows;
  };
  for (int64_t rows = 16; rows <= 2048; rows *= 2)
    EXPECT_THAT(beyond_rows(rows), testing::AllOf(testing::Ge(328), testing::Le(338))) << rows;
  // Workers take whole rows, so the time rises in steps of six rows.
  for (int64_t rows = 600; rows < 606; ++rows)
    EXPECT_THAT(beyond_rows(rows), testing::AllOf(testing::Ge(323), testing::Le(342))) << rows;
}

TEST(MatrixVertex, FollowsTheDefinitionAndItsEstimate) {
  const std::array machines = {machine_named("small"),
                               machine_named("small", {"tile.workers=4", "matrix.sum_bytes=12", "matrix.few_taps=3",
                                                       "matrix.few_channels=6", "matrix.macs_f16=100"})};
  Random random(2);
  for (int trial = 0; trial < 90; ++trial) {
    const Machine& machine = machines[trial / 70];
    const int64_t axes = trial % 5;
    const int64_t widest = axes < 3 ? random.among<int64_t>({1, 3, 20}) : 2;
    ContractionShape shape{isa::matrix_forms[random.between(0, isa::basic_matrix_form_count - 1)]};
    Shape work = {random.between(1, widest), random.between(1, widest == 1 ? 6 : 2), random.between(1, 2)};
    for (int64_t i = 0; i < axes; ++i) {
      shape.kernel.push_back(random.between(1, axes == 1 ? 6 : axes == 4 ? 2 : 3));
      shape.strides.push_back(random.among<int64_t>({1, 1, 2}));
      shape.dilations.push_back(random.among<int64_t>({1, 1, 2}));
      work.push_back(random.between(1, axes == 1 ? 9 : axes == 4 ? 2 : 3));
    }
    work.push_back(random.between(1, widest));
    const bool accumulate = random.between(0, 1) == 1;

    const NestRun run = run_nest(machine, shape, work, accumulate);
    ASSERT_TRUE(matches(run.after, convolved(run, shape, accumulate))) << "trial " << trial;
    EXPECT_NEAR(MatrixNest(machine, shape, work).cycles(), run.cycles, axes < 3 ? 0 : run.cycles / 100)
        << "trial " << trial;
  }
}

TEST(MatrixVertex, LoadsEachBlockOnceForABatchOfImages) {
  const Machine machine = machine_named("mk2", {"matrix.line_issues=0"});
  EXPECT_EQ(MatrixNest(machine, half_filter({3, 3}), {32, 1, 4, 7, 7, 32}).cycles(),
            MatrixNest(machine, half_filter({}), {288, 1, 196, 32}).cycles());
}

TEST(MatrixVertex, RestartsAtTheEndOfEachLine) {
  const auto cycles = [](const std::string& setting) {
    return MatrixNest(machine_named("mk2", {setting}), half_filter({3, 3}), {32, 1, 6, 5, 7, 32}).cycles();
  };
  // There are 36 blocks of weights, each worker has five lines, and an issue takes six cycles.
  EXPECT_EQ(cycles("matrix.line_issues=10") - cycles("matrix.line_issues=0"), 36 * 4 * 10 * 6);
}

TEST(MatrixVertex, DoesFourChannelsOfADepthwiseFilterAtOnce) {
  const Machine machine = machine_named("mk2", {"matrix.line_issues=0"});
  const auto cycles = [&](int64_t taps, int64_t groups) {
    return static_cast<double>(MatrixNest(machine, half_filter({taps, taps}), {1, groups, 1, 120, 120, 1}).cycles());
  };
  // A position takes a cycle for each block of four taps along a line.
  EXPECT_NEAR(cycles(3, 4) / (120 * 120), 3, 0.2);
  EXPECT_NEAR(cycles(5, 4) / (120 * 120), 10, 0.5);
  EXPECT_EQ(cycles(3, 1), cycles(3, 4));
  EXPECT_NEAR(cycles(3, 5) / cycles(3, 4), 2, 0.01);
}

TEST(MatrixVertex, HasTheGranulesOfItsBlocks) {
  const Machine machine = machine_named("mk2");
  const auto granules = [&](isa::MatrixPrecision precision, const Shape& work) {
    return ContractionShape{isa::form_of(precision), {3}, {1}, {1}}.granules(machine, work);
  };
  EXPECT_EQ(granules(isa::MatrixPrecision::f16, {64, 2, 8, 50, 64}), (Shape{16, 1, 1, 1, 16}));
  EXPECT_EQ(granules(isa::MatrixPrecision::mixed, {64, 2, 8, 50, 64}), (Shape{16, 1, 1, 1, 8}));
  EXPECT_EQ(granules(isa::MatrixPrecision::f32, {3, 1, 8, 50, 64}), (Shape{3, 1, 1, 1, 8}));
  EXPECT_EQ(granules(isa::MatrixPrecision::f16, {1, 96, 8, 50, 1}), (Shape{1, 4, 1, 1, 1}));
  EXPECT_EQ(granules(isa::MatrixPrecision::f32, {1, 96, 8, 50, 1}), (Shape{1, 2, 1, 1, 1}));
}

}  // namespace
}  // namespace ipusim::test
