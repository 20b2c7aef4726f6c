// Injected faults, as a program that uses the runtime meets them.

#include <algorithm>
#include <numeric>

#include "compiler/ops/collectives.hpp"
#include "compiler/ops/control_flow.hpp"
#include "runtime/device/board.hpp"
#include "runtime/device/management_client.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

using Kind = InjectedFault::Kind;
using Event = InjectedFault::Event;

constexpr uint32_t replicas = 4;
constexpr int32_t steps = 5;
constexpr size_t width = 200;
using Item = std::array<int32_t, width>;

/// Each step adds the sum of the replicas' items, times a weight, to a total, and sends that out.
std::shared_ptr<const Executable> streaming_job(const Machine& machine) {
  const TensorType type{DataType::int32, {width}};
  Graph graph(replicas);
  graph.program("main", [&] {
    const auto in = graph.stream({"in", type});
    const auto out = graph.stream({"out", type, true});
    const Tensor weight = graph.constant(HostTensor::filled(type, 3), "weight");
    const Variable runs = graph.variable("runs", HostTensor::filled({DataType::int32, {}}, 0));
    graph.assign(runs, graph.read(runs) + 1);
    repeat(graph, steps, {graph.filled(type, 0)}, [&](const Tensors& total) {
      const Tensor next = total[0] + replicated_all_reduce(graph.host_load(in)) * weight;
      graph.host_store(out, next);
      return Tensors{next};
    });
  });
  return std::make_shared<Executable>(compile(graph, machine));
}

class Faults : public testing::TestWithParam<int> {
 protected:
  Faults() { open(); }

  void open() {
    engine.reset();
    device = Device::open(machine, 1);
    engine.emplace(executable, device);
    engine->load();
  }

  /// Every item that arrives must be right, also in a run that fails.
  RunCounters run() {
    std::array<int32_t, replicas> received{};
    for (uint32_t replica = 0; replica < replicas; ++replica) {
      engine->connect("in", replica, callback_source([replica, step = 0](std::span<std::byte> bytes) mutable {
                        auto* item = reinterpret_cast<int32_t*>(bytes.data());
                        std::iota(item, item + width, 10 * replica + ++step);
                        return true;
                      }));
      engine->connect("out", replica, callback_sink([&count = received[replica]](std::span<const std::byte> bytes) {
                        ++count;
                        Item expected{};
                        for (int32_t i = 0; i < std::ssize(expected); ++i)
                          expected[i] = 3 * (count * (60 + 4 * i) + 2 * count * (count + 1));
                        EXPECT_TRUE(std::ranges::equal(bytes, std::as_bytes(std::span(expected))));
                      }));
    }
    const RunCounters counters = engine->run();
    EXPECT_THAT(received, testing::Each(steps));
    return counters;
  }

  /// A run, and a look at the error counters. Returns the class of any error, after recovering as that says.
  std::string attempt() {
    try {
      run();
      Board(*device).errors({});
      return "";
    } catch (const RecoverableError& error) {
      device->recover(error.recovery_action());
      return std::string(name_of(error.recovery_action()));
    } catch (const UnrecoverableError& error) {
      EXPECT_THAT(error.what(), Says("removed"));
      open();
      return "unrecoverable";
    }
  }

  void inject(const std::string& yaml) { device->inject(parse_faults(yaml, "the test").at(0)); }
  int64_t runs() { return engine->read_tensor("runs").integer(0); }

  Machine machine = machine_named("small", {"chips=4"});
  std::shared_ptr<const Executable> executable = streaming_job(machine);
  std::shared_ptr<Device> device;
  std::optional<Engine> engine;
};

std::string class_of(const InjectedFault& fault, const Machine& machine) {
  switch (fault.kind) {
    case Kind::bit_flip:
    case Kind::hung_tile:
    case Kind::dma_error: return "IPU_RESET";
    case Kind::link_errors: return fault.count > machine.link.max_retries ? "LINK_RESET" : "";
    case Kind::link_down: return "LINK_RESET";
    case Kind::mailbox_timeout: return "FULL_RESET";
    case Kind::surprise_removal: return "unrecoverable";
    default: return "";
  }
}

using FaultsLong = Faults;

