// Uses the C++ names that this release's manual offers, through its include paths. Each header comes just before the
// code that needs it, so that a later one cannot make up for what it has lost. The functions are compiled and linked,
// and only the one that compiles a codelet runs.

#include "spec/error.hpp"

using namespace ipusim;

RecoveryAction errors(void (*run)()) {
  try {
    run();
  } catch (const RecoverableError& error) {
    return error.recovery_action();
  } catch (const InputError&) {
  } catch (const ApplicationError&) {
  } catch (const UnrecoverableError&) {
  } catch (const Error&) {
  }
  return RecoveryAction::full_reset;
}

#include "runtime/job.hpp"

uint32_t rank() { return Job::launched()->rank(); }

#include "runtime/board.hpp"

void devices(const Machine& machine, Job& job) {
  const std::shared_ptr<Device> device = Device::open(machine);
  Device::connect("any");
  Device::open_share(machine, 2, job);
  device->inject(InjectedFault{.kind = InjectedFault::Kind::hung_tile, .cycle = 1000});
  device->recover(RecoveryAction::ipu_reset);
  Board board(*device);
  board.identity();
  board.errors(ChipId{0});
  board.link(0);
  board.test_memory(ChipId{0});
  board.test_link(0, 1);
}

#include "runtime/engine.hpp"

struct Source : StreamSource {
  bool prefetch(std::span<std::byte>) override { return false; }
  bool fetch(std::span<std::byte>, const std::stop_token&) override { return false; }
  void complete() override {}
  void invalidate() override {}
};
struct Retaining : RetainingSource {
  bool produce(std::span<std::byte>, const std::stop_token*) override { return false; }
};
struct Sink : StreamSink {
  void put(std::span<const std::byte>, const std::stop_token&) override {}
};

void engines(const Machine& machine, std::span<std::byte> buffer) {
  const auto executable = std::make_shared<Executable>(load_executable("in.ipux"));
  save_executable(*executable, "out.ipux");
  [[maybe_unused]] const Blob& elf = executable->elf;
  Engine engine(executable, Device::open(machine));
  engine.connect("in", 0, ring_source(buffer));
  engine.connect("in", 0, callback_source([](std::span<std::byte>) { return true; }));
  engine.connect("in", 0, std::make_shared<Source>());
  engine.connect("in", 0, std::make_shared<Retaining>());
  engine.connect("out", 0, ring_sink(buffer));
  engine.connect("out", 0, callback_sink([](std::span<const std::byte>) {}));
  engine.connect("out", 0, std::make_shared<Sink>());
  engine.set_random_seed(1);
  const RunOptions options{.limit = Cycles{1000},
                           .stall_timeout = std::chrono::seconds(1),
                           .grace = std::chrono::seconds(1),
                           .progress = [](const RunCounters&) {},
                           .output = [](ChipId, TileId, std::string_view) {}};
  try {
    [[maybe_unused]] const RunCounters counters = engine.run("main", options);
    engine.run_async().get();
  } catch (const Cancelled&) {
  }
  if (engine.stall() && engine.is_here(0)) engine.cancel();
  engine.write_tensor("x", engine.read_tensor("x"));
  engine.write_remote("table", 0, engine.read_remote("table", 0));
}

#include "runtime/model_session.hpp"
#include "runtime/profile/profiler.hpp"

Profile profiles(ModelSession& session, const Machine& machine) {
  Profiler profiler(session.engine().executable(), machine);
  const auto add = [&](ChipId chip, std::span<const TraceRecord> records) { profiler.add(chip, records); };
  return profiler.finish(session.run({}, {.trace = add}).counters);
}

#include "compiler/graph/graph.hpp"

namespace offered {
using compiler::Graph, compiler::RemoteBuffer, compiler::Stream, compiler::Tensor, compiler::Tensors,
    compiler::Variable;
}

#include "compiler/graph/views.hpp"

