#pragma once

#include "sim/blocks/matrix.hpp"
#include "sim/blocks/vector.hpp"
#include "sim/core/architecture/interrupts.hpp"
#include "sim/core/debuggable_core.hpp"
#include "sim/core/interpreter.hpp"
#include "sim/core/make_core.hpp"
#include "sim/core/supersteps/superstep_cache.hpp"
#include "sim/core/watched_memory.hpp"

namespace ipusim::sim {

/// A tile's supervisor, workers and units, with their timing.
///
/// An instruction's time depends only on its operands, and contexts meet only at start and join. So each worker runs
/// to its end, alone, as soon as it is started, and the supervisor then goes on from the time of the start.
///
/// The first time that it goes from one sync to the next, it compiles that superstep. Whenever the same one comes
/// again, it runs the compiled form and executes no instruction.
class TileCore final : public DebuggableCore {
 public:
  TileCore(const TileEnvironment& environment, TileId id, std::span<std::byte> memory);

  void attach(blocks::Replacements& replacements) override;
  /// The processor executes the supervisor from now on. It must outlive the core.
  void attach(blocks::Processor& processor);
  void start(TileAddress entry) override;
  Progress take_turn(const Turn& turn) override;

  void enable_peripherals(blocks::Peripheral* design) override;
  [[nodiscard]] PeripheralAccess access() override;
  void finish_access(uint32_t loaded, Cycles wait) override;

  [[nodiscard]] Fault locate(Fault fault) const override;
  [[nodiscard]] Cycles clock() const override { return clock_; }
  [[nodiscard]] Cycles context_clock() const override { return in_worker() ? worker_clock_ : clock_; }
  CodeMemory& memory() override { return memory_; }
  [[nodiscard]] size_t state_bytes() const override {
    return reinterpret_cast<const std::byte*>(&supervisor_.f) - reinterpret_cast<const std::byte*>(this);
  }
  void warm(Warming stage) const override;

  void add(TileObserver& observer) override {
    observers_.push_back(&observer);
    may_step_ = true;
  }
  void remove(TileObserver& observer) override {
    std::erase(observers_, &observer);
    may_step_ = needs_steps();
  }
  [[nodiscard]] uint32_t context_number() const override { return in_worker() ? launch_.current + 1 : 0; }
  Context* live_context(uint32_t number) override;
  [[nodiscard]] std::optional<Context> waiting_worker(uint32_t number) const override;

  /// The instructions that have retired since the start.
  [[nodiscard]] int64_t retired() const { return retired_; }

  /// The model executes the next instruction of any context, and says what it did. `last_stop` then tells whether the
  /// core has stopped. Throws Trap.
  blocks::Retirement step(Cycles deadline = no_deadline);

 private:
  class SupervisorView;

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

  [[nodiscard]] uint64_t sync_group() const { return uint64_t{sync_group_[1]} << 32 | sync_group_[0]; }
  [[nodiscard]] WatchedMemory watch() { return {memory_, steady_, compiler_, !in_worker()}; }

  [[nodiscard]] bool may_use_supersteps() const;
  /// Returns null, with nothing done, unless a compiled superstep is valid and fits in the turn.
  Superstep* run_compiled(Cycles deadline);
  void trace_compiled(const Superstep::Work& work);
  /// Takes the turn. Returns null unless it was a whole superstep that could be compiled.
  Superstep* run_and_compile(Cycles deadline, Arena::Cursor& arena);

  /// Runs the present context until it needs the tile, or the budget is spent.
  Interpreted run_scalars();
  Stop run_until_stopped(Cycles deadline);
  /// Whether anything is attached that may have to see single instructions.
  [[nodiscard]] bool needs_steps() const {
    return !observers_.empty() || processor_ != nullptr || peripheral_ != nullptr;
  }
  /// Takes a turn in which instructions are executed singly for as long as anything attached has to see them.
  Stop run_in_steps(Cycles deadline);
  Stop run_batch(Cycles deadline);
  Stop run_one(Cycles deadline);
  /// Brings the peripheral up to date if it may be acting, and takes its interrupt. Returns whether it may be.
  bool follow_peripheral();
  /// Executes `wfi` or `mret`, whose issue slot has been counted.
  void execute_privileged(const Instruction& instruction);
  /// The present context is held up for whole issue slots that cover this time.
  void stall(Cycles time);
  /// Accounts for what the interpreter did, and executes what it left. Returns Stop::budget to go on.
  Stop complete(const Interpreted& done, Cycles deadline);
  [[nodiscard]] Step next_step();
  [[nodiscard]] bool at_peripheral(const Interpreted& done);
  void prepare_worker(Context& worker, uint32_t index) const;
  /// Returns Stop::budget to go on.
  Stop execute(const Instruction& instruction);
  void issue(int64_t slots);
  void call_vector(TileAddress address, Slice slice);
  void call_matrix(TileAddress address, Slice slice);
  void occupy_unit(int64_t slots);
  void join() { clock_ = std::max(clock_, workers_end_); }
  void start_workers(uint32_t entry, uint32_t argument, uint32_t count);
  void enter_worker();
  void exit_worker();
  void trace_vertex(Cycles begin, Cycles end, uint32_t argument) {
    trace_.push_back({begin, end, TileAddress{argument}, static_cast<uint16_t>(id_.value), TraceRecord::Kind::vertex});
  }
  /// Hands on what has been done since a vertex last ended or the core last stopped.
  void report_activity(bool ends_vertex);
  Stop system_call();
  uint32_t write_console(uint32_t file, uint32_t address, uint32_t bytes);
  void access_csr(const Instruction& instruction);
  [[nodiscard]] uint32_t read_csr(const Instruction& instruction);
  void write_csr(const Instruction& instruction, uint32_t value);
  void seed(uint32_t value);

  // What a compiled superstep needs comes first, up to the supervisor's integer registers.
  const TileEnvironment& environment_;
  Cycles clock_;
  Cycles workers_end_;
  int64_t budget_ = 0;
  int64_t retired_ = 0;
  /// The present turn's.
  Activity* activity_ = nullptr;
  SyncOperands sync_;
  std::array<uint32_t, 2> sync_group_{};
  uint32_t float_traps_ = 0;
  bool io_tile_ = false;
  /// This is what `needs_steps` gives.
  bool may_step_ = false;
  /// RTL has the place of one of the units.
  bool has_datapath_ = false;
  SuperstepCache supersteps_;
  CodeMemory memory_;
  Context supervisor_;

  /// Workers run one after another, so they share this one context.
  Context worker_;
  TileId id_;
  Cycles worker_clock_;
  Launch launch_;
  SteadyWorker steady_;
  uint32_t worker_stack_top_ = 0;
  uint32_t worker_stack_bytes_ = 0;
  bool has_peripherals_ = false;
  blocks::Peripheral* peripheral_ = nullptr;
  Interrupts interrupts_;
  blocks::Processor* processor_ = nullptr;
  blocks::Block<blocks::AmpRequest>* matrix_datapath_ = nullptr;
  blocks::Block<blocks::VectorRequest>* vector_datapath_ = nullptr;
  std::vector<TileObserver*> observers_;
  RandomGenerator random_;
  /// The units' work since `report_activity`, and what `retired_` was then.
  Activity unreported_;
  int64_t retired_when_reported_ = 0;
  /// While a superstep is being compiled, these are its compiler and the time at which it began.
  SuperstepCompiler* compiler_ = nullptr;
  Cycles release_;
};

}  // namespace ipusim::sim
