// Graphs of immutable values: their declarations, blocks and control flow.

#include "compiler/graph/placement.hpp"
#include "compiler/ops/collectives.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/remote.hpp"
#include "compiler/tile_api/graph_vertex.hpp"
#include "compiler/tile_api/vertex_fields.hpp"
#include "python/bindings/casters.hpp"

namespace ipusim::python {

using namespace compiler;

namespace {

void bind_values(nb::module_& module) {
  nb::class_<Tensor>(module, "Value")
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", [](Tensor x) { return x.shape(); })
      .def_prop_ro("type", [](Tensor x) { return x.type(); })
      .def_prop_ro("rank", &Tensor::rank)
      .def_prop_ro("elements", &Tensor::elements)
      .def_prop_ro("is_constant", [](Tensor x) { return x.node().known; })
      .def("__neg__", [](Tensor x) { return -x; })
      .def("__add__", [](Tensor a, Operand b) { return a + b; })
      .def("__radd__", [](Tensor a, Operand b) { return b + a; })
      .def("__sub__", [](Tensor a, Operand b) { return a - b; })
      .def("__rsub__", [](Tensor a, Operand b) { return b - a; })
      .def("__mul__", [](Tensor a, Operand b) { return a * b; })
      .def("__rmul__", [](Tensor a, Operand b) { return b * a; })
      .def("__truediv__", [](Tensor a, Operand b) { return a / b; })
      .def("__rtruediv__", [](Tensor a, Operand b) { return b / a; })
      .def("__lt__", [](Tensor a, Operand b) { return less(a, b); })
      .def("__le__", [](Tensor a, Operand b) { return less_equal(a, b); })
      .def("__gt__", [](Tensor a, Operand b) { return less(b, a); })
      .def("__ge__", [](Tensor a, Operand b) { return less_equal(b, a); })
      .def("__and__",
           [](Tensor a, Operand b) {
             return apply(ScalarOp::bit_and, {a, b});
           })
      .def("__or__", [](Tensor a, Operand b) {
        return apply(ScalarOp::bit_or, {a, b});
      });
  nb::class_<Variable>(module, "Variable").def_ro("index", &Variable::index);
  nb::class_<Stream>(module, "Stream").def_ro("index", &Stream::index);
  nb::class_<RemoteBuffer>(module, "RemoteBuffer").def_ro("index", &RemoteBuffer::index);
}

/// Directives as a context manager.
struct Block {
  Graph* graph;
  Directives inner, outer;

