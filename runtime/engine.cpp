#include "runtime/engine.hpp"

#include <algorithm>
#include <cstdio>
#include <tuple>

#include "runtime/device/checkpoint_file.hpp"
#include "runtime/device/console.hpp"
#include "runtime/device/fault_report.hpp"
#include "runtime/device/loader.hpp"
#include "runtime/device/management_client.hpp"
#include "runtime/executable/executable_format.hpp"
#include "runtime/ranks/job.hpp"
#include "runtime/remote/remote_buffers.hpp"
#include "runtime/streams/run_watch.hpp"
#include "runtime/streams/stream_pump.hpp"
#include "spec/sync_table.hpp"
#include "support/at_exit.hpp"
#include "support/bytes.hpp"
#include "support/internal_error.hpp"
#include "support/named.hpp"

namespace ipusim {
namespace {

constexpr std::string_view loading = "loading the executable";

std::string describe_wait(const StreamPump& pump, const Executable& executable, int64_t ring) {
  if (ring == RunWatch::device) return "the run waits for the device, which another run or call is using";
  const bool to_host = executable.streams[ring % std::ssize(executable.streams)].to_host;
  return fmt::format("the device waits for the host to {} {}", to_host ? "take an item from" : "supply an item on",
                     pump.describe(ring));
}

/// Of what the tiles are loaded with.
std::string checksums_of(const Executable& executable) {
  std::vector<uint64_t> sums = {format::checksum(executable.code.bytes())};
  for (const Blob& image : executable.tile_images) sums.push_back(format::checksum(image.bytes()));
  for (const StoredTensor& tensor : executable.tensors)
    sums.push_back(tensor.initial.is_absent() ? 0 : format::checksum(tensor.initial.bytes()));
  return std::to_string(format::checksum(std::as_bytes(std::span(sums))));
}

}  // namespace

Engine::Engine(std::shared_ptr<const Executable> executable, std::shared_ptr<Device> device, RunMode mode)
    : executable_(std::move(executable)), device_(std::move(device)), mode_(mode) {
  device_->owner().check("the device");
  if (Job* job = device_->job())
    job->check_same("program or weights", checksums_of(*executable_) + std::to_string(static_cast<int>(mode)));
  executable_->check_runs_on(device_->machine());
  if (mode == RunMode::timing_only && has_rtl(*device_))
    throw InputError("RTL works on values, so a machine with any has no timing-only runs");
  if (const Share& share = device_->share(); share.ranks > 1 && share.chips != executable_->total_chips()) {
    throw InputError("the executable needs {} chips, and the ranks have divided {}", executable_->total_chips(),
                     share.chips);
  }
  for (const StoredTensor& tensor : executable_->tensors) values_.emplace_back(executable_->replicas, tensor.initial);
  const Device::Lease lease(*device_);
  during(loading, [&] {
    auto dma = std::make_unique<DmaQueue>(*device_);
    auto pump = std::make_unique<StreamPump>(*device_, *executable_, mode);
    auto remote = std::make_unique<RemoteBuffers>(*device_, *dma, *executable_, mode);
    remote->write_initial_rows();
    if (const std::vector<SyncGroupBits> table = sync_table(executable_->sync_groups); !table.empty()) {
      sync_table_ = std::make_unique<DmaMemory>(*device_, std::span(table).size_bytes());
      copy_bytes(std::as_bytes(std::span(table)), sync_table_->bytes());
    }
    remote_ = std::move(remote);
    pump_ = std::move(pump);
    dma_ = std::move(dma);
  });
}

Engine::~Engine() {
  if (!device_->owner().is_this_one()) {
    // Their destructors would tell the parent's device to unmap memory that the parent still uses.
    [[maybe_unused]] const std::tuple abandoned(remote_.release(), pump_.release(), dma_.release(),
                                                sync_table_.release());
    return;
  }
  cancel();
  if (last_turn_.valid()) last_turn_.wait();
  Device::Lease lease(*device_, Device::Lease::ForTeardown{});
  lease.move_out(this);
  remote_.reset();
  pump_.reset();
  dma_.reset();
  sync_table_.reset();
}

bool Engine::is_here(uint32_t replica) const {
  for (uint32_t chip = 0; chip < executable_->chips; ++chip) {
    if (device_->share().holds(executable_->chip_of(replica, chip))) return true;
  }
  return false;
}

std::vector<uint32_t> Engine::replicas_here() const {
  std::vector<uint32_t> here;
  for (uint32_t replica = 0; replica < executable_->replicas; ++replica) {
    if (is_here(replica)) here.push_back(replica);
  }
  return here;
}

void Engine::load() {
  Device::Lease lease(*device_);
  during(loading, [&] { make_resident(lease); });
}

void Engine::make_resident(Device::Lease& lease) {
  lease.move_in(this);
  if (!resident_) {
    prepare_tiles();
    load_tiles();
    resident_ = true;
  }
  // A failed transfer, of any engine, leaves the tiles stopped.
  auto state = DeviceState::idle;
  if (booted_) device_->check(device_->driver().state(state));
  if (state != DeviceState::at_host_sync) boot();
}

void Engine::prepare_tiles() {
  device_->check(device_->driver().stop());
  device_->check(device_->driver().set_timing_only(mode_ == RunMode::timing_only));
  set_checking(*device_, device_->is_checking() && mode_ == RunMode::full, executable_->symbols,
               executable_->image_address);
}

void Engine::set_tables() {
  driver::Driver& driver = device_->driver();
  device_->check(driver.set_tracing(tracing_ = false));
  device_->check(driver.set_streams(pump_->table_address(), executable_->streams.size()));
  device_->check(driver.set_remote_buffers(remote_->table_address(), executable_->remote_buffers.size()));
}

void Engine::boot() {
  driver::Driver& driver = device_->driver();
  device_->check(driver.stop());
  set_tables();
  device_->check(driver.set_pause(Cycles{-1}));
  device_->check(driver.start({.chips = executable_->total_chips(),
                               .tiles = executable_->active_tiles(),
                               .entry = executable_->entry,
                               .sync_table = sync_table_ ? sync_table_->address() : 0,
                               .sync_groups = static_cast<uint32_t>(executable_->sync_groups.size())}));
  for (uint64_t events = 0; poll(events) != DeviceState::at_host_sync;) {
  }
  booted_ = true;
}

void Engine::read_consoles(const RunOptions& options) {
  const auto print = [&](ChipId chip, TileId tile, int /*file*/, std::string_view record) {
    const std::string text = format_print(record);
    if (options.output) return call_back(options.output, chip, tile, text);
    std::fwrite(text.data(), 1, text.size(), stdout);
  };
  drain_consoles(*device_, *dma_, executable_->active_tiles() * executable_->total_chips(), print);
}

void Engine::read_traces(const RunOptions& options) {
  for (ChipId chip; chip.value < executable_->total_chips(); ++chip.value) {
    uint64_t left = 0;
    device_->check(device_->driver().trace_bytes(chip, left));
    while (left > 0) {
      std::vector<TraceRecord> records(std::min<size_t>(left / sizeof(TraceRecord), 2 * trace_capacity));
      const auto bytes = std::as_writable_bytes(std::span(records));
      dma_->read({DmaKind::from_trace, chip}, bytes.size(),
                 [&](std::span<const std::byte> read) { copy_bytes(read, bytes); });
      dma_->flush();
      call_back(options.trace, chip, records);
      left -= bytes.size();
    }
  }
}

void Engine::read_last_traces(const RunOptions& options) {
  try {
    throw;
  } catch (const ApplicationError&) {
    if (options.trace) read_traces(options);
  } catch (...) {
    // The device, or the taker of the trace, is not sound.
  }
}

DeviceState Engine::poll(uint64_t& events, const RunOptions& options) {
  auto state = DeviceState::running;
  device_->check(device_->driver().wait(events));
  if ((events & reg::interrupts_state) != 0) device_->check(device_->driver().state(state));
  if ((events & (reg::interrupts_console | reg::interrupts_state)) != 0) {
    if (executable_->prints) read_consoles(options);
    if (options.trace) read_traces(options);
  }
  try {
    if (state == DeviceState::faulted)
      throw_fault(*device_, {executable_->symbols, executable_.get(), executable_->elf.bytes()});
  } catch (const CheckpointRefused& refusal) {
    if (options.checkpoints.restore.empty()) throw;
    resident_ = false;
    throw InputError("cannot restore {}: {}", options.checkpoints.restore, refusal.what());
  }
  if (state == DeviceState::halted) throw ApplicationError("the tiles exited in the middle of the program");
  return state;
}

uint32_t Engine::find_stream(std::string_view name, uint32_t replica, bool to_host) const {
  // An input and an output may share a name, as they do in a model that passes one through.
  const auto& streams = executable_->streams;
  size_t index =
      std::ranges::find_if(streams, [&](const StreamInfo& s) { return s.name == name && s.to_host == to_host; }) -
      streams.begin();
  if (index == streams.size()) index = index_named(streams, name, "stream");
  const StreamInfo& stream = executable_->streams[index];
  check_replica(replica);
  if (stream.to_host != to_host) {
    throw InputError("stream '{}' goes {}", name,
                     stream.to_host ? "to the host, and needs a sink" : "to the device, and needs a source");
  }
  if (stream.broadcast && replica != 0)
    throw InputError("stream '{}' is a broadcast: connect it once, as replica 0", name);
  return static_cast<uint32_t>(index);
}

void Engine::check_replica(uint32_t replica) const {
  if (replica >= executable_->replicas) {
    throw InputError("there is no replica {}: the executable has {}", replica, executable_->replicas);
  }
}

void Engine::connect(std::string_view stream, uint32_t replica, std::shared_ptr<StreamSource> source) {
  const uint32_t index = find_stream(stream, replica, false);
  const Device::Lease lease(*device_);
  plug_in(index, {.replica = replica, .source = std::move(source)});
}

void Engine::connect(std::string_view stream, uint32_t replica, std::shared_ptr<StreamSink> sink) {
  const uint32_t index = find_stream(stream, replica, true);
  const Device::Lease lease(*device_);
  plug_in(index, {.replica = replica, .sink = std::move(sink)});
}

void Engine::plug_in(uint32_t stream, const StreamConnection& connection) {
  const StreamInfo& info = executable_->streams[stream];
  if (info.to_host) return pump_->connect(stream, connection.replica, connection.sink);
  if (!info.broadcast || !connection.source) return pump_->connect(stream, connection.replica, connection.source);
  // An item is kept until all its readers have it, so replicas of other ranks get none.
  const std::vector<uint32_t> here = replicas_here();
  auto readers = fan_out(connection.source, here.size());
  for (size_t i = 0; i < here.size(); ++i) pump_->connect(stream, here[i], std::move(readers[i]));
}

void Engine::disconnect_all() {
  const Device::Lease lease(*device_);
  pump_->disconnect_all();
}

void Engine::use_queue_name(const std::shared_ptr<const std::string>& name) {
  const Device::Lease lease(*device_);
  std::erase_if(queue_names_, [&](const auto& other) { return other.expired() || other.lock() == name; });
  queue_names_.push_back(name);
}

void Engine::claim_queue_names(const ProgramInfo& program) {
  for (const auto& weak : queue_names_) {
    const auto name = weak.lock();
    const auto belongs = [&](uint32_t stream) { return executable_->streams[stream].queue == *name; };
    if (name && std::ranges::any_of(program.streams, belongs)) device_->claim_queue_name(name);
  }
}

Engine::Turn Engine::take_turn(std::string_view program) {
  const bool first = program.empty() && !executable_->programs.empty();
  Turn turn{first ? 0 : index_named(executable_->programs, program, "program"), std::make_shared<RunWatch>()};
  device_->refuse_reentry();
  const std::lock_guard lock(turns_mutex_);
  std::erase_if(watches_, [](const auto& watch) { return watch.expired(); });
  watches_.push_back(turn.watch);
  turn.previous = std::exchange(last_turn_, turn.finished.get_future().share());
  return turn;
}

RunCounters Engine::run(std::string_view program, const RunOptions& options) {
  return run_turn(take_turn(program), options);
}

std::future<RunCounters> Engine::run_async(std::string_view program, RunOptions options) {
  return std::async(std::launch::async, [this, turn = take_turn(program), options = std::move(options)]() mutable {
    return run_turn(std::move(turn), options);
  });
}

/// Destroying the turn's promise is what lets the next one begin.
RunCounters Engine::run_turn(Turn turn, const RunOptions& options) {
  const Turn mine = std::move(turn);
  RunWatch& watch = *mine.watch;
  const std::stop_callback on_stop(options.stop, [&watch] { watch.request_stop(); });
  if (mine.previous.valid()) mine.previous.wait();
  watch.waiting_for(RunWatch::device);
  Device::Lease lease(*device_, watch.token());
  watch.waiting_for(RunWatch::nothing);
  throw_if_stopped(watch, options);
  const ProgramInfo& program = executable_->programs[mine.program];
  claim_queue_names(program);
  checkpoint::check_possible(*device_, options.checkpoints);
  during(loading, [&] { options.checkpoints.restore.empty() ? make_resident(lease) : lease.move_in(this); });

  const StreamPump::KeptConnections kept(*pump_);
  for (const StreamConnection& connection : options.connections)
    plug_in(find_stream(connection.stream, connection.replica, connection.sink != nullptr), connection);
  return during(fmt::format("running the program '{}'", program.name),
                [&] { return run_resident(mine.program, options, watch); });
}

RunCounters Engine::run_resident(size_t program, const RunOptions& options, RunWatch& watch) {
  pump_->begin_run(
      executable_->programs[program], replicas_here(), watch.token(),
      [&watch](int64_t ring) { watch.waiting_for(ring); }, options.item_times);
  const std::jthread guard =
      options.stall_timeout.count() > 0 ? watch.guard_against_stalls(options.stall_timeout) : std::jthread();
  try {
    const RunCounters counters = drive(program, options, watch);
    pump_->end_run();
    throw_if_stopped(watch, options);
    return counters;
  } catch (...) {
    booted_ = false;
    watch.request_stop();
    // The first error is the one to report. A device that cannot be stopped is gone, and at rest.
    try {
      drain(options.grace);
    } catch (const Error&) {
    }
    (void)device_->driver().stop();
    try {
      pump_->end_run();
    } catch (const ApplicationError&) {
    }
    read_last_traces(options);
    throw;
  }
}

RunCounters Engine::drive(size_t program, const RunOptions& options, RunWatch& watch) {
  driver::Driver& driver = device_->driver();

  RunCounters counters;
  const CheckpointOptions& checkpoints = options.checkpoints;
  StreamJournal journal;
  const AtExit stop_recording([this] { pump_->record_into(nullptr); });
  device_->check(driver.set_pause(checkpoints.save.empty() ? Cycles{-1} : checkpoints.at));
  if (checkpoints.restore.empty()) {
    if (tracing_ != bool(options.trace)) device_->check(driver.set_tracing(tracing_ = !tracing_));
    if (tracing_) device_->check(driver.set_tracing_of_activity(options.traces_activity));
    pump_->service();
    device_->check(driver.release({static_cast<uint32_t>(program), options.limit}));
  } else {
    restore(program, options, watch, journal);
  }
  if (!checkpoints.save.empty()) pump_->record_into(&journal);
  while (true) {
    uint64_t events = 0;
    const DeviceState state = poll(events, options);
    if (state == DeviceState::at_host_sync) break;
    if (state == DeviceState::paused) save(program, options, journal);
    const bool moved = pump_->service();
    if ((events & reg::interrupts_stream) != 0) {
      // Usually servicing has done what the device waits for. If not, it asks again.
      int64_t ring = -1;
      if (!moved) device_->check(driver.waiting_stream(ring));
      if (ring < 0 || pump_->unblock(ring)) device_->check(driver.ring_doorbell());
    } else if (options.progress) {
      device_->check(driver.counters(counters));
      call_back(options.progress, counters);
    }
    throw_if_stopped(watch, options);
  }
  device_->check(driver.counters(counters));
  return counters;
}

void Engine::throw_if_stopped(const RunWatch& watch, const RunOptions& options) const {
  if (!watch.token().stop_requested()) return;
  if (watch.stopped_at() == RunWatch::nothing) throw Cancelled("the run was cancelled");
  const std::string wait = describe_wait(*pump_, *executable_, watch.stopped_at());
  if (watch.timed_out()) throw ApplicationError("stalled for {} ms: {}", options.stall_timeout.count(), wait);
  throw Cancelled("the run was cancelled while {}", wait);
}

void Engine::drain(std::chrono::milliseconds grace) {
  if (!pump_->run_has_streams()) return;
  driver::Driver& driver = device_->driver();
  const auto deadline = std::chrono::steady_clock::now() + grace;
  device_->check(driver.drain());
  for (uint64_t events = 0; std::chrono::steady_clock::now() < deadline; device_->check(driver.wait(events))) {
    auto state = DeviceState::running;
    int64_t ring = -1;
    device_->check(driver.state(state));
    if (state != DeviceState::running) return;
    device_->check(driver.waiting_stream(ring));
    if (ring >= 0) device_->check(pump_->unblock_last(ring) ? driver.ring_doorbell() : driver.give_up());
  }
}

void Engine::cancel() {
  device_->owner().check("the device");
  const std::lock_guard lock(turns_mutex_);
  for (const auto& weak : watches_) {
    if (const auto watch = weak.lock()) watch->request_stop();
  }
}

std::optional<std::string> Engine::stall() const {
  device_->owner().check("the device");
  const std::lock_guard lock(turns_mutex_);
  for (const auto& weak : watches_) {
    const auto watch = weak.lock();
    if (const int64_t ring = watch ? watch->ring() : RunWatch::nothing; ring != RunWatch::nothing)
      return describe_wait(*pump_, *executable_, ring);
  }
  return std::nullopt;
}

}  // namespace ipusim
