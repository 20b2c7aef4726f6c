"""Values at the edges, through PyTorch: the ends of the integer types, 64-bit types, infinities and random draws."""

import math

import pytest
import torch
from samples.cases import Case
from samples.device import outcomes_of, results_on_device
from samples.open_results import require_same_distribution
from torch.nn import functional as F

import ipusim

INF, NAN = math.inf, math.nan
LONG, INT, DOUBLE, FLOAT = torch.iinfo(torch.long), torch.iinfo(torch.int), torch.finfo(torch.double), torch.finfo()
t = torch.tensor


def run(function, *tensors, **settings):
    return results_on_device([Case("", function, list(tensors), **settings)])[0].outputs


def assert_as_on_host(function, *tensors, **settings):
    outcomes = outcomes_of([Case("", function, list(tensors), **settings)])
    assert [(outcome.verdict, outcome.message) for outcome in outcomes] == [("right", "")]


def divisions(a, b):
    return a // b, a % b, torch.div(a, b, rounding_mode="trunc"), torch.fmod(a, b)


def test_floor_division_reaches_the_ends_of_the_types():
    found = run(lambda a, b: (a // 3, b // -10), t([-127], dtype=torch.int8), t([INT.max], dtype=torch.int32))
    assert [y.item() for y in found] == [-43, -214748365]


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
def test_every_division_of_bytes(dtype):
    every = torch.arange(256).to(dtype)
    assert_as_on_host(divisions, every[:, None], every[every != 0])


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32])
def test_a_number_that_does_not_fit_wraps_as_on_the_host(dtype):
    def function(x):
        numbers = (-1, 300, 2**32 + 5, 2**53 + 1, LONG.max, LONG.min + 44)
        return [(x < n, x == n, x >= n, x + n, x * n, x & n, n - x) for n in numbers]

    assert_as_on_host(function, t([0, 1, 5, 44, -1, -128, 127]).to(dtype))


def test_an_int64_is_compared_with_any_number():
    def function(x):
        return [(x < n, x <= n, x == n, x != n, x > n, x >= n) for n in (2**31, -(2**31) - 1, 2**32 + 5, -(2**60))]

    assert_as_on_host(function, t([INT.min, -1, 5, INT.max]))


def test_the_limits_of_int64_bound_nothing():
    def function(x):
        limit = torch.full_like(x, LONG.max)
        return (
            (x.clamp(LONG.min, LONG.max), x.clamp(min=-(2**40)), x.clamp_max(2**40), torch.minimum(x, limit)),
            (torch.maximum(x, t(LONG.min)), x.clamp(t([LONG.min]), t([LONG.max])), x < LONG.max, x > LONG.min),
            (x.masked_fill(x < 0, LONG.max).min(), torch.where(x < 0, x, LONG.min).argmax()),
            x.masked_fill(x < 0, LONG.max) == LONG.max,
        )

    assert_as_on_host(function, t([INT.min + 1, -1, 5, INT.max - 1]))


def test_the_limits_of_wide_types_stand_for_those_of_narrow_ones():
    def function(x, y):
        return torch.where(x > 0, LONG.max, LONG.min), y.masked_fill(y > 0, DOUBLE.min), y.new_full([1], DOUBLE.max)

    found = run(function, t([1, 0]), t([1.0, 0.0]).double())
    assert [y.tolist() for y in found] == [[INT.max, INT.min], [FLOAT.min, 0], [FLOAT.max]]


def test_a_float64_mask_of_the_least_number():
    def function(x, keep):
        masks = x.masked_fill(keep == 0, DOUBLE.min), x + (1 - keep) * DOUBLE.min, torch.where(keep > 0, x, DOUBLE.min)
        return [masked.softmax(1) for masked in masks], x.clamp(DOUBLE.min, DOUBLE.max), keep.clamp(DOUBLE.tiny) > 0

    assert_as_on_host(function, torch.randn(2, 3).double(), t([[1, 0, 1], [0, 0, 0]]).double())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x << 30,
        lambda x: x << 40,
        lambda x: x**14,
        lambda x: x.clamp(min=2**40),
        lambda x: x.masked_fill(x > 0, 2**40),
        lambda x: x + (2**53 + 1),
        lambda x: torch.lcm(x, x * 0 + INT.max),
        lambda x: x.repeat(20).cumprod(0),
        lambda x: (x * 1e10).long(),
        lambda x: x.clone().random_(),
    ],
)
def test_an_int64_beyond_32_bits_is_an_error(function):
    with pytest.raises((ipusim.InputError, ipusim.ApplicationError), match=r"32 bits|int32"):
        run(function, t([5]))


