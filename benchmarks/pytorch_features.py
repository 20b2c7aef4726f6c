"""The figures of phases, overlapped transfers, codelets and torch.compile, all on mk2.

Name any of "phases", "overlap", "codelet" and "compile" to run only those.
"""

import copy
import functools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import ipusim.torch as poptorch


def on_mk2() -> poptorch.Options:
    return poptorch.Options().useMachine("mk2")


class Around(nn.Module):
    """A function of a module and of the model's arguments."""

    def __init__(self, function: Callable[..., Any], inner: Any) -> None:
        super().__init__()
        self.function, self.inner = function, inner

    def forward(self, *args: Tensor) -> Any:
        return self.function(self.inner, *args)


def phases(count: int = 56, width: int = 2048) -> None:
    def loss_of(layers: nn.ModuleList, x: Tensor, target: Tensor) -> Tensor:
        for number, layer in enumerate(layers):
            with poptorch.Block(str(number // 4)):
                x = x + 0.1 * layer(x).tanh()
        return nn.functional.mse_loss(x, target)

    model = Around(loss_of, nn.ModuleList(nn.Linear(width, width) for _ in range(count)))
    first, twin, batch = copy.deepcopy(model), copy.deepcopy(model), torch.randn(2, 64, width)
    optimizers = [torch.optim.Adam(one.parameters(), lr=1e-4, eps=1e-6) for one in (model, twin)]
    strategy = poptorch.SerialPhasedExecution(*map(str, range(count // 4)))
    options = on_mk2().setExecutionStrategy(strategy.setTensorsLiveness(poptorch.Liveness.OffChipAfterFwd))
    executor = poptorch.trainingModel(model, options, optimizers[0])
    executor.compile(*batch)
    started = time.perf_counter()
    for _ in range(2):
        executor(*batch)
    seconds = (time.perf_counter() - started) / 2
    for _ in range(2):
        optimizers[1].zero_grad()
        twin(*batch).backward()
        optimizers[1].step()
    found, expected, before = (nn.utils.parameters_to_vector(one.parameters()).detach() for one in (model, twin, first))
    counters = executor.getPerfCounters()
    print(
        f"phases: {3 * found.nbytes / 2**20:,.0f} MiB of weights and state, compiled in {executor.compilationTime()}; "
        f"a step takes {seconds:.0f} s and {counters['total']:,} cycles, of which transfers {counters['host']:,}; "
        f"error {(found - expected).norm() / (expected - before).norm():.1e} of the weights' change"
    )


def overlap() -> None:
    def marked(mode: poptorch.OverlapMode | None, layers: nn.Module, x: Tensor) -> Any:
        if mode is None:
            return layers(x)
        return poptorch.set_overlap_for_output(layers(poptorch.set_overlap_for_input(x, mode)), mode)

    layers = nn.Sequential(*(one for _ in range(24) for one in (nn.Linear(512, 512), nn.ReLU())))
    for mode in (None, *poptorch.OverlapMode):
        options = on_mk2().deviceIterations(8)
        options.TensorLocations.numIOTiles(32 if mode else 0)
        executor = poptorch.inferenceModel(Around(functools.partial(marked, mode), layers), options)
        executor(torch.randn(8 * 64, 512))
        print(f"overlap: {'not marked' if mode is None else mode.name}: {executor.cycleCount():,} cycles")


def codelet() -> None:
    file = Path(__file__).parents[1] / "examples/codelets/rms_norm.cpp"

    def own(weight: Tensor, x: Tensor) -> Tensor:
        return poptorch.custom_op([x, weight], "RmsNorm", file, 1, [x], {"epsilon": 1e-6}, parts=min(len(x), 1472))[0]

    def built_in(weight: Tensor, x: Tensor) -> Tensor:
        return nn.functional.rms_norm(x, weight.shape, weight, 1e-6)

    for rows, width in ((8832, 1024), (1472, 1024), (128, 768)):
        weight, x, cycles = nn.Parameter(torch.randn(width)), torch.randn(rows, width), []
        for function in (own, built_in):
            executor = poptorch.inferenceModel(Around(function, weight), on_mk2())
            torch.testing.assert_close(executor(x), built_in(weight.detach(), x))
            cycles.append(executor.cycleCount() - executor.getPerfCounters()["host"])
        print(f"codelet: {rows} x {width}: {cycles[0]:,} cycles, and built in {cycles[1]:,}")


def compiled() -> None:
    cases = (
        ("google/vit-base-patch16-224", transformers.AutoModelForImageClassification, torch.randn(1, 3, 224, 224)),
        ("distilbert/distilgpt2", transformers.AutoModelForCausalLM, torch.randint(50_000, (1, 32))),
    )
    for name, loader, x in cases:
        model = loader.from_pretrained(name).eval()
        middle = [one for one in model.modules() if isinstance(one, nn.ModuleList)][0][3]
        for variant in ("whole", "with a break in a layer"):
            torch.compiler.reset()
            with torch.no_grad(), poptorch.CompiledRuns() as runs:
                found = torch.compile(model, backend="ipusim", options={"options": on_mk2()})(x).logits
                expected = model(x).logits
            error = (found - expected).abs().max() / expected.abs().max()
            print(f"compile: {name}, {variant}: {len(runs.runs)} runs, {runs.cycleCount():,} cycles, error {error:.1e}")
            middle.register_forward_pre_hook(lambda *_: torch._dynamo.graph_break())


PARTS: dict[str, Callable[[], None]] = {"phases": phases, "overlap": overlap, "codelet": codelet, "compile": compiled}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        torch.manual_seed(0)
        PARTS[part]()
