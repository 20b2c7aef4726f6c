#pragma once

#include <chrono>
#include <future>
#include <optional>

#include "runtime/device/checkpoint_options.hpp"
#include "runtime/device/device.hpp"
#include "runtime/executable/executable.hpp"
#include "runtime/executable/run_mode.hpp"
#include "runtime/streams/stream.hpp"
#include "spec/host_memory.hpp"
#include "spec/trace.hpp"
#include "support/error.hpp"

namespace ipusim {

class DmaQueue;
class RemoteBuffers;
class RunWatch;
struct StreamJournal;
class StreamPump;

struct RunOptions {
  /// The run fails if it takes longer. Zero is no limit.
  Cycles limit;
  /// The run fails, saying who waits for whom, if a source or sink blocks for longer. Zero is no limit.
  std::chrono::milliseconds stall_timeout{0};
  /// When a run is cancelled or a stream fails, the tiles get this long to finish the items that they have read.
  std::chrono::milliseconds grace{500};
  /// Called now and then during a long run.
  std::function<void(const RunCounters&)> progress;
  /// Given what each `printf` of a tile says, when its console is full or the run ends. By default it goes to standard
  /// output.
  std::function<void(ChipId, TileId, std::string_view)> output;
  /// If set, it is given each chip's trace, in order and in parts. A Profiler makes sense of that.
  std::function<void(ChipId, std::span<const TraceRecord>)> trace;
  /// If set, it is told when each stream item moved, in each stream's order. That changes no cycle count.
  std::function<void(const StreamInfo&, uint32_t replica, const StreamItemTimes&)> item_times;
  /// For this run alone, these take the place of what `Engine::connect` has connected. Threads that share an engine
  /// use them to keep their data apart.
  std::vector<StreamConnection> connections;
  /// A request here cancels this run and no other.
  std::stop_token stop;
  /// The trace also has records of activity, from which a Profiler tells the work and the energy of each step.
  bool traces_activity = false;
  /// A restored run is connected as the saved one was. Its sources must give the items that that one had read, and its
  /// sinks are first given those that it had written.
  CheckpointOptions checkpoints;
};

/// What a run throws after `Engine::cancel`.
class Cancelled : public ApplicationError {
 public:
  using ApplicationError::ApplicationError;
};

/// An executable on a device, with its streams and state.
///
/// Any thread may call it; calls that need the device wait for its present user, so not from a stream's callbacks.
/// Engines may share a device. One that loses its place has its variables saved, and restored when it next runs.
/// After an ApplicationError the engine can run again, with its variables as the failed run left them. After a
/// RecoverableError, call Device::recover first.
/// A forked child may destroy its copy, which leaves the parent's device alone. Any other use there is an InputError.
class Engine : Device::Tenant {
 public:
  /// Throws InputError if the executable was compiled for another machine.
  ///
  /// In a timing-only engine, only the tensors, streams and remote buffers that have `decides_time` hold values.
  /// Reading any other is an InputError, no sink is given an item, and the other streams need not be connected.
  Engine(std::shared_ptr<const Executable> executable, std::shared_ptr<Device> device, RunMode mode = RunMode::full);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  /// Cancels and awaits any run, so it may not be called from that run's own callbacks.
  ~Engine() override;

  [[nodiscard]] const Executable& executable() const { return *executable_; }
  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] RunMode mode() const { return mode_; }

  /// False if all its chips are other ranks'.
  [[nodiscard]] bool is_here(uint32_t replica) const;

  /// Puts the executable on the tiles now, and not at the first run.
  void load();

  /// A broadcast stream has one source, given as replica 0's. A connection lasts until it is replaced.
  void connect(std::string_view stream, uint32_t replica, std::shared_ptr<StreamSource> source);
  void connect(std::string_view stream, uint32_t replica, std::shared_ptr<StreamSink> sink);

  void disconnect_all();
  /// For a feed queue that has connected its streams. While the name lives, no other queue on the device may have it.
  void use_queue_name(const std::shared_ptr<const std::string>& name);

  /// Runs a program, by default the first. When it returns or throws, every stream item is accounted for.
  RunCounters run(std::string_view program = {}, const RunOptions& options = {});

  /// As `run`, on another thread. Runs happen in the order in which they were asked for.
  std::future<RunCounters> run_async(std::string_view program = {}, RunOptions options = {});

