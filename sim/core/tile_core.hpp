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

  void set_checking(const Codelets* codelets) override;
  void archive(Archive& archive) override;

  void add(TileObserver& observer) override;
  void remove(TileObserver& observer) override;
  void set_marks(const std::set<uint32_t>& addresses) override;
  [[nodiscard]] const TileEnvironment& environment() const override { return environment_; }
  [[nodiscard]] int64_t retired() const override { return retired_; }
  [[nodiscard]] bool is_repeatable() const override {
    return !has_peripherals_ && processor_ == nullptr && !has_datapath_ && !memory_.is_timing_only();
  }
  [[nodiscard]] std::optional<uint32_t> peek_csr(uint32_t number) override;
  bool poke_csr(uint32_t number, uint32_t value) override;
  [[nodiscard]] uint32_t context_number() const override { return in_worker() ? launch_.current + 1 : 0; }
  Context* live_context(uint32_t number) override;
  [[nodiscard]] std::optional<Context> waiting_worker(uint32_t number) const override;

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
  [[nodiscard]] WatchedMemory watch() { return {memory_, steady_, compiler_, !in_worker(), checker_.get()}; }

  [[nodiscard]] bool may_use_supersteps() const;
  /// Returns null, with nothing done, unless a compiled superstep is valid and fits in the turn.
  Superstep* run_compiled(Cycles deadline);
  void trace_compiled(const Superstep::Work& work);
  /// Takes the turn. Returns null unless it was a whole superstep that could be compiled.
  Superstep* run_and_compile(Cycles deadline, Arena::Cursor& arena);

  /// Runs the present context until it needs the tile, or the budget is spent.
  Interpreted run_scalars();
  Stop run_until_stopped(Cycles deadline);
  Progress take_plain_turn(const Turn& turn);
  /// This also tells the observers and the checker of the turn.
  Progress take_watched_turn(const Turn& turn);
  /// Call it whenever anything is attached or removed.
  void review_attachments();
  /// The least of the observers' TileObserver::next_interest.
  [[nodiscard]] Cycles next_interest(Cycles now) const;
  /// How many instructions can run before anything attached has to see one.
  [[nodiscard]] int64_t unseen_instructions();
  [[nodiscard]] bool is_at_mark() { return memory_.marks().contains(context().pc); }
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
  void join() {
    clock_ = std::max(clock_, workers_end_);
    if (is_checked_) checker_->join();
  }
  /// Tells the checker that the present context begins or goes on.
  void check_context();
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
  /// Something attached may have to see single instructions in this turn.
  bool may_step_ = false;
  /// It has observers or a checker.
  bool is_watched_ = false;
  bool is_checked_ = false;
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
  std::unique_ptr<AccessChecker> checker_;
  /// While it is watched, this has what has been written to its memory since its last turn.
  std::vector<AddressRange> written_from_outside_;
  RandomGenerator random_;
  /// The units' work since `report_activity`, and what `retired_` was then.
  Activity unreported_;
  int64_t retired_when_reported_ = 0;
  /// While a superstep is being compiled, these are its compiler and the time at which it began.
  SuperstepCompiler* compiler_ = nullptr;
  Cycles release_;
};

}  // namespace ipusim::sim
