// Graphs whose tensors change in place.

#include "compiler/inplace/ops.hpp"
#include "compiler/ops/feeds.hpp"
#include "python/bindings/casters.hpp"

template <>
struct nanobind::detail::type_caster<ipusim::inplace::Operand>
    : operand_caster<ipusim::inplace::Operand, ipusim::inplace::MutableTensor> {};

namespace ipusim::python {
namespace {

using namespace inplace;
using Bounds = std::vector<std::optional<int64_t>>;
using Optional = std::optional<MutableTensor>;

PerAxis per_axis(const Bounds& bounds) {
  PerAxis result;
  result.assign(bounds.begin(), bounds.end());
  return result;
}

template <auto function>
MutableTensor sliced(const MutableTensor& t, const Bounds& start, const Bounds& stop, const Bounds& step,
                     const Bounds& axis, const Where& where) {
  return function(t, per_axis(start), per_axis(stop), per_axis(step), per_axis(axis), where);
}

template <auto function>
auto remote(const MutableTensor& t, const Optional& offset, std::optional<RemoteBufferHandle> buffer,
            const Where& where) {
  return function(t, offset.value_or(MutableTensor()), buffer, where);
}

void bind_classes(nb::module_& module) {
  nb::class_<Where>(module, "Where")
      .def(nb::init<std::string, int>())
      .def_ro("file", &Where::file)
      .def_ro("line", &Where::line);
  nb::class_<MutableTensor>(module, "IrTensor")
      .def_prop_ro("name", &MutableTensor::name)
      .def_prop_ro("meant_dtype", &MutableTensor::meant_dtype)
      .def_prop_ro("type", [](const MutableTensor& t) { return t.type(); });
  nb::class_<Op>(module, "IrOp")
      .def_ro("name", &Op::name)
      .def_ro("where", &Op::where)
      .def_prop_ro("inputs", [](const Op& op) { return op.inputs; })
      .def_prop_ro("outputs", [](const Op& op) { return op.outputs; });
  nb::class_<MutableGraph>(module, "IrGraph")
      .def("input",
           [](MutableGraph& graph, const TensorType& type, const std::string& name, bool by_reference,
              const Where& where) {
             return graph.input(type, name, by_reference ? Passing::by_reference : Passing::by_value, where);
           })
      .def("output", &MutableGraph::output)
      .def(
          "register_op_created_hook",
          [](MutableGraph& graph, const std::function<void(Op)>& hook) { return graph.register_op_created_hook(hook); })
      .def("remove_op_created_hook", &MutableGraph::remove_op_created_hook)
      .def_prop_ro("values", &MutableGraph::values, nb::rv_policy::reference_internal);
  nb::class_<Ir>(module, "Ir")
      .def(nb::init<uint32_t>())
      .def("main_graph", &Ir::main_graph, nb::rv_policy::reference_internal)
      .def("create_graph", &Ir::create_graph, nb::rv_policy::reference_internal)
      .def("begin_program", &Ir::begin_program)
      .def("h2d_stream", &Ir::h2d_stream)
      .def("d2h_stream", &Ir::d2h_stream)
      .def("remote_buffer", &Ir::remote_buffer);
}

void bind_queues(nb::module_& module) {
  module.def("dequeue", [](MutableGraph& graph, const InfeedQueue& queue, const Where& where) {
    return graph.add_op("dequeue", {}, where, [&] {
      MutableTensors members;
      for (const compiler::Tensor& value : compiler::dequeue(graph.values(), queue).members)
        members.push_back(graph.result(value));
      return members;
    });
  });
  module.def("enqueue", [](MutableGraph& graph, const OutfeedQueue& queue, const std::vector<std::string>& suffixes,
                           const MutableTensors& members, const Where& where) {
    graph.add_op("enqueue", members, where, [&] {
      Feed<compiler::Tensor> feed;
      feed.suffixes = suffixes;
      for (const MutableTensor& member : members) feed.members.push_back(member.value());
      compiler::enqueue(queue, feed);
      return MutableTensors{};
    });
  });
}

}  // namespace

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define OP(name) def(#name, &ops::name)

void bind_ir(nb::module_& parent) {
  bind_classes(parent);
  nb::module_ module = parent.def_submodule("ir");
  bind_queues(module);
  module.OP(apply).OP(init).OP(constant).OP(variable);
  module.OP(add).OP(sub).OP(mul).OP(div).OP(equal).OP(less).OP(minimum).OP(maximum).OP(add_).OP(sub_).OP(mul_).OP(div_);
  module.OP(logical_not).OP(gelu).OP(relu).OP(sigmoid).OP(tanh).OP(exp).OP(log).OP(sqrt).OP(detach).OP(detach_);
  module.OP(matmul).OP(cast).OP(softmax).OP(sum).OP(mean).OP(increment_mod_).OP(copy_var_update_).OP(accumulate_mean_);
  module.OP(reshape)
      .OP(reshape_)
      .OP(transpose)
      .OP(transpose_)
      .OP(concat)
      .OP(dynamic_slice)
      .OP(dynamic_update)
      .OP(dynamic_update_);
  module.OP(gather).OP(tied_gather).OP(host_load).OP(host_store).OP(ipu_copy).OP(io_tile_copy);
  module.OP(replicated_all_reduce).OP(replicated_reduce_scatter).OP(replicated_all_gather);
  module.OP(call).OP(repeat).OP(while_loop).OP(conditional);
  module.def("slice", &sliced<ops::slice>).def("slice_", &sliced<ops::slice_>);
  module.def("remote_store", &remote<ops::remote_store>)
      .def("remote_load", &remote<ops::remote_load>)
      .def("remote_load_", &remote<ops::remote_load_>);
  module.def("split", nb::overload_cast<const MutableTensor&, int64_t, int64_t, const Where&>(&ops::split));
  module.def("split", nb::overload_cast<const MutableTensor&, const Shape&, int64_t, const Where&>(&ops::split));
  module.def("gradients", [](const MutableTensor& loss, const MutableTensors& inputs, bool recompute,
                             const Where& where) { return ops::gradients(loss, inputs, {recompute}, where); });
}

#undef OP

}  // namespace ipusim::python
