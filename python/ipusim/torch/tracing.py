"""Capturing a model as a graph of ATen operations, without views that change or operations in place."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx, nn
from torch._decomp import core_aten_decompositions, decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException, FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from ipusim._places import user_line
from ipusim.errors import InputError
from ipusim.torch.recording import Mark, Recording, current
from ipusim.torch.rules import RULES
from ipusim.torch.structure import Form, flatten

_TORCH = f"{Path(torch.__file__).parent}/"
_OTHER_LOSSES = ("cross_entropy", "binary_cross_entropy", "binary_cross_entropy_with_logits", "kl_div")
_NEEDS_VALUES = {
    "item": "keep it as a tensor, or return it and call .item() on the result",
    "__bool__": "for a branch use torch.where or ipusim.torch.cond, and for a loop ipusim.torch.for_loop",
    "__index__": "index with the tensor itself, or use ipusim.torch.dynamic_slice",
}
_NEEDS_VALUES |= dict.fromkeys(("__int__", "__float__", "tolist", "numpy", "__array__"), _NEEDS_VALUES["item"])


@dataclass(frozen=True)
class Origin:
    """Where a node comes from."""

    operation: str
    file: str
    line: int
    scope: str
    #: None in PyTorch's backward pass.
    chip: int | None
    has_gradient: bool
    mark: Mark | None
    #: Without a gradient, this leaves a tensor the gradient that it had.
    in_place: bool = False


@dataclass
class Trace:
    """The graph's placeholders are the state and then the inputs."""

    module: fx.GraphModule = field(init=False)
    origins: dict[fx.Node, Origin] = field(default_factory=dict)
    result: Form = field(init=False)
    # The rest says which of the graph's outputs is what.
    outputs: list[int] = field(default_factory=list)
    loss: int | None = None
    changed_state: dict[str, int] = field(default_factory=dict)
    changed_inputs: dict[int, int] = field(default_factory=dict)
    #: The weights that the loss depends on, with their gradients if PyTorch has traced those.
    trained: dict[str, int | None] = field(default_factory=dict)


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's own, for all that has no rule."""
    table = {**decomposition_table, **dict(core_aten_decompositions().items())}
    return {op: f for op, f in table.items() if str(op).startswith("aten.") and str(op).split(".")[1] not in RULES}


def _refuse(what: str) -> InputError:
    return InputError("{}:{}: {}".format(*user_line(_TORCH), what))


def _described(tensor: Tensor, **_: object) -> str:
    return f"tensor(shape={tuple(tensor.shape)}, dtype={tensor.dtype})"


class _Functions(TorchFunctionMode):
    """Sees the user's own calls."""

    def __init__(self, recording: Recording, stand_ins: Mapping[int, Tensor]) -> None:
        self.recording, self.stand_ins = recording, stand_ins

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A model may hold its parameters in other places too, such as a list.
        args, kwargs = tree_map_only(Tensor, lambda x: self.stand_ins.get(id(x), x), (args, kwargs or {}))
        name = getattr(func, "__name__", "")
        if name == "__format__" and isinstance(args[0], FunctionalTensor):
            return _described(args[0])
        if name in _NEEDS_VALUES and isinstance(args[0], FunctionalTensor):
            known = getattr(args[0].from_functional(), "constant", None)
            if known is None:
                # A stand-in's own __bool__ asks for its item.
                name = "__bool__" if any(call.name == "__bool__" for call in traceback.extract_stack(limit=6)) else name
                use = "a branch on a tensor" if name == "__bool__" else f"Tensor.{name}()"
                raise _refuse(f"{use} needs a value that only the device will have; {_NEEDS_VALUES[name]}")
        self.recording.has_hooks |= name == "register_hook"
        result = func(*args, **kwargs)
        if isinstance(result, Tensor) and (name.endswith("_loss") or name in _OTHER_LOSSES):
            self.recording.losses.append(result)
        return result


