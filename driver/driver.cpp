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
  if (ids[0] == 0xffff) return Status::removed;
  if (ids[0] != pci::vendor_id || ids[1] != pci::device_id) return Status::wrong_device;

  status = enable_function();
  Block<reg::id, reg::version> identity;
  if (status == Status::ok) status = read(reg::id, identity.values);
  if (status != Status::ok) return status;
  if (identity[reg::id] != reg::id.reset || identity[reg::version] != reg::version.reset) return Status::wrong_device;
  status = write({{reg::control, reg::control_discard}});
  return status == Status::ok ? recover(Reset::full) : status;
}

Status Driver::enable_function() {
  const auto set = [this](Region region, uint64_t offset, auto value) {
    return bus_.write(region, offset, std::as_bytes(std::span(&value, 1)));
  };
  Status status = set(Region::config, pci::command_offset, uint16_t{pci::command_memory | pci::command_bus_master});
  if (status == Status::ok) status = set(Region::config, pci::msix_control_offset, pci::msix_enable);
  return status == Status::ok ? set(Region::msix, pci::vector_control_offset, uint32_t{0}) : status;
}

Status Driver::recover(Reset parts) {
  const bool chips = parts != Reset::links;
  Status status = chips ? reset() : stop();
  if (status == Status::ok && parts == Reset::full) {
    MailboxReply version;
    status = write({{reg::control, reg::control_restart_board}});
    if (status == Status::ok) status = mailbox({MailboxCommand::version}, version);
    if (status == Status::ok && version.results[0] != mailbox_protocol) return Status::wrong_device;
  }
  if (status == Status::ok && chips) status = command(MailboxCommand::reset_chips);
  return status == Status::ok && parts != Reset::chips ? command(MailboxCommand::train_links) : status;
}

Status Driver::command(MailboxCommand command) {
  MailboxReply reply;
  return mailbox({command}, reply);
}

Status Driver::mailbox(const MailboxRequest& request, MailboxReply& reply) {
  constexpr uint64_t outcomes = reg::interrupts_mailbox | reg::interrupts_alarm;
  Block<reg::mailbox_status, reg::mailbox_result_3> block;
  Status status = read(reg::mailbox_status, block.values);
  if (status != Status::ok) return status;
  // An earlier command has timed out, and is still not answered.
  if (static_cast<MailboxStatus>(block[reg::mailbox_status]) == MailboxStatus::busy) return Status::board_silent;
  // Or it has been since, and that interrupt must not be taken for this one's.
  status = read_interrupts();
  events_ &= ~outcomes;
  if (status == Status::ok) {
    status = write({{reg::mailbox_argument_0, request.first},
                    {reg::mailbox_argument_1, request.second},
                    {reg::mailbox_timeout, static_cast<uint64_t>(request.timeout.value)},
                    {reg::mailbox_command, static_cast<uint64_t>(request.command)}});
  }
  uint64_t outcome = 0;
  if (status == Status::ok) status = await(outcomes, outcome);
  if (status == Status::ok) status = read(reg::mailbox_status, block.values);
  if (status != Status::ok) return status;
  if ((outcome & reg::interrupts_alarm) != 0) return Status::board_silent;
  reply = {static_cast<MailboxStatus>(block[reg::mailbox_status]),
           {block[reg::mailbox_result_0], block[reg::mailbox_result_1], block[reg::mailbox_result_2],
            block[reg::mailbox_result_3]}};
  return reply.status == MailboxStatus::done ? Status::ok : Status::board_refused;
}

Status Driver::broken_rule(ProtocolRule& rule) {
  uint64_t value = 0;
  const Status status = read(reg::broken_rule, value);
  rule = static_cast<ProtocolRule>(value);
  return status;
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
  Status status = read(reg::description_bytes, bytes);
  if (status != Status::ok) return status;
  if (bytes > buffer.size()) return Status::wrong_device;
  buffer = buffer.first(bytes);
  status = bus_.read(Region::description, 0, buffer);
  // What was read counts only if the device is still there.
  return status == Status::ok ? read(reg::description_bytes, bytes) : status;
}

