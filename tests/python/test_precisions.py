"""`--precision bf16`, `fp8`, `int8` and `int4`, and `quantizeWeights`, against the manual's rules in NumPy."""

import copy
import pickle

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16, float8_e4m3fn
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import Refused, command, model_of, node, on_device, on_host

import ipusim.torch as poptorch

RATES = [f"--set=matrix.macs_{name}=64" for name in ("bf16", "fp8", "int8", "int4")]
with_and_without_rates = pytest.mark.parametrize("rates", [[], RATES], ids=["converted", "native"])


def normal(*shape, scale=1):
    return (scale * np.random.default_rng(sum(shape)).normal(size=shape)).astype(np.float32)


def rounded_to_integers(weights, axis, precision):
    """`axis` is that of the input channels. With int8, every axis but the first of a kernel shares the scale too."""
    if precision == "int8":
        scale = np.abs(weights).max(axis if weights.ndim == 2 else (1, 2, 3), keepdims=True) / np.float32(127)
        return np.rint(weights / scale) * scale
    groups = []
    for group in np.split(weights, range(32, weights.shape[axis], 32), axis):
        scale = np.abs(group).max(axis, keepdims=True) / np.float32(7)
        groups.append(np.rint(group / scale) * scale.astype(np.float16))
    return np.concatenate(groups, axis)


def rounded_to_fp8(values, room):
    scale = 2 ** np.ceil(np.log2(room * np.abs(values).max() / 448))
    return (values / scale).astype(float8_e4m3fn).astype(np.float32) * np.float32(scale)


LAYERS = {
    "MatMul": (node("MatMul", "x w"), (5, 75), (75, 9), 0),
    "Gemm": (node("Gemm", "x w", transB=1), (5, 75), (9, 75), 1),
    "Conv": (node("Conv", "x w", pads=[1, 1, 1, 1]), (2, 40, 5, 5), (6, 40, 3, 3), 1),
}


@with_and_without_rates
@pytest.mark.parametrize("precision", ["int8", "int4"])
@pytest.mark.parametrize("layer", LAYERS)
def test_integer_weights_are_symmetric_by_channel_or_group(layer, precision, rates):
    one, x, w, axis = LAYERS[layer]
    inputs, weights = {"x": normal(*x)}, normal(*w) * normal(*w[:-1], 1)
    found = on_device([one], inputs, {"w": weights}, options=[f"--precision={precision}", *rates])
    assert_allclose(found, on_host([one], inputs, {"w": rounded_to_integers(weights, axis, precision)}), atol=2e-4)


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_a_tied_table_has_one_set_of_codes(precision):
    nodes = [node("Gather", "w i", "e"), node("Transpose", "w", "t"), node("MatMul", "e t")]
    inputs, table = {"i": np.array([3, 49, -2])}, normal(50, 64)
    found = on_device(nodes, inputs, {"w": table}, options=[f"--precision={precision}"])
    assert_allclose(found, on_host(nodes, inputs, {"w": rounded_to_integers(table, 1, precision)}), atol=2e-4)


@with_and_without_rates
@pytest.mark.parametrize("layer", LAYERS)
def test_fp8_takes_its_scales_from_the_weights_and_the_inputs(layer, rates):
    one, x, w, _ = LAYERS[layer]
    x, w = normal(*x, scale=3000).astype(np.float16).astype(np.float32), normal(*w, scale=1e-4)
    found = on_device([one], {"x": x}, {"w": w}, options=["--precision=fp8", *rates])
    expected = on_host([one], {"x": rounded_to_fp8(x, 2)}, {"w": rounded_to_fp8(w, 1)})
    assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@with_and_without_rates
def test_bfloat16_keeps_the_range_of_float32(rates):
    nodes, x, w = [node("MatMul", "x w")], normal(5, 75, scale=1e20), normal(75, 9, scale=1e6)
    found = on_device(nodes, {"x": x}, {"w": w}, options=["--precision=bf16", *rates])
    assert_array_equal(found, found.astype(bfloat16).astype(np.float32))
    expected = x.astype(bfloat16).astype(np.float64) @ w.astype(bfloat16).astype(np.float64)
    assert_allclose(found, expected, rtol=2**-8, atol=1e-5 * np.abs(expected).max())


