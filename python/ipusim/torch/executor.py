"""A model, wrapped to run on the device."""

from __future__ import annotations

import inspect
import pickle
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from ipusim import _core
from ipusim._target import PathLike, print_for_tile
from ipusim.errors import InputError, RecoverableError
from ipusim.ir.arrays import Array
from ipusim.torch import archive, hooks, processes, tracing
from ipusim.torch.device_state import DeviceState
from ipusim.torch.enums import ConnectionType
from ipusim.torch.interface import Interface
from ipusim.torch.log import logger, warn
from ipusim.torch.lowering import Plan
from ipusim.torch.optimizer_state import OptimizerState
from ipusim.torch.options import Options
from ipusim.torch.program import Program
from ipusim.torch.recording import Recording
from ipusim.torch.structure import Form, flatten
from ipusim.torch.tensors import as_numpy
from ipusim.torch.updates import SETTINGS, Updates
from ipusim.torch.weights import Weights, state_of

Spread = tuple[float, float, float]

_in_training: weakref.WeakSet[PoplarExecutor] = weakref.WeakSet()


def _with_own_flags(module: nn.Module, copies: dict[int, nn.Module]) -> nn.Module:
    """A copy that shares all but the `training` flags."""
    if id(module) not in copies:
        result = copies[id(module)] = object.__new__(type(module))
        children = {name: child and _with_own_flags(child, copies) for name, child in module._modules.items()}
        vars(result).update(vars(module), _modules=children)
    return copies[id(module)]