def test_an_infinity_may_be_converted_to_int64_and_then_dropped():
    def buckets(distance):
        """As T5 and MPNet do with relative positions."""
        return torch.where(distance < 2, distance, 2 + distance.float().log().long())

    assert_as_on_host(lambda x: (buckets(x), x + buckets(torch.arange(4))), t([0, 1, 8, 100]))


def test_an_int64_that_overflows_on_the_way_is_an_error():
    assert run(lambda x: x * 1000003 % 1009, t([2000]))[0].item() == 2000 * 1000003 % 1009
    with pytest.raises(ipusim.ApplicationError, match="overflowed 32 bits"):
        run(lambda x: x * 1000003 % 1009, t([50000]))


@pytest.mark.parametrize("count", [5, 70_000])
def test_a_constant_int64_has_64_bits_at_any_size(count):
    def function(x):
        steps = torch.arange(50000, 50000 + count)
        hashes = steps * 1000003 % 1009, (steps << 30) >> 29, steps**3 // 2**31, steps.cumsum(0) * 2**20 % 997
        return [x + y[-5:] for y in hashes], x + (steps * steps).sum() % 1009, x + (steps * 2**20).max() // 2**21

    assert_as_on_host(function, torch.zeros(5, dtype=torch.int64))


def test_a_constant_wraps_when_it_is_converted_to_int32():
    def function(x):
        wide = t([2**32 + 5, -(2**40) - 7, 2**31])
        copied = torch.empty(3, dtype=torch.int32).copy_(wide)
        return x + wide.int().float(), x + wide.int().long(), x + copied, x + wide.to(torch.uint8)

    assert_as_on_host(function, torch.zeros(3))


def test_the_remainder_of_a_huge_float_is_exact():
    x = t([1e20, -1e20, 3e38])
    torch.testing.assert_close(run(lambda x: (x % 7, x.fmod(7)), x), [x % 7, x.fmod(7)], rtol=0, atol=0)


def test_evenly_spaced_integers_reach_the_ends_of_the_type():
    def function(low, high):
        return [torch.linspace(a, b, n, dtype=torch.int32) for a, b in ((low, high), (high, -5)) for n in (1, 2, 12)]

    assert_as_on_host(function, t(INT.min), t(INT.max))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_large_integers_keep_their_last_digit(dtype):
    def function(x, index):
        n = 2**24 + 1
        return (
            (torch.searchsorted(x, n), torch.bucketize(x, x), torch.isin(x, n), x == n, x.clamp(max=n), x.sign()),
            (x.median(), x.mode(), x.sort(), x.cumsum(0), x.cummax(0), x**1, x.round(), x.floor(), x.abs()),
            [x.scatter_reduce(0, index, x, how, include_self=False) for how in ("mean", "amax", "amin", "sum")],
            (x.index_add(0, index, x, alpha=3), torch.arange(n, n + 3, dtype=dtype), torch.full_like(x, n)),
        )

    assert_as_on_host(function, torch.arange(2**24, 2**24 + 4, dtype=dtype), t([1, 1, 3, 1]))


def test_powers_and_logarithms_of_whole_numbers_are_exact():
    exponents, digits = torch.arange(-149.0, 128), torch.arange(11.0)
    powers = exponents.double().exp2().float()

    def function(exponents, powers, tens):
        return exponents.exp2(), powers.log2(), tens.log10(), powers.frexp().exponent, powers.ldexp(-exponents.int())

    found = run(function, exponents, powers, (10 ** digits.double()).float())
    expected = [powers, exponents, digits, exponents.int() + 1, torch.ones_like(powers)]
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_the_next_float_is_exact(dtype):
    limits = torch.finfo(dtype)
    x = t([0, limits.tiny * limits.eps, limits.tiny, 0.3, 1, 2 - limits.eps, limits.max, INF], dtype=dtype)
    x, target = torch.cat([x, -x])[:, None], t([-INF, 0, 1, INF], dtype=dtype)
    torch.testing.assert_close(run(torch.nextafter, x, target), [torch.nextafter(x, target)], rtol=0, atol=0)


