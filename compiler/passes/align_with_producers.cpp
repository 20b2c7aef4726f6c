#include <algorithm>
#include <map>
#include <tuple>

#include "compiler/graph/placement.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/ops/views.hpp"
#include "compiler/passes/node_patterns.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// No operation moves across more views than this.
constexpr int most_views_crossed = 4;

/// A view that shows each element of its base once. Transposed by `order`, it is the base in another shape.
struct Rearrangement {
  Tensor base;
  Shape order;

  static std::optional<Rearrangement> of(Tensor x) {
    const auto* view = x.node().as<Strided>();
    if (view == nullptr || x.elements() != input_of(x, 0).elements()) return std::nullopt;
    Shape order = all_axes(x.rank());
    std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return view->strides[axis]; });
    int64_t stride = x.elements();
    for (const int64_t axis : order) {
      stride /= x.shape()[axis];
      if (x.shape()[axis] > 1 && view->strides[axis] != stride) return std::nullopt;
    }
    return Rearrangement{input_of(x, 0), order};
  }

  /// How much of one of the base's axes some of the view's axes span.
  enum class Share : uint8_t { none, part, all };

  /// For each axis of the base. `shape` is the view's, and `kept` is that with extent 1 for the axes in question.
  [[nodiscard]] std::vector<Share> shares(const Shape& shape, const Shape& kept) const {
    // An axis spans the strides of a row-major tensor from its own up to that of the axis before it.
    std::vector<std::pair<int64_t, int64_t>> spans;
    int64_t stride = base.elements();
    for (const int64_t axis : order) {
      const int64_t end = std::exchange(stride, stride / shape[axis]);
      if (kept[axis] == shape[axis]) continue;
      if (spans.empty() || spans.back().first != end) spans.emplace_back(end, end);
      spans.back().first = stride;
    }
    std::vector<Share> result(base.rank(), Share::none);
    const Shape strides = row_major_strides(base.shape());
    for (size_t axis = 0; axis < base.rank(); ++axis) {
      const int64_t low = strides[axis];
      const int64_t high = low * base.shape()[axis];
      for (const auto& [first, end] : spans) {
        if (std::max(low, first) < std::min(high, end))
          result[axis] = low % first == 0 && end % high == 0 ? Share::all : Share::part;
      }
    }
    return result;
  }

  /// The base's shape, with extent 1 for the axes that are spanned wholly.
  [[nodiscard]] Shape without(const std::vector<Share>& spanned) const {
    Shape shape = base.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = spanned[axis] == Share::all ? 1 : shape[axis];
    return shape;
  }

  /// The same view of a tensor whose elements are in the base's order. It has this shape, in which axes may be reduced.
  [[nodiscard]] Tensor applied_to(Tensor x, const Shape& shape) const {
    const Shape sorted = row_major_strides(pick(shape, order));
    Shape strides(shape.size());
    for (size_t place = 0; place < order.size(); ++place) strides[order[place]] = sorted[place];
    return strided(x, shape, 0, strides);
  }
};

/// The shape of `x`, with extent 1 along the axes where it repeats one element.
Shape distinct_shape(Tensor x) {
  Shape shape = x.shape();
  if (const auto* view = x.node().as<Strided>()) {
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = view->strides[axis] == 0 ? 1 : shape[axis];
  }
  return shape;
}

class Aligner {
 public:
  explicit Aligner(const Module& module) : module_(module), rewriter_(module) {}

