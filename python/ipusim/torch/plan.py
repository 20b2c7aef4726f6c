"""What of a trace is needed, and on which chips."""

from __future__ import annotations

from torch._ops import OpOverload

from ipusim.errors import InputError
from ipusim.torch.options import Options
from ipusim.torch.tensors import is_supported
from ipusim.torch.trace.nodes import FLOATING, Kind, Node, Traced, walk
from ipusim.torch.trace.operations import rule_for
from ipusim.torch.trace.stand_ins import Key
from ipusim.torch.trace.tracer import Trace


class Plan:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.needed = dict.fromkeys(trace.needed)
        self.nodes = [node for node in walk(trace.nodes) if node in self.needed]
        self._check()
        loops = self.of_kind(Kind.loop)
        #: For a loop's values at the start of an iteration: what they were before the loop.
        self._firsts = {
            start: first
            for loop in loops
            if (carried := loop.bodies[0].carried)
            for start, first in zip(carried.results, loop.operands, strict=True)
        }
        #: The results of loops that are the last values of buffers, with the buffers' names. A loop keeps such a value
        #: in the buffer's own variable, so that there is no second copy.
        self.kept_in_place = {
            value: name
            for name, value in trace.changed_state.items()
            if value.node.op is Kind.loop
            and name not in trace.gradients
            and value.dtype == trace.placeholders[name].dtype
        }
        self._homes: dict[Node, int] = {}
        chips: list[int] = []
        for node in self.nodes:
            if node.origin is not None and (chip := node.origin.chip) is not None and node.op is not Kind.loop:
                chips += [] if node.origin.in_backward or node.sources == 0 else [chip]
                for operand in node.operands:
                    self._homes.setdefault(self.base_of(operand), chip)
        #: The chip of each stage of the forward pass.
        self.stages = [chip for index, chip in enumerate(chips) if index == 0 or chip != chips[index - 1]] or [0]

    def base_of(self, value: Traced) -> Node:
        while value.node.op is Kind.view or value in self._firsts:
            value = self._firsts.get(value) or value.node.operands[0]
        return value.node

    def is_pipelined(self, options: Options) -> bool:
        has_stages = len(self.stages) > 1 or (options.stages is not None and not self.trace.gradients)
        return bool(options.execution_strategy["pipelined"] and has_stages)

    def uses(self, placeholder: Key) -> bool:
        return self.trace.placeholders[placeholder].node in self.needed

    def of_kind(self, kind: Kind) -> list[Node]:
        return [node for node in self.nodes if node.op is kind]

    def home_of(self, placeholder: Key) -> int:
        """The chip of its first user."""
        return self._homes.get(self.trace.placeholders[placeholder].node, self.stages[0])

    def chip_of(self, result: Traced) -> int:
        node = self.base_of(result)
        if node.op is Kind.placeholder:
            return self.home_of(node.detail)
        return (
            self.stages[-1] if node.origin is None or node.origin.chip is None or not node.sources else node.origin.chip
        )

    def _check(self) -> None:
        problems: dict[str, None] = {}
        for node in (*self.nodes, *self.needed):
            if node.origin is None or node.op in FLOATING:
                continue
            if isinstance(node.op, OpOverload) and rule_for(node.op) is None:
                problems[
                    str(node.origin) + ("" if node.origin.operation == str(node.op) else f", through {node.op}")
                ] = None
            elif node.op is Kind.missing:
                problems[f"{node.origin}, through {node.detail}" if node.detail else str(node.origin)] = None
            for value in (*node.operands, *node.results):
                if value is not None and not is_supported(value.dtype):
                    problems[f"{node.origin}, for {value.dtype}"] = None
        if problems:
            raise InputError("the device lacks these operations:\n  " + "\n  ".join(problems))
