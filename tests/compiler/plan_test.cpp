// The plan as the boundary between deciding and lowering.

#include "compiler/lower/lower.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/plan/planning.hpp"
#include "compiler/tile/emit.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

template <typename Op>
NodeId first_node(const Module& module) {
  const auto found = std::ranges::find_if(module.nodes, [](const Node& node) { return node.as<Op>() != nullptr; });
  return static_cast<NodeId>(found - module.nodes.begin());
}

/// A program that sets the variable y to the sum of the variable x and its transpose.
class PlanOfASum : public testing::Test {
 protected:
  PlanOfASum() {
    const Variable x = graph.variable("x", initial);
    const Variable y = graph.variable("y", HostTensor::filled(initial.type(), 0));
    graph.program("main", [&] {
      const Tensor value = graph.read(x);
      graph.assign(y, value + transpose(value, {1, 0}));
    });
    plan = make_plan(graph.module(), machine);
  }

  Task& sum() { return plan.nodes.at(first_node<Elementwise>(graph.module())).tasks.at(0); }

  void expect_the_sum(const TileProgram& program) const {
    const auto engine = engine_for(emit(program, machine));
    engine->run();
    EXPECT_TRUE(matches(engine->read_tensor("y"), tabulate(initial.type(), [&](const Shape& i) {
                          return at(initial, i) + at(initial, {i[1], i[0]});
                        })));
  }

  Machine machine = load_machine("small");
  HostTensor initial = Random(1).tensor({DataType::float32, {64, 64}}, -100, 100);
  Graph graph;
  Plan plan;
};

TEST_F(PlanOfASum, LaysAVariableOutForItsFirstUser) {
  const Layout& layout = plan.storages[0].layout.value();
  EXPECT_GT(layout.cells(), 1);
  EXPECT_EQ(layout.cuts, sum().work.cuts);
  EXPECT_EQ(layout.tiles, sum().work.tiles);
  EXPECT_THAT(sum().operands[0].in_place, testing::Each(testing::Ne(std::nullopt)));
  EXPECT_THAT(sum().operands[1].in_place, testing::Each(testing::Eq(std::nullopt)));
  expect_the_sum(lower(graph.module(), plan, machine));
}

TEST_F(PlanOfASum, IsFollowedWhenItsCutAndLayoutsAreChanged) {
  const Layout uneven{{{0, 5, 64}, {0, 40, 64}}, {0, 1}, {TileId{13}, TileId{2}, TileId{7}, TileId{2}}};
  const Layout by_columns{{{0, 64}, {0, 1, 64}}, {1, 0}, {TileId{15}, TileId{14}}};
  plan.storages[0].layout = by_columns;
  sum().work = uneven;
  plan.storages[sum().result.value()].layout = uneven;
  for (Fetch& operand : sum().operands) {
    operand.needs = Planning::same_cells(uneven);
    operand.in_place.assign(uneven.cells(), std::nullopt);
  }

  const TileProgram program = lower(graph.module(), plan, machine);
  std::vector<TileId> computing;
  for (const Step& step : program.steps) {
    if (const auto* set = std::get_if<ComputeSet>(&step.action))
      std::ranges::transform(set->vertices, std::back_inserter(computing), &Vertex::tile);
  }
  EXPECT_EQ(computing, uneven.tiles);
  EXPECT_EQ(program.tile_of(program.tensors[0].buffers.at(1)), TileId{14});
  expect_the_sum(program);
}

TEST(Plan, JoinsExchangesUnlessItIsThriftyAndTheLoweringObeys) {
  const Machine machine = load_machine("small");
  const HostTensor square = Random(1).tensor({DataType::float32, {64, 64}});
  Graph graph;
  const Variable x = graph.variable("x", square);
  graph.program("main", [&] {
    // The second transpose does not depend on the first sum, so it can travel with the first transpose.
    const Tensor value = graph.read(x);
    const Tensor first = value + transpose(value, {1, 0});
    graph.assign(graph.variable("y", square), first * transpose(value, {1, 0}));
  });
  const Module& module = graph.module();
  const auto exchanges = [&](const Plan& plan) {
    return count_of("exchange", to_string(lower(module, plan, machine)));
  };
  Plan plan = make_plan(module, machine);
  const int joined = exchanges(plan);
  EXPECT_EQ(count_of("joins the last exchange", to_string(plan, module)), 1);
  EXPECT_EQ(exchanges(make_plan(module, machine, {.thrift = 1})), joined + 1);
  for (NodePlan& node : plan.nodes) {
    for (Task& task : node.tasks) task.joins_exchange = false;
  }
  EXPECT_EQ(exchanges(plan), joined + 1);
}

TEST(Plan, EndsAtTheFirstBufferThatNoTileCouldHold) {
  Graph graph;
  const Variable huge = graph.variable("huge", HostTensor::filled({DataType::float32, {4 << 20}}, 1));
  graph.program("main", [&] { graph.assign(huge, exponential(graph.read(huge) + 1)); });
  const Plan plan = make_plan(graph.module(), load_machine("small"));
  EXPECT_EQ(plan.nodes.size(), first_node<Elementwise>(graph.module()) + 1);
}

TEST(Plan, IsListedBeforeTheTileProgram) {
  const std::vector<std::string> stages = stage_names();
  EXPECT_THAT(std::span(stages).last(2), testing::ElementsAre("plan", "lower"));
  const std::string text = listing("plan", {Random(1).fractions({64, 128})}, [](const Tensors& x) {
    return Tensors{softmax(matmul(x[0], x[0].graph().constant(Random(2).fractions({128, 96}), "weights")), {1})};
  });
  EXPECT_THAT(text, Says("loaded float32 128x96 in blocks of", "= contraction: 128x1x1x64x96 in blocks of",
                         "float32 with float32 sums", "folds axes 3", "keeps its input as s", "in place"));
}

}  // namespace
}  // namespace ipusim::test