class _Operations(TorchDispatchMode):
    """Gives each new node its origin."""

    def __init__(self, recording: Recording, origins: dict[fx.Node, Origin]) -> None:
        TorchDispatchMode.__init__(self)
        self.recording, self.origins = recording, origins
        self.in_backward = False
        proxies = get_proxy_mode()
        assert proxies is not None
        self.graph = proxies.tracer.graph

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        last = next(reversed(self.graph.nodes), None)
        try:
            result = func(*args, **(kwargs or {}))
        except DataDependentOutputException as error:
            raise _refuse(f"{func} needs a value that only the device will have; {_NEEDS_VALUES['item']}") from error
        except DynamicOutputShapeException as error:
            raise _refuse(f"the shape of {func} depends on its data; mask with torch.where instead") from error
        newest = next(reversed(self.graph.nodes), None)
        if newest is not last:
            self._note(func, last, newest)
        return result

    def _note(self, func: Any, last: fx.Node | None, newest: fx.Node | None) -> None:
        recording = self.recording
        known = (
            str(func),
            *user_line(_TORCH),
            "/".join(recording.scopes),
            None if self.in_backward else recording.chip,
        )
        for node in reversed(self.graph.nodes):
            if node is last:
                break
            mark = recording.mark if node is newest and func is torch.ops.aten.clone.default else None
            self.origins[node] = Origin(*known, torch.is_grad_enabled(), mark, func._schema.is_mutable)


@contextmanager
def _holding(model: nn.Module, stand_ins: Mapping[int, Tensor]) -> Iterator[dict[int, Tensor]]:
    """Lends the model the stand-ins, and undoes whatever it assigns meanwhile.

    Afterwards, what it yields has the tensors that were assigned in place of parameters or buffers, by their ids.
    """
    tables: list[dict[str, Any]] = [table for one in model.modules() for table in (one._parameters, one._buffers)]
    saved = [(table, dict(table)) for table in tables + [vars(one) for one in model.modules()]]
    for table in tables:
        table.update({name: stand_ins.get(id(tensor), tensor) for name, tensor in table.items()})
    assigned: dict[int, Tensor] = {}
    try:
        yield assigned
        for table, before in saved[: len(tables)]:
            for name, tensor in before.items():
                if tensor is not None and table.get(name) is not stand_ins[id(tensor)]:
                    assigned[id(tensor)] = table[name]
    finally:
        for table, before in saved:
            table.clear()
            table.update(before)


def _history(tensor: Tensor) -> set[Any]:
    """The nodes of autograd that it depends on."""
    seen, waiting = set(), [tensor.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return seen


def _final_loss(losses: Sequence[Tensor]) -> Tensor:
    candidates = {loss.grad_fn: loss for loss in losses if loss.grad_fn is not None}
    histories = [_history(loss) - {node} for node, loss in candidates.items()]
    final = [loss for node, loss in candidates.items() if not any(node in history for history in histories)]
    if not final:
        raise InputError("the model has no loss that depends on its weights; use one of PyTorch's, or identity_loss")
    if len(final) > 1:
        raise InputError(
            f"the model has {len(final)} independent losses; combine them, and mark that with identity_loss"
        )
    return final[0]


@contextmanager
def _plain_operations() -> Iterator[None]:
    """Keeps PyTorch from choosing the host's own kernels."""
    fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)


