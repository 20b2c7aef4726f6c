"""Arguments and results as a list of tensors, and the form around those."""

from __future__ import annotations

import collections
import copy
import enum
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ipusim.errors import InputError

MAX_DEPTH = 64


class ICustomArgParser:
    """The base class for telling an executor where the tensors are in an argument of your own class.

    Override both methods, and pass an instance to `registerCustomArgParser`. Tuples, lists, dicts and dataclasses need
    no parser.
    """

    def yieldTensors(self, struct: Any) -> Iterator[torch.Tensor]:
        """Yields each tensor that `struct` holds, always in the same order."""
        raise NotImplementedError

    def reconstruct(self, structure: Any, tensor_iterator: Iterator[torch.Tensor]) -> Any:
        """Returns an object like `structure`, with tensors from `tensor_iterator` in the order of `yieldTensors`."""
        raise NotImplementedError


_parsers: dict[type, ICustomArgParser] = {}


def registerCustomArgParser(arg_data_type: type, arg_parser: ICustomArgParser | None) -> None:
    """Has executors use `arg_parser` for objects of `arg_data_type` and its subclasses. None removes the parser."""
    if arg_parser is None:
        _parsers.pop(arg_data_type, None)
    elif isinstance(arg_parser, ICustomArgParser):
        _parsers[arg_data_type] = arg_parser
    else:
        raise InputError("a parser must be an object of a subclass of ICustomArgParser")


def _parser_for(value: object) -> ICustomArgParser | None:
    return next((_parsers[base] for base in type(value).__mro__ if base in _parsers), None) if _parsers else None


@dataclass
class Form:
    """Two forms are equal if one compiled program serves both."""

    #: "tensor", "value", "tuple", "list", "dict", "object", or "custom" for a parser's.
    kind: str
    #: Of a tensor its type and shape, and of a value its text.
    text: str = ""
    members: dict[Any, Form] = field(default_factory=dict)
    #: What it was found in. A file does not keep this, apart from plain values.
    like: Any = field(default=None, compare=False)

    def as_json(self) -> list[Any]:
        plain = self.kind == "value" and isinstance(self.like, bool | int | float | str)
        keys = [key if isinstance(key, int | str) else repr(key) for key in self.members]
        members = [[key, member.as_json()] for key, member in zip(keys, self.members.values(), strict=True)]
        return [self.kind, self.text, members, self.like if plain else None]

    @staticmethod
    def from_json(values: list[Any]) -> Form:
        kind, text, members, like = values
        return Form(kind, text, {key: Form.from_json(member) for key, member in members}, like)

    def difference(self, compiled: Form, path: str) -> str:
        if (self.kind, self.text, self.members.keys()) != (compiled.kind, compiled.text, compiled.members.keys()):
            if path:
                return f"{path} is {self}, but the model was compiled for {compiled}"
            given, wanted = (", ".join(map(str, form.members)) for form in (self, compiled))
            return f"the call has the arguments ({given}), but the model was compiled for ({wanted})"
        key = next(key for key, member in self.members.items() if member != compiled.members[key])
        return self.members[key].difference(
            compiled.members[key], f"{path}[{key!r}]" if path else f"the argument '{key}'"
        )

    def __str__(self) -> str:
        if self.kind in ("tuple", "list", "custom"):
            return f"a {self.kind} of {len(self.members)}"
        return self.text or f"a {self.kind} with {', '.join(map(str, self.members)) or 'nothing'}"

    def tensor_paths(self, path: str = "") -> Iterator[str]:
        if self.kind == "tensor":
            yield path
        for key, member in self.members.items():
            yield from member.tensor_paths(f"{path}[{key!r}]" if path else str(key))

    def key_orders(self) -> list[list[Any]]:
        """The order of each dict's keys, which equal forms need not have in common."""
        own = [list(self.members)] if self.kind == "dict" else []
        return own + [order for member in self.members.values() for order in member.key_orders()]

    def reversed(self) -> Form:
        """With the keys of each plain dict in the opposite order."""
        members = [(key, member.reversed()) for key, member in self.members.items()]
        is_plain = type(self.like) in (dict, collections.OrderedDict)
        like = type(self.like)() if is_plain else self.like
        return Form(self.kind, self.text, dict(members[::-1] if is_plain else members), like)

    def build(self, tensors: Iterator[torch.Tensor]) -> Any:
        if self.kind in ("tensor", "value"):
            return next(tensors) if self.kind == "tensor" else self.like
        members = {key: member.build(tensors) for key, member in self.members.items()}
        if self.kind == "custom" and (parser := _parser_for(self.like)):
            return parser.reconstruct(self.like, iter(members.values()))
        if self.kind in ("tuple", "list", "custom"):
            made = (list if self.kind == "list" else tuple) if self.like is None else type(self.like)
            return made(*members.values()) if hasattr(made, "_fields") else made(members.values())
        if self.like is None or type(self.like) is dict:
            return members if self.kind == "dict" else types.SimpleNamespace(**members)
        result = copy.copy(self.like)
        for key, member in members.items():
            if self.kind == "dict":
                result[key] = member
            else:
                vars(result)[key] = member
        return result


def flatten(value: Any, tensors: list[torch.Tensor], around: tuple[int, ...] = ()) -> Form:
    """Adds the value's tensors to the list."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or value.is_nested:
            raise InputError("an argument or a result is a sparse or nested tensor, and the device has only dense ones")
        tensors.append(value)
        return Form("tensor", f"a {str(value.dtype)[6:]} tensor of the shape {list(value.shape)}")
    if len(around) == MAX_DEPTH:
        raise InputError(f"an argument or a result is nested more than {MAX_DEPTH} deep")
    kind, members = ("value", {}) if id(value) in around else _taken_apart(value)
    before = len(tensors)
    forms = {key: flatten(member, tensors, (*around, id(value))) for key, member in members.items()}
    if kind == "value" or (kind == "object" and len(tensors) == before):
        # An array's own text leaves out most of a large one.
        text = f"an array of {value.tolist()}" if isinstance(value, np.ndarray) else repr(value)
        fields = "".join(f", {key}={member}" for key, member in forms.items())
        return Form("value", f"{type(value).__name__}{fields}" if forms else text, like=value)
    return Form(kind, members=forms, like=value)


def _taken_apart(value: Any) -> tuple[str, Mapping[Any, Any]]:
    if parser := _parser_for(value):
        return "custom", dict(enumerate(parser.yieldTensors(value)))
    if isinstance(value, tuple | list):
        return "tuple" if isinstance(value, tuple) else "list", dict(enumerate(value))
    is_graph = any(base.__module__.startswith("torch_geometric.data") for base in type(value).__mro__)
    if isinstance(value, Mapping) or is_graph:
        return "dict", {key: value[key] for key in (sorted(value.keys()) if is_graph else value)}
    is_opaque = callable(value) or isinstance(value, enum.Enum | types.ModuleType)
    return ("object", vars(value)) if hasattr(value, "__dict__") and not is_opaque else ("value", {})
