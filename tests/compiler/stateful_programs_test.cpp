// Seeded random programs that read and assign variables among loops, branches, calls, pipelines and repeated layers.
// They are checked against plain arrays on the host, since a result that overwrites the wrong memory raises no error.

#include "compiler/graph/placement.hpp"
#include "compiler/ops/calls.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/products.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

/// Whole numbers of a square matrix, row by row. They stay small, so even float16 arithmetic on them is exact.
using Elements = std::vector<int>;

/// While the graph is being built a square has its tensor, and while the host runs the program it has its elements.
struct Square {
  Tensor tensor;
  Elements elements;
};
using Squares = std::vector<Square>;

/// One program, which the same code either adds to a graph or runs on the host. Each block of operations is given by
/// a seed, so that a loop on the host, a function or a repeated layer can go through the same block again.
class StatefulProgram {
 public:
  StatefulProgram(uint32_t seed, int chips) : seed_(seed), chips_(chips) {
    Random random(seed);
    side_ = random.among({6, 20, 32, 40});
    dtype_ = random.among({DataType::float32, DataType::float32, DataType::float16});
    for (int index = 0; index < stored_count; ++index) {
      const std::vector<double> values = random.tensor(type(), -2, 2).reals();
      stored_.emplace_back(values.begin(), values.end());
    }
    input_ = stored_.back();
  }

  [[nodiscard]] HostTensor input() const { return tensor_of(input_); }

  void build(Graph& graph) {
    graph_ = &graph;
    for (int index = 0; index < stored_count; ++index) {
      const std::string name = "stored " + std::to_string(index);
      const Directed there = on_chip(graph, index % chips_);
      if (index < variable_count) {
        variables_.push_back(graph.variable(name, tensor_of(stored_[index])));
      } else {
        constants_.push_back(graph.constant(tensor_of(stored_[index]), name));
      }
    }
    graph.program("main", [&] {
      std::optional<Directed> merged;
      if (seed_ % 7 < 2) merged.emplace(graph, &Directives::merge, graph.fresh_number());
      whole({graph.host_load(graph.stream({"0", type()}))});
    });
    graph_ = nullptr;
  }

  /// A variable that nothing uses takes no memory, but makes it seem short enough for layers to be shared.
  void crowd(Graph& graph, const Machine& machine) const {
    const int64_t bytes = machine.chip.tiles * machine.tile.memory * 9 / 10 - stored_count / chips_ * type().bytes();
    for (int chip = 0; chip < chips_; ++chip) {
      const Directed there = on_chip(graph, chip);
      graph.variable("ballast " + std::to_string(chip), HostTensor::filled({DataType::float32, {bytes / 4}}, 0));
    }
  }

  /// The outputs of one run. The variables keep their values for the next.
  HostTensors run_on_host() {
    whole({{}, input_});
    return std::exchange(outputs_, {});
  }

 private:
  /// Any block may assign the first variables. The others, and the constants after them, serve as layers' weights.
  static constexpr int shared_variable_count = 2;
  static constexpr int variable_count = 8;
  static constexpr int stored_count = 14;
  static constexpr int modulus = 13;
  /// A block at this depth has no control flow of its own.
  static constexpr int deepest = 2;

  /// Where a block of operations stands.
  struct Context {
    int depth = 0;
    /// Which of a stack's layers it is in. That chooses its weights.
    int layer = 0;
    bool in_function = false;
    /// In a pipeline: its chip, whose variables are the only ones that it may use.
    std::optional<int> stage;
  };

  [[nodiscard]] TensorType type() const { return {dtype_, {side_, side_}}; }
  [[nodiscard]] HostTensor tensor_of(const Elements& elements) const {
    return floats(type().shape, {elements.begin(), elements.end()}).converted(dtype_);
  }

  static int wrapped(int x) { return (x % modulus + modulus) % modulus; }
  static Tensor wrapped(Tensor x) { return x - apply(ScalarOp::floor, {(x + 0.5) / modulus}) * modulus; }

