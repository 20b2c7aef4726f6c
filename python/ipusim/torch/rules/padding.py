"""Padding with a tensor's own elements."""

from collections.abc import Callable

from ipusim import _core
from ipusim._core import Value
from ipusim.torch.rules.table import Call, floats, part, rule
from ipusim.torch.rules.windows import Ints, transpose_of

#: Takes a tensor, an axis and a width, and gives what goes before the tensor along that axis.
Border = Callable[[Value, int, int], Value]


def _mirrored(x: Value, axis: int, width: int) -> Value:
    return part(x, axis, width, 0, -1)


def _repeated(x: Value, axis: int, width: int) -> Value:
    shape = x.shape
    shape[axis] = width
    return _core.broadcast_to(part(x, axis, 0, 1), shape)


def _padded(x: Value, padding: Ints, border: Border) -> Value:
    """The amounts come in pairs, from the last axis back. A negative one cuts, after the other end has been padded."""

    def flipped(x: Value, axis: int) -> Value:
        return part(x, axis, -1, -x.shape[axis] - 1, -1)

    for index, (before, after) in enumerate(zip(padding[::2], padding[1::2], strict=True)):
        axis = -1 - index
        start, extent = max(-before, 0), x.shape[axis] + before + after
        end = flipped(border(flipped(x, axis), axis, max(after, 0)), axis)
        x = part(_core.concat([border(x, axis, max(before, 0)), x, end], axis), axis, start, start + extent)
    return x


def _add_mode(mode: str, border: Border) -> None:
    def forward(call: Call, x: Value, padding: Ints) -> Value:
        return _padded(x, padding, border)

    def backward(call: Call, g: Value, x: Value, padding: Ints) -> Value:
        return transpose_of(call, lambda x: _padded(x, padding, border), floats(g))

    for axes in (1, 2, 3):
        rule(f"{mode}_pad{axes}d")(forward)
        rule(f"{mode}_pad{axes}d_backward")(backward)


_add_mode("reflection", _mirrored)
_add_mode("replication", _repeated)
