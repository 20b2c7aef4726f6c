"""Loops and branches on the device that gradients pass through. The backward pass is a loop or a branch too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ipusim.torch.trace import control_flow
from ipusim.torch.trace.control_flow import Step, bookmark
from ipusim.torch.trace.derived_bodies import Derived, copy_nodes, derive
from ipusim.torch.trace.errors import user_line
from ipusim.torch.trace.nodes import Traced, needed_for, under_views, values_read
from ipusim.torch.trace.tracer import MustBeWrittenOut, Tracer


def _is_possible(tracer: Tracer) -> bool:
    """Not within a backward pass, a transform of torch.func, or torch.utils.checkpoint."""
    return (
        user_line() not in tracer.job.written_out
        and torch._C._current_autograd_node() is None
        and torch._C._functorch.peek_interpreter_stack() is None
        and torch._C._autograd._top_saved_tensors_default_hooks(False) is None
    )


def _zeros(like: Traced | Tensor, *leading: int) -> Tensor:
    return torch.zeros((*leading, *like.shape), dtype=like.dtype)


def _repeat(
    tracer: Tracer, count: int, iteration: Callable[[list[Tensor]], list[Tensor]], first: list[Tensor]
) -> list[Tensor]:
    results = control_flow.loop(tracer, count, Step(None, iteration), first)
    assert results is not None
    return results


def _prepare(context: Any) -> None:
    context.place = user_line()
    context.set_materialize_grads(False)


def _check_seeds(context: Any, bodies: Sequence[Derived], seeds: Sequence[Tensor | None]) -> None:
    """The host runs no backward pass for a result that the loss does not use, and zeros in its place might become NaN.

    The gradients also cannot have gradients of their own.
    """
    for body in bodies:
        used = {place for place, seed in enumerate(seeds) if seed is not None}
        # A result of a loop is also used if the next iteration makes one that is used from it.
        gradients = body.gradients[: len(body.start)]
        reads = [{under_views(one), *values_read(needed_for([one.node]))} if one else set() for one in gradients]
        for _ in reads:
            used |= {place for place, read in enumerate(reads) if any(body.seeds[other] in read for other in used)}
        if torch.is_grad_enabled() or any(has and place not in used for place, has in enumerate(body.differentiable)):
            raise MustBeWrittenOut(context.place)


def _derived(tracer: Tracer, step: Step, values: Sequence[Tensor] = (), wanted: Sequence[bool] = ()) -> Derived:
    if (body := derive(tracer, step, values, wanted)) is None:
        raise MustBeWrittenOut(user_line())
    return body


class _Loop(torch.autograd.Function):
    """Each value that the backward pass needs goes into a table, which has a row for each iteration."""

    @staticmethod
    def forward(context: Any, tracer: Tracer, body: Derived, count: int, *inputs: Tensor) -> tuple[Tensor, ...]:
        carried, repeated = len(body.start), body.invariant()
        kept = body.kept(repeated)

        def iteration(state: list[Tensor]) -> list[Tensor]:
            time, values, tables = state[0], state[1 : 1 + carried], state[1 + carried :]
            new = copy_nodes(tracer.recorder, body.nodes, zip(body.start, values, strict=True))
            tables = [table.index_put((time,), new(value)) for table, value in zip(tables, kept, strict=True)]
            return [time + 1, *map(new, body.results), *tables]

        with torch._C.DisableTorchFunction():
            first = [torch.zeros(1, dtype=torch.int32), *inputs[:carried], *(_zeros(one, count) for one in kept)]
            _, *last = _repeat(tracer, count, iteration, first)
        _prepare(context)
        context.loop = tracer, body, count, repeated, dict(zip(kept, last[carried:], strict=True))
        context.mark_non_differentiable(*(y for y, has in zip(last, body.differentiable, strict=False) if not has))
        return tuple(last[:carried])

    @staticmethod
    def backward(context: Any, *seeds: Tensor) -> tuple[Tensor | None, ...]:
        tracer, body, count, repeated, tables = context.loop
        _check_seeds(context, [body], seeds)
        carried = len(body.start)
        places = [place for place in range(carried) if body.differentiable[place] or body.gradients[place]]

        def iteration(state: list[Tensor]) -> list[Tensor]:
            time, later, sums = state[0], state[1 : 1 + len(places)], state[1 + len(places) :]
            given = [(value, table[time][0]) for value, table in tables.items()]
            given += [(body.seeds[place], seed) for place, seed in zip(places, later, strict=True)]
            new = copy_nodes(tracer.recorder, [*repeated, *body.backward], given, in_backward=True)
            earlier = [new(one) if (one := body.gradients[i]) else _zeros(body.start[i]) for i in places]
            sums = [total + new(one) for total, one in zip(sums, body.gradients[carried:], strict=True)]
            return [time - 1, *earlier, *sums]

        with torch._C.DisableTorchFunction():
            time = torch.full((1,), count - 1, dtype=torch.int32)
            first = [
                time,
                *(_zeros(body.start[i]) if seeds[i] is None else seeds[i] for i in places),
                *map(_zeros, body.captured),
            ]
            _, *last = _repeat(tracer, count, iteration, first)
        of_values = {place: one for place, one in zip(places, last, strict=False) if body.gradients[place]}
        return None, None, None, *map(of_values.get, range(carried)), *last[len(places) :]


def _aliases(tensors: Sequence[Tensor]) -> list[Tensor]:
    """An enclosing body sees these uses of the tensors, and would not see them as an autograd.Function's arguments."""
    return [tensor.view_as(tensor) for tensor in tensors]


