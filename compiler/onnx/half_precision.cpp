#include "compiler/onnx/half_precision.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/onnx/errors.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/views.hpp"

namespace ipusim::compiler {
namespace {

enum class HalfRole {
  follows,     ///< It is float16 if any of its operands is.
  product,     ///< It is float16 unless all its operands are known, and its weights must fit.
  narrows,     ///< It is float16 unless all its operands are known.
  carries,     ///< It is always float16, because values that it passes on at different times must have one type.
  lookup,      ///< It is float16 if it picks from a table of weights.
  orders,      ///< It follows, and only compares its operands.
  sums,        ///< It is float32, because its result may be far larger than its terms.
  converts,    ///< It is a cast.
  arithmetic,  ///< It follows, unless an operand or the result is likely to be outside float16's range.
};

struct HalfRow {
  std::string_view name;
  HalfRole role;
  /// The inputs from this one on are settings that the rule takes in any precision, and are not rounded.
  size_t first_setting = std::numeric_limits<size_t>::max();
};

constexpr auto half_rows = std::to_array<HalfRow>({
    {"Add", HalfRole::arithmetic},
    {"Attention", HalfRole::narrows},
    {"BatchNormalization", HalfRole::follows, 1},
    {"Cast", HalfRole::converts},
    {"CastLike", HalfRole::converts},
    {"Clip", HalfRole::orders},
    {"ConcatFromSequence", HalfRole::carries},
    {"Conv", HalfRole::product},
    {"ConvTranspose", HalfRole::product},
    {"DeformConv", HalfRole::product},
    {"Div", HalfRole::arithmetic},
    {"Dropout", HalfRole::follows, 1},
    {"Einsum", HalfRole::product},
    {"GRU", HalfRole::product},
    {"Gather", HalfRole::lookup},
    {"Gemm", HalfRole::product},
    {"Greater", HalfRole::orders},
    {"GreaterOrEqual", HalfRole::orders},
    {"GroupedMatMul", HalfRole::product},
    {"LSTM", HalfRole::product},
    {"Less", HalfRole::orders},
    {"LessOrEqual", HalfRole::orders},
    {"LinearAttention", HalfRole::narrows},
    {"Loop", HalfRole::carries},
    {"MatMul", HalfRole::product},
    {"Max", HalfRole::orders},
    {"Min", HalfRole::orders},
    {"Mul", HalfRole::arithmetic},
    {"Pow", HalfRole::arithmetic},
    {"QuantizeLinear", HalfRole::follows, 1},
    {"RNN", HalfRole::product},
    {"ReduceL1", HalfRole::sums},
    {"ReduceL2", HalfRole::sums},
    {"ReduceProd", HalfRole::sums},
    {"ReduceSum", HalfRole::sums},
    {"ReduceSumSquare", HalfRole::sums},
    {"Resize", HalfRole::follows, 1},
    {"Scan", HalfRole::carries},
    {"SequenceConstruct", HalfRole::carries},
    {"SequenceInsert", HalfRole::carries},
    {"SequenceMap", HalfRole::carries},
    {"Sub", HalfRole::arithmetic},
    {"Upsample", HalfRole::follows, 1},
});

HalfRow half_row_of(std::string_view name) {
  const auto* row = std::ranges::find(half_rows, name, &HalfRow::name);
  return row != half_rows.end() ? *row : HalfRow{name, HalfRole::follows};
}

bool is_tensor_of(const Value& value, DataType type) {
  return value && !value.is_sequence() && value.tensor().dtype() == type;
}

bool is_half_tensor(const Value& value) { return is_tensor_of(value, DataType::float16); }

bool is_known_or_absent(const Value& value) { return !value || (!value.is_sequence() && value.tensor().node().known); }

Values in_float32(Values values) {
  for (Value& value : values) {
    if (is_half_tensor(value)) value = cast(value.tensor(), DataType::float32);
  }
  return values;
}

/// The tensor that `x` shows, through any number of views.
Tensor viewed_by(Tensor x) {
  while (x.node().as<Strided>() != nullptr) x = {x.graph(), x.node().inputs[0]};
  return x;
}

/// Applies `change` to the tensor behind the views of `x`, so that a broadcast or a weight is converted only once.
Tensor behind_views(Tensor x, const std::function<Tensor(Tensor)>& change) {
  Tensors views;
  for (; x.node().as<Strided>() != nullptr; x = {x.graph(), x.node().inputs[0]}) views.push_back(x);
  x = change(x);
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    const auto& place = std::get<Strided>(view->node().op);
    x = strided(x, view->shape(), place.offset, place.strides);
  }
  return x;
}

double below_least_mask() { return std::nextafter(static_cast<float>(least_mask), 0.0F); }

/// Rounds a value that is known only at run time. Infinities stay, and so do the overflows that are no masks. A
/// negative value is a mask if it is below `-beyond`.
Tensor with_masks_saturated(Tensor x, double beyond = largest_half) {
  const Tensor low = logical_and(less(x, -beyond), less(-HUGE_VAL, x));
  const Tensor high = logical_and(less(below_least_mask(), x), less(x, HUGE_VAL));
  return cast(select(low, -half_mask, select(high, half_mask, x)), DataType::float16);
}

bool is_vector_of_floats(const Value& value) {
  return is_tensor_of(value, DataType::float32) && value.tensor().rank() == 1;
}

bool is_known_matrix(const Value& value) { return value && is_known_or_absent(value) && value.tensor().rank() > 1; }

/// Whether a node is done in float16 even if none of its inputs is that yet.
bool starts_half(const HalfRow& row, const Values& inputs) {
  const bool known = std::ranges::all_of(inputs, is_known_or_absent);
  const bool has_floats = !inputs.empty() && is_tensor_of(inputs[0], DataType::float32);
  switch (row.role) {
    case HalfRole::carries: return true;
    case HalfRole::narrows: return !known;
    case HalfRole::product:
      // An outer product is how exporters multiply positions by the frequencies of a rotary embedding.
      if (row.name == "Einsum" && std::ranges::any_of(inputs, is_vector_of_floats) &&
          std::ranges::none_of(inputs, is_known_matrix))
        return false;
      if (row.name == "MatMul" && has_floats && inputs[0].tensor().rank() > 0 && inputs[0].tensor().shape().back() == 1)
        return false;
      return !known;
    case HalfRole::lookup:
      return has_floats && inputs[0].tensor().node().known && (!known || inputs[0].tensor().rank() > 1);
    default: return false;
  }
}

}  // namespace

