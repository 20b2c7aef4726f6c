"""What the programs of one executable share: the graph, one copy of each weight and buffer, and the tiles' code."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence

from torch import Tensor

from ipusim import _core
from ipusim._core import Value
from ipusim.errors import InputError
from ipusim.torch import custom_ops, sharing
from ipusim.torch.distributions import Distribution
from ipusim.torch.log import logger, warn
from ipusim.torch.options import Options
from ipusim.torch.plan import Plan
from ipusim.torch.tensors import as_numpy
from ipusim.torch.trace.nodes import Kind


class SharedState:
    def __init__(
        self,
        plans: Sequence[Plan],
        tensors: Mapping[str, Tensor],
        distributions: Mapping[str, Distribution],
        options: Options,
        processes: int,
    ) -> None:
        """There is a plan for each program. A tensor lives on the chip of its first user.

        `distributions` are those that the model was traced with, to which this adds the shards.
        """
        self.tensors, self.options, self.processes = tensors, options, processes
        self.replicas = options.replication_factor * processes
        self.graph = _core.Graph(self.replicas)
        self.homes = {name: next((one for one in plans if one.uses(name)), plans[0]).home_of(name) for name in tensors}
        vertices = [node for plan in plans for node in plan.of_kind(Kind.vertex)]
        self.code = custom_ops.code_for(vertices) if vertices else None
        #: Numbers the variables and remote buffers that the programs make for their own use.
        self.numbers = itertools.count(1)
        self.variables: dict[str, _core.Variable] = {}
        self.remote: dict[str, _core.RemoteBuffer] = {}
        self.distributions = dict(distributions)
        overlapping = {name for group in sharing.overlapping(tensors) for name in group}
        self._check_groups(overlapping)
        # What the model itself changes is a plain variable.
        fixed = {name for plan in plans for name in plan.trace.changed_state}
        fixed |= overlapping if any(plan.trace.gradients for plan in plans) else set()
        may_move = self._may_move(plans)
        for name, tensor in tensors.items():
            is_free = may_move and name not in fixed
            if is_free and name not in self.distributions and self.is_sharded("weights", name):
                self.distributions[name] = Distribution(list(tensor.shape), shards=self.replicas)
            held = self.distributions[name].on_a_replica(tensor) if name in self.distributions else tensor
            with _core.on_chip(self.graph, self.homes[name]):
                if is_free and options._is_remote("weights", tensor.numel()):
                    self.remote[name] = self.graph.remote_buffer_holding(name, as_numpy(held[None]))
                else:
                    self.variables[name] = self.graph.variable(name, as_numpy(held))

    def _check_groups(self, overlapping: Collection[object]) -> None:
        for name in (name for name, one in self.distributions.items() if one.rows is not None):
            if self.processes > 1 or name in overlapping:
                raise InputError(
                    f"'{name}' has a replicaGrouping, so it cannot share memory or train in several processes"
                )

    def _may_move(self, plans: Sequence[Plan]) -> bool:
        """Whether weights may be anywhere but whole on the chip."""
        weights = self.options.TensorLocations.weights
        is_split = self.options.tensor_parallel > 1
        if not any(plan.trace.gradients and (is_split or plan.is_pipelined(self.options)) for plan in plans):
            return True
        if weights.sharded or not weights.on_chip or self.options._is_phased():
            warn(
                "in training with a pipeline or with tensorParallel, the weights stay on the chips and are not sharded"
            )
        return False

    def is_sharded(self, kind: str, name: str) -> bool:
        """`kind` is a member of `TensorLocations`. A process keeps all that it would need to save."""
        is_possible = self.replicas > 1 and self.processes == 1
        return is_possible and self.options._is_sharded(kind, self.tensors[name].numel())

    def has_shards(self, name: str) -> bool:
        return name in self.distributions and self.distributions[name].shards > 0

    def read(self, name: str) -> Value:
        """All of this replica's value."""
        value = (
            self.graph.remote_load(self.remote[name]) if name in self.remote else self.graph.read(self.variables[name])
        )
        if not self.has_shards(name):
            return value
        whole = self.tensors[name]
        return _core.reshape(_core.slice_of(_core.gather_from_replicas(value), 0, 0, whole.numel(), 1), whole.shape)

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
