"""The energy, power and area that a run took."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ipusim import _core


@dataclass(frozen=True)
class Costs:
    """Estimates from the run's counts of activity; docs/energy.md says how far to trust them."""

    #: In joules, of all the chips: `total`, and its parts.
    energy: Mapping[str, float]
    #: Their mean power together, and that of the one chip that drew the most.
    watts: float
    chip_watts: float
    #: Of one chip: `total`, and its parts.
    area_mm2: Mapping[str, float]
    #: It says so if that chip drew more than the machine's `power.limit`.
    power_warning: str | None


def costs_of(
    machine: _core.Machine, counters: Mapping[str, int], batches: int = 1, period: float | None = None
) -> Costs:
    """With a `period` in cycles, they are the costs of one of so many batches, in steady state."""
    energy, watts, chip_watts, area, warning = _core.costs(machine, counters, batches, period)
    return Costs(dict(energy), watts, chip_watts, dict(area), warning)
