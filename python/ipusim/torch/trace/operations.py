"""How the recorder treats each of ATen's operations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, decomposition_table
from torch._ops import OpOverload

from ipusim.torch.rules.table import DECOMPOSITIONS, RULES
from ipusim.torch.trace.nodes import arguments_of

aten = torch.ops.aten
Function = Callable[..., Any]

#: These give views, though their schemas do not say so.
_UNDECLARED_VIEWS: dict[OpOverload, OpOverload] = {
    aten._unsafe_view.default: aten.view.default,
    aten.unsafe_split.Tensor: aten.split.Tensor,
    aten.unsafe_split_with_sizes.default: aten.split_with_sizes.default,
}
#: These use only the shape and the type of their first argument.
_SHAPED_BY_FIRST = frozenset(
    {"fill", "zero", "uniform", "normal_functional", "random", "exponential", "cauchy", "geometric", "log_normal"}
)
#: These raise an exception on the host for some values. Each gives whether it would, and what it would say.
CHECKS: dict[OpOverload, Function] = {
    aten._assert_async.default: lambda holds: (holds == 0, "an assertion has failed"),
    aten._assert_async.msg: lambda holds, message: (holds == 0, message),
    aten._linalg_check_errors.default: lambda codes, name, is_matrix: (
        codes.any(),
        f"{name} was given a matrix that is singular, or not positive-definite",
    ),
}
_FACTORY_OPTIONS = ("dtype", "layout", "device", "pin_memory")


def _entry(table: Mapping[str, Function], op: OpOverload) -> Function | None:
    is_known = op.namespace in ("aten", "ipusim")
    return (table.get(op.__name__) or table.get(op.overloadpacket.__name__)) if is_known else None


def rule_for(op: OpOverload) -> Function | None:
    return _entry(RULES, op)


@functools.cache
def _pytorch_decompositions() -> dict[Any, Function]:
    return {**decomposition_table, **dict(core_aten_decompositions().items())}


def _has_kernel(op: OpOverload, key: str) -> bool:
    return bool(
        torch._C._dispatch_has_kernel(op.name()) and torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key)
    )


def _inputs(op: OpOverload, without: Sequence[str] = ()) -> list[tuple[str, str]]:
    return [(one.name, str(one.type)) for one in op._schema.arguments if not one.is_out and one.name not in without]


def _functional_variant(op: OpOverload) -> OpOverload | None:
    """The operation that returns what this one writes, after any results of its own."""
    name = op.overloadpacket.__name__
    name = name.replace("__i", "__", 1) if name.startswith("__i") else name.removesuffix("_")
    packets = [getattr(aten, one) for one in (name, f"{name}_functional") if hasattr(aten, one)]
    others = [getattr(packet, overload) for packet in packets for overload in packet.overloads()]
    others = [one for one in others if torch._C._dispatch_has_kernel(one.name()) and not one._schema.is_mutable]
    # Where a factory has `out`, that stands for its options.
    for without in ((), _FACTORY_OPTIONS):
        if found := [one for one in others if _inputs(one, without) == _inputs(op, without)]:
            variant: OpOverload = found[0]
            return variant
    return None


@dataclass(frozen=True)
class Operation:
    op: OpOverload
    #: Set if it only makes or changes views, and so needs no node.
    view: OpOverload | None
    #: Set if it is nothing but calls of other operations, with whatever aliasing those have.
    composite: Function | None
    own_decomposition: Function | None
    has_rule: bool
    pytorch_decomposition: Function | None
    #: The position and the name of each argument that it writes to.
    written: Sequence[tuple[int, str]]
    functional: OpOverload | None
    is_random: bool
    ignores_first: bool

    def targets(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[torch.Tensor]:
        """The tensors that a call writes to."""
        return arguments_of(torch.Tensor, [args[i] if i < len(args) else kwargs.get(name) for i, name in self.written])


@functools.cache
def operation_of(op: OpOverload) -> Operation:
    name, implicit = op.overloadpacket.__name__, torch._C.DispatchKey.CompositeImplicitAutograd
    # PyTorch's primitives, which its decompositions use, each have an equivalent in ATen.
    composite: Function | None = getattr(op, "impl_aten", None)
    fallback = _pytorch_decompositions().get(op)
    if _has_kernel(op, implicit.name):
        kernel = functools.partial(op._op_dk, implicit)
        composite, fallback = (None, fallback or kernel) if _has_kernel(op, "CPU") else (kernel, None)
    arguments = enumerate(op._schema.arguments)
    written = [(place, one.name) for place, one in arguments if one.alias_info and one.alias_info.is_write]
    is_view = composite is None and (op.is_view or torch.Tag.inplace_view in op.tags)
    return Operation(
        op,
        op if is_view else _UNDECLARED_VIEWS.get(op),
        composite,
        _entry(DECOMPOSITIONS, op),
        rule_for(op) is not None,
        fallback,
        written,
        _functional_variant(op) if written and op.namespace == "aten" else None,
        torch.Tag.nondeterministic_seeded in op.tags,
        name in _SHAPED_BY_FIRST or name.endswith("_like") or name.startswith("new_") or op is aten.bernoulli.p,
    )