  /// The result of an operation, given as a tensor and as the element at a row and a column.
  template <typename OnGraph, typename OnHost>
  Square make(const OnGraph& on_graph, const OnHost& on_host) const {
    if (graph_ != nullptr) return {on_graph()};
    Elements elements(static_cast<size_t>(side_) * side_);
    for (int i = 0; i < side_ * side_; ++i) elements[i] = on_host(i / side_, i % side_);
    return {{}, std::move(elements)};
  }

  [[nodiscard]] int element(const Square& x, int row, int column) const { return x.elements[row * side_ + column]; }

  /// A number below `modulus` that is known only at run time.
  static Tensor chosen_by(Tensor x) { return cast(wrapped(strided(x, {}, 1, {})), DataType::int32); }
  static int chosen_by(const Square& x) { return wrapped(x.elements[1]); }

  Square read(int index) const {
    if (graph_ == nullptr) return {{}, stored_[index]};
    return {index < variable_count ? graph_->read(variables_[index]) : constants_[index - variable_count]};
  }

  void assign(int index, const Square& value) {
    if (graph_ != nullptr) return graph_->assign(variables_[index], value.tensor);
    stored_[index] = value.elements;
  }

  void output(const Square& value) {
    if (graph_ == nullptr) return outputs_.push_back(tensor_of(value.elements));
    const Directed moved(*graph_, &Directives::io_tiles, (seed_ + streams_) % 4 == 0);
    graph_->host_store(graph_->stream({std::to_string(streams_++), type(), true}), value.tensor);
  }

  Square view(Random& random, const Square& a, const Square& b) const {
    const int n = side_;
    const int cut = static_cast<int>(random.between(1, n - 1));
    const Tensor x = a.tensor;
    switch (random.between(0, 5)) {
      case 0:
        return make([&] { return slice(x, 0, -1, -n - 1, -1); },
                    [&](int i, int j) { return element(a, n - 1 - i, j); });
      case 1:
        return make([&] { return broadcast_to(slice(x, 0, cut, cut + 1), x.shape()); },
                    [&](int /*i*/, int j) { return element(a, cut, j); });
      case 2:
        return make(
            [&] {
              return concat({slice(x, 0, cut, n), slice(b.tensor, 0, 0, cut)}, 0);
            },
            [&](int i, int j) { return element(i + cut < n ? a : b, (i + cut) % n, j); });
      case 3:
        return make([&] { return replace_slice(x, slice(b.tensor, 0, 0, n - cut), 0, cut); },
                    [&](int i, int j) { return i < cut ? element(a, i, j) : element(b, i - cut, j); });
      default: return make([&] { return transpose(x, {1, 0}); }, [&](int i, int j) { return element(a, j, i); });
    }
  }

  Square combined(const Square& a, const Square& b) const {
    return make([&] { return wrapped(a.tensor * 3 - b.tensor + 1); },
                [&](int i, int j) { return wrapped(element(a, i, j) * 3 - element(b, i, j) + 1); });
  }

  /// Subtracts the sum of each row or column, as a norm does.
  Square centred(const Square& a, int axis) const {
    Elements sums(side_);
    for (size_t i = 0; i < a.elements.size(); ++i) sums[axis == 0 ? i % side_ : i / side_] += a.elements[i];
    const auto on_graph = [&] {
      const Tensor x = widened(a.tensor);
      return cast(wrapped(x - reduce(x, ScalarOp::add, {axis})), dtype_);
    };
    return make(on_graph, [&](int i, int j) { return wrapped(element(a, i, j) - sums[axis == 0 ? j : i]); });
  }

  Square product(const Square& a, const Square& b) const {
    const auto sum = [&](int i, int j) {
      const int* row = &a.elements[static_cast<size_t>(i) * side_];
      const int* column = &b.elements[j];
      int total = 0;
      for (int64_t k = 0; k < side_; ++k) total += row[k] * column[k * side_];
      return std::clamp(total, -99, 99);
    };
    return make([&] { return clamp(matmul(a.tensor, b.tensor), -99, 99); }, sum);
  }

