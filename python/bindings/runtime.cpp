// Compiling, devices, engines and queues.

#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "compiler/compile.hpp"
#include "compiler/tile/emit.hpp"
#include "python/bindings/casters.hpp"
#include "python/bindings/counters.hpp"
#include "python/bindings/runs.hpp"
#include "runtime/batch_rates.hpp"
#include "runtime/feeds/infeed_queue.hpp"
#include "runtime/feeds/outfeed_queue.hpp"
#include "runtime/ranks/job.hpp"
#include "spec/machine/keys.hpp"
#include "spec/machine/reader.hpp"

namespace ipusim::python {
namespace {

using compiler::CompileOptions;
/// The suffixes and the members of a Feed.
using Element = std::pair<std::vector<std::string>, std::vector<HostTensor>>;

/// Destroying an engine waits for the device, which another thread's run may hold while it waits for the GIL. Bases are
/// destroyed from the last, so the GIL is taken again only when the engine has gone.
class PythonEngine : GilRelease, public Engine {
 public:
  PythonEngine(std::shared_ptr<const Executable> executable, std::shared_ptr<Device> device, bool timing_only)
      : Engine(std::move(executable), std::move(device), timing_only ? RunMode::timing_only : RunMode::full) {}
  ~PythonEngine() override { others_go_on.emplace(); }
};

void bind_compiling(nb::module_& module) {
  nb::class_<Machine>(module, "Machine")
      .def("__init__",
           [](Machine* self, const std::string& name, const std::vector<std::string>& settings) {
             new (self) Machine(load_machine(name, settings));
           })
      .def("planned_for", [](const Machine& machine,
                             const std::vector<std::string>& settings) { return planned_machine(machine, settings); })
      .def_ro("name", &Machine::name)
      .def_ro("chips", &Machine::chips)
      .def_prop_ro("settings", [](const Machine& machine) {
        std::map<std::string_view, int64_t> values;
        for (const MachineKey& key : machine_keys()) values[key.path] = key.get(machine);
        return values;
      });
  module.attr("max_chips") = max_chips;

  nb::class_<Executable>(module, "Executable")
      .def(
          "__init__",
          [](Executable* self, const std::filesystem::path& path) { new (self) Executable(load_executable(path)); },
          WithoutGil())
      .def("save", &save_executable, WithoutGil())
      .def_ro("machine", &Executable::machine)
      .def_ro("replicas", &Executable::replicas)
      .def_prop_ro("chips", &Executable::total_chips)
      .def_ro("tiles_used", &Executable::tiles_used)
      .def_ro("max_tile_bytes", &Executable::max_tile_bytes)
      // The inputs of a model whose values it was compiled for.
      .def_prop_ro("fixed_inputs",
                   [](const Executable& executable) {
                     Arrays values;
                     for (const StreamInfo& stream : executable.streams) {
                       if (stream.fixed) values.emplace(stream.name, *stream.fixed);
                     }
                     return values;
                   })
      // The names of the streams that each program uses, by the program's name.
      .def_prop_ro("programs",
                   [](const Executable& executable) {
                     std::map<std::string, std::vector<std::string>> programs;
                     for (const ProgramInfo& program : executable.programs) {
                       std::vector<std::string>& names = programs[program.name];
                       for (const uint32_t stream : program.streams) names.push_back(executable.streams[stream].name);
                     }
                     return programs;
                   })
      .def("initial",
           [](const Executable& executable, const std::string& name) {
             const auto tensor = std::ranges::find(executable.tensors, name, &StoredTensor::name);
             if (tensor != executable.tensors.end()) return tensor->initial;
             const auto buffer = std::ranges::find(executable.remote_buffers, name, &RemoteBufferInfo::name);
             if (buffer == executable.remote_buffers.end() || !buffer->initial)
               throw InputError("the executable has no value of '{}'", name);
             return buffer->initial->front_as(buffer->row.shape);
           })
      .def_prop_ro("variables",
                   [](const Executable& executable) {
                     std::vector<std::string> names;
                     for (const StoredTensor& tensor : executable.tensors) {
                       if (tensor.variable) names.push_back(tensor.name);
                     }
                     return names;
                   })
      // The tensors and remote buffers that have values in a timing-only run.
      .def_prop_ro("timing_inputs",
                   [](const Executable& executable) {
                     std::vector<std::string> names;
                     for (const StoredTensor& tensor : executable.tensors) {
                       if (tensor.decides_time) names.push_back(tensor.name);
                     }
                     for (const RemoteBufferInfo& buffer : executable.remote_buffers) {
                       if (buffer.decides_time) names.push_back(buffer.name);
                     }
                     return names;
                   })
      // Those that have values from the start. The others only hold what a run puts aside for itself.
      .def_prop_ro("remote_buffers", [](const Executable& executable) {
        std::vector<std::string> names;
        for (const RemoteBufferInfo& buffer : executable.remote_buffers) {
          if (buffer.initial) names.push_back(buffer.name);
        }
        return names;
      });
  module.attr("random_state_name") = random_state_name;
  module.attr("full_run_flag_name") = full_run_flag_name;

  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::init<>())
      .def_rw("allow_independent_replicas", &CompileOptions::allow_independent_replicas)
      .def_rw("threads", &CompileOptions::threads)
      .def_rw("remote_weights", &CompileOptions::remote_weights)
      .def_rw("io_tiles", &CompileOptions::io_tiles)
      .def_rw("stochastic_rounding", &CompileOptions::stochastic_rounding)
      .def_rw("tensor_parallel", &CompileOptions::tensor_parallel)
      .def_rw("shard_over", &CompileOptions::shard_over)
      .def_rw("cache", &CompileOptions::cache)
      .def_rw("log", &CompileOptions::log)
      .def_rw("observer", &CompileOptions::observer)
      .def("trap_float_exceptions", [](CompileOptions& options) { options.float_traps = isa::all_float_exceptions; })
      .def("use_code", [](CompileOptions& options, const compiler::TileCode& code) {
        options.code = std::make_shared<compiler::TileCode>(code);
      });
  module.def("compile", [](const compiler::Graph& graph, const Machine& machine, CompileOptions options,
                           const std::function<void(double)>& progress) {
    // Calling Python also lets it see Ctrl-C.
    options.progress = [&, next = std::chrono::steady_clock::now()](double done) mutable {
      if (std::chrono::steady_clock::now() < next) return;
      progress(done);
      next = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
    };
    const nb::gil_scoped_release others_go_on;
    return compiler::compile(graph, machine, options);
  });
}

void bind_engines(nb::module_& module) {
  nb::class_<Job>(module, "Job")
      .def_static("launched", &Job::launched, nb::rv_policy::reference, WithoutGil())
      .def_prop_ro("rank", &Job::rank)
      .def_prop_ro("ranks", &Job::ranks)
      .def("broadcast", [](Job& job, const nb::bytes& ours) {
        std::string bytes(ours.c_str(), ours.size());
        {
          const nb::gil_scoped_release others_go_on;
          bytes = job.broadcast(bytes);
        }
        return nb::bytes(bytes.data(), bytes.size());
      });

  nb::class_<Device>(module, "Device")
      .def_static(
          "open",
          [](Machine machine, uint32_t chips, Job* job, int threads) {
            if (machine.chips == 0) machine.chips = chips;
            return job != nullptr ? Device::open_share(machine, chips, *job, threads) : Device::open(machine, threads);
          },
          "machine"_a, "chips"_a, "job"_a = nb::none(), "threads"_a = 0, WithoutGil())
      .def_static("connect", &Device::connect, WithoutGil())
      .def_prop_ro("machine", [](const Device& device) { return device.machine(); })
      .def_prop_ro("inherited", [](const Device& device) { return !device.owner().is_this_one(); })
      .def(
          "recover", [](Device& device, std::string_view action) { device.recover(recovery_action_named(action)); },
          WithoutGil());

  nb::class_<CheckpointOptions>(module, "Checkpoints")
      .def("__init__", [](CheckpointOptions* self, std::string save, int64_t at, std::string restore) {
        new (self) CheckpointOptions{std::move(save), Cycles{at}, std::move(restore)};
      });

  using Print = std::function<void(std::string)>;
  using Suppliers = std::map<std::string, Supplier>;
  using Listeners = std::map<std::string, Listener>;
  nb::class_<PythonEngine>(module, "Engine")
      .def(nb::init<std::shared_ptr<const Executable>, std::shared_ptr<Device>, bool>(), "executable"_a, "device"_a,
           "timing_only"_a = false, WithoutGil())
      .def_prop_ro("inherited", [](const PythonEngine& engine) { return !engine.device().owner().is_this_one(); })
      .def("load", &Engine::load, WithoutGil())
      .def(
          "run",
          [](PythonEngine& engine, Arrays inputs, std::vector<uint32_t> sources, const Print& print,
             std::string profile, std::string program, std::optional<CheckpointOptions> checkpoints) {
            RunRequest request{std::move(inputs), std::move(sources), std::move(profile), false, std::move(program)};
            request.checkpoints = std::move(checkpoints).value_or(CheckpointOptions());
            const RunResult result = run(engine, request, print);
            return std::pair(result.outputs, by_name(result.counters));
          },
          "inputs"_a, "sources"_a, "print"_a, "profile"_a = "", "program"_a = "", "checkpoints"_a = nb::none())
      .def(
          "run_timed",
          [](PythonEngine& engine, Arrays inputs, std::vector<uint32_t> sources, const Print& print,
             std::string profile, std::string program, std::optional<Listeners> listeners, std::string name,
             std::optional<CheckpointOptions> checkpoints, std::optional<Suppliers> suppliers) {
            const RunResult result =
                run(engine,
                    {std::move(inputs), std::move(sources), std::move(profile), true, std::move(program),
                     std::move(listeners).value_or(Listeners()), std::move(name),
                     std::move(checkpoints).value_or(CheckpointOptions()), std::move(suppliers).value_or(Suppliers())},
                    print);
            return std::tuple(result.outputs, by_name(result.counters), result.times);
          },
          "inputs"_a, "sources"_a, "print"_a, "profile"_a = "", "program"_a = "", "listeners"_a = nb::none(),
          "name"_a = "Python", "checkpoints"_a = nb::none(), "suppliers"_a = nb::none())
      .def("read_tensor", &Engine::read_tensor, "name"_a, "replica"_a = 0, WithoutGil())
      .def("write_tensor", &Engine::write_tensor, "name"_a, "value"_a, "replica"_a = nb::none(), WithoutGil())
      .def("read_remote", &Engine::read_remote, "buffer"_a, "row"_a, "replica"_a = 0, WithoutGil())
      .def("write_remote", &Engine::write_remote, "buffer"_a, "row"_a, "value"_a, "replica"_a = nb::none(),
           WithoutGil())
      .def("set_random_seed", &Engine::set_random_seed, WithoutGil());
}

void bind_queues(nb::module_& module) {
  using Iterator = std::function<std::optional<Element>()>;
  nb::class_<InfeedQueue>(module, "InfeedQueue")
      .def("__init__",
           [](InfeedQueue* self, const std::function<Iterator()>& start, const std::string& name, uint32_t replicas,
              uint32_t depth) {
             const auto dataset = [start]() -> InfeedQueue::Iterator {
               return [next = start()]() -> std::optional<Feed<HostTensor>> {
                 auto element = next();
                 if (!element) return std::nullopt;
                 Feed<HostTensor> feed;
                 std::tie(feed.suffixes, feed.members) = std::move(*element);
                 return feed;
               };
             };
             new (self) InfeedQueue(dataset, name, {replicas, depth});
           })
      .def(
          "connect", [](InfeedQueue& queue, PythonEngine& engine) { queue.connect(engine); }, WithoutGil())
      .def("initialize", &InfeedQueue::initialize, WithoutGil());
  nb::class_<OutfeedQueue>(module, "OutfeedQueue")
      .def("__init__",
           [](OutfeedQueue* self, const std::string& name, uint32_t replicas, bool last, size_t bound) {
             new (self) OutfeedQueue(name, {replicas, last ? OutfeedMode::last : OutfeedMode::all, bound});
           })
      .def(
          "connect", [](OutfeedQueue& queue, PythonEngine& engine) { queue.connect(engine); }, WithoutGil())
      .def(
          "dequeue",
          [](OutfeedQueue& queue) {
            Feed<HostTensor> feed = queue.dequeue();
            return Element(std::move(feed.suffixes), std::move(feed.members));
          },
          WithoutGil());
}

/// Each array has the three times of each of a stream's items.
std::vector<StreamTimes> stream_times(const std::vector<HostTensor>& arrays) {
  std::vector<StreamTimes> streams;
  for (const HostTensor& array : arrays) {
    StreamTimes& items = streams.emplace_back();
    for (int64_t i = 0; i + 2 < array.type().elements(); i += 3)
      items.push_back({array.integer(i), array.integer(i + 1), array.integer(i + 2)});
  }
  return streams;
}

}  // namespace

void bind_runtime(nb::module_& module) {
  module.def("steady_period", [](const std::vector<HostTensor>& inputs, const std::vector<HostTensor>& outputs) {
    const BatchRates rates = batch_rates(stream_times(inputs), stream_times(outputs));
    return rates.steady ? std::optional(rates.period) : std::nullopt;
  });
  bind_compiling(module);
  bind_engines(module);
  bind_queues(module);
}

}  // namespace ipusim::python
