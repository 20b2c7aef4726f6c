#include "compiler/ops/collectives.hpp"

#include "compiler/ops/control_flow.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

using testing::ElementsAre;
using Op = CollectiveOperator;
using Values = std::vector<double>;

/// Runs a formula of one input, and returns each replica's results, flat.
std::vector<std::vector<Values>> run_replicated(const HostTensors& inputs,
                                                const std::function<Tensors(Tensor)>& formula, const Machine& machine) {
  Graph graph(inputs.size());
  size_t count = 0;
  graph.program("main", [&] {
    for (const Tensor& result : formula(graph.read(graph.variable("x", inputs[0])))) {
      graph.assign(graph.variable(std::to_string(count++), HostTensor::filled(result.type(), 0)), result);
    }
  });
  const auto engine = engine_for(graph, machine);
  for (uint32_t replica = 0; replica < inputs.size(); ++replica) engine->write_tensor("x", inputs[replica], replica);
  engine->run();
  std::vector<std::vector<Values>> results(inputs.size());
  for (uint32_t replica = 0; replica < inputs.size(); ++replica) {
    for (size_t i = 0; i < count; ++i)
      results[replica].push_back(engine->read_tensor(std::to_string(i), replica).reals());
  }
  return results;
}

/// Every grouping of R replicas, with its size and stride.
std::vector<std::tuple<CommGroup, uint32_t, uint32_t>> groupings(uint32_t replicas) {
  std::vector<std::tuple<CommGroup, uint32_t, uint32_t>> all = {{CommGroup::all(), replicas, 1},
                                                                {CommGroup::none(), 1, 1}};
  for (uint32_t size = 2; size < replicas; ++size) {
    for (uint32_t stride = 1; size * stride <= replicas; ++stride) {
      if (replicas % (size * stride) != 0) continue;
      const bool orthogonal = size * stride == replicas;
      all.emplace_back(stride == 1  ? CommGroup::consecutive(size)
                       : orthogonal ? CommGroup::orthogonal(size)
                                    : CommGroup::strided(size, stride),
                       size, stride);
    }
  }
  return all;
}

Values reduced(const std::vector<Values>& members, size_t rank, Op op, DataType type) {
  Values result = members[rank];
  for (size_t i = 0; op != Op::local && i < result.size(); ++i) {
    double total = op == Op::mul ? 1 : op == Op::add || op == Op::mean || op == Op::square_add ? 0 : members[0][i];
    for (const Values& member : members) {
      const double x = member[i];
      total = op == Op::mul                            ? total * x
              : op == Op::min || op == Op::logical_and ? std::min(total, x)
              : op == Op::max || op == Op::logical_or  ? std::max(total, x)
                                                       : total + (op == Op::square_add ? x * x : x);
    }
    result[i] =
        HostTensor::filled({type, {}}, op == Op::mean ? total / static_cast<double>(members.size()) : total).real(0);
  }
  return result;
}

