"""A compiled model with its device: running it, and going on after the device has been reset."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.optim import Optimizer

from ipusim import _core
from ipusim._target import print_for_tile
from ipusim.errors import ApplicationError, InputError, RecoverableError
from ipusim.ir.arrays import Array
from ipusim.torch.arguments import Arguments
from ipusim.torch.assumptions import names_in, shared_memory
from ipusim.torch.device_state import DeviceState
from ipusim.torch.distributions import Distribution
from ipusim.torch.entry_points import EntryPoint
from ipusim.torch.host_functions import Exchange
from ipusim.torch.interface import Interface
from ipusim.torch.log import logger, warn
from ipusim.torch.lowering import FAILED_CHECK
from ipusim.torch.module_paths import users_model
from ipusim.torch.optimizer_state import OptimizerState
from ipusim.torch.options import Options
from ipusim.torch.tensors import as_numpy, as_tensor
from ipusim.torch.updates import SETTINGS
from ipusim.torch.weights import Weights


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun} was" if count == 1 else f"{count} {noun}s were"


def _give_outfeed(callback: Callable[[Tensor], object], item: Array, replica: int) -> None:
    callback(as_tensor(item))


class Checkpoints(NamedTuple):
    save: str
    at: int
    restore: str


class Compiled:
    def __init__(
        self,
        model: nn.Module,
        executable: _core.Executable,
        entries: Sequence[EntryPoint],
        options: Options,
        job: _core.Job | None,
        flags: Mapping[int, bool],
    ) -> None:
        """`flags` has each module's `training`, by its id."""
        self.entries = {entry.interface.method: entry for entry in entries}
        self.options, self.flags = options, flags
        #: That of the entry point that trains, if one does.
        self.training = next((entry.interface for entry in entries if entry.interface.updates), None)
        #: The weights and buffers that any entry point changes.
        self.changed_state = list(dict.fromkeys(name for entry in entries for name in entry.interface.changed_state))
        self.device = DeviceState(executable, options._target(job), options.timing_only)
        self.weights = Weights(model, self.device, entries[0].interface.distributions)
        self.optimizer = None
        if self.training:
            self.optimizer = OptimizerState(self.training, self.device, self._state_distributions(self.training))
        self.seen_updates = self.training.updates if self.training else None
        #: Whether the optimizer has loaded a state that the device is to take at the next call.
        self.has_loaded_state = False
        #: Whether the user has detached it from its device.
        self.is_detached = False
        #: False if the model's tensors were read from a file, which does not keep what they share.
        self.has_own_tensors = True
        self._groups = options._input_groups()
        self._name = options.model_name or type(users_model(model)).__name__
        #: What a reset has lost, until the next call has said so.
        self._loss_to_report = ""

    def _state_distributions(self, training: Interface) -> dict[str, Distribution]:
        """A file that lists none may be one in which all of the state is sharded, and then its shapes say so."""
        found, replicas = dict(training.state_distributions), self.device.executable.replicas
        if not found and self.options.TensorLocations.optimizer.sharded and self.device.target.job is None:
            for name, parts in training.optimizer_state.items():
                shape = list(self.weights.tensors[name].shape)
                if parts and list(self.device.executable.initial(f"{name}: {parts[0]}").shape) != shape:
                    found[name] = Distribution(shape, shards=replicas)
        return found

    def fetch_optimizer_state(self, optimizer: Optimizer) -> None:
        assert self.optimizer is not None
        if self.device.timing_only or self.has_loaded_state:
            return
        with self.device.lock:
            self.weights.to_host()
            self.optimizer.to_host(optimizer, self.weights.tensors)

    def note_loaded_state(self, _: Optimizer) -> None:
        self.has_loaded_state = True

    def take_over(self, earlier: Compiled) -> None:
        """Goes on with the buffers and the random generators of an executable that had fewer entry points."""
        scaling = [name for name in earlier.device.names if name.startswith("loss scale")]
        for name in [*earlier.changed_state, *earlier.device.random_names(), *scaling]:
            if name not in self.device.names or name not in earlier.device.with_values:
                continue
            old, new = (one.weights.distributions.get(name) for one in (earlier, self))
            if old == new:
                self.device.write(name, earlier.device.read_all(name))
            else:
                self.device.store(name, earlier.device.fetch(name, old), new)
        self.is_detached = earlier.is_detached

    def check_sharing(self, interface: Interface, arguments: Arguments) -> None:
        now, then = shared_memory(interface, self.weights.tensors, arguments), interface.shared_memory
        for group in now:
            if group not in then:
                raise InputError(
                    f"{names_in(group)} share memory that the model changes, and did not do so in this way when it "
                    "was compiled; clone one, or wrap the model again"
                )
        for group in then:
            if group not in now and (self.has_own_tensors or "argument" in names_in(group)):
                raise InputError(f"{names_in(group)} shared memory when the model was compiled; wrap it again")

    def _items(self, tensor: Tensor, options: Options) -> Array:
        array, count, groups = as_numpy(tensor), options._micro_batches(), len(set(self._groups))
        shape = array.shape if count == 1 else (len(array) // count, *array.shape[1:])
        return array.reshape(count // groups, groups, *shape)

    def run(
        self,
        entry: EntryPoint,
        tensors: Mapping[str, Tensor],
        optimizer: Optimizer | None,
        callbacks: Mapping[str, Callable[[Tensor], object]],
        checkpoints: Checkpoints | None = None,
    ) -> tuple[Mapping[str, Array], dict[str, int], Any]:
        """Gives the outputs by stream, the counters, and the times of the transfers. `callbacks` are by outfeed."""
        inputs = {
            name: self._items(tensor, entry.options)
            for name, tensor in tensors.items()
            if f"synthetic {entry.interface.prefix}{name}" not in self.device.names
        }
        if self._loss_to_report:
            report, self._loss_to_report = self._loss_to_report, ""
            warn(f"the device has been reset: {report}")
        try:
            outputs, counters, times = self._run_on_device(entry, inputs, callbacks, checkpoints)
        except RecoverableError as error:
            if report := self._recover(error.recovery_action, optimizer):
                error.args, self._loss_to_report = (f"{error}; {report}",), report
            raise
        except ApplicationError as error:
            if FAILED_CHECK in str(error):
                error.args = (str(error).partition(FAILED_CHECK)[2].removesuffix("'"),)
            raise
        sizes = (sum(array.nbytes for array in arrays.values()) for arrays in (inputs, outputs))
        counters |= dict(zip(("bytes_in", "bytes_out"), sizes, strict=True))
        if warning := self.device.target.power_warning(counters):
            warn(warning)
        if self.options.log_cycle_count:
            logger.info("the call took %d cycles", counters["total"])
        return outputs, counters, times

    def _run_on_device(
        self,
        entry: EntryPoint,
        inputs: Mapping[str, Array],
        callbacks: Mapping[str, Callable[[Tensor], object]],
        checkpoints: Checkpoints | None,
    ) -> tuple[Mapping[str, Array], dict[str, int], Any]:
        interface = entry.interface
        prefix, raised = interface.prefix, list[BaseException]()

        def listener(take: Callable[[Array, int], object]) -> Callable[[Array, int], None]:
            def listen(item: Array, replica: int) -> None:
                try:
                    take(item, replica)
                except BaseException as error:
                    raised.append(error)
                    raise

            return listen

        takers: dict[str, Callable[[Array, int], object]] = {
            stream: functools.partial(_give_outfeed, callbacks[name])
            for name, stream in interface.outfeeds.items()
            if name in callbacks
        }
        suppliers: dict[str, Callable[[int], Array]] = {}
        for call, function in zip(interface.host_calls, entry.host_functions(self.weights.model), strict=True):
            if not self.options.timing_only:
                exchange = Exchange(call, function)
                takers |= exchange.listeners
                suppliers |= {prefix + stream: supplier for stream, supplier in exchange.suppliers.items()}
        listeners = {prefix + stream: listener(take) for stream, take in takers.items()}
        streams = {prefix + name: items for name, items in inputs.items()}
        with self.device.lock:
            engine = self.device.attach()
            is_restored = bool(checkpoints and checkpoints.restore)
            # A checkpoint replaces every variable, and the host must go on telling the truth about them.
            settings = self.device.read_all(SETTINGS) if is_restored and SETTINGS in self.device.with_values else None
            try:
                outputs, counters, times = engine.run_timed(
                    streams,
                    self._groups,
                    print_for_tile,
                    self.options.profile_dir,
                    interface.program,
                    listeners,
                    self._name,
                    _core.Checkpoints(*checkpoints) if checkpoints else None,
                    suppliers,
                )
            except Exception:
                if raised:
                    raise raised[0] from None
                raise
            finally:
                self.weights.fall_behind(() if self.device.is_inherited else interface.changed_state)
            if is_restored:
                self.weights.fall_behind(self.weights.tensors.keys() & self.device.with_values)
            if settings is not None:
                self.device.write(SETTINGS, settings)
            if self.optimizer is None or interface.updates is not None:
                self.weights.calls_ahead += 1
            if self.optimizer is not None and interface.updates is not None:
                self.optimizer.calls_ahead += 1

        def own(arrays: Mapping[str, Array]) -> dict[str, Array]:
            return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

        return own(outputs), counters, own(times)

    def _recover(self, action: str, optimizer: Optimizer | None) -> str:
        """Resets the device, and gives it the newest state that the host has. Says what has been lost, if anything."""
        assert self.device.device is not None
        self.weights.give_up()
        self.device.device.recover(action)
        calls, self.weights.calls_ahead = self.weights.calls_ahead, 0
        self.weights.to_device(self.changed_state)
        if self.optimizer is None or optimizer is None:
            lost = f"the changes of {_counted(calls, 'call')} lost, and the buffers are as the host last had them"
            return lost if calls and self.changed_state else ""
        steps, behind = (self.options.device_iterations * count for count in (calls, self.optimizer.calls_ahead))
        self.optimizer.restore(optimizer, self.weights.tensors)
        report = f"{_counted(steps, 'training step')} lost, and the weights are as the host last had them"
        if behind > steps and any(self.optimizer.parts.values()):
            return f"{report}; of the optimizer's state, {_counted(behind, 'step')} lost"
        return report if steps else ""
