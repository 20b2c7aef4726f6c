#include "sim/board/board_controller.hpp"

#include <algorithm>
#include <cstring>

#include "sim/base/transaction.hpp"
#include "spec/console_records.hpp"
#include "spec/host_memory.hpp"
#include "spec/mailbox.hpp"
#include "support/bytes.hpp"
#include "support/embedded_file.hpp"
#include "support/error.hpp"

namespace ipusim {
std::span<const EmbeddedFile> board_firmware_images();
}

namespace ipusim::sim {
namespace {

ElfFile firmware_for(const Machine& machine) {
  const std::string& path = machine.setup.board_firmware;
  ElfFile file = path.empty()
                     ? ElfFile::parse(std::string(board_firmware_images().front().content), "the board's firmware")
                     : ElfFile::read(path);
  file.check_fits(board_memory_bytes, "the board controller's memory");
  return file;
}

}  // namespace

BoardController::BoardController(const sc_core::sc_module_name& name, const Machine& machine, CodeCache& code,
                                 Chips chips, LinkNetwork& links)
    : sc_module(name),
      hardware("hardware", machine, chips, links),
      machine_(machine),
      firmware_(firmware_for(machine)),
      environment_{machine, code},
      memory_(board_memory_bytes + TileMemory::slack_bytes),
      core_(make_core(environment_, {}, std::span(memory_).first(board_memory_bytes))) {
  SC_METHOD(step);
  sensitive << wake_;
  core_->enable_peripherals(nullptr);
  wire_mailbox();
  load();
}

void BoardController::wire_mailbox() {
  RegisterBank& registers = hardware.registers;
  registers.show(board_reg::command, [this] { return mailbox.command; });
  registers.show(board_reg::argument_0, [this] { return static_cast<uint32_t>(mailbox.arguments[0]); });
  registers.show(board_reg::argument_1, [this] { return static_cast<uint32_t>(mailbox.arguments[1]); });
  registers.on_write(board_reg::answer, [this, &registers](uint64_t status) {
    if (mailbox.status != MailboxStatus::busy) return;
    mailbox.status = static_cast<MailboxStatus>(status);
    mailbox.results = {registers[board_reg::result_0], registers[board_reg::result_1], registers[board_reg::result_2],
                       registers[board_reg::result_3]};
    on_answer();
  });
}

void BoardController::load() {
  std::ranges::fill(memory_, std::byte{});
  for (const ElfFile::Segment& segment : firmware_.segments)
    copy_bytes(segment.content.bytes(), std::span(memory_).subspan(segment.address.value - isa::memory_base));
  core_->start(firmware_.entry);
}

void BoardController::restart() {
  load();
  mailbox = {};
  waiting_ = stopped_ = false;
  crash_.reset();
  wake_.notify(sc_core::SC_ZERO_TIME);
}

void BoardController::archive(Archive& archive) {
  archive.bytes(core_->memory().bytes());
  archive.up_to(mailbox.status, MailboxStatus::failed);
  archive(*core_, hardware, mailbox.command, mailbox.arguments, mailbox.results, stopped_);
  if (!archive.is_reading()) return;
  // If the firmware was waiting for a command, its next step finds that out again.
  waiting_ = false;
  wake_.notify(sc_core::SC_ZERO_TIME);
}

void BoardController::send(uint64_t command, const std::array<uint64_t, 2>& arguments) {
  mailbox = {MailboxStatus::busy, command, arguments};
  for (const Register& reg : {board_reg::result_0, board_reg::result_1, board_reg::result_2, board_reg::result_3})
    hardware.registers[reg] = 0;
  if (std::exchange(waiting_, false)) wake_.notify(sc_core::SC_ZERO_TIME);
}

void BoardController::step() {
  constexpr int64_t budget = 4096;
  if (stopped_) return;
  const Cycles before = core_->clock();
  try {
    const Stop reason = core_->take_turn({budget}).stop;
    print_console();
    if (reason == Stop::exited) return stop("exited");
    if (reason == Stop::sync || reason == Stop::skip) return stop("tried to sync");
    waiting_ = reason == Stop::access && !serve_access();
  } catch (const Trap& trap) {
    print_console();
    crash_ = trap.fault;
    return stop(fmt::format("stopped with {} ({:#x})", describe(trap.fault.cause).name, trap.fault.value));
  }
  if (waiting_) return;
  // The supervisor's clock stands still while a worker runs, and time must not.
  const auto cycles = static_cast<double>(
      std::max<int64_t>((core_->clock() - before).value, core_->locate({}).context == 0 ? 1 : budget));
  wake_.notify(sc_core::sc_time(cycles / static_cast<double>(machine_.board.clock), sc_core::SC_SEC) +
               hardware.take_stall());
}

bool BoardController::serve_access() {
  PeripheralAccess access = core_->access();
  if (!access.write && access.offset == board_reg::command.offset && mailbox.status != MailboxStatus::busy)
    return false;
  hardware.registers.access(access.offset, storage_of(access.value), access.write);
  core_->finish_access(access.value, {});
  return true;
}

void BoardController::print_console() {
  for_each_console_record(std::exchange(core_->console(), {}), [&](uint32_t /*file*/, std::string_view text) {
    on_notice(
        fmt::format("the board's firmware says: {}", text.substr(0, text.size() - (text.ends_with('\n') ? 1 : 0))));
  });
}

void BoardController::stop(std::string_view why) {
  stopped_ = true;
  on_notice(fmt::format("the board's firmware {} at pc {:#x}", why, core_->locate({}).pc.value));
}

}  // namespace ipusim::sim
