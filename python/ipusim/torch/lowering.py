"""Turning a trace's nodes into operations of a graph."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from torch import Tensor, fx
from torch.utils._pytree import tree_leaves

from ipusim import _core
from ipusim._core import Value
from ipusim.errors import InputError
from ipusim.torch.rules import RULES, Call
from ipusim.torch.rules.table import is_float
from ipusim.torch.tensors import as_numpy, is_supported, tensor_type
from ipusim.torch.tracing import Origin, Trace


def _rule_name(node: fx.Node) -> str:
    return str(node.target).split(".")[1]


class Plan:
    """What of a trace is needed, and where."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        nodes = list(trace.module.graph.nodes)
        self.placeholders = [node for node in nodes if node.op == "placeholder"]
        self.results: list[fx.Node] = tree_leaves(nodes[-1].args)
        marked = [node for node in nodes if self.origin(node).mark]
        needed = {*self.results, *marked}
        for node in reversed(nodes):
            if node in needed:
                needed.update(node.all_input_nodes)
        self.nodes = [node for node in nodes if node in needed and node.op != "placeholder"]
        self._check()

        chips = [chip for node in self.nodes if (chip := self.origin(node).chip) is not None and node in trace.origins]
        #: The chip of each stage of the forward pass.
        self.stages = [chip for index, chip in enumerate(chips) if index == 0 or chip != chips[index - 1]] or [0]
        self.marks = [(node, mark) for node in marked if (mark := self.origin(node).mark)]

    def origin(self, node: fx.Node) -> Origin:
        """What functionalisation adds after the model has returned has none of its own."""
        return self.trace.origins.get(node) or Origin(str(node.target), "the model's result", 0, "", None, True, None)

    def home_of(self, placeholder: fx.Node) -> int:
        """The chip of its first user."""
        chips = (self.origin(user).chip for user in placeholder.users)
        return next((chip for chip in chips if chip is not None), self.stages[0])

    def _check(self) -> None:
        problems: dict[str, None] = {}
        for node in self.nodes:
            origin = self.origin(node)
            place = f"{origin.file}:{origin.line}: {origin.operation}"
            if node.op == "call_function" and node.target is not operator.getitem and _rule_name(node) not in RULES:
                problems[place if origin.operation == str(node.target) else f"{place}, through {node.target}"] = None
            for tensor in tree_leaves(node.meta.get("val")):
                if isinstance(tensor, Tensor) and not is_supported(tensor.dtype):
                    problems[f"{place}, for {tensor.dtype}"] = None
        if problems:
            raise InputError("the device lacks these operations:\n  " + "\n  ".join(problems))


