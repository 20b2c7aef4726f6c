"""The dispatch mode that turns ATen's operations on stand-ins into nodes."""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensor,
    UnsupportedOperatorException,
)
from torch.utils._python_dispatch import TorchDispatchMode

from ipusim.errors import InputError, during
from ipusim.torch.recording import Recording
from ipusim.torch.trace.constants import Constants, constant, on_host
from ipusim.torch.trace.errors import KEEP_AS_TENSOR, refusal, user_line
from ipusim.torch.trace.nodes import DEVICE_ONLY, Kind, Node, Origin, Traced, arguments_of, listed, map_arguments, zeros
from ipusim.torch.trace.operations import CHECKS, Function, Operation, aten, operation_of
from ipusim.torch.trace.reshaping import IN_PLACE_VIEWS, keeping_shapes
from ipusim.torch.trace.storages import Storage, Storages

_NEEDS_DATA = (DataDependentOutputException, DynamicOutputShapeException)
_NO_SHAPES = (*_NEEDS_DATA, UnsupportedOperatorException, NotImplementedError)
_INDEXING = (aten.index.Tensor, aten.index_put.default)


def _strided_view(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Where the host raises an error, a tensor without data lengthens its storage."""
    length = x.untyped_storage().nbytes()
    view: Tensor = aten.as_strided.default(x, *args, **kwargs)
    if view.untyped_storage().nbytes() > length:
        raise refusal("as_strided reaches memory outside the tensor's storage, or the part that the device is given")
    return view


class Recorder(TorchDispatchMode):
    """It lies below autograd, so it sees the backward pass as it sees the forward one."""

    supports_higher_order_operators = True

    def __init__(self, recording: Recording, stand_in: Callable[[Tensor], Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.recording, self._stand_in = recording, stand_in
        self.nodes: list[Node] = []
        self.storages = Storages(self.add)
        self.constants = Constants()
        #: Tensors that the model has made from the host's memory without copying it, as `from_numpy` does.
        self.borrowed: list[Tensor] = []
        #: How many random operations there have been. It is the state of the generator, as far as a model can tell.
        self.draws = 0
        #: Whether the model has written to memory that, with other strides, would be shared otherwise.
        self.depends_on_strides = False
        #: The storages that have been written by operations that autograd follows.
        self.written_with_gradient: set[Storage] = set()
        self._drawn: dict[str, Node] = {}
        self._is_blank = False
        self._origin: Origin | None = None
        self._decomposing: list[Operation] = []
        #: The forward operations, by the sequence number of the newest node that autograd had made.
        self._forward: list[tuple[int, Origin]] = []

    # Nodes.

    def origin(self, operation: str) -> Origin:
        if (function := torch._C._current_autograd_node()) is None:
            recording = self.recording
            module = recording.place[2] if recording.place else recording.modules.running()
            scope, module = "/".join(recording.scopes), module if recording.settings.names_modules else ""
            origin = Origin(operation, *user_line(), scope, recording.chip, module=module, phase=recording.phase)
            number = torch._C._autograd._get_sequence_nr() - 1
            if not self._forward or self._forward[-1][0] < number:
                self._forward.append((number, origin))
            return origin
        place = bisect.bisect_right(self._forward, function._sequence_nr(), key=lambda entry: entry[0])
        forward = self._forward[max(place - 1, 0)][1]
        # The node that stores a weight's gradient mirrors no operation.
        chip = None if hasattr(function, "variable") else forward.chip
        return dataclasses.replace(forward, operation=operation, chip=chip, in_backward=True)

    def add(self, node: Node, name: str = "") -> Node:
        node.origin = self._origin or self.origin(name or (node.op.name if isinstance(node.op, Kind) else str(node.op)))
        self.nodes.append(node)
        return node

    @contextmanager
    def collecting(self) -> Iterator[list[Node]]:
        """The nodes that are made meanwhile go to a list of their own."""
        outer, drawn = self.nodes, dict(self._drawn)
        self.nodes = []
        try:
            yield self.nodes
        finally:
            self.nodes, self._drawn = outer, drawn

    @contextmanager
    def as_one_operation(self, name: str) -> Iterator[None]:
        """The nodes that are made meanwhile all have this operation's origin, and so its label and its chip."""
        outer, self._origin = self._origin, self._origin or self.origin(name)
        try:
            yield
        finally:
            self._origin = outer

    def read(self, tensor: Tensor) -> Traced:
        return self.storages.read(self._stand_in(tensor))

    def tensor_of(self, value: Traced) -> Tensor:
        """A new, contiguous stand-in."""
        with self.blank():
            tensor = torch.empty(value.shape, dtype=value.dtype, device="cpu")
        self.storages.bind(tensor, value)
        return tensor

    @contextmanager
    def blank(self) -> Iterator[None]:
        """The stand-ins that are made meanwhile have no values yet."""
        outer, self._is_blank = self._is_blank, True
        try:
            with torch._C.DisableTorchFunction():
                yield
        finally:
            self._is_blank = outer

    def _converted(self, value: Traced, like: Tensor) -> Traced:
        dtype, shape = like.dtype, tuple(like.shape)
        if (value.dtype, value.shape) == (dtype, shape):
            return value
        return self.add(Node(Kind.convert, [value], key=(dtype, shape))).add_result(dtype, shape)

    # Operations.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, torch._ops.HigherOrderOperator):
            raise refusal(f"the device lacks PyTorch's {func.name()}; use ipusim.torch.cond or ipusim.torch.for_loop")
        if self._is_blank or func.namespace in ("prim", "profiler"):
            return func(*args, **(kwargs or {}))
        outer = self._origin
        self._origin = outer or self.origin(str(func))
        try:
            with torch._C.DisableTorchFunction():
                if func in (aten.lift_fresh.default, aten.lift_fresh_copy.default) and type(args[0]) is not FakeTensor:
                    self.borrowed += [] if args[0].untyped_storage().resizable() else [args[0]]
                    return self.tensor_of(constant(args[0]))
                operation, (args, kwargs) = (
                    operation_of(func),
                    map_arguments(self._stand_in, Tensor, (args, kwargs or {})),
                )
                is_followed = func.overloadpacket.__name__ in IN_PLACE_VIEWS or outer is not None
                # The host's kernel chooses the strides of an `out` that it resizes, and so what its old views show.
                has_out = operation.written and any(one.is_out for one in operation.op._schema.arguments)
                if is_followed or not (has_out or (operation.written and self.recording.training)):
                    return self._record(operation, args, kwargs)
                with keeping_shapes(self.storages, operation.targets(args, kwargs)):
                    return self._record(operation, args, kwargs)
        finally:
            self._origin = outer

    def _record(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        if operation.view is not None:
            if not operation.written and operation.op is not aten.detach.default:
                self.storages.of(args[0]).has_views = True
            if operation.op is aten.as_strided.default:
                return _strided_view(*args, **kwargs)
            return operation.view(*args, **kwargs)
        if operation.composite is not None:
            with self:
                return operation.composite(*args, **kwargs)
        if operation.op in CHECKS:
            with self:
                wrong, complaint = CHECKS[operation.op](*args, **kwargs)
            self.add(Node(Kind.check, [self.read(wrong)], detail=complaint))
            return None
        if operation.written:
            return self._in_place(operation, args, kwargs)
        if operation.op in _INDEXING:
            args = (args[0], [index for given in args[1] for index in self._without_mask(given)], *args[2:])
        try:
            results = operation.op(*args, **kwargs)
        except _NO_SHAPES as error:
            return self._without_shapes(operation, args, kwargs, error)
        tensors = [result for result in listed(results) if isinstance(result, Tensor)]
        if any(tensor.layout != torch.strided for tensor in tensors):
            raise InputError(f"{self._origin} gives a sparse tensor, and the device has only dense ones")
        if not any(tensor.numel() for tensor in tensors):
            return self._bound(
                results, [zeros(x.dtype, x.shape) if isinstance(x, Tensor) else None for x in listed(results)]
            )
        found = self._decomposed(operation, operation.own_decomposition, args, kwargs)
        if found is NotImplemented and not operation.has_rule:
            found = self._decomposed(operation, operation.pytorch_decomposition, args, kwargs)
        if found is NotImplemented:
            return self._as_node(operation, args, kwargs, results)
        # A decomposition may give views, or its own arguments, where the operation gives new tensors.
        pairs = zip(listed(found), listed(results), strict=True)
        values = [None if x is None or y is None else self._converted(self.read(x), y) for x, y in pairs]
        return self._bound(results, values)

    def _decomposed(self, operation: Operation, function: Function | None, args: Any, kwargs: Any) -> Any:
        # Some of PyTorch's decompositions lead back to their own operation, by way of one of its primitives.
        if function is None or self._decomposing.count(operation) > 1:
            return NotImplemented
        self._decomposing.append(operation)
        try:
            with self, during(f"decomposing {operation.op} for {self._origin}"):
                return function(*args, **kwargs)
        finally:
            self._decomposing.pop()

    def _as_node(self, operation: Operation, args: Any, kwargs: Any, results: Any) -> Any:
        first = [zeros(args[0].dtype, args[0].shape)] if operation.ignores_first and isinstance(args[0], Tensor) else []
        rest, named = map_arguments(self.read, Tensor, (tuple(args[len(first) :]), kwargs))
        node = Node(operation.op, (*first, *rest), named)
        if operation.is_random:
            # A model that restores the generator's state, as torch.utils.checkpoint does, must get the same draws.
            node = Node(operation.op, node.args, named, key=self.draws, sources=DEVICE_ONLY)
            self.draws += 1
            node = self._drawn.setdefault(node.digest, node)
        if not node.results:
            self.add(node)
            for result in listed(results):
                node.add_result(result.dtype, result.shape) if isinstance(result, Tensor) else node.results.append(None)
        return self._bound(results, node.results)

    def _bound(self, results: Any, values: Sequence[Traced | None]) -> Any:
        """The results, each with a storage of its own that holds its value."""
        remaining = iter(
            [value for result, value in zip(listed(results), values, strict=True) if isinstance(result, Tensor)]
        )

        def bind(result: Tensor) -> Tensor:
            result = torch.empty_like(result) if self.storages.find(result) else result
            missing = Node(Kind.missing, origin=self._origin, sources=DEVICE_ONLY)
            self.storages.bind(result, next(remaining) or missing.add_result(result.dtype, result.shape))
            return result

        return map_arguments(bind, Tensor, tuple(results) if isinstance(results, tuple) else results)

    def _without_shapes(self, operation: Operation, args: Any, kwargs: Any, error: Exception) -> Any:
        """For an operation whose results PyTorch cannot describe from its arguments' shapes alone."""
        operands = map_arguments(self.read, Tensor, (args, kwargs))
        if isinstance(error, _NEEDS_DATA) and all(value.is_constant for value in arguments_of(Traced, operands)):
            args, kwargs = map_arguments(self.constants.value, Traced, operands)
            with on_host():
                results = operation.op(*args, **kwargs)
            return map_arguments(lambda result: self.tensor_of(constant(result)), Tensor, results)
        found = self._decomposed(operation, operation.own_decomposition, args, kwargs)
        if found is not NotImplemented:
            return map_arguments(lambda result: self.tensor_of(self.read(result)), Tensor, found)
        assert self._origin is not None
        what = str(self._origin) + ("" if self._origin.operation == str(operation.op) else f", through {operation.op},")
        if isinstance(error, DataDependentOutputException):
            raise InputError(f"{what} needs a value that only the device will have; {KEEP_AS_TENSOR}") from None
        if isinstance(error, DynamicOutputShapeException):
            raise InputError(f"{what} has a shape that depends on its data; mask with torch.where instead") from None
        raise InputError(f"{what} is an operation that the device lacks") from error

    def _without_mask(self, index: Tensor | None) -> Sequence[Tensor | None]:
        """A constant mask picks as the positions of its true elements do."""
        if index is None or index.dtype != torch.bool or index.dim() == 0 or not self.read(index).is_constant:
            return [index]
        with self:
            return index.nonzero().unbind(1)

    def _in_place(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        targets = operation.targets(args, kwargs)
        if not self._decomposing:
            self._note_writes(targets, arguments_of(Tensor, (args, kwargs)))
        if operation.op is aten.copy_.default:
            self.storages.write(args[0], self._converted(self.read(args[1]), operation.op(*args, **kwargs)))
            return args[0]
        outs = {one.name for one in operation.op._schema.arguments if one.is_out}
        found = self._decomposed(operation, None if outs else operation.own_decomposition, args, kwargs)
        if found is NotImplemented and operation.functional is None:
            found = self._decomposed(operation, operation.pytorch_decomposition, args, kwargs)
            if found is NotImplemented:
                raise refusal(f"{operation.op} is an operation that the device lacks")
        if found is not NotImplemented:
            return found
        assert operation.functional is not None
        # The dispatcher leaves out arguments that have their defaults, and the variant's may be others.
        given = (
            *args,
            *(one.default_value for one in operation.op._schema.arguments[len(args) :] if not one.kwarg_only),
        )
        inputs = {name: value for name, value in kwargs.items() if name not in outs}
        if outs and not arguments_of(Tensor, args) and "dtype" not in inputs:
            inputs["dtype"] = targets[0].dtype
        computed = listed(self._record(operation_of(operation.functional), given, inputs))
        values = [self.read(result) for result in computed]
        # This makes PyTorch's own checks, and resizes what is given as `out`.
        results = operation.op(*args, **kwargs)
        own = len(values) - len(targets)
        for target, value in zip(targets, values[own:], strict=True):
            self.storages.write(target, self._converted(value, target))
        return results if own == 0 else computed[0] if own == 1 else tuple(computed[:own])

    def _note_writes(self, targets: Sequence[Tensor], operands: Sequence[Tensor]) -> None:
        with_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in operands)
        for storage in filter(None, map(self.storages.find, targets)):
            self.depends_on_strides |= storage.shared_by_strides
            self.written_with_gradient |= {storage} if with_gradient else set()
