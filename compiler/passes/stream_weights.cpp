#include <fmt/core.h>

#include <set>
#include <unordered_map>

#include "compiler/graph/rewriter.hpp"
#include "compiler/graph/strides.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/remote.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// A smaller weight takes less memory than the descriptors that would load it.
constexpr int64_t least_bytes = 1024;

class WeightStreamer {
 public:
  explicit WeightStreamer(const Module& module) : module_(module), rewriter_(module), remote_(module.nodes.size()) {
    for (const DeclaredBuffer& buffer : module.remote_buffers) names_.insert(buffer.name);
  }

  Module run() {
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      remote_[id] = node.as<Constant>() != nullptr && node.type.bytes() >= least_bytes;
      for (const NodeId input : node.inputs) remote_[id] = remote_[id] || (node.is_view() && remote_[input]);
      if (remote_[id]) continue;
      rewriter_.stand_for(node);
      rewriter_[id] = looks_up_rows(node) ? load_rows(node) : copy_node(rewriter_.graph(), node, loaded_inputs(node));
    }
    return rewriter_.finish();
  }

 private:
  [[nodiscard]] bool looks_up_rows(const Node& node) const {
    const auto* gather = node.as<Gather>();
    return gather != nullptr && gather->axis == 0 && node.type.shape.size() == 2 &&
           module_.nodes[node.inputs[1]].type.shape.size() == 1 && remote_[node.inputs[0]] &&
           !remote_[node.inputs[1]] && module_.nodes[node.inputs[0]].as<Constant>() != nullptr;
  }

  /// A table stays where it is, and only the rows that are wanted travel.
  Tensor load_rows(const Node& node) {
    Tensor rows = rewriter_[node.inputs[1]];
    const auto count = static_cast<double>(module_.nodes[node.inputs[0]].type.shape[0]);
    if (node.as<Gather>()->wraps) rows = select(less(rows, 0), rows + count, rows);
    return remote_load(buffer_of(node.inputs[0], true), rows);
  }

  Tensors loaded_inputs(const Node& node) {
    std::unordered_map<NodeId, Tensor> loaded;
    const auto existing = [&](NodeId id) { return remote_[id] ? loaded[id] : rewriter_[id]; };
    const auto make = [&](NodeId id, const Tensors& inputs) {
      const Node& source = module_.nodes[id];
      loaded[id] = source.is_view() ? copy_node(rewriter_.graph(), source, inputs) : remote_load(buffer_of(id, false));
    };
    Tensors inputs;
    for (const NodeId input : node.inputs) inputs.push_back(copy_missing(module_, input, existing, make));
    return inputs;
  }

  RemoteBuffer buffer_of(NodeId id, bool by_rows) {
    const auto [entry, fresh] = buffers_.try_emplace({id, by_rows});
    if (!fresh) return entry->second;
    const Node& node = module_.nodes[id];
    std::string name = node.label;
    if (name.empty() || !names_.insert(name).second)
      name = fmt::format("{} ({}{})", node.label, id, by_rows ? ", by rows" : "");
    const HostTensor value = node.as<Constant>()->value.narrowed_to(node.type, fmt::format("the constant '{}'", name));
    const Shape shape = by_rows ? value.shape() : joined({{1}, value.shape()});
    return entry->second = rewriter_.graph().remote_buffer_holding(name, value.front_as(shape));
  }

  const Module& module_;
  Rewriter rewriter_;
  /// By node: a weight that moves, or a view of one.
  std::vector<bool> remote_;
  std::map<std::pair<NodeId, bool>, RemoteBuffer> buffers_;
  std::set<std::string> names_;
};

}  // namespace

void stream_weights(Module& module) { module = WeightStreamer(module).run(); }

}  // namespace ipusim::compiler
