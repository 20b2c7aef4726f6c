"""How the blocks of a model are spread over chips."""

from __future__ import annotations

from typing import Any, Self

from ipusim.errors import InputError
from ipusim.torch.enums import AutoStage


class Stage:
    """Blocks, by name, that share a chip."""

    def __init__(self, *block_ids: str) -> None:
        self.blocks = list(block_ids)
        self.chip: int | None = None

    def ipu(self, ipu: int) -> Self:
        self.chip = ipu
        return self


class _Strategy:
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


class PipelinedExecution(_Strategy):
    """The chips work on different micro-batches at once."""

    pipelined = True


class ShardedExecution(_Strategy):
    """One micro-batch at a time passes through the chips."""

    pipelined = False
