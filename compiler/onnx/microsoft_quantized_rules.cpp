// Products and lookups with quantised weights, in onnxruntime's domain.

#include "compiler/onnx/layer_parts.hpp"
#include "compiler/onnx/nibbles.hpp"
#include "compiler/onnx/rules.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/ops/quantized.hpp"

namespace ipusim::compiler {
namespace {

constexpr int64_t byte_bits = 8;

int code_bits(const Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) throw InputError("'bits' is {}, but only 2, 4 and 8 are supported", bits);
  return static_cast<int>(bits);
}

int64_t checked_block(int64_t block) {
  if (block < 16 || block > max_elements || (block & (block - 1)) != 0)
    throw InputError("'block_size' is {}, but must be a power of two from 16", block);
  return block;
}

/// An input whose elements are to have this shape.
Tensor shaped_input(const Call& call, size_t input, const Shape& shape) {
  check_shape(shape);
  if (call[input].elements() != element_count(shape))
    throw InputError("input {} is {}, but must be {}", input, to_string(call[input].shape()), to_string(shape));
  return reshape(call[input], shape);
}

/// An input of packed codes, which are repacked when compiling.
Tensor known_codes(const Call& call, size_t input) {
  if (call[input].dtype() != DataType::uint8 && call[input].dtype() != DataType::int8)
    throw InputError("input {} must hold packed integers, not {}", input, name_of(call[input].dtype()));
  // This reports an input whose data is needed.
  return call[input].node().known ? call[input] : call.graph().constant(call.known(input));
}

/// The first `count` unsigned fields of `bits` along the last axis of uint8 data, as int32.
Tensor fields_of(Tensor bytes, int bits, int64_t count) {
  Tensors fields;
  for (int shift = 0; shift < byte_bits; shift += bits) {
    const Tensor shifted = apply(ScalarOp::shift_right, {widened(bytes), static_cast<double>(shift)});
    fields.push_back(apply(ScalarOp::bit_and, {shifted, static_cast<double>((1 << bits) - 1)}));
  }
  Shape shape = bytes.shape();
  shape.back() *= std::ssize(fields);
  return slice(reshape(stacked(fields, -1), shape), -1, 0, count);
}

/// The zero points for codes from which `middle` has been subtracted.
Tensor moved_zero_points(Tensor given, int middle) {
  const Tensor moved = widened(given) - static_cast<double>(middle);
  return is_float(given.dtype()) ? moved : cast(moved, DataType::int8);
}

/// The values of uint8 data that packs codes along its last axis. The scales have been checked.
Tensor unpacked_values(const Call& call, Tensor bytes, Tensor scales, size_t zero_points, int64_t block,
                       DataType type) {
  if (bytes.dtype() != DataType::uint8) throw InputError("packed codes must be uint8, not {}", name_of(bytes.dtype()));
  const int bits = code_bits(call);
  Quantized parts{.codes = call.narrow_integers().centred(bytes, bits),
                  .scales = scales,
                  .axis = std::ssize(bytes.shape()) - 1,
                  .group = block,
                  .packed = bits < byte_bits};
  if (call.has(zero_points)) {
    Shape shape = scales.shape();
    const bool is_packed = !is_float(call[zero_points].dtype());
    if (is_packed && call[zero_points].dtype() != DataType::uint8)
      throw InputError("zero points must be uint8 or floats, not {}", name_of(call[zero_points].dtype()));
    if (is_packed) shape.back() = ceil_div(shape.back() * bits, byte_bits);
    const Tensor given = shaped_input(call, zero_points, shape);
    parts.zero_points =
        moved_zero_points(is_packed ? fields_of(given, bits, scales.shape().back()) : given, 1 << (bits - 1));
  }
  return dequantized(parts, type);
}

Tensor matmul_n_bits(const Call& call) {
  enum Input : size_t { rows, codes, scales, zero_points, group_indices, bias, input_count };
  call.refuse_inputs_from(input_count);
  call.require_default("weight_prepacked", 0);
  // It is the least accuracy that the product may have.
  call.ignore({"accuracy_level"});
  const Tensor x = call[rows];
  const int64_t depth = call.integer("K");
  const int64_t columns = call.integer("N");
  check_shape({columns, depth});
  if (!is_float(x.dtype()) || extent_of(x, -1) != depth)
    throw InputError("input 0 is {}, but must be floats in rows of K = {}", to_string(x.type()), depth);
  const int64_t block = checked_block(call.integer("block_size"));
  const int64_t blocks = ceil_div(depth, block);
  const int64_t row_bytes = blocks * block * code_bits(call) / byte_bits;
  // Weights without elements stand for a projection that is left out.
  if (call[codes].elements() == 0) {
    const Shape shape = joined({part_of(x.shape(), 0, x.rank() - 1), {columns}});
    return with_row_bias(call.graph().filled({x.dtype(), shape}, 0), optional_input(call, bias));
  }
  if (call.has(group_indices)) {
    const std::vector<int64_t> groups = call.known(group_indices).integers();
    for (int64_t row = 0; row < depth; ++row) {
      if (row >= std::ssize(groups) || groups[row] != row / block)
        throw InputError("input 4, 'g_idx', is not supported unless it gives the blocks in order");
    }
  }
  const Tensor bytes = reshape(known_codes(call, codes), shaped_input(call, codes, {columns, row_bytes}).shape());
  const Tensor weights =
      unpacked_values(call, bytes, shaped_input(call, scales, {columns, blocks}), zero_points, block, x.dtype());
  return with_row_bias(matmul(x, move_axis(slice(weights, 1, 0, depth), 0, 1)), optional_input(call, bias));
}

/// The table of GatherBlockQuantized, as floats.
Tensor block_quantized_table(const Call& call) {
  const Tensor data = call[0];
  const Tensor scales = call.of_rank(2, data.rank());
  const auto axis = static_cast<int64_t>(checked_axis(call.integer("quantize_axis", 1), data.rank()));
  const int64_t given_block = call.integer("block_size", 128);
  if (is_float(data.dtype())) {
    call.ignore({"bits"});
    call.refuse_input(3, "zero_points");
    const int64_t block = given_block == 0 ? 0 : checked_block(given_block);
    return dequantized({.codes = data, .scales = scales, .axis = axis, .group = block}, scales.dtype());
  }

  const int64_t block = checked_block(given_block);
  const Nibbles nibbles = call.narrow_integers().kind_of(data);
  const int bits = code_bits(call);
  Shape blocks = data.shape();
  if (nibbles == Nibbles::none) blocks.back() *= byte_bits / bits;
  blocks[axis] = ceil_div(blocks[axis], block);
  if (scales.shape() != blocks)
    throw InputError("the scales are {}, but must be {}", to_string(scales.shape()), to_string(blocks));
  if (nibbles == Nibbles::none) {
    if (axis + 1 != std::ssize(blocks)) throw InputError("for uint8 data, 'quantize_axis' must be the last axis");
    return unpacked_values(call, known_codes(call, 0), scales, 3, block, scales.dtype());
  }

  if (bits != 4) throw InputError("'bits' is {}, but the data has 4", bits);
  const Tensor zero_points =
      call.has(3) ? shaped_input(call, 3, blocks) : call.graph().filled({data.dtype(), blocks}, 0);
  const Tensor values =
      dequantized({call.narrow_integers().packed(known_codes(call, 0), axis), scales,
                   moved_zero_points(zero_points, nibbles == Nibbles::uint4 ? 8 : 0), axis, block, true},
                  scales.dtype());
  return slice(values, axis, 0, data.shape()[axis]);
}

Tensor gather_block_quantized(const Call& call) {
  call.refuse_inputs_from(4);
  const Tensor table = block_quantized_table(call);
  const size_t axis = checked_axis(call.integer("gather_axis", 0), table.rank());
  const auto extent = static_cast<double>(table.shape()[axis]);
  // An index that is out of range gives zeros.
  const Tensor inside = logical_and(less_equal(-extent, call[1]), less(call[1], extent));
  const Tensor rows = gather(table, select(inside, call[1], 0), static_cast<int64_t>(axis));
  return select(reshape(inside, joined({inside.shape(), Shape(table.rank() - 1 - axis, 1)})), rows, 0);
}

Tensor integer_matmul_to_float(const Call& call) {
  call.refuse_inputs_from(7);
  return cast(with_row_bias(scaled_byte_product(call, {0, 2, 4}, {1, 3, 5}), optional_input(call, 6)), call[2].dtype());
}

Tensor dynamically_quantized_matmul(const Call& call) {
  call.refuse_inputs_from(5);
  const Tensors first = tensors_of(find_rule("DynamicQuantizeLinear")->build(call).values);
  const Tensor sums = scaled_byte_product(first[0], cast(first[1], DataType::float32), first[2], call, {1, 2, 3});
  return cast(with_row_bias(sums, optional_input(call, 4)), call[0].dtype());
}

}  // namespace

std::vector<Rule> microsoft_quantized_rules() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul", dynamically_quantized_matmul},
      {"com.microsoft.GatherBlockQuantized", gather_block_quantized},
      {"com.microsoft.MatMulIntegerToFloat", integer_matmul_to_float},
      {"com.microsoft.MatMulNBits", matmul_n_bits},
  };
}

}  // namespace ipusim::compiler
