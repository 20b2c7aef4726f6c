"""Functions and blocks for use within a model. On the host they have their plain meaning."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ipusim._target import PathLike
from ipusim.errors import InputError
from ipusim.torch.enums import MatMulSerializationMode
from ipusim.torch.log import warn
from ipusim.torch.recording import current
from ipusim.torch.trace import control_flow, marks
from ipusim.torch.trace.control_flow import Step
from ipusim.torch.trace.errors import refusal
from ipusim.torch.trace.nodes import Vertex

Module = TypeVar("Module", bound=nn.Module)


def isRunningOnIpu() -> bool:
    """True while a model is traced for the device."""
    return current.get() is not None


class Block:
    """Its body runs on the chip `ipu_id`: by default the one after the last block's."""

    def __init__(self, user_id: str | None = None, ipu_id: int | None = None) -> None:
        if ipu_id is not None and ipu_id < 0:
            raise InputError(f"a block's ipu_id cannot be {ipu_id}")
        self.user_id, self.ipu_id = user_id, ipu_id

    @staticmethod
    def useAutoId() -> None:
        """Blocks never need a name here."""

    @staticmethod
    def start(user_id: str | None = None, ipu_id: int | None = None) -> None:
        Block(user_id, ipu_id).__enter__()

    def __enter__(self) -> None:
        if (tracer := current.get()) is None:
            return
        recording, seen = tracer.recording, tracer.recording.blocks_seen
        name = str(len(seen)) if self.user_id is None else self.user_id
        following = seen.get(name, recording.chip + 1 if seen else 0)
        chip = recording.block_chips.get(name, following if self.ipu_id is None else self.ipu_id)
        recording.chip = seen[name] = chip

    def __exit__(self, *_: object) -> None:
        """What follows a block, and is in no other, stays on its chip."""

    def __call__(self, *_: object) -> None:
        """As a module's hook."""
        self.__enter__()


def BeginBlock(layer_to_call: Module, user_id: str | None = None, ipu_id: int | None = None) -> Module:
    """A block starts when the module is called, and lasts until the next."""
    if any(isinstance(hook, Block) for hook in layer_to_call._forward_pre_hooks.values()):
        raise InputError("the module begins a block already; call removeBlocks first")
    layer_to_call.register_forward_pre_hook(Block(user_id, ipu_id), prepend=True)
    return layer_to_call


def removeBlocks(module: nn.Module) -> None:
    for hooks in (one._forward_pre_hooks for one in module.modules()):
        for key in [key for key, hook in hooks.items() if isinstance(hook, Block)]:
            del hooks[key]


class NameScope:
    """Names the operations within it, in errors and profiles."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        if tracer := current.get():
            tracer.recording.scopes.append(self.name)

    def __exit__(self, *_: object) -> None:
        if tracer := current.get():
            tracer.recording.scopes.pop()


def identity_loss(x: Tensor, reduction: str) -> Tensor:
    """Marks the loss. The reduction is "sum", "mean" or "none"."""
    if reduction not in ("sum", "mean", "none"):
        raise InputError(f"the reduction must be 'sum', 'mean' or 'none', not {reduction!r}")
    loss = x.sum() if reduction == "sum" else x.mean() if reduction == "mean" else x.clone()
    if tracer := current.get():
        tracer.recording.losses.append(loss)
    return loss


def nop(tensor: Tensor) -> Tensor:
    return tensor


def set_available_memory(tensor: Tensor, available_memory_proportion: float) -> Tensor:
    if isRunningOnIpu():
        warn("set_available_memory has no effect in ipusim: the compiler finds how little memory its plans must take")
    return tensor


def ipu_print_tensor(tensor: Tensor, title: str = "", print_gradient: bool = False, **_: object) -> Tensor:
    """Prints each value that the tensor has had, after the call."""
    if print_gradient and isRunningOnIpu():
        warn("print_gradient has no effect in ipusim; anchor a gradient instead")
    if tracer := current.get():
        marks.print_value(tracer.recorder, tensor, title)
    return tensor


def recomputationCheckpoint(*tensors: Tensor) -> Tensor | tuple[Tensor, ...]:
    """The backward pass keeps these, and works out again what lies between them."""
    if tracer := current.get():
        for tensor in tensors:
            marks.checkpoint(tracer.recorder, tracer.stand_ins(tensor))
    return tensors[0] if len(tensors) == 1 else tensors


def serializedMatMul(
    lhs: Tensor, rhs: Tensor, mode: MatMulSerializationMode, factor: int = 0, keep_precision: bool = False
) -> Tensor:
    """`lhs @ rhs` in `factor` parts, along the axis that the mode names."""
    if mode == MatMulSerializationMode.Disabled or factor < 2:
        return lhs @ rhs
    if mode == MatMulSerializationMode.InputChannels:
        return torch.cat([part @ rhs for part in lhs.chunk(factor, -2)], -2)
    if mode == MatMulSerializationMode.OutputChannels:
        return torch.cat([lhs @ part for part in rhs.chunk(factor, -1)], -1)
    parts = torch.stack([a @ b for a, b in zip(lhs.chunk(factor, -1), rhs.chunk(factor, -2), strict=True)])
    return parts.sum(0, dtype=torch.float32 if keep_precision else None).to(lhs.dtype)


def _places(start: Tensor, size: int, step: int = 1) -> Tensor:
    return start.reshape(()).long() + torch.arange(0, size, step)


def dynamic_slice(tensor: Tensor, dim: int, start: Tensor, size: int, step: int = 1) -> Tensor:
    """`size` elements from a start that is known only at run time. An overrun is an error."""
    return tensor.index_select(dim, _places(start, size, step))


def dynamic_update(input: Tensor, src: Tensor, dim: int, start: Tensor, size: int) -> Tensor:
    """A copy of `input` with `src` in the place of that slice."""
    return input.index_copy(dim, _places(start, size), src)


def _listed(results: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [results] if isinstance(results, Tensor) else list(results)


def _are_alike(first: Sequence[Tensor], second: Sequence[Tensor]) -> bool:
    return [(x.shape, x.dtype) for x in first] == [(x.shape, x.dtype) for x in second]


def for_loop(count: int, body: Callable[..., Tensor | Sequence[Tensor]], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Runs `body` so many times, on its own last results. For training, the iterations are written out."""

    def step(values: list[Tensor]) -> list[Tensor]:
        if not _are_alike(results := _listed(body(*values)), values):
            raise refusal("the body of a for_loop must return tensors like those that it takes")
        return results

    values, tracer = _listed(inputs), current.get()
    # No gradient passes through the device's own loops.
    on_device = tracer is not None and count > 0 and not torch.is_grad_enabled()
    if tracer and on_device and (results := control_flow.loop(tracer, count, Step(body, step), values)) is not None:
        return results
    for _ in range(count):
        values = step(values)
    return values