/// All the collectives of one grouping, one after the other in one program, against their definitions.
void check_grouping(uint32_t replicas, const CommGroup& group, uint32_t size, uint32_t stride, DataType type,
                    Random& random, const Machine& machine) {
  const bool logical = type == DataType::boolean;
  const std::vector<Op> operators =
      logical ? std::vector{Op::logical_and, Op::logical_or, Op::local}
              : std::vector{Op::add, Op::mean, Op::mul, Op::min, Op::max, Op::square_add, Op::local};
  const auto count = random.among<int64_t>({1, 3, 17, 131, 1031, 2311});
  const auto root = static_cast<uint32_t>(random.between(0, size - 1));
  const int64_t part = count / size;
  SCOPED_TRACE(fmt::format("groups of {} with stride {}, {} of {}", size, stride, count, name_of(type)));
  HostTensors inputs;
  for (uint32_t replica = 0; replica < replicas; ++replica) {
    inputs.push_back(tabulate({type, {count}}, [&](const Shape&) {
      return logical ? random.between(0, size) > 0 : random.among({-1, 1, 1, -1, 1, 2});
    }));
  }
  constexpr std::array algorithms = {CollectiveAlgorithm::direct, CollectiveAlgorithm::ring};

  const auto results = run_replicated(
      inputs,
      [&](Tensor x) {
        Tensors all = {replicated_all_to_all(slice(x, 0, 0, part * size), group)};
        for (const CollectiveAlgorithm algorithm : algorithms) {
          all.push_back(replicated_all_gather(x, group, algorithm));
          all.push_back(replicated_broadcast(x, root, group, algorithm));
          for (const Op op : operators) {
            all.push_back(replicated_all_reduce(x, op, group, algorithm));
            all.push_back(replicated_reduce_scatter(x, op, group, algorithm));
          }
        }
        return all;
      },
      machine);

  const auto group_of = [&](uint32_t r) { return r / (stride * size) * stride + r % stride; };
  for (uint32_t replica = 0; replica < replicas; ++replica) {
    const int64_t rank = replica / stride % size;
    std::vector<Values> members;
    Values gathered;
    Values exchanged;
    for (uint32_t other = 0; other < replicas; ++other) {
      if (group_of(other) != group_of(replica)) continue;
      const Values& values = members.emplace_back(inputs[other].reals());
      gathered.insert(gathered.end(), values.begin(), values.end());
      exchanged.insert(exchanged.end(), values.begin() + rank * part, values.begin() + (rank + 1) * part);
    }
    std::vector<Values> expected = {gathered, members[root]};
    for (const Op op : operators) {
      Values all = expected.emplace_back(reduced(members, rank, op, type));
      const int64_t share = ceil_div(count, size);
      all.resize(share * size);
      expected.emplace_back(all.begin() + rank * share, all.begin() + (rank + 1) * share);
    }
    ASSERT_TRUE(results[replica][0] == exchanged) << "all-to-all at replica " << replica;
    for (size_t i = 1; i < results[replica].size(); ++i) {
      ASSERT_TRUE(results[replica][i] == expected[(i - 1) % expected.size()])
          << "result " << i << " of replica " << replica;
    }
  }
}

class CollectivesLong : public testing::TestWithParam<uint32_t> {};

TEST_P(CollectivesLong, AgreeWithTheirDefinitionsInEveryGrouping) {
  const uint32_t replicas = GetParam();
  Random random(replicas);
  const Machine machine = machine_named("small", {replicas % 3 == 0 ? "topology=torus" : "topology=ladder"});
  for (const auto& [group, size, stride] : groupings(replicas)) {
    for (const DataType type :
         {DataType::boolean, DataType::float32, random.among({DataType::int32, DataType::float16})}) {
      check_grouping(replicas, group, size, stride, type, random, machine);
    }
  }
}

TEST(CollectivesOfManyLong, AgreeWithTheirDefinitionsInTwoStagesAndInSyncGroupsOfATable) {
  const Machine machine = machine_named("small", {"chip.tiles=4"});
  Random random(1);
  check_grouping(66, CommGroup::all(), 66, 1, DataType::int32, random, machine);
  check_grouping(132, CommGroup::orthogonal(66), 66, 2, DataType::boolean, random, machine);
  check_grouping(68, CommGroup::consecutive(4), 4, 1, DataType::float32, random, machine);
}

TEST_P(CollectivesLong, PermutesCopyAndLeaveZerosElsewhere) {
  const uint32_t replicas = GetParam();
  Random random(replicas);
  for (int trial = 0; trial < 4; ++trial) {
    HostTensors inputs;
    std::vector<uint32_t> order;
    for (uint32_t replica = 0; replica < replicas; ++replica) {
      inputs.push_back(random.fractions({7, 101}));
      order.insert(order.begin() + random.between(0, replica), replica);
    }
    std::vector<ReplicaCopy> copies;
    std::vector<Values> expected(replicas, Values(707, 0));
    for (uint32_t from = 0; from < replicas; ++from) {
      if (random.between(0, 3) < trial) continue;
      copies.push_back({from, order[from]});
      expected[order[from]] = inputs[from].reals();
    }
    const auto results = run_replicated(
        inputs, [&](Tensor x) { return Tensors{replicated_permute(x, copies)}; }, load_machine("small"));
    for (uint32_t replica = 0; replica < replicas; ++replica)
      ASSERT_TRUE(results[replica][0] == expected[replica]) << replica;
  }
}

