// Seeded random programs of views, in-place operations, calls and loops, against plain arrays on the host. Their
// timing-only runs must take the same cycles.

#include <deque>
#include <numeric>

#include "compiler/graph/strides.hpp"
#include "compiler/inplace/ops.hpp"
#include "compiler/ops/math.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

namespace ops = inplace::ops;

/// A plain array: positions in memory that its aliases share.
struct Plain {
  std::shared_ptr<std::vector<double>> memory;
  Shape shape;
  std::vector<int64_t> places;

  static Plain of(const HostTensor& tensor) {
    Plain plain{std::make_shared<std::vector<double>>(tensor.reals()), tensor.shape(),
                std::vector<int64_t>(tensor.type().elements())};
    std::iota(plain.places.begin(), plain.places.end(), 0);
    return plain;
  }
  static Plain of(const Shape& shape, const std::function<double(const Shape&)>& element) {
    return of(tabulate({DataType::float32, shape}, element));
  }

  [[nodiscard]] int64_t place(const Shape& index) const { return places[offset_of(index, row_major_strides(shape))]; }
  double operator[](const Shape& index) const { return (*memory)[place(index)]; }
  [[nodiscard]] HostTensor values() const {
    return tabulate({DataType::float32, shape}, [&](const Shape& index) { return (*this)[index]; });
  }

  [[nodiscard]] Plain alias(const Shape& to, const std::function<Shape(Shape)>& source) const {
    Plain view{memory, to};
    Shape index(to.size(), 0);
    do {
      view.places.push_back(place(source(index)));
    } while (next_index(index, to));
    return view;
  }

  void set(const Plain& other) const {
    const std::vector<double> all = other.values().reals();
    for (size_t i = 0; i < all.size(); ++i) (*memory)[places[i]] = all[i];
  }
};

using Plains = std::vector<Plain>;

/// Adds random operations on matrices to a graph, and records what they do to plain arrays. Values stay small whole
/// numbers.
class Maker {
 public:
  Maker(inplace::Ir& ir, inplace::MutableGraph& graph, Random& random, inplace::MutableTensors inputs, int depth,
        int64_t chips)
      : tensors(std::move(inputs)), ir_(ir), graph_(graph), random_(random), depth_(depth), chips_(chips) {
    for (int64_t count = depth == 0 ? 22 : random.between(1, 5); count > 0; --count) {
      const Directed there(graph.values(), &Directives::chip,
                           static_cast<int32_t>(random.between(0, 2) == 0 ? random.between(0, chips - 1) : any_chip));
      add_operation();
    }
  }

  [[nodiscard]] Plains run(Plains plains) const {
    for (const auto& step : steps_) step(plains);
    return plains;
  }

  inplace::MutableTensors tensors;

 private:
  size_t any() { return random_.between(0, std::ssize(tensors) - 1); }

  void add(const inplace::MutableTensor& tensor, const std::function<Plain(const Plains&)>& plain) {
    tensors.push_back(tensor);
    steps_.emplace_back([plain](Plains& all) { all.push_back(plain(all)); });
  }

  /// A new tensor of this shape, made of another's elements.
  size_t shaped(const Shape& shape) {
    const size_t from = any();
    const Shape source = tensors[from].shape();
    if (source == shape) return from;
    const auto repeated = [&](const Tensors& x) {
      const int64_t copies = ceil_div(element_count(shape), x[0].elements());
      return reshape(slice(flatten(broadcast_to(x[0], joined({{copies}, source}))), 0, 0, element_count(shape)), shape);
    };
    add(ops::apply("repeated", {tensors[from]}, repeated), [=](const Plains& all) {
      return Plain::of(shape, [&](const Shape& i) {
        return all[from][unravel((i[0] * shape[1] + i[1]) % element_count(source), source)];
      });
    });
    return tensors.size() - 1;
  }

  void bound(size_t x) {
    ops::increment_mod_(tensors[x], 1, 7);
    steps_.emplace_back([x](const Plains& all) {
      all[x].set(
          Plain::of(all[x].shape, [&](const Shape& i) { return std::fmod(std::fmod(all[x][i] + 1, 7) + 7, 7); }));
    });
  }

  void add_view(size_t x, bool alias) {
    const Shape shape = tensors[x].shape();
    const auto record = [&](const inplace::MutableTensor& made, const std::function<Shape(Shape)>& source) {
      add(made, [=, to = made.shape()](const Plains& all) {
        return alias ? all[x].alias(to, source) : Plain::of(all[x].alias(to, source).values());
      });
    };
    const int64_t kind = random_.between(0, 3);
    if (kind == 0)
      return record(alias ? ops::transpose_(tensors[x]) : ops::transpose(tensors[x]), [](const Shape& i) {
        return Shape{i[1], i[0]};
      });
    if (kind == 1) {
      const Shape to = {shape[1], shape[0]};
      return record(alias ? ops::reshape_(tensors[x], to) : ops::reshape(tensors[x], to),
                    [=](const Shape& i) { return unravel(i[0] * to[1] + i[1], shape); });
    }
    const Shape start = {random_.between(0, shape[0] - 1), random_.between(0, shape[1] - 1)};
    const Shape step = {random_.among({1, 1, 2, -1}), random_.among({1, -3, 3, -1})};
    record(
        (alias ? ops::slice_ : ops::slice)(tensors[x], {start[0], start[1] - shape[1]}, {}, {step[0], step[1]}, {}, {}),
        [=](const Shape& i) {
          return Shape{start[0] + i[0] * step[0], start[1] + i[1] * step[1]};
        });
  }

