"""The LU, Cholesky and QR factorisations and substitution, each a loop on the device over the columns of a matrix.

The factors follow LAPACK's conventions, as the host's do. Rows and columns are picked with masks and never with a
product, so an infinity stays where it is.
"""

import math
from collections.abc import Callable, Sequence

from ipusim import _core
from ipusim._core import DataType, ScalarOp, Value, absolute, equal, select
from ipusim.torch.rules.table import Call, rule, total


def _iterate(call: Call, count: int, state: Sequence[Value], body: Callable[..., Sequence[Value]]) -> list[Value]:
    """`body` takes the number of the step and then the state, and gives the next state."""

    def iteration(carried: Sequence[Value]) -> list[Value]:
        return [carried[0] + 1, *body(*carried)]

    return call.graph.repeat(count, [call.value(0, DataType.int32), *state], iteration)[1:] if count else list(state)


def _row(call: Call, x: Value, index: Value) -> Value:
    return total(select(equal(call.positions(x, -2), index), x, 0), [-2])


def _column(call: Call, x: Value, index: Value) -> Value:
    return total(select(equal(call.positions(x, -1), index), x, 0), [-1])


def _swapped_rows(call: Call, x: Value, first: Value, second: Value) -> Value:
    rows = call.positions(x, -2)
    return select(equal(rows, first), _row(call, x, second), select(equal(rows, second), _row(call, x, first), x))


def _transposed(x: Value) -> Value:
    return _core.move_axis(x, -1, -2)


def _zeros_for_each(call: Call, x: Value, count: int, dtype: DataType = DataType.int32) -> Value:
    """A row of them for each matrix."""
    return call.filled([*x.shape[:-2], 1, count], 0, dtype)


def _first_failure(info: Value, fails: Value, step: Value) -> Value:
    """LAPACK's `info` is 0, or the first step that failed, counted from 1."""
    return select(equal(info, 0) & fails, step + 1, info)


@rule("linalg_lu_factor_ex")
def _lu(call: Call, a: Value, pivot: bool = True, check_errors: bool = False) -> list[Value]:
    rows, columns, count = call.positions(a, -2), call.positions(a, -1), min(a.shape[-2:])

    def eliminate(step: Value, lu: Value, pivots: Value, info: Value) -> list[Value]:
        sizes = select(rows < step, -1, absolute(_column(call, lu, step)))
        best = _core.arg_extreme(sizes, ScalarOp.max, -2, False) if pivot else step
        lu = _swapped_rows(call, lu, step, best)
        top = _row(call, lu, step)
        corner = _column(call, top, step)
        factors = _column(call, lu, step) / select(equal(corner, 0), 1, corner)
        below = select(columns > step, lu - factors * top, select(equal(columns, step), factors, lu))
        pivots = select(equal(call.positions(pivots, -1), step), best + 1, pivots)
        return [select(rows > step, below, lu), pivots, _first_failure(info, equal(corner, 0), step)]

    return _iterate(call, count, [a, _zeros_for_each(call, a, count), _zeros_for_each(call, a, 1)], eliminate)


@rule("lu_unpack")
def _unpack(call: Call, lu: Value, pivots: Value, unpack_data: bool = True, unpack_pivots: bool = True) -> list[Value]:
    rows, columns, count = call.positions(lu, -2), call.positions(lu, -1), min(lu.shape[-2:])
    permutation = lower = upper = call.value(0)
    if unpack_pivots:
        targets = _core.unsqueeze(pivots, [-2]) - 1
        start = _core.broadcast_to(rows, [*pivots.shape[:-1], lu.shape[-2], 1])
        (order,) = _iterate(call, count, [start], lambda i, x: [_swapped_rows(call, x, i, _column(call, targets, i))])
        permutation = equal(rows, _transposed(order))
    if unpack_data:
        lower = _core.slice_of(select(rows > columns, lu, call.value(equal(rows, columns))), -1, 0, count, 1)
        upper = _core.slice_of(select(rows > columns, 0, lu), -2, 0, count, 1)
    return [permutation, lower, upper]


