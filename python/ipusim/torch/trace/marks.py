"""The nodes that ipusim.torch's own functions add to a trace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ipusim.torch.trace.nodes import DEVICE_ONLY, Kind, Node, Outfeed, Vertex
from ipusim.torch.trace.recorder import Recorder


def print_value(recorder: Recorder, tensor: Tensor, title: str) -> None:
    recorder.add(Node(Kind.print, [recorder.read(tensor)], detail=title))


def outfeed(recorder: Recorder, tensor: Tensor, name: str) -> None:
    recorder.add(Node(Kind.print, [recorder.read(tensor)], detail=Outfeed(name)), "outfeed")


def checkpoint(recorder: Recorder, tensor: Tensor) -> None:
    value = recorder.read(tensor)
    if tensor.numel() and not value.is_constant:
        kept = recorder.add(Node(Kind.checkpoint, [value])).add_result(value.dtype, value.shape)
        recorder.storages.rename(tensor, kept)


def vertex(recorder: Recorder, call: Vertex, inputs: Sequence[Tensor], like: Sequence[Tensor]) -> list[Tensor]:
    class Apply(torch.autograd.Function):
        @staticmethod
        def forward(_: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
            key = call, [(x.dtype, x.shape) for x in like]
            node = Node(Kind.vertex, [recorder.read(x) for x in tensors], detail=call, key=key, sources=DEVICE_ONLY)
            recorder.add(node, f"custom_op '{call.name}'")
            return tuple(recorder.tensor_of(node.add_result(x.dtype, x.shape)) for x in like)

        @staticmethod
        def backward(_: Any, *__: Tensor) -> tuple[Tensor, ...]:
            node = recorder.add(Node(Kind.missing, sources=DEVICE_ONLY), f"custom_op '{call.name}'")
            return tuple(recorder.tensor_of(node.add_result(x.dtype, x.shape)) for x in inputs)

    return list(Apply.apply(*inputs))  # type: ignore[no-untyped-call]