namespace offered {
using compiler::checked_axis, compiler::checked_axes, compiler::broadcast_shapes, compiler::strided, compiler::reshape,
    compiler::flatten, compiler::transpose, compiler::move_axis, compiler::broadcast_to, compiler::unsqueeze,
    compiler::squeeze, compiler::slice, compiler::replace_slice, compiler::concat, compiler::pad, compiler::spread_out,
    compiler::windows, compiler::window_positions;
}

#include "compiler/graph/math.hpp"

namespace offered {
using compiler::Operand, compiler::apply, compiler::cast, compiler::minimum, compiler::maximum, compiler::equal,
    compiler::not_equal, compiler::less, compiler::less_equal, compiler::logical_and, compiler::logical_not,
    compiler::select, compiler::multiply_add, compiler::square_root, compiler::exponential, compiler::logarithm,
    compiler::clamp, compiler::absolute, compiler::in_single_precision, compiler::detach, compiler::with_slope,
    compiler::with_slopes, compiler::reduce, compiler::mean, compiler::lowest_value, compiler::highest_value,
    compiler::positions;
}

#include "compiler/graph/axes.hpp"

namespace offered {
using compiler::extent_of, compiler::flipped, compiler::item_of, compiler::stacked, compiler::stretched,
    compiler::lined_up, compiler::zero_padded;
}

#include "compiler/graph/products.hpp"

namespace offered {
using compiler::matmul, compiler::contract, compiler::WindowGeometry, compiler::pad_space, compiler::convolution,
    compiler::transposed_convolution;
}

#include "compiler/graph/functions.hpp"

namespace offered {
using compiler::error_function, compiler::sigmoid, compiler::softplus, compiler::gelu, compiler::sign, compiler::sine,
    compiler::cosine, compiler::power, compiler::truncated_remainder, compiler::softmax, compiler::log_softmax,
    compiler::Standardized, compiler::standardize, compiler::arg_extreme, compiler::cumulative_sum;
}

#include "compiler/graph/trigonometry.hpp"

namespace offered {
using compiler::arc_tangent, compiler::arc_sine, compiler::arc_cosine, compiler::area_sine, compiler::area_cosine,
    compiler::area_tangent, compiler::log_one_plus;
}

#include "compiler/graph/indexing.hpp"

namespace offered {
using compiler::gather, compiler::gather_elements, compiler::gather_points, compiler::scatter,
    compiler::scatter_elements, compiler::scatter_points, compiler::dynamic_slice, compiler::dynamic_update;
}

#include "compiler/graph/pooling.hpp"

namespace offered {
using compiler::numbered;
}

#include "compiler/graph/sorting.hpp"

namespace offered {
using compiler::Ranked, compiler::top_k;
}

#include "compiler/graph/resampling.hpp"

namespace offered {
using compiler::Filter, compiler::resample, compiler::sample_terms;
}

#include "compiler/graph/einsum.hpp"

namespace offered {
using compiler::einsum;
}

#include "compiler/graph/determinant.hpp"

namespace offered {
using compiler::determinant;
}

#include "compiler/graph/byte_products.hpp"

namespace offered {
using compiler::byte_matmul, compiler::byte_convolution;
}

#include "compiler/graph/calls.hpp"

namespace offered {
using compiler::define_function, compiler::call, compiler::begin_call, compiler::result_of;
}

#include "compiler/graph/control_flow.hpp"

namespace graphs {
using namespace compiler;

void control_flow(Graph& graph, Tensor count) {
  const Variable x = graph.variable("x", HostTensor::filled({DataType::float32, {4}}, 1));
  graph.program("double", [&] { graph.assign(x, graph.read(x) * 2); });
  const auto body = [](const Tensors& values) { return values; };
  repeat(graph, 10, {}, body);
  repeat(count, {}, body);
  while_loop(
      graph, {count}, [](const Tensors& values) { return values[0]; }, body);
  conditional(
      count, [] { return Tensors{}; }, [] { return Tensors{}; });
  const Stream in = graph.stream({.name = "in", .type = {DataType::float16, {4}}, .broadcast = true, .depth = 2});
  const Stream out = graph.stream({.name = "out", .type = {DataType::float16, {4}}, .to_host = true});
  pipeline(graph, 32, [&] { graph.host_store(out, graph.host_load(in)); });
}
}  // namespace graphs

