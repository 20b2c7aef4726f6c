#include "compiler/compile.hpp"

#include <tbb/task_arena.h>

#include <array>

#include "compiler/graph/feeds.hpp"
#include "compiler/lower/lower.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/tile/allocation.hpp"
#include "compiler/tile/emit.hpp"

namespace ipusim::compiler {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(Module&);
};

constexpr auto passes = std::to_array<Pass>({
    {"remove_dead_nodes", remove_dead_nodes},
    {"fold_constants", fold_constants},
    {"fuse_elementwise", fuse_elementwise},
});

Executable build(const Module& module, const Machine& machine, const CompileOptions& options, bool frugal) {
  constexpr double lowering_share = 0.7;
  const auto progress = [&](size_t done, size_t all) {
    if (options.progress) options.progress(lowering_share * static_cast<double>(done) / static_cast<double>(all));
  };
  const TileProgram program = lower(module, machine, {frugal, progress});
  if (options.observer) options.observer("lower", to_string(program));
  Executable executable = emit(program, machine);
  executable.replicas = module.replicas;
  executable.streams = module.streams;
  for (const DeclaredBuffer& buffer : module.remote_buffers) {
    executable.remote_buffers.push_back({buffer.name, buffer.row.value_or(Graph::no_value()), buffer.repeats});
  }
  return executable;
}

}  // namespace

Executable compile(const Graph& graph, const Machine& machine, const CompileOptions& options) {
  Module module = graph.module();
  if (machine.chips != 0 && module.replicas > machine.chips) {
    throw InputError("{} replicas need as many chips, and the machine '{}' has {}", module.replicas, machine.name,
                     machine.chips);
  }
  if (!options.allow_independent_replicas) check_replicas_communicate(module);
  for (const Pass& pass : passes) {
    pass.run(module);
    if (pass.run != remove_dead_nodes) remove_dead_nodes(module);
    if (options.observer) options.observer(pass.name, to_string(module));
  }
  if (module.nodes.empty()) throw InputError("the graph has no program");
  return tbb::task_arena(options.threads > 0 ? options.threads : tbb::task_arena::automatic).execute([&] {
    try {
      return build(module, machine, options, false);
    } catch (const OutOfMemory&) {
      return build(module, machine, options, true);
    }
  });
}

}  // namespace ipusim::compiler