class PoplarExecutor:
    """The first call compiles. Attributes that it lacks are the model's."""

    def __init__(self, model: nn.Module, options: Options | None, optimizer: Optimizer | None) -> None:
        self._user_model = model
        self._model = _with_own_flags(model, {})
        self._options = options or Options()
        self._options._freeze()
        self._groups = self._options._input_groups()
        self._optimizer = optimizer
        self._compiled: _Compiled | None = None
        self._seed: int = self._options.random_seed or 0
        self._detached = False
        self._counters: dict[str, int] = {}
        self._anchored: dict[str, Tensor] = {}
        self._optimizer_hook: RemovableHandle | None = None
        if optimizer is not None:
            if any(other._user_model is model for other in _in_training):
                raise RuntimeError("the model is wrapped for training already; call destroy() on that wrapper first")
            _in_training.add(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._model, name)

    def __repr__(self) -> str:
        return repr(self._model)

    @property
    def model(self) -> nn.Module:
        return self._user_model

    @property
    def options(self) -> Options:
        return self._options

    # Compiling.

    def isCompiled(self) -> bool:
        return self._compiled is not None

    def _ready(self) -> _Compiled:
        if self._compiled is None:
            raise InputError("the model has not been compiled yet")
        return self._compiled

    def _named(self, positional: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """By name, so that it does not matter which were given by position."""
        names = [*positional, *(f"*args[{index}]" for index in range(len(args) - len(positional)))]
        named = dict(zip(names, args, strict=False))
        if repeated := named.keys() & kwargs.keys():
            raise TypeError(f"the argument '{min(repeated)}' was given twice")
        return dict(sorted({**named, **kwargs}.items()))

    def _micro_shape(self, name: str, tensor: Tensor) -> list[int]:
        options, count = self._options, self._options._micro_batches()
        if count > 1 and (tensor.dim() == 0 or len(tensor) % count != 0):
            raise InputError(
                f"the argument '{name}' has the shape {list(tensor.shape)}, whose axis 0 must be a multiple of "
                f"deviceIterations x gradientAccumulation x input groups = {options.device_iterations} x "
                f"{options.Training.gradient_accumulation} x {len(set(self._groups))} = {count}"
            )
        return [len(tensor) // count, *tensor.shape[1:]] if count > 1 else list(tensor.shape)

    def _updates(self, optimizer: Optimizer) -> Updates:
        return Updates.of(optimizer, {id(tensor): name for name, tensor in self._model.named_parameters()})

    def compile(self, *args: Any, **kwargs: Any) -> None:
        if self._compiled is not None:
            return
        hooks.before_compiling(self._user_model)
        parameters = inspect.signature(self._model.forward).parameters.values()
        positional = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
        tensors: list[Tensor] = []
        arguments = flatten(self._named(positional, args, kwargs), tensors)
        shapes = map(self._micro_shape, arguments.tensor_paths(), tensors)
        inputs = [torch.empty(shape, dtype=x.dtype, device="meta") for shape, x in zip(shapes, tensors, strict=True)]

        def call(stand_ins: list[Tensor]) -> Any:
            named = arguments.build(iter(stand_ins))
            by_position = [*positional, *(f"*args[{index}]" for index in range(len(args)))][: len(args)]
            return self._model(*[named.pop(name) for name in by_position], **named)

        state = state_of(self._model)
        if job := self._job():
            processes.take_first_process_state(job, state)
        updates = self._updates(self._optimizer) if self._optimizer else None
        trainable = (
            [name for group in updates.groups for name in group.weights if state[name].requires_grad] if updates else []
        )
        recording = Recording(updates is not None, self._options.execution_strategy["chips"])
        trace = tracing.trace(self._model, call, state, trainable, inputs, recording)
        interface = Interface(positional, arguments, trace.result, updates=updates)
        program = Program(Plan(trace), state, self._options, interface, job.ranks if job else 1)
        self._install(program.compile(), interface, job)
        self.random_seed = self._seed
        if self._optimizer is not None:
            self.setOptimizer(self._optimizer)
        if self._options.connection_type == ConnectionType.Always:
            self._ready().device.attach()
        hooks.after_compiling(self._user_model)

    def _job(self) -> _core.Job | None:
        return None if self._optimizer is None else processes.job_for_training(self._options)

    def _install(self, executable: _core.Executable, interface: Interface, job: _core.Job | None) -> None:
        device = DeviceState(executable, self._options._target(job))
        sharded = self._options.TensorLocations.optimizer.sharded and job is None
        optimizer = OptimizerState(interface, device, sharded) if interface.updates else None
        flags = [module.training for module in self._model.modules()]
        self._compiled = _Compiled(interface, device, Weights(self._model, device), optimizer, flags, interface.updates)

    # Running.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._options.connection_type == ConnectionType.Never:
            raise InputError("the options say ConnectionType.Never, so the model can be compiled and not run")
        self.compile(*args, **kwargs)
        compiled = self._ready()
        interface = compiled.interface
        tensors: list[Tensor] = []
        arguments = flatten(self._named(interface.positional, args, kwargs), tensors)
        self._check_call(compiled, arguments)
        inputs = dict(zip(interface.inputs, tensors, strict=True))
        outputs = self._run(compiled, {name: self._items(tensor) for name, tensor in inputs.items()})

        iterations = self._options.device_iterations
        for name, stream in interface.changed_inputs.items():
            firsts = [self._groups.index(group) for group in range(len(set(self._groups)))]
            with torch.no_grad():
                inputs[name].copy_(torch.from_numpy(outputs[stream][:, firsts]).reshape(inputs[name].shape))
        for stream, title in interface.prints.items():
            for value in outputs[stream].reshape(-1, *outputs[stream].shape[2:]):
                print(f"{title}{': ' if title else ''}{value}")
        self._anchored = {name: one.joined(outputs[one.stream], iterations) for name, one in interface.anchors.items()}
        return interface.result.build(output.joined(outputs[output.stream], iterations) for output in interface.outputs)

    def _check_call(self, compiled: _Compiled, arguments: Form) -> None:
        if arguments != compiled.interface.arguments:
            raise InputError(arguments.difference(compiled.interface.arguments, ""))
        if self._detached:
            raise InputError("the model is detached from its device; call attachToDevice()")
        if [module.training for module in self._model.modules()] != compiled.flags:
            raise InputError("train() or eval() has changed the model since it was compiled; wrap it again")
        compiled.weights.before_a_call()
        if self._optimizer is not None and (updates := self._updates(self._optimizer)) != compiled.seen_updates:
            compiled.seen_updates = updates
            warn("the optimizer's settings have changed, and the device has not got them; call setOptimizer()")

    def _items(self, tensor: Tensor) -> Array:
        array, count, groups = as_numpy(tensor), self._options._micro_batches(), len(set(self._groups))
        shape = array.shape if count == 1 else (len(array) // count, *array.shape[1:])
        return array.reshape(count // groups, groups, *shape)

    def _run(self, compiled: _Compiled, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        engine = compiled.device.attach()
        try:
            outputs, self._counters = engine.run(inputs, self._groups, print_for_tile, self._options.profile_dir)
        except RecoverableError as error:
            # The device's weights are then as the host last wrote them.
            assert compiled.device.device is not None
            compiled.device.device.recover(error.recovery_action)
            raise
        finally:
            compiled.weights.fall_behind(compiled.interface.changed_state)
        sizes = (sum(array.nbytes for array in arrays.values()) for arrays in (inputs, outputs))
        self._counters |= dict(zip(("bytes_in", "bytes_out"), sizes, strict=True))
        if self._options.log_cycle_count:
            logger.info("the call took %d cycles", self._counters["total"])
        return outputs

    # State.

    def copyWeightsToHost(self) -> None:
        """The optimizer's state too."""
        self._ready().weights.to_host()
        if self._optimizer is not None:
            self._ready().fetch_optimizer_state(self._optimizer)

    def copyWeightsToDevice(self) -> None:
        self._ready().weights.to_device()

    def copyNamedBuffersToDevice(self) -> None:
        self._ready().weights.to_device([name for name, _ in self._model.named_buffers()])

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Any:
        result = self._model.load_state_dict(state_dict, strict)
        if self._compiled is not None:
            self.copyWeightsToDevice()
        return result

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
        if self._optimizer_hook is not None:
            self._optimizer_hook.remove()
        self._optimizer_hook = optimizer.register_state_dict_pre_hook(self._ready().fetch_optimizer_state)

    @property
    def random_seed(self) -> int:
        return self._seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        self._seed = seed
        if self._compiled is not None:
            self._seed_replicas(seed)

    def _seed_replicas(self, entropy: int | list[int]) -> None:
        device = self._ready().device
        shape = len(device.random_names()), device.executable.replicas
        words = np.random.SeedSequence(entropy).generate_state(shape[0] * shape[1]).reshape(shape)
        self.rng_state = words.view(np.int32)[:, list(device.replicas)].ravel().tolist()

    @property
    def rng_state(self) -> list[int]:
        device = self._ready().device
        return [int(word) for name in device.random_names() for word in device.read_all(name)]

    @rng_state.setter
    def rng_state(self, state: Sequence[int]) -> None:
        device, replicas = self._ready().device, len(self._groups)
        if len(state) != len(device.random_names()) * replicas:
            raise InputError(f"the random state has {len(device.random_names()) * replicas} numbers, not {len(state)}")
        for index, name in enumerate(device.random_names()):
            device.write(name, [np.array(word, np.int32) for word in state[index * replicas : (index + 1) * replicas]])

    # The device.

    def isAttachedToDevice(self) -> bool:
        return self._compiled is not None and self._compiled.device.engine is not None

    def detachFromDevice(self) -> None:
        """Its state waits on the host."""
        if not self.isAttachedToDevice():
            raise InputError("the model is not attached to a device")
        self._ready().device.detach()
        self._detached = True

    def attachToDevice(self) -> None:
        if self.isAttachedToDevice():
            raise InputError("the model is attached to a device already")
        self._ready().device.attach()
        self._detached = False

    def destroy(self) -> None:
        """Brings the weights to the host, and gives up the device and the executable."""
        _in_training.discard(self)
        if (compiled := self._compiled) is None:
            return
        try:
            self.copyWeightsToHost()
        finally:
            compiled.weights.give_up()
            self._compiled, self._detached = None, False
            if self._optimizer_hook is not None:
                self._optimizer_hook.remove()

    # Files.

    def save(self, filename: PathLike, export_model: bool = True, save_rng_state: bool = True) -> None:
        compiled = self._ready()
        compiled.weights.to_host()
        archive.write(
            filename,
            self._user_model,
            self._optimizer,
            self._options,
            compiled.interface,
            compiled.device,
            export_model,
        )

    def compileAndExport(self, filename: PathLike, *args: Any, export_model: bool = True, **kwargs: Any) -> None:
        self.compile(*args, **kwargs)
        self.save(filename, export_model)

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
        self._install(loaded.executable, loaded.interface, job)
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

    def _latency(self, cycles: float) -> Spread:
        """The least, greatest and mean seconds of an iteration, which are all the mean here."""
        clock = self._ready().device.target.machine.settings["chip.clock"]
        seconds = cycles / clock / self._options.device_iterations
        return seconds, seconds, seconds

    def _host_share(self, way: str) -> Spread:
        counts = self.getPerfCounters()
        return self._latency(counts["host"] * counts[way] / max(counts["bytes_in"] + counts["bytes_out"], 1))

    def getLatency(self) -> Spread:
        return self._latency(self.cycleCount())

    def getComputeLatency(self) -> Spread:
        return self._latency(self.cycleCount() - self._counters["host"])

    def getHostIpuLatency(self) -> Spread:
        return self._host_share("bytes_in")

    def getIpuHostLatency(self) -> Spread:
        return self._host_share("bytes_out")

    def getTensorNames(self) -> list[str]:
        return list(self._ready().interface.tensor_names)

    def getAnchoredTensor(self, short_name: str) -> Tensor:
        if short_name not in self._anchored:
            raise InputError(f"no call has given an anchored tensor '{short_name}'")
        return self._anchored[short_name]


@dataclass
class _Compiled:
    interface: Interface
    device: DeviceState
    weights: Weights
    optimizer: OptimizerState | None
    #: Each module's `training`.
    flags: list[bool]
    seen_updates: Updates | None

    def fetch_optimizer_state(self, optimizer: Optimizer) -> None:
        assert self.optimizer is not None
        self.weights.to_host()
        self.optimizer.to_host(optimizer, self.weights.tensors)


def _module_of(model: nn.Module | PoplarExecutor) -> nn.Module:
    module = model.model if isinstance(model, PoplarExecutor) else model
    if not isinstance(module, nn.Module):
        raise InputError(f"expected a torch.nn.Module, not a {type(module).__name__}")
    return module


def inferenceModel(model: nn.Module | PoplarExecutor, options: Options | None = None) -> PoplarExecutor:
    return PoplarExecutor(_module_of(model), options, None)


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
