#include "compiler/onnx/reduced_precision.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/graph/node_queries.hpp"
#include "compiler/onnx/errors.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/views.hpp"

namespace ipusim::compiler {
namespace {

enum class PrecisionRole {
  follows,     ///< It is narrow if any of its operands is.
  product,     ///< It is narrow unless all its operands are known, and its weights must fit.
  narrows,     ///< It is narrow unless all its operands are known.
  carries,     ///< It is always narrow, because values that it passes on at different times must have one type.
  lookup,      ///< It is narrow if it picks from a table of weights.
  orders,      ///< It follows, and only compares its operands.
  sums,        ///< It is float32, because its result may be far larger than its terms.
  converts,    ///< It is a cast.
  arithmetic,  ///< It follows, unless an operand or the result is likely to be outside the narrow range.
};

struct PrecisionRow {
  std::string_view name;
  PrecisionRole role;
  /// The inputs from this one on are settings that the rule takes in any precision, and are not rounded.
  size_t first_setting = std::numeric_limits<size_t>::max();
};

constexpr auto precision_rows = std::to_array<PrecisionRow>({
    {"Add", PrecisionRole::arithmetic},
    {"Attention", PrecisionRole::narrows},
    {"BatchNormalization", PrecisionRole::follows, 1},
    {"Cast", PrecisionRole::converts},
    {"CastLike", PrecisionRole::converts},
    {"Clip", PrecisionRole::orders},
    {"ConcatFromSequence", PrecisionRole::carries},
    {"Conv", PrecisionRole::product},
    {"ConvTranspose", PrecisionRole::product},
    {"DeformConv", PrecisionRole::product},
    {"Div", PrecisionRole::arithmetic},
    {"Dropout", PrecisionRole::follows, 1},
    {"Einsum", PrecisionRole::product},
    {"GRU", PrecisionRole::product},
    {"Gather", PrecisionRole::lookup},
    {"Gemm", PrecisionRole::product},
    {"Greater", PrecisionRole::orders},
    {"GreaterOrEqual", PrecisionRole::orders},
    {"GroupedMatMul", PrecisionRole::product},
    {"LSTM", PrecisionRole::product},
    {"Less", PrecisionRole::orders},
    {"LessOrEqual", PrecisionRole::orders},
    {"LinearAttention", PrecisionRole::narrows},
    {"Loop", PrecisionRole::carries},
    {"MatMul", PrecisionRole::product},
    {"Max", PrecisionRole::orders},
    {"Min", PrecisionRole::orders},
    {"Mul", PrecisionRole::arithmetic},
    {"Pow", PrecisionRole::arithmetic},
    {"QuantizeLinear", PrecisionRole::follows, 1},
    {"RNN", PrecisionRole::product},
    {"ReduceL1", PrecisionRole::sums},
    {"ReduceL2", PrecisionRole::sums},
    {"ReduceProd", PrecisionRole::sums},
    {"ReduceSum", PrecisionRole::sums},
    {"ReduceSumSquare", PrecisionRole::sums},
    {"Resize", PrecisionRole::follows, 1},
    {"Scan", PrecisionRole::carries},
    {"SequenceConstruct", PrecisionRole::carries},
    {"SequenceInsert", PrecisionRole::carries},
    {"SequenceMap", PrecisionRole::carries},
    {"Sub", PrecisionRole::arithmetic},
    {"Upsample", PrecisionRole::follows, 1},
    {"com.microsoft.Attention", PrecisionRole::product},
    {"com.microsoft.DynamicQuantizeMatMul", PrecisionRole::follows, 1},
    {"com.microsoft.EmbedLayerNormalization", PrecisionRole::carries},
    {"com.microsoft.FusedConv", PrecisionRole::product},
    {"com.microsoft.FusedGemm", PrecisionRole::product},
    {"com.microsoft.FusedMatMul", PrecisionRole::product},
    {"com.microsoft.GemmFastGelu", PrecisionRole::product},
    {"com.microsoft.GroupQueryAttention", PrecisionRole::narrows, 5},
    {"com.microsoft.MatMulNBits", PrecisionRole::narrows, 1},
    {"com.microsoft.MultiHeadAttention", PrecisionRole::narrows},
    {"com.microsoft.RotaryEmbedding", PrecisionRole::follows, 1},
});

PrecisionRow precision_row_of(std::string_view name) {
  const auto* row = std::ranges::find(precision_rows, name, &PrecisionRow::name);
  return row != precision_rows.end() ? *row : PrecisionRow{name, PrecisionRole::follows};
}

bool is_tensor_of(const Value& value, DataType type) {
  return value && !value.is_sequence() && value.tensor().dtype() == type;
}

bool is_known_or_absent(const Value& value) { return !value || (!value.is_sequence() && value.tensor().node().known); }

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

/// A cast, except that a tensor of codes and scales stays one, so that products still read its codes.
Tensor retyped(Tensor x, DataType type) {
  if (x.node().as<Dequantize>() == nullptr) return cast(x, type);
  Tensors parts;
  for (const NodeId input : x.node().inputs) parts.emplace_back(x.graph(), input);
  return x.graph().add(x.node().op, parts, {type, x.shape()});
}

double below_least_mask() { return std::nextafter(static_cast<float>(least_mask), 0.0F); }

bool is_vector_of_floats(const Value& value) {
  return is_tensor_of(value, DataType::float32) && value.tensor().rank() == 1;
}

bool is_known_matrix(const Value& value) { return value && is_known_or_absent(value) && value.tensor().rank() > 1; }

/// Whether a node is done in the narrow type even if none of its inputs is that yet.
bool starts_narrow(const PrecisionRow& row, const Values& inputs) {
  const bool known = std::ranges::all_of(inputs, is_known_or_absent);
  const bool has_floats = !inputs.empty() && is_tensor_of(inputs[0], DataType::float32);
  switch (row.role) {
    case PrecisionRole::carries: return true;
    case PrecisionRole::narrows: return !known;
    case PrecisionRole::product:
      // An outer product is how exporters multiply positions by the frequencies of a rotary embedding.
      if (row.name == "Einsum" && std::ranges::any_of(inputs, is_vector_of_floats) &&
          std::ranges::none_of(inputs, is_known_matrix))
        return false;
      if (row.name == "MatMul" && has_floats && inputs[0].tensor().rank() > 0 && inputs[0].tensor().shape().back() == 1)
        return false;
      return !known;
    case PrecisionRole::lookup:
      return has_floats && inputs[0].tensor().node().known && (!known || inputs[0].tensor().rank() > 1);
    default: return false;
  }
}

}  // namespace

ReducedPrecision::ReducedPrecision(Graph& graph, const ImportOptions& options)
    : graph_(graph), evaluator_(graph.module()) {
  const auto quantize_to = [&](DataType type) {
    quantized_.emplace(graph, type, options.calibrating ? nullptr : &options.ranges);
  };
  switch (options.precision) {
    case Precision::as_stored: break;
    case Precision::f16: narrow_ = DataType::float16; break;
    case Precision::bf16: narrow_ = DataType::bfloat16; break;
    case Precision::fp8:
      narrow_ = DataType::float16;
      quantize_to(DataType::float8_e4m3);
      break;
    case Precision::int8: quantize_to(DataType::int8); break;
    case Precision::int4: quantize_to(DataType::int4); break;
  }
}

bool ReducedPrecision::is_narrow_tensor(const Value& value) const { return is_tensor_of(value, *narrow_); }

bool ReducedPrecision::is_other_narrow(const Value& value) const {
  return is_tensor_of(value, narrow_ == DataType::float16 ? DataType::bfloat16 : DataType::float16);
}

Value ReducedPrecision::without_other_narrow(const Value& value) {
  if (!is_other_narrow(value)) return value;
  return behind_views(value.tensor(), [&](Tensor source) {
    const auto* constant = source.node().as<Constant>();
    if (constant == nullptr) return retyped(source, DataType::float32);
    Tensor& wide = widened_[source.id()];
    if (wide) return wide;
    return wide = graph_.constant(constant->value.converted(DataType::float32),
                                  constant->weight ? source.node().label : "");
  });
}

Values ReducedPrecision::in_float32(Values values) const {
  for (Value& value : values) {
    if (is_narrow_tensor(value)) value = cast(value.tensor(), DataType::float32);
  }
  return values;
}

Tensor ReducedPrecision::with_masks_saturated(Tensor x, double least) const {
  const double largest = format_of(*narrow_).largest();
  const double mask = saturated_mask(*narrow_);
  const Tensor low = logical_and(less(x, -std::max(least, largest)), less(-HUGE_VAL, x));
  const Tensor high = logical_and(less(std::max(below_least_mask(), largest), x), less(x, HUGE_VAL));
  return cast(select(low, -mask, select(high, mask, x)), *narrow_);
}

Tensor ReducedPrecision::input(Tensor loaded) {
  if (!narrow_ || loaded.node().known) return loaded;
  loaded = without_other_narrow(loaded).tensor();
  if (loaded.dtype() != DataType::float32) return loaded;
  const Tensor rounded = cast(loaded, *narrow_);
  loaded_[rounded.id()] = loaded;
  return rounded;
}

void ReducedPrecision::quantize_weights(const std::vector<ProductOperand>& operands, Values& inputs) {
  for (const ProductOperand& operand : operands) {
    const Tensor x = narrow_ ? exact(inputs[operand.input]).tensor() : inputs[operand.input].tensor();
    if (!x.node().known) continue;
    if (const Tensor small = quantized_->weights(x, operand, narrow_.value_or(x.dtype())))
      inputs[operand.input] = small;
  }
}

Values ReducedPrecision::node(std::string_view name, const Call& given, const Build& build) {
  Values inputs;
  for (size_t i = 0; i < given.input_count(); ++i) inputs.push_back(given.value(i));
  // The host works out a product of known operands, so nothing would be gained by quantising them.
  const bool quantizes = quantized_ && !std::ranges::all_of(inputs, is_known_or_absent);
  const std::vector<ProductOperand> factors = quantizes ? product_operands(name, given) : std::vector<ProductOperand>();
  if (!narrow_) {
    quantize_weights(factors, inputs);
    return build(std::move(inputs));
  }

  for (Value& value : inputs) value = without_other_narrow(value);
  const PrecisionRow row = precision_row_of(name);
  if (row.role == PrecisionRole::converts) return conversion(std::move(inputs), build);
  Values precise = inputs;
  for (Value& value : precise) value = exact(value);
  if (row.role == PrecisionRole::sums) return noted_as_sums(build(in_float32(std::move(precise))));

  const size_t operands = std::min(row.first_setting, inputs.size());
  const auto is_narrow = [&](const Value& value) { return is_narrow_tensor(value); };
  if (std::ranges::none_of(std::span(precise).first(operands), is_narrow) && !starts_narrow(row, precise)) {
    const bool from_sums = std::ranges::any_of(precise, [&](const Value& value) { return follows_from_sum(value); });
    return from_sums ? noted_as_sums(build(std::move(precise))) : build(std::move(precise));
  }
  if (row.role == PrecisionRole::arithmetic && inputs.size() == 2 && inputs[0] && inputs[1])
    return arithmetic(name, inputs, build);
  const BeyondRange beyond = row.role == PrecisionRole::product  ? BeyondRange::refused
                             : row.role == PrecisionRole::orders ? BeyondRange::bounds
                                                                 : BeyondRange::masks;
  quantize_weights(factors, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = i < operands ? narrowed(inputs[i], beyond) : precise[i];
  for (const ProductOperand& factor : factors) {
    if (!is_known_or_absent(precise[factor.input]))
      inputs[factor.input] = quantized_->activations(inputs[factor.input].tensor(), factor);
  }
  return build(std::move(inputs));
}

Values ReducedPrecision::conversion(Values inputs, const Build& build) {
  if (inputs.empty()) return build(std::move(inputs));
  const Value given = inputs[0];
  inputs[0] = exact(given);
  // The second input only lends its type, which in the file is float32.
  if (inputs.size() == 2 && is_narrow_tensor(inputs[1])) inputs[1] = graph_.filled({DataType::float32, {}}, 0);
  Values results = build(inputs);
  if (!is_narrow_tensor(given)) return results;
  if (is_tensor_of(results.at(0), DataType::float32) || is_other_narrow(results[0])) return {given};
  // Keras gives a model its token ids as floats, and float16 has only the integers up to 2,048.
  const auto loaded = loaded_.find(viewed_by(given.tensor()).id());
  if (loaded == loaded_.end() || is_narrow_tensor(results[0])) return results;
  inputs[0] = behind_views(given.tensor(), [&](Tensor) { return loaded->second; });
  return build(std::move(inputs));
}

Values ReducedPrecision::noted_as_sums(Values results) {
  for (const Value& result : results) {
    if (is_tensor_of(result, DataType::float32)) sums_.insert(viewed_by(result.tensor()).id());
  }
  return results;
}

bool ReducedPrecision::follows_from_sum(const Value& value) const {
  return is_tensor_of(value, DataType::float32) && sums_.contains(viewed_by(value.tensor()).id());
}

Values ReducedPrecision::arithmetic(std::string_view name, const Values& inputs, const Build& build) {
  const auto single = [&] { return build(in_float32({exact(inputs[0]), exact(inputs[1])})); };
  const auto is_extreme = [&](const Value& value) {
    const NumberFormat& format = format_of(*narrow_);
    const double size = std::abs(number_in(exact(value)).value_or(1));
    return size != 0 && std::isfinite(size) && (size < format.smallest_normal() || size > format.largest());
  };
  // The result is a mask, or a sum with an epsilon, and so is rounded only when it is used.
  if (std::ranges::any_of(inputs, is_extreme)) return single();

  const auto is_statistic = [&](const Value& value) {
    return is_tensor_of(value, DataType::float32) && !value.tensor().node().known;
  };
  // A norm's deviation, or its inverse, may be out of range although the normalised value is not.
  if ((name == "Mul" || name == "Div") && std::ranges::any_of(inputs, is_statistic))
    return {cast(single().at(0).tensor(), *narrow_)};

  Tensor a = narrowed(inputs[0]).tensor();
  Tensor b = narrowed(inputs[1]).tensor();
  if (name == "Add") std::tie(a, b) = std::pair(as_mask(a, b), as_mask(b, a));
  Values results = build({a, b});
  // In float16 a square overflows from 256 on, so the mean that is taken of it gets it unrounded.
  if (name == "Pow" ? number_in(inputs[1]) == 2 : name == "Mul" && a.id() == b.id()) {
    if (const Tensor square = results.at(0).tensor(); square.dtype() == narrow_)
      exact_[square.id()] = single().at(0).tensor();
  }
  return results;
}

Tensor ReducedPrecision::as_mask(Tensor x, Tensor scores) {
  const Tensor source = viewed_by(x);
  const auto loaded = loaded_.find(source.id());
  if (loaded == loaded_.end() || std::min(x.elements(), source.elements()) >= scores.elements()) return x;
  return behind_views(x, [&](Tensor) { return with_masks_saturated(loaded->second); });
}

Value ReducedPrecision::exact(const Value& value) const {
  const auto found = is_narrow_tensor(value) ? exact_.find(value.tensor().id()) : exact_.end();
  return found != exact_.end() ? found->second : value;
}

std::optional<double> ReducedPrecision::number_in(const Value& value) {
  const Tensor x = value.tensor();
  if (!x.node().known || x.elements() != 1) return std::nullopt;
  const HostTensor& number = evaluator_.value(x.id());
  return number.is_absent() ? std::nullopt : std::optional(number.real(0));
}

Value ReducedPrecision::narrowed(const Value& value, BeyondRange beyond) {
  if (!value || !narrow_) return value;
  if (!value.is_sequence()) return narrow(value.tensor(), beyond);
  Tensors items = value.sequence();
  for (Tensor& item : items) item = narrow(item, beyond);
  return Value::sequence_of(std::move(items));
}

Tensor ReducedPrecision::narrow(Tensor x, BeyondRange beyond) {
  x = without_other_narrow(x).tensor();
  if (x.dtype() != DataType::float32) return x;
  const Tensor result = behind_views(x, [&](Tensor source) {
    if (source.node().as<Constant>() != nullptr) return narrow_constant(source, beyond);
    if (source.node().as<Dequantize>() != nullptr) return retyped(source, *narrow_);
    if (source.node().known) return narrow_known(source, beyond);
    if (beyond != BeyondRange::masks) return cast(source, *narrow_);
    // A sum that merely overflows must become infinite, since a finite value in its place would go unnoticed.
    return with_masks_saturated(source, follows_from_sum(source) ? below_least_mask() : 0);
  });
  exact_[result.id()] = x;
  return result;
}

Tensor ReducedPrecision::narrow_constant(Tensor x, BeyondRange beyond) {
  const auto& constant = std::get<Constant>(x.node().op);
  if (beyond != BeyondRange::refused && fits_in(constant.value, *narrow_)) beyond = BeyondRange::refused;
  Tensor& result = constants_[{x.id(), beyond}];
  if (result) return result;
  const std::string& name = x.node().label;
  HostTensor value =
      at_place(fmt::format("weight '{}'", name), [&] { return rounded_weights(constant.value, *narrow_, beyond); });
  return result = graph_.constant(std::move(value), constant.weight ? name : "");
}

Tensor ReducedPrecision::narrow_known(Tensor x, BeyondRange beyond) {
  if (fitting_.contains(x.id())) return cast(x, *narrow_);
  // The host does not work out what is this large, so it is treated as the values of a run are.
  constexpr int64_t most_checked = Evaluator::max_elements / 4;
  if (x.elements() > most_checked) return with_masks_saturated(x);
  const HostTensor value = evaluate(x);
  if (fits_in(value, *narrow_)) {
    fitting_.insert(x.id());
    return cast(x, *narrow_);
  }
  at_place(fmt::format("the constant '{}'", x.node().label), [&] { return rounded_weights(value, *narrow_, beyond); });
  return beyond == BeyondRange::masks ? with_masks_saturated(x) : cast(x, *narrow_);
}

}  // namespace ipusim::compiler
