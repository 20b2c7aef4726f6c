#include "driver/driver.hpp"

#include <array>

namespace ipusim::driver {
namespace {

using pci::Region;

/// A snapshot of the registers from `first` to `last`.
template <const Register& first, const Register& last>
struct Block {
  std::array<uint64_t, (last.offset - first.offset) / 8 + 1> values{};

  uint64_t operator[](const Register& reg) const { return values[(reg.offset - first.offset) / 8]; }
};

}  // namespace

Status Driver::attach() {
  std::array<uint16_t, 2> ids{};
  Status status = bus_.read(Region::config, 0, std::as_writable_bytes(std::span(ids)));
  if (status != Status::ok) return status;
  if (ids[0] != pci::vendor_id || ids[1] != pci::device_id) return Status::wrong_device;

  const std::array<uint16_t, 1> command{pci::command_memory | pci::command_bus_master};
  status = bus_.write(Region::config, pci::command_offset, std::as_bytes(std::span(command)));
  Block<reg::id, reg::version> identity;
  if (status == Status::ok) status = read(reg::id, identity.values);
  if (status != Status::ok) return status;
  if (identity[reg::id] != reg::id.reset || identity[reg::version] != reg::version.reset) return Status::wrong_device;
  status = write({{reg::control, reg::control_discard}});
  return status == Status::ok ? reset() : status;
}

Status Driver::reset() {
  events_ = 0;
  return write({{reg::control, reg::control_clear}, {reg::interrupt_enable, reg::interrupt_enable.mask}});
}

Status Driver::stop() {
  events_ = 0;
  const Status status = write({{reg::control, reg::control_stop}, {reg::interrupts, reg::interrupts.mask}});
  // The read flushes the posted writes: after it, the device touches no host memory.
  DeviceState ignored{};
  return status == Status::ok ? state(ignored) : status;
}

Status Driver::describe(std::span<std::byte>& buffer) {
  uint64_t bytes = 0;
  const Status status = read(reg::description_bytes, bytes);
  if (status != Status::ok) return status;
  if (bytes > buffer.size()) return Status::wrong_device;
  buffer = buffer.first(bytes);
  return bus_.read(Region::description, 0, buffer);
}

Status Driver::transfer(uint64_t list_address, uint32_t count, Cycles timeout) {
  if (count == 0) return Status::ok;
  constexpr uint64_t outcomes = reg::interrupts_dma | reg::interrupts_dma_error | reg::interrupts_alarm;
  events_ &= ~outcomes;
  Status status = write({{reg::dma_list, list_address},
                         {reg::dma_timeout, static_cast<uint64_t>(timeout.value)},
                         {reg::dma_start, count}});
  while (status == Status::ok) {
    status = take_interrupts();
    if (status != Status::ok) break;
    const uint64_t outcome = events_ & outcomes;
    if (outcome == 0) continue;
    events_ &= ~outcomes;
    if ((outcome & reg::interrupts_alarm) != 0) {
      // The list may still end, and its interrupt must not be taken for the next one's.
      status = stop();
      return status == Status::ok ? Status::timed_out : status;
    }
    return (outcome & reg::interrupts_dma_error) != 0 ? Status::faulted : Status::ok;
  }
  return status;
}

Status Driver::start(const StartRequest& request) {
  return write({{reg::active_chips, request.chips},
                {reg::active_tiles, request.tiles},
                {reg::entry, request.entry.value},
                {reg::host_word, request.run.host_word},
                {reg::cycle_limit, static_cast<uint64_t>(request.run.limit.value)},
                {reg::control, reg::control_start}});
}

Status Driver::release(const RunRequest& request) {
  return write({{reg::host_word, request.host_word},
                {reg::cycle_limit, static_cast<uint64_t>(request.limit.value)},
                {reg::sync_release, 1}});
}

Status Driver::wait(uint64_t& events) {
  const Status status = events_ != 0 ? Status::ok : take_interrupts();
  events = events_;
  events_ = 0;
  return status;
}

Status Driver::state(DeviceState& state) {
  uint64_t value = 0;
  const Status status = read(reg::state, value);
  state = static_cast<DeviceState>(value);
  return status;
}

Status Driver::counters(RunCounters& counters) {
  Block<reg::run_compute, reg::run_exchange_bytes> block;
  const Status status = read(reg::run_compute, block.values);
  counters = {Cycles{block[reg::run_compute]},
              Cycles{block[reg::run_exchange]},
              Cycles{block[reg::run_sync]},
              Cycles{block[reg::run_host]},
              static_cast<int64_t>(block[reg::run_instructions]),
              static_cast<int64_t>(block[reg::run_syncs]),
              static_cast<int64_t>(block[reg::run_exchange_bytes])};
  return status;
}

Status Driver::fault(Fault& fault) {
  Block<reg::fault_cause, reg::fault_detail> block;
  const Status status = read(reg::fault_cause, block.values);
  fault = {static_cast<FaultCause>(block[reg::fault_cause]),
           block[reg::fault_value],
           block[reg::fault_detail],
           pci::selected_chip(block[reg::fault_tile]),
           pci::selected_tile(block[reg::fault_tile]),
           static_cast<uint32_t>(block[reg::fault_context]),
           TileAddress{block[reg::fault_pc]}};
  return status;
}

Status Driver::exit_code(ChipId chip, TileId tile, uint8_t& code) {
  uint64_t value = 0;
  Status status = write({{reg::tile_select, pci::tile_selector(chip, tile)}});
  if (status == Status::ok) status = read(reg::tile_exit_code, value);
  code = static_cast<uint8_t>(value);
  return status;
}

Status Driver::pending_console(PendingConsole& console) {
  console = {};
  uint64_t pending = 0;
  Status status = read(reg::console_pending, pending);
  if (status != Status::ok || pending == 0) return status;
  uint64_t bytes = 0;
  status = write({{reg::tile_select, pending - 1}});
  if (status == Status::ok) status = read(reg::tile_console_bytes, bytes);
  console = {pci::selected_chip(pending - 1), pci::selected_tile(pending - 1), static_cast<uint32_t>(bytes)};
  return status;
}

Status Driver::trace_bytes(ChipId chip, uint64_t& bytes) {
  const Status status = write({{reg::tile_select, pci::tile_selector(chip, TileId{})}});
  return status == Status::ok ? read(reg::trace_bytes, bytes) : status;
}

Status Driver::set_tracing(bool tracing) { return write({{reg::trace, tracing ? 1U : 0U}}); }

Status Driver::set_streams(uint64_t table_address, uint32_t streams_per_chip) {
  return write({{reg::stream_table, table_address}, {reg::stream_count, streams_per_chip}});
}

Status Driver::set_remote_buffers(uint64_t table_address, uint32_t buffers) {
  return write({{reg::remote_table, table_address}, {reg::remote_count, buffers}});
}

Status Driver::waiting_stream(int64_t& ring) {
  uint64_t value = 0;
  const Status status = read(reg::stream_waiting, value);
  ring = static_cast<int64_t>(value) - 1;
  return status;
}

Status Driver::ring_doorbell() { return write({{reg::stream_doorbell, 1}}); }

Status Driver::drain() { return write({{reg::control, reg::control_drain}}); }

Status Driver::give_up() { return write({{reg::control, reg::control_give_up}}); }

Status Driver::write(std::initializer_list<Write> writes) {
  for (const Write& write : writes) {
    const Status status = bus_.write(Region::registers, write.reg.offset, std::as_bytes(std::span(&write.value, 1)));
    if (status != Status::ok) return status;
  }
  return Status::ok;
}

Status Driver::read(const Register& first, std::span<uint64_t> values) {
  return bus_.read(Region::registers, first.offset, std::as_writable_bytes(values));
}

Status Driver::take_interrupts() {
  bool interrupted = false;
  Status status = bus_.wait(interrupted);
  if (status != Status::ok || !interrupted) return status;
  uint64_t raised = 0;
  status = read(reg::interrupts, raised);
  events_ |= raised;
  return status == Status::ok && raised != 0 ? write({{reg::interrupts, raised}}) : status;
}

}  // namespace ipusim::driver
