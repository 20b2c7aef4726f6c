"""One update of a model's weights, with the micro-batches before it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch

from ipusim import _core
from ipusim._core import DataType, TensorType, Value
from ipusim.errors import InputError
from ipusim.torch import sharing, strides
from ipusim.torch.distributions import Distribution
from ipusim.torch.enums import MeanReductionStrategy, ReductionType
from ipusim.torch.trace.nodes import LOSS_SCALE, Kind, under_views
from ipusim.torch.trace.stand_ins import Key

if TYPE_CHECKING:
    from ipusim.torch.program import Program

GRADIENT, UPDATED = "Gradient___", "UpdatedVar___"

Deliver = Callable[[int, Value], None]


def _follow_update(program: Program, weight: str) -> None:
    """Tensors that share memory each have a variable, and an update of one goes to the others too."""
    state, read = program.shared.tensors, program.read
    for other in program.aliases.get(weight, ()):
        if state[other].dtype != state[weight].dtype:
            raise InputError(f"'{weight}' and '{other}' share memory, and have different types")
        written, seen = sharing.places_in_common([state[weight], state[other]])
        with _core.on_chip(program.graph, program.shared.homes[other]):
            new = strides.overlay(program.graph, read(other), seen, read(weight), written)
            program.graph.assign(program.shared.variables[other], new)


class TrainingStep:
    """Each call adds the step to the program."""

    def __init__(self, program: Program) -> None:
        self.program, self.shared, self.graph = program, program.shared, program.graph
        self.trace, self.options = program.trace, program.options
        self.names = list(self.trace.gradients)
        assert program.interface.updates is not None
        self.updates = program.interface.updates
        settings = self._settings()
        with _core.on_chip(self.graph, program.plan.stages[-1]):
            rules = self.updates.bind(self.graph, settings)
        program.interface.optimizer_state = {name: rules[name].state for name in self.names}
        self.weights = [self._weight(name, rules[name]) for name in self.names]
        self.trainer = _core.Trainer(self.graph, settings, self.weights)

    def _settings(self) -> _core.TrainingOptions:
        training, settings = self.options.Training, _core.TrainingOptions()
        settings.accumulation, settings.pipelined = training.gradient_accumulation, self.program.pipelined
        settings.average = training.accumulation_and_replication_reduction_type == ReductionType.Mean
        strategy, is_narrow = training.mean_reduction_strategy, self.updates.sum_type() != DataType.float32
        by_default = MeanReductionStrategy.Running if is_narrow else MeanReductionStrategy.Post
        settings.mean = _core.MeanStrategy[MeanReductionStrategy(by_default if strategy is None else strategy).name]
        if training.automatic_loss_scaling:
            assert self.trace.loss is not None
            # The scale is the loss's own gradient, so it must fit in the loss's type.
            settings.automatic_loss_scale = 2.0**15 if self.trace.loss.dtype == torch.float16 else 2.0**24
        # The trainer holds these out of the garbage collector's sight, so they must not refer to what holds it.
        program, names = self.program, self.names
        settings.on_gradient = lambda index, value: program.anchor(GRADIENT + names[index], lambda: value)
        settings.on_update = lambda index: _follow_update(program, names[index])
        return settings

    def _weight(self, name: str, rule: _core.UpdateRule) -> _core.TrainedWeight:
        shared, tensor = self.shared, self.shared.tensors[name]
        distribution = shared.distributions.get(name)
        if distribution is None and shared.is_sharded("optimizer", name):
            distribution = Distribution(list(tensor.shape), shards=shared.replicas)
        rule.sharded = distribution is not None and distribution.shards > 0
        weight = _core.TrainedWeight(shared.remote[name] if name in shared.remote else shared.variables[name], rule)
        weight.remote_state = self.options._is_remote("optimizer", max(tensor.numel(), 1))
        weight.remote_sum = self.options._is_remote("accumulators", tensor.numel())
        weight.sum_type, weight.state_types = self.updates.sum_type(), self.updates.state_types()
        if distribution is not None:
            self.program.interface.state_distributions[name] = distribution
            weight.group = distribution.group()
        if shared.has_shards(name):
            weight.whole_shape = list(tensor.shape)
        return weight

    def __call__(self) -> None:
        for name in self.names:
            self.program.anchor(name, functools.partial(self.program.read, name))
        self.trainer.step_delivering(self._micro_batch)

    def _micro_batch(self, scale: Value | float, deliver: Deliver) -> Value:
        trace, shared, graph = self.trace, self.shared, self.graph
        assert trace.loss is not None and isinstance(scale, Value)
        one = graph.filled(TensorType(DataType.float32, []), 1)
        resident = [name for name in self.names if name in shared.variables and not shared.has_shards(name)]
        given: dict[Key, Value] = {name: graph.read(shared.variables[name]) for name in resident}
        given[LOSS_SCALE] = one if trace.handles_gradients else scale
        lowering, waiting = self.program.lowering(given), dict(enumerate(self.names))

        def hand_over(index: int) -> None:
            gradient = lowering.value(trace.gradients[name := waiting.pop(index)])
            if trace.handles_gradients:
                with _core.on_chip(graph, shared.homes[name]):
                    gradient = _core.cast(gradient, DataType.float32) * scale
            deliver(index, gradient)

        # A gradient whose sum is remote leaves the chip as soon as it is complete.
        for index, name in enumerate(self.names):
            if self.weights[index].remote_sum:
                followers = lowering.followers.setdefault(under_views(trace.gradients[name]).node, [])
                followers.append(functools.partial(hand_over, index))
        recomputes = bool(self.program.plan.of_kind(Kind.checkpoint)) or self.program.pipelined
        self.program.run(lowering, one if recomputes else None)
        for index in list(waiting):
            hand_over(index)
        return lowering.value(trace.loss)
