// Gathers and scatters against their definitions, and updates in place against values that are never overwritten.

#include "compiler/ops/indexing.hpp"

#include "compiler/ops/control_flow.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

/// The place in the table that an element of the list goes with.
Shape place_in_table(const HostTensor& indices, size_t axis, int64_t rows, Shape place) {
  Shape own = place;
  for (size_t i = 0; i < own.size(); ++i) own[i] %= indices.shape()[i];
  place[axis] = (static_cast<int64_t>(at(indices, own)) + rows) % rows;
  return place;
}

HostTensor taken_by_definition(const HostTensor& table, const HostTensor& indices, size_t axis) {
  TensorType type = table.type();
  type.shape[axis] = indices.shape()[axis];
  return tabulate(type,
                  [&](const Shape& i) { return at(table, place_in_table(indices, axis, table.shape()[axis], i)); });
}

HostTensor put_by_definition(const HostTensor& table, const HostTensor& indices, const HostTensor& updates, size_t axis,
                             ScalarOp op) {
  std::vector<double> values = table.reals();
  const Shape strides = row_major_strides(table.shape());
  Shape i(table.shape().size(), 0);
  do {
    double& value = values[offset_of(place_in_table(indices, axis, table.shape()[axis], i), strides)];
    const double update = at(updates, i);
    value = op == ScalarOp::add ? value + update : op == ScalarOp::max ? std::max(value, update) : update;
  } while (next_index(i, updates.shape()));
  return HostTensor::from_reals(table.type(), values);
}

void expect_as_defined(Random& random, const TensorType& type, size_t axis, const Shape& index_shape, ScalarOp op) {
  SCOPED_TRACE(
      fmt::format("{} by {} along {} with {}", to_string(type), to_string(index_shape), axis, info_of(op).name));
  const HostTensor table = random.tensor(type);
  const HostTensor indices = random.tensor({DataType::int32, index_shape}, -type.shape[axis], type.shape[axis] - 1);
  const HostTensor taken = taken_by_definition(table, indices, axis);
  const HostTensor updates = random.tensor(taken.type());
  const bool is_weight = random.between(0, 2) == 0;
  const auto found = run_formula(load_machine("small"), {table, indices, updates}, [&](const Tensors& x) {
    const Tensor from = is_weight ? x[0].graph().constant(table, "table") : x[0];
    const Tensor list = x[1].elements() == index_shape[axis] ? flatten(x[1]) : x[1];
    return Tensors{take_along(from, list, {.axis = axis}), put_along(from, list, x[2], {op, true, axis})};
  });
  EXPECT_TRUE(matches(found.outputs[0], taken));
  EXPECT_TRUE(matches(found.outputs[1], put_by_definition(table, indices, updates, axis, op)));
}

TEST(Indexing, RandomCasesFollowTheDefinitions) {
  Random random(1);
  for (int round = 0; round < 120; ++round) {
    Shape shape(random.between(1, 4));
    const auto axis = static_cast<size_t>(random.between(0, std::ssize(shape) - 1));
    Shape indices;
    for (int64_t& extent : shape) {
      extent = random.between(1, shape.size() > 2 ? 7 : 90);
      indices.push_back(random.between(0, 1) == 0 ? 1 : extent);
    }
    shape[axis] = random.among<int64_t>({1, 5, 130});
    indices[axis] = random.among<int64_t>({1, 3, 20});
    const DataType type = random.among({DataType::float32, DataType::float16, DataType::int32, DataType::int8});
    const ScalarOp fold = type == DataType::int8 ? ScalarOp::max : ScalarOp::add;
    expect_as_defined(random, {type, shape}, axis, indices, random.among({ScalarOp::cast, fold, ScalarOp::max}));
  }
}

