"""A model, wrapped to run on the device."""

from __future__ import annotations

import dataclasses
import functools
import os
import pickle
import sys
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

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
from ipusim.torch.compiled import Checkpoints, Compiled
from ipusim.torch.distributions import seen_by_the_model
from ipusim.torch.entry_points import Call, EntryPoint, link, method_of
from ipusim.torch.enums import ConnectionType
from ipusim.torch.interface import FORWARD
from ipusim.torch.log import warn
from ipusim.torch.measurements import Measurements, Transfers
from ipusim.torch.model_view import Views, viewed
from ipusim.torch.options import Options
from ipusim.torch.side_results import SideResults
from ipusim.torch.updates import SETTINGS, Updates
from ipusim.torch.weights import state_of

if TYPE_CHECKING:
    from ipusim.torch.generation.generator import Generator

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


def _can_generate(model: nn.Module) -> bool:
    """Whether it has Hugging Face's `generate`. If that library has not been imported, it has not."""
    return "transformers" in sys.modules and isinstance(model, sys.modules["transformers"].GenerationMixin)


class PoplarExecutor(Measurements, SideResults):
    """A PyTorch model that runs on the device, as `inferenceModel`, `trainingModel` and `load` return it.

    Call it as you would the model. The first call compiles, and later calls must have the same shapes, types and
    non-tensor arguments. Axis 0 of each input holds all the call's micro-batches, whose number is the product of the
    device iterations, the gradient accumulation and the replicas (or their input groups).

    The device has its own copy of the weights. Using a parameter of the model after training fetches its new value, but
    a change on the host reaches the device only through `copyWeightsToDevice`.

    Any attribute that the executor lacks is looked up on the model, and a Hugging Face model's `generate` runs on the
    device. Threads that use one executor take turns. Methods that need a compiled model, or a finished call, raise
    `InputError` if there is none yet.
    """

    def __init__(self, model: nn.Module, options: Options | None, optimizer: Optimizer | None) -> None:
        if not isinstance(options, Options | None):
            advice = "; pass the optimizer as optimizer=" if isinstance(options, Optimizer) else ""
            raise InputError(f"options must be an Options or None, not a {type(options).__name__}{advice}")
        Measurements.__init__(self)
        SideResults.__init__(self)
        self._model, self._views = model, Views(model)
        self._lock = locks.ProcessLock()
        self._options = options or Options()
        self._options._freeze()
        self._groups = self._options._input_groups()
        self._optimizer = optimizer
        self._compiled: Compiled | None = None
        self._seed: int = self._options.random_seed or 0
        #: Gives each call of `generate` its seed, once the user has seeded this executor.
        self._seeds = None if self._options.random_seed is None else np.random.default_rng(self._seed)
        self._generator: Generator | None = None
        self._outfeed_callbacks: dict[str, Callable[[Tensor], object]] = {}
        self._optimizer_hooks: list[RemovableHandle] = []
        self._next_checkpoints: Checkpoints | None = None
        self._seconds_compiling = 0.0
        if optimizer is not None:
            if any(other._model is model for other in _in_training):
                raise RuntimeError("the model is wrapped for training already; call destroy() on that wrapper first")
            _in_training.add(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._compiled is not None and name in self._compiled.entries:
            return self.entryPoint(name)
        return self._generate if name == "generate" and _can_generate(self._model) else self._views.attribute(name)

    def __repr__(self) -> str:
        return repr(self._model)

    @property
    def model(self) -> nn.Module:
        """The wrapped module. Calling it directly runs it on the host."""
        return self._model

    @property
    def options(self) -> Options:
        """The options that the executor was given, which are now frozen."""
        return self._options

    def train(self, mode: bool = True) -> PoplarExecutor:
        """Chooses training mode, or with False evaluation mode, for the device's runs, and returns the executor.

        The wrapped module's own `training` flags do not change. Call it before compiling, since a call in another mode
        than the compiled one raises `InputError`.
        """
        self._views.attribute("train")(mode)
        return self

    def eval(self) -> PoplarExecutor:
        """Chooses evaluation mode for the device's runs, as `train(False)` does, and returns the executor."""
        self._views.attribute("eval")()
        return self

    # Compiling.

    def isCompiled(self) -> bool:
        """Returns whether the executor has a compiled program."""
        return bool(self._executables())

    def _executables(self) -> list[Compiled]:
        """That of the entry points, and that of `generate`, as far as they have been compiled."""
        decoder = self._generator.executor if self._generator else None
        return [one._compiled for one in (self, decoder) if one is not None and one._compiled is not None]

    def _all_ready(self) -> list[Compiled]:
        return self._executables() or [self._ready()]

    def _ready(self) -> Compiled:
        if self._compiled is None and self.isCompiled():
            raise InputError("this needs forward or an entry point, and only generate() has been compiled")
        if self._compiled is None:
            raise InputError("the model has not been compiled yet")
        return self._compiled

    def _updates(self, optimizer: Optimizer) -> Updates:
        return Updates.of(optimizer, {id(tensor): name for name, tensor in self._model.named_parameters()})

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Compiles `forward` for arguments like these, without running it. It does nothing if that has been done."""
        self._compile({FORWARD: (args, kwargs)})

    def compileEntryPoints(self, **examples: Any) -> None:
        """Compiles methods of the model as entry points: programs that share one copy of its weights and buffers.

        Each keyword names a method, and its value is an example of the arguments: a tuple of positional ones, a dict of
        keyword ones, or one tensor. Afterwards the executor's method of that name runs on the device.
        """
        calls: dict[str, Call] = {}
        for name, example in examples.items():
            if not isinstance(example, tuple | dict | Tensor):
                raise InputError(f"the example for '{name}' must be a tuple of arguments, a dict of them, or a tensor")
            args = (example,) if isinstance(example, Tensor) else example
            calls[name] = ((), args) if isinstance(args, dict) else (args, {})
        self._compile(calls)

    def entryPoint(self, name: str) -> Callable[..., Any]:
        """Returns a function that runs a method or a submodule of the model, such as "encoder.embed", on the device.

        If that is not an entry point yet, the function's first call compiles the model again with it. The weights and
        buffers keep their values.
        """
        if self._compiled is None or name not in self._compiled.entries:
            method_of(self._model, name)
        return lambda *args, **kwargs: self._call(name, args, kwargs)

    @_in_turn
    def _compile(self, calls: Mapping[str, Call]) -> None:
        """It compiles the earlier entry points again beside any new ones, and their state lasts."""
        earlier = self._compiled
        entries = dict(earlier.entries) if earlier else {}
        if calls.keys() <= entries.keys():
            return
        if self._optimizer is not None and FORWARD not in {*calls, *entries}:
            raise InputError("a training model must compile forward before its other entry points, or with them")
        if not self._options.timing_only and (meta := [name for name, x in state_of(self._model).items() if x.is_meta]):
            raise InputError(
                f"'{meta[0]}' is on the meta device and has no values; only Options.timingOnly() runs that"
            )
        hooks.before_compiling(self._model)
        started = time.perf_counter()
        job = self._job()
        if earlier is not None:
            self._check_flags(earlier)
            self.copyWeightsToHost()
        elif job:
            processes.take_first_process_state(job, state_of(self._model))
        updates = self._updates(self._optimizer) if self._optimizer else None
        for name in (name for name in calls if name not in entries):
            entries[name] = EntryPoint.traced(self._views, self._options, name, calls[name], updates)
        if self._optimizer is None and self._views.misses_eval():
            warn("eval() was called after the model was wrapped, so it runs in training mode; call it before")
        self._install(*link(self._model, list(entries.values()), self._options, job.ranks if job else 1), job)
        compiled = self._ready()
        self._seconds_compiling += time.perf_counter() - started
        # The executable has only the first replica's values.
        compiled.weights.to_device(compiled.weights.distributions)
        self._seed_replicas(self._seed)
        if earlier is not None:
            compiled.take_over(earlier)
            earlier.device.release()
        if self._optimizer is not None:
            self.setOptimizer(self._optimizer)
        if self._options.connection_type == ConnectionType.Always and not compiled.is_detached:
            compiled.device.attach()
        hooks.after_compiling(self._model)

    def compilationTime(self) -> timedelta:
        """Returns the real time that tracing and compiling took. It is zero for a model that was loaded from a file."""
        self._all_ready()
        decoder = self._generator.executor if self._generator else None
        return timedelta(seconds=sum(one._seconds_compiling for one in (self, decoder) if one is not None))

    def _job(self) -> _core.Job | None:
        return None if self._optimizer is None else processes.job_for_training(self._options)

    def _install(self, executable: _core.Executable, entries: Sequence[EntryPoint], job: _core.Job | None) -> None:
        self._compiled = Compiled(self._model, executable, entries, self._options, job, self._views.flags())

    # Running.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(FORWARD, args, kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the model on the device, just as calling the executor does."""
        return self(*args, **kwargs)

    @_in_turn
    def _call(self, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        self._check_may_run()
        self._compile({method: (args, kwargs)})
        compiled = self._ready()
        entry = compiled.entries[method]
        interface, options = entry.interface, entry.options
        arguments = Arguments(interface.positional, args, kwargs)
        self._check_call(compiled, entry, arguments)
        checkpoints, self._next_checkpoints = self._next_checkpoints, None
        outputs, self._counters, times = compiled.run(
            entry, arguments.tensors, self._optimizer, self._outfeed_callbacks, checkpoints
        )
        self._last_machine = compiled.device.target.machine
        clock = self._last_machine.settings["chip.clock"]
        selecting = [one for one in interface.outputs[:1] if one.selected]
        answered = functools.partial(selecting[0].chosen, iterations=options.device_iterations) if selecting else None
        self._timing = Transfers(times, interface.inputs, [one.stream for one in interface.outputs], clock, answered)

        self._take_side_results(interface, arguments, outputs)
        counts = options.device_iterations, options.Training.gradient_accumulation
        return interface.result.build(output.joined(outputs[output.stream], *counts) for output in interface.outputs)

    @_in_turn
    def checkpointNextCall(self, save: PathLike = "", at: int = 0, restore: PathLike = "") -> None:
        """Makes the next call save a checkpoint of the simulation part of the way through, or continue from one.

        The call is saved to the file `save` at its first synchronisation from cycle `at` on. It continues from the file
        `restore`, if that is given. docs/checkpoints.md is the manual.
        """
        self._next_checkpoints = Checkpoints(os.fspath(save), at, os.fspath(restore))

    @_in_turn
    def _generate(self, *args: Any, **kwargs: Any) -> Any:
        """Hugging Face's `generate`, on the device. docs/language-models.md lists its arguments."""
        from ipusim.torch.generation.generator import Generator  # It needs transformers, which is optional.

        self._check_may_run()
        if self._next_checkpoints is not None:
            self._next_checkpoints = None
            raise InputError("generate() cannot save or restore a checkpoint; only a call of forward or an entry point")
        self._generator = self._generator or Generator(self._views, self._options)
        result, self._counters, self._timing = self._generator.generate(self._seeds, args, kwargs)
        self._last_machine = self._executables()[-1].device.target.machine
        return result

    def _check_may_run(self) -> None:
        if self._options.connection_type == ConnectionType.Never:
            raise InputError("the options say ConnectionType.Never, so the model can be compiled and not run")
        for compiled in self._executables():
            compiled.is_detached = False

    def _check_flags(self, compiled: Compiled) -> None:
        if any(flag != compiled.flags.get(module, flag) for module, flag in self._views.flags().items()):
            raise InputError("train() or eval() has changed the model since it was compiled; wrap it again")

    def _check_call(self, compiled: Compiled, entry: EntryPoint, arguments: Arguments) -> None:
        interface = entry.interface
        if arguments.form != interface.arguments:
            raise InputError(arguments.form.difference(interface.arguments, ""))
        for what, saved in interface.required.items():
            if (now := getattr(arguments, what)) != saved:
                raise InputError(f"the loaded program depends on its arguments' {what}: it needs {saved}, not {now}")
        self._check_flags(compiled)
        entry.assumptions.check(arguments, lambda: entry.trace_again(self._views, arguments))
        compiled.weights.before_a_call()
        compiled.check_sharing(interface, arguments)
        if self._optimizer is not None and compiled.has_loaded_state:
            self.setOptimizer(self._optimizer)
        if self._optimizer is not None and (updates := self._updates(self._optimizer)) != compiled.seen_updates:
            compiled.seen_updates = updates
            warn("the optimizer's settings have changed, and the device has not got them; call setOptimizer()")

    # State.

    @_in_turn
    def copyWeightsToHost(self) -> None:
        """Copies the device's parameters and buffers to the model, and its optimizer state to the optimizer."""
        for compiled in self._all_ready():
            compiled.weights.to_host()
        if self._optimizer is not None and self._compiled is not None:
            self._ready().fetch_optimizer_state(self._optimizer)

    @_in_turn
    def copyWeightsToDevice(self) -> None:
        """Copies the model's parameters and buffers to the device. Call it after you have changed them on the host."""
        for compiled in self._all_ready():
            compiled.weights.to_device()

    @_in_turn
    def copyNamedBuffersToDevice(self) -> None:
        """Copies the buffers that `Options.updatableNamedBuffers` names, or by default all buffers, to the device."""
        chosen, names = self._options.updatable_named_buffers, dict(self._model.named_buffers())
        if unknown := [name for name in chosen or () if name not in names]:
            raise InputError(f"updatableNamedBuffers names '{unknown[0]}', which is no buffer of the model")
        kept = {id(buffer) for name, buffer in names.items() if chosen is not None and name not in chosen}
        for compiled in self._all_ready():
            buffers = compiled.weights.model.named_buffers()
            compiled.weights.to_device([name for name, buffer in buffers if id(buffer) not in kept])

    @_in_turn
    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Any:
        """Loads the state into the model as PyTorch does, and also copies it to the device if the model is compiled."""
        result = self._model.load_state_dict(state_dict, strict)
        if self.isCompiled():
            self.copyWeightsToDevice()
        return result

    @_in_turn
    def setOptimizer(self, optimizer: Optimizer) -> None:
        """Sends an optimizer's settings to the device, with any of its state that the device does not have yet.

        Call it after changing a number such as the learning rate, which needs no new compilation. It raises
        `InputError` for an inference model, or if the optimizer does not fit the compiled program.
        """
        if self._optimizer is None:
            raise InputError("an inference model has no optimizer")
        updates = self._updates(optimizer)
        if (compiled := self._compiled) and compiled.training and compiled.training.updates and compiled.optimizer:
            updates.check_replaces(compiled.training.updates)
            compiled.device.write(SETTINGS, [updates.values()])
            # A state that has been loaded replaces the device's even where it is empty.
            is_loaded, compiled.has_loaded_state = compiled.has_loaded_state and optimizer is self._optimizer, False
            (compiled.optimizer.restore if is_loaded else compiled.optimizer.to_device)(
                optimizer, compiled.weights.tensors
            )
            compiled.seen_updates = updates
            self._watch(optimizer)
        self._optimizer = optimizer

    def _watch(self, optimizer: Optimizer) -> None:
        """Its `state_dict` first takes the device's state, and the next call takes what `load_state_dict` gives it."""
        for hook in self._optimizer_hooks:
            hook.remove()
        compiled = self._ready()
        self._optimizer_hooks = [
            optimizer.register_state_dict_pre_hook(compiled.fetch_optimizer_state),
            optimizer.register_load_state_dict_post_hook(compiled.note_loaded_state),
        ]

    @property
    def random_seed(self) -> int:
        """The seed of the device's random number generators. Assigning to it seeds them again."""
        return self._seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        self._seed, self._seeds = seed, np.random.default_rng(seed)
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
        """The state of the device's random number generators. Assigning an earlier value to it restores that state."""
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
        """Returns whether the executor now holds a device."""
        return any(compiled.device.engine is not None for compiled in self._executables())

    @_in_turn
    def detachFromDevice(self) -> None:
        """Releases the device, and keeps its state on the host until `attachToDevice` or the next call.

        It raises `InputError` if the executor holds no device.
        """
        if not self.isAttachedToDevice():
            raise InputError("the model is not attached to a device")
        for compiled in self._executables():
            compiled.device.detach()
            compiled.is_detached = True

    @_in_turn
    def attachToDevice(self) -> None:
        """Takes a device, and loads the program and its state. It raises `InputError` if one is held already."""
        if self.isAttachedToDevice():
            raise InputError("the model is attached to a device already")
        for compiled in self._all_ready():
            compiled.device.attach()
            compiled.is_detached = False

    @_in_turn
    def destroy(self) -> None:
        """Copies the weights to the host, and gives up the device and the compiled program.

        The model can then be wrapped for training again.
        """
        _in_training.discard(self)
        if self._generator is not None:
            self._generator.release()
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
            self._compiled = None
            for hook in self._optimizer_hooks:
                hook.remove()

    # Files.

    @_in_turn
    def save(self, filename: PathLike, export_model: bool = True, save_rng_state: bool = True) -> None:
        """Writes the compiled program, the options and the device's state to a file.

        The state includes that of the optimizer and of the random number generators, so training continues exactly
        after `load`. With `save_rng_state=False`, the loaded model's generators start from its `randomSeed` instead.
        With `export_model=False`, the file has no Python module, and only `loadExecutable` can read it.
        """
        compiled = self._ready()
        compiled.weights.to_host()
        if self._optimizer is not None and compiled.has_loaded_state:
            self.setOptimizer(self._optimizer)
        interfaces = []
        for entry in compiled.entries.values():
            required = entry.assumptions.for_a_file(functools.partial(entry.trace_again, self._views))
            interface = entry.interface
            interfaces.append(interface if required is None else dataclasses.replace(interface, required=required))
        contents = self._model, self._optimizer, self._options, interfaces, compiled.device
        archive.write(filename, *contents, export_model=export_model, random_state=save_rng_state)

    def compileAndExport(self, filename: PathLike, *args: Any, export_model: bool = True, **kwargs: Any) -> None:
        """Compiles `forward` for arguments like these, and then writes the file that `save` would write."""
        self.compile(*args, **kwargs)
        self.save(filename, export_model)

    @_in_turn
    def loadExecutable(self, filename: PathLike) -> None:
        """Takes the compiled program from a file that `save` wrote, so that the model need not be compiled.

        The model keeps its own weights, and the optimizer its settings. It raises `InputError` if the executor is
        compiled already, or if the file does not fit the model and the options.
        """
        self._take(archive.read(filename), own_weights=True)
        self.copyWeightsToDevice()
        if self._optimizer is not None:
            self.setOptimizer(self._optimizer)

    def _take(self, loaded: archive.Archive, own_weights: bool = False) -> None:
        if self._compiled is not None:
            raise InputError("the model has been compiled already")
        job = self._job()
        if own_weights:
            both = seen_by_the_model(self._model, self._options), loaded.interfaces[0].distributions
            ours, theirs = ({name: one for name, one in found.items() if one.rows is not None} for found in both)
            if ours != theirs:
                raise InputError("the model's replica groupings are not those that the file was compiled with")
        loaded.check_fits(self._model, self._options, self._optimizer is not None, job.ranks if job else 1)
        if job and own_weights:
            processes.take_first_process_state(job, state_of(self._model))
        trains = self._optimizer is not None
        entries = [EntryPoint.loaded(self._model, self._options, one, trains) for one in loaded.interfaces]
        self._install(loaded.executable, entries, job)
        self._ready().has_own_tensors = own_weights
        device = self._ready().device
        if not (self._options.machine or self._options.device):
            device.target.machine = loaded.executable.machine
        for name, values in loaded.state.items():
            device.write(name, values)
        if any(name not in loaded.state for name in device.random_names()):
            self._seed_replicas(self._seed)
        elif job and job.rank != loaded.process:
            # The file has only its own process's generators, and replicas must not share one.
            self._seed_replicas([word % 2**32 for word in self.rng_state])

    # What a call sends besides its result.

    @_in_turn
    def setOutfeedCallback(self, name: str, callback: Callable[[Tensor], object] | None) -> None:
        """Has `callback` called with each tensor that `outfeed` sends under this name, while the call is running.

        The callback runs on another thread, and must not use this executor. None removes it.
        """
        self._outfeed_callbacks.pop(name, None)
        self._outfeed_callbacks.update({name: callback} if callback else {})

    def getTensorNames(self) -> list[str]:
        """Returns the names that `Options.anchorTensor` accepts: those of the weights, their gradients and inputs."""
        return list(
            dict.fromkeys(name for one in self._ready().entries.values() for name in one.interface.tensor_names)
        )


def _module_of(model: nn.Module | PoplarExecutor) -> nn.Module:
    module = model.model if isinstance(model, PoplarExecutor) else viewed(model)
    if not isinstance(module, nn.Module):
        raise InputError(f"expected a torch.nn.Module, not a {type(module).__name__}")
    return module


def inferenceModel(model: nn.Module | PoplarExecutor, options: Options | None = None) -> PoplarExecutor:
    """Wraps a model so that each call runs its forward pass on the device.

    Call the model's `eval()` before wrapping it, since the executor keeps the mode that the model has now. Given
    another executor, it wraps the same module.
    """
    executor = PoplarExecutor(_module_of(model), options, None)
    if isinstance(model, PoplarExecutor):
        executor._views.take_chosen_flags(model._views)
    return executor


def trainingModel(
    model: nn.Module | PoplarExecutor, options: Options | None = None, optimizer: Optimizer | None = None
) -> PoplarExecutor:
    """Wraps a model so that each call runs the forward pass, the backward pass and the weight update on the device.

    The model's `forward` must compute the loss, with one of PyTorch's loss functions or with `identity_loss`. You call
    neither `backward()` nor the optimizer's `step()`. The optimizer is SGD, Adam, AdamW or RMSprop from `torch.optim`,
    or any from `ipusim.torch.optim`. The default is SGD with a learning rate of 0.01.

    It raises `RuntimeError` if another executor is training the same model, until that one's `destroy` is called.
    """
    module = _module_of(model)
    return PoplarExecutor(module, options, optimizer or torch.optim.SGD(module.parameters(), lr=0.01))


def load(
    filename: PathLike, edit_opts_fn: Callable[[Options], object] | None = None, trusted: bool = False
) -> PoplarExecutor:
    """Returns an executor from a file that `PoplarExecutor.save` wrote, compiled and in the state that it had then.

    `edit_opts_fn` is called with the saved options, and may change them, for example to choose a device. By default
    none of the file's code runs, and the executor's module only holds the weights. With `trusted`, the original module
    is unpickled, which can run any code.
    """
    loaded = archive.read(filename)
    if not loaded.export_model:
        raise InputError(f"{filename} was exported with export_model=False; wrap the model, and call loadExecutable")
    if trusted and loaded.pickled is None:
        raise InputError(f"{filename} has no Python module, which could not be pickled")
    model = pickle.loads(loaded.pickled) if trusted and loaded.pickled else archive.module_of(loaded)
    options = loaded.options.clone()
    # A model that was compiled without a device is loaded in order to run.
    if options.connection_type == ConnectionType.Never:
        options.connectionType(ConnectionType.Always)
    if edit_opts_fn is not None:
        edit_opts_fn(options)
    executor = PoplarExecutor(model, options, archive.optimizer_of(loaded, model))
    executor._take(loaded)
    if executor._optimizer is not None:
        executor._ready().seen_updates = executor._updates(executor._optimizer)
        executor._watch(executor._optimizer)
    return executor