TEST_P(FaultsLong, EachRunIsRightOrFailsWithItsClassAndRecovers) {
  const RunCounters clean = run();
  std::map<Kind, int> errors;
  const char* const wanted = std::getenv("IPUSIM_FAULT_SEEDS");
  const int seeds = wanted != nullptr ? std::stoi(wanted) : 250;
  for (int seed = seeds * GetParam(); seed < seeds * (GetParam() + 1); ++seed) {
    Random random(seed);
    InjectedFault fault{.kind = static_cast<Kind>(seed % static_cast<int>(Kind::any)), .seed = seed};
    fault.event = random.among({Event::sync, Event::sync, Event::sync, Event::stream, Event::interrupt, Event::run,
                                Event::dma, Event::mailbox, Event::now});
    if (fault.event == Event::sync) fault.within = clean.total().value;
    if (fault.event == Event::stream) fault.after = random.between(0, 2 * steps * replicas - 1);
    if (fault.kind == Kind::link_errors || fault.kind == Kind::lost_interrupt) fault.count = random.between(1, 12);
    // So that loading is part of the job.
    if (fault.event == Event::dma) device->recover(RecoveryAction::ipu_reset);
    SCOPED_TRACE(to_yaml(fault));

    device->inject(fault);
    std::string error = attempt();
    // What came too late for that run shows in the next.
    if (error.empty()) error = attempt();
    ASSERT_THAT(error, testing::AnyOf("", class_of(fault, machine)));
    errors[fault.kind] += error.empty() ? 0 : 1;
    // Not all links carry traffic, and one that is down would turn the next fault's IPU_RESET into a PARTITION_RESET.
    const bool missed = error.empty() && class_of(fault, machine) == "LINK_RESET";
    if (error.empty()) ManagementClient(device->management_name(), "it").disarm();
    if (missed) device->recover(RecoveryAction::link_reset);
    ASSERT_EQ(run(), clean);
  }
  for (const Kind kind : {Kind::bit_flip, Kind::hung_tile, Kind::link_down, Kind::dma_error, Kind::mailbox_timeout,
                          Kind::surprise_removal})
    EXPECT_GT(errors[kind], 15) << name_of(kind);
  EXPECT_GT(errors[Kind::link_errors], 0);
}

INSTANTIATE_TEST_SUITE_P(Seeds, FaultsLong, testing::Range(0, 4));

TEST_F(Faults, AnErrorNamesItsPlaceAndStaysUntilTheRecovery) {
  inject("{kind: bit_flip, cycle: 1000, chip: 2, tile: 0, address: 0x20001}");
  for (int i = 0; i < 2; ++i)
    EXPECT_THAT(error_of<RecoverableError>([&] { run(); }), Says("tile 2:0", "parity", "0x20001", "IPU_RESET"));
  device->recover(RecoveryAction::ipu_reset);
  run();
  const Board::Errors counts = Board(*device).errors(ChipId{2});
  EXPECT_EQ(std::pair(counts.parity_errors, counts.hung_tiles), std::pair(2UL, 0UL));
}

TEST_F(Faults, ALinkResetKeepsVariablesAndAChipResetPutsThemBack) {
  engine->write_tensor("runs", HostTensor::filled({DataType::int32, {}}, 10));
  run();
  device->recover(RecoveryAction::link_reset);
  run();
  EXPECT_EQ(runs(), 12);
  device->recover(RecoveryAction::ipu_reset);
  run();
  EXPECT_EQ(runs(), 11);
}

TEST_F(Faults, TwoAtOnceNeedAPartitionReset) {
  inject("{kind: link_down, event: now}");
  inject("{kind: hung_tile}");
  EXPECT_EQ(attempt(), "PARTITION_RESET");
  EXPECT_EQ(attempt(), "");
}

TEST_F(Faults, RetriesCostCyclesAndAreCounted) {
  const Cycles clean = run().total();
  inject("{kind: link_errors, chip: 0, peer: 1, count: 8}");
  EXPECT_GT(run().total(), clean);
  EXPECT_EQ(Board(*device).link(0).retries, 8);
}

TEST_F(Faults, ComeAtTheRunAndCycleThatTheyName) {
  const int64_t cycles = run().total().value;
  inject(fmt::format("{{kind: bit_flip, cycle: {}}}", cycles + 1));
  inject(fmt::format("{{kind: bit_flip, cycle: {}, after: 2}}", cycles));
  EXPECT_EQ(attempt() + attempt(), "");
  EXPECT_EQ(attempt(), "IPU_RESET");
  EXPECT_EQ(attempt(), "");
}

TEST_F(Faults, ASeedGivesTheSameFaultsEachTime) {
  const auto history = [&](int seed) {
    machine.setup.faults =
        parse_faults(fmt::format("{{kind: bit_flip, within: 9000, one_in: 2, seed: {}}}", seed), "the test");
    open();
    std::string text;
    for (int i = 0; i < 8; ++i) {
      try {
        run();
      } catch (const RecoverableError& error) {
        text += fmt::format("{}: {}\n", i, error.what());
        device->recover(error.recovery_action());
      }
    }
    return text;
  };
  const std::string first = history(1);
  EXPECT_THAT(first, Says("parity"));
  EXPECT_EQ(history(1), first);
  EXPECT_NE(history(2), first);
}

TEST_F(Faults, AMemoryTestSavesVariablesAndFindsEachStuckBit) {
  run();
  inject("{kind: stuck_bit, event: now, chip: 1, tile: 14, address: 0x90002, bit: 0}");
  inject("{kind: stuck_bit, event: now, chip: 1, tile: 15, address: 0x90002, bit: 1}");
  const auto cells = Board(*device).test_memory(ChipId{1});
  ASSERT_EQ(cells.size(), 2);
  EXPECT_EQ(std::pair(cells[1].tile.value, cells[1].address.value), std::pair(15U, 0x90002U));
  EXPECT_EQ(runs(), 1);
}

}  // namespace

}  // namespace ipusim::test