TEST(Indexing, LongListsAreSharedBetweenTheTiles) {
  Random random(2);
  for (const ScalarOp op : {ScalarOp::cast, ScalarOp::add, ScalarOp::max}) {
    expect_as_defined(random, {DataType::float32, {3000}}, 0, {10'007}, op);
    expect_as_defined(random, {DataType::int32, {2, 500, 3}}, 1, {2, 4001, 1}, op);
  }
  const HostTensors inputs = {random.fractions({100}), random.tensor({DataType::int32, {30'000}}, 0, 99),
                              random.fractions({30'000})};
  const auto histogram = [](const Tensors& x) { return Tensors{scatter(x[0], x[1], x[2], 0, ScalarOp::add)}; };
  // A tile that read every index would spend six instructions on each.
  EXPECT_LT(run_formula(load_machine("small"), inputs, histogram).counters.compute.value, 6 * 30'000);
}

TEST(Indexing, TheWorkersShareTheSearchForATilesOwnRows) {
  Random random(7);
  // The table is too long for copies of it to be made.
  const HostTensors inputs = {random.tensor({DataType::int32, {100'000}}),
                              random.tensor({DataType::int32, {3001}}, -999, 99'999),
                              random.tensor({DataType::int32, {3001}}, 4, 999)};
  const auto found =
      run_formula(load_machine("small"), inputs, [](const Tensors& x) { return Tensors{scatter(x[0], x[1], x[2])}; });
  EXPECT_TRUE(matches(found.outputs[0], put_by_definition(inputs[0], inputs[1], inputs[2], 0, ScalarOp::cast)));
  // Otherwise each worker would spend seven issues, of six cycles, on every index.
  EXPECT_LT(found.counters.compute.value, 3001 * 21);
}

TEST(Indexing, SumsOfHalvesAreRoundedOnce) {
  // Each 1 alone is lost beside 2,048.
  const HostTensors inputs = {HostTensor::filled({DataType::float16, {400, 8}}, 2048),
                              HostTensor::from_integers({DataType::int32, {5}}, std::vector<int64_t>{7, -393, 9, 7, 7}),
                              HostTensor::filled({DataType::float16, {5, 8}}, 1)};
  const auto sums = [](const Tensors& x) { return Tensors{scatter(x[0], x[1], x[2], 0, ScalarOp::add)}; };
  EXPECT_TRUE(matches(run_formula(load_machine("small"), inputs, sums).outputs[0],
                      tabulate(inputs[0].type(), [](const Shape& i) { return i[0] == 7 ? 2052 : 2048; })));
}

TEST(Indexing, AnEmbeddingIsSpreadEvenlyAndLookedUpInWhatIsLeft) {
  Random random(3);
  const HostTensor table = random.tensor({DataType::float16, {3700, 96}}, -99, 99);
  const HostTensor indices = random.tensor({DataType::int32, {300, 1}}, 0, 3699);
  // The table takes 44 KiB of each tile.
  const auto found = run_formula(machine_named("small", {"tile.memory=72 KiB"}), {indices}, [&](const Tensors& x) {
    return Tensors{gather(x[0].graph().constant(table, "table"), flatten(x[0]))};
  });
  EXPECT_TRUE(matches(found.outputs[0], taken_by_definition(table, indices, 0)));
}

/// Cycles on the tiles and in exchanges.
int64_t busy_cycles(const ModelSession::Result& result) {
  return result.counters.compute.value + result.counters.exchange.value;
}

TEST(UpdatesInPlace, TakeNeitherASecondTableNorCyclesForItsSize) {
  using Update = std::function<Tensor(Tensor cache, Tensor position, Tensor rows)>;
  const std::map<std::string, Update> updates = {
      {"at a position",
       [](Tensor cache, Tensor position, Tensor rows) { return dynamic_update(cache, position, rows, {1}); }},
      {"a sum",
       [](Tensor cache, Tensor position, Tensor rows) {
         return scatter(scatter(cache, position, slice(rows, 1, 0, 1), 1, ScalarOp::add), position,
                        slice(rows, 1, 1, 2), 1);
       }},
      {"a slice", [](Tensor cache, Tensor, Tensor rows) { return replace_slice(cache, rows, 1, 5); }}};
  const HostTensors inputs = {HostTensor::filled({DataType::int32, {1}}, 5), Random(4).fractions({4, 2, 64})};
  // The longer cache takes three quarters of the memory.
  const Machine machine = machine_named("small", {"tile.memory=128 KiB"});
  for (const auto& [name, update] : updates) {
    const auto cycles = [&, &update = update](int64_t length) {
      return busy_cycles(run_formula(machine, inputs, [&](const Tensors& x) {
        Graph& graph = x[0].graph();
        const Variable cache = graph.variable("cache", HostTensor::filled({DataType::float32, {4, length, 64}}, 0));
        graph.assign(cache, update(graph.read(cache), x[0], x[1]));
        return Tensors{x[0]};
      }));
    };
    EXPECT_LE(cycles(1536), cycles(150) * 5 / 4) << name;
  }
}

TEST(UpdatesInPlace, AnElementwiseStepOfAVariableNeedsNoSecondCopy) {
  const auto result =
      run_formula(machine_named("small", {"tile.memory=128 KiB"}), {floats({}, {3})}, [](const Tensors& x) {
        Graph& graph = x[0].graph();
        const Variable weights = graph.variable("weights", HostTensor::filled({DataType::float32, {1536, 256}}, 1));
        graph.assign(weights, graph.read(weights) + x[0]);
        return Tensors{slice(flatten(graph.read(weights)), 0, 0, 400'000, 200'000)};
      });
  EXPECT_TRUE(matches(result.outputs[0], floats({2}, {4, 4})));
}

/// A random program of reads, updates and assignments, which is followed on the host as it is built.
class UpdateProgram {
 public:
  UpdateProgram(uint32_t seed, const Tensors& x, const HostTensors& inputs) : random_(seed), x_(x), inputs_(inputs) {
    for (const char* name : {"a", "b"}) {
      held_.push_back(random_.tensor({DataType::int32, {side, side}}));
      variables_.push_back(x[0].graph().variable(name, held_.back()));
    }
  }

  /// Gives some of the values on the way, and what the variables end with.
  std::pair<Tensors, HostTensors> run() {
    Graph& graph = x_[0].graph();
    for (int step = 0; step < 14; ++step) {
      const auto variable = static_cast<size_t>(random_.between(0, 3) / 3);
      const int64_t action = values_.empty() ? 0 : random_.between(0, 4);
      if (action == 0) values_.push_back({graph.read(variables_[variable]), held_[variable]});
      if (action == 1) {
        graph.assign(variables_[variable], values_.back().first);
        held_[variable] = values_.back().second;
      }
      if (action > 1) values_.push_back(changed(random_.between(0, 3) > 0 ? values_.back() : any_value()));
    }
    std::pair<Tensors, HostTensors> results;
    for (const Value& value :
         {any_value(), Value{graph.read(variables_[0]), held_[0]}, Value{graph.read(variables_[1]), held_[1]}}) {
      results.first.push_back(value.first);
      results.second.push_back(value.second);
    }
    return results;
  }

  static constexpr int64_t side = 48;

 private:
  using Value = std::pair<Tensor, HostTensor>;

  Value any_value() { return values_[random_.between(0, std::ssize(values_) - 1)]; }

  Value changed(const Value& value) {
    const auto& [x, host] = value;
    const auto each = [&](const std::function<double(const Shape&)>& element) {
      return tabulate(value.second.type(), element);
    };
    const Value other = any_value();
    const auto top = tabulate({DataType::int32, {2, side}}, [&](const Shape& i) { return at(other.second, i); });
    switch (random_.between(0, 4)) {
      case 0: return {x - other.first, each([&](const Shape& i) { return at(value.second, i) - at(other.second, i); })};
      case 1: return {transpose(x, {1, 0}), each([&](const Shape& i) { return at(value.second, {i[1], i[0]}); })};
      case 2:
        return {replace_slice(x, slice(other.first, 0, 0, 2), 0, 1), each([&](const Shape& i) {
                  return i[0] == 1 || i[0] == 2 ? at(top, {i[0] - 1, i[1]}) : at(value.second, i);
                })};
      case 3:
        return {scatter(x, flatten(x_[0]), slice(other.first, 0, 0, 2)),
                put_by_definition(host, inputs_[0], top, 0, ScalarOp::cast)};
      default:
        return {scatter(x, flatten(x_[0]), x_[1], 0, ScalarOp::add),
                put_by_definition(host, inputs_[0], inputs_[1], 0, ScalarOp::add)};
    }
  }

  Random random_;
  const Tensors& x_;
  const HostTensors& inputs_;
  std::vector<Variable> variables_;
  HostTensors held_;
  std::vector<Value> values_;
};

TEST(UpdatesInPlace, NeverChangeAValueThatIsStillNeeded) {
  const HostTensors inputs = {HostTensor::from_integers({DataType::int32, {2, 1}}, std::vector<int64_t>{1, 0}),
                              Random(5).tensor({DataType::int32, {2, UpdateProgram::side}}, 10, 99)};
  for (uint32_t seed = 0; seed < 200; ++seed) {
    HostTensors expected;
    const auto found = run_formula(load_machine("small"), inputs, [&](const Tensors& x) {
      auto [results, values] = UpdateProgram(seed, x, inputs).run();
      expected = std::move(values);
      return results;
    });
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(matches(found.outputs[i], expected[i])) << "seed " << seed;
  }
}

/// A square of integers that differ from their neighbours.
HostTensor random_square(uint32_t seed) { return Random(seed).tensor({DataType::int32, {64, 64}}, 1, 99); }

TEST(UpdatesInPlace, OfOneVariableLeaveAnotherThatWasGivenAnEarlierStepAlone) {
  const HostTensor a = random_square(1);
  const HostTensor b = random_square(2);
  const HostTensors inputs = {HostTensor::filled({DataType::int32, {1}}, 5),
                              HostTensor::filled({DataType::int32, {1, 64}}, 0)};
  const auto found = run_formula(load_machine("small"), inputs, [&](const Tensors& x) {
    Graph& graph = x[0].graph();
    const Variable first = graph.variable("a", a);
    const Variable second = graph.variable("b", b);
    const Tensor left = graph.read(first);
    const Tensor total = left + graph.read(second);
    graph.assign(first, total);
    graph.assign(second, scatter(total, x[0], x[1]));
    return Tensors{graph.read(first), graph.read(second)};
  });
  const auto total = [&](const Shape& i) { return at(a, i) + at(b, i); };
  EXPECT_TRUE(matches(found.outputs[0], tabulate(a.type(), total)));
  EXPECT_TRUE(matches(found.outputs[1], tabulate(a.type(), [&](const Shape& i) { return i[0] == 5 ? 0 : total(i); })));
}

TEST(UpdatesInPlace, DoNotWriteOverTheLastUpdateWhileTheyReadIt) {
  const HostTensor start = random_square(1);
  const HostTensor step = random_square(2);
  const auto found = run_formula(machine_named("small", {"chip.tiles=1"}), {step}, [&](const Tensors& x) {
    Graph& graph = x[0].graph();
    const Variable variable = graph.variable("v", start);
    const Tensor total = graph.read(variable) + x[0];
    graph.assign(variable, total);
    graph.assign(variable, graph.read(variable) * slice(total, 0, 0, 1));
    return Tensors{graph.read(variable)};
  });
  const auto total = [&](const Shape& i) { return at(start, i) + at(step, i); };
  EXPECT_TRUE(matches(found.outputs[0], tabulate(start.type(), [&](const Shape& i) {
                        return total(i) * total({0, i[1]});
                      })));
}

TEST(UpdatesInPlace, AnOutputThatFollowsOneIsGatheredBeforeItIsSent) {
  const HostTensor input = random_square(1);
  const auto found = run_formula(load_machine("small"), {input}, [&](const Tensors& x) {
    Graph& graph = x[0].graph();
    const Variable variable = graph.variable("v", random_square(2));
    graph.assign(variable, graph.read(variable) + x[0]);
    return Tensors{x[0], transpose(x[0], {1, 0})};
  });
  EXPECT_TRUE(matches(found.outputs[0], input));
  EXPECT_TRUE(matches(found.outputs[1], tabulate(input.type(), [&](const Shape& i) {
                        return at(input, {i[1], i[0]});
                      })));
}

TEST(UpdatesInPlace, AnOutputThatFollowsOneIsCopiedBeforeItIsSent) {
  const HostTensor start = random_square(1);
  Graph graph;
  const Variable total = graph.variable("total", random_square(2));
  const Variable other = graph.variable("other", start);
  const auto store = [&](const std::string& name, Tensor x) {
    graph.host_store(graph.stream({name, x.type(), true}), x);
  };
  graph.program("main", [&] {
    const Tensor x = graph.host_load(graph.stream({"0", start.type()}));
    graph.assign(total, graph.read(total) + x);
    store("input", x);
    const Tensor old = graph.read(other);
    store("old", old);
    graph.assign(other, x);
    store("old again", old);
  });
  const Machine machine = machine_named("small", {"chips=1"});
  ModelSession session(std::make_shared<Executable>(compile(graph, machine)), device_for(machine));
  EXPECT_TRUE(matches(session.run(numbered({random_square(3)})).outputs[1], start));
}

TEST(UpdatesInPlace, AStepOfAScanCostsTheSameHoweverLongTheScanIs) {
  const auto cycles_of_a_step = [](int64_t length) {
    const HostTensor x = Random(6).tensor({DataType::float32, {length, 256}});
    const auto result = run_formula(load_machine("small"), {x}, [&](const Tensors& in) {
      Graph& graph = in[0].graph();
      const Tensor doubled = in[0] * 2;
      return scan(graph, length, {graph.filled({DataType::float32, {256}}, 0)},
                  [&](Tensor step, const Tensors& state) {
                    const Tensor total = state[0] + gather(doubled, step);
                    return Scanned{{total}, {total}};
                  })
          .outputs;
    });
    double total = 0;
    for (int64_t step = 0; step < length; ++step) total += 2 * at(x, {step, 200});
    EXPECT_EQ(at(result.outputs[0], {length - 1, 200}), total);
    return busy_cycles(result) / length;
  };
  EXPECT_LE(cycles_of_a_step(600), cycles_of_a_step(60) * 5 / 4);
}

}  // namespace
}  // namespace ipusim::test