  /// Replaces two neighbouring rows or columns of `a`, which an element of `chooser` picks, by the first two of `b`.
  Square scattered(const Square& a, const Square& b, const Square& chooser, int axis) const {
    const auto on_graph = [&] {
      return scatter(a.tensor, lines(chooser.tensor, 2), slice(b.tensor, axis, 0, 2), axis);
    };
    return make(on_graph, [&](int i, int j) {
      const int line = ((axis == 0 ? i : j) + modulus * side_ - chosen_by(chooser)) % side_;
      return line >= 2 ? element(a, i, j) : axis == 0 ? element(b, line, j) : element(b, i, line);
    });
  }

  /// Adds all the rows of `b` to the two rows of `a` that an element of `chooser` picks, to each in turn.
  Square accumulated(const Square& a, const Square& b, const Square& chooser) const {
    const auto on_graph = [&] {
      const Tensor rows = flatten(broadcast_to(lines(chooser.tensor, 2), {side_ / 2, 2}));
      return wrapped(scatter(wrapped(a.tensor), rows, wrapped(b.tensor), 0, ScalarOp::add));
    };
    return make(on_graph, [&](int i, int j) {
      const int line = (i + modulus * side_ - chosen_by(chooser)) % side_;
      int sum = element(a, i, j);
      for (int row = line; line < 2 && row < side_; row += 2) sum += element(b, row, j);
      return wrapped(sum);
    });
  }

  /// Repeats the row of `a` that an element of `chooser` picks.
  Square gathered(const Square& a, const Square& chooser) const {
    return make([&] { return broadcast_to(gather(a.tensor, lines(chooser.tensor, 1)), type().shape); },
                [&](int /*i*/, int j) { return element(a, chosen_by(chooser) % side_, j); });
  }

  [[nodiscard]] Tensor lines(Tensor chooser, int64_t count) const {
    return apply(ScalarOp::rem, {chosen_by(chooser) + positions(*graph_, {count}, 0), static_cast<double>(side_)});
  }

  /// Recent values are the likeliest, so that many die at their first use and may be overwritten.
  static Square any_of(Random& random, const Squares& values) {
    const int64_t age = random.among<int64_t>({0, 0, 0, 1, 1, 2, 3, random.between(0, 9)});
    return values[values.size() - 1 - std::min<size_t>(age, values.size() - 1)];
  }

  /// One operation on `a` and perhaps on other values.
  Square derived(Random& random, const Square& a, const Squares& values) const {
    const Square b = any_of(random, values);
    const Square c = any_of(random, values);
    const int axis = static_cast<int>(random.between(0, 1));
    switch (random.between(0, 10)) {
      case 0:
      case 1:
      case 2: return view(random, a, b);
      case 3:
      case 4: return scattered(a, b, c, axis);
      case 5: return centred(a, axis);
      case 6: return axis == 0 ? gathered(a, b) : product(a, b);
      case 7: return combined(b, a);
      case 8: return axis == 0 ? accumulated(a, b, c) : combined(a, b);
      default: return combined(a, b);
    }
  }

  /// Appends a few operations' results to `values`, and returns them all.
  Squares block(int64_t seed, Squares values, Context context, int64_t steps) {
    Random random(seed);
    for (; steps > 0; --steps) {
      std::optional<Directed> there;
      const int64_t chip = context.stage.value_or(random.between(0, 5));
      if (graph_ != nullptr && chip < chips_) there.emplace(*graph_, &Directives::chip, static_cast<int32_t>(chip));
      if (context.depth < deepest && !context.stage && random.between(0, 5) == 0) {
        add_control(random, values, context);
      } else {
        add_operation(random, values, context);
      }
      // Outputs that follow each other may share a step.
      while (context.depth == 0 && random.between(0, 2) == 0)
        output(random.between(0, 2) == 0 ? values.emplace_back(read(static_cast<int>(random.between(0, 1))))
                                         : any_of(random, values));
    }
    return values;
  }

