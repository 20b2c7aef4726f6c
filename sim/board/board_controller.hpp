#pragma once

#include "sim/board/board_hardware.hpp"
#include "spec/elf_file.hpp"

namespace ipusim::sim {

/// What the host and the controller's firmware share.
struct Mailbox {
  MailboxStatus status = MailboxStatus::idle;
  uint64_t command = 0;
  std::array<uint64_t, 2> arguments{};
  std::array<uint64_t, 4> results{};
};

/// The board's microcontroller: a tile's core, at its own clock, whose peripherals are the mailbox and the board.
class BoardController : public sc_core::sc_module {
 public:
  BoardHardware hardware;
  Mailbox mailbox;

  std::function<void()> on_answer;
  /// Told what the firmware prints, and why it stops.
  std::function<void(const std::string&)> on_notice;

  /// Throws InputError if the machine names firmware that it cannot run.
  BoardController(const sc_core::sc_module_name& name, const Machine& machine, CodeCache& code, Chips chips,
                  LinkNetwork& links);

  /// Loads the firmware afresh, and empties the mailbox.
  void restart();
  /// It answers nothing more until a restart.
  void hang() { stopped_ = true; }
  /// Gives the firmware a command. The mailbox must not be busy.
  void send(uint64_t command, const std::array<uint64_t, 2>& arguments);

  void archive(Archive& archive);
  /// For a debugger.
  Core& core() { return *core_; }
  /// The fault that has stopped the firmware since the last restart, if any.
  [[nodiscard]] const std::optional<Fault>& crash() const { return crash_; }

 private:
  SC_HAS_PROCESS(BoardController);

  void load();
  void wire_mailbox();
  void step();
  /// False if the firmware must wait for a command.
  bool serve_access();
  void print_console();
  void stop(std::string_view why);

  const Machine& machine_;
  ElfFile firmware_;
  TileEnvironment environment_;
  std::vector<std::byte> memory_;
  std::unique_ptr<Core> core_;
  sc_core::sc_event wake_;
  bool waiting_ = false;
  bool stopped_ = false;
  std::optional<Fault> crash_;
};

}  // namespace ipusim::sim
