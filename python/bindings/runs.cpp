#include "python/bindings/runs.hpp"

#include <nanobind/nanobind.h>

#include <algorithm>
#include <functional>
#include <limits>

#include "runtime/profile/profiler.hpp"
#include "runtime/profile/trace_collector.hpp"
#include "support/bytes.hpp"

namespace ipusim::python {
namespace {

namespace nb = nanobind;

/// One source's items of an input.
class Items : public StreamSource {
 public:
  Items(HostTensor all, size_t source) : all_(std::move(all)), source_(source) {}

  [[nodiscard]] int64_t unread() const { return all_.shape()[0] - completed_; }

  bool prefetch(std::span<std::byte> item) override {
    if (next_ == all_.shape()[0]) return false;
    const size_t number = next_++ * all_.shape()[1] + source_;
    if (!all_.is_absent()) std::ranges::copy(all_.bytes().subspan(number * item.size(), item.size()), item.begin());
    return true;
  }
  bool fetch(std::span<std::byte> item, const std::stop_token& /*stop*/) override { return prefetch(item); }
  void complete() override { ++completed_; }
  void invalidate() override { next_ = completed_; }

 private:
  HostTensor all_;
  size_t source_;
  int64_t next_ = 0;
  int64_t completed_ = 0;
};

struct Collected : StreamSink {
  void put(std::span<const std::byte> item, const std::stop_token& /*stop*/) override {
    bytes.insert(bytes.end(), item.begin(), item.end());
    ++items;
    if (on_item) on_item(item);
  }

  std::function<void(std::span<const std::byte>)> on_item;
  std::vector<std::byte> bytes;
  int64_t items = 0;
};

/// The streams of one run.
class Connections {
 public:
  Connections(const Engine& engine, const RunRequest& request) {
    for (const StreamInfo& stream : engine.executable().streams) {
      if (!stream.queue.empty()) continue;
      if (const auto supplier = request.suppliers.find(stream.name); supplier != request.suppliers.end()) {
        connect_supplier(engine, stream, supplier->second);
        continue;
      }
      if (!stream.to_host) {
        connect_input(engine, stream, request);
        continue;
      }
      auto& sinks = outputs_.emplace_back(&stream, 0).second;
      for (uint32_t replica = 0; replica < engine.executable().replicas; ++replica) {
        const auto sink = std::make_shared<Collected>();
        if (const auto listener = request.listeners.find(stream.name); listener != request.listeners.end()) {
          sink->on_item = [&stream, &listen = listener->second, replica](std::span<const std::byte> item) {
            const HostTensor given(stream.device_type(), Blob::owning(std::vector(item.begin(), item.end())));
            listen(given.converted(stream.type.type), replica);
          };
        }
        all_.push_back({stream.name, replica, nullptr, sink});
        if (engine.is_here(replica)) sinks.push_back(sink);
      }
    }
  }

  [[nodiscard]] const std::vector<StreamConnection>& all() const { return all_; }

  /// `times` are those of a timing-only run, which say how many items it has sent.
  [[nodiscard]] Arrays finish(const Arrays* times) const {
    for (const auto& [stream, source] : inputs_) {
      if (source->unread() > 1 && stream->type.elements() > 0)
        throw InputError("the program left {} items of stream '{}' unread", source->unread(), stream->name);
    }
    Arrays arrays;
    for (const auto& [stream, sinks] : outputs_) {
      if (times == nullptr) {
        arrays[stream->name] = joined(*stream, sinks);
        continue;
      }
      TensorType type = stream->type;
      const int64_t items = times->contains(stream->name) ? times->at(stream->name).shape()[0] : 0;
      type.shape.insert(type.shape.begin(), {items, std::ssize(sinks)});
      arrays[stream->name] = HostTensor::absent(type);
    }
    return arrays;
  }

 private:
  using Sinks = std::vector<std::shared_ptr<Collected>>;

  void connect_supplier(const Engine& engine, const StreamInfo& stream, const Supplier& supplier) {
    for (uint32_t replica = 0; replica < engine.executable().replicas; ++replica) {
      const auto produce = [&stream, &supplier, replica](std::span<std::byte> item) {
        const std::string what = fmt::format("an item of '{}'", stream.name);
        copy_bytes(supplier(replica).narrowed_to(stream.type, what).bytes(), item);
        return true;
      };
      all_.push_back({stream.name, replica, callback_source(produce, false)});
    }
  }

  void connect_input(const Engine& engine, const StreamInfo& stream, const RunRequest& request) {
    const auto given = request.inputs.find(stream.name);
    TensorType type = stream.type;
    type.shape.insert(type.shape.begin(), {given == request.inputs.end() ? 0 : given->second.shape().at(0),
                                           std::ranges::max(request.sources) + 1});
    const std::string what = fmt::format("the input '{}'", stream.name);
    const HostTensor all = given == request.inputs.end() ? HostTensor(type, {}) : given->second.narrowed_to(type, what);
    if (engine.mode() == RunMode::full || stream.decides_time) check_present(all, what, engine.mode());
    for (uint32_t replica = 0, next = 0; replica < engine.executable().replicas; ++replica) {
      const bool here = engine.is_here(replica);
      // What a timing-only run does not need may be left out.
      if (given == request.inputs.end() && engine.mode() != RunMode::full && !stream.decides_time) continue;
      const auto items = std::make_shared<Items>(all, here ? request.sources.at(next++) : 0);
      all_.push_back({stream.name, replica, items});
      if (here) inputs_.emplace_back(&stream, items);
    }
  }

