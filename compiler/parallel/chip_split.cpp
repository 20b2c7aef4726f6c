#include "compiler/parallel/chip_split.hpp"

#include <algorithm>
#include <set>

namespace ipusim::compiler {
namespace {

/// A split in terms of one axis, which it takes as [anything, units, step].
struct AxisSplit {
  size_t axis;
  int64_t units;
  int64_t step;

  /// The same along an axis of another tensor. A tensor that is broadcast along that axis stays whole.
  [[nodiscard]] ChipSplit in(const Shape& shape, size_t other_axis) const {
    return shape[other_axis] == 1 ? ChipSplit{} : ChipSplit{units, step * row_major_strides(shape)[other_axis]};
  }
};

std::optional<AxisSplit> locate(const Shape& shape, ChipSplit split) {
  const std::optional<size_t> axis = split_axis(shape, split);
  if (!axis) return std::nullopt;
  return AxisSplit{*axis, split.units, split.inner / row_major_strides(shape)[*axis]};
}

/// In ascending order.
std::vector<int64_t> divisors_of(int64_t number) {
  std::vector<int64_t> divisors;
  for (int64_t divisor = 1; divisor * divisor <= number; ++divisor) {
    if (number % divisor != 0) continue;
    divisors.push_back(divisor);
    if (divisor * divisor != number) divisors.push_back(number / divisor);
  }
  std::ranges::sort(divisors);
  return divisors;
}

/// The split of a view's input that gives each chip just what its part of the view shows.
std::optional<ChipSplit> split_behind(const Strided& view, const Shape& shape, const Shape& input, AxisSplit split) {
  const int64_t stride = view.strides[split.axis];
  if (stride <= 0) return stride == 0 ? std::optional(ChipSplit{}) : std::nullopt;
  const ChipSplit behind{split.units, stride * split.step};
  if (!split_axis(input, behind)) return std::nullopt;
  // No step along another axis may lead from one unit to the next.
  const int64_t pitch = behind.units * behind.inner;
  int64_t lowest = view.offset % pitch;
  int64_t highest = lowest + stride * (split.step - 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis != split.axis)
      (view.strides[axis] < 0 ? lowest : highest) += view.strides[axis] % pitch * (shape[axis] - 1);
  }
  return lowest >= 0 && highest < behind.inner ? std::optional(behind) : std::nullopt;
}

/// Finds the splits of the inputs for a split of the result. Each function says whether there are any.
class InputSplits {
 public:
  InputSplits(const Module& module, const Node& node, AxisSplit split)
      : inputs(node.inputs.size()), module_(module), node_(node), split_(split) {}

  bool find(const Strided& view) {
    const std::optional<ChipSplit> behind = split_behind(view, node_.type.shape, shape(0), split_);
    inputs[0] = behind.value_or(ChipSplit{});
    return behind.has_value();
  }

  bool find(const Concat& /*concat*/) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (shape(i)[split_.axis] % (split_.units * split_.step) != 0) return false;
    }
    return all_alike();
  }

  bool find(const Elementwise& /*formula*/) { return all_alike(); }
  bool find(const Reduce& /*reduce*/) { return all_alike(); }

  bool find(const Contraction& op) {
    const size_t axis = split_.axis;
    const bool features = axis + 1 == node_.type.shape.size();
    if (axis == 0 || features) {
      for (size_t i = features ? 1 : 0; i < inputs.size(); ++i) follow(i, axis);
      return true;
    }
    follow(0, axis);
    // Windows would reach into the parts of other chips.
    return axis == 1 || (shape(1)[axis - 1] == 1 && op.strides[axis - 2] == 1);
  }

  bool find(const Gather& op) {
    if (split_.axis != op.axis) follow(0, split_.axis);
    if (shape(1).size() > 1 || split_.axis == op.axis) follow(1, shape(1).size() > 1 ? split_.axis : 0);
    return true;
  }

  bool find(const Scatter& op) {
    follow(0, split_.axis);
    follow(2, split_.axis);
    if (shape(1).size() > 1) follow(1, split_.axis);
    return split_.axis != op.axis;
  }

  bool find(const Sort& /*sort*/) {
    follow(0, 0);
    return split_.axis == 1;
  }

  template <typename Op>
  bool find(const Op& /*op*/) {
    return false;
  }

  std::vector<ChipSplit> inputs;

 private:
  [[nodiscard]] const Shape& shape(size_t input) const { return module_.nodes[node_.inputs[input]].type.shape; }
  void follow(size_t input, size_t axis) { inputs[input] = split_.in(shape(input), axis); }

  bool all_alike() {
    for (size_t i = 0; i < inputs.size(); ++i) follow(i, split_.axis);
    return true;
  }

  const Module& module_;
  const Node& node_;
  AxisSplit split_;
};

