"""What an executor tells of its last call, in simulated time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ipusim import _core
from ipusim.costs import Costs, costs_of
from ipusim.errors import InputError
from ipusim.ir.arrays import Array
from ipusim.profiles import Profile
from ipusim.torch.latency import Latencies, Spread, latencies, moments, throughput
from ipusim.torch.options import Options


@dataclass(frozen=True)
class GenerationTimes:
    """The simulated times of one call of `generate`, which the executor's `getGenerationTimes` returns."""

    new_tokens: int
    """The number of new tokens in each sequence, including any padding after its end."""
    prefill_cycles: int
    """The cycles from the start of the call until the host has the first token."""
    decode_cycles: int
    """The cycles for all the later tokens."""
    time_to_first_token: float
    """The seconds from the start of the call until the host has the first token."""
    cycles_per_token: float | None
    """The mean cycles of a step after the first token, or None if there was none. A step extends every sequence."""
    tokens_per_second: float | None
    """The whole batch's tokens per second over those steps, not counting the padding after a sequence's end."""
    energy_per_token: float | None = None
    """The joules for each token, over the same steps and tokens as `tokens_per_second`."""


@dataclass(frozen=True)
class Transfers:
    """When the items of a call's streams moved, and which of those are its inputs and its outputs."""

    times: Mapping[str, Array]
    inputs: Sequence[str]
    outputs: Sequence[str]
    #: In hertz.
    clock: float
    #: If only some micro-batches have sent outputs, this picks their items from those of an input.
    answered: Callable[[Array], Array] | None = None


class Measurements(ABC):
    """The methods of an executor that report on its last call. All their times are simulated."""

    @property
    @abstractmethod
    def options(self) -> Options: ...

    def __init__(self) -> None:
        #: That of the last call.
        self._last_machine: _core.Machine | None = None
        self._counters: dict[str, int] = {}
        #: A call of `generate` has the second, and any other call the first.
        self._timing: Transfers | GenerationTimes | None = None

    def _counts(self) -> dict[str, int]:
        if not self._counters:
            raise InputError("the model has not run yet")
        return self._counters

    def getPerfCounters(self) -> dict[str, Any]:
        """Returns the last call's cycles (`total`, `compute`, `exchange`, `sync` and `host`) and counts of activity.

        `input` and `input_complete` have the seconds at which each input began and finished crossing the link from the
        host, as a list by tensor and then by micro-batch and replica. `output` and `output_complete` have the same for
        the outputs.
        """
        counters: dict[str, Any] = dict(self._counts())
        timing = self._timing if isinstance(self._timing, Transfers) else Transfers({}, (), (), 1)
        for key, streams in (("input", timing.inputs), ("output", timing.outputs)):
            counters[key], counters[f"{key}_complete"] = moments(timing.times, streams, timing.clock)
        return counters

    def cycleCount(self) -> int:
        """Returns the number of cycles that the last call took on the device, including its transfers."""
        return self._counts()["total"]

    def _machine(self) -> _core.Machine:
        if self._last_machine is None:
            raise InputError("the model has not run yet")
        return self._last_machine

    def getCosts(self) -> Costs:
        """Returns the energy and power of the last call, and the area of a chip."""
        return costs_of(self._machine(), self._counts())

    def getProfile(self) -> Profile:
        """Returns the profile of the last call. It raises `InputError` unless `Options.enableProfiling` was called."""
        if not self.options.profile_dir:
            raise InputError("the model keeps no profile; call enableProfiling() on its options")
        self._machine()
        return Profile(self.options.profile_dir)

    def getGenerationTimes(self) -> GenerationTimes:
        """Returns the time to the first token and the rate of the others, if the last call was of `generate`.

        After any other call, it raises `InputError`.
        """
        if not isinstance(self._timing, GenerationTimes):
            raise InputError("the model's last call was not of generate()")
        return self._timing

    def _transfers(self) -> Transfers:
        if self._timing is None:
            raise InputError("the model has not run yet")
        if not isinstance(self._timing, Transfers):
            raise InputError("generate() has no micro-batches to time; use getGenerationTimes()")
        return self._timing

    def _latencies(self) -> Latencies:
        moved = self._transfers()
        times = {
            name: moved.answered(items) if moved.answered and name in moved.inputs else items
            for name, items in moved.times.items()
        }
        return latencies({name: x for name, x in times.items() if len(x)}, moved.inputs, moved.outputs, moved.clock)

    def getLatency(self) -> Spread:
        """Returns the simulated seconds from the start of a micro-batch's input to the end of its output.

        The result is the minimum, the maximum and the mean over the last call's micro-batches. Any time for which a
        prefetched input waits in a buffer is left out.
        """
        return self._latencies().total

    def getComputeLatency(self) -> Spread:
        """Returns the simulated seconds from when the tiles take a micro-batch until they hand over its last output.

        The result is the minimum, the maximum and the mean over the last call's micro-batches.
        """
        return self._latencies().compute

    def getHostIpuLatency(self) -> Spread:
        """Returns the minimum, maximum and mean simulated seconds of a micro-batch's inputs on the host link."""
        return self._latencies().host_to_ipu

    def getIpuHostLatency(self) -> Spread:
        """Returns the minimum, maximum and mean simulated seconds of a micro-batch's outputs on the host link."""
        return self._latencies().ipu_to_host

    def getThroughput(self) -> float:
        """Returns the micro-batches that each replica finished per simulated second, in the last call's steady state.

        It raises `InputError` unless the call returned every micro-batch's output, and had enough device iterations to
        fill the pipelines.
        """
        moved = self._transfers()
        return throughput(moved.times, moved.inputs, moved.outputs, moved.clock)