def test_a_branch_that_is_not_taken_does_not_trap():
    assert run(torch.xlogy, t([0.0, 0.0]), t([0.0, -1.0]), with_traps=True)[0].tolist() == [0, 0]


@pytest.mark.parametrize("function", [torch.xlogy, torch.div, lambda x, y: y.log2(), lambda x, y: y**-1])
def test_a_true_division_by_zero_traps(function):
    with pytest.raises(ipusim.ApplicationError, match="division by zero"):
        run(function, t([1.0]), t([0.0]), with_traps=True)


def test_hyperbolic_functions_reach_the_greatest_float():
    found = run(lambda x: (x.sinh(), x.cosh()), t([89.0, -89.0]))
    size = math.cosh(89)
    torch.testing.assert_close(found, [t([size, -size]), t([size, size])], rtol=1e-5, atol=0)


def test_a_running_product_overflows_only_with_its_result():
    assert_as_on_host(lambda x: x.cumprod(1), t([[1e-30, 1e30, 1e30, 1e-30], [0, 1e30, 1e30, 1], [2, INF, 0, 1]]))


def test_an_infinity_or_a_nan_reaches_only_what_depends_on_it():
    def function(x, index):
        square, rows = x[:, :4], index.expand(4, -1)
        return (
            (x.cumsum(1), x.cumprod(1), x.logcumsumexp(1), x.cummax(1), x.cummin(1), x.logsumexp(1), x.diff()),
            (x.sum(1), x.prod(1), x.nansum(1), x.nanmean(1), x.amax(1), x.argmin(1), x.var(1), x.norm(3, 1)),
            (x.sort(stable=True), x.topk(2).values, x.median(1).values, x.nanmedian(1).values),
            (x.tril(), x.diag_embed(), square.trace(), x.roll(1), F.pad(x, (1, 1)), x.repeat_interleave(2, 1)),
            (x[:, index], x.gather(1, rows), x.take(index), x.index_add(1, index, x[:, :3]), x.index_fill(1, index, 1)),
            [x.scatter_reduce(1, rows, x, how, include_self=False) for how in ("sum", "mean", "prod", "amax")],
            (
                x.masked_scatter(x > 1, x),
                x.masked_fill(x != x, 0),
                torch.block_diag(x, x),
                torch.lerp(x, x * 0 + 1, 0.3),
            ),
        )

    x = t([[1, 2, INF, 3, INF], [-INF, -INF, 1, 2, 3], [1, 2, 3, NAN, 4], [5, 4, 3, 2, 1]])
    assert_as_on_host(function, x, t([0, 3, 3]))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (torch.std, [1.0, 1.0, 1.0]),
        (torch.std, [0.1] * 7),
        (torch.norm, [0.0, 0.0]),
        (lambda x: x.logcumsumexp(0), [1.0, 1.0, -200.0, 200.0]),
        (lambda x: x.cumprod(0), [2.0, 0.0, 3.0, 0.0]),
        (lambda x: x.prod(), [2.0, 0.0, 3.0]),
        (lambda x: (x.amax(), x.max(), x.max(0).values, x.median()), [1.0, 3.0, 3.0]),
        (lambda x: x.masked_fill(x < 0, -INF).logsumexp(0), [1.0, -1.0, 2.0]),
    ],
)
def test_gradients_at_ties_and_zeros(function, x):
    assert_as_on_host(function, t(x, requires_grad=True), with_gradients=True)


def assigned(key, part=...):
    def write(h, mask, token):
        h[key(mask)] = token[part]
        return h

    return write


