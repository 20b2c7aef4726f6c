#include "compiler/graph/strides.hpp"
#include "compiler/inplace/op_forms.hpp"
#include "compiler/ops/remote.hpp"

namespace ipusim::ir::ops {
namespace {

using Values = compiler::Tensors;

Tensors with_offset(const Tensor& t, const Tensor& offset) { return offset ? Tensors{t, offset} : Tensors{t}; }

Formula loading(std::optional<RemoteBufferHandle> buffer) {
  return [buffer](const Values& x) {
    return compiler::remote_load(x[0], x.size() > 1 ? x[1] : compiler::Tensor(), buffer);
  };
}

}  // namespace

Tensor host_load(Graph& graph, Stream stream, const Where& where) {
  return graph.add_op("host_load", {}, where, [&] {
    const compiler::Tensor item = graph.values().host_load(stream);
    return Tensors{{graph, stream.graph->module().streams[stream.index].name, item}};
  })[0];
}

void host_store(Stream stream, const Tensor& t, const Where& where) {
  graph_of("host_store", {t}, where).add_op("host_store", {t}, where, [&] {
    t.graph().values().host_store(stream, t.value());
    return Tensors{};
  });
}

void remote_store(const Tensor& t, const Tensor& offset, std::optional<RemoteBufferHandle> buffer, const Where& where) {
  graph_of("remote_store", {t}, where).add_op("remote_store", with_offset(t, offset), where, [&] {
    const size_t row_axes = std::min(offset ? offset.shape().size() : 0, t.shape().size());
    if (!buffer) buffer = t.graph().claim_default_buffer({t.dtype(), compiler::part_of(t.shape(), row_axes)}, t);
    compiler::remote_store(t.value(), offset ? offset.value() : compiler::Tensor(), buffer);
    return Tensors{};
  });
}

Tensor remote_load(const Tensor& t, const Tensor& offset, std::optional<RemoteBufferHandle> buffer,
                   const Where& where) {
  return apply("remote_load", with_offset(t, offset), loading(buffer), where);
}

Tensor remote_load_(const Tensor& t, const Tensor& offset, std::optional<RemoteBufferHandle> buffer,
                    const Where& where) {
  return apply_in_place("remote_load_", with_offset(t, offset), loading(buffer), where);
}

Tensor ipu_copy(const Tensor& t, int64_t destination, std::optional<int64_t> source, const Where& where) {
  const auto copy = [&](const Values& x) {
    const int32_t chip = x[0].node().chip();
    if (chip == compiler::any_chip && !source)
      throw InputError("the chip that it comes from cannot be inferred; give the source");
    if (chip != compiler::any_chip && source.value_or(chip) != chip)
      throw InputError("it is on chip {}, not {}", chip, *source);
    return copy_to_chip(x[0], destination);
  };
  return apply("ipu_copy", {t}, copy, where);
}

Tensor io_tile_copy(const Tensor& t, const Where& where) {
  return apply(
      "io_tile_copy", {t}, [](const Values& x) { return copy_between_tile_sets(x[0]); }, where);
}

Tensor replicated_all_reduce(const Tensor& t, compiler::CollectiveOperator op, compiler::CommGroup group,
                             const Where& where) {
  return apply(
      "replicated_all_reduce", {t}, [&](const Values& x) { return compiler::replicated_all_reduce(x[0], op, group); },
      where);
}

Tensor replicated_reduce_scatter(const Tensor& t, compiler::CollectiveOperator op, compiler::CommGroup group,
                                 const Where& where) {
  return apply(
      "replicated_reduce_scatter", {t},
      [&](const Values& x) { return compiler::replicated_reduce_scatter(x[0], op, group); }, where);
}

Tensor replicated_all_gather(const Tensor& t, compiler::CommGroup group, const Where& where) {
  return apply(
      "replicated_all_gather", {t}, [&](const Values& x) { return compiler::replicated_all_gather(x[0], group); },
      where);
}

}  // namespace ipusim::ir::ops
