"""Distances between all pairs of rows."""

import math

import numpy as np

from ipusim import _core
from ipusim._core import ScalarOp, Value, absolute, equal, select
from ipusim.torch.rules.table import Call, floats, rule, total


def _differences(a: Value, b: Value) -> Value:
    return _core.unsqueeze(floats(a), [-2]) - _core.unsqueeze(floats(b), [-3])


def _raised(call: Call, x: Value, exponent: float) -> Value:
    return _core.power(x, call.value(exponent, x.dtype))


@rule("_cdist_forward")
def _distances(call: Call, a: Value, b: Value, p: float, compute_mode: int | None = None) -> Value:
    sizes = absolute(_differences(a, b))
    if p == 0 or sizes.elements == 0:
        return total(_core.sign(sizes), [-1])
    if math.isinf(p):
        return _core.reduce(sizes, ScalarOp.max, [-1])
    return _raised(call, total(_raised(call, sizes, p), [-1]), 1 / p)


@rule("_cdist_backward")
def _distances_backward(call: Call, g: Value, a: Value, b: Value, p: float, distances: Value) -> Value:
    """With respect to `a`. Where two rows or two elements are equal, the slope is 0."""
    if p == 0 or g.elements == 0:
        return call.value(0)
    differences, distances = _differences(a, b), _core.unsqueeze(floats(distances), [-1])
    slopes = _core.sign(differences)
    if math.isinf(p):
        slopes = select(equal(absolute(differences), distances), slopes, 0)
    elif p != 1:
        is_flat = equal(differences, 0) | equal(distances, 0)
        shares = select(is_flat, 1, absolute(differences)) / select(is_flat, 1, distances)
        slopes = select(is_flat, 0, slopes * _raised(call, shares, p - 1))
    return total(slopes * _core.unsqueeze(floats(g), [-1]), [-2])


@rule("_pdist_forward")
def _own_distances(call: Call, x: Value, p: float = 2) -> Value:
    count = x.shape[0]
    rows, columns = np.triu_indices(count, 1)
    square = _core.reshape(_distances(call, x, x, p), [count * count])
    return _core.gather(square, call.constant(rows * count + columns), 0, False)


@rule("_pdist_backward")
def _own_distances_backward(call: Call, g: Value, x: Value, p: float, distances: Value) -> Value:
    # Each entry of the square matrix names its pair, and the diagonal a zero that follows the pairs.
    pairs = np.full((x.shape[0], x.shape[0]), g.elements)
    rows, columns = np.triu_indices(x.shape[0], 1)
    pairs[rows, columns] = pairs[columns, rows] = np.arange(g.elements)
    g, distances = (
        _core.gather(_core.pad(one, 0, 0, 1, call.value(0)), call.constant(pairs), 0, False) for one in (g, distances)
    )
    return _distances_backward(call, g, x, x, p, distances)
