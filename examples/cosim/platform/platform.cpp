// The host's thread runs the driver and the runtime, and every register access and DMA crosses this file's
// interconnect. Arguments are settings of the machine, such as rtl.amp=lockstep.

#include <fmt/ranges.h>
#include <tlm_utils/multi_passthrough_target_socket.h>

#include "compiler/compile.hpp"
#include "compiler/ops/products.hpp"
#include "cosim/platform_bus.hpp"
#include "runtime/model_session.hpp"
#include "sim/ipu.hpp"
#include "spec/machine/reader.hpp"

using namespace ipusim;
using sc_core::sc_module;
using sc_core::sc_module_name;
using sc_core::sc_time;

namespace {

constexpr cosim::PlatformBus::AddressMap addresses{
    .device = 0x10'0000'0000, .memory = 0x8000'0000, .memory_bytes = 32 << 20};

/// The IPU reaches it from an SC_METHOD, so it may add delays but must not wait.
struct Memory : sc_module {
  tlm_utils::simple_target_socket<Memory> socket{"socket"};
  std::vector<unsigned char> bytes = std::vector<unsigned char>(addresses.memory_bytes);
  uint64_t bytes_moved = 0;

  explicit Memory(const sc_module_name& name) : sc_module(name) {
    socket.register_b_transport(this, &Memory::transport);
    socket.register_get_direct_mem_ptr(this, &Memory::grant);
  }

  void transport(tlm::tlm_generic_payload& payload, sc_time& /*delay*/) {
    const uint64_t offset = payload.get_address() - addresses.memory, length = payload.get_data_length();
    if (offset >= bytes.size() || length > bytes.size() - offset)
      return payload.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
    if (payload.is_write()) std::copy_n(payload.get_data_ptr(), length, &bytes[offset]);
    if (payload.is_read()) std::copy_n(&bytes[offset], length, payload.get_data_ptr());
    bytes_moved += length;
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
  }

  bool grant(tlm::tlm_generic_payload& /*payload*/, tlm::tlm_dmi& dmi) {
    dmi.allow_read_write();
    dmi.set_dmi_ptr(bytes.data());
    dmi.set_start_address(addresses.memory);
    dmi.set_end_address(addresses.memory + bytes.size() - 1);
    return true;
  }
};

struct Interconnect : sc_module {
  tlm_utils::multi_passthrough_target_socket<Interconnect> initiators{"initiators"};
  tlm_utils::simple_initiator_socket<Interconnect> memory{"memory"}, device{"device"};

  explicit Interconnect(const sc_module_name& name) : sc_module(name) {
    initiators.register_b_transport(this, &Interconnect::route);
    initiators.register_get_direct_mem_ptr(this, &Interconnect::grant);
  }

  void route(int /*initiator*/, tlm::tlm_generic_payload& payload, sc_time& delay) {
    const uint64_t offset = payload.get_address() - addresses.device;
    if (offset >= cosim::PlatformBus::device_bytes) return memory->b_transport(payload, delay);
    delay += sc_time(200, sc_core::SC_NS);
    payload.set_address(offset);
    device->b_transport(payload, delay);
  }

  bool grant(int /*initiator*/, tlm::tlm_generic_payload& payload, tlm::tlm_dmi& dmi) {
    return memory->get_direct_mem_ptr(payload, dmi);
  }
};

struct Host : sc_module {
  std::shared_ptr<cosim::PlatformBus> bus = std::make_shared<cosim::PlatformBus>("bus", addresses);
  std::shared_ptr<const Executable> executable;
  int status = 1;

  SC_HAS_PROCESS(Host);
  Host(const sc_module_name& name, Executable program)
      : sc_module(name), executable(std::make_shared<Executable>(std::move(program))) {
    SC_THREAD(run);
    set_stack_size(4 << 20);
  }

  void run() {
    try {
      ModelSession session(executable, std::make_shared<Device>(bus, "ipu"));
      const auto result =
          session.run({{"x", HostTensor::from_reals({DataType::float32, {2, 2}}, std::array<double, 4>{1, 2, 3, 4})}});
      fmt::print("square: {}\n{} cycles\n", fmt::join(result.outputs[0].reals(), " "), result.counters.total().value);
      status = 0;
    } catch (const Error& error) {
      fmt::print(stderr, "error: {}\n", error.what());
    }
  }
};

/// Compiling uses TBB, which does not belong on the stack of an SC_THREAD.
Executable square_of_a_matrix(const Machine& machine) {
  compiler::Graph graph;
  graph.program("main", [&] {
    const compiler::Tensor x = graph.host_load(graph.stream({"x", {DataType::float32, {2, 2}}}));
    graph.host_store(graph.stream({.name = "y", .type = x.type(), .to_host = true}), matmul(x, x));
  });
  return compile(graph, machine);
}

}  // namespace

int sc_main(int argc, char** argv) {
  const Machine machine = load_machine("small", std::vector<std::string>(argv + 1, argv + argc));
  Host host("host", square_of_a_matrix(machine));
  Interconnect interconnect("interconnect");
  Memory memory("memory");
  sim::Ipu ipu("ipu", machine);

  host.bus->socket.bind(interconnect.initiators);
  ipu.dma.bind(interconnect.initiators);
  ipu.interrupt.bind(host.bus->interrupt);
  interconnect.memory.bind(memory.socket);
  interconnect.device.bind(ipu.target);

  sc_core::sc_start();
  fmt::print("the IPU moved {} bytes of memory, and the platform ran for {}\n", memory.bytes_moved,
             sc_core::sc_time_stamp().to_string());
  return host.status;
}
