// The host's thread runs the driver and the runtime, and every register access and DMA crosses this file's
// interconnect. These arguments change the host's memory, and any others are settings of the machine, such as
// rtl.amp=lockstep.
//   latency=NS   Each transaction takes so many nanoseconds, as an annotated delay.
//   waits        The memory waits for that time instead.
//   no_dmi       It grants no DMI.
//   quantum=NS   This is TLM's global quantum.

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

struct Memory : sc_module {
  tlm_utils::simple_target_socket<Memory> socket{"socket"};
  std::vector<unsigned char> bytes = std::vector<unsigned char>(addresses.memory_bytes);
  sc_time latency;
  bool waits = false;
  bool grants_dmi = true;

  explicit Memory(const sc_module_name& name) : sc_module(name) {
    socket.register_b_transport(this, &Memory::transport);
    socket.register_get_direct_mem_ptr(this, &Memory::grant);
  }

  void transport(tlm::tlm_generic_payload& payload, sc_time& delay) {
    delay += latency;
    if (waits) wait(std::exchange(delay, sc_core::SC_ZERO_TIME));
    const uint64_t offset = payload.get_address() - addresses.memory, length = payload.get_data_length();
    if (offset >= bytes.size() || length > bytes.size() - offset)
      return payload.set_response_status(tlm::TLM_ADDRESS_ERROR_RESPONSE);
    if (payload.is_write()) std::copy_n(payload.get_data_ptr(), length, &bytes[offset]);
    if (payload.is_read()) std::copy_n(&bytes[offset], length, payload.get_data_ptr());
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
  }

  bool grant(tlm::tlm_generic_payload& /*payload*/, tlm::tlm_dmi& dmi) {
    dmi.allow_read_write();
    dmi.set_dmi_ptr(bytes.data());
    dmi.set_start_address(addresses.memory);
    dmi.set_end_address(addresses.memory + bytes.size() - 1);
    return grants_dmi;
  }
};

struct Interconnect : sc_module {
  tlm_utils::multi_passthrough_target_socket<Interconnect> initiators{"initiators"};
  tlm_utils::simple_initiator_socket<Interconnect> memory{"memory"}, device{"device"};
  /// These count what the IPU, which is the second initiator, asks of the memory.
  uint64_t transactions = 0, bytes_moved = 0;

  explicit Interconnect(const sc_module_name& name) : sc_module(name) {
    initiators.register_b_transport(this, &Interconnect::route);
    initiators.register_get_direct_mem_ptr(this, &Interconnect::grant);
  }

  void route(int initiator, tlm::tlm_generic_payload& payload, sc_time& delay) {
    const uint64_t offset = payload.get_address() - addresses.device;
    if (initiator == 1) {
      ++transactions;
      bytes_moved += payload.get_data_length();
    }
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
  const Interconnect& interconnect;
  int status = 1;

  SC_HAS_PROCESS(Host);
  Host(const sc_module_name& name, Executable program, const Interconnect& watched)
      : sc_module(name), executable(std::make_shared<Executable>(std::move(program))), interconnect(watched) {
    SC_THREAD(run);
    set_stack_size(4 << 20);
  }

  void run() {
    try {
      ModelSession session(executable, std::make_shared<Device>(bus, "ipu"));
      const uint64_t before = interconnect.transactions;
      const auto result =
          session.run({{"x", HostTensor::from_reals({DataType::float32, {2, 2}}, std::array<double, 4>{1, 2, 3, 4})}});
      fmt::print("square: {}\n{} cycles, with {} transactions\n", fmt::join(result.outputs[0].reals(), " "),
                 result.counters.total().value, interconnect.transactions - before);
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
  Memory memory("memory");
  std::vector<std::string> settings;
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    const auto nanoseconds = [&] { return sc_time(std::stod(word.substr(word.find('=') + 1)), sc_core::SC_NS); };
    if (word.starts_with("latency=")) {
      memory.latency = nanoseconds();
    } else if (word.starts_with("quantum=")) {
      tlm::tlm_global_quantum::instance().set(nanoseconds());
    } else if (word == "waits") {
      memory.waits = true;
    } else if (word == "no_dmi") {
      memory.grants_dmi = false;
    } else {
      settings.push_back(word);
    }
  }
  const Machine machine = load_machine("small", settings);
  Interconnect interconnect("interconnect");
  Host host("host", square_of_a_matrix(machine), interconnect);
  sim::Ipu ipu("ipu", machine);

  host.bus->socket.bind(interconnect.initiators);
  ipu.dma.bind(interconnect.initiators);
  ipu.interrupt.bind(host.bus->interrupt);
  interconnect.memory.bind(memory.socket);
  interconnect.device.bind(ipu.target);

  sc_core::sc_start();
  fmt::print("the IPU moved {} bytes of memory, and the platform ran for {}\n", interconnect.bytes_moved,
             sc_core::sc_time_stamp().to_string());
  return host.status;
}
