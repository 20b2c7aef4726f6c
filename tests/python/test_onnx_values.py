"""ONNX's operators at the ends of their types: float16 products, integers, large floats and empty tensors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto
from onnx_models import Refused, folded, node, on_device, on_host

half, single, long = np.float16, np.float32, np.int64
LONG = np.iinfo(long)
OVERFLOW = "overflowed 32 bits|does not fit in int32"
both_ways = pytest.mark.parametrize("run", [on_device, folded])

#: Each has a product of 300 and 300, which is beyond float16, and the rank of its operands. `c` is -60,000.
HALF_PRODUCTS = {
    "Gemm with a bias": ([node("Gemm", "a b c")], 2, 30000),
    "Gemm with beta": ([node("Gemm", "a b c", beta=2.0)], 2, -30000),
    "Gemm, Add": ([node("Gemm", "a b", "p"), node("Add", "p c")], 2, 30000),
    "MatMul, Add": ([node("MatMul", "a b", "p"), node("Add", "p c")], 2, 30000),
    "MatMul, Add with the bias first": ([node("MatMul", "a b", "p"), node("Add", "c p")], 3, 30000),
    "MatMul, Sum": ([node("MatMul", "a b", "p"), node("Sum", "p c c")], 2, -30000),
    "MatMul, Div": ([node("MatMul", "a b", "p"), node("Div", "p c")], 2, -1.5),
    "MatMul, Flatten, Add": ([node("MatMul", "a b", "p"), node("Flatten", "p", "q"), node("Add", "q c")], 3, 30000),
    "MatMul, Sub, Mul": ([node("MatMul", "a b", "p"), node("Sub", "p c", "q"), node("Mul", "q s")], 2, 37500),
    "MatMul, Div, Add": ([node("MatMul", "a b", "p"), node("Div", "p u", "q"), node("Add", "q c")], 2, 30000),
    "Conv with a bias": ([node("Conv", "a b c")], 4, 30000),
    "Conv, Add": ([node("Conv", "a b", "p"), node("Add", "p c")], 3, 30000),
    "Conv, BatchNormalization": ([node("Conv", "a b", "p"), node("BatchNormalization", "p u c s u")], 4, 30000),
    "ConvTranspose with a bias": ([node("ConvTranspose", "a b c")], 3, 30000),
    "a Cast still rounds": (
        [
            node("MatMul", "a b", "p"),
            node("Cast", "p", "q", to=TensorProto.FLOAT),
            node("Cast", "q", "r", to=TensorProto.FLOAT16),
            node("Add", "r c"),
        ],
        2,
        np.inf,
    ),
}


@both_ways
@pytest.mark.parametrize("name", HALF_PRODUCTS)
def test_a_product_of_halves_is_rounded_after_its_scale_and_bias(run, name):
    nodes, rank, expected = HALF_PRODUCTS[name]
    operand = np.full((1,) * rank, 300, half)
    y = run(nodes, {"a": operand, "b": operand, "c": half([-60000])}, {"s": half([0.25]), "u": half([1])})
    assert y.dtype == half and y.item() == half(expected)


@pytest.mark.parametrize(
    "nodes", [[node("Gemm", "a b", alpha=0.125)], [node("Einsum", "a b", "p", equation="ij,jk"), node("Mul", "p s")]]
)
def test_a_long_sum_of_halves_is_scaled_before_rounding(nodes):
    inputs = {"a": np.full((1, 64), 40, half), "b": np.full((64, 1), 40, half)}
    assert on_device(nodes, inputs, {"s": half(0.125)}).item() == 12800


def test_unpooling_to_a_given_shape_puts_values_where_they_came_from():
    x = np.random.default_rng(0).uniform(1, 2, (2, 2, 5, 5)).astype(single)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [node("MaxPool", "x", "p i", **window), node("MaxUnpool", "p i s", **window)]
    greatest = x[..., :4, :4].reshape(2, 2, 2, 2, 2, 2).max((3, 5))
    assert_array_equal(on_device(nodes, {"x": x}, {"s": long(x.shape)}), np.where(np.isin(x, greatest), x, 0))


def test_resize_aligns_the_corners_before_rounding_the_length():
    resize = node("Resize", "x - s", mode="linear", coordinate_transformation_mode="align_corners")
    assert_allclose(on_device([resize], {"x": np.arange(7, dtype=single)}, {"s": single([0.5])}), [0, 2.4, 4.8], 1e-6)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_shrinking_with_a_filter_of_hundreds_of_taps(mode):
    inputs, sizes = {"x": np.random.default_rng(0).uniform(1, 2, (2, 700, 3)).astype(single)}, {"s": long([2, 5, 3])}
    nodes = [node("Resize", "x - - s", mode=mode, antialias=1)]
    assert_allclose(on_device(nodes, inputs, sizes), on_host(nodes, inputs, sizes), 1e-5)


@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(17, 1, 1), (32, 3, 1), (45, 2, 3)])
@pytest.mark.parametrize(("operator", "fold"), [("MaxPool", np.max), ("AveragePool", np.mean)])
def test_a_pool_whose_windows_overlap_much(operator, fold, kernel, stride, dilation):
    x = np.random.default_rng(0).uniform(1, 2, (1, 2, 200)).astype(single)
    y = on_device([node(operator, "x", kernel_shape=[kernel], strides=[stride], dilations=[dilation])], {"x": x})
    windows = np.lib.stride_tricks.sliding_window_view(x, (kernel - 1) * dilation + 1, -1)
    assert_allclose(y, fold(windows[..., ::stride, ::dilation], -1), 1e-6)


def test_a_transposed_convolution_with_a_large_kernel():
    random = np.random.default_rng(0)
    inputs = {"x": random.random((1, 2, 3, 4), single), "w": random.random((2, 2, 12, 12), single)}
    nodes = [node("ConvTranspose", "x w", strides=[1, 2], dilations=[1, 2], pads=[1, 2, 3, 1])]
    assert_allclose(on_device(nodes, inputs), on_host(nodes, inputs), 1e-5)


PRODUCT_MODULO = [node("Mul", "a b", "p"), node("Mod", "p c")]


@pytest.mark.parametrize("size", [1, 70000])
def test_an_int64_product_is_right_for_constants_and_an_error_on_the_device(size):
    inputs, constants = {"a": 50000 + np.arange(size)}, {"b": long(1000003), "c": long(1009)}
    assert_array_equal(folded(PRODUCT_MODULO, inputs, constants), inputs["a"] * 1000003 % 1009)
    with pytest.raises(Refused, match="overflowed 32 bits in 'p'"):
        on_device(PRODUCT_MODULO, inputs, constants)


@pytest.mark.parametrize("size", [10, 70000])
def test_constants_that_the_model_makes_have_64_bits_at_any_size(size):
    constants = {"zero": long(0), "size": long(size), "one": long(1), "b": long(2**31 + 3), "c": long(1009)}
    y = folded([node("Range", "zero size one", "a"), *PRODUCT_MODULO], constants)
    assert_array_equal(y, np.arange(size) * (2**31 + 3) % 1009)


LEAVING_32_BITS = {
    "Add": [node("Add", "x x")],
    "Sub": [node("Neg", "x", "n"), node("Sub", "n x")],
    "Pow": [node("Pow", "x two")],
    "ReduceSum": [node("ReduceSum", "x")],
    "ReduceProd": [node("ReduceProd", "x")],
    "CumSum": [node("CumSum", "x zero")],
    "MatMul": [node("MatMul", "x x")],
    "ScatterElements": [node("ScatterElements", "x places x", reduction="add")],
    "Cast": [node("Cast", "large", to=TensorProto.INT64)],
    "after a Cast": [node("Cast", "narrow", "w", to=TensorProto.INT64), node("Mul", "w w")],
}


@both_ways
@pytest.mark.parametrize("name", LEAVING_32_BITS)
def test_an_int64_result_beyond_32_bits_is_an_error(run, name):
    inputs = {"x": long([2**30 + 1, 2**30 + 2]), "large": single([3e9]), "narrow": np.int32([100000])}
    with pytest.raises(Refused, match=OVERFLOW):
        run(LEAVING_32_BITS[name], inputs, {"two": long(2), "zero": long(0), "places": long([0, 0])})


@both_ways
def test_int32_wraps_even_if_it_came_from_int64(run):
    nodes = [node("Cast", "x", "n", to=TensorProto.INT32), node("Mul", "n n")]
    assert run(nodes, {"x": long([100000])}).item() == 10**10 % 2**32


def test_a_cast_of_a_constant_to_int32_drops_its_high_bits():
    nodes = [node("Cast", "x", "n", to=TensorProto.INT32), node("Cast", "n", to=TensorProto.FLOAT)]
    assert folded(nodes, {"x": long([2**32 + 5])}).item() == 5


@both_ways
def test_the_limits_of_int64_bound_and_mask(run):
    nodes = [
        node("Clip", "x low high", "clipped"),
        node("Min", "x high", "least"),
        node("Max", "x low", "most"),
        node("Where", "hidden low x", "masked"),
        node("ReduceMax", "masked", "top"),
    ]
    inputs = {"x": long([-5, 7]), "hidden": np.array([False, True])}
    results = run(nodes, inputs, {"low": long(LONG.min), "high": long(LONG.max)}, "clipped least most top")
    assert [result.tolist() for result in results] == [[-5, 7], [-5, 7], [-5, 7], [-5]]
    with pytest.raises(Refused, match=OVERFLOW):
        run([node("Add", "x high")], inputs, {"high": long(LONG.max)})


@both_ways
def test_the_lowest_float64_masks(run):
    mask = np.array([[0, 1, 0], [1, 1, 1]]) * np.finfo(np.float64).min
    y = run([node("Add", "x mask", "s"), node("Softmax", "s")], {"x": np.ones((2, 3)), "mask": mask})
    assert_allclose(y, [[0.5, 0, 0.5], [1 / 3] * 3], 1e-6)


@both_ways
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32])
def test_integers_to_the_ends_of_their_types(run, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [value for value in (low, low + 1, -127, -10, -1, 0, 1, 3, 7, high - 1, high) if value >= low]
    a, b = (grid.copy() for grid in np.meshgrid(long(values), long(values)))
    d = np.where(b == 0, 5, b)
    expected = {"Add": a + b, "Sub": a - b, "Mul": a * b, "Max": np.maximum(a, b), "Less": a < b}
    nodes = [node(name, "a b", name) for name in expected]
    nodes += [node("Div", "a d", "quotient"), node("Mod", "a d", "floored"), node("Mod", "a d", "rest", fmod=1)]
    nodes += [node("Abs", "a", "size"), node("Sign", "a", "sign")]
    rest = np.fmod(a, d)
    expected |= {"quotient": (a - rest) // d, "floored": a % d, "rest": rest, "size": abs(a), "sign": np.sign(a)}
    inputs = {"a": a.astype(dtype), "b": b.astype(dtype), "d": d.astype(dtype)}
    for name, result in zip(expected, run(nodes, inputs, outputs=" ".join(expected)), strict=True):
        assert_array_equal(result, expected[name].astype(dtype), name)


@both_ways
@pytest.mark.parametrize("dtype", [np.int32, long])
@pytest.mark.parametrize("count", [3, 1000])
def test_the_mean_of_integers_whose_sum_does_not_fit(run, dtype, count):
    x = np.random.default_rng(0).integers(-(2**31), 2**31, (5, count))
    x[0], x[1], x[2] = 2**31 - 1, -(2**31), x[2] % 5 - 2
    y = run([node("ReduceMean", "x axes", keepdims=0)], {"x": x.astype(dtype)}, {"axes": long([1])})
    assert_array_equal(y, np.sign(x.sum(1)) * (abs(x.sum(1)) // count))


@both_ways
def test_integer_division_by_zero_is_an_error(run):
    with pytest.raises(Refused, match="integer division by zero"):
        run([node("Div", "a b")], {"a": np.int32([1]), "b": np.int32([0])})


SIZES = [0, 1e-40, 1e-8, 0.3, 1, 2, 7, 17, 88.5, 89, 90, 6e5, 3e9, 1e20, np.finfo(single).max, np.inf]
EXTREMES = single([*SIZES, *(-size for size in SIZES), np.nan])


@both_ways
@np.errstate(all="ignore")
def test_remainders_are_exact_and_powers_have_their_special_cases(run):
    a, b = (grid.copy() for grid in np.meshgrid(EXTREMES, EXTREMES))
    rest, power = run([node("Mod", "a b", fmod=1), node("Pow", "a b", "z")], {"a": a, "b": b}, outputs="y z")
    assert_array_equal(rest, np.fmod(a, b))
    assert_allclose(power, np.power(a, b, dtype=float).astype(single), 2e-5, 1e-37)


@both_ways
@np.errstate(all="ignore")
def test_functions_over_all_of_float32(run):
    names = "Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Exp Log Sqrt"
    results = run([node(name, "x", name) for name in names.split()], {"x": EXTREMES}, outputs=names)
    for name, result in zip(names.split(), results, strict=True):
        exact = getattr(np, name.replace("A", "arc").lower())(EXTREMES.astype(float))
        assert_allclose(result, exact.astype(single), 1e-5, 1e-37, err_msg=name)


EMPTY = {
    "Slice": [node("Slice", "x zero zero one")],
    "Gather": [node("Gather", "x none", axis=1)],
    "Add": [node("Slice", "x zero zero one", "e"), node("Add", "e e")],
    "MatMul": [node("Slice", "x zero zero one", "e"), node("Transpose", "e", "t"), node("MatMul", "t x")],
    "MatMul of no depth": [node("Slice", "x zero zero one", "e"), node("Transpose", "e", "t"), node("MatMul", "e t")],
    "ReduceSum": [node("Slice", "x zero zero one", "e"), node("ReduceSum", "e zero")],
    "Tile": [node("Tile", "x counts")],
    "an empty input": [node("Relu", "nothing")],
}


@pytest.mark.parametrize("name", EMPTY)
def test_an_empty_output_has_its_shape(name):
    inputs = {"x": np.ones((2, 3), single), "nothing": np.ones((4, 0, 5), single)}
    constants = {"zero": long([0]), "one": long([1]), "none": long([]), "counts": long([2, 0])}
    assert_array_equal(on_device(EMPTY[name], inputs, constants), on_host(EMPTY[name], inputs, constants), strict=True)