MASKED_WRITES = {
    "rows": assigned(lambda mask: mask),
    "one number": assigned(lambda mask: mask, 0),
    "a value with leading axes": assigned(lambda mask: mask, (None, None, None)),
    "a column": assigned(lambda mask: (mask, 1), slice(1)),
    "part of each row": assigned(lambda mask: (mask, slice(1, 3)), slice(2)),
    "a middle axis": assigned(lambda mask: (slice(None), mask[0])),
    "a value for each batch": assigned(lambda mask: (slice(None), mask[0]), (slice(2), None, None)),
    "after an integer": assigned(lambda mask: (1, mask[0])),
    "after an ellipsis": assigned(lambda mask: (..., mask[0], None, slice(None))),
    "index_put": lambda h, mask, token: h.index_put((mask,), token),
    "index_put_ that adds": lambda h, mask, token: h.index_put_((mask,), token, accumulate=True),
    "index_fill": lambda h, mask, token: h.index_fill(1, mask[0] * 2, token[1]),
    "index_fill_": lambda h, mask, token: h.index_fill_(-1, mask[1] * 3, value=token[1]),
}


@pytest.mark.parametrize("with_gradients", [False, True])
@pytest.mark.parametrize("name", MASKED_WRITES)
def test_a_weight_is_written_where_the_data_says(name, with_gradients):
    def function(x, mask, token):
        return MASKED_WRITES[name](x * 2, mask, token)

    x, token = torch.randn(2, 3, 4, requires_grad=True), torch.randn(4, requires_grad=True)
    assert_as_on_host(function, x, t([[1, 0, 1], [0, 0, 1]]).bool(), token, with_gradients=with_gradients)


DRAWS = {
    "random_(5, 100)": (torch.float32, lambda x: x.random_(5, 100)),
    "random_(7)": (torch.int64, lambda x: x.random_(7)),
    "random_() of floats": (torch.float32, lambda x: x.random_()),
    "random_() of halves": (torch.float16, lambda x: x.random_()),
    "random_() of int32": (torch.int32, lambda x: x.random_()),
    "random_() of bools": (torch.bool, lambda x: x.random_()),
    "random_(-100, None)": (torch.int8, lambda x: x.random_(-100, None)),
    "randint of an uneven range": (torch.int64, lambda x: torch.randint_like(x, 3 * 2**29)),
    "randint of a wide range": (torch.int64, lambda x: torch.randint_like(x, -(2**30), 2**31)),
    "uniform_": (torch.float32, lambda x: x.uniform_(-2, 5)),
    "normal_": (torch.float32, lambda x: x.normal_(1, 3)),
    "log_normal_": (torch.float32, lambda x: x.log_normal_(0.5, 1.5)),
    "exponential_": (torch.float32, lambda x: x.exponential_(2.5)),
    "cauchy_": (torch.float32, lambda x: x.cauchy_(1, 2)),
    "geometric_": (torch.int32, lambda x: x.geometric_(0.3)),
    "bernoulli_": (torch.float32, lambda x: x.bernoulli_(0.2)),
    "multinomial": (torch.float32, lambda x: (x[:, None] + t([1.0, 0, 5, 2])).multinomial(2)[:, 1]),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_have_the_distribution_of_the_hosts(name):
    dtype, draw = DRAWS[name]
    count = 10_000
    [ours], theirs = (
        run(lambda x: draw(x.clone()), torch.zeros(count, dtype=dtype)),
        draw(torch.zeros(count, dtype=dtype)),
    )
    assert ours.dtype == theirs.dtype
    require_same_distribution(ours, theirs)
    if len(theirs.unique()) < 300 and "geometric" not in name:
        assert ours.unique().tolist() == theirs.unique().tolist()


@pytest.mark.parametrize(
    ("function", "x", "message"),
    [
        (lambda x: x.multinomial(1), [1.0, NAN], "probabilities"),
        (lambda x: x.multinomial(1), [1.0, -1.0], "probabilities"),
        (lambda x: x.multinomial(1), [[1.0, 2.0], [0.0, 0.0]], "probabilities"),
        (lambda x: x.clone().uniform_(3, -1), [0.0], "lower bound"),
        (lambda x: torch.bucketize(x, x), [[1.0, 2.0]], "one axis"),
        (lambda x: F.one_hot(x, 4), [1, 4], "class out of range"),
        (lambda x: F.one_hot(x, num_classes=4), [-1], "class out of range"),
        (lambda x: (x * 2).as_strided([2], [200]) + 1, [1.0, 2.0], "memory outside"),
    ],
)
def test_what_the_host_rejects_is_an_error(function, x, message):
    with pytest.raises(RuntimeError):
        function(t(x))
    with pytest.raises(ipusim.Error, match=message):
        run(function, t(x))
