"""Layers in float16: their accuracy against float64, and the operations that the two front ends make of them."""

import re
import subprocess
import warnings
from collections.abc import Callable
from math import inf, nan
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from onnx_models import node, on_device
from torch import Tensor, nn
from torch.nn import functional as F

import ipusim.torch as poptorch
from ipusim import _core

EVERY_HALF = torch.arange(-(2**15), 2**15, dtype=torch.int32).short().view(torch.float16)


class Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *tensors: Tensor) -> Any:
        return self.function(*tensors)


def executor_of(model: nn.Module, partials: torch.dtype = torch.float, iterations: int = 1) -> Any:
    options = poptorch.Options().deviceIterations(iterations)
    options.Precision.setPartialsType(partials)
    return poptorch.inferenceModel(model, options)


def assert_near(found: Tensor, exact: Tensor, absolute: float = 1e-4) -> None:
    assert found.dtype == torch.float16
    torch.testing.assert_close(found.double(), exact.half().double(), rtol=2e-3, atol=absolute, equal_nan=True)


def exact_gelu(x: Tensor) -> Tensor:
    return x * torch.special.erfc(-x / 2**0.5) / 2


def test_activations_of_every_half() -> None:
    def activations(x: Tensor) -> list[Tensor]:
        return [F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), x.sigmoid(), x.relu()]

    x = EVERY_HALF.double()
    by_tanh = x * (1 + torch.tanh((2 / torch.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
    definitions = [exact_gelu(x), by_tanh, x / (1 + (-x).exp()), 1 / (1 + (-x).exp()), x.relu()]
    for found, exact in zip(executor_of(Function(activations))(EVERY_HALF), definitions, strict=True):
        assert_near(found, exact)


@pytest.mark.parametrize("factors", [("x s", "p half"), ("x half", "p s"), ("half s", "x p")])
def test_written_out_gelu_of_every_half(factors: tuple[str, str]) -> None:
    """Taken step by step in float16, 1 + erf cancels, and twice a large x overflows."""
    nodes = [node("Div", "x root", "q"), node("Erf", "q", "e"), node("Add", "e one", "s")]
    nodes += [node("Mul", factors[0], "p"), node("Mul", factors[1])]
    numbers = {"root": np.float16(2**0.5), "one": np.float16(1), "half": np.float16(0.5)}
    assert_near(torch.from_numpy(on_device(nodes, {"x": EVERY_HALF.numpy()}, numbers)), exact_gelu(EVERY_HALF.double()))


def test_what_only_resembles_gelu_is_computed_as_written() -> None:
    x = torch.linspace(0, 3, 50).half()
    nodes = [node("Div", "x root", "q"), node("Erf", "q", "e"), node("Add", "e one", "s")]
    nodes += [node("Mul", "x s", "p"), node("Mul", "p half")]
    numbers = {"root": np.float16(1.5), "one": np.float16(1), "half": np.float16(0.5)}
    found = torch.from_numpy(on_device(nodes, {"x": x.numpy()}, numbers))
    assert_near(found, x.double() * (1 + torch.erf(x.double() / 1.5)) / 2)


def test_softmax() -> None:
    x = (torch.randn(8, 3000) * torch.tensor([0.01, 1, 3, 10, 1000, 1, 1, 1])[:, None]).half()
    x[1, 5:], x[2, 100:], x[5], x[6, 3], x[7, 3] = -65504, -inf, -inf, inf, nan
    for found in executor_of(Function(lambda x: [x.softmax(1), x.softmax(1, dtype=torch.float).half()]))(x):
        assert_near(found, x.double().softmax(1))


def awkward_rows() -> Tensor:
    """Small, large, far from zero, constant, at both ends of the range, and not finite."""
    x = torch.randn(9, 768) * torch.tensor([1, 1e-3, 4000, 1, 0, 0, 1, 1, 1])[:, None]
    x[3], x[4], x[5], x[5, 0], x[6, 7], x[7, 3], x[8, 3] = x[3] + 1000, 3.3, -65504, 65504, 5000, inf, nan
    return x.half()


def test_layer_and_rms_norms() -> None:
    def norms(x: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        return [F.layer_norm(x, [768], weight, bias, 1e-12), F.rms_norm(x, [768], weight, 1e-6)]

    tensors = awkward_rows(), torch.rand(768).half(), (torch.randn(768) / 4).half()
    exact = norms(*(x.double() for x in tensors))
    for found, expected in zip(executor_of(Function(norms))(*tensors), exact, strict=True):
        assert_near(found, expected, 1e-3)


def test_written_out_layer_norm_does_not_overflow() -> None:
    nodes = [node("ReduceMean", "x axes", "m"), node("Sub", "x m", "d"), node("Pow", "d two", "s")]
    nodes += [node("ReduceMean", "s axes", "v"), node("Add", "v eps", "w"), node("Sqrt", "w", "r"), node("Div", "d r")]
    numbers = {"axes": np.array([-1]), "two": np.float16(2), "eps": np.float16(2**-14)}
    x = awkward_rows()
    found = torch.from_numpy(on_device(nodes, {"x": x.numpy()}, numbers))
    assert_near(found, F.layer_norm(x.double(), [768], eps=2**-14))


@pytest.mark.parametrize("partials", [torch.float, torch.half])
def test_attention(partials: torch.dtype) -> None:
    def attentions(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor, added: Tensor) -> list[Tensor]:
        settings: list[dict[str, Any]] = [{}, {"is_causal": True}, {"attn_mask": allowed}, {"attn_mask": added}]
        return [F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **one) for one in settings]

    allowed = torch.rand(2, 1, 9, 12) < 0.7
    allowed[1, 0, 4] = False
    q, k, v, added = (torch.randn(shape).half() for shape in [(2, 4, 9, 16), (2, 2, 12, 16), (2, 2, 12, 16), (9, 12)])
    exact = attentions(q.double(), k.double(), v.double(), allowed, added.double())
    for found, expected in zip(
        executor_of(Function(attentions), partials)(q, k, v, allowed, added), exact, strict=True
    ):
        assert_near(found, expected, 3e-3)


def test_an_inference_model_takes_gradients_through_attention() -> None:
    def gradients(*tensors: Tensor) -> Any:
        with torch.enable_grad():
            q, k, v = (x.detach().requires_grad_() for x in tensors)
            y = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
            return torch.autograd.grad((y * y).sum(), [q, k, v])

    tensors = torch.randn(1, 4, 5, 8), torch.randn(1, 2, 6, 8), torch.randn(1, 2, 6, 8)
    torch.testing.assert_close(executor_of(Function(gradients))(*tensors), gradients(*tensors), rtol=1e-4, atol=1e-4)


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *[nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(inplace=True)],
            *[nn.Conv2d(8, 8, 1, bias=False), nn.BatchNorm2d(8)],
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x)
        y += x
        return y.relu_()


class Encoder(nn.Module):
    def __init__(self, fused: bool) -> None:
        super().__init__()
        self.q, self.k, self.v, self.out, self.up, self.down = (nn.Linear(16, 16) for _ in range(6))
        self.norm, self.fused = nn.LayerNorm(16), fused

    def forward(self, x: Tensor, mask: Tensor) -> Any:
        q, k, v = (layer(x).view(2, 6, 2, 8).transpose(1, 2) for layer in (self.q, self.k, self.v))
        if self.fused:
            y = F.scaled_dot_product_attention(q, k, v, mask)
        else:
            y = (q @ k.transpose(2, 3) * 8**-0.5 + mask).softmax(-1, dtype=torch.float).half() @ v
        x = self.norm(self.out(y.transpose(1, 2).reshape(2, 6, 16)) + x)
        return self.down(F.gelu(self.up(x))) + x


def randomised(model: nn.Module) -> nn.Module:
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.dim() == 1:
                tensor.uniform_(0.5, 1.5)
    return model.eval().half()


@pytest.mark.parametrize("partials", [torch.float, torch.half])
def test_replacing_a_batch_norms_weights_and_statistics(partials: torch.dtype) -> None:
    model, x = randomised(Residual()), torch.randn(4, 8, 5, 5).half()
    executor = executor_of(model, partials, iterations=2)
    for _ in range(2):
        exact = Residual().eval().double()
        exact.load_state_dict(model.state_dict())
        assert_near(executor(x), exact(x.double()), 5e-3)
        randomised(model)
        executor.copyWeightsToDevice()


def large_steps(listing: str) -> list[str]:
    """The nodes that compute from or for more than a row of statistics, without their numbers."""
    found = re.findall(r"= (contraction|elementwise\[.*?\]|reduce\[.*?\])\(.*?\): (\w+) ([\dx]+)", listing)
    return [
        f"{op} {dtype} {shape}"
        for op, dtype, shape in found
        if op.startswith("reduce") or np.prod([int(extent) for extent in shape.split("x")]) > 24
    ]


def steps_from_pytorch(model: nn.Module, inputs: list[Tensor], monkeypatch: pytest.MonkeyPatch) -> list[str]:
    listings: dict[str, str] = {}
    options = _core.CompileOptions()
    options.observer = listings.__setitem__
    monkeypatch.setattr(_core, "CompileOptions", lambda: options)
    executor_of(model, torch.half).compile(*inputs)
    return large_steps(listings["fuse_elementwise"])


def steps_from_onnx(model: nn.Module, inputs: list[Tensor], folder: Path) -> list[str]:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, tuple(inputs), folder / "m.onnx", opset_version=17, dynamo=False)
    words = ["compile", str(folder / "m.onnx"), "--config=small", "--partials=f16", "--print=fuse_elementwise"]
    command = [str(_core.program_folder() / "ipusim"), *words, "-o", str(folder / "m.ipux")]
    return large_steps(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)


def test_one_step_completes_each_convolution(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    model, inputs = randomised(Residual()), [torch.randn(2, 8, 5, 5).half()]
    for steps, first in (
        (steps_from_onnx(model, inputs, tmp_path), "add"),
        (
            steps_from_pytorch(model, inputs, monkeypatch),
            "fma",
        ),
    ):
        ops = ["contraction", f"elementwise[{first} max]", "contraction", f"elementwise[{first} add max]"]
        assert steps == [f"{op} float16 1x2x5x5x8" for op in ops]


@pytest.mark.parametrize("fused", [False, True])
def test_both_front_ends_give_an_encoder_the_same_steps(
    fused: bool, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    model, inputs = randomised(Encoder(fused)), [torch.randn(2, 6, 16).half(), torch.randn(2, 1, 1, 6).half()]
    steps = steps_from_pytorch(model, inputs, monkeypatch)
    assert steps == steps_from_onnx(model, inputs, tmp_path)
    assert steps[:4] == [
        "contraction float16 1x1x12x48",
        "elementwise[add] float16 1x1x12x48",
        "contraction float16 4x1x6x6",
        "elementwise[fma] float16 4x1x6x6",
    ]
    assert all(" float16 " in step for step in steps if not step.startswith("reduce"))
    assert sum(step.startswith("elementwise") for step in steps) == 8
