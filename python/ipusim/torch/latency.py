"""The latencies of a call's micro-batches, and their rate, from the times at which the device moved each item."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ipusim import _core
from ipusim.errors import InputError
from ipusim.ir.arrays import Array

#: The least, the greatest and the mean, in seconds.
Spread = tuple[float, float, float]

#: An item's three times, in cycles: it began to cross the host link, it had crossed, and the tiles took or gave it.
_BEGIN, _END, _AT_TILES = range(3)


@dataclass(frozen=True)
class Latencies:
    """Each is over the micro-batches of all replicas. Where nothing crosses the link, its time there is zero."""

    #: From the start of a micro-batch's input to the end of its output. The link fetches inputs ahead, and the time for
    #: which one then lies waiting is left out: that depends on the depth of the buffer, and not on the model.
    total: Spread
    #: From when the tiles take its first input to when they hand over its last output.
    compute: Spread
    #: For how long its inputs, or its outputs, are on the link.
    host_to_ipu: Spread
    ipu_to_host: Spread


def latencies(times: Mapping[str, Array], inputs: Iterable[str], outputs: Iterable[str], clock: float) -> Latencies:
    """`times` is what `Engine.run_timed` gave, `inputs` and `outputs` name streams, and `clock` is in hertz.

    An output that is sent once, as a sum or as the final value, is the last micro-batch's. Only the micro-batches that
    send something have a `total` and a `compute`.
    """
    # An empty tensor is never sent.
    taken, given = ([times[name] for name in names if name in times] for names in (inputs, outputs))
    # A model may have no result, and send only what it prints or changes.
    given = given or [items for name, items in times.items() if not any(items is one for one in taken)]

    def spread(cycles: Array) -> Spread:
        return float(cycles.min() / clock), float(cycles.max() / clock), float(cycles.mean() / clock)

    if not given:
        nothing = spread(np.zeros(1))
        return Latencies(nothing, nothing, spread(_time_on_link(taken)) if taken else nothing, nothing)
    finished = _latest(given, _END)
    if taken:
        just_in_time = [items[..., _AT_TILES] - (items[..., _END] - items[..., _BEGIN]) for items in taken]
        started = _earliest(just_in_time)
        computing = _earliest([items[..., _AT_TILES] for items in taken])
    else:
        # With no input, a micro-batch begins when the one before it has handed over its results.
        handed = _latest(given, _AT_TILES)
        started = computing = np.concatenate([np.zeros_like(handed[:1]), handed[:-1]])
    count = min(len(started), len(finished))
    return Latencies(
        spread(finished[-count:] - started[-count:]),
        spread(_latest(given, _AT_TILES)[-count:] - computing[-count:]),
        spread(_time_on_link(taken) if taken else np.zeros(1)),
        spread(_time_on_link(given)),
    )


def throughput(times: Mapping[str, Array], inputs: Iterable[str], outputs: Iterable[str], clock: float) -> float:
    """The micro-batches that each replica finishes in a second, in steady state. It takes what `latencies` does."""
    taken, given = (
        [np.ascontiguousarray(items) for name in names if name in times for items in times[name].swapaxes(0, 1)]
        for names in (inputs, outputs)
    )
    if any(len(items) != len(given[0]) for items in taken if given):
        raise InputError("the throughput needs the output of every micro-batch; use OutputMode.All")
    period = _core.steady_period(taken, given)
    if period is None:
        raise InputError("the call had too few micro-batches to reach the steady state; raise deviceIterations")
    return clock / period


def moments(times: Mapping[str, Array], streams: Iterable[str], clock: float) -> list[list[list[float]]]:
    """When the items began to cross the link, and when they had crossed: in seconds, by stream and then by item."""
    items = [times.get(name, np.zeros((0, 3))) for name in streams]
    return [[(one[..., moment].ravel() / clock).tolist() for one in items] for moment in (_BEGIN, _END)]


def _aligned(streams: list[Array], filler: int) -> Array:
    """Stacks streams so that their last items go together. `filler` stands for the items that a stream lacks."""
    count = max(map(len, streams))
    padding = [[(count - len(items), 0)] + [(0, 0)] * (items.ndim - 1) for items in streams]
    return np.stack([np.pad(items, pads, constant_values=filler) for items, pads in zip(streams, padding, strict=True)])


def _earliest(streams: list[Array]) -> Array:
    return np.asarray(_aligned(streams, np.iinfo(np.int64).max).min(axis=0))


def _latest(streams: list[Array], moment: int) -> Array:
    return np.asarray(_aligned(streams, 0)[..., moment].max(axis=0))


def _time_on_link(streams: list[Array]) -> Array:
    """For each micro-batch and replica, the cycles during which any of its items was crossing."""
    items = _aligned(streams, 0)
    order = np.argsort(items[..., _BEGIN], axis=0)
    begins, ends = (np.take_along_axis(items[..., moment], order, axis=0) for moment in (_BEGIN, _END))
    covered = np.maximum.accumulate(ends, axis=0)
    before = np.concatenate([np.zeros_like(covered[:1]), covered[:-1]])
    return np.asarray((covered - np.maximum(begins, before)).sum(axis=0))
