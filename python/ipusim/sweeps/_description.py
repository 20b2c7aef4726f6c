"""Writing a sweep that is given as a dict to a file, for the command to read."""

from __future__ import annotations

import inspect
import json
import os
import symtable
import textwrap
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ipusim.errors import InputError


def _import_of(name: str, value: object, function: Callable[..., Any]) -> str:
    """A line that gives a name outside a function the value that it has here."""
    if isinstance(value, ModuleType):
        return f"import {value.__name__} as {name}\n"
    if isinstance(value, bool | int | float | str | None):
        return f"{name} = {value!r}\n"
    home, own = getattr(value, "__module__", "__main__"), getattr(value, "__qualname__", ".")
    if home == "__main__" or "." in own:
        raise InputError(
            f"each point runs {function.__name__} in a process of its own, which would not have '{name}'; define that "
            "within the function, or put both in a file"
        )
    return f"from {home} import {own} as {name}\n"


def _place_of(function: Callable[..., Any], folder: Path) -> str:
    """FILE:FUNCTION. A function of a notebook, or of the script that is running, is first copied to a file."""
    if not inspect.isfunction(function) or not function.__name__.isidentifier():
        raise InputError(f"a PyTorch workload must be a function that was made with def, not {function!r}")
    if function.__module__ != "__main__" and function.__qualname__ == function.__name__:
        return f"{inspect.getfile(function)}:{function.__name__}"
    try:
        source = textwrap.dedent(inspect.getsource(function))
    except OSError:
        raise InputError(f"the source of {function.__name__} cannot be found; put the function in a file") from None
    outer = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    used = _global_names(symtable.symtable(source, function.__name__, "exec")) - {function.__name__}
    path = folder / f"workload_{function.__name__}.py"
    imports = "".join(_import_of(name, outer[name], function) for name in sorted(used & outer.keys()))
    path.write_text(f"{imports}\n\n{source}", encoding="utf-8")
    return f"{path}:{function.__name__}"


def _global_names(scope: symtable.SymbolTable) -> set[str]:
    own = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
    return own.union(*map(_global_names, scope.get_children()))


def _located(key: str, value: Any, folder: Path) -> Any:
    """The file is in the output folder, so a path in it must not be relative."""
    if isinstance(value, list | tuple):
        return [_located(key, one, folder) for one in value]
    if callable(value):
        return _place_of(value, folder)
    if key == "config" and not Path(value).is_file():
        return value
    return str(Path(value).absolute())


def _plain(value: Any) -> Any:
    """For what JSON has no form of, such as a path, a range or an array of NumPy."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise InputError(f"a sweep's values are numbers, words and lists of those, and {value!r} is none")


def write_description(description: Mapping[str, Any], folder: Path) -> Path:
    """Gives the file, which is JSON and therefore YAML."""
    folder.mkdir(parents=True, exist_ok=True)
    keys = {
        key: _located(key, value, folder) if key in ("model", "pytorch", "config") else value
        for key, value in description.items()
    }
    path = folder / "description.yaml"
    path.write_text(json.dumps(keys, indent=2, ensure_ascii=False, default=_plain), encoding="utf-8")
    return path