#include "compiler/graph/collectives.hpp"
#include "compiler/graph/placement.hpp"
#include "compiler/graph/random.hpp"
#include "compiler/graph/remote.hpp"

namespace graphs {
void collectives(Graph& graph, Tensor x) {
  using enum CollectiveOperator;
  const auto block = on_chip(graph, 1);
  for (const CollectiveOperator op : {add, mean, mul, min, max, logical_and, logical_or, square_add, local}) {
    replicated_all_reduce(x, op, CommGroup::all(), CollectiveAlgorithm::ring);
    replicated_reduce_scatter(x, op, CommGroup::consecutive(2), CollectiveAlgorithm::direct);
  }
  replicated_all_gather(replica_index(graph), CommGroup::orthogonal(2));
  replicated_broadcast(x, 0, CommGroup::strided(2, 2));
  replicated_all_to_all(x, CommGroup::none());
  replicated_permute(x, {{0, 1}});
}

void random_numbers(Graph& graph, const TensorType& type) {
  bernoulli(random_uniform(graph, type));
  dropout(random_normal(graph, type), 0.5);
}

void remote_buffers(Graph& graph, Tensor ids, const HostTensor& values) {
  const RemoteBuffer table = graph.remote_buffer("table", TensorType{DataType::float32, {64}}, 1'000'000);
  const Tensor rows = remote_load(table, ids);
  remote_store(rows * 0.5, ids, table);
  graph.remote_buffer_holding("held", values);
  remote_store(remote_load(rows));
}
}  // namespace graphs

#include "compiler/graph/feeds.hpp"

namespace graphs {
void feeds(Graph& graph, Engine& engine, const HostTensor& element) {
  InfeedQueue in(dataset_of({Feed<HostTensor>::tuple({element})}, false), "in", {.prefetch_depth = 0});
  OutfeedQueue out("out", {.replication_factor = 1, .mode = OutfeedMode::last, .bound = 4});
  enqueue(out, Feed<Tensor>::dict({{"x", dequeue(graph, in)[0]}}));
  repeat(graph, 5, {}, in, [](const Tensors& values) { return values; });
  in.connect(engine);
  out.connect(engine);
  in.initialize();
  out.dequeue();
}
}  // namespace graphs

#include "compiler/gradient/gradients.hpp"

namespace graphs {
Tensors derivatives(Tensor x) {
  const Tensor y = with_slope(
      distinct(x), [](Tensor t) { return t; }, [](Tensor t, Tensor) { return t; });
  return gradients(recomputation_checkpoint(y), {x}, {.recompute = true});
}
}  // namespace graphs

#include "compiler/training/trainer.hpp"

namespace graphs {
void training(Graph& graph, const std::vector<Variable>& weights) {
  const Optimizer own{{"state"}, [](Tensor weight, Tensor, Tensors&, Tensor) { return weight; }};
  const Trainer trainer(graph, weights, adam({.learning_rate = 1e-3}), {.accumulation = 8, .pipelined = true});
  trainer.step([](const Tensors& values) { return values[0]; });
  const Trainer other(graph, weights, {own, sgd(), optimizer_for({.kind = UpdateRule::Kind::lamb})},
                      {.average = false,
                       .recompute = true,
                       .remote_state = true,
                       .sharded_state = true,
                       .loss_scale = 8,
                       .max_gradient_norm = 1,
                       .on_gradient = [](size_t, Tensor) {}});
}
}  // namespace graphs

#include "compiler/compile.hpp"

Executable compiling(const compiler::Graph& graph, const Machine& machine) {
  compiler::CompileOptions options;
  options.observer = [](std::string_view, const std::string&) {};
  options.allow_independent_replicas = options.remote_weights = options.stochastic_rounding = true;
  options.optimisations = {.outline_calls = false,
                           .simplify = false,
                           .fold_constants = false,
                           .pipeline_loops = false,
                           .overlap_transfers = false,
                           .fuse_elementwise = false,
                           .merge_exchanges = false};
  options.shard_over = compiler::CompileOptions::fewest_chips;
  options.io_tiles = 2;
  options.float_traps = isa::all_float_exceptions;
  options.cache = "cache";
  return compile(graph, machine, options);
}

