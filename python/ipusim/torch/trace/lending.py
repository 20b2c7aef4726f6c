"""Changes to a model and to PyTorch that last for one trace. Other threads may go on using the model meanwhile."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ipusim.torch.recording import Recording
from ipusim.torch.trace.errors import IGNORED_SEED, user_line
from ipusim.torch.trace.functions import described
from ipusim.torch.trace.recorder import Recorder


class _LentTable(MutableMapping[str, Any]):
    """A module's table of parameters or buffers, of which the tracing thread has its own copy."""

    def __init__(self, real: dict[str, Any], recording: Recording) -> None:
        self._real, self._lent, self._thread = real, dict(real), threading.get_ident()
        self._recording = recording

    @property
    def _table(self) -> dict[str, Any]:
        return self._lent if threading.get_ident() == self._thread else self._real

    def __getitem__(self, name: str) -> Any:
        return self._table[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._table[name] = value
        self._recording.assignments[id(value)] = user_line()

    def __delitem__(self, name: str) -> None:
        del self._table[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)

    def __reduce__(self) -> Any:
        return dict, (self._table,)

    def copy(self) -> dict[str, Any]:
        return self._table.copy()


@contextmanager
def lending_tables(model: nn.Module, recording: Recording) -> Iterator[None]:
    """What this thread assigns to the model's parameters and buffers is undone afterwards."""
    lent = [
        (vars(module), name, vars(module).get(name))
        for module in model.modules()
        for name in ("_parameters", "_buffers")
    ]
    lent = [(attributes, name, table) for attributes, name, table in lent if isinstance(table, dict)]
    try:
        for attributes, name, table in lent:
            attributes[name] = _LentTable(table, recording)  # type: ignore[arg-type]
        yield
    finally:
        for attributes, name, table in lent:
            attributes[name] = table


@contextmanager
def lending_flags(own: dict[int, bool]) -> Iterator[None]:
    """For this thread, the `training` flags of the modules with these ids are kept here."""
    thread = threading.get_ident()

    def is_lent(module: nn.Module) -> bool:
        return threading.get_ident() == thread and id(module) in own

    def get(module: nn.Module) -> bool:
        if not is_lent(module) and "training" not in vars(module):
            raise AttributeError("training")
        return own[id(module)] if is_lent(module) else bool(vars(module)["training"])

    def put(module: nn.Module, flag: bool) -> None:
        if is_lent(module):
            own[id(module)] = flag
        else:
            vars(module)["training"] = flag

    with mock.patch.object(nn.Module, "training", property(get, put), create=True):
        yield


@contextmanager
def converting_in_place() -> Iterator[None]:
    """`Module.to` and its like assign to each parameter's data, as on the host. PyTorch would swap a stand-in."""
    thread, usual = threading.get_ident(), nn.Module._apply

    def apply(module: nn.Module, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        if threading.get_ident() != thread:
            return usual(module, fn, recurse)  # type: ignore[no-untyped-call]
        with torch.no_grad():
            for weight in module.parameters(recurse):
                if (converted := fn(weight)) is not weight:
                    weight.data = converted
        for table in (one._buffers for one in (module.modules() if recurse else [module])):
            table.update({name: fn(buffer) for name, buffer in table.items() if buffer is not None})
        return module

    with mock.patch.object(nn.Module, "_apply", apply):
        yield


@contextmanager
def following_generator(recorder: Recorder) -> Iterator[None]:
    """Saving and restoring the generator's state, in this thread, does so for the recorder's draws too."""
    thread, get_state, set_state = threading.get_ident(), torch.get_rng_state, torch.set_rng_state
    manual_seed = torch.manual_seed
    saved: dict[int, tuple[Tensor, int]] = {}

    def get() -> Tensor:
        state = get_state()
        if threading.get_ident() == thread:
            saved[id(state)] = state, recorder.draws
        return state

    def put(state: Tensor) -> None:
        if id(state) in saved:
            recorder.draws = saved[id(state)][1]
        else:
            set_state(state)

    def seed(number: int) -> torch.Generator:
        if threading.get_ident() == thread:
            recorder.recording.warnings.append(IGNORED_SEED)
        return manual_seed(number)

    replacements: dict[str, Any] = {"get_rng_state": get, "set_rng_state": put, "manual_seed": seed}
    with mock.patch.multiple(torch, **replacements), mock.patch.multiple(torch.random, **replacements):
        yield


@contextmanager
def without_host_kernels(training: bool) -> Iterator[None]:
    with ExitStack() as stack:
        # The fused attention has a rule. Training keeps the plain form, whose backward pass reuses the forward one's.
        stack.enter_context(sdpa_kernel([SDPBackend.MATH] + ([] if training else [SDPBackend.FLASH_ATTENTION])))
        stack.enter_context(torch.backends.mkldnn.flags(enabled=False, allow_tf32=None))
        yield


@contextmanager
def plain_operations(training: bool) -> Iterator[None]:
    """Keeps PyTorch and the libraries over it from choosing the host's own kernels and short cuts."""
    with ExitStack() as stack:
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        stack.enter_context(without_host_kernels(training))
        # Libraries ask torch.compiler.is_compiling() before they take short cuts that depend on values.
        stack.enter_context(torch.compiler._compile_session_context())
        stack.enter_context(mock.patch.object(FakeTensor, "__repr__", described))
        yield
