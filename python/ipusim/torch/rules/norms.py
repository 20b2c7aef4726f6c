"""Softmax, and the layers that normalise. PyTorch's own decompositions serve for the rest of those."""

from collections.abc import Sequence

from torch import Tensor

from ipusim import _core
from ipusim._core import Value
from ipusim.torch.rules.table import Call, decomposition, floats, rule, with_an_axis

rule("_softmax")(lambda call, x, dim, half_to_float: _core.softmax(with_an_axis(call.value(x)), [dim]))
rule("_log_softmax")(lambda call, x, dim, half_to_float: _core.log_softmax(with_an_axis(call.value(x)), [dim]))


@rule("_safe_softmax")
def _safe_softmax(call: Call, x: Value, dim: int, dtype: object = None) -> Value:
    """A row that is all -inf gives zeros."""
    return _core.masked_softmax(floats(with_an_axis(call.value(x))), dim)


@rule("native_layer_norm")
def _layer_norm(
    call: Call, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float
) -> list[Value]:
    y, mean, inverse_deviation = _core.standardize(floats(x), range(x.rank - len(shape), x.rank), eps)
    y = y if weight is None else y * floats(weight)
    return [y if bias is None else y + floats(bias), mean, inverse_deviation]


@decomposition("_weight_norm_interface_backward")
def _weight_norm_backward(g: Tensor, direction: Tensor, size: Tensor, norms: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    unit = direction / norms.float()
    along = (g * unit).sum_to_size(norms.shape)
    return size / norms.float() * (g - unit * along), along
