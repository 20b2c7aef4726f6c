#include "cosim/tlm_bus.hpp"

#include <sys/mman.h>

namespace ipusim::cosim {

using driver::Status;

TlmBus::TlmBus(const sc_core::sc_module_name& name, sim::Ipu& ipu) : sc_module(name), ipu_(ipu) {
  host_.bind(ipu.target);
  ipu.dma.bind(memory_);
  ipu.interrupt.bind(interrupts_);
  memory_.register_b_transport(this, &TlmBus::access_memory);
  interrupts_.register_b_transport(this, &TlmBus::signal);
}

Status TlmBus::read(pci::Region region, uint64_t offset, std::span<std::byte> data) {
  return sim::tlm_read(device(), pci::address_of(region, offset), data) ? Status::ok : Status::refused;
}

Status TlmBus::write(pci::Region region, uint64_t offset, std::span<const std::byte> data) {
  const bool is_accepted = sim::tlm_write(device(), pci::address_of(region, offset), data);
  // As on PCIe, the answer to a later read does not overtake an interrupt's message.
  while (ipu_.host_link().msix.is_sending() && sim::advance_simulation()) continue;
  return is_accepted ? Status::ok : Status::refused;
}

Status TlmBus::map(size_t bytes, driver::DmaBuffer& buffer) {
  Mapping mapping(std::max<size_t>(bytes, 1), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  if (!mapping) return Status::refused;
  buffer = {mapping.bytes().first(bytes), next_address_};
  // The gap makes an overrun fault.
  constexpr int64_t page_bytes = 4096;
  next_address_ += round_up(std::ssize(mapping.bytes()), page_bytes) + page_bytes;
  mappings_.emplace(buffer.address, std::move(mapping));
  return Status::ok;
}

void TlmBus::unmap(const driver::DmaBuffer& buffer) { mappings_.erase(buffer.address); }

Status TlmBus::wait(bool& interrupted) {
  if (!interrupted_) sim::advance_simulation();
  interrupted = std::exchange(interrupted_, false);
  return Status::ok;
}

tlm::tlm_fw_transport_if<>* TlmBus::device() {
  if (sc_core::sc_get_status() == sc_core::SC_ELABORATION) sc_core::sc_start(sc_core::SC_ZERO_TIME);
  return host_[0];
}

void TlmBus::access_memory(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  sim::respond(payload, [&](uint64_t address, std::span<std::byte> data, bool write) {
    const auto after = mappings_.upper_bound(address);
    if (after == mappings_.begin()) return false;
    const auto& [start, mapping] = *std::prev(after);
    return sim::access_storage(mapping.bytes(), address - start, data, write);
  });
}

void TlmBus::signal(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  interrupted_ = true;
  payload.set_response_status(tlm::TLM_OK_RESPONSE);
}

}  // namespace ipusim::cosim
