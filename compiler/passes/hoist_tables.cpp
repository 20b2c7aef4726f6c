// A loop that looks up a few rows in each iteration would fetch the whole table each time, if the operation that made
// the table left it in another layout. A variable takes the layout that its gather wants, and is assigned only once.

#include <map>

#include "compiler/graph/rewriter.hpp"
#include "compiler/graph/scopes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/plan/indexing.hpp"

namespace ipusim::compiler {
namespace {

/// The last node behind a table's views, if the table is worth copying. Weights and lasting variables are not, because
/// they would take their memory twice, and a temporary variable that is itself the table already has a good layout.
std::optional<NodeId> last_computed_source(const Module& module, NodeId table) {
  NodeId last = 0;
  bool computed = false;
  for_each_source(
      module, table, [&](NodeId id) { return module.nodes[id].is_view(); },
      [&](NodeId id) {
        if (module.nodes[id].as<Constant>() != nullptr) return;
        last = std::max(last, id);
        const auto* read = module.nodes[id].as<Read>();
        computed |= read == nullptr || (id != table && !module.variables[read->variable].initial);
      });
  return computed ? std::optional(last) : std::nullopt;
}

/// For each loop's Begin, the gathers whose tables are to be assigned just before it.
std::multimap<NodeId, NodeId> gathers_to_serve(const Module& module) {
  constexpr int64_t fewest_rows_for_a_lookup = 4;
  std::multimap<NodeId, NodeId> gathers;
  std::vector<NodeId> open;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (node.as<Begin>() != nullptr) open.push_back(id);
    if (node.as<End>() != nullptr) open.pop_back();
    if (node.as<Gather>() == nullptr || open.size() < 2) continue;
    const IndexedShape shape = indexed_shape(module, node);
    const std::optional<NodeId> source = last_computed_source(module, node.inputs[0]);
    if (!source || shape.rows() < fewest_rows_for_a_lookup * shape.lookups) continue;
    const auto loop = std::ranges::find_if(open, [&](NodeId scope) {
      const auto& begin = std::get<Begin>(module.nodes[scope].op);
      return scope > *source && (begin.kind == Begin::Kind::repeat || begin.kind == Begin::Kind::loop);
    });
    if (loop != open.end()) gathers.emplace(*loop, id);
  }
  return gathers;
}

}  // namespace

void hoist_tables(Module& module) {
  const std::multimap<NodeId, NodeId> gathers = gathers_to_serve(module);
  if (gathers.empty()) return;
  Rewriter rewriter(module);
  Graph& graph = rewriter.graph();
  std::map<NodeId, Variable> table_of_gather;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    for (auto [entry, end] = gathers.equal_range(id); entry != end; ++entry) {
      const Node& gather = module.nodes[entry->second];
      // The table's views and constants may stand inside the loop.
      const Tensor table = copy_missing(
          module, gather.inputs[0], [&](NodeId source) { return rewriter[source]; },
          [&](NodeId source, const Tensors& /*inputs*/) { rewriter.keep(source); });
      rewriter.stand_for(gather);
      const Variable variable = graph.temporary(table.type());
      graph.assign(variable, table);
      table_of_gather.emplace(entry->second, variable);
    }
    if (const auto found = table_of_gather.find(id); found != table_of_gather.end()) {
      rewriter.stand_for(node);
      rewriter[id] = copy_node(graph, node, {graph.read(found->second), rewriter[node.inputs[1]]});
    } else if (!rewriter[id]) {
      rewriter.keep(id);
    }
  }
  module = rewriter.finish();
}

}  // namespace ipusim::compiler