class Lowering:
    """One micro-batch."""

    def __init__(
        self,
        plan: Plan,
        graph: _core.Graph,
        partials: _core.DataType,
        code: _core.TileCode | None,
        printed: Sequence[_core.Stream],
    ) -> None:
        self.plan, self.graph, self.partials, self.code = plan, graph, partials, code
        self.printed = iter(printed)
        self.values: dict[fx.Node, Any] = {}
        self.arguments: list[Value] = []
        self.vertex_results: list[Value] = []
        self.loaders: dict[fx.Node, Any] = {}
        trained = plan.trace.trained
        self.differentiates = bool(trained) and None in trained.values()

    def run(self, loaders: Sequence[Any]) -> list[Value]:
        """`loaders` has a function for each placeholder, which is called just before its first use."""
        self.loaders = dict(zip(self.plan.placeholders, loaders, strict=True))
        self._run_body(iter(self.plan.nodes))
        return [self._value(node) for node in self.plan.results]

    def _value(self, node: fx.Node) -> Any:
        if node not in self.values:
            self.values[node] = self.loaders[node]()
        return self.values[node]

    def _run_body(self, nodes: Iterator[fx.Node]) -> list[fx.Node]:
        """Up to the last of the marks that end a body. Returns those."""
        ends: list[fx.Node] = []
        starts: list[fx.Node] = []
        for node in nodes:
            mark = self.plan.origin(node).mark
            self._add(node)
            if mark and mark.kind == "loop" and len(starts := [*starts, node]) == mark.detail[1]:
                self._add_loop(mark.detail[0], starts, nodes)
                starts = []
            elif mark and mark.kind == "then":
                self._add_branch(node, nodes)
            elif mark and mark.kind == "end" and len(ends := [*ends, node]) == mark.detail:
                break
        return ends

    def _load_all(self) -> None:
        """What a loop or a branch loaded could not be used after it."""
        for placeholder in self.plan.placeholders:
            if placeholder.users:
                self._value(placeholder)

    def _add_loop(self, count: int, starts: Sequence[fx.Node], nodes: Iterator[fx.Node]) -> None:
        self._load_all()
        ends: list[fx.Node] = []

        def body(carried: Sequence[Value]) -> list[Value]:
            self.values.update(zip(starts, carried, strict=True))
            ends.extend(self._run_body(nodes))
            return [self.values[end] for end in ends]

        results = self.graph.repeat(count, [self.values[start] for start in starts], body)
        self.values.update(zip(ends, results, strict=True))

    def _add_branch(self, test: fx.Node, nodes: Iterator[fx.Node]) -> None:
        self._load_all()
        ends: list[fx.Node] = []

        def body() -> list[Value]:
            ends[:] = self._run_body(nodes)
            return [self.values[end] for end in ends]

        results = _core.conditional(self.values[test], body, body)
        self.values.update(zip(ends, results, strict=True))

    def _on_chip(self, chip: int | None) -> AbstractContextManager[None]:
        return nullcontext() if chip is None or self.plan.stages == [0] else _core.on_chip(self.graph, chip)

    def _add(self, node: fx.Node) -> None:
        origin = self.plan.origin(node)
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), self._value)
        name = origin.operation.removeprefix("aten.").split(".")[0]
        self.graph.set_label(
            f"{origin.scope}{'/' if origin.scope else ''}{name} at {Path(origin.file).name}:{origin.line}"
        )
        try:
            with self._on_chip(origin.chip):
                self.values[node] = self._result(node, origin, args, kwargs)
        except InputError as error:
            raise InputError(f"{origin.file}:{origin.line}: {origin.operation}: {error}") from None

    def _result(self, node: fx.Node, origin: Origin, args: Any, kwargs: Any) -> Any:
        if node.op == "get_attr":
            return self.graph.constant(as_numpy(getattr(self.plan.trace.module, str(node.target))))
        if node.target is operator.getitem:
            return args[0][args[1]]
        if origin.mark:
            return self._marked(origin.mark.kind, origin.mark.detail, args[0])
        differentiable = self.differentiates and origin.has_gradient
        call = Call(
            self.graph,
            self.partials,
            fx.node.map_arg(node.args, lambda one: one.meta["val"]),
            tree_leaves(node.meta["val"]),
            differentiable,
        )
        result = RULES[_rule_name(node)](call, *args, **kwargs)
        metas = node.meta["val"]
        if isinstance(metas, Tensor):
            result = self._settled(result, metas, origin)
            keeps_gradient = self.differentiates and origin.in_place and not origin.has_gradient and is_float(result)
            if keeps_gradient and args and isinstance(args[0], Value) and str(args[0].type) == str(result.type):
                return _core.with_slope(args[0], lambda _: result, lambda x, y: call.value(1))
            return result
        return [value and self._settled(value, meta, origin) for value, meta in zip(result, metas, strict=True)]

    def _settled(self, value: Value, meta: Tensor, origin: Origin) -> Value:
        """Rules leave the last cast and broadcast to this."""
        wanted = tensor_type(meta)
        value = _core.cast(value, _core.narrowed(wanted.dtype))
        if value.shape != wanted.shape:
            same_size = value.elements == meta.numel()
            value = (_core.reshape if same_size else _core.broadcast_to)(value, wanted.shape)
        return _core.detach(value) if self.differentiates and not origin.has_gradient and is_float(value) else value

    def _marked(self, kind: str, detail: Any, value: Value) -> Value:
        if kind == "checkpoint":
            return _core.recomputation_checkpoint(value)
        if kind == "print":
            self.graph.host_store(next(self.printed), value)
        elif kind == "argument":
            self.arguments.append(value)
        elif kind == "vertex":
            index, (_, name, scalars, parts, outputs) = detail
            if index == 0:
                assert self.code is not None
                types = [tensor_type(dtype, shape) for dtype, shape in outputs]
                self.vertex_results = _core.apply_vertex(self.code, name, self.arguments, types, scalars, parts)
                self.arguments = []
            return self.vertex_results[int(index)]
        return value
