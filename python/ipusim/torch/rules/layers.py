"""Products, softmax and normalisation."""

from collections.abc import Sequence
from typing import Any

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value
from ipusim.torch.rules.table import Call, floats, rule, total, with_an_axis


@rule("mm bmm mv dot")
def _product(call: Call, a: Value, b: Value) -> Value:
    return _core.matmul(a, b, call.partials if a.dtype == DataType.float16 else DataType.float32)


@rule("addmm baddbmm addmv")
def _add_product(call: Call, c: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    product = _product(call, a, b)
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (c if beta == 1 else c * beta)


@rule("_trilinear")
def _trilinear(call: Call, *args: Any) -> Value:
    a, b, c = (_core.unsqueeze(floats(x), axes) for x, axes in zip(args[:3], args[3:6], strict=True))
    return total(a * b * c, args[6])


rule("_linalg_det")(lambda call, x: [_core.determinant(x), None, None])
rule("_softmax")(lambda call, x, dim, half_to_float: _core.softmax(with_an_axis(call.value(x)), [dim]))
rule("_log_softmax")(lambda call, x, dim, half_to_float: _core.log_softmax(with_an_axis(call.value(x)), [dim]))


@rule("_safe_softmax")
def _safe_softmax(call: Call, x: Value, dim: int, dtype: object = None) -> Value:
    """A row that is all masked gives zeros."""
    x = floats(x)
    most = _core.maximum(_core.detach(_core.reduce(x, ScalarOp.max, [dim])), -3.4e38)
    powers = _core.exponential(x - most)
    return powers / _core.maximum(total(powers, [dim]), 1e-30)


@rule("native_layer_norm")
def _layer_norm(
    call: Call, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float
) -> list[Value]:
    y, mean, inverse_deviation = _core.standardize(floats(x), range(x.rank - len(shape), x.rank), eps)
    y = y if weight is None else y * floats(weight)
    return [y if bias is None else y + floats(bias), mean, inverse_deviation]