def loop(tracer: Tracer, count: int, step: Step, values: Sequence[Tensor]) -> list[Tensor] | None:
    """None if the iterations have to be written out."""
    if not _is_possible(tracer) or not all(value.numel() for value in values):
        return None
    go_back, wanted = bookmark(tracer), [value.requires_grad for value in values]
    bodies: list[Derived] = []
    while len(bodies) < 2:
        go_back()
        body = _derived(tracer, step, values, wanted)
        # A value that gets a gradient function in one iteration has one at the start of the next.
        more = [before or after for before, after in zip(wanted, body.differentiable, strict=True)]
        bodies, wanted = [*bodies, body] if more == wanted else [], more
    if bodies[0].identity != bodies[1].identity:
        raise MustBeWrittenOut(user_line())
    inputs = _aliases([*values, *bodies[1].captured])
    return list(_Loop.apply(tracer, bodies[1], count, *inputs))  # type: ignore[no-untyped-call]


def _choose(tracer: Tracer, test: Tensor, run: Callable[[int], list[Tensor]]) -> list[Tensor]:
    """`run` is given 0 for the side that is taken if the test is true, and 1 for the other."""
    sides = [Step(None, functools.partial(lambda side, _: run(side), side)) for side in range(2)]
    with torch._C.DisableTorchFunction():
        return control_flow.branch(tracer, test, sides, lambda *_: None)


class _Branch(torch.autograd.Function):
    """The side that runs also gives what its backward pass needs, and zeros in place of the other side's."""

    @staticmethod
    def forward(
        context: Any, tracer: Tracer, sides: list[Derived], captured: list[Tensor], test: Tensor, *_: Tensor
    ) -> tuple[Tensor, ...]:
        kept = [(number, value) for number, side in enumerate(sides) for value in side.kept()]

        def run(side: int) -> list[Tensor]:
            new = copy_nodes(tracer.recorder, sides[side].nodes, ())
            return [*map(new, sides[side].results), *(new(x) if owner == side else _zeros(x) for owner, x in kept)]

        results, count = _choose(tracer, test, run), len(sides[0].results)
        saved = [(value, tensor) for (_, value), tensor in zip(kept, results[count:], strict=True)]
        _prepare(context)
        context.branch = tracer, sides, captured, test.clone(), saved
        either = [a or b for a, b in zip(sides[0].differentiable, sides[1].differentiable, strict=True)]
        context.mark_non_differentiable(*(y for y, has in zip(results, either, strict=False) if not has))
        return tuple(results[:count])

    @staticmethod
    def backward(context: Any, *seeds: Tensor) -> tuple[Tensor | None, ...]:
        tracer, sides, captured, test, saved = context.branch
        _check_seeds(context, sides, seeds)

        def run(number: int) -> list[Tensor]:
            side = sides[number]
            given = [*saved, *((a, b) for a, b, has in zip(side.seeds, seeds, side.differentiable, strict=True) if has)]
            new = copy_nodes(tracer.recorder, side.backward, given, in_backward=True)
            own = dict(zip(map(id, side.captured), side.gradients, strict=True))
            return [new(own[id(tensor)]) if id(tensor) in own else _zeros(tensor) for tensor in captured]

        return None, None, None, None, *_choose(tracer, test, run)


def branch(
    tracer: Tracer, test: Tensor, steps: Sequence[Step], check: Callable[[Sequence[Any], Sequence[Any]], None]
) -> list[Tensor] | None:
    """None if both sides have to run, so that the device picks between their results."""
    if not _is_possible(tracer):
        return None
    sides = [_derived(tracer, step) for step in steps]
    check(sides[0].results, sides[1].results)
    captured = list({id(tensor): tensor for side in sides for tensor in side.captured}.values())
    aliases = _aliases(captured)
    for other in sides:
        shared = set(map(id, other.captured))
        only = {alias.grad_fn for alias, tensor in zip(aliases, captured, strict=True) if id(tensor) not in shared}
        tracer.recording.sides.append(("{}:{}".format(*user_line()), only))
    return list(_Branch.apply(tracer, sides, captured, test, *aliases))  # type: ignore[no-untyped-call]
