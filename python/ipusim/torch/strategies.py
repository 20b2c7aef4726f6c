"""How the blocks of a model are spread over chips."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from ipusim.errors import InputError
from ipusim.torch.enums import AutoStage, Liveness


class Stage:
    """A group of blocks that run on the same chip, each given by the `user_id` of its `Block`."""

    def __init__(self, *block_ids: str) -> None:
        self.blocks = list(block_ids)
        """The names of the stage's blocks."""
        self.chip: int | None = None
        """The chip that `ipu` has chosen, or None."""

    def ipu(self, ipu: int) -> Self:
        """Puts the stage on this chip of the replica, whatever its blocks' `ipu_id` says, and returns the stage."""
        self.chip = ipu
        return self


class Strategy:
    """The base class of the execution strategies, which say how a model's blocks share the chips."""

    pipelined: bool
    """Whether the chips work on different micro-batches at the same time."""

    def __init__(self, *stages: Stage | str | AutoStage) -> None:
        self.stages = [Stage(one) if isinstance(one, str) else one for one in stages if not isinstance(one, AutoStage)]

    def stage(self, block_id: str) -> Stage:
        """Returns the stage that has the block of this name, and raises `InputError` if there is none."""
        for stage in self.stages:
            if block_id in stage.blocks:
                return stage
        raise InputError(f"the execution strategy has no stage with the block '{block_id}'")

    def as_json(self) -> dict[str, Any]:
        """Returns the strategy as the plain data that `Options` stores."""
        chips = {block: stage.chip for stage in self.stages for block in stage.blocks if stage.chip is not None}
        return {"pipelined": self.pipelined, "chips": chips}


class PipelinedExecution(Strategy):
    """The default execution strategy, in which the chips work on different micro-batches at the same time.

    Each chip runs its blocks, and passes the results to the next. A pipeline of n stages needs at least n device
    iterations for inference, and a gradient accumulation of at least 2n - 1 for training.

    The optional arguments are `Stage` objects or the names of blocks, for choosing their chips. Give the strategy to
    `Options.setExecutionStrategy`.
    """

    pipelined = True


class ShardedExecution(Strategy):
    """An execution strategy in which one micro-batch at a time passes through the chips, while the others wait.

    It takes the same arguments as `PipelinedExecution`.
    """

    pipelined = False


class Phase:
    """A part of a model that is on the chips at one time, while the other parts' weights wait in streaming memory.

    The arguments are either `Stage` objects, or names of blocks that together form a single stage. Give phases to
    `SerialPhasedExecution` or `ParallelPhasedExecution`.
    """

    def __init__(self, *blocks_or_stages: Stage | str) -> None:
        stages = [one for one in blocks_or_stages if isinstance(one, Stage)]
        """The stages of the phase, in order."""
        names = [one for one in blocks_or_stages if isinstance(one, str)]
        if not blocks_or_stages or len(blocks_or_stages) not in (len(stages), len(names)):
            raise InputError("a phase takes one or more stages, or else the names of one or more blocks")
        self.stages = stages or [Stage(*names)]

    def stage(self, idx: int) -> Stage:
        """Returns the stage at position `idx`, and raises `InputError` if there is none."""
        if not -len(self.stages) <= idx < len(self.stages):
            raise InputError(f"there is no stage {idx}: the phase has {len(self.stages)}")
        return self.stages[idx]

    def ipus(self, *ipus: int) -> Self:
        """Puts the stages on these chips, of which there must be one for each stage, and returns the phase."""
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
        """Returns the phase at this position, and raises `InputError` if there is none."""
        if not -len(self.phases) <= phase < len(self.phases):
            raise InputError(f"there is no phase {phase}: the execution strategy has {len(self.phases)}")
        return self.phases[phase]

    def as_json(self) -> dict[str, Any]:
        """Returns the strategy as the plain data that `Options` stores.

        For each block, that has the phase, and the chip to use if neither the stage nor the block names one.
        """
        places = {
            block: [number, place * self._sets + number % self._sets]
            for number, phase in enumerate(self.phases)
            for place, stage in enumerate(phase.stages)
            for block in stage.blocks
        }
        return super().as_json() | {"phases": places, "sets": self._sets, "liveness": int(self._liveness)}


class SerialPhasedExecution(_PhasedExecution):
    """An execution strategy for a model too large for its chips, whose phases take turns on the same chips.

    Each phase loads its weights from streaming memory when it starts. Each argument is one phase: a `Phase`, a `Stage`,
    a block's name, or a list with a stage or a name for each stage. Every block must be in a phase.
    docs/pytorch-memory.md is the manual.
    """

    _sets = 1

    def setTensorsLiveness(self, liveness: Liveness) -> Self:
        """Chooses when activations move to streaming memory, and returns the strategy."""
        if not isinstance(liveness, Liveness):
            raise InputError(f"setTensorsLiveness takes a Liveness, not {liveness!r}")
        self._liveness = liveness
        return self


class ParallelPhasedExecution(_PhasedExecution):
    """An execution strategy in which two sets of chips take the phases in turn, so one loads while the other computes.

    Even phases run on even chips, and odd phases on odd chips. The arguments are those of `SerialPhasedExecution`.
    """

    _sets = 2

    def sendTensorsOffChipAfterFwd(self, off_chip: bool = True) -> Self:
        """Keeps activations in streaming memory between the forward and backward passes, and returns the strategy."""
        self._liveness = Liveness.OffChipAfterFwd if off_chip else Liveness.AlwaysLive
        return self
