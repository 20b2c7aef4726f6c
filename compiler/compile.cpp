#include "compiler/compile.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/cache.hpp"
#include "compiler/graph/fingerprint.hpp"
#include "compiler/lower/lower.hpp"
#include "compiler/ops/feeds.hpp"
#include "compiler/parallel/tensor_parallel.hpp"
#include "compiler/passes/check_values_fit.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/timing_inputs.hpp"
#include "compiler/plan/plan.hpp"
#include "compiler/threads/parallel.hpp"
#include "compiler/tile/allocation.hpp"
#include "compiler/tile/emit.hpp"
#include "support/internal_error.hpp"

namespace ipusim::compiler {
namespace {

constexpr int64_t unlimited = std::numeric_limits<int64_t>::max();

/// One try at compiling.
struct Attempt {
  /// The machine without its I/O tiles.
  Machine machine;
  const CompileOptions& options;
  /// The number of chips to shard over, or 0 to follow the graph's own placement.
  uint32_t chips = 0;
  /// Each level above 0 gives up more cycles for memory.
  int thrift = 0;

  [[nodiscard]] int64_t chip_bytes() const { return machine.chip.tiles * machine.tile.memory; }
  /// The memory of the chips that share each stage's tensors.
  [[nodiscard]] int64_t stage_bytes() const { return chip_bytes() * options.tensor_parallel; }
  [[nodiscard]] bool caches() const { return !options.cache.empty() && !options.code; }
  [[nodiscard]] bool moves_weights() const { return chips > 0 || options.remote_weights; }

