#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "sim/blocks/transactions.hpp"
#include "sim/core/interpreter.hpp"
#include "sim/core/tile_observer.hpp"
#include "sim/units/random_generator.hpp"
#include "spec/machine/machine.hpp"
#include "spec/trace.hpp"

namespace ipusim::sim {

/// What the tiles of one chip share. It does not change while they run.
struct TileEnvironment {
  const Machine& machine;
  CodeCache& code;
  ChipId chip;
  uint32_t host_word = 0;
  bool tracing = false;
};

constexpr Cycles no_deadline{std::numeric_limits<int64_t>::max()};

/// Why a tile stopped running.
enum class Stop : uint8_t { budget, sync, skip, exited, console_full, access };

/// The operands of the sync, exchange or skip that a tile has stopped at.
struct SyncRequest {
  isa::Zone zone = isa::Zone::chip;
  TileAddress list;
  uint32_t list_bytes = 0;
  uint32_t syncs_to_skip = 0;
  /// The sync group registers, in the system zone.
  uint64_t group = 0;
};

/// A load or store of a word, at this offset from isa::peripheral_base.
struct PeripheralAccess {
  uint32_t offset = 0;
  uint32_t value = 0;
  bool write = false;
};

/// A tile's supervisor, workers and units, with their timing. Different tiles may run on different threads.
///
/// An instruction's time depends only on its operands, and contexts meet only at start and join. So each worker runs
/// to its end, alone, as soon as it is started, and the supervisor then goes on from the time of the start.
class TileCore {
 public:
  TileCore(const TileEnvironment& environment, TileId id, std::span<std::byte> memory);

  /// Starts the supervisor at cycle 0, with sp at the top of memory and all other state cleared.
  void start(TileAddress entry);

  /// Runs for about `budget` issue slots. Throws Trap, with the place filled in, on a fault or past `deadline`.
  Stop run(int64_t budget, Cycles deadline);

  /// Ends the sync or skip that `run` stopped at.
  void resume(Cycles now);

  /// From now on, `run` stops at an access to a peripheral, and does so again until that is finished.
  void enable_peripherals() { has_peripherals_ = true; }
  [[nodiscard]] PeripheralAccess access();
  /// It takes an issue slot, and then as many more as cover `wait`.
  void finish_access(uint32_t loaded, Cycles wait = {});

  void use(rtl::Block<rtl::AmpRequest>* datapath) { datapath_ = datapath; }

  /// The observer must outlive its place here.
  void add(TileObserver& observer) { observers_.push_back(&observer); }
  void remove(TileObserver& observer) { std::erase(observers_, &observer); }

  /// The context that executes next: 0 is the supervisor, i + 1 is worker i.
  [[nodiscard]] uint32_t context_number() const { return in_worker() ? launch_.current + 1 : 0; }
  /// Null for a worker that is not the one executing.
  Context* live_context(uint32_t number);
  /// What a worker will start with, if it has been started and has yet to execute.
  [[nodiscard]] std::optional<Context> waiting_worker(uint32_t number) const;
  /// What `run` last returned, or Stop::budget if the tile has gone on since.
  [[nodiscard]] Stop last_stop() const { return last_stop_; }

  /// A fault of the running context's present instruction.
  [[nodiscard]] Fault locate(Fault fault) const;

  /// The supervisor's time.
  [[nodiscard]] Cycles clock() const { return clock_; }
  /// That of the context that executes next.
  [[nodiscard]] Cycles context_clock() const { return in_worker() ? worker_clock_ : clock_; }
  [[nodiscard]] int64_t retired() const { return retired_; }
  [[nodiscard]] const SyncRequest& request() const { return request_; }
  [[nodiscard]] bool is_io_tile() const { return io_tile_; }
  [[nodiscard]] uint8_t exit_code() const { return exit_code_; }
  TileMemory& memory() { return memory_; }
  /// ConsoleRecords that the host has not read yet.
  std::string& console() { return console_; }
  /// The vertices that have ended since the chip last took them.
  std::vector<TraceRecord>& trace() { return trace_; }

 private:
  /// The workers of one `start`.
  struct Launch {
    uint32_t entry = 0;
    uint32_t argument = 0;
    uint32_t count = 0;
    /// The worker that is running, or `count` when the supervisor is.
    uint32_t current = 0;
  };

  [[nodiscard]] bool in_worker() const { return launch_.current < launch_.count; }
  Context& context() { return in_worker() ? worker_ : supervisor_; }

  Stop run_until_stopped(Cycles deadline);
  Stop run_observed(Cycles deadline);
  /// Accounts for what the interpreter did, and executes what it left. Returns Stop::budget to go on.
  Stop complete(const Interpreted& done, Cycles deadline);
  [[nodiscard]] Step next_step();
  [[nodiscard]] bool at_peripheral(const Interpreted& done);
  void prepare_worker(Context& worker, uint32_t index) const;
  /// Returns Stop::budget to go on.
  Stop execute(const Instruction& instruction);
  void issue(int64_t slots);
  void occupy_unit(int64_t slots);
  void join() { clock_ = std::max(clock_, workers_end_); }
  void start_workers(uint32_t entry, uint32_t argument, uint32_t count);
  void enter_worker();
  Stop system_call();
  uint32_t write_console(uint32_t file, uint32_t address, uint32_t bytes);
  void access_csr(const Instruction& instruction);
  [[nodiscard]] uint32_t read_csr(const Instruction& instruction);
  void write_csr(const Instruction& instruction, uint32_t value);
  void seed(uint32_t value);

  const TileEnvironment& environment_;
  TileId id_;
  TileMemory memory_;
  Cycles clock_;
  Cycles worker_clock_;
  Cycles workers_end_;
  int64_t budget_ = 0;
  int64_t retired_ = 0;
  Launch launch_;
  SyncRequest request_;
  uint32_t worker_stack_top_ = 0;
  uint32_t worker_stack_bytes_ = 0;
  std::array<uint32_t, 2> sync_group_{};
  uint32_t float_traps_ = 0;
  bool io_tile_ = false;
  bool has_peripherals_ = false;
  Stop last_stop_ = Stop::budget;
  std::vector<TileObserver*> observers_;
  Context supervisor_;
  /// Serves each worker in turn.
  Context worker_;
  RandomGenerator random_;
  uint8_t exit_code_ = 0;
  std::string console_;
  std::vector<TraceRecord> trace_;
  rtl::Block<rtl::AmpRequest>* datapath_ = nullptr;
};

}  // namespace ipusim::sim
