// The float32 sums of a float16 product take twice the memory of the result that they are rounded to. Where memory is
// short, the product and the element-wise operation that rounds it therefore work on a slice of the rows at a time.

#include <algorithm>

#include "compiler/graph/rewriter.hpp"
#include "compiler/graph/strides.hpp"
#include "compiler/ops/contractions.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/plan/lifetimes.hpp"

namespace ipusim::compiler {
namespace {

/// Each slice has its own code.
constexpr int64_t most_slices = 16;

/// The sums of some groups, samples or positions of a contraction. The axis has the same number in its input.
Tensor slice_of_product(Rewriter& rewriter, const Node& node, int64_t axis, int64_t first, int64_t end) {
  const auto& op = std::get<Contraction>(node.op);
  Tensors operands = rewriter.inputs(node);
  rewriter.stand_for(node);
  const bool spatial = axis >= 2;
  const int64_t stride = spatial ? op.strides[axis - 2] : 1;
  const int64_t reach = spatial ? (operands[1].shape()[axis - 1] - 1) * op.dilations[axis - 2] : 0;
  operands[0] = slice(operands[0], axis, first * stride, (end - 1) * stride + reach + 1);
  if (axis == 0) operands = slice_product_weights(std::move(operands), 0, first, end);
  TensorType type = node.type;
  type.shape[axis] = end - first;
  return rewriter.graph().add(op, operands, type);
}

class SumSlicer {
 public:
  SumSlicer(const Module& module, const Lifetimes& lifetimes, int64_t most_bytes)
      : module_(module), lifetimes_(lifetimes), most_bytes_(most_bytes), rewriter_(module) {}

  Module run() {
    std::vector<bool> deferred(module_.nodes.size());
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      deferred[id] = is_rounded_by_its_user(id) && sum_bytes(lifetimes_.users(id)[0]) > most_bytes_;
      if (std::ranges::any_of(node.inputs, [&](NodeId input) { return deferred[input]; })) {
        rewriter_[id] = in_slices(id);
      } else if (!deferred[id]) {
        rewriter_.keep(id);
      }
    }
    return rewriter_.finish();
  }

 private:
  [[nodiscard]] bool is_rounded_by_its_user(NodeId id) const {
    const Node& node = module_.nodes[id];
    if (node.as<Contraction>() == nullptr || lifetimes_.users(id).size() != 1) return false;
    const Node& user = module_.nodes[lifetimes_.users(id)[0]];
    return user.as<Elementwise>() != nullptr && user.scope == node.scope && user.chip() == node.chip() &&
           user.type.bytes() < node.type.bytes();
  }

  /// The bytes of all the sums that an element-wise operation rounds.
  [[nodiscard]] int64_t sum_bytes(NodeId id) const {
    int64_t bytes = 0;
    for (const NodeId input : module_.nodes[id].inputs)
      bytes += is_rounded_by_its_user(input) ? module_.nodes[input].type.bytes() : 0;
    return bytes;
  }

  Tensor in_slices(NodeId id) {
    const Node& node = module_.nodes[id];
    const Shape& shape = node.type.shape;
    const int64_t slices = std::min(ceil_div(sum_bytes(id), most_bytes_), most_slices);
    // Outer axes need no halo, so the first that is long enough to give even slices is taken.
    const auto rows_end = shape.end() - 1;
    auto along = std::find_if(shape.begin(), rows_end, [&](int64_t n) { return n % slices == 0 || n >= 4 * slices; });
    if (along == rows_end) along = std::max_element(shape.begin(), rows_end);
    const int64_t axis = along - shape.begin();
    const int64_t length = ceil_div(*along, slices);

    Tensors results;
    for (int64_t first = 0; first < *along; first += length) {
      const int64_t end = std::min(first + length, *along);
      Tensors inputs;
      for (const NodeId input : node.inputs) {
        rewriter_.stand_for(node);
        inputs.push_back(is_rounded_by_its_user(input)
                             ? slice_of_product(rewriter_, module_.nodes[input], axis, first, end)
                             : slice(rewriter_[input], axis, first, end));
      }
      rewriter_.stand_for(node);
      results.push_back(rewriter_.graph().add(node.op, inputs, {node.type.type, inputs[0].shape()}));
    }
    return concat(results, axis);
  }

  const Module& module_;
  const Lifetimes& lifetimes_;
  int64_t most_bytes_;
  Rewriter rewriter_;
};

}  // namespace

void slice_wide_sums(Module& module, const Machine& machine, int thrift) {
  int64_t chips = 1;
  for (const Node& node : module.nodes) chips = std::max<int64_t>(chips, node.chip() + 1);
  const int64_t free = chips * machine.chip.tiles * machine.tile.memory - module.lasting_bytes();
  const Lifetimes lifetimes(module);
  if (free <= 0 || (thrift == 0 && lifetimes.peak_bytes() <= free * 2 / 3)) return;
  const int64_t most_bytes = (free / chips / 4 >> std::max(thrift - 1, 0)) + 1;
  module = SumSlicer(module, lifetimes, most_bytes).run();
}

}  // namespace ipusim::compiler