#include "compiler/ir/ops.hpp"

Executable in_place(const Machine& machine, const TensorType& type) {
  namespace ops = ir::ops;
  ir::Ir ir;
  ir::Graph& graph = ir.main_graph();
  graph.remove_op_created_hook(graph.register_op_created_hook([](const ir::Op&) {}));
  const ir::Tensor x = ir::ops::host_load(graph, ir.h2d_stream("x", {DataType::float32, {4}}));
  const ir::Tensor total = ir::ops::variable(graph, HostTensor::filled({DataType::float32, {2, 4}}, 0), "total");
  ir::ops::add_(ir::ops::slice_(total, 1), x * 2);
  ir::ops::host_store(ir.d2h_stream("y", total.type()), total);

  ir::Graph& step = ir.create_graph("step");
  step.output(step.input(type) * 2);
  ir::ops::add_(step.input(type, "calls", ir::Passing::by_reference), 1);
  const ir::Tensor y = ir::ops::repeat(graph, step, 10, {x, total})[0];
  ops::call(graph, step, {x});
  ops::while_loop(graph, step, step, {x});
  ops::conditional(x, step, step, {x}, {y});

  const auto chip = graph.ipu(1), merged = graph.merge_exchange(), ordered = graph.in_sequence(false);
  const auto transfers = graph.io_tiles();
  ops::init(graph, {4}, DataType::int32);
  ops::constant(graph, HostTensor::filled(type, 1));
  for (const auto op : {ops::add, ops::sub, ops::mul, ops::div, ops::equal, ops::less, ops::minimum, ops::maximum}) {
    op(x, 1, {});
  }
  for (const auto op : {ops::add_, ops::sub_, ops::mul_, ops::div_}) op(x, y, {});
  for (const auto op : {ops::logical_not, ops::relu, ops::gelu, ops::sigmoid, ops::tanh, ops::exp, ops::log, ops::sqrt,
                        ops::detach, ops::detach_, ops::io_tile_copy}) {
    op(x, {});
  }
  ops::mean(ops::sum(ops::softmax(ops::cast(ops::matmul(x, y), DataType::float16), 0), {0}), {0});
  ops::slice(ops::transpose_(ops::transpose(ops::reshape_(ops::reshape(x, {-1}), {-1}))), 0, 1);
  ops::split(ops::concat(ops::split(x, 2)), Shape{1, 3});
  ops::dynamic_update_(x, y, ops::dynamic_update(x, y, ops::dynamic_slice(x, y, {0}, {1}), {0}, {1}), {0}, {1});
  ops::tied_gather(ops::gather(x, y, 0, 0.5), y);
  ops::accumulate_mean_(ops::copy_var_update_(x, ops::increment_mod_(y, 1, 4)), y, 2);
  const ir::RemoteBufferHandle buffer = ir.remote_buffer("buffer", type, 4);
  ops::remote_store(ops::remote_load_(ops::remote_load(x, y, buffer)), y, buffer);
  ops::replicated_all_gather(ops::replicated_reduce_scatter(ops::replicated_all_reduce(ops::ipu_copy(x, 1))));
  ops::gradients(x + y - x / y, {x});
  ops::apply("first", {x}, [](const compiler::Tensors& values) { return values[0]; });
  return ir.compile(machine);
}

#include "compiler/tile_api/program.hpp"

Executable tile_programs(const Machine& machine, const HostTensor& initial) {
  tiles::Program program(machine);
  program.use_codelets({tiles::CodeletSource::read("scale.cpp")}, {.stack_bytes = 4096, .optimize = false});
  const tiles::Location first{ChipId{0}, TileId{0}}, second{ChipId{0}, TileId{1}};
  const tiles::Slice x = program.variable("x", initial, {{first, 8}, {second, 8}});
  const tiles::Slice flag = program.temporary(DataType::boolean, {{first, 1}});
  program.program("main", [&] {
    program.trap(isa::float_overflow);
    program.host_load("in", x);
    program.compute({{"Scale", first, {x.part(0, 8), 2.0F}}});
    program.copy({{x.part(0, 8), x.part(8, 8)}});
    program.repeat(2, [&] { program.sync(); });
    program.repeat_while(flag, [] {});
    program.run_if(flag, [&] { program.host_store("out", x); });
  });
  fmt::print("{}", program.listing());
  return program.compile();
}

