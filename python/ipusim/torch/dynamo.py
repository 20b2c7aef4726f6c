"""The backend "ipusim" of `torch.compile`. Each graph that PyTorch captures is an executor of its own."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func  # type: ignore[attr-defined]
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._subclasses.fake_tensor import FakeTensorMode

from ipusim.errors import InputError
from ipusim.torch import graph_runs
from ipusim.torch.executor import PoplarExecutor
from ipusim.torch.options import Options
from ipusim.torch.recording import current
from ipusim.torch.trace.errors import TORCH_FOLDER
from ipusim.torch.trace.lending import without_host_kernels

aten = torch.ops.aten
_BY_STRIDES = (aten.as_strided.default, aten.as_strided_scatter.default)


def _place_of(node: fx.Node) -> tuple[str, int, str]:
    """The user's file and line that the node comes from, and the path of its module."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    file, line = next((frame for frame in reversed(frames) if not frame[0].startswith(TORCH_FOLDER)), ("unknown", 0))
    modules = list((node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}).values())
    names = re.findall(r"\w+", modules[-1][0])[2:] if modules else []
    return file, int(line), ".".join(name for name in names if name != "_modules")


class _Replay(fx.Interpreter):
    """Runs a graph while it is traced, with each operation's place in the user's code."""

    def run_node(self, node: fx.Node) -> Any:
        if tracer := current.get():
            tracer.recording.place = _place_of(node)
        return super().run_node(node)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        # The device's tensors need not have the strides for which a view was possible, and nothing writes to one.
        if target in (aten.view.default, aten._unsafe_view.default):
            target = aten.reshape.default
        # The tracer knows by their plain names which functions depend on strides.
        elif target in _BY_STRIDES:
            target = target.overloadpacket
        return super().call_function(target, args, kwargs)


class _Graph(nn.Module):
    """A graph as a model. Its weights stay on the device, as buffers, and its other tensors are arguments."""

    def __init__(self, run: Callable[[list[Any]], Any], arguments: Sequence[Any], weights: Collection[int]) -> None:
        super().__init__()
        self._run = run
        self._numbers = [None if isinstance(value, Tensor) else value for value in arguments]
        self._inputs = [i for i, value in enumerate(arguments) if isinstance(value, Tensor) and i not in weights]
        for place in weights:
            self.register_buffer(str(place), arguments[place].detach())

    def inputs_among(self, arguments: Sequence[Any]) -> list[Tensor]:
        """It also takes the weights, since one graph may serve several modules of a kind."""
        for name, buffer in self.named_buffers():
            buffer.data = arguments[int(name)].detach()
        return [arguments[place].detach() for place in self._inputs]

    def forward(self, *inputs: Tensor) -> Any:
        given = dict(zip(self._inputs, inputs, strict=True)) | {int(name): x for name, x in self.named_buffers()}
        return self._run([given.get(place, number) for place, number in enumerate(self._numbers)])