  static HostTensor joined(const StreamInfo& stream, const Sinks& sinks) {
    const int64_t items = sinks[0]->items, size = stream.device_type().bytes();
    std::vector<std::byte> bytes;
    for (const auto& sink : sinks) {
      if (sink->items != items)
        throw ApplicationError("the replicas stored {} and {} items to stream '{}'", items, sink->items, stream.name);
    }
    for (int64_t item = 0; item < items; ++item) {
      for (const auto& sink : sinks)
        bytes.insert(bytes.end(), sink->bytes.begin() + item * size, sink->bytes.begin() + (item + 1) * size);
    }
    TensorType type = stream.device_type();
    type.shape.insert(type.shape.begin(), {items, std::ssize(sinks)});
    return HostTensor(type, Blob::owning(std::move(bytes))).converted(stream.type.type);
  }

  std::vector<StreamConnection> all_;
  std::vector<std::pair<const StreamInfo*, std::shared_ptr<Items>>> inputs_;
  std::vector<std::pair<const StreamInfo*, Sinks>> outputs_;
};

/// When the items of one run moved.
class ItemTimes {
 public:
  void add(const StreamInfo& stream, uint32_t replica, const StreamItemTimes& times) {
    streams_[stream.name][replica].push_back(times);
  }

  /// It has the items that every replica has moved.
  [[nodiscard]] Arrays finish() const {
    Arrays arrays;
    for (const auto& [name, replicas] : streams_) {
      size_t items = std::numeric_limits<size_t>::max();
      for (const auto& [replica, times] : replicas) items = std::min(items, times.size());
      std::vector<StreamItemTimes> all;
      for (size_t item = 0; item < items; ++item) {
        for (const auto& [replica, times] : replicas) all.push_back(times[item]);
      }
      const TensorType type{DataType::int64, {static_cast<int64_t>(items), std::ssize(replicas), 3}};
      arrays[name] = HostTensor(type, Blob::owning(std::move(all)));
    }
    return arrays;
  }

 private:
  std::map<std::string, std::map<uint32_t, std::vector<StreamItemTimes>>> streams_;
};

/// Without the GIL.
RunCounters run_until_signalled(RunOptions options, const Start& start) {
  std::stop_source stop;
  options.stop = stop.get_token();
  std::future<RunCounters> running = start(std::move(options));
  constexpr std::chrono::milliseconds between_looks{50};
  std::exception_ptr raised;
  while (!raised && running.wait_for(between_looks) == std::future_status::timeout) {
    const nb::gil_scoped_acquire python;
    if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(nb::python_error());
  }
  if (!raised) return running.get();
  stop.request_stop();
  running.wait();
  std::rethrow_exception(raised);
}

}  // namespace

RunCounters run_watched(Engine& engine, RunOptions options, const std::string& profile, const std::string& name,
                        const Start& start) {
  std::optional<Profiler> profiler;
  std::optional<TraceCollector> traces;
  if (!profile.empty()) {
    make_folder(profile);
    traces.emplace(profiler.emplace(engine.executable(), engine.device().machine()), engine.device()).attach(options);
  }
  RunCounters counters;
  try {
    counters = run_until_signalled(std::move(options), start);
  } catch (const InputError&) {
    throw;
  } catch (const std::exception&) {
    if (profiler && engine.device().job() == nullptr) save_profile(profiler->finish_early(), name, profile);
    throw;
  }
  if (traces && traces->finish()) save_profile(profiler->finish(counters), name, profile);
  return counters;
}

RunResult run(Engine& engine, const RunRequest& request, const std::function<void(std::string)>& print) {
  engine.device().owner().check("the device");
  const nb::gil_scoped_release others_go_on;
  const Connections connections(engine, request);
  RunOptions options{.output = [&](ChipId, TileId, std::string_view text) { print(std::string(text)); }};
  options.connections = connections.all();
  options.checkpoints = request.checkpoints;
  bool is_saved = request.checkpoints.save.empty();
  options.checkpoints.on_saved = [&] { is_saved = true; };
  ItemTimes times;
  const bool is_full = engine.mode() == RunMode::full;
  if (request.wants_times || !is_full) options.item_times = std::bind_front(&ItemTimes::add, &times);
  const RunCounters counters =
      run_watched(engine, std::move(options), request.profile, request.name,
                  [&](RunOptions all) { return engine.run_async(request.program, std::move(all)); });
  if (!is_saved) {
    const nb::gil_scoped_acquire python;
    const std::string text = fmt::format("no checkpoint was saved: the run takes {} cycles", counters.total().value);
    if (PyErr_WarnEx(PyExc_UserWarning, text.c_str(), 1) != 0) throw nb::python_error();
  }
  const Arrays moved = times.finish();
  return {connections.finish(is_full ? nullptr : &moved), counters, moved};
}

}  // namespace ipusim::python