class _Tracer:
    def __init__(
        self, model: nn.Module, call: Callable[[list[Tensor]], Any], state: Mapping[str, Tensor], recording: Recording
    ) -> None:
        self.model, self.call, self.state, self.recording = model, call, state, recording
        self.trace = Trace()
        self.results: list[Tensor] = []

    def _keep(self, tensor: Tensor) -> int:
        self.results.append(tensor)
        return len(self.results) - 1

    def run(self, trainable: Sequence[str], fakes: Sequence[Tensor]) -> list[Tensor]:
        with ExitStack() as stack:
            stack.enter_context(FunctionalTensorMode())
            tensors: list[Any] = [FunctionalTensor.to_functional(fake) for fake in fakes]
            state = dict(zip(self.state, tensors, strict=False))
            for name in trainable:
                state[name].requires_grad_()
            operations = stack.enter_context(_Operations(self.recording, self.trace.origins))
            assigned = self._run_forward(state, tensors[len(state) :])
            if self.recording.training:
                self._prepare_training({name: state[name] for name in trainable}, operations)
            for index, (name, tensor) in enumerate(zip([*state, *[""] * len(fakes)], tensors, strict=False)):
                if tensor.from_functional() is not fakes[index] or name in assigned:
                    place = self._keep(assigned.get(name, tensor))
                    if name:
                        self.trace.changed_state[name] = place
                    else:
                        self.trace.changed_inputs[index - len(state)] = place
            return [x.from_functional() if isinstance(x, FunctionalTensor) else x for x in self.results]

    def _run_forward(self, state: Mapping[str, Tensor], inputs: list[Tensor]) -> dict[str, Tensor]:
        stand_ins = {id(self.state[name]): tensor for name, tensor in state.items()}
        for name, tensor in self.state.items():
            for hook in (tensor._backward_hooks or {}).values() if state[name].requires_grad else ():
                self.recording.has_hooks = True
                state[name].register_hook(hook)
        with _holding(self.model, stand_ins) as assigned, _Functions(self.recording, stand_ins):
            result = self.call(inputs)
        outputs: list[Tensor] = []
        self.trace.result = flatten(result, outputs)
        self.trace.outputs = [self._keep(stand_ins.get(id(x), x)) for x in outputs]
        return {name: assigned[id(tensor)] for name, tensor in self.state.items() if id(tensor) in assigned}

    def _prepare_training(self, weights: Mapping[str, Tensor], operations: _Operations) -> None:
        loss = _final_loss(self.recording.losses).sum()
        self.trace.loss = self._keep(loss)
        history = _history(loss)
        leaves = {id(node.variable) for node in history if hasattr(node, "variable")}
        used = {name: weight for name, weight in weights.items() if id(weight) in leaves}
        self.trace.trained = dict.fromkeys(used)
        # The compiler's gradients know nothing of a user's own backward functions.
        if self.recording.has_hooks or any(
            isinstance(node, torch.autograd.function.BackwardCFunction) for node in history
        ):
            operations.in_backward = True
            gradients = torch.autograd.grad(loss, list(used.values()), materialize_grads=True)
            self.trace.trained = {name: self._keep(gradient) for name, gradient in zip(used, gradients, strict=True)}


def trace(
    model: nn.Module,
    call: Callable[[list[Tensor]], Any],
    state: Mapping[str, Tensor],
    trainable: Sequence[str],
    inputs: Sequence[Tensor],
    recording: Recording,
) -> Trace:
    """`call` runs the model on tensors like `inputs`, whose values are not used."""
    tracer = _Tracer(model, call, state, recording)
    layouts = [(tensor.shape, tensor.dtype) for tensor in (*state.values(), *inputs)]
    token = current.set(recording)
    try:
        with (
            _plain_operations(),
            # Libraries ask torch.compiler.is_compiling() before they take short cuts that depend on values.
            mock.patch.object(torch.compiler, "_is_compiling_flag", True),
            mock.patch.object(FunctionalTensor, "__repr__", _described),
            torch.inference_mode(False),
            torch.set_grad_enabled(recording.training),
            enable_python_dispatcher(),
            FakeTensorMode(allow_non_fake_inputs=True),
        ):
            fakes = [torch.empty(shape, dtype=dtype) for shape, dtype in layouts]
            tracer.trace.module = make_fx(lambda *fakes: tracer.run(trainable, fakes), _decompositions())(*fakes)
    finally:
        current.reset(token)
    return tracer.trace
