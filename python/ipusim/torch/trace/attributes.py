"""A model's Python state: its modules' plain attributes, the variables that it names, and what those hold."""

from __future__ import annotations

import argparse
import collections
import io
import logging
import operator
import types
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from ipusim.torch.trace.variables import is_users_class, scopes_of

#: Containers are watched this deep within an attribute, and the members of longer ones are not looked into.
_MAX_DEPTH, _MAX_MEMBERS = 4, 1000
#: A larger NumPy array is not watched.
_MAX_ELEMENTS = 2**16
_PLAIN = (bool, int, float, complex, str, bytes, frozenset, type(None))
_OPAQUE = (*_PLAIN, Tensor, type, types.ModuleType, logging.Logger)
_RECORDS = (types.SimpleNamespace, argparse.Namespace)
#: These attributes of a module are followed in other ways.
_FOLLOWED = ("training", "_parameters", "_buffers")
_ABSENT = object()


@dataclass
class Change:
    path: str
    old: Any
    new: Any
    is_variable: bool = False

    @property
    def is_of_a_module(self) -> bool:
        """Whether a submodule has been replaced or removed."""
        return isinstance(self.old, nn.Module) and not self.is_variable


def _is_same(old: Any, new: Any) -> bool:
    if old is new or type(old) is not type(new):
        return old is new
    if isinstance(old, tuple):
        return len(old) == len(new) and all(map(_is_same, old, new))
    return isinstance(old, _PLAIN) and bool(old == new)


class _Parts(MutableMapping[str, Any]):
    """Named parts of an object that is no container of them."""

    def __init__(self, owner: Any, names: Sequence[str]) -> None:
        self.owner, self.names = owner, names

    def __getitem__(self, name: str) -> Any:
        return getattr(self.owner, name, _ABSENT)

    def __setitem__(self, name: str, value: Any) -> None:
        delattr(self.owner, name) if value is _ABSENT else setattr(self.owner, name, value)

    def __delitem__(self, name: str) -> None:
        self[name] = _ABSENT

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class _Whole(_Parts):
    """A set or an array, whose one part is a copy of all that it holds."""

    def __init__(self, owner: Any) -> None:
        super().__init__(owner, [""] if isinstance(owner, set) or owner.size <= _MAX_ELEMENTS else [])

    def __getitem__(self, name: str) -> Any:
        return frozenset(self.owner) if isinstance(self.owner, set) else self.owner.tobytes()

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(self.owner, set):
            self.owner.clear()
            self.owner.update(value)
        elif not self.owner.dtype.hasobject:
            self.owner[...] = np.frombuffer(value, self.owner.dtype).reshape(self.owner.shape)


def _fields_of(value: Any) -> MutableMapping[str, Any]:
    if isinstance(fields := getattr(value, "__dict__", None), dict):
        return fields
    members = [member for kind in type(value).__mro__ for member in vars(kind).items()]
    slots = [name for name, member in members if isinstance(member, types.MemberDescriptorType)]
    return _Parts(value, slots if is_users_class(type(value)) else [])


class _Watched:
    """A container, and a shallow copy of it."""

    def __init__(self, container: Any, path: str, pattern: str) -> None:
        self.container, self.path, self.pattern = container, path, pattern
        self.is_mapping = isinstance(container, MutableMapping)
        #: Whether it lies outside the model, among the variables that the model's code names.
        self.is_variable = False
        self.copy = self.members()

    def members(self) -> dict[Any, Any]:
        return dict(self.container if self.is_mapping else enumerate(self.container))

    def path_of(self, key: Any) -> str:
        return (self.path + self.pattern.format(key)).removeprefix(".")

    def changes(self) -> Iterator[Change]:
        values = self.container.values() if self.is_mapping else self.container
        same_values = len(values) == len(self.copy) and all(map(operator.is_, values, self.copy.values()))
        if same_values and (not self.is_mapping or self.container.keys() == self.copy.keys()):
            return
        now = self.members()
        for key in {**self.copy, **now}:
            old, new = self.copy.get(key, _ABSENT), now.get(key, _ABSENT)
            if not _is_same(old, new) and not (self.pattern == ".{}" and key in _FOLLOWED):
                yield Change(self.path_of(key), old, new, self.is_variable)

    def restore(self) -> None:
        if not self.is_mapping:
            self.container.clear()
            self.container.extend(self.copy.values())
            return
        # Another thread may be reading it, so it is never left empty.
        kept = _FOLLOWED if self.pattern == ".{}" else ()
        for key in self.container.keys() - self.copy.keys():
            del self.container[key]
        now = self.members()
        for key, value in self.copy.items():
            if key not in kept and now.get(key, _ABSENT) is not value:
                self.container[key] = value


class Attributes:
    """What they are now, to compare with later."""

    def __init__(self, owner: nn.Module | Mapping[str, Any], *functions: object) -> None:
        """Of a model and of functions that it calls, or of any named values."""
        self._watched: list[_Watched] = []
        self._seen: set[int] = set()
        #: The model's attributes that are iterators, whose state cannot be seen.
        self.iterators: list[str] = []
        if not isinstance(owner, nn.Module):
            for name, value in owner.items():
                self._look_into(value, name, 0, objects=True)
            return
        self._seen |= {id(vars(module)) for module in owner.modules()}
        for name, module in owner.named_modules():
            for attribute, value in self._watch(vars(module), name, ".{}").items():
                if attribute == "_modules" and isinstance(value, dict):
                    self._watch(value, name, ".{!s}")
                elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
                    self.iterators.append(f"{name}.{attribute}".removeprefix("."))
                elif attribute not in _FOLLOWED:
                    self._look_into(value, f"{name}.{attribute}", 1, objects=True)
        own = len(self._watched)
        for scope in scopes_of(owner, *functions):
            for name, value in self._watch(scope, "", "{}").items():
                self._look_into(value, name, 1, objects=True)
        for one in self._watched[own:]:
            one.is_variable = True

    def _watch(self, container: Any, path: str, pattern: str) -> dict[Any, Any]:
        self._watched.append(_Watched(container, path, pattern))
        return self._watched[-1].copy

    def _look_into(self, value: Any, path: str, depth: int, objects: bool) -> None:
        """A library's object is watched, as a configuration is, but not the library's objects within that."""
        if isinstance(value, _OPAQUE) or depth > _MAX_DEPTH or id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, dict | list | collections.deque):
            members, pattern = self._watch(value, path, "[{!r}]"), "[{!r}]"
        elif isinstance(value, tuple):
            members, pattern = dict(enumerate(value)), "[{}]"
        elif isinstance(value, nn.Module):
            members, pattern = {} if id(vars(value)) in self._seen else self._watch(vars(value), path, ".{!s}"), ".{}"
        elif isinstance(value, set | np.ndarray):
            members, pattern = self._watch(_Whole(value), path, ""), ""
        elif isinstance(value, _RECORDS) or is_users_class(type(value)) or (objects and not callable(value)):
            members, pattern, objects = self._watch(_fields_of(value), path, ".{!s}"), ".{}", False
        else:
            return
        for key, member in members.items() if len(members) <= _MAX_MEMBERS else ():
            self._look_into(member, path + pattern.format(key), depth + 1, objects)

    def changes(self) -> list[Change]:
        return [change for one in self._watched if one.container or one.copy for change in one.changes()]

    def restore(self, variables_too: bool = True) -> None:
        for one in self._watched:
            if (variables_too or not one.is_variable) and any(one.changes()):
                one.restore()
