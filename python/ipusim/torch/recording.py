"""What is known about a model beyond its operations, while it is traced."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

from ipusim.torch.module_paths import ModulePaths

if TYPE_CHECKING:
    from ipusim.torch.trace.tracer import Tracer


@dataclass
class Recording:
    training: bool
    #: What the execution strategy says, by block.
    block_chips: Mapping[str, int]
    modules: ModulePaths
    chip: int = 0
    blocks_seen: dict[str, int] = field(default_factory=dict)
    scopes: list[str] = field(default_factory=list)
    losses: list[torch.Tensor] = field(default_factory=list)
    #: By a tensor's id: the user's file and line that last assigned it to a module, or assigned to its `data`.
    assignments: dict[int, tuple[str, int]] = field(default_factory=dict)
    #: For each side of each `cond` in training: its place, and the nodes that autograd has made for it.
    sides: list[tuple[str, set[Any]]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def restart(self) -> None:
        self.sides, self.warnings = [], []
        self.chip, self.blocks_seen, self.scopes, self.losses = 0, {}, [], []


#: Set while this thread traces a model.
current: ContextVar[Tracer | None] = ContextVar("tracer", default=None)
