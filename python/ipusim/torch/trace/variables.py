"""The variables outside a model that its own code names: globals, those of closures, and the attributes of classes."""

from __future__ import annotations

import dis
import functools
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator, MutableMapping
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import torch
from torch import nn

from ipusim._places import PACKAGE

#: Installed code is not looked into. Its globals are caches and registries, and it calls a great deal more.
_LIBRARIES = (
    PACKAGE,
    "<frozen",
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    # PyTorch may be elsewhere: in the user's or the system's packages, or in another environment.
    f"{Path(torch.__file__).parent}/",
)


def _globals_in(code: CodeType) -> set[str]:
    own = {step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")}
    return own.union(*(_globals_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


class _Scope(MutableMapping[str, Any]):
    """What one function or class can see."""

    def __init__(self, owner: FunctionType | type) -> None:
        self._owner = owner
        is_class = isinstance(owner, type)
        code = getattr(owner, "__code__", None)
        self._cells = (
            dict(zip(code.co_freevars, getattr(owner, "__closure__", None) or (), strict=True)) if code else {}
        )
        self._table: Any = vars(owner) if is_class else getattr(owner, "__globals__")  # noqa: B009
        names = _globals_in(code) if code else self._table
        self._names = sorted(name for name in {*names, *self._cells} if not name.startswith("__"))

    def __getitem__(self, name: str) -> Any:
        try:
            return self._cells[name].cell_contents if name in self._cells else self._table[name]
        except ValueError:
            raise KeyError(name) from None

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self._cells:
            self._cells[name].cell_contents = value
        elif isinstance(self._owner, type):
            setattr(self._owner, name, value)
        else:
            self._table[name] = value

    def __delitem__(self, name: str) -> None:
        if name in self._cells:
            del self._cells[name].cell_contents
        else:
            del self._table[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._names if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _function_of(value: Any) -> FunctionType | None:
    """The user's own function behind a method, a partial or a decorator."""
    value = value.func if isinstance(value, functools.partial) else value
    value = value.__func__ if inspect.ismethod(value) or isinstance(value, staticmethod | classmethod) else value
    value = inspect.unwrap(value) if isinstance(value, FunctionType) else None
    return value if isinstance(value, FunctionType) and not value.__code__.co_filename.startswith(_LIBRARIES) else None


def is_users_class(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return kind.__module__ == "__main__" or (file is not None and not file.startswith(_LIBRARIES))


def _candidates(model: nn.Module) -> Iterable[Any]:
    for module in model.modules():
        yield from (type(module), *vars(module).values())
        yield from (*module._forward_pre_hooks.values(), *module._forward_hooks.values())


def scopes_of(model: nn.Module, *functions: object) -> list[MutableMapping[str, Any]]:
    """Those of the model's classes, functions and hooks, and of all that they name in turn."""
    scopes: dict[int, MutableMapping[str, Any]] = {}
    classes: set[type] = set()
    waiting = [*_candidates(model), *functions]
    while waiting:
        if isinstance(value := waiting.pop(), type) and value not in classes:
            classes.add(value)
            waiting += value.__bases__
            if any(map(_function_of, vars(value).values())):
                scopes[id(value)] = _Scope(value)
                waiting += [member for name, member in vars(value).items() if name != "__init__"]
        elif (function := _function_of(value)) and id(function) not in scopes:
            scopes[id(function)] = _Scope(function)
            waiting += scopes[id(function)].values()
        elif callable(value) and not isinstance(value, type) and type(value) not in classes:
            waiting.append(type(value))
    return list(scopes.values())