#include "compiler/tile_api/graph_vertex.hpp"

compiler::TileCode codelet_with_every_header() {
  return compiler::compile_codelets({{"headers.codelet", R"(
#include "firmware/codelet.hpp"
#include "firmware/tile.hpp"
#include "spec/isa/exchange.hpp"
#include "spec/isa/extension.hpp"
#include "spec/isa/matrix.hpp"
#include "spec/isa/vector.hpp"
#include "spec/program_abi.hpp"

struct Scale {
  ipusim::tile::Span<float> values;
  float factor;

  void compute(ipusim::tile::Worker worker) const {
    for (uint32_t i = worker.index; i < values.size; i += worker.count) values[i] *= factor;
  }
};
IPUSIM_VERTEX(Scale)
)"}});
}

compiler::Tensors vertices_in_graphs(compiler::Tensor x, compiler::CompileOptions& options) {
  options.code = std::make_shared<compiler::TileCode>(codelet_with_every_header());
  return apply_vertex(*options.code, {.vertex = "Scale", .outputs = {x.type()}, .scalars = {2.0F}, .parts = 2}, {x});
}

#include "sim/rtl/transactions.hpp"

size_t requests(const rtl::SyncRequest& sync, const rtl::ExchangeRequest& exchange, const rtl::AmpRequest& amp) {
  const sim::SyncArrival& arrival = sync.arrivals.at(sync.starts_tiles);
  const rtl::Response response{.time = arrival.syncs_to_skip, .data = exchange.descriptor};
  return response.data.size() + exchange.message.size() + amp.a.size() + amp.b.size() + amp.c.size() + amp.rows +
         amp.columns + amp.depth + amp.weight_columns + amp.accumulate + (amp.precision == isa::MatrixPrecision::f32);
}

#include "sim/rtl/plugin.hpp"

template <typename Request>
struct Pins : rtl::Transactor<Request> {
  explicit Pins(rtl::Bench& bench) {
    bench.input("valid", 1);
    bench.output("ready", 1);
    bench.reset("clock", "reset", true);
    bench.settle();
    bench.tick();
    bench.progress("ready");
    bench.pause(bench.setting("sync.base_cycles"));
    if (bench.stall()) bench.fail("stalled");
  }
  rtl::Response transact(const Request&) override { return {}; }
};

rtl::Transactors rtl::transactors() {
  return {.sync = make_transactor<Pins<SyncRequest>>,
          .exchange = make_transactor<Pins<ExchangeRequest>>,
          .amp = make_transactor<Pins<AmpRequest>>};
}

#include "sim/ipu.hpp"

void platforms(const Machine& machine) {
  sim::Ipu ipu("ipu", machine,
               [](ChipId, TileId, sim::ExchangeFabric& fabric, sim::Tile& tile) { fabric.tiles.bind(tile.sram); });
  ipu.faults().arm(InjectedFault{});
  ipu.rtl().finish();
}

#include "cosim/platform_bus.hpp"
#include "cosim/tlm_bus.hpp"
#include "spec/machine/reader.hpp"

void buses() {
  sim::Ipu ipu("ipu", load_machine("small"));
  auto device = std::make_shared<Device>(std::make_shared<cosim::TlmBus>("bus", ipu), "mine");
  cosim::PlatformBus bus("platform", {.device = 0, .memory = 1 << 30, .memory_bytes = 1 << 20});
  bus.socket.bind(ipu.target);
  ipu.interrupt.bind(bus.interrupt);
}

int sc_main(int, char*[]) {
  codelet_with_every_header();
  return 0;
}
