// The model in a platform whose memories take time, wait, and grant or withdraw DMI.

#include <cstring>

#include "compiler/ops/products.hpp"
#include "compiler/ops/remote.hpp"
#include "cosim/platform_bus.hpp"
#include "sim/ipu.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

using sc_core::SC_NS;
using sc_core::sc_time;

constexpr cosim::PlatformBus::AddressMap addresses{.device = 1ULL << 40, .memory = 0, .memory_bytes = 32 << 20};

struct Memory {
  std::vector<unsigned char> bytes = std::vector<unsigned char>(addresses.memory_bytes);
  sc_time latency;
  bool waits = false;
  int64_t transactions = 0;

  bool copy(tlm::tlm_generic_payload& payload) {
    return sim::access_storage(std::as_writable_bytes(std::span(bytes)), payload.get_address(), sim::data_of(payload),
                               payload.is_write());
  }

  void transport(tlm::tlm_generic_payload& payload, sc_time& delay) {
    ++transactions;
    delay += latency;
    if (waits) sc_core::wait(std::exchange(delay, sc_core::SC_ZERO_TIME));
    payload.set_response_status(copy(payload) ? tlm::TLM_OK_RESPONSE : tlm::TLM_ADDRESS_ERROR_RESPONSE);
  }
};

/// Its chip's cycle is a nanosecond.
class Platform : public sc_core::sc_module, public testing::Test {
 public:
  SC_HAS_PROCESS(Platform);
  explicit Platform(const sc_core::sc_module_name& name = "platform") : sc_module(name) {
    SC_THREAD(host);
    set_stack_size(16 << 20);
    bus->socket.bind(from_host);
    ipu.dma.bind(from_device);
    ipu.interrupt.bind(bus->interrupt);
    to_device.bind(ipu.target);
    from_host.register_b_transport(this, &Platform::route);
    from_host.register_get_direct_mem_ptr(this, &Platform::grant);
    from_host.register_transport_dbg(this, &Platform::debug);
    from_device.register_b_transport(this, &Platform::serve_device);
    dram_socket.register_b_transport(this, &Platform::serve_dram);
  }

 protected:
  /// Runs `action` in the host's thread.
  void simulate(const std::function<void(Engine&, ModelSession&)>& action, std::shared_ptr<const Executable> program) {
    action_ = [&] {
      ModelSession session(program, device = std::make_shared<Device>(bus, "ipu"));
      action(session.engine(), session);
    };
    sc_core::sc_start();
    EXPECT_TRUE(has_finished_);
  }

  [[nodiscard]] std::shared_ptr<const Executable> square() const {
    return compile_formula(machine, inputs, [](const Tensors& x) -> Tensors { return {matmul(x[0], x[0])}; });
  }
  int64_t cycles_of_square(ModelSession& session) const {
    const ModelSession::Result result = session.run(numbered(inputs));
    EXPECT_TRUE(matches(result.outputs[0], floats({2, 2}, {7, 10, 15, 22})));
    return result.counters.total().value;
  }

  const Machine machine = machine_named("small", {"chip.clock=1 GHz"});
  const HostTensors inputs = {floats({2, 2}, {1, 2, 3, 4})};
  Memory memory, dram;
  bool grants_dmi = true, has_debug_transport = false;
  int64_t host_transactions = 0;
  tlm_utils::simple_target_socket<Platform> from_host{"from_host"}, from_device{"from_device"};
  tlm_utils::simple_target_socket_optional<Platform> dram_socket{"dram"};
  tlm_utils::simple_initiator_socket<Platform> to_device{"to_device"};
  std::shared_ptr<cosim::PlatformBus> bus = std::make_shared<cosim::PlatformBus>("bus", addresses);
  sim::Ipu ipu{"ipu", machine};
  std::shared_ptr<Device> device;

 private:
  void host() {
    EXPECT_NO_THROW(action_());
    device.reset();
    has_finished_ = true;
    sc_core::sc_stop();
  }

  void route(tlm::tlm_generic_payload& payload, sc_time& delay) {
    if (payload.get_address() < addresses.device) {
      ++host_transactions;
      return memory.transport(payload, delay);
    }
    payload.set_address(payload.get_address() - addresses.device);
    delay += sc_time(100, SC_NS);
    to_device->b_transport(payload, delay);
  }
  bool grant(tlm::tlm_generic_payload& /*payload*/, tlm::tlm_dmi& dmi) {
    dmi.allow_read_write();
    dmi.set_dmi_ptr(memory.bytes.data());
    dmi.set_end_address(memory.bytes.size() - 1);
    return grants_dmi;
  }
  unsigned debug(tlm::tlm_generic_payload& payload) {
    return has_debug_transport && memory.copy(payload) ? payload.get_data_length() : 0;
  }
  void serve_device(tlm::tlm_generic_payload& payload, sc_time& delay) { memory.transport(payload, delay); }
  void serve_dram(tlm::tlm_generic_payload& payload, sc_time& delay) { dram.transport(payload, delay); }

  std::function<void()> action_;
  bool has_finished_ = false;
};