/// There is no rule if a unit would end within a byte of packed codes, or within a group that shares a scale.
std::optional<SplitRule> rule_by_channels(const Module& module, const Node& node, ChipSplit channels) {
  const Coding& coding = node.as<Contraction>()->weights;
  SplitRule rule{{}, {channels}, true};
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    const Shape& shape = module.nodes[node.inputs[i]].type.shape;
    const size_t axis = shape.size() - 2;
    const int64_t channels_per_element = i == 1 ? (coding.packed ? 2 : 1) : shape[axis] == 1 ? 1 : coding.group;
    if (channels_per_element == 0 || channels.inner % channels_per_element != 0) return std::nullopt;
    rule.inputs.push_back(AxisSplit{axis, channels.units, channels.inner / channels_per_element}.in(shape, axis));
  }
  return rule;
}

}  // namespace

std::optional<size_t> split_axis(const Shape& shape, ChipSplit split) {
  const Shape strides = row_major_strides(shape);
  for (size_t axis = 0; axis < shape.size() && element_count(shape) > 0; ++axis) {
    if (split.inner % strides[axis] == 0 && shape[axis] * strides[axis] % (split.units * split.inner) == 0) return axis;
  }
  return std::nullopt;
}

TensorType part_type(const TensorType& type, ChipSplit split, uint32_t chips) {
  TensorType part = type;
  if (split.is_whole()) return part;
  int64_t& extent = part.shape[split_axis(type.shape, split).value()];
  extent = extent / split.units * split.share(chips);
  return part;
}

std::vector<ChipSplit> splits_along(const Shape& shape, size_t axis, uint32_t chips) {
  const int64_t stride = row_major_strides(shape)[axis];
  const std::vector<int64_t> divisors = divisors_of(shape[axis]);
  std::vector<ChipSplit> splits;
  for (auto pitch = divisors.rbegin(); pitch != divisors.rend(); ++pitch) {
    for (const int64_t units : divisors) {
      // Any multiple of the chips gives the same parts as one unit for each does.
      if (units > 1 && *pitch % units == 0 && (units == chips || units % chips != 0))
        splits.push_back({units, *pitch / units * stride});
    }
  }
  return splits;
}

std::vector<ChipSplit> splits_of(const Shape& shape, uint32_t chips) {
  std::vector<ChipSplit> splits;
  for (size_t axis = shape.size(); axis-- > 0;)
    std::ranges::copy(splits_along(shape, axis, chips), std::back_inserter(splits));
  return splits;
}

std::optional<SplitRule> rule_for(const Module& module, const Node& node, ChipSplit result) {
  if (result.is_whole()) return SplitRule{{}, std::vector<ChipSplit>(node.inputs.size())};
  const std::optional<AxisSplit> split = locate(node.type.shape, result);
  if (!split) return std::nullopt;
  InputSplits finder(module, node, *split);
  if (!std::visit([&](const auto& op) { return finder.find(op); }, node.op)) return std::nullopt;
  return SplitRule{result, std::move(finder.inputs)};
}

std::vector<SplitRule> partial_rules(const Module& module, const Node& node, uint32_t chips) {
  std::vector<SplitRule> rules;
  const Shape& first = module.nodes[node.inputs[0]].type.shape;
  if (node.as<Contraction>() != nullptr) {
    for (const ChipSplit channels : splits_along(first, first.size() - 1, chips)) {
      if (auto rule = rule_by_channels(module, node, channels)) rules.push_back(std::move(*rule));
    }
  } else if (const auto* gather = node.as<Gather>()) {
    const int64_t all_rows = first[gather->axis] * row_major_strides(first)[gather->axis];
    for (const ChipSplit rows : splits_along(first, gather->axis, chips)) {
      if (rows.units * rows.inner == all_rows) rules.push_back({{}, {rows, {}}, true});
    }
  }
  return rules;
}

Strided view_of_part(const Strided& view, ChipSplit input, uint32_t chips) {
  const int64_t pitch = input.units * input.inner;
  const auto shortened = [&](int64_t distance) {
    return distance / pitch * input.share(chips) * input.inner + distance % pitch;
  };
  Strided part{shortened(view.offset)};
  for (const int64_t stride : view.strides) part.strides.push_back(shortened(stride));
  return part;
}

SplitSources sources_of(const Module& module, NodeId id, ChipSplit split) {
  SplitSources found;
  std::set<std::pair<NodeId, ChipSplit>> seen;
  for (std::vector<SplitSource> pending = {{id, split}}; !pending.empty();) {
    const SplitSource next = pending.back();
    pending.pop_back();
    if (!seen.emplace(next.node, next.split).second) continue;
    const Node& node = module.nodes[next.node];
    if (!node.is_view()) {
      found.sources.push_back(next);
    } else if (const std::optional<SplitRule> rule = rule_for(module, node, next.split)) {
      for (size_t i = 0; i < node.inputs.size(); ++i) pending.push_back({node.inputs[i], rule->inputs[i]});
    } else {
      found.whole_views.push_back(next.node);
      pending.push_back({next.node, {}});
    }
  }
  return found;
}

}  // namespace ipusim::compiler