  void add_operation(Random& random, Squares& values, const Context& context) {
    const int variable = context.stage.value_or(random.between(0, shared_variable_count - 1));
    // A function cannot use the constants of the graph that calls it.
    const int weights = (context.in_function ? variable_count : stored_count) - shared_variable_count;
    const int weight = shared_variable_count + static_cast<int>(random.between(0, 11) + context.layer) % weights;
    const Square a = any_of(random, values);
    const int64_t kind = random.between(0, context.stage ? 9 : 13);
    if (kind <= 1) {
      values.push_back(read(variable));
    } else if (kind == 2) {
      assign(variable, a);
    } else if (kind <= 5) {
      // These are the chains that may be worked out in the variable's own memory.
      values.push_back(read(variable));
      for (int64_t links = random.among({1, 1, 2, 3}); links > 0; --links)
        values.push_back(derived(random, Square(values.back()), values));
      assign(variable, values.back());
    } else if (kind <= 9) {
      values.push_back(derived(random, a, values));
    } else if (kind == 10) {
      values.push_back(combined(a, read(weight)));
    } else if (kind == 11) {
      for (const int index : {weight, shared_variable_count + context.layer}) values.push_back(product(a, read(index)));
    } else if (kind == 12) {
      values.push_back(combined(a, scale_of(read(weight))));
    } else if (const int own = shared_variable_count + context.layer; context.depth < deepest) {
      assign(own, combined(read(own), a));
    }
  }

  /// A row that depends only on a weight, and that can therefore be worked out early.
  Square scale_of(const Square& weight) const {
    return make([&] { return broadcast_to(slice(weight.tensor, 0, 0, 1) * 2, type().shape); },
                [&](int /*i*/, int j) { return element(weight, 0, j) * 2; });
  }

  static Tensors tensors_of(const Squares& values) { return {values[0].tensor, values[1].tensor}; }
  static Squares squares_of(const Tensors& tensors) { return {{tensors[0]}, {tensors[1]}}; }

  /// A loop, branch, call, stack of layers or pipeline, which takes two values and gives two.
  void add_control(Random& random, Squares& values, Context context) {
    const int64_t kind = random.between(0, context.depth == 0 ? 9 : 5);
    const int64_t seed = random.between(0, 1 << 30);
    Squares carried = {any_of(random, values), any_of(random, values)};
    const Square chooser = any_of(random, values);
    ++context.depth;
    const auto body = [&](int64_t own_seed, const Squares& given, int64_t steps) {
      // The values from before the block stand first, where they are picked now and then.
      Squares visible = kind == 4 ? Squares{} : values;
      visible.insert(visible.end(), given.begin(), given.end());
      visible = block(own_seed, std::move(visible), context, steps);
      return Squares{visible[visible.size() - 1 - own_seed % 2], visible[visible.size() - 1 - own_seed / 2 % 2]};
    };
    const auto on_graph = [&](const Tensors& given) { return tensors_of(body(seed, squares_of(given), 1 + seed % 5)); };

    if (kind <= 2 && graph_ == nullptr) {
      for (int count = kind == 0 ? chosen_by(chooser) % 3 : 2; count > 0; --count)
        carried = body(seed, carried, 1 + seed % 5);
    } else if (kind == 0) {
      carried = squares_of(repeat(apply(ScalarOp::rem, {chosen_by(chooser.tensor), 3}), tensors_of(carried), on_graph));
    } else if (kind == 1) {
      carried = squares_of(repeat(*graph_, 2, tensors_of(carried), on_graph));
    } else if (kind == 2) {
      carried = squares_of(while_loop(
          *graph_, {carried[0].tensor, carried[1].tensor, graph_->filled({DataType::int32, {}}, 0)},
          [](const Tensors& given) { return less(given[2], 2); },
          [&](const Tensors& given) {
            Tensors next = on_graph(given);
            next.push_back(given[2] + 1);
            return next;
          }));
    } else if (kind == 3 && graph_ == nullptr) {
      carried = body(seed + (chosen_by(chooser) < 6 ? 0 : 1), carried, 3);
    } else if (kind == 3) {
      carried = squares_of(conditional(
          less(chosen_by(chooser.tensor), 6), [&] { return tensors_of(body(seed, carried, 3)); },
          [&] { return tensors_of(body(seed + 1, carried, 3)); }));
    } else if (kind == 4) {
      // There are few functions, so that most have several calls. Those of the inner depth call no others.
      const int64_t number = seed % 2 + int64_t{2} * context.depth;
      context = {.depth = context.depth, .in_function = true};
      const auto function = [&](const Squares& given) { return body(seed_ * 8 + number, given, 4); };
      carried = graph_ == nullptr ? function(carried) : called(number, function, carried);
    } else if (kind <= 8) {
      // Most stacks have no control flow, which would cut their layers into short stretches.
      if (kind < 8) context.depth = deepest;
      for (; context.layer < 4; ++context.layer) carried = body(seed, carried, 8);
    } else {
      const auto stages = [&] {
        Squares passed = carried;
        for (int stage = 0; stage < shared_variable_count; ++stage) {
          context.stage = stage;
          passed = body(seed + stage, passed, 4);
        }
      };
      if (graph_ != nullptr) pipeline(*graph_, 3, stages);
      for (int pass = 0; pass < 3 && graph_ == nullptr; ++pass) stages();
    }
    values.insert(values.end(), carried.begin(), carried.end());
  }