  static Block of(Graph& graph, const Directed& /*opened*/) { return {&graph, graph.directives()}; }
};

void bind_blocks(nb::module_& module) {
  nb::class_<Block>(module, "Block")
      .def("__enter__", [](Block& block) { block.outer = std::exchange(block.graph->directives(), block.inner); })
      .def("__exit__", [](Block& block, const nb::args&) { block.graph->directives() = block.outer; });
  module.def("on_chip", [](Graph& graph, int64_t chip) { return Block::of(graph, on_chip(graph, chip)); });
  module.def("on_io_tiles", [](Graph& graph) { return Block::of(graph, on_io_tiles(graph)); });
  module.def("merge_exchange", [](Graph& graph) { return Block::of(graph, merge_exchange(graph)); });
  module.def("in_sequence", [](Graph& graph, bool ordered) { return Block::of(graph, in_sequence(graph, ordered)); });
  module.def("checking_overflow", [](Graph& graph, bool on) {
    return Block::of(graph, with_integers(graph, on ? DataType::int64 : DataType::int32));
  });
  module.def("sealed", [](Graph& graph) { return Block::of(graph, Directed(graph, &Directives::sealed, true)); });
  module.def("with_partials", [](Graph& graph, DataType type) {
    return Block::of(graph, Directed(graph, &Directives::half_partials, type == DataType::float16));
  });
  module.def("quietly", [](Graph& graph) { return Block::of(graph, Directed(graph, &Directives::quiet, true)); });
}

void bind_collectives(nb::module_& module) {
  using enum CollectiveOperator;
  nb::enum_<CollectiveOperator>(module, "CollectiveOperator")
      .value("Add", add)
      .value("Mean", CollectiveOperator::mean)
      .value("Mul", mul)
      .value("Min", min)
      .value("Max", max)
      .value("LogicalAnd", CollectiveOperator::logical_and)
      .value("LogicalOr", logical_or)
      .value("SquareAdd", square_add)
      .value("Local", local);
  nb::enum_<CommGroup::Type>(module, "CommGroupType")
      .value("All", CommGroup::Type::all)
      .value("Consecutive", CommGroup::Type::consecutive)
      .value("Orthogonal", CommGroup::Type::orthogonal)
      .value("Ungrouped", CommGroup::Type::none)
      .value("Strided", CommGroup::Type::strided);
  nb::class_<CommGroup>(module, "CommGroup")
      .def(nb::init<CommGroup::Type, uint32_t, uint32_t>(), "type"_a = CommGroup::Type::all, "replicaGroupSize"_a = 0,
           "stride"_a = 0);
  module.def("replicated_broadcast",
             [](Tensor x, uint32_t root, CommGroup group) { return replicated_broadcast(x, root, group); });
  module.def("sum_over_replicas", [](Tensor x) { return replicated_all_reduce(x); });
  module.def("gather_from_replicas", [](Tensor x) { return replicated_all_gather(x); });
  module.def("replicated_all_to_all", &replicated_all_to_all);
  module.def("replicated_permute", [](Tensor x, const std::vector<std::pair<uint32_t, uint32_t>>& pairs) {
    std::vector<ReplicaCopy> copies;
    for (const auto& [from, to] : pairs) copies.push_back({from, to});
    return replicated_permute(x, copies);
  });
  module.def("replica_index", &replica_index);
}

void bind_codelets(nb::module_& module) {
  nb::class_<TileCode>(module, "TileCode")
      .def(
          "__init__",
          [](TileCode* self, const std::vector<std::filesystem::path>& paths) {
            std::vector<CodeletSource> sources;
            for (const auto& path : paths) sources.push_back(CodeletSource::read(path));
            new (self) TileCode(compile_codelets(sources));
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def("fields_of", &fields_of);
  nb::class_<VertexField>(module, "VertexField")
      .def_ro("name", &VertexField::name)
      .def_ro("is_whole", &VertexField::is_whole)
      .def_prop_ro("is_span", &VertexField::is_span);
  module.def("apply_vertex", [](const TileCode& code, const std::string& vertex, const Tensors& inputs,
                                const std::vector<TensorType>& outputs, const std::vector<VertexCall::Scalar>& scalars,
                                int64_t parts, const std::map<std::string, VertexCall::Scalar>& attributes) {
    return apply_vertex(code, {vertex, outputs, scalars, parts, attributes}, inputs);
  });
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_values(module);
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<uint32_t>())
      .def("program", &Graph::program)
      .def("constant", &Graph::constant, "value"_a, "name"_a = "")
      .def("filled", &Graph::filled)
      .def("variable", &Graph::variable)
      .def("temporary", &Graph::temporary)
      .def("read", &Graph::read)
      .def("assign", &Graph::assign)
      .def(
          "stream",
          [](Graph& graph, const std::string& name, const TensorType& type, bool to_host, uint32_t depth) {
            return graph.stream({.name = name, .type = type, .to_host = to_host, .depth = depth});
          },
          "name"_a, "type"_a, "to_host"_a, "depth"_a = 1)
      .def("host_load", &Graph::host_load)
      .def("host_store", &Graph::host_store)
      .def("remote_buffer_holding", &Graph::remote_buffer_holding)
      .def("remote_buffer", [](Graph& graph, std::string name) { return graph.remote_buffer(std::move(name)); })
      .def("remote_store", [](const Graph&, RemoteBuffer buffer, Tensor value) { remote_store(value, {}, buffer); })
      .def("remote_load", [](const Graph&, RemoteBuffer buffer) { return remote_load(buffer); })
      .def("set_label", &Graph::set_label)
      .def(
          "name_nodes",
          [](Graph& graph, std::string label, std::string name, std::string path, std::string operator_name) {
            const Origin origin{std::move(name), std::move(path), std::move(operator_name)};
            graph.name_nodes(std::move(label), std::make_shared<Origin>(origin));
          },
          "label"_a, "name"_a, "module"_a, "operator"_a)
      .def("repeat", [](Graph& graph, int64_t count, const Tensors& initial,
                        const LoopBody& body) { return repeat(graph, count, initial, body); })
      // The loop goes on while the first of its values is true.
      .def("repeat_while",
           [](Graph& graph, const Tensors& initial, const LoopBody& body) {
             const auto first = [](const Tensors& values) { return values.at(0); };
             return while_loop(graph, initial, first, body);
           })
      .def("pipeline", &pipeline)
      .def("__str__", [](const Graph& graph) { return to_string(graph); });
  module.def("conditional", &conditional);
  bind_blocks(module);
  bind_collectives(module);
  bind_codelets(module);
}

}  // namespace ipusim::python
