#include "compiler/ops/control_flow.hpp"

#include "compiler/ops/calls.hpp"
#include "compiler/ops/products.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

using testing::ElementsAre;

HostTensor number(double value) { return HostTensor::filled({DataType::int32, {}}, value); }

TEST(ControlFlow, AWhileLoopWithABranchCountsCollatzSteps) {
  const auto result = run_formula(load_machine("small"), {number(27)}, [](const Tensors& x) {
    Graph& graph = x[0].graph();
    return while_loop(
        graph, {x[0], graph.constant(number(0))}, [](const Tensors& v) { return not_equal(v[0], 1); },
        [](const Tensors& v) {
          const Tensor even = equal(apply(ScalarOp::bit_and, {v[0], 1}), 0);
          return Tensors{conditional(
                             even, [&] { return Tensors{v[0] / 2}; }, [&] { return Tensors{v[0] * 3 + 1}; })[0],
                         v[1] + 1};
        });
  });
  EXPECT_THAT(result.outputs[1].integers(), ElementsAre(111));
}

TEST(ControlFlow, ATensorCannotLeaveItsLoop) {
  Graph graph;
  graph.program("main", [&] {
    Tensor inner;
    repeat(graph, 2, {graph.constant(number(0))}, [&](const Tensors& v) { return Tensors{inner = v[0] + 1}; });
    EXPECT_THAT(error_of([&] { inner + 1; }), Says("outside the program, loop or branch"));
  });
}

/// A random program over three square tensors, as a function for the graph and one for the host.
struct RandomProgram {
  using State = std::vector<std::vector<int64_t>>;
  static constexpr int64_t side = 45;
  std::function<Tensors(const Tensors&)> build = [](const Tensors& v) { return v; };
  std::function<void(State&)> run = [](State&) {};

  RandomProgram(Random& random, int depth, Variable variable) {
    for (int64_t steps = random.between(1, 4); steps > 0; --steps) add_step(random, depth, variable);
  }

  void then(const std::function<void(Tensors&)>& on_graph, const std::function<void(State&)>& on_host) {
    build = [before = build, on_graph](const Tensors& first) {
      Tensors v = before(first);
      on_graph(v);
      return v;
    };
    run = [before = run, on_host](State& s) { before(s), on_host(s); };
  }

  /// The host's fourth tensor is the variable.
  void add_step(Random& random, int depth, Variable variable) {
    const int64_t a = random.between(0, 2);
    const int64_t b = random.between(0, 2);
    switch (random.between(0, depth > 0 ? 6 : 4)) {
      case 0: return then([=](Tensors& v) { std::swap(v[a], v[b]); }, [=](State& s) { std::swap(s[a], s[b]); });
      case 1:
        return then(
            [=](Tensors& v) {
              v[a] = transpose(v[b], {1, 0});
            },
            [=](State& s) {
              const auto old = s[b];
              for (int64_t i = 0; i < side * side; ++i) s[a][i] = old[i % side * side + i / side];
            });
      case 2:
        return then(
            [=](Tensors& v) {
              v[a] = apply(ScalarOp::bit_and, {v[a] * 3 + reduce(v[b], ScalarOp::max, {1}) + v[b], 1023});
            },
            [=](State& s) {
              const auto old = s[b];
              for (int64_t i = 0; i < side * side; ++i) {
                s[a][i] =
                    (s[a][i] * 3 + *std::max_element(&old[i - i % side], &old[i - i % side] + side) + old[i]) & 1023;
              }
            });
      case 3: return then([=](Tensors& v) { variable.graph->assign(variable, v[a]); }, [=](State& s) { s[3] = s[a]; });
      case 4: return then([=](Tensors& v) { v[a] = variable.graph->read(variable); }, [=](State& s) { s[a] = s[3]; });
      case 5: {
        const RandomProgram body(random, depth - 1, variable);
        const auto count = [=](const Tensors& v) {
          return apply(ScalarOp::bit_and, {slice(flatten(v[a]), 0, 7, 8), 3});
        };
        // The body also uses a tensor from before the loop.
        return then(
            [=](Tensors& v) {
              v = repeat(count(v), v, [&](const Tensors& c) { return body.build({c[0], c[1], maximum(c[2], v[b])}); });
            },
            [=](State& s) {
              const auto outer = s[b];
              for (int64_t n = s[a][7] & 3; n > 0; --n) {
                for (int64_t i = 0; i < side * side; ++i) s[2][i] = std::max(s[2][i], outer[i]);
                body.run(s);
              }
            });
      }
      default: {
        const RandomProgram yes(random, depth - 1, variable);
        const RandomProgram no(random, depth - 1, variable);
        return then(
            [=](Tensors& v) {
              v = conditional(
                  less(slice(flatten(v[a]), 0, -1, side * side), 512), [&] { return yes.build(v); },
                  [&] { return no.build(v); });
            },
            [=](State& s) { (s[a].back() < 512 ? yes : no).run(s); });
      }
    }
  }
};

