"""Convolutions that share the chip."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import torch

from ipusim.errors import InputError
from ipusim.torch.enums import MultiConvPlanType
from ipusim.torch.log import warn
from ipusim.torch.recording import current
from ipusim.torch.trace.errors import refusal
from ipusim.torch.trace.nodes import Node, Traced, map_arguments, needed_for


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


class MultiConv:
    """A context manager in which independent convolutions of one shape run at once, each on a share of the tiles.

    Convolutions of different shapes run in turn. The block must contain a convolution, and cannot be nested.

    The setters return the object, so that calls can be chained. One that accepts a list needs either a value for each
    convolution, in order, or a single value for all of them.
    """

    def __init__(self) -> None:
        self._lists: dict[str, list[Any]] = {}
        self._plan = MultiConvPlanType.Parallel
        self._first = 0

    def _ignore(self, name: str) -> Self:
        warn(f"MultiConv.{name} has no effect in ipusim")
        return self

    def availableMemoryProportions(self, value: float | Sequence[float]) -> Self:
        """Warns that it has no effect. In PopTorch it limits each convolution's temporary memory."""
        self._lists["availableMemoryProportions"] = _as_list(value)
        return self._ignore("availableMemoryProportions")

    def enableConvDithering(self, value: bool | Sequence[bool]) -> Self:
        """Warns that it has no effect. In PopTorch it varies the tiles on which the convolutions are placed."""
        self._lists["enableConvDithering"] = _as_list(value)
        return self._ignore("enableConvDithering")

    def perConvReservedTiles(self, value: int) -> Self:
        """Warns that it has no effect. In PopTorch it reserves a number of tiles for each convolution."""
        return self._ignore("perConvReservedTiles")

    def cycleBackOff(self, value: float) -> Self:
        """Warns that it has no effect. In PopTorch it tunes how the tiles are divided between the convolutions."""
        return self._ignore("cycleBackOff")

    def partialsTypes(self, value: torch.dtype | Sequence[torch.dtype]) -> Self:
        """Sets the type in which each convolution accumulates its sums: `torch.float` or `torch.half`."""
        if any(dtype not in (torch.float32, torch.float16) for dtype in _as_list(value)):
            raise InputError(f"the partials types must be torch.float or torch.half, not {value!r}")
        self._lists["partialsTypes"] = [str(dtype).removeprefix("torch.") for dtype in _as_list(value)]
        return self

    def planType(self, value: MultiConvPlanType) -> Self:
        """Chooses whether the convolutions run at the same time, as by default, or one after another."""
        if not isinstance(value, MultiConvPlanType):
            raise InputError(f"planType takes a MultiConvPlanType, not {value!r}")
        self._plan = value
        return self

    def __enter__(self) -> Self:
        if tracer := current.get():
            if tracer.recording.in_multi_conv:
                raise refusal("a MultiConv cannot be nested in another")
            tracer.recording.in_multi_conv, self._first = True, len(tracer.recorder.nodes)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if (tracer := current.get()) is None:
            return
        tracer.recording.in_multi_conv = False
        if failure is not None:
            return
        nodes = [node for node in tracer.recorder.nodes[self._first :] if node.op is torch.ops.aten.convolution.default]
        if not nodes:
            raise refusal("this MultiConv is empty: it has no convolution")
        for name, values in self._lists.items():
            if len(values) not in (1, len(nodes)):
                raise refusal(f"{name} was given {len(values)} values for {len(nodes)} convolutions")
        self._mark(nodes)

    def _mark(self, nodes: Sequence[Node]) -> None:
        partials = self._lists.get("partialsTypes", [""])
        groups: dict[str, object] = {}
        for number, node in enumerate(nodes):
            assert node.origin is not None
            own = partials[number % len(partials)]
            # Those that follow equally many of the others cannot depend on each other.
            depth = len(set(needed_for([node])) & set(nodes))
            form = map_arguments(lambda value: (value.dtype, value.shape), Traced, node.args)
            group = groups.setdefault(repr((form, own, depth, node.origin.chip, node.origin.phase)), object())
            companions = group if self._plan == MultiConvPlanType.Parallel else None
            node.origin = dataclasses.replace(node.origin, partials=own, companions=companions)
