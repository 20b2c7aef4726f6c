"""Products of matrices. Scales and biases apply to the sums before those are rounded to a narrow float."""

import math
from collections.abc import Sequence

from ipusim import _core
from ipusim._core import DataType, Value
from ipusim.torch.rules.table import Call, floats, is_float, is_narrow_float, rule, total

#: The host gives a batch of matrices to BLAS from this many multiplications for each.
_LEAST_FOR_BLAS = 400


def _has_blas(x: Value) -> bool:
    """Whether PyTorch on the host multiplies matrices of this type with BLAS."""
    return is_float(x) and not is_narrow_float(x.dtype)


def _sums(call: Call, a: Value, b: Value) -> Value:
    if not is_float(a):
        return _core.matmul(call.value(a, DataType.int32), call.value(b, DataType.int32), DataType.float32)
    return _core.matmul_sums(a, b, DataType.float32)


rule("mm bmm mv dot vdot")(_sums)


def _scaled_sum(call: Call, c: Value, a: Value, b: Value, beta: float, alpha: float, as_blas: bool) -> Value:
    """A beta of 0 hides the NaNs of `c`. An alpha of 0 hides those of the product where the host uses BLAS."""
    sums = _sums(call, a, b)

    def scaled(x: Value, factor: float) -> Value:
        x = call.value(x, sums.dtype)
        return x if factor == 1 else x * (factor if is_float(x) else int(factor))

    product = call.value(0, sums.dtype) if alpha == 0 and as_blas else scaled(sums, alpha)
    return product if beta == 0 else product + scaled(c, beta)


@rule("addmm addmv")
def _add_product(call: Call, c: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    return _scaled_sum(call, c, a, b, beta, alpha, _has_blas(a))


@rule("baddbmm")
def _add_products(call: Call, c: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    is_large = math.prod(a.shape[1:]) * b.shape[2] >= _LEAST_FOR_BLAS
    return _scaled_sum(call, c, a, b, beta, alpha, _has_blas(a) and is_large)


@rule("addbmm")
def _add_summed_products(call: Call, c: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    depth = a.shape[0] * a.shape[2]
    rows = _core.reshape(_core.move_axis(a, 0, 1), [a.shape[1], depth])
    return _add_product(call, c, rows, _core.reshape(b, [depth, b.shape[2]]), beta, alpha)


@rule("_trilinear")
def _trilinear(call: Call, a: Value, b: Value, c: Value, *axes: Sequence[int]) -> Value:
    """Each factor gets new axes, and their product is summed over the fourth list of axes."""
    factors = (floats(x) if is_float(x) else call.value(x, DataType.int32) for x in (a, b, c))
    a, b, c = (_core.unsqueeze(x, new) for x, new in zip(factors, axes, strict=False))
    return total(a * b * c, axes[3])
