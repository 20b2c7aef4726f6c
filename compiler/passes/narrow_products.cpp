// A product or a gather that uses dequantised numbers reads their codes instead. The codes then cross the exchange, and
// the tile that needs a box of them converts it, unless its matrix unit takes them as they are.

#include <algorithm>
#include <cmath>

#include "compiler/graph/fingerprint.hpp"
#include "compiler/graph/node_queries.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/passes/coded_tensor.hpp"
#include "compiler/passes/node_patterns.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// Integer codes are far larger than the weights that they stand for, and float16 sums of their products could
/// overflow. They therefore enter such sums divided by a power of two that leaves them at most 1/8.
constexpr int32_t half_sum_headroom_bits = 3;

/// The exponent of a literal scale that is a power of two, if the matrix unit can apply two such.
std::optional<int32_t> literal_exponent(Tensor scale) {
  scale = viewed_by(scale);
  if (!is_literal(scale.node())) return std::nullopt;
  int exponent = 0;
  const bool power = std::frexp(scale.node().as<Constant>()->value.real(0), &exponent) == 0.5;
  return power && std::abs(exponent - 1) <= isa::max_matrix_exponent / 2 ? std::optional(exponent - 1) : std::nullopt;
}

/// Whether the codes less their zero points, if they have any, are exact in any float of 16 bits.
bool has_whole_zero_points(const CodedTensor& coded) {
  if (!coded.zero_points) return true;
  const DataType type = coded.zero_points.dtype();
  return !is_float(type) && (coded.packed ? size_of(type) == 1 : type == coded.codes.dtype());
}

/// One contraction, while its operands are replaced.
class NarrowedProduct {
 public:
  NarrowedProduct(const Node& node, Tensors operands)
      : op_(std::get<Contraction>(node.op)),
        operands_(std::move(operands)),
        result_(node.type),
        values_(operands_[0].dtype()),
        sums_(node.type.type) {}

  /// Whether the weights are whole numbers or fp8 that no scale multiplies on the tile.
  [[nodiscard]] bool has_byte_weights() const { return size_of(operands_[1].dtype()) == 1 && !op_.weights.scaled; }
  [[nodiscard]] bool has_half_values() const { return values_ == DataType::float16; }

  void take_weights(CodedTensor coded) {
    const size_t channels = operands_[1].rank() - 2;
    if (coded.axis.value_or(channels) != channels || (coded.packed && coded.group % 2 != 0)) return;
    // With other zero points, the weights must be rounded as the values are, after they have been scaled.
    const bool whole = has_whole_zero_points(coded);
    if (!whole && !coded.scales) return;
    if (coded.scales && whole) {
      const Tensor scale = distinct_elements(coded.scales);
      if (element_count(part_of(scale.shape(), 1, channels + 1)) == 1) {
        Shape shape(scale.rank(), 1);
        std::tie(shape.front(), shape.back()) = std::pair(scale.shape().front(), scale.shape().back());
        take_scale(1, coded, reshape(scale, shape));
        coded.scales = {};
      }
    }
    if (!coded.axis) share_along(coded, static_cast<int64_t>(channels));
    op_.weights = coded.coding();
    const Tensors parts = coded.parts();
    operands_.resize(1);
    operands_.insert(operands_.end(), parts.begin(), parts.end());
  }

  /// The scale of an input that can be applied to the sums instead, in their axes. It is a missing tensor if there is
  /// no scale, and nothing if the input must stay as it is.
  [[nodiscard]] std::optional<Tensor> separable_scale(const CodedTensor& coded) const {
    const bool integers = !is_float(coded.codes.dtype());
    if (coded.axis || op_.weights.scaled || (integers && sums_ == DataType::float16)) return std::nullopt;
    if (!coded.scales) return Tensor();
    const Tensor scale = distinct_elements(coded.scales);
    for (size_t axis = 2; axis < scale.rank(); ++axis) {
      const bool is_space = axis + 1 < scale.rank();
      const bool is_row = is_space && operands_[1].shape()[axis - 1] == 1 && op_.strides[axis - 2] == 1;
      if (scale.shape()[axis] > 1 && !is_row) return std::nullopt;
    }
    return scale;
  }

  void take_input(const CodedTensor& coded, Tensor input, Tensor scale) {
    if (scale) take_scale(0, coded, scale);
    operands_[0] = input;
  }

  Tensor finish() {
    // An odd last channel shares its byte with a code that stands for nothing.
    if (op_.weights.packed) operands_[0] = zero_padded(operands_[0], -1, 0, operands_[0].shape().back() % 2);
    const Tensor sums = operands_[0].graph().add(op_, operands_, {sums_, result_.shape});
    return cast(factor_ ? widened(sums) * factor_ : sums, result_.type);
  }

 private:
  /// Leaves one zero point and one scale along an axis, if they do not vary along it.
  static void share_along(CodedTensor& coded, int64_t axis) {
    const auto varies = [&](Tensor x) { return x && distinct_elements(x).shape()[axis] > 1; };
    coded.group = varies(coded.zero_points) || varies(coded.scales) ? 1 : 0;
    for (Tensor* part : {&coded.zero_points, &coded.scales}) {
      if (*part && coded.group == 0) *part = slice(*part, axis, 0, 1);
    }
  }