Tensor HalfPrecision::input(Tensor loaded) {
  if (loaded.dtype() != DataType::float32 || loaded.node().known) return loaded;
  const Tensor rounded = cast(loaded, DataType::float16);
  loaded_[rounded.id()] = loaded;
  return rounded;
}

Values HalfPrecision::node(std::string_view name, Values inputs, const Build& build) {
  const HalfRow row = half_row_of(name);
  if (row.role == HalfRole::converts) return conversion(std::move(inputs), build);
  Values precise = inputs;
  for (Value& value : precise) value = exact(value);
  if (row.role == HalfRole::sums) return noted_as_sums(build(in_float32(std::move(precise))));

  const size_t operands = std::min(row.first_setting, inputs.size());
  if (std::ranges::none_of(std::span(precise).first(operands), is_half_tensor) && !starts_half(row, precise)) {
    const bool from_sums = std::ranges::any_of(precise, [&](const Value& value) { return follows_from_sum(value); });
    return from_sums ? noted_as_sums(build(std::move(precise))) : build(std::move(precise));
  }
  if (row.role == HalfRole::arithmetic && inputs.size() == 2 && inputs[0] && inputs[1])
    return arithmetic(name, inputs, build);
  const BeyondHalf beyond = row.role == HalfRole::product  ? BeyondHalf::refused
                            : row.role == HalfRole::orders ? BeyondHalf::bounds
                                                           : BeyondHalf::masks;
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = i < operands ? narrowed(inputs[i], beyond) : precise[i];
  return build(std::move(inputs));
}

Values HalfPrecision::conversion(Values inputs, const Build& build) {
  if (inputs.empty()) return build(std::move(inputs));
  const Value given = inputs[0];
  inputs[0] = exact(given);
  // The second input only lends its type, which in the file is float32.
  if (inputs.size() == 2 && is_half_tensor(inputs[1])) inputs[1] = graph_.filled({DataType::float32, {}}, 0);
  Values results = build(inputs);
  if (!is_half_tensor(given)) return results;
  if (is_tensor_of(results.at(0), DataType::float32)) return {given};
  // Keras gives a model its token ids as floats, and float16 has only the integers up to 2,048.
  const auto loaded = loaded_.find(viewed_by(given.tensor()).id());
  if (loaded == loaded_.end() || is_half_tensor(results[0])) return results;
  inputs[0] = behind_views(given.tensor(), [&](Tensor) { return loaded->second; });
  return build(std::move(inputs));
}

Values HalfPrecision::noted_as_sums(Values results) {
  for (const Value& result : results) {
    if (is_tensor_of(result, DataType::float32)) sums_.insert(viewed_by(result.tensor()).id());
  }
  return results;
}

bool HalfPrecision::follows_from_sum(const Value& value) const {
  return is_tensor_of(value, DataType::float32) && sums_.contains(viewed_by(value.tensor()).id());
}

