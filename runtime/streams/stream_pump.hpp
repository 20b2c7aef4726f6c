#pragma once

#include "runtime/device/device.hpp"
#include "runtime/executable/executable.hpp"
#include "runtime/executable/run_mode.hpp"
#include "runtime/streams/stream.hpp"
#include "runtime/streams/stream_journal.hpp"
#include "spec/host_memory.hpp"

namespace ipusim {

/// Serves an executable's streams: it moves items between their sources and sinks and their rings in DMA memory.
/// Rings are numbered chip * streams + stream, and are empty between runs. Use it under a lease.
class StreamPump {
 public:
  /// Told the ring whose source or sink is being waited for, then -1.
  using WaitObserver = std::function<void(int64_t ring)>;

  using TimesObserver = std::function<void(const StreamInfo&, uint32_t replica, const StreamItemTimes&)>;

  /// When it ends, the pump has the connections again that it had when this was made.
  class KeptConnections {
   public:
    explicit KeptConnections(StreamPump& pump);
    KeptConnections(const KeptConnections&) = delete;
    KeptConnections& operator=(const KeptConnections&) = delete;
    ~KeptConnections();

   private:
    StreamPump& pump_;
    std::vector<std::pair<std::shared_ptr<StreamSource>, std::shared_ptr<StreamSink>>> kept_;
  };

  /// In a timing-only run, sinks are given nothing. An input that decides no time needs no source, and if it has one,
  /// that only says how many items there are.
  StreamPump(Device& device, const Executable& executable, RunMode mode = RunMode::full);

  [[nodiscard]] uint64_t table_address() const { return memory_.address(); }

  void connect(uint32_t stream, uint32_t replica, std::shared_ptr<StreamSource> source);
  void connect(uint32_t stream, uint32_t replica, std::shared_ptr<StreamSink> sink);

  void disconnect_all();

  /// Throws InputError if one of the program's streams is not connected for one of these replicas.
  void begin_run(const ProgramInfo& program, std::span<const uint32_t> replicas, std::stop_token stop,
                 WaitObserver observer, TimesObserver times_observer);

  /// Straight after `begin_run`, takes those items from the sources and gives those to the sinks. Throws InputError if
  /// they do not suit the run.
  void replay(const StreamJournal& journal);
  /// Until it is given null or the run ends, every item that moves is added to the journal.
  void record_into(StreamJournal* journal) { journal_ = journal; }

  /// Completes what the device has read, delivers what it has written, and prefetches. True if any ring moved.
  bool service();

  /// Gets the device the item that it waits for on a ring, however long that takes. False if stopped first.
  bool unblock(int64_t ring);

  /// In a drain: serves the ring that the device waits for, if its source has an item to give at once. It asks for
  /// nothing ahead, and keeps any error for `end_run`.
  bool unblock_last(int64_t ring);
  [[nodiscard]] bool run_has_streams() const { return !active_.empty(); }
  /// With the device at rest: settles every ring, even if callbacks throw, and then throws the first of those errors.
  void end_run();

  /// As "stream 'x' of replica 0".
  [[nodiscard]] std::string describe(int64_t ring) const;

 private:
  struct Channel {
    int64_t index;
    const StreamInfo* info;
    const DmaMemory* memory;
    StreamRing* ring;
    std::span<std::byte> slots;
    /// A StreamItemTimes for each slot.
    std::span<std::byte> times;
    std::shared_ptr<StreamSource> source;
    std::shared_ptr<StreamSink> sink;
    uint64_t completed = 0;
    /// Its source or sink has thrown or ended in this run.
    bool failed = false;

    [[nodiscard]] bool has_values() const { return ring->address != no_items; }
    [[nodiscard]] uint64_t device_count() const;
    [[nodiscard]] std::span<std::byte> slot_of(uint64_t item) const;
    [[nodiscard]] std::span<std::byte> next_slot() const { return slot_of(ring->host_count); }
    void advance() const;
    void set_host_count(uint64_t count) const;
  };

  [[nodiscard]] uint32_t replica_of(int64_t ring) const;
  Channel& channel_of(uint32_t stream, uint32_t replica);
  /// Runs a user's code, and gives its exceptions a place.
  template <typename Call>
  auto guarded(Channel& channel, Call call);
  /// Collects from every ring, even if callbacks throw.
  void collect_all();
  void attempt(const std::function<void()>& action);
  bool collect(Channel& channel);
  /// Tells the observer of the item that has just been completed.
  void report_times(Channel& channel);
  void record(const Channel& channel);
  bool prefetch(Channel& channel);

  const Executable& executable_;
  DmaMemory memory_;
  std::vector<Channel> channels_;
  std::vector<Channel*> active_;
  std::stop_token stop_;
  WaitObserver observer_;
  TimesObserver times_observer_;
  StreamJournal* journal_ = nullptr;
  std::exception_ptr first_error_;
};

}  // namespace ipusim
