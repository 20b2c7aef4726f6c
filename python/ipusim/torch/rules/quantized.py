"""Products of 8-bit operands, and the weights that `quantizeWeights` makes."""

from collections.abc import Sequence

from ipusim import _core
from ipusim._core import DataType, Value
from ipusim.errors import InputError
from ipusim.torch.rules.table import Call, floats, part, rule

#: The values of torch.nn.functional.ScalingType for one scale, and for one in each row.
_TENSOR_WISE, _ROW_WISE = 0, 1

rule("_int_mm")(lambda call, a, b: _core.byte_matmul(a, b))


@rule("_weight_int8pack_mm")
def _int8_weights_product(call: Call, x: Value, codes: Value, scales: Value) -> Value:
    weights = _core.dequantized(codes, _core.reshape(scales, [scales.elements, 1]), x.dtype, axis=1)
    return _core.matmul_sums(x, _core.transpose(weights, [1, 0]), DataType.float32)


@rule("_scaled_mm")
def _scaled_product(
    call: Call,
    a: Value,
    b: Value,
    scale_a: Value,
    scale_b: Value,
    bias: Value | None = None,
    scale_result: Value | None = None,
    out_dtype: object = None,
    use_fast_accum: bool = False,
) -> Value:
    """Its sums are always float32, since those of unscaled operands would overflow float16."""
    rows, columns = call.shape
    if list(scale_a.shape) != [rows, 1] or list(scale_b.shape) != [1, columns]:
        if scale_a.elements != 1 or scale_b.elements != 1:
            raise InputError("the device takes one scale for each operand, or one for each row and each column")
        scale_a, scale_b = (_core.reshape(scale, []) for scale in (scale_a, scale_b))
    with _core.with_partials(call.graph, DataType.float32):
        # E4M3 and E5M2 may be mixed, and float16 holds both exactly.
        a, b = (_core.dequantized(x, None, DataType.float16) for x in (a, b))
        y = _core.matmul_sums(a, b, DataType.float32)
    y = y * floats(scale_a) * floats(scale_b)
    y = y if bias is None else y + floats(bias)
    return y / floats(_core.reshape(scale_result, [])) if scale_result is not None and call.result.itemsize == 1 else y


@rule("_scaled_mm_v2")
def _scaled_product_by_recipe(
    call: Call,
    a: Value,
    b: Value,
    scales_a: Sequence[Value],
    recipes_a: Sequence[int],
    swizzles_a: Sequence[int],
    scales_b: Sequence[Value],
    recipes_b: Sequence[int],
    swizzles_b: Sequence[int],
    bias: Value | None,
    out_dtype: object,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Value:
    if [*recipes_a, *recipes_b] not in ([_TENSOR_WISE] * 2, [_ROW_WISE] * 2) or any([*swizzles_a, *swizzles_b]):
        raise InputError("the device takes only TensorWise and RowWise scales, without a swizzle")
    if [axis % 2 for axis in contraction_dim] not in ([], [1, 0]):
        raise InputError("the device sums only over the columns of the first operand and the rows of the second")
    return _scaled_product(call, a, b, scales_a[0], scales_b[0], bias)


@rule("dequantize_weights")
def _dequantize_weights(
    call: Call, codes: Value, scales: Value, axis: int, extent: int, group: int, packed: bool, dtype: object
) -> Value:
    return part(_core.dequantized(codes, scales, call.dtype, axis, group, packed), axis, 0, extent)
