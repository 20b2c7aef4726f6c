"""The nodes that ipusim.torch's own functions add to a trace."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ipusim.torch.printing import Printing
from ipusim.torch.trace.errors import refusal
from ipusim.torch.trace.nodes import DEVICE_ONLY, LOSS_SCALE, HostFunction, Kind, Node, Outfeed, Vertex
from ipusim.torch.trace.recorder import Recorder
from ipusim.torch.trace.tracer import Tracer

#: From the inputs, the outputs and the outputs' gradients to a gradient, or None, for each input.
VertexGradient = Callable[[list[Tensor], list[Tensor], list[Tensor]], Sequence[Tensor | None]]


def print_value(recorder: Recorder, tensor: Tensor, printing: Printing) -> None:
    recorder.add(Node(Kind.print, [recorder.read(tensor)], detail=printing))


def print_gradient(tracer: Tracer, tensor: Tensor, printing: Printing) -> None:
    """It prints the true gradient, without the loss scale."""

    def hook(gradient: Tensor | None) -> None:
        if gradient is None:
            return
        recorder, scale = tracer.recorder, tracer.stand_ins.placeholders.get(LOSS_SCALE)
        with torch._C.DisableTorchFunction(), torch.no_grad():
            if scale is not None and recorder.read(gradient).node.sources & scale.node.sources:
                gradient = gradient.float() / recorder.tensor_of(scale)
            print_value(recorder, gradient, printing)

    tensor.register_hook(hook)


def host_call(recorder: Recorder, call: HostFunction, inputs: Sequence[Tensor], like: Sequence[Any]) -> list[Tensor]:
    """`like` has the type and the shape of each result."""
    key = call.name, getattr(call.function, "__qualname__", ""), like
    node = Node(Kind.host, [recorder.read(x) for x in inputs], detail=call, key=key, sources=DEVICE_ONLY)
    recorder.add(node, f"CPU '{call.name}'")
    return [recorder.tensor_of(node.add_result(dtype, shape)) for dtype, shape in like]


def outfeed(recorder: Recorder, tensor: Tensor, name: str) -> None:
    recorder.add(Node(Kind.print, [recorder.read(tensor)], detail=Outfeed(name)), "outfeed")


def checkpoint(recorder: Recorder, tensor: Tensor) -> None:
    value = recorder.read(tensor)
    if tensor.numel() and not value.is_constant:
        kept = recorder.add(Node(Kind.checkpoint, [value])).add_result(value.dtype, value.shape)
        recorder.storages.rename(tensor, kept)


def vertex(
    recorder: Recorder, call: Vertex, inputs: Sequence[Tensor], like: Sequence[Tensor], gradient: VertexGradient | None
) -> list[Tensor]:
    operation = f"custom_op '{call.name}'"
    misfit = refusal(f"the gradient of {operation} must give None, or a tensor of its shape, for each input")

    class Apply(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
            key = call, [(x.dtype, x.shape) for x in like]
            node = Node(Kind.vertex, [recorder.read(x) for x in tensors], detail=call, key=key, sources=DEVICE_ONLY)
            recorder.add(node, operation)
            results = tuple(recorder.tensor_of(node.add_result(x.dtype, x.shape)) for x in like)
            context.save_for_backward(*(tensors + results if gradient else ()))
            return results

        @staticmethod
        def backward(context: Any, *seeds: Tensor) -> tuple[Tensor | None, ...]:
            if gradient is None:
                advice = "a gradient, which it lacks; give custom_op the argument 'gradient'"
                node = recorder.add(Node(Kind.missing, detail=advice, sources=DEVICE_ONLY), operation)
                return tuple(recorder.tensor_of(node.add_result(x.dtype, x.shape)) for x in inputs)
            saved = list(context.saved_tensors)
            # A gradient is linear in its seeds, so unlike a hook it is right at any loss scale.
            with torch._C.DisableTorchFunction():
                found = gradient(saved[: len(inputs)], saved[len(inputs) :], list(seeds))
                found = [found] if isinstance(found, Tensor) else found
                pairs = zip(found, inputs, strict=False)
                if len(found) != len(inputs) or any(one is not None and one.shape != x.shape for one, x in pairs):
                    raise misfit
            return tuple(found)

    return list(Apply.apply(*inputs))  # type: ignore[no-untyped-call]