TEST_F(Platform, CountsDelaysAndWaitsAlikeWithAnyQuantum) {
  const int64_t alone = ModelSession(square(), device_for(machine)).run(numbered(inputs)).counters.total().value;
  simulate(
      [&](Engine&, ModelSession& session) {
        EXPECT_EQ(cycles_of_square(session), alone);
        for (const int quantum : {0, 130, 100'000}) {
          tlm::tlm_global_quantum::instance().set(sc_time(quantum, SC_NS));
          for (const auto& [latency, waits] : {std::pair(50, false), {50, true}, {700, false}, {700, true}}) {
            memory.latency = sc_time(latency, SC_NS);
            memory.waits = waits;
            // Each of the two items has its ring read, its data moved and its count written.
            EXPECT_EQ(cycles_of_square(session), alone + 2 * 3 * latency) << quantum << (waits ? ", waiting" : "");
          }
        }
      },
      square());
}

TEST_F(Platform, HostFollowsAMemoryThatMovesAndThenGrantsNoDmi) {
  simulate(
      [&](Engine&, ModelSession& session) {
        const int64_t cycles = cycles_of_square(session);
        const auto move = [&] {
          std::vector<unsigned char> old = std::exchange(memory.bytes, std::vector(memory.bytes));
          from_host->invalidate_direct_mem_ptr(0, ~0ULL);
          std::ranges::fill(old, 0xff);
          EXPECT_EQ(cycles_of_square(session), cycles);
          EXPECT_EQ(std::ranges::count(old, 0xff), std::ssize(old));
        };
        move();
        grants_dmi = false;
        has_debug_transport = true;
        move();
        EXPECT_EQ(host_transactions, 0);
        has_debug_transport = false;
        move();
        EXPECT_GT(host_transactions, 0);
      },
      square());
}

TEST_F(Platform, DebugTransportReadsRegistersAndWritesNone) {
  simulate(
      [&](Engine&, ModelSession&) {
        const auto debug = [&](tlm::tlm_command command, uint64_t address, uint64_t& value) {
          tlm::tlm_generic_payload payload;
          sim::fill_payload(payload, command, address, sim::storage_of(value));
          return to_device->transport_dbg(payload);
        };
        const uint64_t address = pci::address_of(pci::Region::registers, reg::cycle_limit.offset);
        uint64_t value = 0x1234'5678'9abc, seen = 0;
        ASSERT_TRUE(sim::tlm_write(to_device[0], address, sim::storage_of(value)));
        EXPECT_EQ(debug(tlm::TLM_WRITE_COMMAND, address, seen), 0);
        EXPECT_EQ(debug(tlm::TLM_READ_COMMAND, address, seen), 8);
        EXPECT_EQ(seen, value);
        EXPECT_EQ(debug(tlm::TLM_READ_COMMAND, 1ULL << 50, seen), 0);
      },
      square());
}

TEST_F(Platform, AResetWhileAMemoryWaitsEndsTheTransfer) {
  simulate(
      [&](Engine&, ModelSession& session) {
        const int64_t cycles = cycles_of_square(session);
        const auto write = [&](const Register& target, uint64_t value) {
          ASSERT_EQ(bus->write(pci::Region::registers, target.offset, sim::storage_of(value)), driver::Status::ok);
        };
        memory.waits = true;
        memory.latency = sc_time(100'000, SC_NS);
        const int64_t before = memory.transactions;
        write(reg::dma_list, addresses.memory_bytes - 4096);
        write(reg::dma_start, 50);
        sc_core::wait(sc_time(50'000, SC_NS));
        EXPECT_EQ(memory.transactions, before + 1);
        memory.latency = sc_core::SC_ZERO_TIME;
        device->recover(RecoveryAction::ipu_reset);
        EXPECT_EQ(cycles_of_square(session), cycles);
      },
      square());
}

TEST_F(Platform, ASocketHoldsRemoteBuffersAndAddsItsLatency) {
  ipu.streaming_memory.bind(dram_socket);
  const HostTensor row = Random(1).fractions({64});
  const HostTensor ids = HostTensor::from_integers({DataType::int32, {1}}, std::array<int64_t, 1>{7});
  const auto program = compile_formula(machine, {ids}, [&](const Tensors& x) -> Tensors {
    return {remote_load(x[0].graph().remote_buffer("table", row.type(), 100), x[0])};
  });
  simulate(
      [&](Engine& engine, ModelSession& session) {
        engine.write_remote("table", 7, row);
        const auto stored = std::ranges::search(std::as_writable_bytes(std::span(dram.bytes)), row.bytes());
        ASSERT_FALSE(stored.empty());
        const int64_t cycles = session.run(numbered({ids})).counters.total().value;

        // The result must come from this memory, and from no copy in the device.
        const float changed = 42;
        std::memcpy(stored.data(), &changed, sizeof(changed));
        dram.transactions = 0;
        dram.latency = sc_time(300, SC_NS);
        const ModelSession::Result slow = session.run(numbered({ids}));
        EXPECT_EQ(slow.outputs[0].real(0), changed);
        EXPECT_EQ(slow.outputs[0].real(63), row.real(63));
        EXPECT_EQ(slow.counters.total().value, cycles + 300 * dram.transactions);

        dram.bytes.clear();
        EXPECT_THAT(error_of<RecoverableError>([&] { session.run(numbered({ids})); }),
                    Says("streaming_memory refused a read"));
      },
      program);
}

}  // namespace
}  // namespace ipusim::test