def _storage_of(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class _Compiled:
    """A graph for one set of shapes. Its results lie in memory, and share it, as they would on the host."""

    def __init__(
        self, module: fx.GraphModule, options: Options, arguments: Sequence[Any], weights: Collection[int]
    ) -> None:
        self._module = module
        with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
            fakes = [
                torch.empty(x.untyped_storage().nbytes() // x.itemsize, dtype=x.dtype).as_strided(
                    x.shape, x.stride(), x.storage_offset()
                )
                if isinstance(x, Tensor)
                else x
                for x in arguments
            ]
            self._like = self._results(fakes)
        #: By storage: the place of the argument that has it. A result that is a view of one needs no device.
        self._given = {_storage_of(x): place for place, x in enumerate(fakes) if isinstance(x, Tensor)}
        self._fakes = fakes
        self._graph = _Graph(self._computed, arguments, weights)
        self.executor = PoplarExecutor(self._graph, options, None)
        self.executor.compile(*self._graph.inputs_among(arguments))
        self.executor._ready().weights.follows_host = True

    def _results(self, arguments: list[Any]) -> list[Any]:
        replay = _Replay(self._module)
        replay.extra_traceback = False
        return list(replay.run(*arguments))

    def _is_computed(self, like: object) -> bool:
        return isinstance(like, Tensor) and _storage_of(like) not in self._given

    def _computed(self, arguments: list[Any]) -> list[Tensor]:
        return [x for x, like in zip(self._results(arguments), self._like, strict=True) if self._is_computed(like)]

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        # The device's draws then follow torch.manual_seed, and differ from one graph to the next.
        if self.executor._ready().device.random_names():
            self.executor.random_seed = int(torch.randint(2**62, ()))
        computed = iter(self.executor(*self._graph.inputs_among(arguments)))
        wholes: dict[int, Tensor] = {}

        def result(like: Any) -> Any:
            if not isinstance(like, Tensor):
                return like
            key = _storage_of(like)
            # A weight that is saved for the backward pass must still be the parameter itself.
            if key in self._given and like is self._fakes[self._given[key]]:
                return arguments[self._given[key]]
            offset = like.storage_offset()
            if key in self._given:
                whole, then = arguments[self._given[key]].detach(), self._fakes[self._given[key]]
                offset += (whole.storage_offset() - then.storage_offset()) * whole.itemsize // like.itemsize
            elif key in wholes:
                whole = wholes[key]
            else:
                whole = wholes[key] = torch.empty(like.untyped_storage().nbytes() // like.itemsize, dtype=like.dtype)
            if whole.dtype != like.dtype:
                whole = torch.empty(0, dtype=like.dtype).set_(whole.untyped_storage())
            view = whole.as_strided(like.shape, like.stride(), offset)
            if self._is_computed(like):
                once = tuple(slice(None if stride else 1) for stride in like.stride())
                view[once] = next(computed)[once]
            return view

        return [result(like) for like in self._like]


class _OnDevice:
    """A graph of ATen's operations that changes none of its arguments. It is compiled once for each set of shapes."""

    def __init__(self, module: fx.GraphModule, options: Options, name: str, weights: Collection[int]) -> None:
        self._module, self._options, self._name, self._weights = module, options, name, weights
        self._compiled: dict[Hashable, _Compiled] = {}
        self._uses_offsets = any(node.target in _BY_STRIDES for node in module.graph.nodes)

    def _offset_of(self, argument: Tensor) -> int:
        """It seldom matters, and each batch that is a slice of one tensor has another."""
        return int(argument.storage_offset()) if self._uses_offsets else 0

    def __call__(self, *arguments: Any) -> list[Any]:
        weights = tuple(
            place
            for place, x in enumerate(arguments)
            if isinstance(x, nn.Parameter) or (place in self._weights and isinstance(x, Tensor))
        )
        key = (
            weights,
            *((x.dtype, x.shape, x.stride(), self._offset_of(x)) if isinstance(x, Tensor) else x for x in arguments),
        )
        if key not in self._compiled:
            # Another thread is within neither the caller's backward pass nor its modes, which a trace would see.
            with ThreadPoolExecutor(1) as thread:
                self._compiled[key] = thread.submit(_Compiled, self._module, self._options, arguments, weights).result()
        compiled = self._compiled[key]
        with compiled.executor._lock, torch.no_grad():
            results = compiled(arguments)
            graph_runs.note(self._name, compiled.executor)
        return results


def _options_in(settings: Mapping[str, Any] | None) -> Options:
    options = dict(settings or {}).pop("options", None) or Options()
    if set(settings or ()) - {"options"} or not isinstance(options, Options):
        raise InputError('the backend "ipusim" takes only options={"options": ipusim.torch.Options()}')
    if options._micro_batches() * options.replication_factor > 1 or options.timing_only or options.synthetic_data:
        raise InputError(
            "a graph of torch.compile runs once on one replica, with real data; use inferenceModel instead"
        )
    return options


def compile_graph(
    module: fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """What the entry point names. `mode` tunes PyTorch's own compiler, and is ignored."""
    own = _options_in(options)

    def on_device(name: str, graph: fx.GraphModule, _: Sequence[Any]) -> Any:
        context = torch._guards.TracingContext.try_get()
        known = context.fw_metadata if context and name == "forward" else None
        weights = set(known.static_input_indices) if known else set()
        return make_boxed_func(_OnDevice(graph, own, name, weights))

    backend = aot_autograd(
        fw_compiler=functools.partial(on_device, "forward"),
        bw_compiler=functools.partial(on_device, "backward"),
        partition_fn=min_cut_rematerialization_partition,
    )
    with without_host_kernels(torch.is_grad_enabled()):
        compiled: Callable[..., Any] = backend(module, list(examples))
    return compiled
