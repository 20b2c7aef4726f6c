"""Loops and branches for use within a model. On the host they are Python's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ipusim.torch.recording import current
from ipusim.torch.trace import control_flow, trained_flow
from ipusim.torch.trace.control_flow import Step
from ipusim.torch.trace.errors import refusal
from ipusim.torch.trace.recurrence import LONGEST_WRITTEN_OUT


def _listed(results: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [results] if isinstance(results, Tensor) else list(results)


def _are_alike(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return [(x.shape, x.dtype) for x in first] == [(x.shape, x.dtype) for x in second]


def for_loop(count: int, body: Callable[..., Tensor | Sequence[Tensor]], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Calls `body` `count` times as a loop on the device, and returns a list of its last results.

    `body` takes `inputs` in the first iteration, and after that its own results, which must have the same shapes and
    types. Unlike a Python loop, this does not compile a copy of the body for each iteration, except that a short loop
    is unrolled when gradients are needed. On the host it is a Python loop.
    """

    def step(values: list[Tensor]) -> list[Tensor]:
        if not _are_alike(results := _listed(body(*values)), values):
            raise refusal("the body of a for_loop must return tensors like those that it takes")
        return results

    values, tracer = _listed(inputs), current.get()
    has_gradient = torch.is_grad_enabled()
    if tracer and count > (LONGEST_WRITTEN_OUT if has_gradient else 0):
        on_device = trained_flow.loop if has_gradient else control_flow.loop
        if (results := on_device(tracer, count, Step(body, step), values)) is not None:
            return results
    for _ in range(count):
        values = step(values)
    return values


def while_loop(
    condition: Callable[..., Tensor], body: Callable[..., Tensor | Sequence[Tensor]], inputs: Sequence[Tensor]
) -> list[Tensor]:
    """Calls `body` for as long as `condition` is true, as a loop on the device, and returns a list of its last results.

    Both take `inputs` at first, and after that the results of `body`, which must have the same shapes and types.
    `condition` returns a tensor of one element. The loop has no gradient, so in training it must be under
    `torch.no_grad()`. On the host it is a Python loop.
    """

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


def cond(
    condition: Tensor,
    then_body: Callable[..., Tensor | Sequence[Tensor]],
    then_inps: Sequence[Tensor],
    else_body: Callable[..., Tensor | Sequence[Tensor]],
    else_inps: Sequence[Tensor],
) -> list[Tensor]:
    """Returns the results of `then_body(*then_inps)` if `condition` is true, and else of `else_body(*else_inps)`.

    `condition` is a tensor of one element, which the device tests at run time. The two functions must return tensors of
    the same shapes and types, and the result is a list of them. Gradients pass through the one that ran.
    """
    if (tracer := current.get()) is None:
        return _listed(then_body(*then_inps) if condition else else_body(*else_inps))

    def check(first: Sequence[Any], second: Sequence[Any]) -> None:
        if not first or not _are_alike(first, second):
            raise refusal("the two bodies of a cond must return tensors of the same shapes and types")

    sides = [
        Step(then_body, lambda _: _listed(then_body(*then_inps))),
        Step(else_body, lambda _: _listed(else_body(*else_inps))),
    ]
    test = condition.reshape(()).bool()
    if torch.is_grad_enabled() and (results := trained_flow.branch(tracer, test, sides, check)) is not None:
        return results
    return control_flow.branch(tracer, test, sides, check)
