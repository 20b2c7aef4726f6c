"""Finding a model's loss, and running PyTorch's backward pass from it."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor

from ipusim.errors import InputError
from ipusim.torch.trace.stand_ins import StandIns


def history(tensors: Iterable[Tensor], since: int = 0, avoiding: Container[Any] = ()) -> set[Any]:
    """The nodes of autograd that they depend on, back to this sequence number, and not by way of those to avoid."""
    seen, waiting = set(), [tensor.grad_fn for tensor in tensors]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen and node not in avoiding and node._sequence_nr() >= since:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return seen


def _leaves(tensor: Tensor, avoiding: Container[Any] = ()) -> list[Tensor]:
    return [node.variable for node in history([tensor], avoiding=avoiding) if hasattr(node, "variable")]


def final_loss(losses: Sequence[Tensor]) -> Tensor:
    candidates = {loss.grad_fn: loss for loss in losses if loss.grad_fn is not None}
    histories = [history([loss]) - {node} for node, loss in candidates.items()]
    final = [loss for node, loss in candidates.items() if not any(node in earlier for earlier in histories)]
    if not final:
        raise InputError("the model has no loss that depends on its weights; use one of PyTorch's, or identity_loss")
    if len(final) > 1:
        raise InputError(
            f"the model has {len(final)} independent losses; combine them, and mark that with identity_loss"
        )
    return final[0]


def doubts(loss: Tensor, outputs: Sequence[Tensor], sides: Sequence[tuple[str, set[Any]]]) -> Iterator[str]:
    """Warnings of where the device's training may not be what the model's writer expects."""
    if any(x.dim() == 0 and loss.grad_fn in history([x]) and _leaves(x, [loss.grad_fn]) for x in outputs):
        yield "the model adds terms to its loss, and only the loss itself is trained; mark the sum with identity_loss"
    for place, nodes in sides:
        if len(_leaves(loss, nodes)) < len(_leaves(loss)):
            yield (
                f"{place}: a weight that only one side of this cond uses gets a zero gradient when the other side is "
                "taken, so that its momentum and decay go on; on the host it would be left alone"
            )


def prepare(stand_in: Tensor, weight: Tensor, needs_gradient: bool | None) -> None:
    """Makes a stand-in take part in autograd as its parameter does, unless an earlier call has changed that."""
    with torch._C.DisableTorchFunction():
        stand_in.requires_grad_(weight.requires_grad if needs_gradient is None else needs_gradient)
        for hook in (weight._backward_hooks or {}).values() if stand_in.requires_grad else ():
            stand_in.register_hook(hook)
        for hook in (weight._post_accumulate_grad_hooks or {}).values() if stand_in.requires_grad else ():
            stand_in.register_post_accumulate_grad_hook(hook)


def check_reaches_weights(loss: Tensor, stand_ins: StandIns, weights: Mapping[str, Tensor]) -> None:
    """Refuses a loss whose gradient would go to the host's tensors."""
    ids = {id(weight) for weight in weights.values()}
    for leaf in _leaves(loss):
        if type(leaf) is not FakeTensor:
            raise InputError(
                "a weight of a TorchScript module cannot be trained, and nor can one that an autograd.Function is "
                "given from a plain list; use Python modules, and nn.ParameterList"
            )
        if (found := stand_ins.with_history.get(id(leaf))) and ids & set(map(id, _leaves(found[0]))):
            raise found[1]


def gradients(seeded: Sequence[tuple[Tensor, Tensor]], inputs: Sequence[Tensor]) -> Sequence[Tensor | None]:
    """As `torch.autograd.grad` of some outputs with their seeds, with the function mode on while hooks run."""
    if not seeded or not inputs:
        return [None] * len(inputs)
    outputs, seeds = zip(*seeded, strict=True)
    return torch.autograd.graph._engine_run_backward(
        outputs, seeds, False, False, tuple(inputs), allow_unreachable=True, accumulate_grad=False
    )


def run(loss: Tensor, scale: Tensor) -> None:
    """As `(loss * scale).backward()`, which would leave the function mode out while hooks run."""
    seed = scale.to(loss.dtype)
    torch.autograd.graph._engine_run_backward(
        (loss,), (seed,), False, False, (), allow_unreachable=True, accumulate_grad=True
    )