  Squares called(int64_t number, const std::function<Squares(const Squares&)>& body, const Squares& arguments) {
    Graph* const caller = graph_;
    if (!functions_.contains(number)) {
      const auto define = [&](Graph& own, const Tensors& given) {
        graph_ = &own;
        return tensors_of(body(squares_of(given)));
      };
      functions_[number] = &define_function(*caller, "function " + std::to_string(number), {type(), type()}, define);
      graph_ = caller;
    }
    return squares_of(call(*caller, *functions_[number], tensors_of(arguments)));
  }

  void whole(const Square& input) {
    output(block(seed_, {input}, {}, 16).back());
    for (int index = 0; index < shared_variable_count; ++index) output(read(index));
  }

  uint32_t seed_;
  int chips_;
  int side_ = 0;
  DataType dtype_ = DataType::float32;
  Elements input_;
  /// The host's values of the variables and constants.
  std::vector<Elements> stored_;
  HostTensors outputs_;

  /// The graph or function that is being built. It is null while the host runs the program.
  Graph* graph_ = nullptr;
  std::vector<Variable> variables_;
  Tensors constants_;
  std::map<int64_t, const Graph*> functions_;
  int streams_ = 0;
};

void check_stateful_programs(uint32_t first, uint32_t count, int tiles, int chips, uint32_t tensor_parallel = 1) {
  const Machine machine =
      machine_named("small", {"chip.tiles=" + std::to_string(tiles), "chips=" + std::to_string(chips * tensor_parallel),
                              tiles > 4 ? "tile.memory=128 KiB" : "tile.memory=256 KiB"});
  for (uint32_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    StatefulProgram program(seed, chips);
    Graph graph;
    if (seed % 3 != 0) program.crowd(graph, machine);
    CompileOptions options;
    options.io_tiles = seed % 4 == 1 ? tiles / 4 : 0;
    options.optimisations.simplify = seed % 5 != 0;
    options.optimisations.fuse_elementwise = seed % 11 != 0;
    options.remote_weights = seed % 13 == 0 && tensor_parallel == 1;
    options.tensor_parallel = tensor_parallel;
    program.build(graph);
    ModelSession session(std::make_shared<Executable>(compile(graph, machine, options)), device_for(machine));
    for (int run = 0; run < 2; ++run) {
      const HostTensors found = session.run(numbered({program.input()})).outputs;
      const HostTensors expected = program.run_on_host();
      ASSERT_EQ(found.size(), expected.size());
      for (size_t i = 0; i < found.size(); ++i)
        ASSERT_TRUE(matches(found[i], expected[i])) << "output " << i << " of run " << run;
    }
  }
}

TEST(StatefulPrograms, OnThreeTiles) { check_stateful_programs(0, 30, 3, 1); }
TEST(StatefulPrograms, OnSixteenTiles) { check_stateful_programs(100'000, 30, 16, 1); }
TEST(StatefulPrograms, OnTwoChips) { check_stateful_programs(200'000, 30, 4, 2); }
TEST(StatefulPrograms, WithTensorsOverThreeChips) { check_stateful_programs(300'000, 12, 4, 1, 3); }
TEST(StatefulPrograms, WithTensorsOverTwoPairsOfChips) { check_stateful_programs(400'000, 8, 4, 2, 2); }

}  // namespace
}  // namespace ipusim::test
