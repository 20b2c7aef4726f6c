#include "compiler/gradient/forward_values.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/graph/rewriter.hpp"

namespace ipusim::compiler {
namespace {

bool is_checkpoint(const Node& node) { return node.as<Surrogate>() != nullptr && node.as<Surrogate>()->checkpoint; }

bool can_repeat(const Node& node) {
  return !node.has_effect() && !node.is_free() && !is_checkpoint(node) && node.as<Read>() == nullptr &&
         node.as<Parameter>() == nullptr && node.as<CallResult>() == nullptr && node.as<Collective>() == nullptr;
}

/// The remote buffers that may have changed since this node. A call might change any.
std::vector<bool> changed_buffers(const Module& module, NodeId first) {
  std::vector<bool> changed(module.remote_buffers.size());
  for (NodeId id = first; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (const auto* store = node.as<RemoteStore>(); store != nullptr && store->buffer < changed.size())
      changed[store->buffer] = true;
    if (node.as<FunctionCall>() != nullptr) changed.assign(changed.size(), true);
  }
  return changed;
}

/// By node, from `first`.
std::vector<int> segments_of(const Module& module, NodeId first, NodeId last) {
  const auto count = [&](const auto& which) {
    return std::count_if(module.nodes.begin() + first, module.nodes.begin() + last + 1, which);
  };
  const auto is_product = [](const Node& node) { return node.as<Contraction>() != nullptr; };
  const bool by_products = count(is_product) >= 4;
  const auto is_layer = [&](const Node& node) { return by_products ? is_product(node) : can_repeat(node); };
  const int64_t length = count(is_checkpoint) > 0 ? last : std::lround(std::ceil(std::sqrt(count(is_layer))));

  std::vector<int> segments;
  int segment = 0;
  int64_t layers = 0;
  int32_t chip = any_chip;
  for (NodeId id = first; id <= last; ++id) {
    const Node& node = module.nodes[id];
    const bool moves = can_repeat(node) && node.chip() != any_chip && std::exchange(chip, node.chip()) != node.chip();
    if (moves || is_checkpoint(node) || (is_layer(node) && layers == length)) {
      ++segment;
      layers = 0;
    }
    layers += is_layer(node) ? 1 : 0;
    segments.push_back(segment);
  }
  return segments;
}

/// By node, from `first`: whether the backward pass works it out again. `in_function` makes all of it one segment.
std::vector<bool> choose_recomputed(const Module& module, NodeId first, NodeId last, bool in_function) {
  if (last < first) return {};
  const std::vector<int> segments = in_function ? std::vector<int>(last + 1 - first) : segments_of(module, first, last);
  std::vector<int> last_user = segments;
  std::vector<bool> recomputed(segments.size());
  const std::vector<bool> changed = in_function ? std::vector<bool>() : changed_buffers(module, first);
  for (NodeId id = last + 1; id-- > first;) {
    const Node& node = module.nodes[id];
    const int segment = segments[id - first];
    // The backward pass starts in the last segment, so there is nothing to gain there.
    recomputed[id - first] =
        can_repeat(node) && last_user[id - first] == segment && (in_function || segment < segments.back());
    // A remote weight is loaded again, since keeping it would undo what it is remote for.
    const auto* load = node.as<RemoteLoad>();
    if (load != nullptr && load->buffer < changed.size() && module.remote_buffers[load->buffer].initial &&
        !changed[load->buffer])
      recomputed[id - first] = segment < segments.back();
    for (const NodeId input : node.inputs) {
      if (input >= first)
        last_user[input - first] = std::max(last_user[input - first], node.is_view() ? last_user[id - first] : segment);
    }
  }
  return recomputed;
}

}  // namespace

ForwardValues::ForwardValues(const Module& forward, Graph& out, std::function<Tensor(NodeId)> import)
    : forward_(forward), out_(out), import_(std::move(import)) {}

void ForwardValues::recompute(NodeId first, NodeId last) {
  first_ = first;
  recomputed_ = choose_recomputed(forward_, first, last, bool(import_));
}

bool ForwardValues::is_recomputed(NodeId id) const {
  return id - first_ < recomputed_.size() && recomputed_[id - first_];
}

Tensor ForwardValues::operator()(NodeId wanted) {
  const auto existing = [&](NodeId id) {
    Tensor& known = values_[id];
    const Node& node = forward_.nodes[id];
    const bool copied = is_recomputed(id) || (import_ ? node.is_free() : node.is_view() && !recomputed_.empty());
    if (!known && !copied) known = import_ ? import_(id) : Tensor(out_, id);
    return known;
  };
  return copy_missing(forward_, wanted, existing, [&](NodeId id, const Tensors& inputs) {
    Node again = forward_.nodes[id];
    // The copy leaves the original's place in any sequence or shared sync, and keeps what decides its value.
    again.directives.io_tiles = again.directives.in_sequence = again.directives.sealed = false;
    again.directives.merge = again.directives.unordered_block = 0;
    again.directives.recomputed = !again.is_free();
    values_[id] = copy_node(out_, again, inputs);
  });
}

}  // namespace ipusim::compiler
