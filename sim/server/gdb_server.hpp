#pragma once

#include "sim/debug/tile_debugger.hpp"
#include "sim/ipu.hpp"
#include "sim/server/gdb_channel.hpp"

namespace ipusim::sim {

/// GDB's remote protocol for one tile or the board controller, in all-stop mode.
/// Thread 1 is the supervisor, and thread i + 2 is worker i.
/// Call it between steps of the kernel, and take no step while it `holds` the device.
class GdbServer {
 public:
  /// It holds the device at once, or with `at_start` from the core's next instruction. With no place, the core is the
  /// board controller.
  GdbServer(Ipu& ipu, std::optional<TilePlace> place, GdbChannel channel, bool at_start);

  [[nodiscard]] std::optional<TilePlace> place() const { return place_; }
  [[nodiscard]] int socket() const { return channel_.socket(); }
  [[nodiscard]] bool holds() const { return phase_ == Phase::halted || has_work(); }
  /// It is replaying the past, which `update` goes on with.
  [[nodiscard]] bool has_work() const { return phase_ == Phase::running && debugger_.is_replaying(); }
  [[nodiscard]] bool is_over() const { return phase_ == Phase::over; }

  /// When the socket is readable.
  void receive();
  /// After each step: tells GDB if the tile has halted, the device has faulted or the program has ended.
  void update();
  /// The device's owner has left, which ends a program that GDB waits for.
  void end_program(uint8_t code = 0);

 private:
  enum class Phase : uint8_t { starting, halted, running, over };
  /// Nothing, if the answer comes later.
  using Answer = std::optional<std::string>;

  void serve_packets();
  Answer answer(std::string_view packet);
  Answer answer_query(std::string_view packet);
  Answer resume(std::string_view actions);
  Answer reverse(bool steps);
  [[nodiscard]] std::string state();
  void report(const Halt& stop);
  /// Shows a line in GDB while it waits for a stop.
  void tell(const std::string& text);
  std::string access_memory(bool write, std::string_view arguments);
  std::string set_point(bool insert, std::string_view arguments);
  [[nodiscard]] std::string describe_thread(uint32_t context);
  /// The context of a thread's number. 0 and -1 mean the one that executes.
  [[nodiscard]] uint32_t context_of(std::string_view thread) const;
  void halt_at(const Fault& fault);
  void halt(int signal, uint32_t context, std::string_view reason = "");

  Ipu& ipu_;
  std::optional<TilePlace> place_;
  DebuggableCore& core_;
  TileDebugger debugger_;
  GdbChannel channel_;
  Phase phase_ = Phase::starting;
  DeviceState seen_state_;
  bool has_seen_crash_ = false;
  std::string stop_reply_;
  /// Whose registers GDB means, and whom an `s` packet steps.
  uint32_t selected_ = 0;
  std::optional<uint32_t> resumed_;
};

}  // namespace ipusim::sim
