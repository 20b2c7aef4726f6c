"""How the blocks of a model are spread over chips."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from ipusim.errors import InputError
from ipusim.torch.enums import AutoStage, Liveness


class Stage:
    """Blocks, by name, that share a chip."""

    def __init__(self, *block_ids: str) -> None:
        self.blocks = list(block_ids)
        self.chip: int | None = None

    def ipu(self, ipu: int) -> Self:
        self.chip = ipu
        return self


class Strategy:
    pipelined: bool

    def __init__(self, *stages: Stage | str | AutoStage) -> None:
        self.stages = [Stage(one) if isinstance(one, str) else one for one in stages if not isinstance(one, AutoStage)]

    def stage(self, block_id: str) -> Stage:
        for stage in self.stages:
            if block_id in stage.blocks:
                return stage
        raise InputError(f"the execution strategy has no stage with the block '{block_id}'")

    def as_json(self) -> dict[str, Any]:
        chips = {block: stage.chip for stage in self.stages for block in stage.blocks if stage.chip is not None}
        return {"pipelined": self.pipelined, "chips": chips}


class PipelinedExecution(Strategy):
    """The chips work on different micro-batches at once."""

    pipelined = True


class ShardedExecution(Strategy):
    """One micro-batch at a time passes through the chips."""

    pipelined = False


class Phase:
    """Stages that are on the chips at one time. Names of blocks make one stage together."""

    def __init__(self, *blocks_or_stages: Stage | str) -> None:
        stages = [one for one in blocks_or_stages if isinstance(one, Stage)]
        names = [one for one in blocks_or_stages if isinstance(one, str)]
        if not blocks_or_stages or len(blocks_or_stages) not in (len(stages), len(names)):
            raise InputError("a phase takes one or more stages, or else the names of one or more blocks")
        self.stages = stages or [Stage(*names)]

    def stage(self, idx: int) -> Stage:
        if not -len(self.stages) <= idx < len(self.stages):
            raise InputError(f"there is no stage {idx}: the phase has {len(self.stages)}")
        return self.stages[idx]

    def ipus(self, *ipus: int) -> Self:
        """The chip of each stage."""
        if len(ipus) != len(self.stages):
            raise InputError(f"a phase of {len(self.stages)} stages was given {len(ipus)} chips")
        for stage, chip in zip(self.stages, ipus, strict=True):
            stage.ipu(chip)
        return self


def _as_phase(given: Phase | Stage | str | Sequence[Stage | str]) -> Phase:
    if isinstance(given, Phase):
        return given
    members = given if isinstance(given, list | tuple) else [given]
    return Phase(*(Stage(one) if isinstance(one, str) else one for one in members))  # type: ignore[arg-type]


class _PhasedExecution(Strategy):
    pipelined = False
    #: How many sets of chips take the phases in turn.
    _sets: int

    def __init__(self, *phases: Phase | Stage | str | Sequence[Stage | str]) -> None:
        """A name or a stage is a phase of its own, and a list is a phase with a stage for each member."""
        self.phases = [_as_phase(one) for one in phases]
        super().__init__(*(stage for phase in self.phases for stage in phase.stages))
        blocks = [block for stage in self.stages for block in stage.blocks]
        if not blocks:
            raise InputError("phased execution needs at least one phase")
        if repeated := [block for block in blocks if blocks.count(block) > 1]:
            raise InputError(f"the block '{repeated[0]}' is in more than one stage of the phases")
        self._liveness = Liveness.AlwaysLive

    def phase(self, phase: int) -> Phase:
        if not -len(self.phases) <= phase < len(self.phases):
            raise InputError(f"there is no phase {phase}: the execution strategy has {len(self.phases)}")
        return self.phases[phase]

    def as_json(self) -> dict[str, Any]:
        """For each block it has the phase, and the chip to use if neither its stage nor the block names one."""
        places = {
            block: [number, place * self._sets + number % self._sets]
            for number, phase in enumerate(self.phases)
            for place, stage in enumerate(phase.stages)
            for block in stage.blocks
        }
        return super().as_json() | {"phases": places, "sets": self._sets, "liveness": int(self._liveness)}


class SerialPhasedExecution(_PhasedExecution):
    """The phases take turns on one group of chips."""

    _sets = 1

    def setTensorsLiveness(self, liveness: Liveness) -> Self:
        if not isinstance(liveness, Liveness):
            raise InputError(f"setTensorsLiveness takes a Liveness, not {liveness!r}")
        self._liveness = liveness
        return self


class ParallelPhasedExecution(_PhasedExecution):
    """Even phases run on even chips and odd ones on odd chips, so one set loads weights while the other computes."""

    _sets = 2

    def sendTensorsOffChipAfterFwd(self, off_chip: bool = True) -> Self:
        self._liveness = Liveness.OffChipAfterFwd if off_chip else Liveness.AlwaysLive
        return self
