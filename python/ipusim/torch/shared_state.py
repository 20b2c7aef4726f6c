"""What the programs of one executable share: the graph, one copy of each weight and buffer, and the tiles' code."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from torch import Tensor

from ipusim import _core
from ipusim.torch.log import logger
from ipusim.torch.options import Options
from ipusim.torch.plan import Plan
from ipusim.torch.tensors import as_numpy
from ipusim.torch.trace.nodes import Kind


class SharedState:
    def __init__(self, plans: Sequence[Plan], tensors: Mapping[str, Tensor], options: Options, processes: int) -> None:
        """There is a plan for each program. A tensor lives on the chip of its first user."""
        self.tensors, self.options, self.processes = tensors, options, processes
        self.replicas = options.replication_factor * processes
        self.graph = _core.Graph(self.replicas)
        self.homes = {name: next((one for one in plans if one.uses(name)), plans[0]).home_of(name) for name in tensors}
        files = sorted({node.detail.file for plan in plans for node in plan.of_kind(Kind.vertex)})
        self.code = _core.TileCode(files) if files else None
        #: Numbers the checks of all the programs, as each has a variable.
        self.checks = itertools.count(1)
        self.variables: dict[str, _core.Variable] = {}
        self.remote: dict[str, _core.RemoteBuffer] = {}
        is_remote = not options.TensorLocations.weights.on_chip and not any(plan.trace.gradients for plan in plans)
        changed = {name for plan in plans for name in plan.trace.changed_state}
        for name, tensor in tensors.items():
            with _core.on_chip(self.graph, self.homes[name]):
                if is_remote and name not in changed and tensor.numel():
                    self.remote[name] = self.graph.remote_buffer_holding(name, as_numpy(tensor[None]))
                else:
                    self.variables[name] = self.graph.variable(name, as_numpy(tensor))

    def compile(self) -> _core.Executable:
        settings = _core.CompileOptions()
        settings.io_tiles = self.options.TensorLocations.num_io_tiles
        settings.stochastic_rounding = self.options.Precision.stochastic_rounding
        settings.tensor_parallel = self.options.tensor_parallel
        if self.options.stages is not None:
            settings.shard_over = self.options.stages
        settings.log = lambda text: logger.info("%s", text)
        if self.options.cache_path:
            settings.cache = self.options.cache_path
        if self.options.Precision.floating_point_exceptions:
            settings.trap_float_exceptions()
        if self.code is not None:
            settings.use_code(self.code)
        return self.options._target().compile(self.graph, settings, not self.options.show_compilation_progress_bar)
