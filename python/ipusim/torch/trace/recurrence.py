"""Long sequences through `nn.RNN`, `nn.GRU` and `nn.LSTM`, as loops on the device.

PyTorch writes out every step in time. Here the inputs of all the steps are projected in one product, and one copy of
the step runs in a loop. The backward pass is a loop too, which only carries the states' gradients back in time.
Those of the weights then come from all the steps at once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ipusim.torch.recording import current

#: A sequence of at most so many steps is written out, which spares each step its lookups.
LONGEST_WRITTEN_OUT = 16

#: From the projected input, the projected first state and the states to the next states, of which the first is the
#: output. The tensors may have any leading axes.
Cell = Callable[[Tensor, Tensor, Sequence[Tensor]], list[Tensor]]


def _lstm(x: Tensor, h: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
    input, forget, candidate, output = (a + b for a, b in zip(x.chunk(4, -1), h.chunk(4, -1), strict=True))
    cell = forget.sigmoid() * states[1] + input.sigmoid() * candidate.tanh()
    return [output.sigmoid() * cell.tanh(), cell]


def _gru(x: Tensor, h: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
    (x_reset, x_update, x_new), (h_reset, h_update, h_new) = x.chunk(3, -1), h.chunk(3, -1)
    new = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh()
    return [(states[0] - new) * (x_update + h_update).sigmoid() + new]


@dataclass(frozen=True)
class _Direction:
    """One direction of one layer. Its `weights` are the recurrent matrix, its bias and the output's projection, of
    which the last two may be None. A table has a row for each step in time."""

    name: str
    cell: Cell
    backwards: bool
    states: int

    def step(self, x: Tensor, states: Sequence[Tensor], weights: Sequence[Any]) -> list[Tensor]:
        matrix, bias, projection = weights
        output, *others = self.cell(x, functional.linear(states[0], matrix, bias), states)
        return [output if projection is None else functional.linear(output, projection), *others]

    def scan(
        self,
        steps: int,
        backwards: bool,
        first: Sequence[Tensor],
        stacked: int,
        body: Callable[[Tensor, list[Tensor]], tuple[list[Tensor], list[Tensor]]],
    ) -> tuple[list[Tensor], list[Tensor]]:
        """`body` takes the time and the carried values, and gives their successors and a row like each of them. This
        gives the last values, and tables of the first `stacked` rows."""
        # The functions for users are built on this package.
        from ipusim.torch.control import for_loop

        def iteration(time: Tensor, *values: Tensor) -> list[Tensor]:
            carried, rows = body(time, list(values[: len(first)]))
            tables = [table.index_put((time,), row) for table, row in zip(values[len(first) :], rows, strict=False)]
            return [time + (-1 if backwards else 1), *carried, *tables]

        start = torch.full((1,), steps - 1 if backwards else 0, dtype=torch.int32)
        empty = [value.new_zeros(steps, *value.shape) for value in first[:stacked]]
        _, *results = for_loop(steps, iteration, [start, *first, *empty])
        return results[: len(first)], results[len(first) :]

    def run(self, x: Tensor, first: Sequence[Tensor], weights: Sequence[Any], stacked: int) -> list[Tensor]:
        """The last states, and then tables of the first `stacked` states."""

        def body(time: Tensor, states: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            states = self.step(x[time][0], states, weights)
            return states, states

        last, tables = self.scan(len(x), self.backwards, first, stacked, body)
        return last + tables

    def step_gradients(self, inputs: Sequence[Any], wanted: Sequence[bool], seeds: Sequence[Tensor]) -> list[Any]:
        """For a step's projected input, states and weights in one list: the gradient of each that is wanted."""
        with torch.enable_grad():
            own = [one.detach().requires_grad_() if wants else one for one, wants in zip(inputs, wanted, strict=True)]
            return _gradients(self.step(own[0], own[1 : 1 + self.states], own[1 + self.states :]), own, wanted, seeds)


def _gradients(
    outputs: Sequence[Tensor], inputs: Sequence[Any], wanted: Sequence[bool], seeds: Sequence[Tensor], **options: bool
) -> list[Any]:
    """None for each input that is not wanted."""
    chosen = [one for one, wants in zip(inputs, wanted, strict=True) if wants]
    pairs = [(output, seed) for output, seed in zip(outputs, seeds, strict=True) if output.requires_grad]
    found = iter(torch.autograd.grad([y for y, _ in pairs], chosen, [g for _, g in pairs], **options) if chosen else ())
    return [next(found) if wants else None for wants in wanted]