def while_loop(
    condition: Callable[..., Tensor], body: Callable[..., Tensor | Sequence[Tensor]], inputs: Sequence[Tensor]
) -> list[Tensor]:
    """Runs `body` on its own last results for as long as `condition` is true of them. No gradient passes through it."""

    def tested(values: list[Tensor]) -> list[Tensor]:
        if not isinstance(test := condition(*values), Tensor) or test.numel() != 1:
            raise refusal("the condition of a while_loop must return a tensor of one element")
        return [test.reshape(()).bool().clone(), *values]

    def step(values: list[Tensor]) -> list[Tensor]:
        if not _are_alike(results := _listed(body(*values[1:])), values[1:]):
            raise refusal("the body of a while_loop must return tensors like those that it takes")
        return tested(results)

    values = tested(_listed(inputs))
    if (tracer := current.get()) is None:
        while values[0]:
            values = step(values)
        return values[1:]
    if torch.is_grad_enabled():
        raise refusal("a while_loop has no gradient; put it under torch.no_grad(), or use for_loop")
    if (results := control_flow.loop(tracer, None, Step(body, step), values)) is None:
        raise refusal(
            "the body of this while_loop assigns to an attribute, or changes which of its values share memory; "
            "write to buffers in place, and return tensors of its own"
        )
    return results[1:]


def outfeed(tensor: Tensor, name: str) -> None:
    """Sends the tensor to the host at once, each time that this is reached. See the executor's `getOutfeed`."""
    if (tracer := current.get()) is None:
        return
    if tracer.recording.training or tensor.numel() == 0:
        raise refusal("an outfeed is for inference, and for a tensor that has elements")
    marks.outfeed(tracer.recorder, tensor, name)


def cond(
    condition: Tensor,
    then_body: Callable[..., Tensor | Sequence[Tensor]],
    then_inps: Sequence[Tensor],
    else_body: Callable[..., Tensor | Sequence[Tensor]],
    else_inps: Sequence[Tensor],
) -> list[Tensor]:
    """Runs one of two functions. For training, the device runs both and picks."""
    if (tracer := current.get()) is None:
        return _listed(then_body(*then_inps) if condition else else_body(*else_inps))

    def check(first: list[Tensor], second: list[Tensor]) -> None:
        if not first or not _are_alike(first, second):
            raise refusal("the two bodies of a cond must return tensors of the same shapes and types")

    sides = [
        Step(then_body, lambda _: _listed(then_body(*then_inps))),
        Step(else_body, lambda _: _listed(else_body(*else_inps))),
    ]
    return control_flow.branch(tracer, condition.reshape(()).bool(), sides, check)


def custom_op(
    inputs: Sequence[Tensor],
    name: str,
    domain: PathLike,
    domain_version: int = 1,
    example_outputs: Sequence[Tensor] = (),
    attributes: dict[str, Any] | None = None,
    parts: int = 1,
) -> list[Tensor]:
    """Runs the vertex `name` of the codelet file `domain`, once for each of `parts` parts of the tensors.

    Its fields are a span of each input, a span of each output, and the attributes' values.
    """
    if (tracer := current.get()) is None:
        raise InputError("a custom_op runs on the device only")
    scalars = tuple((attributes or {}).values())
    if not inputs or not example_outputs or not all(isinstance(value, int | float) for value in scalars):
        raise InputError("a custom_op needs inputs and example_outputs, and its attributes must be numbers")
    return marks.vertex(tracer.recorder, Vertex(os.fspath(domain), name, scalars, parts), inputs, example_outputs)
