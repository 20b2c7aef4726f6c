#include "sim/chip/tile.hpp"

#include "sim/base/transaction.hpp"

namespace ipusim::sim {

Tile::Tile(const sc_core::sc_module_name& name, const TileEnvironment& environment, TileId id,
           std::span<std::byte> memory)
    : sc_module(name), core_(make_core(environment, id, memory)) {
  sram.register_b_transport(this, &Tile::transport);
  sram.register_transport_dbg(this, &Tile::debug_transport);
  sram.register_get_direct_mem_ptr(this, &Tile::grant_dmi);
}

void Tile::attach(blocks::Replacements& replacements, TilePlace place) {
  core.attach(replacements);
  peripheral_ = replacements.peripheral(place);
  if (peripheral_ != nullptr) core.enable_peripherals(peripheral_);
}

void Tile::reset() {
  core.start({});
  if (peripheral_ != nullptr) peripheral_->reset();
}

void Tile::serve_peripheral(Core::Progress& progress) {
  PeripheralAccess access = core.access();
  const blocks::Access word{access.offset, storage_of(access.value), access.write};
  const Cycles wait = peripheral_->access({&word, 1}, core.context_clock());
  core.finish_access(access.value, wait);
  progress.stop = Stop::budget;
  progress.clock = core.clock();
  ++progress.retired;
}

bool Tile::access_memory(uint64_t address, std::span<std::byte> data, bool write) {
  TileMemory& memory = core.memory();
  if (!std::in_range<uint32_t>(address) || !memory.contains(static_cast<int64_t>(address), std::ssize(data)))
    return false;
  if (data.empty()) return true;
  const AddressRange range{static_cast<uint32_t>(address), static_cast<uint32_t>(address + data.size())};
  if (write) {
    std::memcpy(memory.receivable(range, TileMemory::Write::whole), data.data(), data.size());
    memory.learn(range);
  } else if (memory.knows(range)) {
    std::memcpy(data.data(), memory.readable(range), data.size());
  }
  return memory.knows(range);
}

void Tile::transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  payload.set_dmi_allowed(payload.get_address() != console_port);
  respond(payload, [&](uint64_t address, std::span<std::byte> data, bool write) {
    if (address != console_port) return access_memory(address, data, write);
    if (write || !access_storage(std::as_writable_bytes(std::span(core.console())), 0, data, false)) return false;
    core.console().erase(0, data.size());
    return true;
  });
}

unsigned Tile::debug_transport(tlm::tlm_generic_payload& payload) {
  if (payload.get_command() == tlm::TLM_IGNORE_COMMAND ||
      !access_memory(payload.get_address(), data_of(payload), payload.is_write())) {
    return 0;
  }
  if (payload.is_write()) core.memory().forget_code();
  return payload.get_data_length();
}

bool Tile::grant_dmi(tlm::tlm_generic_payload& payload, tlm::tlm_dmi& dmi) {
  const std::span<std::byte> bytes = core.memory().bytes();
  if (payload.get_address() - isa::memory_base >= bytes.size()) return false;
  dmi.allow_read_write();
  dmi.set_dmi_ptr(reinterpret_cast<unsigned char*>(bytes.data()));
  dmi.set_start_address(isa::memory_base);
  dmi.set_end_address(isa::memory_base + bytes.size() - 1);
  return true;
}

}  // namespace ipusim::sim
