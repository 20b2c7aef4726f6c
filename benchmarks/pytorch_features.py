"""The figures of phases, overlapped transfers, codelets and torch.compile, all on mk2.

Name any of "phases", "overlap", "codelet" and "compile" to run only those.
"""

import copy
import functools
import sys
from collections.abc import Callable, Sequence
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


def train_in_phases(name: str, model: nn.Module, blocks: Sequence[nn.Module], batch: dict[str, Tensor]) -> None:
    """Two steps of Adam, with a phase for each block. The model's result has a `loss`."""
    for number, block in enumerate(blocks):
        poptorch.BeginBlock(block, str(number))
    first, twin = nn.utils.parameters_to_vector(model.parameters()).detach(), copy.deepcopy(model)
    optimizers = [torch.optim.Adam(one.parameters(), lr=1e-5, eps=1e-6) for one in (model, twin)]
    strategy = poptorch.SerialPhasedExecution(*map(str, range(len(blocks))))
    options = on_mk2().setExecutionStrategy(strategy.setTensorsLiveness(poptorch.Liveness.OffChipAfterFwd))
    executor = poptorch.trainingModel(model, options, optimizers[0])
    for _ in range(2):
        executor(**batch)
        optimizers[1].zero_grad()
        twin(**batch)["loss"].backward()
        optimizers[1].step()
    found, expected = (nn.utils.parameters_to_vector(one.parameters()).detach() for one in (model, twin))
    counters = executor.getPerfCounters()
    print(
        f"phases: {name}: {3 * found.nbytes / 2**20:,.0f} MiB of weights and state, compiled in "
        f"{executor.compilationTime()}; {counters['total']:,} cycles a step, of which transfers {counters['host']:,}; "
        f"error {(found - expected).norm() / (expected - first).norm():.1e} of the weights' change"
    )
    executor.destroy()


class Dense(nn.Module):
    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(count))

    def forward(self, x: Tensor, target: Tensor) -> dict[str, Tensor]:
        for layer in self.layers:
            x = x + 0.1 * layer(x).tanh()
        return {"loss": nn.functional.mse_loss(x, target)}


def phases() -> None:
    name = "google-bert/bert-base-uncased"
    bert = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
    batch = {"input_ids": torch.randint(30_000, (2, 128)), "labels": torch.tensor([0, 1])}
    train_in_phases(name, bert, [bert.bert.embeddings, *bert.bert.encoder.layer], batch)
    dense, batch = Dense(57, 2048), {name: torch.randn(64, 2048) for name in ("x", "target")}
    train_in_phases("57 dense layers", dense, list(dense.layers), batch)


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
    settings: dict[str, Any] = {"options": on_mk2()}
    for name, loader, x in cases:
        model = loader.from_pretrained(name).eval()
        middle = next(one for one in model.modules() if isinstance(one, nn.ModuleList))[3]
        for variant in ("whole", "with a break in a layer"):
            torch.compiler.reset()
            with torch.no_grad(), poptorch.CompiledRuns() as runs:
                found = torch.compile(model, backend="ipusim", options=settings)(x).logits
                expected = model(x).logits
            error = (found - expected).abs().max() / expected.abs().max()
            print(f"compile: {name}, {variant}: {len(runs.runs)} runs, {runs.cycleCount():,} cycles, error {error:.1e}")
            middle.register_forward_pre_hook(lambda *_: torch._dynamo.graph_break())


PARTS: dict[str, Callable[[], None]] = {"phases": phases, "overlap": overlap, "codelet": codelet, "compile": compiled}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        torch.manual_seed(0)
        PARTS[part]()
