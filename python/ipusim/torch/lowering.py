"""Turning a trace's nodes into operations of a graph."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ipusim import _core
from ipusim._core import Value
from ipusim.errors import InputError, during
from ipusim.torch import custom_ops, strides
from ipusim.torch.enums import Liveness
from ipusim.torch.options import Options
from ipusim.torch.plan import Plan
from ipusim.torch.residency import Moves, moves_of
from ipusim.torch.rules import Call
from ipusim.torch.rules.table import stored_as
from ipusim.torch.senders import placed
from ipusim.torch.shared_state import SharedState
from ipusim.torch.side_streams import SideStreams
from ipusim.torch.tensors import as_numpy, tensor_type
from ipusim.torch.trace.nodes import Body, Kind, Node, Origin, Traced, listed, map_arguments, needed_for, under_views
from ipusim.torch.trace.operations import rule_for
from ipusim.torch.trace.stand_ins import Key

#: Starts the label of a step that stops the run, as PyTorch would raise an exception.
FAILED_CHECK = "a failed check at "


@functools.lru_cache(4096)
def _without_data(dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="meta")


def _described(value: Traced) -> torch.Tensor:
    return _without_data(value.dtype, value.shape)


def _settled(value: Value, wanted: Traced) -> Value:
    """Rules leave the last cast and broadcast to this."""
    value = stored_as(value, _core.narrowed(tensor_type(wanted.dtype).dtype))
    if tuple(value.shape) == wanted.shape:
        return value
    return (_core.reshape if value.elements == math.prod(wanted.shape) else _core.broadcast_to)(value, wanted.shape)


def _softmax_rounded_by(node: Node) -> Node | None:
    """The float32 softmax that the node converts to 16 bits, if it does. Its exponentials need be no wider."""
    if node.op is not torch.ops.aten._to_copy.default or not (result := node.results[0]) or not result.shape:
        return None
    source: Node = node.args[0].node
    is_half = result.dtype in (torch.float16, torch.bfloat16)
    return source if source.op is torch.ops.aten._softmax.default and is_half else None


def _name_nodes(graph: _core.Graph, origin: Origin) -> None:
    """The label leaves the module out, since it may become part of code that all the layers share."""
    operator = origin.operation.removeprefix("aten.").split(".")[0]
    start, place = "gradient of " * origin.in_backward, f"{operator} at {Path(origin.file).name}:{origin.line}"
    module = "/".join(filter(None, (origin.module, origin.scope)))
    label, name = (start + "/".join(filter(None, (path, place))) for path in (origin.scope, module))
    graph.name_nodes(label, name, module, operator)


class Lowering:
    """One micro-batch."""

    def __init__(
        self,
        plan: Plan,
        shared: SharedState,
        options: Options,
        side_streams: SideStreams,
        load: Callable[[Key], Value],
        store: Callable[[str, Value], None],
    ) -> None:
        """`load` gives a placeholder's value, and is called just before its first use. `store` changes a buffer."""
        self.plan, self.shared, self.graph, self.options = plan, shared, shared.graph, options
        self.side_streams, self.load, self.store = side_streams, load, store
        #: By node: what to call as soon as it has been added.
        self.followers: dict[Node, list[Callable[[], None]]] = {}
        self._results: dict[Node, Sequence[Value | None]] = {}
        self._forward: set[Node] = set()
        self._recomputed: _core.Recomputation | None = None
        self._moves: dict[Node, Moves] = {}
        self._put_aside: dict[Traced, _core.RemoteBuffer] = {}
        #: The views that have been added, by the value under them.
        self._views: dict[Traced, list[Node]] = {}

    def run(self, recompute_from: Value | None) -> None:
        """If it is given the first value of the forward pass, the backward pass works most of that out again."""
        nodes = self.plan.trace.nodes
        split = next((i for i, node in enumerate(nodes) if node.origin and node.origin.in_backward), len(nodes))
        away = {name for name in self.shared.tensors if name in self.shared.remote or self.shared.has_shards(name)}
        moves_activations = not self.options.TensorLocations.activations.on_chip
        if self.options._is_phased() or (self.plan.trace.gradients and (away or moves_activations)):
            self._moves = moves_of(self.plan, self.options, away, recompute_from is not None)
        self._add_all(nodes[:split])
        # The host sends every input, whether or not the model uses it.
        for key, value in self.plan.trace.placeholders.items():
            if isinstance(key, int):
                self.value(value)
        if recompute_from is not None:
            self._forward, self._recomputed = set(self._results), _core.Recomputation(recompute_from)
        self._add_all(nodes[split:])
        self._forward = set()

    def value(self, wanted: Traced) -> Value:
        if wanted.node not in self._results:
            for node in needed_for([wanted.node], known=self._results):
                self._add(node)
        if (value := self._results[wanted.node][wanted.index]) is None:
            raise InputError(f"{wanted.node.origin}: the device does not give its result number {wanted.index}")
        return self._recomputed(value) if self._recomputed and wanted.node in self._forward else value

    def _add_all(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node in self._moves:
                self._move(self._moves[node])
            if node in self.plan.needed and node not in self._results:
                self._add(node)
            for follower in self.followers.get(node, ()):
                follower()

    def _move(self, moves: Moves) -> None:
        """The stores share an exchange, and so do the loads. Unless the liveness forbids it, that is the same one."""
        self.graph.set_label("remote tensors")
        with ExitStack() as exchange:
            exchange.enter_context(_core.merge_exchange(self.graph))
            for value in moves.leaving:
                leaving = self.value(value)
                with self._transferring(value):
                    buffer = self._put_aside[value] = self.graph.remote_buffer(
                        f"activation {next(self.shared.numbers)}"
                    )
                    self.graph.remote_store(buffer, leaving)
            if self.options._liveness() == Liveness.OffChipAfterFwdNoOverlap:
                exchange.enter_context(_core.merge_exchange(self.graph))
            for value in moves.arriving:
                if value not in self._put_aside:
                    self._add(value.node)
                    continue
                results = list(self._results[value.node])
                with self._transferring(value):
                    results[value.index] = self.graph.remote_load(self._put_aside[value])
                self._results[value.node] = results
        # Any view of what has arrived is made again, so that nothing keeps the old copy on the chip.
        for node in (node for value in moves.arriving for node in self._views.pop(value, ())):
            self._results.pop(node, None)

    def _transferring(self, activation: Traced) -> AbstractContextManager[None]:
        return placed(self.graph, self.plan.chip_of(activation), self.options.TensorLocations.activations.io_tiles)

    @contextmanager
    def _directed(self, node: Node, origin: Origin) -> Iterator[None]:
        _name_nodes(self.graph, origin)
        with ExitStack() as stack:
            if origin.chip is not None and self.plan.stages != [0]:
                stack.enter_context(_core.on_chip(self.graph, origin.chip))
            stack.enter_context(
                _core.with_partials(self.graph, _core.DataType[origin.partials or self.options.Precision.partials_type])
            )
            is_long = any(result and result.dtype == torch.int64 for result in node.results)
            stack.enter_context(_core.checking_overflow(self.graph, is_long))
            if origin.in_backward and origin.operation == "aten.add.Tensor":
                # This sums a tensor's gradients. If it were fused, every term would be kept until the last is there.
                stack.enter_context(_core.sealed(self.graph))
            yield

    def _add(self, node: Node) -> None:
        args, kwargs = map_arguments(self.value, Traced, (node.args, node.kwargs))
        if (origin := node.origin) is None:
            self._results[node] = [self._floating(node, args)]
            return
        if node.bodies:
            self._load_for(node)
            with self._directed(node, origin):
                self._results[node] = self._loop(node, args) if node.op is Kind.loop else self._branch(node, args[0])
            return
        try:
            if origin.companions is not None and len(together := self._companions(origin)) > 1:
                self._convolve_together(together, origin)
                return
            with during(f"lowering {origin}"), self._directed(node, origin):
                results = zip(listed(self._compute(node, args, kwargs)), node.results, strict=True)
                self._results[node] = [
                    None if x is None or wanted is None else _settled(x, wanted) for x, wanted in results
                ]
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None

    def _companions(self, origin: Origin) -> list[Node]:
        nodes = self.plan.nodes
        found = [node for node in nodes if node.origin and node.origin.companions is origin.companions]
        return [node for node in found if node.origin and not node.origin.in_backward and not origin.in_backward]

    def _convolve_together(self, nodes: Sequence[Node], origin: Origin) -> None:
        """As the groups of one convolution."""
        x, weight, bias, *rest = zip(*(map_arguments(self.value, Traced, node.args) for node in nodes), strict=True)
        settings = [values[0] for values in rest]
        settings[-1] *= len(nodes)
        with during(f"lowering {origin}"), self._directed(nodes[0], origin):
            tensors = _core.concat(x, 1), _core.concat(weight, 0), None if bias[0] is None else _core.concat(bias, 0)
            joined = self._compute(nodes[0], [*tensors, *settings], {})
            for place, node in enumerate(nodes):
                result = node.results[0]
                assert result is not None
                channels = result.shape[1]
                part = _core.slice_of(joined, 1, place * channels, (place + 1) * channels, 1)
                self._results[node] = [_settled(part, result)]

    def _floating(self, node: Node, args: Sequence[Value]) -> Value:
        if node.op is Kind.view:
            self._views.setdefault(under_views(node.operands[0]), []).append(node)
            return strides.read(args[0], *node.detail)
        if node.op is Kind.constant:
            return self.graph.constant(as_numpy(node.detail))
        if node.op is Kind.placeholder:
            return self.load(node.detail)
        if node.op is Kind.carried:
            raise InputError("a tensor from the body of a for_loop is used after the loop; return it from the body")
        assert node.op is Kind.zeros and node.results[0] is not None
        return self.graph.filled(tensor_type(node.results[0].dtype, node.results[0].shape), 0)

    def _compute(self, node: Node, args: Any, kwargs: Any) -> Any:
        if (softmax := _softmax_rounded_by(node)) is not None and not self.plan.trace.gradients:
            assert node.results[0] is not None
            rounded = tensor_type(node.results[0].dtype).dtype
            return _core.softmax_as(self.value(softmax.args[0]), softmax.args[1], rounded, False)
        if not isinstance(node.op, Kind):
            rule = rule_for(node.op)
            assert rule is not None
            described = map_arguments(_described, Traced, (node.args, node.results))
            return rule(Call(self.graph, *described), *args, **kwargs)
        if node.op is Kind.replace:
            return strides.replace(self.graph, args[0], node.detail[0], args[1], node.detail[1])
        if node.op is Kind.checkpoint:
            return _core.recomputation_checkpoint(args[0])
        if node.op in (Kind.print, Kind.host):
            return self.side_streams.transfer(node, args)
        if node.op is Kind.vertex:
            assert self.shared.code is not None
            return custom_ops.lower(self.shared.code, node, args)
        if node.op is Kind.check:
            self._stop_if(args[0], f"{FAILED_CHECK}{node.origin}: {node.detail}")
            return []
        assert node.op is Kind.convert and node.results[0] is not None
        narrows = (node.args[0].dtype, node.results[0].dtype) == (torch.int64, torch.int32)
        return _core.wrap_to_int32(args[0]) if narrows else args[0]

    def _stop_if(self, wrong: Value, label: str) -> None:
        """The tiles stop at an index that is out of range. The variable keeps the lookup from being left out."""
        self.graph.set_label(label)
        index = _core.reshape(_core.cast(wrong, _core.DataType.int32), [1])
        found = self.graph.variable(f"check {next(self.shared.numbers)}", np.zeros(1, np.int32))
        self.graph.assign(found, _core.gather(self.graph.read(found), index, 0, False))

    def _load_for(self, scope: Node) -> None:
        """What a loop or a branch loaded, or worked out again, could not be used after it."""
        for node in needed_for([scope], known=self._results):
            if node.op is Kind.placeholder:
                self._add(node)
            for operand in node.operands:
                if operand.node in self._forward:
                    self.value(operand)

    def _body(self, body: Body) -> list[Value]:
        outer = dict(self._results)
        self._add_all(body.nodes)
        results = [self.value(result) for result in body.results]
        self._results = outer
        return results

    def _loop(self, node: Node, first: Sequence[Value]) -> list[Value]:
        (body,) = node.bodies
        names = [self.plan.kept_in_place.get(result) if result else None for result in node.results]
        for name, operand, value in zip(names, node.operands, first, strict=True):
            if name and operand is not (old := self.plan.trace.placeholders[name]):
                # What else uses the buffer's old value must get it before the loop replaces it.
                self.value(old)
                self.store(name, value)

        def with_buffers(carried: Sequence[Value]) -> list[Value]:
            others = iter(carried)
            return [self.load(name) if name else next(others) for name in names]

        def without_buffers(values: Sequence[Value]) -> list[Value]:
            return [value for name, value in zip(names, values, strict=True) if not name]

        def iteration(carried: Sequence[Value]) -> list[Value]:
            assert body.carried is not None
            self._results[body.carried] = with_buffers(carried)
            results = self._body(body)
            for name, value in zip(names, results, strict=True):
                if name:
                    self.store(name, value)
            return without_buffers(results)

        if node.detail is None:
            return with_buffers(self.graph.repeat_while(without_buffers(first), iteration))
        return with_buffers(self.graph.repeat(node.detail, without_buffers(first), iteration))

    def _branch(self, node: Node, test: Value) -> list[Value]:
        return _core.conditional(test, lambda: self._body(node.bodies[0]), lambda: self._body(node.bodies[1]))
