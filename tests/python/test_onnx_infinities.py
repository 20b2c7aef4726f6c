"""An infinity or a NaN in an input of an ONNX operator reaches only the outputs that depend on it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx_models import node, on_device, on_host

single, long = np.float32, np.int64
RANDOM = np.random.default_rng(0)


def some(*shape):
    return RANDOM.uniform(0.25, 1, shape).astype(single)


IMAGE = (1, 2, 6, 6)
WINDOW = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1, 1, 1, 1]}
#: Points at the centres of pixels, between them, and outside the image.
GRID = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 13, dtype=single)] * 2), -1)[None]
HEADS = {"q": some(1, 1, 3, 2), "k": some(1, 1, 3, 2)}


def resize(mode, transform):
    resizing = node("Resize", "x - - s", mode=mode, coordinate_transformation_mode=transform)
    return resizing, IMAGE, {"s": long([1, 2, 12, 6])}


def grid_sample(mode, padding):
    return node("GridSample", "x g", mode=mode, padding_mode=padding, align_corners=1), (1, 1, 5, 5), {"g": GRID}


def recurrent(operator, gates):
    layer = node(operator, "x w r - n", hidden_size=2)
    return layer, (3, 2, 2), {"w": some(1, 2 * gates, 2), "r": some(1, 2 * gates, 2), "n": np.int32([3, 2])}


#: The node, the shape of `x`, whose last element is the one that is spoilt, and the other inputs.
CASES = {
    "AveragePool": (node("AveragePool", "x", **WINDOW), IMAGE, {}),
    "a long AveragePool": (node("AveragePool", "x", kernel_shape=[21]), (1, 1, 60), {}),
    "MaxPool": (node("MaxPool", "x", **WINDOW), IMAGE, {}),
    "LpPool": (node("LpPool", "x", kernel_shape=[2, 2]), IMAGE, {}),
    "MaxUnpool": (node("MaxUnpool", "x i", kernel_shape=[2], strides=[2]), (1, 1, 2), {"i": long([[[0, 3]]])}),
    "Col2Im": (node("Col2Im", "x s b"), (1, 4, 4), {"s": long([3, 3]), "b": long([2, 2])}),
    "Conv": (node("Conv", "x w", group=2, dilations=[2, 2], pads=[1] * 4), IMAGE, {"w": some(2, 1, 2, 2)}),
    "ConvTranspose": (node("ConvTranspose", "x w", strides=[2, 2]), IMAGE, {"w": some(2, 1, 3, 3)}),
    "ConvTranspose's weights": (node("ConvTranspose", "a x", strides=[2, 2]), (2, 1, 3, 3), {"a": some(*IMAGE)}),
    "DeformConv": (node("DeformConv", "x w o"), IMAGE, {"w": some(1, 2, 2, 2), "o": 0 * some(1, 8, 5, 5)}),
    "Gemm with a beta of 0": (node("Gemm", "a a x", beta=0.0), (2,), {"a": some(2, 2)}),
    "a diagonal": (node("Einsum", "x", equation="iij->ij"), (2, 2, 2), {}),
    "nearest Resize": resize("nearest", "asymmetric"),
    "linear Resize": resize("linear", "asymmetric"),
    "cubic Resize": resize("cubic", "half_pixel"),
    "nearest GridSample": grid_sample("nearest", "zeros"),
    "linear GridSample": grid_sample("linear", "border"),
    "cubic GridSample": grid_sample("cubic", "zeros"),
    "RoiAlign": (
        node("RoiAlign", "x r b", output_height=3, output_width=3),
        IMAGE,
        {"r": single([[3, 3, 9, 9]]), "b": long([0])},
    ),
    "constant Pad": (node("Pad", "x p"), (3, 3), {"p": long([1, 2, 2, 1])}),
    "reflecting Pad": (node("Pad", "x p", mode="reflect"), (3, 3), {"p": long([1, 2, 2, 1])}),
    "Pad's value": (node("Pad", "a p x"), (), {"a": some(3), "p": long([1, 2])}),
    "OneHot": (node("OneHot", "i n x"), (2,), {"i": long([0, 2]), "n": long(3)}),
    "Trilu": (node("Trilu", "x k"), (3, 3), {"k": long(1)}),
    "Where": (node("Where", "c x a"), (), {"c": np.array([True, False]), "a": some(2)}),
    "CumSum": (node("CumSum", "x a"), (2, 9), {"a": long(1)}),
    "exclusive CumSum": (node("CumSum", "x a", exclusive=1, reverse=1), (9,), {"a": long(0)}),
    "Gather": (node("Gather", "x i"), (500, 2), {"i": long([3, 499, 0, 498])}),
    "ScatterElements": (node("ScatterElements", "a i x", reduction="add"), (3,), {"a": some(5), "i": long([1, 1, 3])}),
    "ScatterND over it": (node("ScatterND", "x i u"), (5,), {"i": long([[4], [0]]), "u": some(2)}),
    "ReverseSequence": (node("ReverseSequence", "x n"), (3, 2), {"n": long([2, 3])}),
    "Softmax": (node("Softmax", "x"), (3, 3), {}),
    "LayerNormalization": (node("LayerNormalization", "x s"), (3, 3), {"s": some(3)}),
    "an ignored target": (node("SoftmaxCrossEntropyLoss", "x t", ignore_index=9), (3, 3), {"t": long([2, 1, 9])}),
    "masked values": (node("Attention", "q k x m"), (1, 1, 3, 2), HEADS | {"m": np.array([[True, True, False]] * 3)}),
    "the rest of a cache": (node("Attention", "q k x - - - n"), (1, 1, 3, 2), HEADS | {"n": long([2])}),
    "future keys": (node("Attention", "q x k", is_causal=1), (1, 1, 3, 2), HEADS),
}


def with_last(x, value):
    changed = x.copy()
    changed.flat[-1] = value
    return changed


@pytest.mark.parametrize("name", CASES)
def test_outputs_that_do_not_depend_on_it_keep_their_values(name):
    operator, shape, others = CASES[name]
    x = np.random.default_rng(1).uniform(0.25, 1, shape).astype(single)
    low, high = (on_host([operator], {"x": with_last(x, value)} | others) for value in (-2, 3))
    apart = np.isclose(low, high, 0, 1e-9)
    assert apart.any()
    for value in (np.inf, np.nan):
        y = on_device([operator], {"x": with_last(x, value)} | others)
        assert_allclose(y[apart], low[apart], 1e-4, 1e-5)
    assert np.isnan(y[~apart]).all()


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_layer_does_not_read_past_a_sequences_length(operator, gates):
    layer, shape, others = recurrent(operator, gates)
    x = some(*shape)
    expected = on_host([layer], {"x": x} | others)
    expected[2, :, 1] = 0
    assert_allclose(on_device([layer], {"x": with_last(x, np.nan)} | others), expected, 1e-4, 1e-5)
