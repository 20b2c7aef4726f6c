#include "cosim/platform_bus.hpp"

#include <algorithm>
#include <utility>

#include "sim/base/transaction.hpp"

namespace ipusim::cosim {

using driver::Status;

PlatformBus::PlatformBus(const sc_core::sc_module_name& name, const AddressMap& addresses)
    : sc_module(name), addresses_(addresses) {
  interrupt.register_b_transport(this, &PlatformBus::signal);
}

Status PlatformBus::access(tlm::tlm_command command, pci::Region region, uint64_t offset, std::span<std::byte> data) {
  sc_core::sc_time delay = sc_core::SC_ZERO_TIME;
  const bool accepted =
      sim::transact(*socket[0], command, addresses_.device + pci::address_of(region, offset), data, delay);
  if (delay != sc_core::SC_ZERO_TIME) sc_core::wait(delay);
  return accepted ? Status::ok : Status::refused;
}

Status PlatformBus::read(pci::Region region, uint64_t offset, std::span<std::byte> data) {
  return access(tlm::TLM_READ_COMMAND, region, offset, data);
}

Status PlatformBus::write(pci::Region region, uint64_t offset, std::span<const std::byte> data) {
  // A write's target does not change the data.
  return access(tlm::TLM_WRITE_COMMAND, region, offset, {const_cast<std::byte*>(data.data()), data.size()});
}

Status PlatformBus::map(size_t bytes, driver::DmaBuffer& buffer) {
  constexpr uint64_t alignment = 64;
  const auto aligned = [](uint64_t address) { return (address + alignment - 1) / alignment * alignment; };
  const uint64_t size = std::max<uint64_t>(bytes, 1);
  uint64_t start = aligned(addresses_.memory);
  for (const auto& [first, end] : taken_) {
    if (first - start >= size) break;
    start = aligned(end);
  }
  if (size > addresses_.memory_bytes || start - addresses_.memory > addresses_.memory_bytes - size)
    return Status::refused;

  tlm::tlm_generic_payload request;
  request.set_write();
  request.set_address(start);
  tlm::tlm_dmi dmi;
  if (!socket->get_direct_mem_ptr(request, dmi) || !dmi.is_read_write_allowed() || dmi.get_start_address() > start ||
      dmi.get_end_address() < start + size - 1) {
    return Status::refused;
  }
  buffer = {{reinterpret_cast<std::byte*>(dmi.get_dmi_ptr()) + (start - dmi.get_start_address()), bytes}, start};
  std::ranges::fill(buffer.bytes, std::byte{});
  taken_.emplace(start, start + size);
  return Status::ok;
}

Status PlatformBus::wait(bool& interrupted) {
  constexpr double patience_us = 100;
  if (!interrupted_) sc_core::wait(patience_us, sc_core::SC_US, signalled_);
  interrupted = std::exchange(interrupted_, false);
  return Status::ok;
}

void PlatformBus::signal(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  interrupted_ = true;
  signalled_.notify(sc_core::SC_ZERO_TIME);
  payload.set_response_status(tlm::TLM_OK_RESPONSE);
}

}  // namespace ipusim::cosim