  Module run() {
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      const Tensors inputs = rewriter_.inputs(node);
      rewriter_.graph().name_like(node);
      if (const auto* view = node.as<Strided>()) {
        const Directed alike(rewriter_.graph(), node.directives);
        rewriter_[id] = strided(inputs[0], node.type.shape, view->offset, view->strides);
      } else if (node.directives.io_tiles) {
        rewriter_.keep(id);
      } else if (node.as<Elementwise>() != nullptr) {
        rewriter_[id] = without_repeats(node, inputs);
      } else if (node.as<Reduce>() != nullptr) {
        rewriter_[id] = reduction(node, inputs[0], node.type.shape);
      } else {
        rewriter_.keep(id);
        if (node.as<Contraction>() != nullptr) follows_product_.insert(rewriter_[id].id());
      }
    }
    return rewriter_.finish();
  }

 private:
  Tensor add_like(const Node& node, const Tensors& inputs, const Shape& shape) {
    const Directed alike(rewriter_.graph(), node.directives);
    return rewriter_.graph().add(node.op, inputs, {node.type.type, shape});
  }

  /// The computed tensor that `x` is, or is a rearrangement of. It is missing if `node` should not follow that.
  static Tensor producer_of(Tensor x, const Node& node) {
    for (int crossed = 0; crossed < most_views_crossed; ++crossed) {
      if (const auto view = Rearrangement::of(x)) x = view->base;
    }
    const Node& source = x.node();
    const bool computes =
        source.as<Contraction>() != nullptr || source.as<Elementwise>() != nullptr || source.as<Reduce>() != nullptr;
    return computes && may_absorb(node, source) ? x : Tensor();
  }

  Tensor without_repeats(const Node& node, Tensors inputs) {
    Shape shape(node.type.shape.size(), 1);
    for (const Tensor& input : inputs) shape = broadcast_shapes(shape, distinct_shape(input));
    if (shape == node.type.shape || node.directives.sealed) return formula(node, inputs);
    for (Tensor& input : inputs) input = strided(input, shape, 0, row_major_strides(input.shape()));
    return broadcast_to(formula(node, inputs), node.type.shape);
  }

  /// Follows the operand that comes from a product, or else the newest one.
  Tensor formula(const Node& node, const Tensors& inputs) {
    std::optional<std::tuple<bool, NodeId, size_t>> best;
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (const Tensor source = producer_of(inputs[index], node))
        best = std::max(best, std::optional(std::tuple(follows_product_.contains(source.id()), source.id(), index)));
    }
    if (!best) return add_like(node, inputs, inputs[0].shape());
    return formula_beside(node, inputs, std::get<size_t>(*best));
  }

  Tensor formula_beside(const Node& node, const Tensors& inputs, size_t leader) {
    if (const auto view = Rearrangement::of(inputs[leader])) {
      Tensors moved;
      for (const Tensor& input : inputs) moved.push_back(undone(*view, input));
      if (std::ranges::all_of(moved, [](const Tensor& x) { return bool(x); }))
        return view->applied_to(formula_beside(node, moved, leader), inputs[leader].shape());
    }
    const Tensor result = add_like(node, inputs, inputs[leader].shape());
    if (follows_product_.contains(inputs[leader].id())) follows_product_.insert(result.id());
    return result;
  }

  /// An operand in the shape of the view's base. It is missing if it would repeat its elements within a row, since
  /// those would then have to be fetched one by one.
  Tensor undone(const Rearrangement& view, Tensor x) {
    // Operations that share an operand must go on sharing it, or a fused formula would fetch it twice.
    const auto [entry, fresh] = undone_.try_emplace({x.id(), view.order, view.base.shape()});
    if (!fresh) return entry->second;
    const std::vector<Rearrangement::Share> repeats = view.shares(x.shape(), distinct_shape(x));
    const Shape& shape = view.base.shape();
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (repeats[axis] == Rearrangement::Share::part) return {};
      if (shape[axis] > 1) break;
    }
    const Tensor distinct = strided(transpose(x, view.order), view.without(repeats), 0, row_major_strides(shape));
    return entry->second = broadcast_to(distinct, shape);
  }

  Tensor reduction(const Node& node, Tensor x, const Shape& shape) {
    if (const auto view = Rearrangement::of(x); view && producer_of(x, node)) {
      const std::vector<Rearrangement::Share> folded = view->shares(x.shape(), shape);
      if (std::ranges::count(folded, Rearrangement::Share::part) == 0)
        return view->applied_to(reduction(node, view->base, view->without(folded)), shape);
    }
    return add_like(node, {x}, shape);
  }

  const Module& module_;
  Rewriter rewriter_;
  /// The new module's products, and the element-wise operations that have the shape of one that they follow from.
  std::set<NodeId> follows_product_;
  /// By operand, and by the view's order and base shape.
  std::map<std::tuple<NodeId, Shape, Shape>, Tensor> undone_;
};

}  // namespace

void align_with_producers(Module& module) { module = Aligner(module).run(); }

}  // namespace ipusim::compiler
