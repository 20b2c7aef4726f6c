#include "compiler/graph/strides.hpp"
#include "compiler/inplace/op_forms.hpp"
#include "compiler/ops/remote.hpp"

namespace ipusim::inplace::ops {
namespace {

using Values = compiler::Tensors;

MutableTensors with_offset(const MutableTensor& t, const MutableTensor& offset) {
  return offset ? MutableTensors{t, offset} : MutableTensors{t};
}

Formula loading(std::optional<RemoteBufferHandle> buffer) {
  return [buffer](const Values& x) {
    return compiler::remote_load(x[0], x.size() > 1 ? x[1] : compiler::Tensor(), buffer);
  };
}

}  // namespace

MutableTensor host_load(MutableGraph& graph, Stream stream, const Where& where) {
  return graph.add_op("host_load", {}, where, [&] {
    const compiler::Tensor item = graph.values().host_load(stream);
    return MutableTensors{{graph, stream.graph->module().streams[stream.index].name, item}};
  })[0];
}

void host_store(Stream stream, const MutableTensor& t, const Where& where) {
  graph_of("host_store", {t}, where).add_op("host_store", {t}, where, [&] {
    t.graph().values().host_store(stream, t.value());
    return MutableTensors{};
  });
}

void remote_store(const MutableTensor& t, const MutableTensor& offset, std::optional<RemoteBufferHandle> buffer,
                  const Where& where) {
  graph_of("remote_store", {t}, where).add_op("remote_store", with_offset(t, offset), where, [&] {
    const size_t row_axes = std::min(offset ? offset.shape().size() : 0, t.shape().size());
    if (!buffer) buffer = t.graph().claim_default_buffer({t.dtype(), compiler::part_of(t.shape(), row_axes)}, t);
    compiler::remote_store(t.value(), offset ? offset.value() : compiler::Tensor(), buffer);
    return MutableTensors{};
  });
}

MutableTensor remote_load(const MutableTensor& t, const MutableTensor& offset, std::optional<RemoteBufferHandle> buffer,
                          const Where& where) {
  return apply("remote_load", with_offset(t, offset), loading(buffer), where);
}

MutableTensor remote_load_(const MutableTensor& t, const MutableTensor& offset,
                           std::optional<RemoteBufferHandle> buffer, const Where& where) {
  return apply_in_place("remote_load_", with_offset(t, offset), loading(buffer), where);
}

MutableTensor ipu_copy(const MutableTensor& t, int64_t destination, std::optional<int64_t> source, const Where& where) {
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

MutableTensor io_tile_copy(const MutableTensor& t, const Where& where) {
  return apply(
      "io_tile_copy", {t}, [](const Values& x) { return copy_between_tile_sets(x[0]); }, where);
}

MutableTensor replicated_all_reduce(const MutableTensor& t, compiler::CollectiveOperator op, compiler::CommGroup group,
                                    const Where& where) {
  return apply(
      "replicated_all_reduce", {t}, [&](const Values& x) { return compiler::replicated_all_reduce(x[0], op, group); },
      where);
}

MutableTensor replicated_reduce_scatter(const MutableTensor& t, compiler::CollectiveOperator op,
                                        compiler::CommGroup group, const Where& where) {
  return apply(
      "replicated_reduce_scatter", {t},
      [&](const Values& x) { return compiler::replicated_reduce_scatter(x[0], op, group); }, where);
}

MutableTensor replicated_all_gather(const MutableTensor& t, compiler::CommGroup group, const Where& where) {
  return apply(
      "replicated_all_gather", {t}, [&](const Values& x) { return compiler::replicated_all_gather(x[0], group); },
      where);
}

}  // namespace ipusim::inplace::ops
