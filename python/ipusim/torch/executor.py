"""A model, wrapped to run on the device."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import pickle
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from ipusim import _core
from ipusim._target import PathLike
from ipusim.errors import InputError
from ipusim.torch import archive, hooks, locks, processes
from ipusim.torch.arguments import Arguments
from ipusim.torch.assumptions import Assumptions, names_in, shared_memory
from ipusim.torch.compiled import Compiled
from ipusim.torch.enums import ConnectionType
from ipusim.torch.interface import Interface
from ipusim.torch.latency import Latencies, latencies, throughput
from ipusim.torch.log import warn
from ipusim.torch.model_view import Views, viewed
from ipusim.torch.options import Options
from ipusim.torch.plan import Plan
from ipusim.torch.program import Program
from ipusim.torch.trace import tracer
from ipusim.torch.updates import SETTINGS, Updates
from ipusim.torch.weights import state_of

Spread = tuple[float, float, float]
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_in_training: weakref.WeakSet[PoplarExecutor] = weakref.WeakSet()


def _in_turn(
    method: Callable[Concatenate[PoplarExecutor, Parameters], Result],
) -> Callable[Concatenate[PoplarExecutor, Parameters], Result]:
    """Threads that use one executor take turns."""

    @functools.wraps(method)
    def locked(executor: PoplarExecutor, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        with executor._lock:
            return method(executor, *args, **kwargs)

    return locked


class PoplarExecutor:
    """The first call compiles. Attributes that it lacks are the model's."""

    def __init__(self, model: nn.Module, options: Options | None, optimizer: Optimizer | None) -> None:
        self._model, self._views = model, Views(model)
        self._lock = locks.ProcessLock()
        self._options = options or Options()
        self._options._freeze()
        self._groups = self._options._input_groups()
        self._optimizer = optimizer
        self._compiled: Compiled | None = None
        self._seed: int = self._options.random_seed or 0
        self._detached = False
        self._counters: dict[str, int] = {}
        self._latencies: Callable[[], Latencies] | None = None
        self._throughput: Callable[[], float] | None = None
        self._anchored: dict[str, Tensor] = {}
        self._optimizer_hooks: list[RemovableHandle] = []
        if optimizer is not None:
            if any(other._model is model for other in _in_training):
                raise RuntimeError("the model is wrapped for training already; call destroy() on that wrapper first")
            _in_training.add(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._views.attribute(name)

    def __repr__(self) -> str:
        return repr(self._model)

    @property
    def model(self) -> nn.Module:
        return self._model

    @property
    def options(self) -> Options:
        return self._options

    # Compiling.

    def isCompiled(self) -> bool:
        return self._compiled is not None

    def _ready(self) -> Compiled:
        if self._compiled is None:
            raise InputError("the model has not been compiled yet")
        return self._compiled

    def _updates(self, optimizer: Optimizer) -> Updates:
        return Updates.of(optimizer, {id(tensor): name for name, tensor in self._model.named_parameters()})

    def _trace(self, arguments: Arguments, paths: Sequence[str], updates: Updates | None) -> tracer.Trace:
        """`paths` puts the arguments' tensors in order."""
        state, inputs = state_of(self._model), arguments.first_micro_batch(self._options)
        job = tracer.Job(
            self._model,
            lambda stand_ins: arguments.with_tensors(dict(zip(paths, stand_ins, strict=True))),
            [inputs[path] for path in paths],
            state,
            [name for group in updates.groups for name in group.weights] if updates else None,
            self._views.flags(),
            self._options.execution_strategy["chips"],
        )
        return tracer.trace(job)

    @_in_turn
    def compile(self, *args: Any, **kwargs: Any) -> None:
        if self._compiled is not None:
            return
        hooks.before_compiling(self._model)
        parameters = inspect.signature(self._model.forward).parameters.values()
        positional = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
        arguments, state = Arguments(positional, args, kwargs), state_of(self._model)
        if job := self._job():
            processes.take_first_process_state(job, state)
        updates = self._updates(self._optimizer) if self._optimizer else None
        trace = self._trace(arguments, list(arguments.tensors), updates)
        if self._optimizer is None and self._views.misses_eval():
            warn("eval() was called after the model was wrapped, so it runs in training mode; call it before")
        for message in trace.warnings:
            warn(message)
        interface = Interface(positional, arguments.form, trace.result, updates=updates)
        program = Program(Plan(trace), state, self._options, interface, job.ranks if job else 1)
        interface.shared_memory = shared_memory(interface, state, arguments)
        self._check_micro_batches_apart(interface.shared_memory)
        self._install(program.compile(), interface, job, Assumptions(self._model, trace, arguments))
        self.random_seed = self._seed
        if self._optimizer is not None:
            self.setOptimizer(self._optimizer)
        if self._options.connection_type == ConnectionType.Always:
            self._ready().device.attach()
        hooks.after_compiling(self._model)

    def _check_micro_batches_apart(self, shared: Sequence[list[Any]]) -> None:
        """A micro-batch sees what it writes to its own inputs, and not what another one does."""
        for group in shared if self._options._micro_batches() > 1 else ():
            inputs = [place for name, *place in group if name.startswith(" ")]
            if inputs and inputs != inputs[:1] * len(group):
                raise InputError(f"{names_in(group)} overlap, and with several micro-batches none of them may change")

    def _job(self) -> _core.Job | None:
        return None if self._optimizer is None else processes.job_for_training(self._options)

    def _install(
        self, executable: _core.Executable, interface: Interface, job: _core.Job | None, assumptions: Assumptions
    ) -> None:
        self._compiled = Compiled(
            self._model, executable, interface, self._options, job, assumptions, self._views.flags()
        )

    # Running.

    @_in_turn
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._options.connection_type == ConnectionType.Never:
            raise InputError("the options say ConnectionType.Never, so the model can be compiled and not run")
        self.compile(*args, **kwargs)
        compiled = self._ready()
        interface = compiled.interface
        arguments = Arguments(interface.positional, args, kwargs)
        self._check_call(compiled, arguments)
        outputs, self._counters, times = compiled.run(arguments.tensors, self._optimizer)
        streams, machine = [output.stream for output in interface.outputs], compiled.device.target.machine
        self._latencies = lambda: latencies(times, interface.inputs, streams, machine.settings["chip.clock"])
        self._throughput = lambda: throughput(times, interface.inputs, streams, machine.settings["chip.clock"])

        for name, stream in interface.changed_inputs.items():
            firsts = [self._groups.index(group) for group in range(len(set(self._groups)))]
            with torch.no_grad():
                tensor = arguments.tensors[name]
                tensor.copy_(torch.from_numpy(outputs[stream][:, firsts]).reshape(tensor.shape))
        for stream, title in interface.prints.items():
            for value in (value for item in outputs[stream] for value in item):
                print(f"{title}{': ' if title else ''}{value}")
        counts = self._options.device_iterations, self._options.Training.gradient_accumulation
        self._anchored = {name: one.joined(outputs[one.stream], counts[0]) for name, one in interface.anchors.items()}
        return interface.result.build(output.joined(outputs[output.stream], *counts) for output in interface.outputs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self(*args, **kwargs)

    def _check_call(self, compiled: Compiled, arguments: Arguments) -> None:
        interface = compiled.interface
        if arguments.form != interface.arguments:
            raise InputError(arguments.form.difference(interface.arguments, ""))
        for what, saved in interface.required.items():
            if (now := getattr(arguments, what)) != saved:
                raise InputError(f"the loaded program depends on its arguments' {what}: it needs {saved}, not {now}")
        if self._detached:
            raise InputError("the model is detached from its device; call attachToDevice()")
        if any(flag != compiled.flags.get(module, flag) for module, flag in self._views.flags().items()):
            raise InputError("train() or eval() has changed the model since it was compiled; wrap it again")
        compiled.assumptions.check(arguments, lambda: self._trace(arguments, interface.inputs, interface.updates))
        compiled.weights.before_a_call()
        compiled.check_sharing(arguments)
        if self._optimizer is not None and (updates := self._updates(self._optimizer)) != compiled.seen_updates:
            compiled.seen_updates = updates
            warn("the optimizer's settings or state have changed, and the device has not got them; call setOptimizer()")

    # State.

    @_in_turn
    def copyWeightsToHost(self) -> None:
        """The optimizer's state too."""
        self._ready().weights.to_host()
        if self._optimizer is not None:
            self._ready().fetch_optimizer_state(self._optimizer)

    @_in_turn
    def copyWeightsToDevice(self) -> None:
        self._ready().weights.to_device()

    @_in_turn
    def copyNamedBuffersToDevice(self) -> None:
        self._ready().weights.to_device([name for name, _ in self._model.named_buffers()])

    @_in_turn
    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Any:
        result = self._model.load_state_dict(state_dict, strict)
        if self._compiled is not None:
            self.copyWeightsToDevice()
        return result

    @_in_turn
    def setOptimizer(self, optimizer: Optimizer) -> None:
        """The device takes its settings, and any state of it that is new to the device."""
        if self._optimizer is None:
            raise InputError("an inference model has no optimizer")
        updates = self._updates(optimizer)
        if (compiled := self._compiled) and compiled.interface.updates and compiled.optimizer:
            updates.check_replaces(compiled.interface.updates)
            compiled.device.write(SETTINGS, [updates.values()])
            compiled.optimizer.to_device(optimizer, compiled.weights.tensors)
            compiled.seen_updates = updates
            self._watch(optimizer)
        self._optimizer = optimizer

    def _watch(self, optimizer: Optimizer) -> None:
        """Its `state_dict` first takes the device's state."""
        for hook in self._optimizer_hooks:
            hook.remove()
        compiled = self._ready()
        self._optimizer_hooks = [
            optimizer.register_state_dict_pre_hook(compiled.fetch_optimizer_state),
            optimizer.register_load_state_dict_post_hook(compiled.miss_optimizer_state),
        ]

    @property
    def random_seed(self) -> int:
        return self._seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        self._seed = seed
        if self._compiled is not None:
            self._seed_replicas(seed)

    @_in_turn
    def _seed_replicas(self, entropy: int | list[int]) -> None:
        device = self._ready().device
        shape = len(device.random_names()), device.executable.replicas
        words = np.random.SeedSequence(entropy).generate_state(shape[0] * shape[1]).reshape(shape)
        self.rng_state = words.view(np.int32)[:, list(device.replicas)].ravel().tolist()

    @property
    @_in_turn
    def rng_state(self) -> list[int]:
        device = self._ready().device
        return [int(word) for name in device.random_names() for word in device.read_all(name)]

    @rng_state.setter
    @_in_turn
    def rng_state(self, state: Sequence[int]) -> None:
        device, replicas = self._ready().device, len(self._groups)
        if len(state) != len(device.random_names()) * replicas:
            raise InputError(f"the random state has {len(device.random_names()) * replicas} numbers, not {len(state)}")
        for index, name in enumerate(device.random_names()):
            device.write(name, [np.array(word, np.int32) for word in state[index * replicas : (index + 1) * replicas]])

    # The device.

    def isAttachedToDevice(self) -> bool:
        return self._compiled is not None and self._compiled.device.engine is not None

    @_in_turn
    def detachFromDevice(self) -> None:
        """Its state waits on the host."""
        if not self.isAttachedToDevice():
            raise InputError("the model is not attached to a device")
        self._ready().device.detach()
        self._detached = True

    @_in_turn
    def attachToDevice(self) -> None:
        if self.isAttachedToDevice():
            raise InputError("the model is attached to a device already")
        self._ready().device.attach()
        self._detached = False

    @_in_turn
    def destroy(self) -> None:
        """Brings the weights to the host, and gives up the device and the executable."""
        _in_training.discard(self)
        if (compiled := self._compiled) is None:
            return
        if compiled.device.is_inherited:
            # The weights that are behind the parent's device stay so, and using one is an error.
            self._compiled = None
            return
        try:
            self.copyWeightsToHost()
        finally:
            compiled.weights.give_up()
            self._compiled, self._detached = None, False
            for hook in self._optimizer_hooks:
                hook.remove()

    # Files.

    @_in_turn
    def save(self, filename: PathLike, export_model: bool = True, save_rng_state: bool = True) -> None:
        compiled = self._ready()
        compiled.weights.to_host()
        interface = compiled.interface
        required = compiled.assumptions.for_a_file(lambda call: self._trace(call, interface.inputs, interface.updates))
        interface = interface if required is None else dataclasses.replace(interface, required=required)
        archive.write(filename, self._model, self._optimizer, self._options, interface, compiled.device, export_model)

    def compileAndExport(self, filename: PathLike, *args: Any, export_model: bool = True, **kwargs: Any) -> None:
        self.compile(*args, **kwargs)
        self.save(filename, export_model)

    @_in_turn
    def loadExecutable(self, filename: PathLike) -> None:
        """In place of compiling. The model keeps its own weights, and the optimizer its settings."""
        self._take(archive.read(filename), own_weights=True)
        self.copyWeightsToDevice()
        if self._optimizer is not None:
            self.setOptimizer(self._optimizer)

    def _take(self, loaded: archive.Archive, own_weights: bool = False) -> None:
        if self._compiled is not None:
            raise InputError("the model has been compiled already")
        job = self._job()
        loaded.check_fits(self._model, self._options, self._optimizer is not None, job.ranks if job else 1)
        if job and own_weights:
            processes.take_first_process_state(job, state_of(self._model))
        self._install(loaded.executable, loaded.interface, job, Assumptions(self._model))
        self._ready().has_own_tensors = own_weights
        device = self._ready().device
        if not (self._options.machine or self._options.device):
            device.target.machine = loaded.executable.machine
        for name, values in loaded.state.items():
            device.write(name, values)
        if job and job.rank != loaded.process:
            # The file has only its own process's generators, and replicas must not share one.
            self._seed_replicas([word % 2**32 for word in self.rng_state])

    # Measurements, of the last call and in simulated time.

    def getPerfCounters(self) -> dict[str, int]:
        """Cycles (total, compute, exchange, sync and host), and counts of instructions, syncs and bytes."""
        if not self._counters:
            raise InputError("the model has not run yet")
        return dict(self._counters)

    def cycleCount(self) -> int:
        return self.getPerfCounters()["total"]

    def _last_latencies(self) -> Latencies:
        if self._latencies is None:
            raise InputError("the model has not run yet")
        return self._latencies()

    def getLatency(self) -> Spread:
        """The least, the greatest and the mean seconds from a micro-batch's input to its output."""
        return self._last_latencies().total

    def getComputeLatency(self) -> Spread:
        return self._last_latencies().compute

    def getHostIpuLatency(self) -> Spread:
        return self._last_latencies().host_to_ipu

    def getIpuHostLatency(self) -> Spread:
        return self._last_latencies().ipu_to_host

    def getThroughput(self) -> float:
        """The micro-batches that each replica finished in a simulated second, once its pipelines were full."""
        if self._throughput is None:
            raise InputError("the model has not run yet")
        return self._throughput()

    def getTensorNames(self) -> list[str]:
        return list(self._ready().interface.tensor_names)

    def getAnchoredTensor(self, short_name: str) -> Tensor:
        if short_name not in self._anchored:
            raise InputError(f"no call has given an anchored tensor '{short_name}'")
        return self._anchored[short_name]


def _module_of(model: nn.Module | PoplarExecutor) -> nn.Module:
    module = model.model if isinstance(model, PoplarExecutor) else viewed(model)
    if not isinstance(module, nn.Module):
        raise InputError(f"expected a torch.nn.Module, not a {type(module).__name__}")
    return module


def inferenceModel(model: nn.Module | PoplarExecutor, options: Options | None = None) -> PoplarExecutor:
    executor = PoplarExecutor(_module_of(model), options, None)
    if isinstance(model, PoplarExecutor):
        executor._views.take_chosen_flags(model._views)
    return executor


def trainingModel(
    model: nn.Module | PoplarExecutor, options: Options | None = None, optimizer: Optimizer | None = None
) -> PoplarExecutor:
    """Each call does the forward pass, the backward pass and the update. By default that is SGD at 0.01."""
    module = _module_of(model)
    return PoplarExecutor(module, options, optimizer or torch.optim.SGD(module.parameters(), lr=0.01))


def load(
    filename: PathLike, edit_opts_fn: Callable[[Options], object] | None = None, trusted: bool = False
) -> PoplarExecutor:
    """A saved executor, as it was. Only with `trusted` does it unpickle the module, which runs the file's code."""
    loaded = archive.read(filename)
    if not loaded.export_model:
        raise InputError(f"{filename} was exported with export_model=False; wrap the model, and call loadExecutable")
    if trusted and loaded.pickled is None:
        raise InputError(f"{filename} has no Python module, which could not be pickled")
    model = pickle.loads(loaded.pickled) if trusted and loaded.pickled else archive.module_of(loaded)
    options = loaded.options.clone()
    if edit_opts_fn is not None:
        edit_opts_fn(options)
    executor = PoplarExecutor(model, options, archive.optimizer_of(loaded, model))
    executor._take(loaded)
    if executor._optimizer is not None:
        executor._ready().seen_updates = executor._updates(executor._optimizer)
        executor._watch(executor._optimizer)
    return executor
