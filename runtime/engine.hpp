#pragma once

/// @file
/// The engine, which loads a compiled executable onto a device, connects its streams and runs its programs.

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

/// The limits, callbacks and stream connections of one run. By default a run has no limits and records no trace.
struct RunOptions {
  /// The run fails if it takes more simulated cycles than this. Zero means no limit.
  Cycles limit;
  /// The run throws ApplicationError, saying who waits for whom, if a source or sink blocks for longer than this in
  /// wall-clock time. Zero means no limit.
  std::chrono::milliseconds stall_timeout{0};
  /// When a run is cancelled or a stream fails, the tiles get this long to finish the items that they have read.
  std::chrono::milliseconds grace{500};
  /// If set, it is called periodically during a long run, with the counters so far.
  std::function<void(const RunCounters&)> progress;
  /// Receives the text of each `printf` of a tile, when the tile's console is full or the run ends. By default the text
  /// goes to standard output.
  std::function<void(ChipId, TileId, std::string_view)> output;
  /// If set, it receives each chip's trace records, in order and in batches. Pass them to Profiler::add to get a
  /// profile.
  std::function<void(ChipId, std::span<const TraceRecord>)> trace;
  /// If set, it is told when each stream item moved, in each stream's order. That changes no cycle count.
  std::function<void(const StreamInfo&, uint32_t replica, const StreamItemTimes&)> item_times;
  /// For this run alone, these take the place of what `Engine::connect` has connected. Threads that share an engine
  /// use them to keep their data apart.
  std::vector<StreamConnection> connections;
  /// A stop request on this token cancels this run and no other.
  std::stop_token stop;
  /// The trace also has records of activity, from which a Profiler tells the work and the energy of each step.
  bool traces_activity = false;
  /// Where to save a checkpoint of the run, or which one to restore. A restored run must be connected as the saved run
  /// was: its sources must give again the items that the saved run had read, and its sinks first receive those that it
  /// had written.
  CheckpointOptions checkpoints;
};

/// What a run throws after `Engine::cancel`.
class Cancelled : public ApplicationError {
 public:
  using ApplicationError::ApplicationError;
};

/// Runs one executable on one device, and keeps its stream connections and its variables between runs.
///
/// Any thread may call an engine. A call that needs the device waits for the device's present user, so it may not be
/// made from a run's own callbacks. Engines may share a device: when another engine takes over the tiles, this one's
/// variables are saved on the host, and they are restored when it next runs.
///
/// After an ApplicationError the engine can run again, with its variables as the failed run left them. After a
/// RecoverableError, call Device::recover first. A forked child may destroy its copy, which leaves the parent's device
/// alone. Any other use in the child throws InputError.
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

  /// Returns whether this process simulates any chip of the replica. It is false only in an MPI job, when other ranks
  /// have all of the replica's chips.
  [[nodiscard]] bool is_here(uint32_t replica) const;

  /// Loads the executable onto the tiles now. Otherwise the first run does so.
  void load();

  /// Connects a host-to-device stream of one replica to a source, until another connection replaces it. A broadcast
  /// stream has one source, which is connected as replica 0. Throws InputError if there is no such stream or replica,
  /// or if the stream goes the other way.
  void connect(std::string_view stream, uint32_t replica, std::shared_ptr<StreamSource> source);
  /// Connects a device-to-host stream of one replica to a sink, under the same rules as for a source.
  void connect(std::string_view stream, uint32_t replica, std::shared_ptr<StreamSink> sink);

  /// Releases every source and sink that has been connected.
  void disconnect_all();
  /// Registers the name of a feed queue that has connected its streams. While the string lives, no other queue of that
  /// name may run on the device. The queues call this themselves.
  void use_queue_name(const std::shared_ptr<const std::string>& name);

  /// Runs the named program, by default the first, and returns its cycle counts when it has finished. Whether it
  /// returns or throws, every item that a source handed out has been completed or invalidated.
  ///
  /// Throws InputError for an unknown program, ApplicationError if the program or a stream fails, Cancelled if the run
  /// is cancelled, and RecoverableError or UnrecoverableError if the device fails.
  RunCounters run(std::string_view program = {}, const RunOptions& options = {});

  /// Starts `run` on another thread. The future gives the counters, or throws the run's error. Runs execute in the
  /// order in which they were requested.
  std::future<RunCounters> run_async(std::string_view program = {}, RunOptions options = {});

  /// Makes all runs requested so far throw Cancelled, whether they have started or not. It does not wait for them.
  void cancel();

  /// Returns a sentence that says who waits for whom, if a run is blocked on a source, a sink or the device right now.
  [[nodiscard]] std::optional<std::string> stall() const;

  /// Returns the present value of a weight or variable in one replica.
  HostTensor read_tensor(std::string_view name, uint32_t replica = 0);
  /// Replaces the value of a weight or variable, by default in every replica. The value must have the tensor's shape,
  /// and its type or the 64-bit counterpart of that type. Throws InputError if it does not, or if the compiler folded
  /// constants from the tensor.
  void write_tensor(std::string_view name, const HostTensor& value, std::optional<uint32_t> replica = {});

  /// Reseeds the random operations and stochastic rounding. Each replica derives its own sequence from the seed.
  void set_random_seed(uint32_t seed);

  /// Returns one row of a remote buffer. Throws ApplicationError if the row was never written.
  HostTensor read_remote(std::string_view buffer, int64_t row, uint32_t replica = 0);
  /// Writes rows of a remote buffer from `first_row` on, by default in every replica. `rows` is one row, or several
  /// along a leading axis.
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
