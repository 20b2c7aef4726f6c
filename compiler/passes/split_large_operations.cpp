#include <algorithm>
#include <array>

#include "compiler/graph/placement.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/graph/strides.hpp"
#include "compiler/ops/contractions.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/split_indexing.hpp"

namespace ipusim::compiler {
namespace {

/// An operation is halved at most so often, into 4,096 parts.
constexpr int max_halvings = 12;

int64_t half_of(int64_t extent) { return extent > 32 ? round_up(extent / 2, 16) : extent / 2; }

/// Halves a contraction until no part has a constant operand of more than so many bytes.
class Splitter {
 public:
  explicit Splitter(int64_t weight_bytes) : weight_bytes_(weight_bytes) {}

  Tensor split(const Contraction& op, const Tensors& operands, const TensorType& type, int halvings = 0) const {
    const Tensor x = operands[0];
    const Tensor weights = operands[1];
    const Shape& result = type.shape;
    const bool heavy = is_heavy(x) || is_heavy(weights);
    const std::optional<Cut> cut = !heavy || halvings == max_halvings ? std::nullopt : best_cut(op, x, weights, result);
    if (!cut) return x.graph().add(op, operands, type);

    const auto part = [&](int64_t first, int64_t end) {
      Shape shape = result;
      if (cut->result >= 0) shape[cut->result] = end - first;
      // Positions need the input under their windows.
      const bool spatial = cut->input >= 2 && cut->result >= 0;
      const int64_t stride = spatial ? op.strides[cut->input - 2] : 1;
      const int64_t reach = spatial ? (weights.shape()[cut->input - 1] - 1) * op.dilations[cut->input - 2] : 0;
      if (cut->result < 0) return split(op, slice_product_channels(op, operands, first, end), type, halvings + 1);
      Tensors parts = cut->weights < 0 ? operands : slice_product_weights(operands, cut->weights, first, end);
      if (cut->input >= 0) parts[0] = slice(x, cut->input, first * stride, (end - 1) * stride + reach + 1);
      return split(op, parts, {type.type, shape}, halvings + 1);
    };
    const int64_t half = round_up(half_of(cut->extent), cut->result < 0 ? channel_multiple(op) : 1);
    const Tensor first = part(0, half);
    const Tensor second = part(half, cut->extent);
    if (cut->result >= 0) return concat({first, second}, cut->result);
    const Directed at_once(x.graph(), &Directives::sealed, true);
    return first + second;
  }

 private:
  /// An axis of a contraction, as its place in each tensor or -1.
  struct Cut {
    int64_t input, weights, result;
    int64_t extent;
  };

  [[nodiscard]] bool is_heavy(Tensor x) const { return x.node().known && x.type().bytes() > weight_bytes_; }

  /// The one that takes most bytes out of a part, and cuts any operand that is heavy.
  [[nodiscard]] std::optional<Cut> best_cut(const Contraction& op, Tensor x, Tensor weights,
                                            const Shape& result) const {
    const auto last = static_cast<int64_t>(x.rank()) - 1;
    std::vector<Cut> cuts = {
        {0, 0, 0, result[0]}, {-1, last, last, result[last]}, {last, last - 1, -1, x.shape()[last]}};
    for (int64_t axis = 1; axis < last; ++axis) cuts.push_back({axis, -1, axis, result[axis]});
    std::erase_if(cuts, [&](const Cut& cut) {
      const int64_t multiple = cut.result < 0 ? channel_multiple(op) : 1;
      return cut.extent < 2 * multiple || (is_heavy(weights) ? cut.weights < 0 : is_heavy(x) && cut.input < 0);
    });
    if (cuts.empty()) return std::nullopt;
    return std::ranges::max(cuts, {}, [&](const Cut& cut) {
      return (cut.input < 0 ? 0 : x.type().bytes()) + (cut.weights < 0 ? 0 : weights.type().bytes()) +
             (cut.result < 0 ? -1 : 1) * TensorType{DataType::float32, result}.bytes();
    });
  }

  int64_t weight_bytes_;
};

}  // namespace

void split_large_operations(Module& module, const Machine& machine, int64_t tile_bytes, int64_t weight_bytes) {
  const Splitter splitter(weight_bytes);
  Rewriter rewriter(module);
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    const Tensors x = rewriter.inputs(node);
    rewriter.stand_for(node);
    if (const auto* contraction = node.as<Contraction>()) {
      rewriter[id] = splitter.split(*contraction, x, node.type);
    } else if (const Tensor parts = split_indexing(node, x, machine, tile_bytes, weight_bytes)) {
      rewriter[id] = parts;
    } else {
      rewriter.keep(id);
    }
  }
  module = rewriter.finish();
}

}  // namespace ipusim::compiler
