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
    """Returns True while the model is being traced for the device, and False when it runs on the host."""
    return current.get() is not None


class Block:
    """A context manager that assigns the operations within it, and those up to the next block, to one chip.

    `ipu_id` is the chip's number within the replica. By default the first block is on chip 0, each new block is on the
    chip after the previous block's, and a name that was used before returns to its chip.

    `user_id` is the name by which a `Stage` or a `Phase` refers to the block. A chip that the execution strategy gives
    the block takes precedence over `ipu_id`. On the host, a block does nothing.
    """

    def __init__(self, user_id: str | None = None, ipu_id: int | None = None) -> None:
        if ipu_id is not None and ipu_id < 0:
            raise InputError(f"a block's ipu_id cannot be {ipu_id}")
        self.user_id, self.ipu_id = user_id, ipu_id

    @staticmethod
    def useAutoId() -> None:
        """Does nothing. PopTorch needs this call to number blocks that have no name, which ipusim always does."""

    @staticmethod
    def start(user_id: str | None = None, ipu_id: int | None = None) -> None:
        """Starts a block without a `with` statement. It lasts until the next block starts."""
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
    """Makes a `Block` start whenever the module `layer_to_call` is called, and returns that module.

    The block lasts until the next one starts, so this divides a model between chips without editing its `forward`. It
    raises `InputError` if the module already begins a block.
    """
    if any(isinstance(hook, Block) for hook in layer_to_call._forward_pre_hooks.values()):
        raise InputError("the module begins a block already; call removeBlocks first")
    layer_to_call.register_forward_pre_hook(Block(user_id, ipu_id), prepend=True)
    return layer_to_call


def BlockFunction(
    user_id: str | None = None, ipu_id: int | None = None
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Returns a decorator that starts a `Block` with these arguments at each call of a function."""
    block = Block(user_id, ipu_id)

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @functools.wraps(function)
        def in_block(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            with block:
                return function(*args, **kwargs)

        return in_block

    return decorate


def removeBlocks(module: nn.Module) -> None:
    """Removes the blocks that `BeginBlock` has attached to a module and to its submodules."""
    for hooks in (one._forward_pre_hooks for one in module.modules()):
        for key in [key for key, hook in hooks.items() if isinstance(hook, Block)]:
            del hooks[key]


class NameScope:
    """A context manager that adds `name` to the names that errors and profiles give the operations within it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        if tracer := current.get():
            tracer.recording.scopes.append(self.name)

    def __exit__(self, *_: object) -> None:
        if tracer := current.get():
            tracer.recording.scopes.pop()


def identity_loss(x: Tensor, reduction: str) -> Tensor:
    """Marks a tensor as the loss that training minimises, and returns it after the reduction.

    Use it for a loss of your own, or for a combination of several. `reduction` is "sum", "mean" or "none".
    """
    if reduction not in ("sum", "mean", "none"):
        raise InputError(f"the reduction must be 'sum', 'mean' or 'none', not {reduction!r}")
    loss = x.sum() if reduction == "sum" else x.mean() if reduction == "mean" else x.clone()
    if tracer := current.get():
        tracer.recording.losses.append(loss)
    return loss


def nop(tensor: Tensor) -> Tensor:
    """Returns `tensor` unchanged, and adds no operation. It exists for scripts that were written for PopTorch."""
    return tensor


def set_available_memory(tensor: Tensor, available_memory_proportion: float) -> Tensor:
    """Returns `tensor` unchanged and, when the model is compiled, warns that this has no effect.

    In PopTorch it limits an operation's temporary memory. ipusim's compiler finds such limits by itself.
    """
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
    """Prints each value that a tensor has had on the device, once the call has ended, and returns the tensor.

    In training, `print_gradient` prints its gradients too. On the host it prints nothing.

    Of a tensor with more than `summarise_threshold` elements, only `edge_items` are shown at each end of each axis.
    Lines are broken at `max_line_width` characters. A value of 0 turns off either limit. `float_format` is "fixed",
    "scientific", "none" for the shortest text, or "auto", and `digits` is its precision.
    """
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
    """Says how the transfer of these inputs may overlap with earlier micro-batches' computing, and returns them.

    `input_tensors` is a tensor, or a tuple, list or dict of tensors. They must be arguments of the model that nothing
    has changed yet.
    """

    def mark(recording: Recording, value: Traced) -> None:
        if value.node.op is not Kind.placeholder or not isinstance(value.node.detail, int):
            raise refusal("set_overlap_for_input takes the model's arguments, before anything has changed them")
        recording.input_overlaps[value.node.detail] = mode

    return _mark_overlap(input_tensors, mode, mark)


def set_overlap_for_output(output_tensors: Tensors, mode: OverlapMode) -> Tensors:
    """Says how the transfer of these outputs may overlap with later micro-batches' computing, and returns them.

    `output_tensors` is a tensor that the model returns, or a tuple, list or dict of such tensors.
    """
    return _mark_overlap(output_tensors, mode, lambda recording, x: recording.output_overlaps.update({repr(x): mode}))


def recomputationCheckpoint(*tensors: Tensor) -> Tensor | tuple[Tensor, ...]:
    """Marks tensors to keep for the backward pass, which computes the activations between such marks again.

    That saves memory and costs time. It returns the tensor, or a tuple if it was given several.
    """
    if tracer := current.get():
        for tensor in tensors:
            marks.checkpoint(tracer.recorder, tracer.stand_ins(tensor))
    return tensors[0] if len(tensors) == 1 else tensors


def serializedMatMul(
    lhs: Tensor, rhs: Tensor, mode: MatMulSerializationMode, factor: int = 0, keep_precision: bool = False
) -> Tensor:
    """Returns `lhs @ rhs`, computed as `factor` smaller products, each of which needs less temporary memory.

    `mode` names the axis that is split, and a factor below 2 splits nothing. With `keep_precision`, the partial results
    of `ReducingDim` are added in float32.
    """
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
    """Returns the slice `start : start + size : step` along the axis `dim`, where `start` is a one-element tensor.

    The start need only be known at run time. A slice that reaches past the end is an error.
    """
    return tensor.index_select(dim, _places(start, size, step))


def dynamic_update(input: Tensor, src: Tensor, dim: int, start: Tensor, size: int) -> Tensor:
    """Returns a copy of `input` with `src` in place of the `size` positions from `start` along the axis `dim`.

    `start` is a tensor of one element, which need only be known at run time.
    """
    return input.index_copy(dim, _places(start, size), src)


def outfeed(tensor: Tensor, name: str) -> None:
    """Sends a tensor to the host at once, each time that the device reaches this point. It is for inference only.

    The executor's `getOutfeed(name)` returns the tensors after the call, and `setOutfeedCallback` delivers them during
    it. On the host this does nothing.
    """
    if (tracer := current.get()) is None:
        return
    if tracer.recording.training or tensor.numel() == 0:
        raise refusal("an outfeed is for inference, and for a tensor that has elements")
    marks.outfeed(tracer.recorder, tensor, name)