class _Recurrence(torch.autograd.Function):
    """Takes a direction, the projected inputs, the first states and the weights. Gives the last states and the table of
    outputs."""

    @staticmethod
    def forward(context: Any, direction: _Direction, *inputs: Any) -> tuple[Tensor, ...]:
        count = direction.states
        with _as_one_operation(direction):
            results = direction.run(inputs[0], inputs[1 : 1 + count], inputs[1 + count :], count)
        context.direction = direction
        context.save_for_backward(*inputs, *results[count:])
        return tuple(results[: count + 1])

    @staticmethod
    def backward(context: Any, *seeds: Tensor) -> tuple[Tensor | None, ...]:
        direction, count, wanted = context.direction, context.direction.states, context.needs_input_grad[1:]
        inputs = context.saved_tensors[:-count]
        x, first, weights = inputs[0], inputs[1 : 1 + count], inputs[1 + count :]
        with _as_one_operation(direction):
            if torch.is_grad_enabled():
                # The gradients are to have gradients of their own, which no loop on the device gives.
                return None, *_gradients(direction.run(x, first, weights, 1), inputs, wanted, seeds, create_graph=True)
            before = [
                torch.cat([table[1:], state[None]] if direction.backwards else [state[None], table[:-1]])
                for state, table in zip(first, context.saved_tensors[-count:], strict=True)
            ]
            only_states = [1 <= place <= count for place in range(len(inputs))]

            def body(time: Tensor, later: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
                totals = [later[0] + seeds[count][time][0], *later[1:]]
                step_inputs = [*(table[time][0] for table in (x, *before)), *weights]
                return direction.step_gradients(step_inputs, only_states, totals)[1 : 1 + count], totals

            of_first, totals = direction.scan(len(x), not direction.backwards, seeds[:count], count, body)
            others = [wants and not is_state for wants, is_state in zip(wanted, only_states, strict=True)]
            found = direction.step_gradients([x, *before, *weights], others, totals)
        return None, found[0], *of_first, *found[1 + count :]


def _as_one_operation(direction: _Direction) -> Any:
    tracer = current.get()
    assert tracer is not None
    return tracer.recorder.as_one_operation(f"aten.{direction.name}")


def _layer(direction: _Direction, x: Tensor, first: Sequence[Tensor], parameters: list[Tensor], biased: bool) -> Any:
    """The last states and the table of outputs."""
    input_matrix, matrix, *rest = parameters
    input_bias, bias = (rest.pop(0), rest.pop(0)) if biased else (None, None)
    weights = [matrix, bias, rest[0] if rest else None]
    x = functional.linear(x, input_matrix, input_bias)
    if torch.is_grad_enabled() and any(one is not None and one.requires_grad for one in (x, *first, *weights)):
        return _Recurrence.apply(direction, x, *first, *weights)  # type: ignore[no-untyped-call]
    with torch.no_grad(), _as_one_operation(direction):
        return direction.run(x, first, weights, 1)


def _is_looped(args: Sequence[Any]) -> bool:
    """PyTorch keeps short and packed sequences, calls that it would refuse, and those under autocast or a transform."""
    if len(args) != 9 or not isinstance(args[3], bool) or not isinstance(x := args[0], Tensor) or x.dim() != 3:
        return False
    is_plain = not torch.is_autocast_enabled("cpu") and torch._C._functorch.peek_interpreter_stack() is None
    return is_plain and x.numel() > 0 and x.shape[1 if args[8] else 0] > LONGEST_WRITTEN_OUT


def _network(name: str, cell: Cell, *args: Any, **kwargs: Any) -> Any:
    if kwargs or not _is_looped(args):
        return NotImplemented
    x, first, parameters, biased, layers, dropout, training, bidirectional, batch_first = args
    first = [first] if isinstance(first, Tensor) else first
    directions = 2 if bidirectional else 1
    each = len(parameters) // (layers * directions)
    x, last = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        x = functional.dropout(x, dropout) if layer > 0 and training and dropout > 0 else x
        outputs = []
        for place in range(layer * directions, (layer + 1) * directions):
            direction = _Direction(name, cell, place % directions == 1, len(first))
            own = list(parameters[place * each : (place + 1) * each])
            *states, output = _layer(direction, x, [state[place] for state in first], own, biased)
            last.append(states)
            outputs.append(output)
        x = torch.cat(outputs, -1)
    return x.transpose(0, 1) if batch_first else x, *(torch.stack(states) for states in zip(*last, strict=True))


_CELLS: dict[str, Cell] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": lambda x, h, _: [(x + h).tanh()],
    "rnn_relu": lambda x, h, _: [(x + h).relu()],
}
#: By the function of PyTorch that each stands for. One may return NotImplemented to leave the call to PyTorch.
RECURRENCES: dict[Any, Callable[..., Any]] = {
    getattr(torch, name): functools.partial(_network, name, cell) for name, cell in _CELLS.items()
}
