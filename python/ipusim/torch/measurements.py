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
    """Of one call of `generate`."""

    #: The new tokens of each sequence, with any padding after its end.
    new_tokens: int
    #: From the start of the call until the host has the first token.
    prefill_cycles: int
    #: All the later tokens.
    decode_cycles: int
    #: In seconds.
    time_to_first_token: float
    #: The mean over the steps after the first token, in each of which every sequence gets one. None without such steps.
    cycles_per_token: float | None
    #: Over the same steps, for the whole batch, and without the padding after a sequence's end.
    tokens_per_second: float | None
    #: In joules, over the same steps and tokens.
    energy_per_token: float | None = None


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
        """Cycles (total, compute, exchange, sync and host), and counts of syncs, bytes and each kind of activity.

        `input` and `input_complete` have the seconds at which each item began to cross the host link and had crossed,
        by tensor and then by micro-batch. `output` and `output_complete` have the same.
        """
        counters: dict[str, Any] = dict(self._counts())
        timing = self._timing if isinstance(self._timing, Transfers) else Transfers({}, (), (), 1)
        for key, streams in (("input", timing.inputs), ("output", timing.outputs)):
            counters[key], counters[f"{key}_complete"] = moments(timing.times, streams, timing.clock)
        return counters

    def cycleCount(self) -> int:
        return self._counts()["total"]

    def _machine(self) -> _core.Machine:
        if self._last_machine is None:
            raise InputError("the model has not run yet")
        return self._last_machine

    def getCosts(self) -> Costs:
        """The call's energy and power, and the area of a chip."""
        return costs_of(self._machine(), self._counts())

    def getProfile(self) -> Profile:
        if not self.options.profile_dir:
            raise InputError("the model keeps no profile; call enableProfiling() on its options")
        self._machine()
        return Profile(self.options.profile_dir)

    def getGenerationTimes(self) -> GenerationTimes:
        """The time to the first token, and the rate of the others."""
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
        """The least, the greatest and the mean seconds from a micro-batch's input to its output."""
        return self._latencies().total

    def getComputeLatency(self) -> Spread:
        return self._latencies().compute

    def getHostIpuLatency(self) -> Spread:
        return self._latencies().host_to_ipu

    def getIpuHostLatency(self) -> Spread:
        return self._latencies().ipu_to_host

    def getThroughput(self) -> float:
        """The micro-batches that each replica finished in a simulated second, once its pipelines were full."""
        moved = self._transfers()
        return throughput(moved.times, moved.inputs, moved.outputs, moved.clock)
