"""The energy, power and area that a run took."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ipusim import _core


@dataclass(frozen=True)
class Costs:
    """The energy and power of a run, and the area of the chip that ran it.

    These are estimates from the run's counts of activity. docs/energy.md says how far to trust them.
    """

    energy: Mapping[str, float]
    """The energy that all the chips used, in joules. The key `total` has the sum, and the others have its parts."""
    watts: float
    """The mean power of all the chips together, in watts."""
    chip_watts: float
    """The mean power of the chip that drew the most, in watts."""
    area_mm2: Mapping[str, float]
    """The area of one chip, in square millimetres. The key `total` has the sum, and the others have its parts."""
    power_warning: str | None
    """A warning if a chip drew more than the machine's `power.limit`, and otherwise None."""


def costs_of(
    machine: _core.Machine, counters: Mapping[str, int], batches: int = 1, period: float | None = None
) -> Costs:
    """With a `period` in cycles, they are the costs of one of so many batches, in steady state."""
    energy, watts, chip_watts, area, warning = _core.costs(machine, counters, batches, period)
    return Costs(dict(energy), watts, chip_watts, dict(area), warning)
