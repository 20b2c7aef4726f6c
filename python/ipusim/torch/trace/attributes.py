"""A model's Python state: its modules' plain attributes, the variables that it names, and what those hold."""

from __future__ import annotations

import collections
import logging
import operator
import types
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from ipusim.torch.trace.variables import scopes_of

#: Containers are watched this deep within an attribute, and the members of longer ones are not looked into.
_MAX_DEPTH, _MAX_MEMBERS = 4, 1000
_PLAIN = (bool, int, float, complex, str, bytes, type(None))
_OPAQUE = (*_PLAIN, Tensor, np.ndarray, nn.Module, type, types.ModuleType, logging.Logger)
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

    def __init__(self, owner: nn.Module | Mapping[str, Any]) -> None:
        """Of a model, or of any named values."""
        self._watched: list[_Watched] = []
        self._seen: set[int] = set()
        if not isinstance(owner, nn.Module):
            for name, value in owner.items():
                self._look_into(value, name, 0, objects=True)
            return
        for name, module in owner.named_modules():
            for attribute, value in self._watch(vars(module), name, ".{}").items():
                if attribute == "_modules" and isinstance(value, dict):
                    self._watch(value, name, ".{!s}")
                elif attribute not in _FOLLOWED:
                    self._look_into(value, f"{name}.{attribute}", 1, objects=True)
        own = len(self._watched)
        for scope in scopes_of(owner):
            for name, value in self._watch(scope, "", "{}").items():
                self._look_into(value, name, 1, objects=True)
        for one in self._watched[own:]:
            one.is_variable = True

    def _watch(self, container: Any, path: str, pattern: str) -> dict[Any, Any]:
        self._watched.append(_Watched(container, path, pattern))
        return self._watched[-1].copy

    def _look_into(self, value: Any, path: str, depth: int, objects: bool) -> None:
        """An object's own attributes are watched, as a configuration's are, but not those of the objects within it."""
        if isinstance(value, _OPAQUE) or depth > _MAX_DEPTH or id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, dict | list | collections.deque):
            members, pattern = self._watch(value, path, "[{!r}]"), "[{!r}]"
        elif isinstance(value, tuple):
            members, pattern = dict(enumerate(value)), "[{}]"
        elif objects and not callable(value) and isinstance(getattr(value, "__dict__", None), dict):
            members, pattern, objects = self._watch(vars(value), path, ".{!s}"), ".{}", False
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
