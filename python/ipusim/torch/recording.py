"""What is known about a model beyond its operations, while it is traced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

from ipusim.torch.module_paths import ModulePaths

if TYPE_CHECKING:
    from ipusim.torch.trace.tracer import Tracer


@dataclass(frozen=True)
class Settings:
    """What the options say about tracing."""

    #: By block: its phase, and its chip if nothing else names one. There are none without phases.
    phases: Mapping[str, Sequence[int]] = field(default_factory=dict)
    #: How many sets of chips take the phases in turn.
    phase_sets: int = 1
    #: Whether a product of float16 and float32 is done in float16.
    downcasts: bool = False
    #: Parts of the paths of files whose lines no origin names.
    excluded_places: Sequence[str] = ()
    names_modules: bool = True


@dataclass
class Recording:
    training: bool
    #: What the execution strategy says, by block.
    block_chips: Mapping[str, int]
    modules: ModulePaths
    settings: Settings
    chip: int = 0
    phase: int = 0
    #: The origin's file, line and module, where the Python stack does not show them.
    place: tuple[str, int, str] | None = None
    #: The overlap modes that the model has asked for: of inputs by number, and of outputs by their values' texts.
    input_overlaps: dict[int, int] = field(default_factory=dict)
    output_overlaps: dict[str, int] = field(default_factory=dict)
    in_multi_conv: bool = False
    blocks_seen: dict[str, int] = field(default_factory=dict)
    scopes: list[str] = field(default_factory=list)
    losses: list[torch.Tensor] = field(default_factory=list)
    #: By a tensor's id: the user's file and line that last assigned it to a module, or assigned to its `data`.
    assignments: dict[int, tuple[str, int]] = field(default_factory=dict)
    #: For each side of each `cond` in training: its place, and the nodes that autograd has made for it.
    sides: list[tuple[str, set[Any]]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def restart(self) -> None:
        self.sides, self.warnings, self.phase, self.input_overlaps, self.output_overlaps = [], [], 0, {}, {}
        self.chip, self.blocks_seen, self.scopes, self.losses = 0, {}, [], []


#: Set while this thread traces a model.
current: ContextVar[Tracer | None] = ContextVar("tracer", default=None)