  /// What an operation may take of a tile before it is done in parts.
  [[nodiscard]] int64_t part_bytes(const Module& module) const {
    const int64_t held = module.lasting_bytes() / machine.chip.tiles / std::max(chips, 1U);
    return thrift == 0 ? unlimited : std::max(machine.tile.memory - held, machine.tile.memory / 8) >> thrift;
  }
};

constexpr int max_thrift = 3;

struct Pass {
  std::string_view name;
  bool (*wanted)(const Attempt&);
  void (*run)(Module&, const Attempt&);
};

template <void (*pass)(Module&)>
void plain(Module& module, const Attempt& /*attempt*/) {
  pass(module);
}

template <bool Optimisations::*flag>
bool chosen(const Attempt& attempt) {
  return attempt.options.optimisations.*flag;
}

bool always(const Attempt& /*attempt*/) { return true; }

/// A trap could only name the last operation of a fused chain.
bool fuses(const Attempt& attempt) {
  return attempt.options.optimisations.fuse_elementwise && attempt.options.float_traps == 0;
}

/// After these, the weights are what the executable will hold, and the rest does not depend on their values.
constexpr auto early_passes = std::to_array<Pass>({
    {"remove_dead_nodes", always, plain<remove_dead_nodes>},
    {"simplify", chosen<&Optimisations::simplify>, plain<simplify>},
    {"narrow_products", always, plain<narrow_products>},
    {"fold_constants", chosen<&Optimisations::fold_constants>,
     [](Module& module, const Attempt& a) {
       // A mask that turns out to hide nothing leaves more to simplify.
       if (fold_constants(module) && a.options.optimisations.simplify) simplify(module);
     }},
    {"narrow_constants", always, plain<narrow_constants>},
    {"expand_dequantization", always, plain<expand_dequantization>},
    {"cut_weights", [](const Attempt& a) { return a.moves_weights(); },
     [](Module& module, const Attempt& a) {
       const int64_t bytes = std::min(a.chip_bytes() / 16, int64_t{64} << 20) * a.options.tensor_parallel;
       split_large_operations(module, a.machine, unlimited, bytes);
       remove_dead_nodes(module);
       cut_weights(module, bytes);
     }},
    {"shard_over_chips", [](const Attempt& a) { return a.chips > 0; },
     [](Module& module, const Attempt& a) { shard_over_chips(module, a.stage_bytes(), a.chips); }},
    {"stream_weights", [](const Attempt& a) { return a.options.remote_weights; }, plain<stream_weights>},
    {"limit_io_transfers", [](const Attempt& a) { return a.options.io_tiles > 0; },
     [](Module& module, const Attempt& a) {
       for (const std::string& note : limit_io_transfers(module, a.machine, a.options.io_tiles)) {
         if (a.options.log) a.options.log(note);
       }
     }},
    {"seed_tiles", [](const Attempt& a) { return a.options.stochastic_rounding; }, plain<seed_tiles>},
});

constexpr auto late_passes = std::to_array<Pass>({
    {"assign_early", always, plain<assign_early>},
    {"share_repeated_weights", fuses, plain<share_repeated_weights>},
    {"align_with_producers", fuses, plain<align_with_producers>},
    {"mix_precisions", fuses, plain<mix_precisions>},
    {"merge_products", fuses, plain<merge_products>},
    {"hoist_invariants", fuses, [](Module& module, const Attempt& a) { hoist_invariants(module, a.machine); }},
    {"split_large_operations", always,
     [](Module& module, const Attempt& a) {
       split_large_operations(module, a.machine, a.part_bytes(module), unlimited);
     }},
    {"hoist_tables", always, plain<hoist_tables>},
    {"copy_shared_weights", always, plain<copy_shared_weights>},
    {"insert_copies", always, plain<insert_copies>},
    {"pipeline_loops", chosen<&Optimisations::pipeline_loops>, plain<pipeline_loops>},
    {"overlap_transfers",
     [](const Attempt& a) { return a.options.optimisations.overlap_transfers && a.options.io_tiles > 0; },
     plain<overlap_transfers>},
    {"fuse_elementwise", fuses, plain<fuse_elementwise>},
    {"slice_wide_sums", always, [](Module& module, const Attempt& a) { slice_wide_sums(module, a.machine, a.thrift); }},
    {"merge_exchanges", chosen<&Optimisations::merge_exchanges>, plain<merge_exchanges>},
});

void run_passes(std::span<const Pass> passes, Module& module, const Attempt& attempt) {
  for (const Pass& pass : passes) {
    if (!pass.wanted(attempt)) continue;
    during(fmt::format("running the compiler pass '{}'", pass.name), [&] {
      pass.run(module, attempt);
      remove_dead_nodes(module);
    });
    if (attempt.options.observer) attempt.options.observer(pass.name, to_string(module));
  }
}

/// The names that several different weights share. A model that is imported as float16 may use a weight both rounded
/// and exact, and replacing only one of the two would leave the model half updated.
std::set<std::string> weights_in_several_forms(const Module& module) {
  std::map<std::string_view, const HostTensor*> first_forms;
  std::set<std::string> names;
  for (const Node& node : module.nodes) {
    const auto* constant = node.as<Constant>();
    if (constant == nullptr || !constant->weight) continue;
    const auto [first, is_first] = first_forms.emplace(node.label, &constant->value);
    const HostTensor &one = *first->second, &other = constant->value;
    const auto are_equal = [&] {
      return one.is_absent() || other.is_absent() ? one.identity() == other.identity()
                                                  : std::ranges::equal(one.bytes(), other.bytes());
    };
    if (!is_first && !are_equal()) names.insert(node.label);
  }
  return names;
}

void mark_as_folded(Module& module, const std::set<std::string>& names) {
  for (Node& node : module.nodes) {
    if (auto* constant = std::get_if<Constant>(&node.op)) constant->folded |= names.contains(node.label);
  }
}

/// Numbers the weights and the variables' initial values in their `source`, and returns the values in that order.
std::vector<HostTensor> number_weights(Module& module) {
  std::vector<HostTensor> values;
  const auto number = [&](const HostTensor& value) {
    values.push_back(value);
    return static_cast<int32_t>(values.size() - 1);
  };
  for (VariableInfo& variable : module.variables) {
    if (variable.initial) variable.source = number(*variable.initial);
  }
  for (Node& node : module.nodes) {
    auto* constant = std::get_if<Constant>(&node.op);
    if (constant == nullptr || is_literal(node)) continue;
    constant->value = constant->value.narrowed_to(node.type, fmt::format("the constant '{}'", node.label));
    constant->source = number(constant->value);
  }
  return values;
}

/// The chips that a replica may have.
uint32_t chips_available(const Machine& machine, uint32_t replicas) {
  return static_cast<uint32_t>(machine.chips != 0 ? machine.chips : max_chips) / replicas;
}

/// The fractions of a compilation that count as done after planning and after lowering.
constexpr double planned_share = 0.3;
constexpr double lowered_share = 0.7;

/// Reports the progress through one chip's nodes, in a stage that takes the compilation from fraction `from` to `to`.
std::function<void(size_t, size_t)> progress_of(const CompileOptions& options, double from, double to,
                                                const Module& part) {
  if (!options.progress) return {};
  return [&options, &part, from, to](size_t done, size_t all) {
    const double chips_done = part.chip + static_cast<double>(done) / static_cast<double>(all);
    options.progress(std::lerp(from, to, chips_done / part.chips));
  };
}

std::string heading_of(const Module& part) { return part.chips > 1 ? fmt::format("chip {}:\n", part.chip) : ""; }

/// A trap names its operation by a label in the code, so layers whose labels differ cannot share that code.
void share_layers_of_chips(std::vector<Module>& parts, const Attempt& attempt) {
  const CompileOptions& options = attempt.options;
  if (!options.optimisations.share_layers || options.float_traps != 0) return;
  std::string listing;
  for (Module& part : parts) {
    during("running the compiler pass 'share_layers'", [&] {
      share_layers(part, attempt.machine, attempt.thrift > 0);
      remove_dead_nodes(part);
    });
    if (options.observer) listing += heading_of(part) + to_string(part);
  }
  if (options.observer) options.observer("share_layers", listing);
}

std::vector<Plan> plan_chips(const std::vector<Module>& parts, const Machine& machine, const Attempt& attempt) {
  const CompileOptions& options = attempt.options;
  const TileCode code = options.code ? *options.code : TileCode::of(machine);
  const int64_t reserved_bytes = code.file.segments.at(0).bytes + (machine.tile.workers + 1) * code.stack_bytes;
  std::vector<Plan> plans;
  plans.reserve(parts.size());
  std::string listing;
  for (const Module& part : parts) {
    plans.push_back(
        make_plan(part, machine,
                  {attempt.thrift, options.io_tiles, progress_of(options, 0, planned_share, part), reserved_bytes}));
    if (options.observer) listing += heading_of(part) + to_string(plans.back(), part);
  }
  if (options.observer) options.observer("plan", listing);
  return plans;
}

std::vector<TileProgram> lower_chips(const std::vector<Module>& parts, std::vector<Plan> plans, const Machine& machine,
                                     const CompileOptions& options) {
  std::vector<TileProgram> programs;
  LowerOptions lowering{.stochastic_rounding = options.stochastic_rounding, .float_traps = options.float_traps};
  std::string listing;
  for (size_t chip = 0; chip < parts.size(); ++chip) {
    lowering.progress = progress_of(options, planned_share, lowered_share, parts[chip]);
    programs.push_back(lower(parts[chip], std::move(plans[chip]), machine, lowering));
    lowering.labels = programs.back().labels;
    if (options.observer) listing += heading_of(parts[chip]) + to_string(programs.back());
  }
  if (options.observer) options.observer("lower", listing);
  return programs;
}

Executable build(Module module, const Machine& machine, const Attempt& attempt) {
  const CompileOptions& options = attempt.options;
  run_passes(late_passes, module, attempt);
  check_values_fit(module, machine);
  const TimingInputs deciding = timing_inputs(module);
  const size_t streams = module.streams.size(), buffers = module.remote_buffers.size();
  std::vector<Module> parts = during("dividing the graph between chips", [&] { return partition(std::move(module)); });
  if (const uint32_t replicas = parts[0].replicas; parts.size() > chips_available(machine, replicas)) {
    throw InputError("{} replicas of {} chips need {}, and the machine '{}' has {}", replicas / options.tensor_parallel,
                     parts.size() * options.tensor_parallel, replicas * parts.size(), machine.name,
                     machine.chips != 0 ? machine.chips : max_chips);
  }

  share_layers_of_chips(parts, attempt);
  std::vector<TileProgram> programs = lower_chips(parts, plan_chips(parts, machine, attempt), machine, options);
  Executable executable = during("placing buffers and writing the tiles' commands", [&] {
    return emit(std::move(programs), machine, options.code ? *options.code : TileCode::of(machine));
  });
  executable.streams.resize(streams);
  executable.remote_buffers.resize(buffers);
  // Nothing is known of the vertices in a user's own firmware.
  if (machine.setup.tile_firmware.empty()) mark_timing_inputs(deciding, executable);
  return executable;
}

Executable build_to_fit(const Module& module, const Machine& machine, Attempt attempt) {
  std::exception_ptr plainest;
  int64_t least_shortfall = unlimited;
  for (; attempt.thrift <= max_thrift; ++attempt.thrift) {
    try {
      return build(module, machine, attempt);
    } catch (const ValuesTooLarge&) {
      if (!plainest) throw;
      break;
    } catch (const OutOfMemory& error) {
      // The errors of thriftier attempts name the parts of operations and their descriptors, which hides the cause.
      // The user is therefore given the error of one of the first two.
      if (attempt.thrift <= 1) plainest = std::current_exception();
      // No plan makes room for weights that are too many.
      if (attempt.thrift > 0 && module.lasting_bytes() > attempt.chip_bytes() * std::max(attempt.chips, 1U)) break;
      // Smaller parts now take more code than they save in data.
      if (attempt.thrift > 1 && error.shortfall > least_shortfall) break;
      if (error.shortfall > 0) least_shortfall = std::min(least_shortfall, error.shortfall);
    }
  }
  std::rethrow_exception(plainest);
}

/// As `build_to_fit`, for a module whose `weights` are numbered and whose tensors may have to be split between chips.
Executable split_and_build(const Module& module, std::span<const HostTensor> weights, const Machine& machine,
                           const Attempt& attempt) {
  const uint32_t chips = attempt.options.tensor_parallel;
  if (chips == 1) return build_to_fit(module, machine, attempt);
  Module shared = module;
  std::vector<SplitWeight> parts;
  during("running the compiler pass 'split_tensors'", [&] {
    parts = split_tensors(shared, attempt.machine, chips, weights.size());
    remove_dead_nodes(shared);
  });
  if (attempt.options.observer) attempt.options.observer("split_tensors", to_string(shared));
  Executable executable = build_to_fit(shared, machine, attempt);
  executable.replicas = shared.replicas;
  join_replicas(executable, chips, weights, parts);
  return executable;
}

void declare(const Module& module, Executable& executable) {
  const auto chip_of = [&](Resource::Kind kind, size_t index) {
    const auto home = module.homes.find({kind, static_cast<uint32_t>(index)});
    return home == module.homes.end() ? 0 : static_cast<uint32_t>(home->second);
  };
  executable.replicas = module.replicas;
  for (size_t index = 0; index < module.streams.size(); ++index) {
    StreamInfo& stream = executable.streams.at(index);
    const bool decides_time = stream.decides_time;
    stream = module.streams[index];
    stream.decides_time = decides_time;
    stream.chip = chip_of(Resource::Kind::stream, index);
  }
  for (size_t index = 0; index < module.remote_buffers.size(); ++index) {
    const DeclaredBuffer& buffer = module.remote_buffers[index];
    RemoteBufferInfo& info = executable.remote_buffers.at(index);
    info = {buffer.name,    buffer.row.value_or(Graph::no_value()),
            buffer.repeats, chip_of(Resource::Kind::remote_buffer, index),
            buffer.initial, info.decides_time};
  }
}

/// With `cached_only` it builds nothing, and logs no miss.
std::optional<Executable> compile_module(Module module, const Machine& machine, const Attempt& attempt,
                                         bool cached_only = false) {
  remove_dead_nodes(module);
  const std::set<std::string> irreplaceable = weights_in_several_forms(module);
  run_passes(early_passes, module, attempt);
  mark_as_folded(module, irreplaceable);
  if (module.nodes.empty()) throw InputError("the graph has no program");
  const std::vector<HostTensor> weights = number_weights(module);
  std::optional<CacheEntry> entry;
  if (attempt.caches()) entry.emplace(module, machine, attempt.options);
  if (cached_only && !entry.value().exists()) return std::nullopt;
  std::optional<Executable> cached = entry ? entry->load(weights) : std::nullopt;
  Executable executable = cached ? std::move(*cached) : split_and_build(module, weights, machine, attempt);
  executable.machine = machine;
  declare(module, executable);
  if (entry && !cached) entry->store(executable);
  return executable;
}

Executable compile_on_fewest_chips(const Module& module, const Machine& machine, Attempt attempt) {
  const uint32_t most = chips_available(machine, module.replicas * attempt.options.tensor_parallel);
  // A quarter of the memory is left for code and for values.
  const int64_t weights = attempt.options.remote_weights ? 0 : module.lasting_bytes() / attempt.options.tensor_parallel;
  std::vector<uint32_t> counts = {
      static_cast<uint32_t>(std::clamp<int64_t>(ceil_div(weights, attempt.chip_bytes() * 3 / 4), 1, most))};
  // Once each chip holds few weights, something else is too large, and more chips would not help.
  while (counts.back() < most && (counts.back() == 1 || weights / counts.back() >= attempt.chip_bytes() / 8)) {
    counts.push_back(std::min(counts.back() + 1 + counts.back() / 4, most));
  }
  for (size_t i = 0; i < counts.size() && attempt.caches(); ++i) {
    attempt.chips = counts[i];
    if (auto cached = compile_module(module, machine, attempt, true)) return std::move(*cached);
  }
  for (size_t i = 0;; ++i) {
    attempt.chips = counts[i];
    try {
      return compile_module(module, machine, attempt).value();
    } catch (const OutOfMemory&) {
      if (i + 1 == counts.size()) throw;
    }
  }
}

void check(const Graph& graph, const Machine& machine, const CompileOptions& options) {
  if (options.tensor_parallel < 1 || options.tensor_parallel > max_chips)
    throw InputError("tensors can be split over 1 to {} chips, not {}", max_chips, options.tensor_parallel);
  if (options.tensor_parallel > 1 && options.remote_weights)
    throw InputError("tensor parallelism keeps each chip's part of a weight on that chip, so weights cannot be remote");
  if (options.tensor_parallel > 1 && options.stochastic_rounding) {
    throw InputError(
        "tensor parallelism cannot use stochastic rounding: each chip would round its copy of a value differently");
  }
  const uint64_t chips = uint64_t{std::max(options.shard_over.value_or(1), 1U)} * options.tensor_parallel;
  if (chips > chips_available(machine, graph.replicas())) {
    throw InputError("{} replicas{} need {} chips, and the machine '{}' has {}", graph.replicas(),
                     chips > 1 ? fmt::format(" of {} chips", chips) : "", chips * graph.replicas(), machine.name,
                     machine.chips != 0 ? machine.chips : max_chips);
  }
  if (options.io_tiles >= machine.chip.tiles) {
    throw InputError("{} I/O tiles leave none of the {} to compute", options.io_tiles, machine.chip.tiles);
  }
  if ((options.float_traps & ~isa::all_float_exceptions) != 0)
    throw InputError("{:#x} is not a set of floating-point exceptions", options.float_traps);
}

}  // namespace

Executable compile(const Graph& graph, const Machine& machine, const CompileOptions& options) {
  check(graph, machine, options);
  Module module = during("running the compiler pass 'link_calls'",
                         [&] { return link_calls(graph, options.optimisations.outline_calls); });
  if (options.observer) options.observer("link_calls", to_string(module));
  if (!options.allow_independent_replicas) check_replicas_communicate(module);
  Attempt attempt{machine, options, options.shard_over.value_or(0)};
  attempt.machine.chip.tiles -= options.io_tiles;
  Executable executable;
  with_threads(options.threads, [&] {
    executable = options.shard_over == CompileOptions::fewest_chips
                     ? compile_on_fewest_chips(module, machine, attempt)
                     : compile_module(std::move(module), machine, attempt).value();
  });
  return executable;
}

std::vector<std::string> stage_names() {
  std::vector<std::string> names = {"link_calls"};
  for (const Pass& pass : early_passes) names.emplace_back(pass.name);
  names.emplace_back("split_tensors");
  for (const Pass& pass : late_passes) names.emplace_back(pass.name);
  names.emplace_back("share_layers");
  names.emplace_back("plan");
  names.emplace_back("lower");
  return names;
}

}  // namespace ipusim::compiler