INSTANTIATE_TEST_SUITE_P(Replicas, CollectivesLong, testing::Range(1U, 17U), testing::PrintToStringParamName());

TEST(Collectives, ReduceScatterPadsWithZeros) {
  const auto results = run_replicated(
      HostTensors(2, floats({3}, {1, 2, 3})), [](Tensor x) { return Tensors{replicated_reduce_scatter(x)}; },
      load_machine("small"));
  EXPECT_THAT(results[0][0], ElementsAre(2, 4));
  EXPECT_THAT(results[1][0], ElementsAre(6, 0));
}

TEST(Collectives, EveryMemberGetsTheSameBitsThroughMixedGroupings) {
  Random random(0);
  HostTensors inputs;
  for (int replica = 0; replica < 64; ++replica) inputs.push_back(random.fractions({1500}));
  const auto results = run_replicated(
      inputs,
      [](Tensor x) -> Tensors {
        return {replicated_all_reduce(x),
                replicated_all_reduce(replicated_all_reduce(x, Op::add, CommGroup::consecutive(4)), Op::add,
                                      CommGroup::orthogonal(16))};
      },
      machine_named("small", {"topology=torus"}));
  for (const auto& result : results) EXPECT_TRUE(result == results[0]);
  EXPECT_TRUE(matches(floats({1500}, results[0][0]), floats({1500}, results[0][1]), 1e-5));
}

TEST(Collectives, GroupsRunApartAndAMissingMemberIsReported) {
  const auto loop = [](const CommGroup& group) {
    return run_replicated(
        HostTensors(4, floats({}, {1})),
        [&](Tensor x) {
          return repeat(replica_index(x.graph()) / 2 * 3 + 1, {x},
                        [&](const Tensors& v) { return Tensors{replicated_all_reduce(v[0], Op::add, group)}; });
        },
        load_machine("small"));
  };
  EXPECT_THAT(error_of<ApplicationError>([&] { loop(CommGroup::all()); }),
              Says("tile 0:0", "sync cannot complete", "chips 2, 3 wait"));
  const auto results = loop(CommGroup::consecutive(2));
  EXPECT_THAT(results[1][0], ElementsAre(2));
  EXPECT_THAT(results[2][0], ElementsAre(16));
}

TEST(Collectives, BadArgumentsAreRefused) {
  Graph graph(4);
  graph.program("main", [&] {
    const Tensor x = graph.constant(floats({3}, {1, 2, 3}));
    EXPECT_THAT(error_of([&] { replicated_all_reduce(x, Op::add, CommGroup::consecutive(3)); }),
                Says("groups of 3", "4 replicas"));
    EXPECT_THAT(error_of([&] { replicated_all_gather(x, CommGroup::orthogonal(0)); }), Says("groups of 0"));
    EXPECT_THAT(error_of([&] { replicated_all_reduce(x, Op::logical_or); }), Says("logical", "float32"));
    EXPECT_THAT(error_of([&] { replicated_broadcast(x, 4); }), Says("no rank 4"));
    EXPECT_THAT(error_of([&] { replicated_all_to_all(x); }), Says("does not divide"));
    EXPECT_THAT(error_of([&] { replicated_permute(x, {{0, 1}, {2, 1}}); }), Says("repeats"));
  });
}

TEST(LinksLong, ALargeAllReduceKeepsTheRingsLinksBusy) {
  constexpr int64_t elements = 4'000'000;
  const Machine pod = load_machine("pod16");
  Graph graph(16);
  const Variable x = graph.variable("x", HostTensor::filled({DataType::float32, {elements}}, 1));
  graph.program("main", [&] { graph.assign(x, replicated_all_reduce(graph.read(x))); });
  const auto engine = engine_for(graph, pod);
  const double seconds = pod.seconds(engine->run().total());
  EXPECT_TRUE(matches(engine->read_tensor("x", 11), HostTensor::filled({DataType::float32, {elements}}, 16)));
  // Each chip sends 2 * 15 / 16 of the tensor, over two links.
  const double least = 2 * 15.0 / 16 * 4 * elements / (2 * static_cast<double>(pod.link.rail_rate));
  EXPECT_GT(least / seconds, 0.7);
  EXPECT_LT(least / seconds, 1);
}

}  // namespace
}  // namespace ipusim::test
