"""What is known about a model beyond its operations, while it is traced."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch


@dataclass(frozen=True)
class Mark:
    """Something that the device does at a traced `clone`."""

    #: "checkpoint"; "print"; "loop", "then" and "end", around bodies; "argument" and "vertex", of a custom_op.
    kind: str
    detail: Any = None


@dataclass
class Recording:
    training: bool
    #: What the execution strategy says, by block.
    block_chips: Mapping[str, int]
    chip: int = 0
    blocks_seen: dict[str, int] = field(default_factory=dict)
    scopes: list[str] = field(default_factory=list)
    mark: Mark | None = None
    losses: list[torch.Tensor] = field(default_factory=list)
    #: PyTorch's own backward pass is needed.
    has_hooks: bool = False

    @contextmanager
    def marking(self, mark: Mark) -> Iterator[None]:
        self.mark = mark
        try:
            yield
        finally:
            self.mark = None


current: ContextVar[Recording | None] = ContextVar("recording", default=None)