TEST(ControlFlow, RandomProgramsAgreeWithTheHost) {
  for (uint32_t seed = 0; seed < 400 && !HasFailure(); ++seed) {
    Random random(seed);
    Graph graph;
    std::vector<Variable> variables;
    RandomProgram::State state;
    for (const char* name : {"0", "1", "2", "3"}) {
      const HostTensor value = random.tensor({DataType::int32, {RandomProgram::side, RandomProgram::side}}, 0, 1023);
      variables.push_back(graph.variable(name, value));
      state.push_back(value.integers());
    }
    const RandomProgram program(random, 3, variables[3]);
    graph.program("main", [&] {
      const Tensors results =
          program.build({graph.read(variables[0]), graph.read(variables[1]), graph.read(variables[2])});
      for (int i = 0; i < 3; ++i) graph.assign(variables[i], results[i]);
    });
    const auto engine = engine_for(graph);
    for (int run = 0; run < 2; ++run) {
      engine->run();
      program.run(state);
    }
    for (int i = 0; i < 4; ++i)
      EXPECT_TRUE(engine->read_tensor(std::to_string(i)).integers() == state[i])
          << "seed " << seed << ", variable " << i;
  }
}

HostTensor square_of(double value) { return HostTensor::filled({DataType::float32, {64, 64}}, value); }

/// Work whose intermediate values take any memory that is free. It gives `x` * 64 if all the elements are equal.
Tensor busy_work(Tensor x) { return matmul(transpose(x + 1, {1, 0}) - 1, x.graph().constant(square_of(1)) + x * 0); }

void assign_if(Tensor condition, Variable variable, Tensor value) {
  const auto assign = [&] {
    condition.graph().assign(variable, value);
    return Tensors{};
  };
  conditional(condition, assign, [] { return Tensors{}; });
}

TEST(Temporaries, KeepAValueThatOnlyAnEarlierIterationAssigned) {
  const auto found = run_formula(load_machine("small"), {square_of(1)}, [](const Tensors& x) {
    Graph& graph = x[0].graph();
    const Variable kept = graph.temporary(x[0].type());
    const Tensors last = repeat(graph, 3, {x[0], graph.filled({DataType::int32, {}}, 0)}, [&](const Tensors& carried) {
      const Tensor next = busy_work(carried[0]);
      assign_if(equal(carried[1], 0), kept, next);
      return Tensors{next, carried[1] + 1};
    });
    return Tensors{graph.read(kept), last[0]};
  });
  EXPECT_TRUE(matches(found.outputs[0], square_of(64)));
}

TEST(Temporaries, KeepTheirValueThroughTheTestThatEndsALoop) {
  const auto found = run_formula(load_machine("small"), {square_of(1)}, [](const Tensors& x) {
    Graph& graph = x[0].graph();
    const Variable kept = graph.temporary(x[0].type());
    while_loop(
        graph, x,
        [](const Tensors& carried) {
          return less(reduce(busy_work(carried[0]), ScalarOp::max, {0, 1}), 200);
        },
        [&](const Tensors& carried) {
          graph.assign(kept, carried[0]);
          return Tensors{carried[0] + 1};
        });
    return Tensors{graph.read(kept)};
  });
  EXPECT_TRUE(matches(found.outputs[0], square_of(3)));
}

TEST(Temporaries, KeepAValueThatOnlyAnEarlierCallAssigned) {
  const auto found = run_formula(load_machine("small"), {square_of(1)}, [](const Tensors& x) {
    Graph& graph = x[0].graph();
    const Variable kept = graph.temporary(x[0].type());
    const Graph& first_value = define_function(graph, "first", {x[0].type()}, [&](Graph& own, const Tensors& given) {
      assign_if(less(strided(busy_work(given[0]), {}, 0, {}), 100), kept, given[0]);
      return Tensors{own.read(kept)};
    });
    return call(graph, first_value, {call(graph, first_value, x)[0] + 5});
  });
  EXPECT_TRUE(matches(found.outputs[0], square_of(1)));
}

}  // namespace
}  // namespace ipusim::test