@rule("linalg_cholesky_ex")
def _cholesky(call: Call, a: Value, upper: bool = False, check_errors: bool = False) -> list[Value]:
    rows, columns = call.positions(a, -2), call.positions(a, -1)

    def eliminate(step: Value, x: Value, info: Value) -> list[Value]:
        column = _column(call, x, step)
        corner = _row(call, column, step)
        column = column / _core.square_root(select(corner > 0, corner, math.nan))
        x = select(columns > step, x - column * _transposed(column), select(equal(columns, step), column, x))
        return [x, _first_failure(info, _core.logical_not(corner > 0), step)]

    x, info = _iterate(call, a.shape[-1], [_transposed(a) if upper else a, _zeros_for_each(call, a, 1)], eliminate)
    lower = select(rows < columns, 0, x)
    return [_transposed(lower) if upper else lower, info]


@rule("linalg_solve_triangular")
def _substitute(call: Call, a: Value, b: Value, upper: bool, left: bool = True, unitriangular: bool = False) -> Value:
    b = _core.broadcast_to(b, call.shape)
    if not left:
        a, b, upper = _transposed(a), _transposed(b), not upper
    rows, count = call.positions(b, -2), a.shape[-1]

    def substitute(step: Value, x: Value) -> list[Value]:
        index = count - 1 - step if upper else step
        column = _column(call, a, index)
        solved = _row(call, x, index) if unitriangular else _row(call, x, index) / _row(call, column, index)
        is_open = rows < index if upper else rows > index
        return [select(is_open, x - column * solved, select(equal(rows, index), solved, x))]

    (x,) = _iterate(call, count, [b], substitute)
    return x if left else _transposed(x)


def _reflected(call: Call, x: Value, column: Value, tau: Value, step: Value) -> Value:
    """Applies a Householder reflection, whose vector is 1 in row `step`, and below that as `column`."""
    rows = call.positions(column, -2)
    vector = select(rows > step, column, call.value(equal(rows, step)))
    return select(rows < step, x, x - tau * vector * total(select(rows < step, 0, vector * x), [-2]))


@rule("geqrf")
def _householder(call: Call, a: Value) -> list[Value]:
    rows, columns, count = call.positions(a, -2), call.positions(a, -1), min(a.shape[-2:])

    def reflect(step: Value, x: Value, taus: Value) -> list[Value]:
        column = select(rows < step, 0, _column(call, x, step))
        corner = _row(call, column, step)
        is_done = equal(total(select(rows > step, absolute(column), 0), [-2]), 0)
        # Scaling keeps the squares within range.
        scale = select(is_done, 1, _core.reduce(absolute(column), ScalarOp.max, [-2]))
        length = _core.square_root(total((column / scale) * (column / scale), [-2])) * scale
        beta = select(is_done, corner, select(corner < 0, length, -length))
        tau, vector = (beta - corner) / select(is_done, 1, beta), column / select(is_done, 1, corner - beta)
        own = select(rows > step, vector, select(equal(rows, step), beta, x))
        x = select(columns > step, _reflected(call, x, vector, tau, step), select(equal(columns, step), own, x))
        return [x, select(equal(call.positions(taus, -1), step), tau, taus)]

    return _iterate(call, count, [a, _zeros_for_each(call, a, count, a.dtype)], reflect)


@rule("ormqr")
def _times_q(call: Call, vectors: Value, taus: Value, x: Value, left: bool = True, transpose: bool = False) -> Value:
    count, taus = taus.shape[-1], _core.unsqueeze(taus, [-2])

    def reflect(step: Value, x: Value) -> list[Value]:
        index = step if left == transpose else count - 1 - step
        return [_reflected(call, x, _column(call, vectors, index), _column(call, taus, index), index)]

    (x,) = _iterate(call, count, [x if left else _transposed(x)], reflect)
    return x if left else _transposed(x)