  void add_arithmetic(size_t x, bool in_place) {
    const Shape shape = tensors[x].shape();
    const size_t y =
        shaped({random_.among<int64_t>({1, shape[0], shape[0]}), random_.among<int64_t>({1, shape[1], shape[1]})});
    const bool product = random_.between(0, 1) == 0;
    const auto result = [=](const Plains& all) {
      return Plain::of(shape, [&](const Shape& i) {
        const double other = all[y][{i[0] % all[y].shape[0], i[1] % all[y].shape[1]}];
        return product ? all[x][i] * other : all[x][i] - other;
      });
    };
    if (in_place) {
      (product ? ops::mul_ : ops::sub_)(tensors[x], tensors[y], {});
      steps_.emplace_back([=](const Plains& all) { all[x].set(result(all)); });
    } else {
      add(product ? tensors[x] * tensors[y] : tensors[x] - tensors[y], result);
    }
    bound(in_place ? x : tensors.size() - 1);
  }

  void add_product(size_t x) {
    const Shape shape = tensors[x].shape();
    const size_t y = shaped({shape[1], random_.between(1, 50)});
    add(ops::matmul(tensors[x], tensors[y]), [=](const Plains& all) {
      return Plain::of({shape[0], all[y].shape[1]}, [&](const Shape& i) {
        double sum = 0;
        for (int64_t k = 0; k < shape[1]; ++k) sum += all[x][{i[0], k}] * all[y][{k, i[1]}];
        return sum;
      });
    });
    bound(tensors.size() - 1);
  }

  /// At a row that an element of another tensor chooses.
  void add_dynamic(size_t x, bool update) {
    const Shape shape = tensors[x].shape();
    const int64_t size = random_.between(1, shape[0]);
    const auto starts = static_cast<double>(shape[0] - size + 1);
    const size_t chooser = shaped({1, 1});
    const size_t y = shaped({size, shape[1]});
    const inplace::MutableTensor index = ops::increment_mod_(ops::cast(tensors[chooser], DataType::int32), 0, starts);
    const auto rows = [=](const Plains& all) {
      const auto first = static_cast<int64_t>(std::fmod(all[chooser][{0, 0}], starts));
      return all[x].alias({size, shape[1]}, [&](const Shape& i) { return Shape{first + i[0], i[1]}; });
    };
    if (!update)
      return add(ops::dynamic_slice(tensors[x], index, {0}, {size}),
                 [=](const Plains& all) { return Plain::of(rows(all).values()); });
    ops::dynamic_update_(tensors[x], index, tensors[y], {0}, {size});
    steps_.emplace_back([=](const Plains& all) { rows(all).set(all[y]); });
  }

  /// A body that replaces its first input, and changes its second by reference. It is used twice.
  void add_subgraph(size_t x) {
    const size_t y = any();
    inplace::MutableGraph& body = ir_.create_graph("body");
    const auto inner = std::make_shared<Maker>(
        ir_, body, random_,
        inplace::MutableTensors{body.input(tensors[x].type()),
                                body.input(tensors[y].type(), "", inplace::Passing::by_reference)},
        depth_ + 1, chips_);
    const size_t output = inner->shaped(tensors[x].shape());
    body.output(inner->tensors[output]);
    for (int use = 0; use < 2; ++use) {
      const int64_t kind = random_.between(0, 2);
      const int64_t count = kind == 0 ? 1 : random_.between(0, 3);
      const size_t chooser = shaped({1, 1});
      const inplace::Operand passes =
          kind == 2 ? inplace::Operand(ops::cast(tensors[chooser], DataType::int32) - 4) : static_cast<double>(count);
      const inplace::MutableTensors given = {tensors[x], tensors[y]};
      const bool changes = !body.complete().empty();
      add((kind == 0 ? ops::call(graph_, body, given) : ops::repeat(graph_, body, passes, given))[0],
          [=](const Plains& all) {
            Plains state = {Plain::of(all[x].values()), Plain::of(all[y].values())};
            for (auto left = kind == 2 ? static_cast<int64_t>(all[chooser][{0, 0}]) - 4 : count; left > 0; --left) {
              state[0] = Plain::of(inner->run(state)[output].values());
            }
            if (changes) all[y].set(state[1]);
            return state[0];
          });
    }
  }

