#include "compiler/graph/placement.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/graph/scopes.hpp"
#include "compiler/ops/random.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {

void seed_tiles(Module& module) {
  const Scopes scopes(module);
  Rewriter rewriter(module);
  Graph& graph = rewriter.graph();
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    rewriter.keep(id);
    const auto* begin = module.nodes[id].as<Begin>();
    if (begin == nullptr || begin->kind != Begin::Kind::program) continue;
    graph.set_label("seeding");
    for (int32_t chip = 0; chip < max_chips; ++chip) {
      if (!scopes.at(id).chips[chip]) continue;
      const Directed there = on_chip(graph, chip);
      graph.add(SeedTiles{}, {next_seed(graph)}, Graph::no_value());
    }
  }
  module = rewriter.finish();
}

}  // namespace ipusim::compiler
