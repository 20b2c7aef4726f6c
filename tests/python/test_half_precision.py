"""`--precision f16` and `--partials` on the patterns that exported models have."""

from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import Refused, node, on_device, on_host

FLOAT = onnx.TensorProto.FLOAT
LOWEST = np.finfo(np.float32).min
HALF = ["--precision=f16"]


def normal(*shape: int, scale: float = 1) -> Any:
    """Its values are exact in float16."""
    return (scale * np.random.default_rng(sum(shape)).normal(size=shape)).astype(np.float16).astype(np.float32)


def check(nodes: Any, inputs: Any, constants: Any, tolerance: float = 4e-3) -> Any:
    found, expected = on_device(nodes, inputs, constants, options=HALF), on_host(nodes, inputs, constants)
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max(), equal_nan=False)
    return found


def test_arithmetic_is_float16_also_after_a_cast_to_float() -> None:
    nodes = [node("MatMul", "x w", "p"), node("Cast", "p", "c", to=FLOAT), node("Mul", "c third")]
    found = check(nodes, {"x": normal(5, 40)}, {"w": normal(40, 7) / 3, "third": np.float32(1 / 3)})
    np.testing.assert_array_equal(found, found.astype(np.float16))


KEPT = np.array([[1, 1, 0, 1, 0, 0], [0] * 6])[:, None, :]
ADDED = np.where(KEPT, 0, LOWEST).astype(np.float32)
INVERTED = [node("Sub", "one f", "i"), node("Mul", "i lowest", "mask"), node("Add", "x mask", "s")]
MASKS = {
    "from integers": ([node("Cast", "m", "f", to=FLOAT), *INVERTED], {"m": KEPT}, {}),
    "from floats": (INVERTED, {"f": KEPT.astype(np.float32)}, {}),
    "from constants": (INVERTED, {}, {"f": KEPT.astype(np.float32)}),
    "selected": ([node("Where", "m x lowest", "s")], {"m": KEPT > 0}, {}),
    "a weight": ([node("Add", "x mask", "s")], {}, {"mask": ADDED}),
    "an input": ([node("Add", "x mask", "s")], {"mask": ADDED}, {}),
    "an expanded input": (
        [node("Shape", "x", "n"), node("Expand", "mask n", "e"), node("Add", "x e", "s")],
        {"mask": ADDED},
        {},
    ),
}


@pytest.mark.parametrize("form", MASKS)
def test_a_mask_saturates_and_leaves_room_for_the_scores(form: str) -> None:
    nodes, inputs, constants = MASKS[form]
    inputs = inputs | {"x": normal(2, 3, 6) / 2 - 64}
    constants = constants | {"one": np.float32(1), "lowest": LOWEST}
    scores, _ = on_device([*nodes, node("Softmax", "s")], inputs, constants, "s y", HALF)
    assert np.isfinite(scores).all()
    check([*nodes, node("Softmax", "s")], inputs, constants, 4e-2)


def test_infinities_and_bounds_keep_their_meaning() -> None:
    x = np.array([-60000, 1, 60000], np.float32)
    check([node("Clip", "x low high")], {"x": x}, {"low": LOWEST, "high": np.float32(1e5)}, 0)
    found = on_device([node("Where", "m x c")], {"m": x > 0, "x": x}, {"c": np.float32(-np.inf)}, options=HALF)
    assert found[0] == -np.inf


def test_shapes_and_positions_that_pass_through_floats_are_exact() -> None:
    length = [node("Shape", "x", "n"), node("Cast", "n", "f", to=FLOAT), node("Mul", "f share", "g")]
    cut = [node("Cast", "g", "end", to=onnx.TensorProto.INT64), node("Slice", "x zero end")]
    check(length + cut, {"x": normal(8198)}, {"share": np.float32(0.5), "zero": np.array([0])}, 0)
    check([node("Resize", "x - scales")], {"x": normal(3000)}, {"scales": np.array([1.0004], np.float32)}, 0)
    angles = [node("Cast", "p", "f", to=FLOAT), node("MatMul", "w f", "a"), node("Cos", "a", "c"), node("Mul", "c x")]
    check(angles, {"p": np.arange(4090, 4098)[None], "x": normal(3, 8)}, {"w": np.float32([[1], [0.3], [0.01]])})
    angles[1] = node("Einsum", "w f", "a", equation="i,j->ij")
    check(angles, {"p": np.arange(4090, 4098), "x": normal(3, 8)}, {"w": np.float32([1, 0.3, 0.01])})


def test_token_ids_that_arrive_as_floats_are_exact() -> None:
    ids = [node("Transpose", "x", "t"), node("Cast", "t", "i", to=onnx.TensorProto.INT32), node("Gather", "table i")]
    check(ids, {"x": np.float32([[2049, 7], [4099, 3001]])}, {"table": normal(4100, 2)}, 0)