def test_what_cannot_be_quantised_is_named(tmp_path):
    nodes, x, w = [node("MatMul", "x w")], normal(5, 8), normal(8, 4)
    with pytest.raises(Refused, match="input 'x' has no value"):
        command("compile", model_of(nodes, {"x": x}, {"w": w}), tmp_path, "--precision=fp8", "-o", tmp_path / "m.ipux")
    with pytest.raises(Refused, match="infinite or NaN in float16"):
        on_device(nodes, {"x": x * 1e6}, {"w": w}, options=["--precision=fp8"])
    w[1, 2] = np.nan
    for precision in ("fp8", "int8", "int4"):
        with pytest.raises(Refused, match="weight 'w': element 6 is nan"):
            on_device(nodes, {"x": x}, {"w": w}, options=[f"--precision={precision}"])


def test_weights_are_stored_in_their_format(tmp_path):
    model, sizes = model_of([node("MatMul", "x w")], {"x": normal(1, 1024)}, {"w": normal(1024, 1024)}), {}
    for precision in ("f32", "bf16", "fp8", "int8", "int4"):
        options = "--config=small", "--random-inputs", f"--precision={precision}", "-o", tmp_path / "m.ipux"
        command("compile", model, tmp_path, *options)
        sizes[precision] = (tmp_path / "m.ipux").stat().st_size
    for precision, bits in {"bf16": 16, "fp8": 8, "int8": 8, "int4": 4.5}.items():
        assert sizes["f32"] - sizes[precision] == pytest.approx((32 - bits) * 2**17, rel=0.03)


class Mixed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = torch.nn.Embedding(50, 40), torch.nn.Linear(40, 50)
        self.head.weight = self.table.weight
        self.attention = torch.nn.MultiheadAttention(40, 2, batch_first=True)
        self.filter = torch.nn.Conv1d(40, 40, 3, padding=1, groups=2)

    def forward(self, tokens):
        x = self.filter(self.table(tokens).mT).mT
        return self.head(self.attention(x, x, x, need_weights=False)[0])


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_quantised_pytorch_weights_follow_the_same_rule_on_the_host_and_the_device(precision):
    model, tokens = Mixed().eval(), torch.randint(50, (2, 6))
    before = copy.deepcopy(model.state_dict())
    small = poptorch.quantizeWeights(model, precision)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert small.head.weight_codes is small.table.weight_codes
    assert_allclose(small.head.weight, rounded_to_integers(before["head.weight"].numpy(), 1, precision), rtol=1e-6)
    torch.testing.assert_close(poptorch.inferenceModel(small)(tokens), small(tokens), atol=1e-4, rtol=1e-4)
    small = pickle.loads(pickle.dumps(small)).half()
    torch.testing.assert_close(poptorch.inferenceModel(small)(tokens), small(tokens), atol=2e-2, rtol=2e-2)


def test_a_bfloat16_model_runs_and_trains():
    model, x = Mixed().eval().bfloat16(), torch.randint(50, (2, 6))
    exact = copy.deepcopy(model).float()(x)
    found = poptorch.inferenceModel(model)(x)
    assert found.dtype == torch.bfloat16
    assert (found - exact).abs().max() <= 2 * (model(x) - exact).abs().max()

    class Loss(torch.nn.Sequential):
        def forward(self, x):
            return torch.nn.functional.cross_entropy(self[0](x).flatten(0, 1), x.flatten())

    run = poptorch.trainingModel(Loss(model), optimizer=torch.optim.AdamW(model.parameters(), 0.01))
    losses = [float(run(x)) for _ in range(10)]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_a_scaled_product_of_fp8(dtype):
    class Product(torch.nn.Module):
        def forward(self, a, b, scale):
            return torch._scaled_mm(a.to(dtype), b.T, scale, scale, out_dtype=torch.float32)

    a, b, scale = torch.randn(16, 48) * 50, (torch.randn(32, 48) * 50).to(torch.float8_e4m3fn), torch.tensor(0.3)
    expected = a.to(dtype).double() @ b.double().T * 0.09
    for settings in ({}, {"matrix.macs_fp8": 128}):
        run = poptorch.inferenceModel(Product(), poptorch.Options().useMachine("small", settings))
        torch.testing.assert_close(run(a, b, scale).double(), expected, rtol=1e-5, atol=1e-2)
