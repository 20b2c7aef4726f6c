"""A compiled model with its device: running it, and going on after the device has been reset."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from ipusim import _core
from ipusim._target import print_for_tile
from ipusim.errors import ApplicationError, InputError, RecoverableError
from ipusim.ir.arrays import Array
from ipusim.torch.arguments import Arguments
from ipusim.torch.assumptions import Assumptions, names_in, shared_memory
from ipusim.torch.device_state import DeviceState
from ipusim.torch.interface import Interface
from ipusim.torch.log import logger, warn
from ipusim.torch.lowering import FAILED_CHECK
from ipusim.torch.optimizer_state import OptimizerState
from ipusim.torch.options import Options
from ipusim.torch.tensors import as_numpy
from ipusim.torch.weights import Weights


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun} was" if count == 1 else f"{count} {noun}s were"


class Compiled:
    def __init__(
        self,
        model: nn.Module,
        executable: _core.Executable,
        interface: Interface,
        options: Options,
        job: _core.Job | None,
        assumptions: Assumptions,
        flags: Mapping[int, bool],
    ) -> None:
        """`flags` has each module's `training`, by its id."""
        self.interface, self.options, self.assumptions, self.flags = interface, options, assumptions, flags
        self.device = DeviceState(executable, options._target(job))
        self.weights = Weights(model, self.device)
        sharded = options.TensorLocations.optimizer.sharded and job is None
        self.optimizer = OptimizerState(interface, self.device, sharded) if interface.updates else None
        self.seen_updates = interface.updates
        #: False if the model's tensors were read from a file, which does not keep what they share.
        self.has_own_tensors = True
        self._groups = options._input_groups()
        #: What a reset has lost, until the next call has said so.
        self._loss_to_report = ""

    def fetch_optimizer_state(self, optimizer: Optimizer) -> None:
        assert self.optimizer is not None
        with self.device.lock:
            self.weights.to_host()
            self.optimizer.to_host(optimizer, self.weights.tensors)

    def miss_optimizer_state(self, _: Optimizer) -> None:
        """The optimizer has loaded a state, of which the next call will warn."""
        self.seen_updates = None

    def check_sharing(self, arguments: Arguments) -> None:
        now, then = shared_memory(self.interface, self.weights.tensors, arguments), self.interface.shared_memory
        for group in now:
            if group not in then:
                raise InputError(
                    f"{names_in(group)} share memory that the model changes, and did not do so in this way when it "
                    "was compiled; clone one, or wrap the model again"
                )
        for group in then:
            if group not in now and (self.has_own_tensors or "argument" in names_in(group)):
                raise InputError(f"{names_in(group)} shared memory when the model was compiled; wrap it again")

    def _items(self, tensor: Tensor) -> Array:
        array, count, groups = as_numpy(tensor), self.options._micro_batches(), len(set(self._groups))
        shape = array.shape if count == 1 else (len(array) // count, *array.shape[1:])
        return array.reshape(count // groups, groups, *shape)

    def run(
        self, tensors: Mapping[str, Tensor], optimizer: Optimizer | None
    ) -> tuple[Mapping[str, Array], dict[str, int], Any]:
        """Gives the outputs by stream, the counters, and the times of the transfers."""
        inputs = {name: self._items(tensor) for name, tensor in tensors.items()}
        if self._loss_to_report:
            report, self._loss_to_report = self._loss_to_report, ""
            warn(f"the device has been reset: {report}")
        try:
            outputs, counters, times = self._run_on_device(inputs)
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
        if self.options.log_cycle_count:
            logger.info("the call took %d cycles", counters["total"])
        return outputs, counters, times

    def _run_on_device(self, inputs: Mapping[str, Array]) -> tuple[Mapping[str, Array], dict[str, int], Any]:
        with self.device.lock:
            engine = self.device.attach()
            try:
                result = engine.run_timed(inputs, self._groups, print_for_tile, self.options.profile_dir)
            finally:
                self.weights.fall_behind(() if self.device.is_inherited else self.interface.changed_state)
            self.weights.calls_ahead += 1
            if self.optimizer is not None:
                self.optimizer.calls_ahead += 1
            return result

    def _recover(self, action: str, optimizer: Optimizer | None) -> str:
        """Resets the device, and gives it the newest state that the host has. Says what has been lost, if anything."""
        assert self.device.device is not None
        self.weights.give_up()
        self.device.device.recover(action)
        calls, self.weights.calls_ahead = self.weights.calls_ahead, 0
        self.weights.to_device(self.interface.changed_state)
        if self.optimizer is None or optimizer is None:
            lost = f"the changes of {_counted(calls, 'call')} lost, and the buffers are as the host last had them"
            return lost if calls and self.interface.changed_state else ""
        steps, behind = (self.options.device_iterations * count for count in (calls, self.optimizer.calls_ahead))
        self.optimizer.restore(optimizer, self.weights.tensors)
        report = f"{_counted(steps, 'training step')} lost, and the weights are as the host last had them"
        if behind > steps and any(self.interface.optimizer_state.values()):
            return f"{report}; of the optimizer's state, {_counted(behind, 'step')} lost"
        return report if steps else ""