def test_a_negative_sum_beyond_the_range_is_not_taken_for_a_mask() -> None:
    nodes = [node("ReduceSum", "x", "s"), node("Neg", "s", "n"), node("Add", "x n")]
    assert (on_device(nodes, {"x": np.full(300, 1000, np.float32)}, options=HALF) == -np.inf).all()


@pytest.mark.parametrize("square", [node("Pow", "d two", "s"), node("Mul", "d d", "s")], ids=["Pow", "Mul"])
@pytest.mark.parametrize(
    "last",
    [[node("Div", "d r")], [node("Reciprocal", "r", "i"), node("Mul", "d i")]],
    ids=["Div", "Reciprocal"],
)
def test_a_written_out_layer_norm_takes_large_and_constant_rows(square: Any, last: Any) -> None:
    x = normal(4, 64, scale=3000)
    x[0] = 0
    centred = [node("ReduceMean", "x axes", "m"), node("Sub", "x m", "d"), square]
    deviation = [node("ReduceMean", "s axes", "v"), node("Add", "v epsilon", "e"), node("Sqrt", "e", "r")]
    constants = {"axes": np.array([-1]), "two": np.float32(2), "epsilon": np.float32(1e-12)}
    check(centred + deviation + last, {"x": x}, constants)


def test_scales_and_sums_beyond_the_range_are_not_changed() -> None:
    check([node("Div", "x c")], {"x": normal(9, scale=1000)}, {"c": np.float32(1e6)})
    check([node("ReduceSum", "x", "s"), node("Div", "x s")], {"x": np.full(300, 1000, np.float32)}, {})


@pytest.mark.parametrize(
    "nodes",
    [[node("MatMul", "x w")], [node("Add", "x w")], [node("Neg", "w", "n"), node("MatMul", "x n")]],
    ids=["product", "bias", "computed"],
)
def test_a_weight_beyond_the_range_is_reported(nodes: Any) -> None:
    weight = normal(4, 4)
    weight[1, 2] = -1e5
    with pytest.raises(Refused, match=r"'[wn]': element 6 is -?100000, which does not fit in float16"):
        on_device(nodes, {"x": normal(4, 4)}, {"w": weight}, options=HALF)


def test_branches_and_loops_agree_on_the_type_of_what_they_give() -> None:
    def body(nodes: Any, inputs: str, outputs: str) -> Any:
        declared = ([helper.make_empty_tensor_value_info(x) for x in names.split()] for names in (inputs, outputs))
        return helper.make_graph(nodes, "body", *declared)

    computed, constant = body([node("Neg", "x", "a")], "", "a"), body([node("Neg", "w", "b")], "", "b")
    step = body([node("Identity", "c", "d"), node("Add", "v z", "u")], "i c v", "d u")
    nodes = [node("If", "flag", "z", then_branch=computed, else_branch=constant), node("Loop", "n yes w", body=step)]
    constants = {"w": normal(3), "yes": np.array(True), "n": np.array(20)}
    for flag in True, False:
        check(nodes, {"x": normal(3) + 1, "flag": np.array(flag)}, constants, 1e-2)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_float16_partial_sums_round_on_the_way(dtype: Any) -> None:
    x, w = normal(64, 256).astype(dtype), normal(256, 32).astype(dtype)
    exact = x.astype(np.float64) @ w.astype(np.float64)
    options = HALF if dtype == np.float32 else []
    single, half = (
        np.abs(on_device([node("MatMul", "x w")], {"x": x}, {"w": w}, options=[*options, partials]) - exact).mean()
        for partials in ("--partials=f32", "--partials=f16")
    )
    assert 1.2 * single < half < 10 * single


def test_an_overflow_and_partials_without_effect_are_warned_of(capsys: Any) -> None:
    def warnings(scale: float, *options: str) -> Any:
        x = normal(4, 4, scale=scale)
        on_device([node("MatMul", "x w")], {"x": x}, {"w": x}, options=options)
        return capsys.readouterr().err.strip()

    assert warnings(1, *HALF, "--partials=f16") == ""
    assert "of output 'y' are infinite or NaN" in warnings(1000, *HALF)
    assert "--partials f16 changes nothing" in warnings(1, "--partials=f16")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_precision_f32_says_that_it_does_not_widen_a_model(dtype: Any, capsys: Any) -> None:
    x = normal(4, 4).astype(dtype)
    on_device([node("MatMul", "x w")], {"x": x}, {"w": x}, options=["--precision=f32"])
    assert ("--precision f32 converts nothing" in capsys.readouterr().err) == (dtype == np.float16)


def test_an_unknown_precision_is_refused_with_the_known_ones() -> None:
    with pytest.raises(Refused, match="one of f32, f16, bf16, fp8, int8, int4, not 'fp4'"):
        on_device([node("Neg", "x")], {"x": normal(2)}, options=["--precision=fp4"])