Status Driver::transfer(uint64_t list_address, uint32_t count, Cycles timeout) {
  if (count == 0) return Status::ok;
  constexpr uint64_t outcomes = reg::interrupts_dma | reg::interrupts_dma_error | reg::interrupts_alarm;
  events_ &= ~outcomes;
  Status status = write({{reg::dma_list, list_address},
                         {reg::dma_timeout, static_cast<uint64_t>(timeout.value)},
                         {reg::dma_start, count}});
  uint64_t outcome = 0;
  if (status == Status::ok) status = await(outcomes, outcome);
  if (status != Status::ok) return status;
  if ((outcome & reg::interrupts_alarm) != 0) {
    // The list may still end, and its interrupt must not be taken for the next one's.
    status = stop();
    return status == Status::ok ? Status::timed_out : status;
  }
  return (outcome & reg::interrupts_dma_error) != 0 ? Status::faulted : Status::ok;
}

Status Driver::set_timing_only(bool timing_only) {
  has_set_timing_only_ |= timing_only;
  return has_set_timing_only_ ? write({{reg::timing_only, timing_only ? 1U : 0U}}) : Status::ok;
}

Status Driver::set_checking(bool checking, TileAddress code_end) {
  has_set_checking_ |= checking;
  return has_set_checking_ ? write({{reg::check, checking ? 1U : 0U}, {reg::check_code_end, code_end.value}})
                           : Status::ok;
}

Status Driver::check_codelet(TileAddress entry, TileAddress field_letters) {
  return write({{reg::check_codelet, uint64_t{field_letters.value} << 32 | entry.value}});
}

Status Driver::set_pause(Cycles cycle) {
  const bool pauses = cycle >= Cycles{};
  if (!pauses && !has_set_pause_) return Status::ok;
  has_set_pause_ = pauses;
  return write({{reg::checkpoint_at, pauses ? static_cast<uint64_t>(cycle.value) + 1 : 0}});
}

Status Driver::resume() { return write({{reg::control, reg::control_resume}}); }

Status Driver::restore(Cycles limit) {
  return write({{reg::cycle_limit, static_cast<uint64_t>(limit.value)}, {reg::control, reg::control_restore}});
}

Status Driver::start(const StartRequest& request) {
  has_set_sync_table_ |= request.sync_groups != 0;
  if (has_set_sync_table_) {
    const Status status = write({{reg::sync_table, request.sync_table}, {reg::sync_count, request.sync_groups}});
    if (status != Status::ok) return status;
  }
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
  Block<reg::run_compute, reg::run_chip_energy> block;
  Block<reg::activity_macs_f32, reg::activity_streaming_memory_bytes> activity;
  static_assert(sizeof(activity) == sizeof(Activity));
  Status status = read(reg::run_compute, block.values);
  if (status == Status::ok) status = read(reg::activity_macs_f32, activity.values);
  counters = {Cycles{block[reg::run_compute]},
              Cycles{block[reg::run_exchange]},
              Cycles{block[reg::run_sync]},
              Cycles{block[reg::run_host]},
              static_cast<int64_t>(block[reg::run_instructions]),
              static_cast<int64_t>(block[reg::run_syncs]),
              static_cast<int64_t>(block[reg::run_exchange_bytes]),
              static_cast<int64_t>(block[reg::run_chip_energy])};
  for (size_t count = 0; count < activity.values.size(); ++count)
    counters.activity.amounts[count] = static_cast<int64_t>(activity.values[count]);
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

Status Driver::set_tracing_of_activity(bool tracing) { return write({{reg::trace_activity, tracing ? 1U : 0U}}); }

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
  const Status status = bus_.read(Region::registers, first.offset, std::as_writable_bytes(values));
  // No register that the driver reads first can hold all ones.
  return status == Status::ok && values.front() == ~uint64_t{0} ? Status::removed : status;
}

Status Driver::await(uint64_t bits, uint64_t& raised) {
  Status status = Status::ok;
  while (status == Status::ok && (events_ & bits) == 0) status = take_interrupts();
  raised = events_ & bits;
  events_ &= ~bits;
  return status;
}

/// It looks even if no message came: one may be lost, and a removed device sends none.
Status Driver::take_interrupts() {
  bool interrupted = false;
  const Status status = bus_.wait(interrupted);
  return status == Status::ok ? read_interrupts() : status;
}

Status Driver::read_interrupts() {
  uint64_t raised = 0;
  const Status status = read(reg::interrupts, raised);
  if (status == Status::ok) events_ |= raised;
  return status == Status::ok && raised != 0 ? write({{reg::interrupts, raised}}) : status;
}

}  // namespace ipusim::driver
