"""What the host needs to know to call one entry point of a compiled model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch

from ipusim.ir.arrays import Absent, Array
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

    def joined(self, items: Array, iterations: int, per_iteration: int = 1) -> torch.Tensor:
        """`items` is [transfers, replicas, shape...]."""
        if 0 in items.shape[2:]:
            # A value without elements is never transferred.
            transfers = iterations * per_iteration if self.mode in (OutputMode.All, OutputMode.EveryN) else 1
            items = np.empty((transfers, *items.shape[1:]), items.dtype)
        if self.mode == OutputMode.EveryN:
            kept = items.reshape(iterations, len(items) // iterations, *items.shape[1:])[self.period - 1 :: self.period]
            items = kept.reshape(kept.shape[0] * kept.shape[1], *items.shape[1:])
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
        values = {key: value for key, value in asdict(plain).items() if key not in optional or value != optional[key]}
        return values | {"arguments": self.arguments.as_json(), "result": self.result.as_json()}

    @staticmethod
    def from_json(values: Mapping[str, Any]) -> Interface:
        parts = {
            "arguments": Form.from_json(values["arguments"]),
            "result": Form.from_json(values["result"]),
            "outputs": [Output(**output) for output in values["outputs"]],
            "anchors": {name: Output(**output) for name, output in values["anchors"].items()},
            "updates": values["updates"] and Updates.from_json(values["updates"]),
        }
        return Interface(**{**values, **parts})
