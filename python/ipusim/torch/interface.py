"""What the host needs to know to call one entry point of a compiled model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch

from ipusim.ir.arrays import Absent, Array
from ipusim.torch.distributions import Distribution
from ipusim.torch.enums import OutputMode
from ipusim.torch.structure import Form
from ipusim.torch.tensors import as_tensor
from ipusim.torch.updates import Updates

FORWARD = "forward"


@dataclass
class Output:
    stream: str
    mode: int
    period: int = 1
    #: Whether the device sends only what `EveryN` returns. In a file without this, it sends everything.
    selected: bool = False
    #: Whether it sends nothing, as the data is synthetic.
    withheld: bool = False

    def chosen(self, items: Array, iterations: int) -> Array:
        """Of an item for each micro-batch or iteration: those that `EveryN` returns."""
        kept = items.reshape(iterations, len(items) // iterations, *items.shape[1:])[self.period - 1 :: self.period]
        return kept.reshape(kept.shape[0] * kept.shape[1], *items.shape[1:])

    def joined(self, items: Array, iterations: int, per_iteration: int = 1) -> torch.Tensor:
        """`items` is [transfers, replicas, shape...]."""
        # A value without elements is never transferred.
        is_unsent = self.withheld or 0 in items.shape[2:]
        if is_unsent:
            transfers = iterations * per_iteration if self.mode in (OutputMode.All, OutputMode.EveryN) else 1
            items = np.zeros((transfers, *items.shape[1:]), items.dtype)
        if self.mode == OutputMode.EveryN and (is_unsent or not self.selected):
            items = self.chosen(items, iterations)
        count, shape = items.shape[0] * items.shape[1], items.shape[2:]
        whole = (count * shape[0], *shape[1:]) if shape else () if count == 1 else (count,)
        return as_tensor(
            items.reshape(whole) if isinstance(items, Absent) else np.asarray(items.reshape(whole), order="C")
        )


@dataclass
class Interface:
    #: The forward function's parameters that can be given by position.
    positional: list[str]
    arguments: Form
    result: Form
    inputs: list[str] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    anchors: dict[str, Output] = field(default_factory=dict)
    #: The streams that bring back the inputs that the model changes, by those inputs' streams.
    changed_inputs: dict[str, str] = field(default_factory=dict)
    #: Titles, by stream.
    prints: dict[str, str] = field(default_factory=dict)
    #: The weights and buffers that a call changes.
    changed_state: list[str] = field(default_factory=list)
    #: The names of the optimizer's state, by weight.
    optimizer_state: dict[str, list[str]] = field(default_factory=dict)
    tensor_names: list[str] = field(default_factory=list)
    updates: Updates | None = None
    #: The tensors that a call changes and that share memory with others. A file has this only if there are any.
    shared_memory: list[list[Any]] = field(default_factory=list)
    #: The `order` and the `strides` that the arguments must have, where these matter. Only a file has them, if any.
    required: dict[str, str] = field(default_factory=dict)
    #: The model's method that it runs. A file has this only if it is not the default.
    method: str = FORWARD
    #: The streams of the outfeeds, by the outfeeds' names. A file has this only if there are any.
    outfeeds: dict[str, str] = field(default_factory=dict)
    #: A file has the next four only if they are not empty. By stream: the other arguments of a print.
    print_formats: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: For each call of a CPU function: its `name`, its `inputs`' streams, and its `outputs`' types by their streams.
    host_calls: list[dict[str, Any]] = field(default_factory=list)
    #: Of weights and buffers, and of the optimizer's state by weight, where the replicas do not hold the host's value.
    distributions: dict[str, Distribution] = field(default_factory=dict)
    state_distributions: dict[str, Distribution] = field(default_factory=dict)

    @property
    def program(self) -> str:
        """The name of its program in the executable."""
        return "main" if self.method == FORWARD else self.method

    @property
    def prefix(self) -> str:
        """In the executable, the names of its streams start with this."""
        return "" if self.method == FORWARD else f"{self.method}/"

    def as_json(self) -> dict[str, Any]:
        plain = replace(self, arguments=Form(""), result=Form(""))
        optional = {"shared_memory": [], "required": {}, "method": FORWARD, "outfeeds": {}}
        optional |= {"print_formats": {}, "host_calls": [], "distributions": {}, "state_distributions": {}}
        values = {key: value for key, value in asdict(plain).items() if key not in optional or value != optional[key]}
        if self.updates and not self.updates.types:
            del values["updates"]["types"]
        for output in (*values["outputs"], *values["anchors"].values()):
            for flag in [flag for flag in ("selected", "withheld") if not output[flag]]:
                del output[flag]
        return values | {"arguments": self.arguments.as_json(), "result": self.result.as_json()}

    @staticmethod
    def from_json(values: Mapping[str, Any]) -> Interface:
        parts: dict[str, Any] = {
            "arguments": Form.from_json(values["arguments"]),
            "result": Form.from_json(values["result"]),
            "outputs": [Output(**output) for output in values["outputs"]],
            "anchors": {name: Output(**output) for name, output in values["anchors"].items()},
            "updates": values["updates"] and Updates.from_json(values["updates"]),
        }
        for key in ("distributions", "state_distributions"):
            parts[key] = {name: Distribution(**one) for name, one in values.get(key, {}).items()}
        return Interface(**{**values, **parts})
