"""Functions and blocks for use within a model. On the host they have their plain meaning.

The first release had the control flow and `custom_op` here too, so their names remain.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor, nn

from ipusim.errors import InputError
from ipusim.torch.control import cond as cond
from ipusim.torch.control import for_loop as for_loop
from ipusim.torch.control import while_loop as while_loop
from ipusim.torch.custom_ops import custom_op as custom_op
from ipusim.torch.enums import MatMulSerializationMode, OverlapMode
from ipusim.torch.log import warn
from ipusim.torch.printing import Printing
from ipusim.torch.recording import Recording, current
from ipusim.torch.trace import marks
from ipusim.torch.trace.errors import refusal
from ipusim.torch.trace.nodes import Kind, Traced, arguments_of

Module = TypeVar("Module", bound=nn.Module)
#: A tensor, or a tuple, list or dict of them.
Tensors = TypeVar("Tensors")
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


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
        if phases := recording.settings.phases:
            if name not in phases:
                raise refusal(f"the block '{name}' is in none of the execution strategy's phases")
            recording.phase, following = phases[name]
        chip = recording.block_chips.get(name, following if self.ipu_id is None else self.ipu_id)
        if (chip - recording.phase) % recording.settings.phase_sets != 0:
            raise refusal(
                f"the block '{name}' of phase {recording.phase} is on chip {chip}; "
                "parallel phases alternate, with even ones on even chips and odd ones on odd chips"
            )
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


def BlockFunction(
    user_id: str | None = None, ipu_id: int | None = None
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """A decorator that puts a `Block` around each call of a function."""
    block = Block(user_id, ipu_id)

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @functools.wraps(function)
        def in_block(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            with block:
                return function(*args, **kwargs)

        return in_block

    return decorate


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


def ipu_print_tensor(
    tensor: Tensor,
    title: str = "",
    print_gradient: bool = True,
    summarise_threshold: int = 1000,
    edge_items: int = 3,
    max_line_width: int = 80,
    digits: int = 4,
    float_format: str = "auto",
    separator: str = ", ",
    open_bracket: str = "(",
    close_bracket: str = ")",
    **_: object,
) -> Tensor:
    """After the call, prints each value that the tensor has had, and in training each of its gradients."""
    brackets = open_bracket, close_bracket
    printing = Printing(
        title, summarise_threshold, edge_items, max_line_width, digits, float_format, separator, *brackets
    )
    if tracer := current.get():
        marks.print_value(tracer.recorder, tensor, printing)
        if print_gradient and tracer.recording.training and tensor.requires_grad:
            marks.print_gradient(tracer, tensor, dataclasses.replace(printing, title=f"{title}_gradient".lstrip("_")))
    return tensor


def _mark_overlap(tensors: Tensors, mode: OverlapMode, mark: Callable[[Recording, Traced], None]) -> Tensors:
    if not isinstance(mode, OverlapMode):
        raise InputError(f"expected an OverlapMode, not {mode!r}")
    if tracer := current.get():
        for tensor in arguments_of(Tensor, tensors):
            mark(tracer.recording, tracer.recorder.read(tensor))
    return tensors


def set_overlap_for_input(input_tensors: Tensors, mode: OverlapMode) -> Tensors:
    """These arguments of the model come through the I/O tiles, while the micro-batch before is computed."""

    def mark(recording: Recording, value: Traced) -> None:
        if value.node.op is not Kind.placeholder or not isinstance(value.node.detail, int):
            raise refusal("set_overlap_for_input takes the model's arguments, before anything has changed them")
        recording.input_overlaps[value.node.detail] = mode

    return _mark_overlap(input_tensors, mode, mark)


def set_overlap_for_output(output_tensors: Tensors, mode: OverlapMode) -> Tensors:
    """These results of the model leave through the I/O tiles, while the next micro-batch is computed."""
    return _mark_overlap(output_tensors, mode, lambda recording, x: recording.output_overlaps.update({repr(x): mode}))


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


def outfeed(tensor: Tensor, name: str) -> None:
    """Sends the tensor to the host at once, each time that this is reached. See the executor's `getOutfeed`."""
    if (tracer := current.get()) is None:
        return
    if tracer.recording.training or tensor.numel() == 0:
        raise refusal("an outfeed is for inference, and for a tensor that has elements")
    marks.outfeed(tracer.recorder, tensor, name)
