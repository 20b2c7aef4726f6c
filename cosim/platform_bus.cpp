#include "cosim/platform_bus.hpp"

#include <algorithm>
#include <utility>

#include "sim/base/transaction.hpp"
#include "support/error.hpp"

namespace ipusim::cosim {

using driver::Status;

PlatformBus::PlatformBus(const sc_core::sc_module_name& name, const AddressMap& addresses)
    : sc_module(name), addresses_(addresses) {
  interrupt.register_b_transport(this, &PlatformBus::signal);
  socket.register_invalidate_direct_mem_ptr(this, &PlatformBus::invalidate_dmi);
}

Status PlatformBus::transact(tlm::tlm_command command, uint64_t address, std::span<std::byte> data) {
  sc_core::sc_time delay = sc_core::SC_ZERO_TIME;
  const bool accepted = sim::transact(*socket[0], command, address, data, delay);
  if (delay != sc_core::SC_ZERO_TIME) sc_core::wait(delay);
  return accepted ? Status::ok : Status::refused;
}

Status PlatformBus::access(tlm::tlm_command command, pci::Region region, uint64_t offset, std::span<std::byte> data) {
  Status status = publish();
  if (status == Status::ok) status = transact(command, addresses_.device + pci::address_of(region, offset), data);
  return status == Status::ok && command == tlm::TLM_READ_COMMAND ? refresh() : status;
}

Status PlatformBus::read(pci::Region region, uint64_t offset, std::span<std::byte> data) {
  return access(tlm::TLM_READ_COMMAND, region, offset, data);
}

Status PlatformBus::write(pci::Region region, uint64_t offset, std::span<const std::byte> data) {
  // A write's target does not change the data.
  return access(tlm::TLM_WRITE_COMMAND, region, offset, {const_cast<std::byte*>(data.data()), data.size()});
}

Status PlatformBus::map_streaming(size_t bytes, driver::DmaBuffer& buffer) {
  constexpr uint64_t alignment = 64;
  const auto aligned = [](uint64_t address) { return (address + alignment - 1) / alignment * alignment; };
  const uint64_t size = std::max<uint64_t>(bytes, 1);
  uint64_t start = aligned(addresses_.memory);
  for (const auto& [first, taken] : buffers_) {
    if (first - start >= size) break;
    start = aligned(first + taken.bytes.size());
  }
  if (size > addresses_.memory_bytes || start - addresses_.memory > addresses_.memory_bytes - size)
    return Status::refused;

  std::vector<std::byte> zeros(size);
  if (copy({zeros, start}, true) != Status::ok)
    throw UnrecoverableError("{}: the platform refuses a write of {} bytes at {:#x}, where its address map has memory",
                             name(), size, start);
  buffer = {std::span(buffers_[start].bytes = std::move(zeros)).first(bytes), start};
  return Status::ok;
}

Status PlatformBus::map(size_t bytes, driver::DmaBuffer& buffer) {
  const Status status = map_streaming(bytes, buffer);
  if (status == Status::ok) buffers_[buffer.address].common.resize(bytes);
  return status;
}

const tlm::tlm_dmi* PlatformBus::dmi_for(uint64_t address, bool write) {
  const auto serves = [&](const tlm::tlm_dmi& dmi) {
    return dmi.get_start_address() <= address && address <= dmi.get_end_address() &&
           (write ? dmi.is_write_allowed() : dmi.is_read_allowed());
  };
  if (const auto known = std::ranges::find_if(dmi_, serves); known != dmi_.end()) return &*known;
  tlm::tlm_generic_payload request;
  request.set_command(write ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND);
  request.set_address(address);
  tlm::tlm_dmi dmi;
  return socket->get_direct_mem_ptr(request, dmi) && serves(dmi) ? &dmi_.emplace_back(dmi) : nullptr;
}

void PlatformBus::invalidate_dmi(sc_dt::uint64 first, sc_dt::uint64 last) {
  std::erase_if(
      dmi_, [&](const tlm::tlm_dmi& dmi) { return dmi.get_start_address() <= last && first <= dmi.get_end_address(); });
}

Status PlatformBus::copy(driver::DmaBuffer part, bool write) {
  const tlm::tlm_command command = write ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND;
  while (!part.bytes.empty()) {
    size_t done = 0;
    if (const tlm::tlm_dmi* dmi = dmi_for(part.address, write)) {
      done = std::min<uint64_t>(part.bytes.size() - 1, dmi->get_end_address() - part.address) + 1;
      auto* const place = reinterpret_cast<std::byte*>(dmi->get_dmi_ptr()) + (part.address - dmi->get_start_address());
      sim::access_storage({place, done}, 0, part.bytes.first(done), write);
    } else {
      tlm::tlm_generic_payload payload;
      sim::fill_payload(payload, command, part.address, part.bytes);
      done = std::min<size_t>(socket->transport_dbg(payload), part.bytes.size());
    }
    if (done == 0) return transact(command, part.address, part.bytes);
    part = {part.bytes.subspan(done), part.address + done};
  }
  return Status::ok;
}

Status PlatformBus::publish() {
  for (auto& [address, buffer] : buffers_) {
    const std::span own = std::span(buffer.bytes).first(buffer.common.size());
    // Only the bytes that the driver has changed are written, as the device may have changed their neighbours.
    for (auto [begin, common] = std::ranges::mismatch(own, buffer.common); begin != own.end();) {
      const auto end = std::mismatch(begin, own.end(), common, std::not_equal_to()).first;
      if (copy({{begin, end}, address + (begin - own.begin())}, true) != Status::ok) return Status::refused;
      common = std::copy(begin, end, common);
      std::tie(begin, common) = std::mismatch(end, own.end(), common);
    }
  }
  return Status::ok;
}

/// It follows `publish`, so the driver has no changes that it could overwrite.
Status PlatformBus::refresh() {
  for (auto& [address, buffer] : buffers_) {
    if (copy({buffer.common, address}, false) != Status::ok) return Status::refused;
    std::ranges::copy(buffer.common, buffer.bytes.begin());
  }
  return Status::ok;
}

Status PlatformBus::wait(bool& interrupted) {
  constexpr double patience_us = 100;
  if (publish() != Status::ok) return Status::refused;
  if (!interrupted_) sc_core::wait(patience_us, sc_core::SC_US, signalled_);
  interrupted = std::exchange(interrupted_, false);
  // The device may have sent the interrupt ahead of SystemC's time.
  if (interrupted && interrupt_time_ > sc_core::sc_time_stamp())
    sc_core::wait(interrupt_time_ - sc_core::sc_time_stamp());
  return refresh();
}

void PlatformBus::signal(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) {
  interrupted_ = true;
  interrupt_time_ = sc_core::sc_time_stamp() + delay;
  signalled_.notify(sc_core::SC_ZERO_TIME);
  payload.set_response_status(tlm::TLM_OK_RESPONSE);
}

}  // namespace ipusim::cosim
