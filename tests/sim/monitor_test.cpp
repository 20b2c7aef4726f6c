// The model in one process, with a monitor on each tile's socket.

#include <boost/endian/conversion.hpp>

#include <deque>

#include "compiler/ops/functions.hpp"
#include "compiler/ops/products.hpp"
#include "cosim/tlm_bus.hpp"
#include "sim/blocks/pattern.hpp"
#include "spec/program_abi.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

struct Traffic {
  int64_t read = 0;
  int64_t written = 0;
};

/// Counts the bytes that pass, and grants no DMI.
struct Monitor : sc_core::sc_module {
  tlm_utils::simple_target_socket<Monitor> in{"in"};
  tlm_utils::simple_initiator_socket<Monitor> out{"out"};
  Traffic& traffic;

  Monitor(const sc_core::sc_module_name& name, Traffic& total) : sc_module(name), traffic(total) {
    in.register_b_transport(this, &Monitor::pass);
  }

  void pass(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) {
    (payload.is_write() ? traffic.written : traffic.read) += payload.get_data_length();
    out->b_transport(payload, delay);
    payload.set_dmi_allowed(false);
  }
};

/// What the exchanges of a program without loops must read and write, going by its images.
Traffic traffic_of(const Executable& executable) {
  Traffic traffic;
  for (const Blob& image : executable.tile_images) {
    const auto* command = reinterpret_cast<const uint32_t*>(image.bytes().data() + sizeof(abi::ImageHeader)) + 1;
    for (auto kind = abi::Command::run; (kind = static_cast<abi::Command>(*command & 0xff)) != abi::Command::end;) {
      const uint32_t words = kind == abi::Command::skip ? 1 : *command >> 8;
      if (kind == abi::Command::exchange) {
        traffic.read += 4 * (words - 1);
        sim::for_each_descriptor({command + 1, words - 1}, [&](const isa::Descriptor& descriptor) {
          (isa::writes_tile(descriptor.kind) ? traffic.written : traffic.read) += descriptor.pattern.bytes();
        });
      }
      command += words;
    }
  }
  return traffic;
}

int64_t loaded_bytes(const Executable& executable) {
  int64_t bytes = 0;
  for (const Blob& image : executable.tile_images)
    bytes += std::ssize(image.bytes()) + std::ssize(executable.code.bytes());
  for (const StoredTensor& tensor : executable.tensors) {
    for (const Placement::Piece& piece : tensor.placement.pieces)
      bytes += element_count(piece.extents) * size_of(tensor.initial.type().type);
  }
  return bytes;
}

void check_monitored_run(const Machine& machine) {
  Random random(1);
  const HostTensors inputs = {random.fractions({61, 97})};
  const HostTensor weights = random.fractions({97, 131});
  const auto executable = compile_formula(machine, inputs, [&](const Tensors& x) -> Tensors {
    return {softmax(matmul(x[0], x[0].graph().constant(weights, "weights")), {0})};
  });
  const ModelSession::Result plain = ModelSession(executable, device_for(machine)).run(numbered(inputs));

  Traffic seen;
  std::deque<Monitor> monitors;
  sim::Ipu ipu("ipu", machine, [&](ChipId, TileId, sim::ExchangeFabric& fabric, sim::Tile& tile) {
    Monitor& monitor = monitors.emplace_back(sc_core::sc_gen_unique_name("monitor"), seen);
    fabric.tiles.bind(monitor.in);
    monitor.out.bind(tile.sram);
  });
  ModelSession session(executable, std::make_shared<Device>(std::make_shared<cosim::TlmBus>("bus", ipu), "monitored"));

  session.engine().load();
  EXPECT_EQ(std::exchange(seen, {}).written, loaded_bytes(*executable));
  EXPECT_TRUE(matches(session.engine().read_tensor("weights"), weights));
  EXPECT_EQ(std::exchange(seen, {}).read, weights.type().bytes());

  const ModelSession::Result watched = session.run(numbered(inputs));
  EXPECT_TRUE(matches(watched.outputs[0], plain.outputs[0]));
  EXPECT_EQ(watched.counters, plain.counters);
  EXPECT_GT(watched.counters.exchange_bytes, 0);
  EXPECT_EQ(seen.written, watched.counters.exchange_bytes + inputs[0].type().bytes());
  EXPECT_EQ(seen.written, traffic_of(*executable).written);
  EXPECT_EQ(seen.read, traffic_of(*executable).read);
}

/// Counts syncs, and holds each release back. It knows only the manual's table, and none of the model's types.
struct SlowSync : sc_core::sc_module {
  static constexpr uint64_t arrivals_address = 0x100000, release_address = 0x10, released_address = 0x200000;

  tlm_utils::simple_target_socket<SlowSync> in{"in"};
  tlm_utils::simple_initiator_socket<SlowSync> out{"out"};
  uint64_t delay_cycles = 0;
  bool wakes_a_stranger = false;
  int64_t syncs = 0;

  explicit SlowSync(const sc_core::sc_module_name& name) : sc_module(name) {
    in.register_b_transport(this, &SlowSync::pass);
  }

  void pass(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) {
    out->b_transport(payload, delay);
    unsigned char* data = payload.get_data_ptr();
    if (payload.get_address() == arrivals_address) {
      EXPECT_EQ(payload.get_data_length() % 20, 0);
      ++syncs;
    }
    if (payload.get_address() == release_address)
      boost::endian::store_little_u64(data, boost::endian::load_little_u64(data) + delay_cycles);
    if (payload.get_address() == released_address && wakes_a_stranger) boost::endian::store_little_u32(data, 5000);
  }
};

TEST(Monitor, AModuleAtTheSyncSeesEachSyncAndCanDelayIt) {
  const Machine machine = load_machine("small");
  const HostTensors inputs = {Random(1).fractions({61, 97})};
  const auto executable =
      compile_formula(machine, inputs, [](const Tensors& x) -> Tensors { return {softmax(x[0], {0})}; });
  const ModelSession::Result plain = ModelSession(executable, device_for(machine)).run(numbered(inputs));

  SlowSync monitor("monitor");
  sim::Ipu ipu("ipu", machine, {}, nullptr,
               [&](ChipId, tlm::tlm_initiator_socket<>& tiles, tlm::tlm_target_socket<>& sync) {
                 tiles.bind(monitor.in);
                 monitor.out.bind(sync);
               });
  ModelSession session(executable, std::make_shared<Device>(std::make_shared<cosim::TlmBus>("bus", ipu), "monitored"));
  EXPECT_EQ(session.run(numbered(inputs)).counters, plain.counters);

  monitor.syncs = 0;
  monitor.delay_cycles = 1000;
  const ModelSession::Result slow = session.run(numbered(inputs));
  EXPECT_TRUE(matches(slow.outputs[0], plain.outputs[0]));
  EXPECT_EQ(monitor.syncs, plain.counters.syncs);
  EXPECT_EQ(slow.counters.sync.value, plain.counters.sync.value + 1000 * monitor.syncs);

  monitor.wakes_a_stranger = true;
  EXPECT_THAT([&] { session.run(numbered(inputs)); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("tiles that are not active")));
}

TEST(Monitor, SeesEveryByteOnSmall) { check_monitored_run(load_machine("small")); }
TEST(Monitor, SeesEveryByteOnMk2) { check_monitored_run(load_machine("mk2")); }

}  // namespace
}  // namespace ipusim::test
