"""Stand-ins that record what is done to them."""

from __future__ import annotations

import operator
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from ipusim.errors import InputError

_capturing = True


def disable_capture() -> None:
    """Forbids recording, so that any further step on a stand-in raises `InputError`. Recorded steps still replay."""
    global _capturing
    _capturing = False


def enable_capture() -> None:
    """Allows steps to be recorded again after `disable_capture`."""
    global _capturing
    _capturing = True


@dataclass(frozen=True)
class Slot:
    """The result of a step. 0 is the frame itself."""

    number: int

    def __repr__(self) -> str:
        return f"v{self.number}" if self.number else "frame"


def _substituted(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(_substituted(member, kind, change) for member in value)
    if type(value) is dict:
        return {key: _substituted(member, kind, change) for key, member in value.items()}
    if type(value) is slice:
        return slice(*_substituted((value.start, value.stop, value.step), kind, change))
    return value


@dataclass(frozen=True)
class Step:
    #: Or the dotted name of one.
    function: Callable[..., Any] | str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def describe(self, result: Slot) -> str:
        args = [*map(repr, self.args), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        forms: dict[object, str] = {
            operator.getitem: "{result} = {0}[{1}]",
            operator.setitem: "{0}[{1}] = {2}",
            operator.delitem: "del {0}[{1}]",
            operator.call: "{result} = {0}({rest})",
            getattr: "{result} = {0}.{name}",
            setattr: "{0}.{name} = {2}",
        }
        form = forms.get(self.function) or SYMBOLS.get(self.function) or "{result} = {function}({all})"
        name = getattr(self.function, "__name__", self.function)
        second = self.args[1] if len(self.args) > 1 else ""
        return form.format(
            *args, result=result, function=name, name=second, all=", ".join(args), rest=", ".join(args[1:])
        )


@dataclass
class Trace:
    steps: list[Step] = field(default_factory=list)

    def record(self, function: Callable[..., Any] | str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Slot:
        if not _capturing:
            raise InputError("a new value cannot be recorded after disable_capture()")

        def slot_of(capture: Capture) -> Slot:
            if capture._trace is not self:
                raise InputError("values of two traces cannot be mixed; trace one stream that has the columns of both")
            return capture._slot

        self.steps.append(Step(function, *_substituted((args, kwargs), Capture, slot_of)))
        return Slot(len(self.steps))

    def replay(self, frame: Any, wanted: Slot) -> Any:
        values = [frame.copy()]
        for number, step in enumerate(self.steps, 1):
            function = pkgutil.resolve_name(step.function) if isinstance(step.function, str) else step.function
            args, kwargs = _substituted((step.args, step.kwargs), Slot, lambda slot: values[slot.number])
            try:
                values.append(function(*args, **kwargs))
            except Exception as error:
                error.add_note(f"in the recorded step: {step.describe(Slot(number))}")
                raise
        return values[wanted.number]

    def __str__(self) -> str:
        return "\n".join(step.describe(Slot(number)) for number, step in enumerate(self.steps, 1))


class Capture:
    """A stand-in for a value that is computed from each frame, such as one of its columns.

    Operators, indexing, assignment, attributes, calls and NumPy's functions are recorded rather than run, and give
    further stand-ins. `str()` lists the recorded steps. Iterating over a stand-in, using it as a condition, or mixing
    those of two traces raises `InputError`.
    """

    _trace: Trace
    _slot: Slot

    def __init__(self, trace: Trace, slot: Slot) -> None:
        vars(self).update(_trace=trace, _slot=slot)

    def _record(self, function: Callable[..., Any] | str, *args: Any, **kwargs: Any) -> Any:
        return Capture(self._trace, self._trace.record(function, args, kwargs))

    def __getattr__(self, name: str) -> Any:
        # Pickling, copying and libraries ask for special names, and must not get a stand-in.
        if name.startswith("_"):
            raise AttributeError(name)
        return self._record(getattr, self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._record(setattr, self, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self._record(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._record(operator.setitem, self, key, value)

    def __delitem__(self, key: Any) -> None:
        self._record(operator.delitem, self, key)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._record(operator.call, self, *args, **kwargs)

    def __array_ufunc__(self, function: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return self._record(function if method == "__call__" else getattr(function, method), *args, **kwargs)

    def __array_function__(self, function: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._record(function, *args, **kwargs)

    def __bool__(self) -> bool:
        raise InputError("a traced value has no truth until a frame is there; use `where`, a mask or `filter`")

    def __iter__(self) -> Iterator[Any]:
        raise InputError("only a traced frame can be iterated over; assign this value to one of its columns")

    def __hash__(self) -> int:
        return id(self)

    def __str__(self) -> str:
        return str(self._trace)


SYMBOLS: dict[object, str] = {}


def _add_operators() -> None:
    def define(method: str, function: Callable[..., Any], swapped: bool = False) -> None:
        def record(self: Capture, *other: Any) -> Any:
            return self._record(function, *((*other, self) if swapped else (self, *other)))

        setattr(Capture, f"__{method}__", record)

    arithmetic = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
    arithmetic |= {"matmul": "@", "and": "&", "or": "|", "xor": "^"}
    comparisons = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
    for name, symbol in (arithmetic | comparisons).items():
        function = getattr(operator, f"__{name}__")
        SYMBOLS[function] = f"{{result}} = {{0}} {symbol} {{1}}"
        define(name, function)
        if name in arithmetic:
            define(f"r{name}", function, swapped=True)
    for name in ("neg", "pos", "abs", "invert"):
        define(name, getattr(operator, name))
    define("round", round)


_add_operators()


class CaptureLikeMock:
    """A context manager that makes a function recordable, given its dotted name, such as "pandas.get_dummies".

    Within the block, a call that has a stand-in among its arguments is recorded, and any other call runs as usual.
    `InputError` is raised if there is no such function.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        owner, _, self._attribute = name.rpartition(".")
        try:
            self._owner = pkgutil.resolve_name(owner)
            self._original = getattr(self._owner, self._attribute)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"there is no function '{name}': {error}") from error

    def __enter__(self) -> Self:
        def record_or_call(*args: Any, **kwargs: Any) -> Any:
            traced: list[Capture] = []
            _substituted((args, kwargs), Capture, traced.append)
            return traced[0]._record(self.name, *args, **kwargs) if traced else self._original(*args, **kwargs)

        setattr(self._owner, self._attribute, record_or_call)
        return self

    def __exit__(self, *_: object) -> None:
        setattr(self._owner, self._attribute, self._original)