Values HalfPrecision::arithmetic(std::string_view name, const Values& inputs, const Build& build) {
  const auto single = [&] { return build(in_float32({exact(inputs[0]), exact(inputs[1])})); };
  const auto is_extreme = [&](const Value& value) {
    constexpr double least_normal_half = 0x1p-14;
    const double size = std::abs(number_in(exact(value)).value_or(1));
    return size != 0 && std::isfinite(size) && (size < least_normal_half || size > largest_half);
  };
  // The result is a mask, or a sum with an epsilon, and so is rounded only when it is used.
  if (std::ranges::any_of(inputs, is_extreme)) return single();

  const auto is_statistic = [&](const Value& value) {
    return is_tensor_of(value, DataType::float32) && !value.tensor().node().known;
  };
  // A norm's deviation, or its inverse, may be out of range although the normalised value is not.
  if ((name == "Mul" || name == "Div") && std::ranges::any_of(inputs, is_statistic))
    return {cast(single().at(0).tensor(), DataType::float16)};

  Tensor a = narrowed(inputs[0]).tensor();
  Tensor b = narrowed(inputs[1]).tensor();
  if (name == "Add") std::tie(a, b) = std::pair(as_mask(a, b), as_mask(b, a));
  Values results = build({a, b});
  // A square overflows from 256 on, so the mean that is taken of it gets it unrounded.
  if (name == "Pow" ? number_in(inputs[1]) == 2 : name == "Mul" && a.id() == b.id()) {
    if (const Tensor square = results.at(0).tensor(); square.dtype() == DataType::float16)
      exact_[square.id()] = single().at(0).tensor();
  }
  return results;
}

Tensor HalfPrecision::as_mask(Tensor x, Tensor scores) {
  const Tensor source = viewed_by(x);
  const auto loaded = loaded_.find(source.id());
  if (loaded == loaded_.end() || std::min(x.elements(), source.elements()) >= scores.elements()) return x;
  return behind_views(x, [&](Tensor) { return with_masks_saturated(loaded->second); });
}

Value HalfPrecision::exact(const Value& value) const {
  const auto found = is_half_tensor(value) ? exact_.find(value.tensor().id()) : exact_.end();
  return found != exact_.end() ? found->second : value;
}

std::optional<double> HalfPrecision::number_in(const Value& value) {
  const Tensor x = value.tensor();
  if (!x.node().known || x.elements() != 1) return std::nullopt;
  return evaluator_.value(x.id()).real(0);
}

Value HalfPrecision::narrowed(const Value& value, BeyondHalf beyond) {
  if (!value) return value;
  if (!value.is_sequence()) return narrow(value.tensor(), beyond);
  Tensors items = value.sequence();
  for (Tensor& item : items) item = narrow(item, beyond);
  return Value::sequence_of(std::move(items));
}

Tensor HalfPrecision::narrow(Tensor x, BeyondHalf beyond) {
  if (x.dtype() != DataType::float32) return x;
  const Tensor result = behind_views(x, [&](Tensor source) {
    if (source.node().as<Constant>() != nullptr) return narrow_constant(source, beyond);
    if (source.node().known) return narrow_known(source, beyond);
    if (beyond != BeyondHalf::masks) return cast(source, DataType::float16);
    // A sum that merely overflows must become infinite, since a finite value in its place would go unnoticed.
    return with_masks_saturated(source, follows_from_sum(source) ? below_least_mask() : largest_half);
  });
  exact_[result.id()] = x;
  return result;
}

Tensor HalfPrecision::narrow_constant(Tensor x, BeyondHalf beyond) {
  const auto& constant = std::get<Constant>(x.node().op);
  if (beyond != BeyondHalf::refused && fits_half(constant.value)) beyond = BeyondHalf::refused;
  Tensor& result = constants_[{x.id(), beyond}];
  if (result) return result;
  const std::string& name = x.node().label;
  HostTensor value =
      at_place(fmt::format("weight '{}'", name), [&] { return rounded_to_half(constant.value, beyond); });
  return result = graph_.constant(std::move(value), constant.weight ? name : "");
}

Tensor HalfPrecision::narrow_known(Tensor x, BeyondHalf beyond) {
  if (fitting_.contains(x.id())) return cast(x, DataType::float16);
  // The host does not work out what is this large, so it is treated as the values of a run are.
  constexpr int64_t most_checked = Evaluator::max_elements / 4;
  if (x.elements() > most_checked) return with_masks_saturated(x);
  const HostTensor value = evaluate(x);
  if (fits_half(value)) {
    fitting_.insert(x.id());
    return cast(x, DataType::float16);
  }
  at_place(fmt::format("the constant '{}'", x.node().label), [&] { return rounded_to_half(value, beyond); });
  return beyond == BeyondHalf::masks ? with_masks_saturated(x) : cast(x, DataType::float16);
}

}  // namespace ipusim::compiler
