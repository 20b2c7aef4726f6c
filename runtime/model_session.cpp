#include "runtime/model_session.hpp"

#include <algorithm>

#include "runtime/ranks/job.hpp"
#include "support/named.hpp"
#include "support/packing.hpp"

namespace ipusim {
namespace {

std::vector<StreamInfo> joined_streams(const Executable& executable, bool to_host) {
  std::vector<StreamInfo> streams;
  for (StreamInfo stream : executable.streams) {
    if (stream.to_host != to_host) continue;
    Shape& shape = stream.type.shape;
    if (executable.replicas > 1 && !stream.broadcast && !stream.fixed) {
      if (shape.empty()) shape.push_back(1);
      shape[0] *= executable.replicas;
    }
    streams.push_back(std::move(stream));
  }
  return streams;
}

void check_fixed(const std::string& name, const HostTensor& fixed, const HostTensor& given) {
  if (given.shape() == fixed.shape() && given.reals() == fixed.reals()) return;
  throw InputError("input '{}' decides a shape, and differs from the value that the model was compiled for", name);
}

/// Each byte has been written by the rank of one chip, and is zero on the others.
void merge_on_rank_zero(Job& job, std::span<std::byte> output) {
  for (const std::string& part : job.gather({reinterpret_cast<const char*>(output.data()), output.size()})) {
    if (part.size() != output.size()) throw InputError("the ranks are not running the same program");
    for (size_t i = 0; i < output.size(); ++i) output[i] |= static_cast<std::byte>(part[i]);
  }
}

/// Collects the times of a run's stream items.
class BatchClock {
 public:
  void note(const StreamInfo& stream, uint32_t replica, const StreamItemTimes& times) {
    times_[{stream.to_host, stream.name, replica}].push_back(times);
  }

  /// Each rank of a job has seen only the streams of its own chips, and rank 0 brings them together.
  [[nodiscard]] std::optional<BatchRates> rates(Job* job) const {
    std::string ours;
    for (const auto& [stream, items] : times_) {
      pack(ours, std::get<bool>(stream));
      pack(ours, items.size());
      for (const StreamItemTimes& item : items) pack(ours, item);
    }
    std::vector<StreamTimes> inputs;
    std::vector<StreamTimes> outputs;
    for (const std::string& part : job != nullptr ? job->gather(ours) : std::vector{ours}) {
      for (std::string_view rest = part; !rest.empty();) {
        StreamTimes& items = (unpack<bool>(rest) ? outputs : inputs).emplace_back();
        items.resize(unpack<size_t>(rest));
        for (StreamItemTimes& item : items) item = unpack<StreamItemTimes>(rest);
      }
    }
    if (outputs.empty()) return std::nullopt;
    return batch_rates(inputs, outputs);
  }

 private:
  /// By direction, name and replica.
  std::map<std::tuple<bool, std::string, uint32_t>, StreamTimes> times_;
};

}  // namespace

uint32_t model_batches(const Executable& executable) {
  return executable.streams.empty() ? 1 : executable.streams.front().batches;
}

std::vector<StreamInfo> model_inputs(const Executable& executable) { return joined_streams(executable, false); }
std::vector<StreamInfo> model_outputs(const Executable& executable) { return joined_streams(executable, true); }

std::vector<HostTensor> narrow_inputs(const Executable& executable, const NamedTensors& inputs, RunMode mode,
                                      std::string_view advice) {
  const std::vector<StreamInfo> expected = model_inputs(executable);
  for (const auto& [name, value] : inputs) index_named(expected, name, "input");
  std::vector<HostTensor> narrow;
  for (const StreamInfo& input : expected) {
    const auto given = inputs.find(input.name);
    if (input.fixed) {
      if (given != inputs.end()) check_fixed(input.name, *input.fixed, given->second);
      narrow.push_back(*input.fixed);
      continue;
    }
    const bool is_needed = mode == RunMode::full || input.decides_time;
    if (given == inputs.end() && is_needed) {
      throw InputError("input '{}' ({}) is missing{}{}", input.name, to_string(input.type),
                       mode == RunMode::full ? "" : ", and its values may decide how long the program takes", advice);
    }
    const std::string what = fmt::format("input '{}'", input.name);
    if (given != inputs.end()) narrow.push_back(given->second.narrowed_to(input.type, what));
    if (is_needed) check_present(narrow.back(), what, mode);
    if (given == inputs.end()) narrow.push_back(HostTensor::absent(input.device_type()));
  }
  return narrow;
}

ModelSession::Result ModelSession::run(const NamedTensors& inputs, const RunOptions& options) {
  const Executable& executable = engine_.executable();
  const std::vector<HostTensor> narrow = narrow_inputs(executable, inputs, engine_.mode());
  const bool is_full = engine_.mode() == RunMode::full;
  RunOptions connected = options;
  const std::vector<StreamInfo> sources = model_inputs(executable);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i].fixed || (!is_full && !sources[i].decides_time)) continue;
    const uint32_t parts = sources[i].broadcast ? 1 : executable.replicas;
    const size_t bytes = narrow[i].bytes().size() / parts;
    for (uint32_t replica = 0; replica < parts; ++replica) {
      connected.connections.push_back(
          {sources[i].name, replica, ring_source(narrow[i].bytes().subspan(replica * bytes, bytes))});
    }
  }
  const std::vector<StreamInfo> sinks = model_outputs(executable);
  std::vector<std::vector<std::byte>> buffers;
  for (const StreamInfo& sink : std::span(sinks).first(is_full ? sinks.size() : 0)) {
    const std::span buffer = buffers.emplace_back(sink.device_type().bytes());
    const size_t bytes = buffer.size() / executable.replicas;
    for (uint32_t replica = 0; replica < executable.replicas; ++replica) {
      connected.connections.push_back({sink.name, replica, nullptr, ring_sink(buffer.subspan(replica * bytes, bytes))});
    }
  }

  BatchClock clock;
  const bool streams_batches = model_batches(executable) > 1;
  if (streams_batches) {
    connected.item_times = [&](const StreamInfo& stream, uint32_t replica, const StreamItemTimes& times) {
      clock.note(stream, replica, times);
      if (options.item_times) options.item_times(stream, replica, times);
    };
  }

  Result result{{}, engine_.run({}, connected)};
  if (streams_batches) result.rates = clock.rates(engine_.device().job());
  for (size_t i = 0; i < sinks.size(); ++i) {
    if (!is_full) {
      result.outputs.push_back(HostTensor::absent(sinks[i].type));
      continue;
    }
    if (Job* job = engine_.device().job()) merge_on_rank_zero(*job, buffers[i]);
    const HostTensor output(sinks[i].device_type(), Blob::owning(std::move(buffers[i])));
    result.outputs.push_back(output.converted(sinks[i].type.type));
  }
  return result;
}

}  // namespace ipusim
