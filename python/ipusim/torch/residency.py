"""When weights and activations come to the chip from remote buffers, and when activations leave it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, field

from ipusim.torch.enums import Liveness
from ipusim.torch.options import Options
from ipusim.torch.plan import Plan
from ipusim.torch.trace.nodes import Kind, Node, Traced, values_read


@dataclass
class Moves:
    leaving: list[Traced] = field(default_factory=list)
    arriving: list[Traced] = field(default_factory=list)


def _turns(nodes: Sequence[Node], by_phases: bool) -> list[list[Node]]:
    """Values move only between turns. A turn is one phase of one pass or, without phases, one node."""
    turns: list[list[Node]] = []
    present = None
    for node in nodes:
        assert node.origin is not None
        # A node without a chip stores a gradient, and has no phase of its own.
        own = present if node.origin.chip is None else (node.origin.phase, node.origin.in_backward)
        if not turns or not by_phases or own != present:
            turns.append([])
        turns[-1].append(node)
        present = own
    return turns


def _is_activation(value: Traced, options: Options) -> bool:
    is_state = value.node.op is Kind.placeholder and not isinstance(value.node.detail, int)
    return not is_state and not value.is_constant and options._is_remote("activations", math.prod(value.shape))


def moves_of(plan: Plan, options: Options, away: Container[str], recomputes: bool) -> dict[Node, Moves]:
    """By node: what moves just before it. `away` are the weights that are remote or sharded.

    A value is on the chip during *stays*, and each lasts from its first use to its last within a phase or a pass.
    A backward pass that recomputes fetches the weights again by itself, and keeps its few activations on the chip.
    """
    nodes = [node for node in plan.trace.nodes if node in plan.needed]
    nodes = [node for node in nodes if not (recomputes and node.origin and node.origin.in_backward)]
    turns = _turns(nodes, options._is_phased())
    turn_of = {node: number for number, turn in enumerate(turns) for node in turn}
    uses: dict[Traced, list[int]] = {}
    for number, turn in enumerate(turns):
        for value in values_read(turn):
            if value.node in turn_of or value.node.op is Kind.placeholder:
                uses.setdefault(value, [turn_of.get(value.node, number)]).append(number)

    def by_pass(number: int) -> bool:
        origin = turns[number][0].origin
        return origin is not None and origin.in_backward

    def stays(value: Traced, each_turn: bool) -> list[list[int]]:
        key: Callable[[int], Hashable] = int if each_turn else by_pass
        return [list(stay) for _, stay in itertools.groupby(uses[value], key)]

    def loads_ahead(number: int) -> bool:
        """The chips of a parallel phase load its weights while the other chips run the phase before."""
        origins = [turn[0].origin for turn in turns[max(number - 1, 0) : number + 1]]
        return len({origin.phase % options.execution_strategy.get("sets", 1) for origin in origins if origin}) > 1

    moves: dict[Node, Moves] = {}

    def before(number: int) -> Moves:
        return moves.setdefault(turns[number][0], Moves())

    for value in uses:
        if value.node.op is Kind.placeholder and value.node.detail in away:
            for stay in stays(value, options._is_phased()):
                before(stay[0] - 1 if loads_ahead(stay[0]) else stay[0]).arriving.append(value)
        elif not recomputes and _is_activation(value, options):
            first, *later = stays(value, options._liveness() == Liveness.OffChipAfterEachPhase)
            if later:
                before(first[-1] + 1).leaving.append(value)
            for stay in later:
                before(stay[0]).arriving.append(value)
    return moves