  /// Has the sums multiplied by an operand's scale, or by what is left of it when the product has applied a power of
  /// two.
  void take_scale(size_t operand, const CodedTensor& coded, Tensor scale) {
    const bool integers = !is_float(coded.codes.dtype());
    if (const auto exponent = literal_exponent(scale); exponent && !integers && has_half_values()) {
      op_.exponents[operand] = *exponent;
      return;
    }
    scale = widened(scale);
    if (sums_ == DataType::float16 && integers) {
      const int32_t bits = format_of(coded.packed ? DataType::int4 : DataType::int8).bits - 1 + half_sum_headroom_bits;
      op_.exponents[operand] = -bits;
      scale = scale * power_of_two(bits);
    } else {
      sums_ = DataType::float32;
    }
    factor_ = factor_ ? factor_ * scale : scale;
  }

  Contraction op_;
  Tensors operands_;
  TensorType result_;
  /// The type of the numbers that the operands stand for.
  DataType values_;
  DataType sums_;
  Tensor factor_;
};

class Narrower {
 public:
  explicit Narrower(const Module& module) : module_(module), rewriter_(module) {}

  Module run() {
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      rewriter_.stand_for(node);
      if (node.as<Contraction>() != nullptr) rewriter_[id] = product(node);
      if (const auto* gather = node.as<Gather>()) rewriter_[id] = rows(*gather, rewriter_.inputs(node), node.type);
      if (!rewriter_[id]) rewriter_.keep(id);
    }
    return rewriter_.finish();
  }

 private:
  /// A conversion of a computed value is left to fuse with what computes it, unless that value is fp8.
  static std::optional<CodedTensor> coded(Tensor x) {
    return CodedTensor::behind(x, [](Tensor source) {
      if (size_of(source.dtype()) == 1 && is_float(source.dtype())) return true;
      source = viewed_by(source);
      return source.node().as<Constant>() != nullptr || source.node().as<Read>() != nullptr;
    });
  }

  Tensor product(const Node& node) {
    const Tensors operands = rewriter_.inputs(node);
    NarrowedProduct product(node, operands);
    if (const auto weights = coded(operands[1])) product.take_weights(*weights);
    const std::optional<CodedTensor> input = coded(operands[0]);
    const std::optional<Tensor> scale = input ? product.separable_scale(*input) : std::nullopt;
    if (!input || !scale) return product.finish();
    if (!input->zero_points) {
      product.take_input(*input, input->codes, *scale);
    } else if (product.has_byte_weights() && !product.has_half_values() && has_whole_zero_points(*input)) {
      product.take_input(*input, centred(*input), *scale);
    }
    return product.finish();
  }

  /// The codes less their zero points, which float16 holds exactly.
  static Tensor centred(const CodedTensor& input) {
    const Dequantize op{0, {.group = 1, .shifted = true}};
    return input.codes.graph().add(op, {input.codes, input.zero_points}, {DataType::float16, input.codes.shape()});
  }

  /// Converts only the rows that a gather picks. It is missing if the table is not coded in a way that allows that.
  static Tensor rows(const Gather& op, const Tensors& operands, const TensorType& type) {
    const Tensor indices = operands[1];
    std::optional<CodedTensor> table = coded(operands[0]);
    if (!table || table->axis == op.axis || indices.elements() != type.shape[op.axis]) return {};
    Tensors parts = table->parts();
    for (size_t i = 0; i < parts.size(); ++i) {
      Shape shape = parts[i].shape();
      shape[op.axis] = indices.elements();
      Tensor part = i == 0 ? parts[i] : distinct_elements(parts[i]);
      if (i == 0 || part.shape()[op.axis] > 1) {
        Gather picking = op;
        picking.tied = op.tied && i == 0;
        TensorType picked = part.type();
        picked.shape[op.axis] = indices.elements();
        part = part.graph().add(picking, {part, indices}, picked);
      }
      parts[i] = broadcast_to(part, shape);
    }
    if (parts.size() == 1 && !table->packed) return cast(parts[0], type.type);
    if (!table->axis) table->group = 1;
    const size_t axis = table->axis.value_or(0);
    Shape shape = parts[0].shape();
    shape[axis] *= table->packed ? 2 : 1;
    const Tensor values = indices.graph().add(Dequantize{axis, table->coding()}, parts, {type.type, shape});
    return slice(values, static_cast<int64_t>(axis), 0, type.shape[axis]);
  }

  const Module& module_;
  Rewriter rewriter_;
};

}  // namespace

void narrow_products(Module& module) {
  const bool has_codes = std::ranges::any_of(module.nodes, [](const Node& node) {
    return node.type.type == DataType::bfloat16 ||
           (size_of(node.type.type) == 1 && node.type.type != DataType::boolean);
  });
  if (has_codes) module = Narrower(module).run();
}

}  // namespace ipusim::compiler
