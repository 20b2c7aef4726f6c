"""Reading a file of options, without running it as Python."""

import ast
import os
from enum import EnumType
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from ipusim._target import PathLike
from ipusim.errors import InputError
from ipusim.torch import enums
from ipusim.torch.strategies import (
    ParallelPhasedExecution,
    Phase,
    PipelinedExecution,
    SerialPhasedExecution,
    ShardedExecution,
    Stage,
    Strategy,
)


class _Reader:
    def __init__(self, options: object, section: type, locations: type) -> None:
        self.options, self.section = options, section
        choices = [value for value in vars(enums).values() if isinstance(value, EnumType) and value.__members__]
        strategies = PipelinedExecution, ShardedExecution, SerialPhasedExecution, ParallelPhasedExecution
        public = {one.__name__: one for one in (*strategies, Phase, Stage, locations, *choices)}
        types = {name: getattr(torch, name) for name in ("half", "float", "float16", "float32")}
        self.names = {**public, "poptorch": SimpleNamespace(**public), "torch": SimpleNamespace(**types)}

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name):
                return self.names[name] if name in self.names else self.member(self.options, name)
            case ast.Attribute(value=owner, attr=name):
                return self.member(self.evaluate(owner), name)
            case ast.Call(func=function, args=args, keywords=keywords):
                values = {keyword.arg or "": self.evaluate(keyword.value) for keyword in keywords}
                return self.evaluate(function)(*map(self.evaluate, args), **values)
        return ast.literal_eval(node)

    def member(self, owner: object, name: str) -> Any:
        is_ours = isinstance(owner, (self.section, SimpleNamespace, Stage, Phase, Strategy, EnumType))
        if not is_ours or name == "loadFromFile" or (name.startswith("_") and name != "_Popart"):
            raise InputError(f"'{name}' cannot be used in a file of options")
        return getattr(owner, name)


def apply(path: PathLike, options: object, section: type, locations: type) -> None:
    """`section` is the base of the classes whose setters may be called, and `locations` one that may be made."""
    try:
        lines = [line.strip() for line in Path(path).read_text(encoding="utf-8-sig").split("\n")]
        statements = ast.parse("\n".join(lines), os.fspath(path)).body
    except (OSError, ValueError, SyntaxError, RecursionError, MemoryError) as error:
        raise InputError(f"cannot read the options in {path}: {error}") from error
    for statement in statements:
        try:
            if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)):
                raise InputError("expected a call of a setter")
            _Reader(options, section, locations).evaluate(statement.value)
        except (AttributeError, TypeError, ValueError, RecursionError) as error:
            raise InputError(f"{path}:{statement.lineno}: {error}") from error