  /// Makes the runs asked for so far throw Cancelled. It does not wait for them.
  void cancel();

  /// Who waits for whom, if the run is waiting for a source, a sink or the device right now.
  [[nodiscard]] std::optional<std::string> stall() const;

  /// A weight or a variable. Writing needs its shape and type, or a wider type, and by default reaches every replica.
  HostTensor read_tensor(std::string_view name, uint32_t replica = 0);
  void write_tensor(std::string_view name, const HostTensor& value, std::optional<uint32_t> replica = {});

  /// Restarts the random operations and stochastic rounding. Each replica draws its own numbers from it.
  void set_random_seed(uint32_t seed);

  /// Throws ApplicationError if the row was never written.
  HostTensor read_remote(std::string_view buffer, int64_t row, uint32_t replica = 0);
  /// `rows` is one row, or several along a leading axis. By default it reaches every replica.
  void write_remote(std::string_view buffer, int64_t first_row, const HostTensor& rows,
                    std::optional<uint32_t> replica = {});

 private:
  /// A run that has been asked for.
  struct Turn {
    size_t program;
    std::shared_ptr<RunWatch> watch;
    std::shared_future<void> previous;
    std::promise<void> finished;
  };

  Turn take_turn(std::string_view program);
  RunCounters run_turn(Turn turn, const RunOptions& options);
  RunCounters run_resident(size_t program, const RunOptions& options, RunWatch& watch);
  RunCounters drive(size_t program, const RunOptions& options, RunWatch& watch);
  /// These three are in engine_checkpoints.cpp.
  [[nodiscard]] uint64_t identity_of(size_t program) const;
  /// In place of a release. The journal is then that of the saved run.
  void restore(size_t program, const RunOptions& options, RunWatch& watch, StreamJournal& journal);
  void save(size_t program, const RunOptions& options, StreamJournal& journal);
  void throw_if_stopped(const RunWatch& watch, const RunOptions& options) const;
  /// Lets a run that is ending early finish the items that it has begun.
  void drain(std::chrono::milliseconds grace);
  void make_resident(Device::Lease& lease);
  /// The caller holds a lease.
  void plug_in(uint32_t stream, const StreamConnection& connection);
  /// Whether the tiles hold its value, as all do unless the engine is timing-only.
  [[nodiscard]] bool has_values(const StoredTensor& tensor) const {
    return mode_ == RunMode::full || tensor.decides_time;
  }
  /// Stops the device, and sets it up for this engine's kind of run before anything is loaded.
  void prepare_tiles();
  /// Writes the code and the tensors of this rank's replicas to their tiles.
  void load_tiles();
  [[nodiscard]] std::vector<uint32_t> replicas_here() const;
  void set_tables();
  void boot();
  void claim_queue_names(const ProgramInfo& program);
  /// Waits briefly for the device to change state.
  DeviceState poll(uint64_t& events, const RunOptions& options = {});
  void read_consoles(const RunOptions& options);
  void read_traces(const RunOptions& options);
  /// For the handler of a run's exception: what the trace holds up to the failure.
  void read_last_traces(const RunOptions& options);
  void evict() override;
  void forget() override { resident_ = booted_ = false; }
  HostTensor read_resident(size_t tensor, uint32_t replica);
  uint32_t find_stream(std::string_view name, uint32_t replica, bool to_host) const;
  void check_replica(uint32_t replica) const;

  std::shared_ptr<const Executable> executable_;
  std::shared_ptr<Device> device_;
  RunMode mode_;
  std::unique_ptr<DmaQueue> dma_;
  /// It is null unless the executable has sync groups.
  std::unique_ptr<DmaMemory> sync_table_;
  std::unique_ptr<StreamPump> pump_;
  std::unique_ptr<RemoteBuffers> remote_;
  std::vector<std::weak_ptr<const std::string>> queue_names_;
  /// By tensor, then replica. Out of date for variables while the engine is resident.
  std::vector<std::vector<HostTensor>> values_;
  bool resident_ = false;
  bool booted_ = false;
  bool tracing_ = false;

  mutable std::mutex turns_mutex_;
  std::vector<std::weak_ptr<RunWatch>> watches_;
  std::shared_future<void> last_turn_;
};

}  // namespace ipusim
