#pragma once

#include <array>
#include <initializer_list>

#include "driver/bus.hpp"
#include "spec/counters.hpp"
#include "spec/fault.hpp"
#include "spec/mailbox.hpp"

namespace ipusim::driver {

struct RunRequest {
  uint32_t host_word = 0;
  /// Zero is no limit.
  Cycles limit;
};

struct StartRequest {
  uint32_t chips = 1;
  uint32_t tiles = 1;
  TileAddress entry;
  RunRequest run;
  /// The host address of so many SyncGroupBits. With none, tiles name a sync group by a bit for each of its chips.
  uint64_t sync_table = 0;
  uint32_t sync_groups = 0;
};

struct PendingConsole {
  ChipId chip;
  TileId tile;
  /// Zero if no tile has unread output.
  uint32_t bytes = 0;
};

enum class Reset {
  chips,
  links,
  chips_and_links,
  /// The board controller first, then the others.
  full,
};

struct MailboxRequest {
  MailboxCommand command;
  uint32_t first = 0;
  uint32_t second = 0;
  /// Enough for any command but a test, at any clock.
  Cycles timeout{10'000'000'000};
};

struct MailboxReply {
  MailboxStatus status = MailboxStatus::idle;
  std::array<uint64_t, 4> results{};
};

/// Operates one device through its registers. It is freestanding: no exceptions, heap or system calls.
class Driver {
 public:
  explicit Driver(Bus& bus) : bus_(bus) {}

  /// Checks what the device is, empties its streaming memory and does a full reset. Call this first.
  Status attach();
  /// Stops the device, and resets those parts through the board controller. Streaming memory is kept. Resetting the
  /// chips also does what `reset` does.
  Status recover(Reset parts);
  /// Sends the board controller a command, and waits for its answer.
  Status mailbox(const MailboxRequest& request, MailboxReply& reply);
  Status links_down(uint64_t& links) { return read(reg::links_down, links); }
  Status broken_rule(ProtocolRule& rule);
  /// Stops the device, zeroes its tiles' memory and forgets all settings.
  Status reset();
  /// Stops the tiles and clears any fault. Memory and settings are kept.
  Status stop();

  /// Copies the machine's YAML description to the start of `buffer`, and shortens that to fit.
  Status describe(std::span<std::byte>& buffer);
  /// What the device has to say about its fault, up to a zero byte.
  Status fault_text(std::span<std::byte, pci::fault_text_bytes> text) {
    return bus_.read(pci::Region::description, pci::fault_text_offset, text);
  }

  /// Runs `count` DmaDescriptors and waits for them, for at most `timeout` of the device's own time.
  /// A time-out stops the device.
  Status transfer(uint64_t list_address, uint32_t count, Cycles timeout);

  /// With the tiles idle. Turning it on makes all their memory unknown, so it comes before a program is loaded.
  Status set_timing_only(bool timing_only);
  /// With the tiles idle. Turning it on makes all their memory count as never written, so it too comes before a program
  /// is loaded. The codelets are then named one by one.
  Status set_checking(bool checking, TileAddress code_end = {});
  Status check_codelet(TileAddress entry, TileAddress field_letters);
  /// Starts idle tiles.
  Status start(const StartRequest& request);
  /// Lets tiles at a host sync run until the next one.
  Status release(const RunRequest& request);

  /// The runs that begin from now on pause at their first sync from this cycle, unless it is negative.
  Status set_pause(Cycles cycle);
  Status checkpoint_bytes(uint64_t& bytes) { return read(reg::checkpoint_bytes, bytes); }
  Status resume();
  /// With the tiles idle, goes on with the run whose checkpoint DMA has written.
  Status restore(Cycles limit);

  /// Takes the bits of INTERRUPTS raised since the last call. It waits only briefly, so there may be none.
  Status wait(uint64_t& events);

  Status state(DeviceState& state);
  Status counters(RunCounters& counters);
  Status fault(Fault& fault);
  Status exit_code(ChipId chip, TileId tile, uint8_t& code);
  Status pending_console(PendingConsole& console);

  Status trace_bytes(ChipId chip, uint64_t& bytes);

  /// These three take effect at the next start or release.
  Status set_tracing(bool tracing);
  Status set_tracing_of_activity(bool tracing);
  Status set_remote_buffers(uint64_t table_address, uint32_t buffers);
  Status set_streams(uint64_t table_address, uint32_t streams_per_chip);
  /// The index of the ring that the tiles wait for, or -1.
  Status waiting_stream(int64_t& ring);
  Status ring_doorbell();
  /// Has the chips come to rest between two passes of their loop, all after the same one. The state then becomes
  /// `drained`.
  Status drain();
  /// In a drain, in place of the doorbell: the awaited input will not come.
  Status give_up();

 private:
  struct Write {
    const Register& reg;
    uint64_t value;
  };

  Status write(std::initializer_list<Write> writes);
  /// Consecutive registers, from `first`.
  Status read(const Register& first, std::span<uint64_t> values);
  Status read(const Register& reg, uint64_t& value) { return read(reg, {&value, 1}); }
  Status take_interrupts();
  Status read_interrupts();
  /// Waits for any of these bits of INTERRUPTS, and takes them.
  Status await(uint64_t bits, uint64_t& raised);
  Status enable_function();
  Status command(MailboxCommand command);

  Bus& bus_;
  /// Acknowledged, but not yet handed out.
  uint64_t events_ = 0;
  /// A device may lack the registers for these, which are therefore left alone until a program needs them.
  bool has_set_sync_table_ = false;
  bool has_set_timing_only_ = false;
  bool has_set_checking_ = false;
  bool has_set_pause_ = false;
};

}  // namespace ipusim::driver