  void add_operation() {
    const size_t x = any();
    const int64_t kind = random_.between(0, depth_ < 2 ? 10 : 9);
    if (kind <= 3) return add_view(x, kind > 0);
    if (kind <= 6) return add_arithmetic(x, kind > 4);
    if (kind == 7) return add_product(x);
    if (kind <= 9) return add_dynamic(x, kind == 9);
    add_subgraph(x);
  }

  inplace::Ir& ir_;
  inplace::MutableGraph& graph_;
  Random& random_;
  int depth_;
  int64_t chips_;
  std::vector<std::function<void(Plains&)>> steps_;
};

/// All on, all off, and each off alone, in turn.
CompileOptions options_for(uint32_t seed) {
  constexpr std::array flags = {&Optimisations::outline_calls,     &Optimisations::simplify,
                                &Optimisations::fold_constants,    &Optimisations::pipeline_loops,
                                &Optimisations::overlap_transfers, &Optimisations::fuse_elementwise,
                                &Optimisations::merge_exchanges};
  CompileOptions options;
  const size_t choice = seed % (flags.size() + 1);
  for (size_t i = 0; i < flags.size(); ++i) options.optimisations.*flags[i] = choice != i && choice != flags.size();
  return options;
}

/// With `stages`, the compiler places the operations on the chips in place of the graph.
void check_seed(uint32_t seed, const Machine& machine, int64_t chips, uint32_t tensor_parallel, bool stages) {
  SCOPED_TRACE(seed);
  Random random(seed);
  const auto matrix = [&] {
    return random.tensor({DataType::float32, {random.between(1, 60), random.between(1, 70)}}, 0, 6);
  };
  const HostTensors inputs = {matrix(), matrix(), matrix()};
  inplace::Ir ir;
  inplace::MutableGraph& graph = ir.main_graph();
  std::optional<Maker> maker;
  {
    const Directed merged = graph.merge_exchange();
    const Directed moved = graph.io_tiles();
    maker.emplace(
        ir, graph, random,
        inplace::MutableTensors{ops::host_load(graph, ir.h2d_stream("0", inputs[0].type())),
                                ops::variable(graph, inputs[1], "kept"), ops::constant(graph, inputs[2], "weight") + 0},
        0, chips);
    int count = 0;
    for (const inplace::MutableTensor& tensor : maker->tensors)
      ops::host_store(ir.d2h_stream(std::to_string(count++), tensor.type()), tensor);
  }
  for (CompileOptions options : {CompileOptions{}, options_for(seed)}) {
    options.io_tiles = machine.chip.tiles > 1 && seed % 3 == 0 ? 5 : 0;
    Machine sized = machine;
    sized.chips = chips * tensor_parallel;
    options.tensor_parallel = tensor_parallel;
    if (stages) options.shard_over = chips;
    const auto executable = std::make_shared<Executable>(ir.compile(sized, options));
    ModelSession session(executable, device_for(sized));
    std::vector<RunCounters> counters;
    const Plain kept = Plain::of(inputs[1]);
    for (int run = 0; run < 2; ++run) {
      const ModelSession::Result result = session.run(numbered({inputs[0]}));
      const HostTensors& found = result.outputs;
      counters.push_back(result.counters);
      const Plains expected = maker->run({Plain::of(inputs[0]), kept, Plain::of(inputs[2])});
      for (size_t i = 0; i < found.size(); ++i)
        ASSERT_TRUE(matches(found[i], expected[i].values())) << "tensor " << i << " of run " << run;
    }
    ModelSession timed(executable, device_for(sized), RunMode::timing_only);
    for (const RunCounters& full : counters)
      ASSERT_EQ(figures_of(timed.run(numbered({inputs[0]})).counters), figures_of(full));
  }
}

void check_seeds(uint32_t first, uint32_t count, const Machine& machine, int64_t chips = 1,
                 uint32_t tensor_parallel = 1, bool stages = false) {
  for (uint32_t seed = first; seed < first + count; ++seed) check_seed(seed, machine, chips, tensor_parallel, stages);
}

TEST(RandomGraphs, OnOneTile) { check_seeds(0, 16, machine_named("small", {"chip.tiles=1", "tile.memory=2 MiB"})); }
TEST(RandomGraphs, OnSixteenTiles) { check_seeds(100, 24, load_machine("small")); }
TEST(RandomGraphs, OnThreeChips) { check_seeds(200, 24, load_machine("small"), 3); }
TEST(RandomGraphs, InThreeStages) { check_seeds(400, 6, load_machine("small"), 3, 1, true); }
TEST(RandomGraphs, WithTensorsOverFourChips) { check_seeds(500, 6, load_machine("small"), 1, 4); }
TEST(RandomGraphsLong, OnAWholeChip) { check_seeds(300, 16, load_machine("mk2")); }

}  // namespace

}  // namespace ipusim::test
