// Arbitrary bytes as a program, with arbitrary DMA lists, stream rings and remote buffers.
// The program also runs on two bare tiles, of which one translates it, and those must agree.

#include "cosim/tlm_bus.hpp"
#include "driver/driver.hpp"
#include "spec/host_memory.hpp"
#include "spec/isa/exchange.hpp"
#include "spec/isa/matrix.hpp"
#include "tests/fuzz/small_device.hpp"
#include "tests/support/random_code.hpp"
#include "tests/support/twin_tiles.hpp"

namespace ipusim::fuzz {
namespace {

using driver::Status;
using isa::memory_base;

constexpr Cycles cycle_limit{60'000};
constexpr uint32_t memory_end = memory_base + tile_bytes;
/// No whole number of pages, so that the byte after it exists.
constexpr size_t buffer_bytes = 1000;

/// How an input starts. The rest is loaded into every tile, and run from its start.
/// A host address counts from the start of the one buffer that is meant for data.
struct Plan {
  struct Ring {
    uint64_t address, item_bytes;
    uint8_t slots, buffering, host_count, device_count;
    uint32_t unused;
  };

  uint8_t chips, tiles, tracing, transfers_before, transfers_after, streams, remote_buffers, drains;
  std::array<DmaDescriptor, 2> transfers;
  std::array<Ring, 2> rings;
  RemoteExtent remote;
};

struct Tables {
  std::array<StreamRing, size_t{2} * chip_count> rings;
  std::array<DmaDescriptor, 2> transfers;
  RemoteExtent remote;
};

class Bench {
 public:
  Bench() {
    require(driver_.attach() == Status::ok && bus_.map(buffer_bytes, data_) == Status::ok &&
                bus_.map(sizeof(Tables), tables_) == Status::ok,
            "the device starts");
  }

  void run(const Plan& plan, std::string_view image) {
    const uint32_t chips = 1 + plan.chips % chip_count;
    const uint32_t tiles = 1 + plan.tiles % (tile_count - 1);
    load(plan, image.substr(0, tile_bytes));
    if (transfer(0, plan.transfers_before % 3)) {
      guards_.allow_only(chips, tiles);
      check(driver_.start({chips, tiles, TileAddress{memory_base}, {.limit = cycle_limit}}));
      // The host's part in host syncs and streams, for a few turns.
      for (int turn = 0; turn < 3; ++turn) {
        while (sim::advance_simulation()) continue;
        answer(plan.drains % 2 != 0);
      }
      guards_.allow_only(chip_count, tile_count);
      report();
    }
    check(driver_.stop());
    transfer(1, plan.transfers_after % 2);
    guards_.check_slack();
  }

 private:
  static void check(Status status) { require(status == Status::ok, "the device answers its driver"); }

  Tables& tables() { return *reinterpret_cast<Tables*>(tables_.bytes.data()); }

  void load(const Plan& plan, std::string_view image) {
    check(driver_.reset());
    check(bus_.write(pci::Region::registers, reg::control.offset, std::as_bytes(std::span(&reg::control_discard, 1))));
    guards_.fill_slack(std::byte{0xa5});
    for (uint32_t index = 0; index < chip_count * tile_count; ++index) {
      const auto memory = ipu_.chip(ChipId{index / tile_count}).core(TileId{index % tile_count}).memory().bytes();
      image.copy(reinterpret_cast<char*>(memory.data()), image.size());
    }
    std::fill_n(data_.bytes.data(), buffer_bytes, std::byte{1});
    tables() = {{}, plan.transfers, plan.remote};
    for (DmaDescriptor& transfer : tables().transfers) transfer.host_address += data_.address;
    for (size_t index = 0; index < tables().rings.size(); ++index) {
      const Plan::Ring& ring = plan.rings[index % plan.rings.size()];
      tables().rings[index] = {data_.address + ring.address,
                               ring.item_bytes,
                               ring.slots,
                               ring.buffering,
                               ring.host_count,
                               ring.device_count};
    }
    check(driver_.set_tracing(plan.tracing % 2 != 0));
    check(driver_.set_streams(tables_.address + offsetof(Tables, rings), plan.streams));
    check(driver_.set_remote_buffers(tables_.address + offsetof(Tables, remote), plan.remote_buffers));
  }

  bool transfer(size_t first, uint32_t count) {
    const uint64_t list = tables_.address + offsetof(Tables, transfers) + first * sizeof(DmaDescriptor);
    return driver_.transfer(list, count, Cycles{1'000'000'000}) == Status::ok;
  }

  void answer(bool drains) {
    DeviceState state{};
    check(driver_.state(state));
    if (state == DeviceState::at_host_sync) check(driver_.release({1, cycle_limit}));
    if (state != DeviceState::running) return;
    if (drains) {
      check(driver_.drain());
      return check(driver_.give_up());
    }
    for (StreamRing& ring : tables().rings) ++ring.host_count;
    check(driver_.ring_doorbell());
  }

  void report() {
    Fault fault;
    RunCounters counters;
    check(driver_.fault(fault));
    check(driver_.counters(counters));
    if (fault.cause != FaultCause::none) note(fmt::format("{} at {:#x}", describe(fault.cause).name, fault.pc.value));
  }

  sim::Ipu ipu_{"ipu", small_machine()};
  cosim::TlmBus bus_{"bus", ipu_};
  driver::Driver driver_{bus_};
  TileGuards guards_{ipu_};
  driver::DmaBuffer data_;
  driver::DmaBuffer tables_;
};

void run(const std::string& input) {
  // SystemC elaborates once in a process.
  static auto* bench = new Bench;
  static const Machine machine = small_machine();
  static test::TwinTiles twins(machine, tile_bytes, sim::Translate::always);
  if (input.size() < sizeof(Plan)) return;
  const std::string_view image = std::string_view(input).substr(sizeof(Plan));
  bench->run(value_at<Plan>(input), image);
  std::array<int64_t, 48> budgets{};
  for (size_t i = 0; i < budgets.size(); ++i) budgets[i] = 1 + i % 2 * i * 5;
  const std::string difference = twins.difference(image, budgets);
  require(difference.empty(), difference);
}

// Seeds keep their operands against the end of the memory, so that small changes step over it.

constexpr uint32_t code_bytes = 96;
constexpr uint32_t data_address = memory_base + code_bytes;

constexpr Plan usual_plan{
    .chips = 1,
    .tiles = 1,
    .transfers_before = 1,
    .transfers_after = 1,
    .streams = 2,
    .remote_buffers = 1,
    .transfers = {{{0, memory_end - buffer_bytes, buffer_bytes, DmaKind::to_tiles, 0, 0, tile_count},
                   {buffer_bytes - 8, memory_end - 8, 8, DmaKind::from_tile, 1, tile_count - 1, 1}}},
    .rings = {{{buffer_bytes - 64, 32, 2, 1, 1, 0}, {buffer_bytes - 32, 32, 1, 0, 0, 0}}},
    .remote = {(1 << 20) - 64, 16, 4}};

std::string seed_of(Code code, const std::string& data = "", const Plan& plan = usual_plan) {
  code.call(isa::SystemCall::exit).bytes.resize(code_bytes);
  return raw(plan) + code.bytes + data;
}

void add_unit_seeds(std::vector<std::string>& seeds) {
  const auto add = [&](isa::Unit unit, const auto& operation, uint32_t traps) {
    constexpr uint32_t write_traps = static_cast<uint32_t>(isa::Csr::float_traps) << 20 | 5 << 15 | 0x1073;
    seeds.push_back(
        seed_of(Code().set(5, traps).word(write_traps).operands(data_address, 0, ~0U).issue(isa::unit_opcode, unit),
                raw(operation)));
  };
  for (uint8_t op = 0; op < isa::vector_op_count; ++op) {
    const auto& traits = isa::vector_op_traits[op];
    const uint8_t forms = traits.reduces ? 3 : 1;
    for (uint8_t form = 0; form < forms; ++form) {
      const auto type = static_cast<isa::ElementType>(traits.float_sources() ? op % 2 : 2 + op % 4);
      const isa::VectorOperand last{memory_end - 3 * 19 * isa::size_of(type), 19, 1, type};
      const isa::VectorOperand first{memory_base + 0x1000, 19, 1, type};
      const isa::VectorOperand source = op % 3 == 0 ? first : last;
      add(isa::Unit::vector,
          isa::VectorOperation{isa::VectorOp{op},
                               isa::VectorForm{form},
                               {},
                               0,
                               3,
                               19,
                               op % 3 == 0 ? last : first,
                               {source, source, source}},
          op % 5 == 0 ? isa::all_float_exceptions : 0);
    }
  }
  for (uint8_t turn = 0; turn < 9; ++turn) {
    const isa::MatrixPrecision precision{static_cast<uint8_t>(turn / 3)};
    const auto place = [&](int operand, uint32_t elements) {
      const uint32_t size = operand == 2 ? isa::sum_size(precision) : isa::operand_size(precision);
      return operand == turn % 3 ? memory_end - elements * size : memory_base + 0x1000 * (operand + 1);
    };
    add(isa::Unit::matrix,
        isa::MatrixOperation{
            precision, 1, {}, 0, place(0, 4 * 6), place(1, 6 * 19), place(2, 4 * 19), 4, 19, 2, 6, 12, 2, 3, 3},
        turn % 2 == 0 ? isa::all_float_exceptions : 0);
    // Two groups of two planes, whose depth is two segments of two taps. A has 30 elements in each group.
    struct Extended : isa::MatrixOperation, isa::MatrixExtension {};
    const uint8_t method = turn % 2 == 0 ? isa::MatrixMethod::few_channels : isa::MatrixMethod::blocked;
    add(isa::Unit::matrix,
        Extended{{precision,
                  1,
                  {},
                  method,
                  place(0, 2 * 30),
                  place(1, 2 * 12 * 5),
                  place(2, 2 * 4 * 5),
                  4,
                  5,
                  2,
                  3,
                  0,
                  2,
                  3,
                  9},
                 {.plane_rows = 2, .plane_stride = 12, .taps = 2, .tap_stride = 3, .groups = 2, .group_stride = 30}},
        turn % 4 == 0 ? isa::all_float_exceptions : 0);
  }
}

void add_exchange_seeds(std::vector<std::string>& seeds) {
  using enum isa::DescriptorKind;
  constexpr isa::Pattern plain{memory_end - 32, 32};
  constexpr isa::Pattern nested{memory_end - 52, 4, 3, {{2, 8}, {2, -16}, {2, 40}}};
  constexpr isa::Pattern rows{memory_end - 32, 16, 1, {{2, 16}}};
  constexpr uint32_t zeros = memory_base + 0x1000;
  const auto encoded = [](std::initializer_list<isa::Descriptor> list) {
    std::string bytes;
    for (const isa::Descriptor& descriptor : list) {
      std::array<uint32_t, isa::max_descriptor_words> words{};
      const uint32_t* end = isa::encode(descriptor, words.data());
      bytes += raw(words).substr(0, 4 * (end - words.data()));
    }
    return bytes;
  };
  for (const std::string& list : {encoded({{send, 0, 0, plain}, {receive, 1, 0, nested}}),
                                  encoded({{send, 0, 0, nested}, {receive, 0, 0, plain}}),
                                  encoded({{stream_read, 0, 0, nested, 0, true}, {stream_write, 1, 0, plain}}),
                                  encoded({{remote_write, 0, zeros, rows}, {remote_read, 0, zeros, rows}})}) {
    Code code = Code().operands(data_address, list.size(), 0);
    for (int pass = 0; pass < 2; ++pass)
      seeds.push_back(seed_of(code.issue(isa::control_opcode, isa::Control::exchange), list));
  }
  // Each chip has a list of its own: x5 += 32 * chip.
  constexpr uint32_t read_chip = static_cast<uint32_t>(isa::Csr::chip) << 20 | 0x2473;
  Plan one_tile = usual_plan;
  one_tile.tiles = 0;
  for (const uint32_t tile : {0U, isa::every_tile}) {
    Code code = Code().operands(data_address, 32, 0).word(read_chip).word(0x00541413).word(0x008282b3);
    seeds.push_back(seed_of(code.issue(isa::control_opcode, isa::Control::exchange, isa::Zone::system),
                            encoded({{link_send, 1 << 16 | tile, 7, plain},
                                     {link_receive, 1 << 16, 7, plain},
                                     {link_send, tile, 7, plain},
                                     {link_receive, 0, 7, plain}}),
                            one_tile));
  }
  // Both chips run the same list.
  for (const std::string& list : {encoded({{link_broadcast, 1, 7, plain}, {link_receive, 1 << 16, 7, plain}}),
                                  encoded({{link_scatter, 1 << 16, 7, plain}, {link_gather, 0, 7, plain}})}) {
    Code code = Code().operands(data_address, list.size(), 0);
    seeds.push_back(
        seed_of(code.issue(isa::control_opcode, isa::Control::exchange, isa::Zone::system), list, one_tile));
  }
}

std::vector<std::string> seeds() {
  using isa::Control;
  std::vector<std::string> seeds;
  add_unit_seeds(seeds);
  add_exchange_seeds(seeds);
  for (uint32_t seed = 0; seed < 100; ++seed)
    seeds.push_back(raw(usual_plan) + test::RandomCode(seed, 40 + seed, tile_bytes).image());
  const Code worker = Code().word(0x13).issue(isa::control_opcode, Control::exit);
  const Code launch = Code().operands(data_address, 0, 6).issue(isa::control_opcode, Control::start);
  for (const isa::Zone zone : {isa::Zone::chip, isa::Zone::system, isa::Zone::host})
    seeds.push_back(seed_of(Code(launch).issue(isa::control_opcode, Control::sync, zone), worker.bytes));
  seeds.push_back(seed_of(Code().set(5, 2).issue(isa::control_opcode, Control::skip)));
  // sw, lw, flw, fsh and sb at the top of the stack, and fence.i.
  seeds.push_back(seed_of(
      Code().word(0xfe512e23).word(0xffc12283).word(0xffc12087).word(0xfe111f27).word(0xfe510fa3).word(0x100f)));
  for (const DmaKind kind : {DmaKind::from_console, DmaKind::to_remote, DmaKind::from_remote, DmaKind::discard_remote,
                             DmaKind::from_trace}) {
    Plan plan = usual_plan;
    plan.tracing = 1;
    const uint64_t bytes = kind == DmaKind::discard_remote ? remote_alignment : sizeof(TraceRecord);
    plan.transfers[0].kind = DmaKind::to_remote;
    plan.transfers[0].device_address = 0;
    plan.transfers[1] = {buffer_bytes - bytes, 0, bytes, kind, 0, 0, 1};
    seeds.push_back(seed_of(Code(launch).set(10, 1).set(11, memory_end - 32).set(12, 32).call(isa::SystemCall::write),
                            worker.bytes, plan));
  }
  return seeds;
}

/// Also writes addresses near the memory's ends, and instructions with a real opcode.
void mutate(std::string& input, Random& random) {
  constexpr std::array<uint32_t, 19> opcodes = {0x03, 0x07, 0x0b, 0x13, 0x17, 0x23, 0x27, 0x2b, 0x33, 0x37,
                                                0x43, 0x47, 0x4b, 0x4f, 0x53, 0x63, 0x67, 0x6f, 0x73};
  const size_t choice = random() % 4;
  if (choice < 2 || input.size() < sizeof(Plan) + code_bytes) return mutate_numbers(input, random);
  if (choice == 2) {
    const uint32_t address = (random() % 4 == 0 ? memory_base : memory_end) + 8 - random() % 256;
    input.replace(random() % (input.size() / 4) * 4, 4, raw(address));
    return;
  }
  // The low registers hold the seeds' addresses.
  const uint32_t operands = (random() << 7 ^ random() << 20) & (random() % 2 == 0 ? ~0U : 0xfe73f380);
  const size_t reach = std::min<size_t>(input.size() - sizeof(Plan), random() % 2 == 0 ? code_bytes : 512);
  input.replace(sizeof(Plan) + random() % (reach / 4) * 4, 4, raw(operands | opcodes[random() % opcodes.size()]));
}

}  // namespace

const Target target{run, seeds, mutate};

}  // namespace ipusim::fuzz
