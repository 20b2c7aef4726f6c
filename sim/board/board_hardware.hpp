#pragma once

#include <functional>

#include "sim/base/register_bank.hpp"
#include "sim/chip/chip.hpp"
#include "sim/links/link_network.hpp"

namespace ipusim::sim {

/// What the board controller's firmware operates: chip resets, the memory tester and the links' trainers.
class BoardHardware : public sc_core::sc_module {
 public:
  /// Those of spec/registers/board.rdl. The controller wires the mailbox's.
  RegisterBank registers{board_reg::all};

  /// What the host link supplies.
  struct Hooks {
    std::function<bool()> in_use;
    std::function<void()> stop_tiles;
    std::function<uint64_t()> host_link_errors;
  } hooks;

  BoardHardware(const sc_core::sc_module_name& name, const Machine& machine,
                std::span<const std::unique_ptr<Chip>> chips, LinkNetwork& links);

  /// Puts the chips in reset and takes the links down, as at power-on.
  void reset();
  /// How long the accesses since the last call keep the controller waiting.
  sc_core::sc_time take_stall() { return std::exchange(stall_, sc_core::SC_ZERO_TIME); }

  /// As bits.
  [[nodiscard]] uint64_t chips_ready() const;
  [[nodiscard]] uint64_t links_down() const;
  [[nodiscard]] bool links_were_trained() const { return trained_; }

 private:
  SC_HAS_PROCESS(BoardHardware);

  void wire_chips();
  void wire_links();
  /// Null if the register names none.
  Chip* selected_chip();
  LinkHealth* selected_link();
  void reset_chip(Chip& chip);
  void test_memory(Chip& chip, uint32_t pattern);
  void train(LinkHealth& link);
  void after(int64_t picoseconds, std::function<void()> action);
  void do_what_is_due();

  const Machine& machine_;
  std::span<const std::unique_ptr<Chip>> chips_;
  LinkNetwork& links_;
  std::multimap<sc_core::sc_time, std::function<void()>> agenda_;
  sc_core::sc_event due_;
  sc_core::sc_time stall_;
  bool trained_ = false;
};

}  // namespace ipusim::sim
