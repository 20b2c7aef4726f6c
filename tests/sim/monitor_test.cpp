// The model in one process, with a monitor on each tile's socket.

#include "compiler/ops/functions.hpp"
#include "compiler/ops/products.hpp"
#include "cosim/tlm_bus.hpp"
#include "sim/chip/pattern.hpp"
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

TEST(Monitor, SeesEveryByteOnSmall) { check_monitored_run(load_machine("small")); }
TEST(Monitor, SeesEveryByteOnMk2) { check_monitored_run(load_machine("mk2")); }

}  // namespace
}  // namespace ipusim::test
