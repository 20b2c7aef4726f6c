#pragma once

#include <functional>
#include <map>

#include "sim/base/register_bank.hpp"
#include "sim/chip/chip.hpp"
#include "sim/links/link_network.hpp"

namespace ipusim::sim {

/// What the board controller's firmware operates: chip resets, the memory tester and the links' trainers.
class BoardHardware : public sc_core::sc_module {
 public:
  /// The registers of spec/registers/board.rdl. The controller gives those of the mailbox their behaviour.
  RegisterBank registers{board_reg::all};

  /// What the host link supplies.
  struct Hooks {
    std::function<bool()> in_use;
    std::function<void()> stop_tiles;
    std::function<uint64_t()> host_link_errors;
  } hooks;

  BoardHardware(const sc_core::sc_module_name& name, const Machine& machine, Chips chips, LinkNetwork& links);

  /// Puts the chips in reset and takes the links down, as at power-on.
  void reset();
  /// While tiles run, the hardware has nothing under way.
  void archive(Archive& archive) { archive(registers, trained_); }
  /// How long the accesses since the last call keep the controller waiting.
  sc_core::sc_time take_stall() { return std::exchange(stall_, sc_core::SC_ZERO_TIME); }

  /// The chips that are out of reset, as bits.
  [[nodiscard]] uint64_t chips_ready() const;
  [[nodiscard]] uint64_t links_down() const;
  [[nodiscard]] bool links_were_trained() const { return trained_; }

 private:
  SC_HAS_PROCESS(BoardHardware);

  /// What the hardware finishes by itself after a delay. It is plain data, so that the agenda can be saved.
  struct Event {
    enum class Kind : uint8_t { chip_leaves_reset, link_training_ends };
    Kind kind;
    /// The number of the chip or the link.
    uint32_t index;
  };

  void wire_chips();
  void wire_links();
  /// These return null if the register names none.
  SystemChip* selected_chip();
  LinkHealth* selected_link();
  void reset_chip(SystemChip& chip);
  void test_memory(SystemChip& chip, uint32_t pattern);
  void train(size_t link);
  void plan(int64_t picoseconds, Event event);
  void happen(Event event);
  void do_what_is_due();

  const Machine& machine_;
  Chips chips_;
  LinkNetwork& links_;
  std::multimap<sc_core::sc_time, Event> agenda_;
  sc_core::sc_event due_;
  sc_core::sc_time stall_;
  bool trained_ = false;
};

}  // namespace ipusim::sim
