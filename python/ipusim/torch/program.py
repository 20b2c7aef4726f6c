"""The program of one entry point of a model: its streams, and the loops around a micro-batch."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ipusim import _core
from ipusim._core import TensorType, Value
from ipusim.errors import InputError
from ipusim.torch import sharing
from ipusim.torch.enums import OutputMode, OverlapMode, SyncPattern
from ipusim.torch.interface import Interface, Output
from ipusim.torch.log import warn
from ipusim.torch.lowering import Lowering
from ipusim.torch.options import Options
from ipusim.torch.plan import Plan
from ipusim.torch.senders import DEPTH, Sender, placed, synthetic_item
from ipusim.torch.shared_state import SharedState
from ipusim.torch.side_streams import SideStreams
from ipusim.torch.tensors import tensor_type
from ipusim.torch.trace.nodes import LOSS_SCALE, Traced
from ipusim.torch.trace.stand_ins import Key
from ipusim.torch.training_step import GRADIENT, UPDATED, TrainingStep

#: How many items the host link moves ahead of the tiles, for a tensor that the model has marked.
_DEPTHS: dict[int | None, int] = {OverlapMode.NoOverlap: 0, OverlapMode.OverlapAccumulationLoop: 1}


def _type_of(value: Traced) -> TensorType:
    return tensor_type(value.dtype, value.shape)


class Program:
    """It adds itself to the shared graph, and fills in the rest of the interface."""

    def __init__(self, shared: SharedState, plan: Plan, options: Options, interface: Interface) -> None:
        self.shared, self.graph, self.state, self.homes = shared, shared.graph, shared.tensors, shared.homes
        self.plan, self.trace, self.options, self.interface = plan, plan.trace, options, interface
        #: For each weight that is trained, the other tensors that may share its memory.
        self.aliases = {
            name: [other for other in group if other != name]
            for group in sharing.overlapping(self.state)
            for name in group
            if name in self.trace.gradients
        }
        self.training = interface.updates is not None
        self.accumulation: int = options.Training.gradient_accumulation
        self.pipelined = plan.is_pipelined(options)
        self.senders: list[tuple[Sender, Traced]] = []
        self.anchors: dict[str, list[Sender]] = {}
        self._check_options()
        self.graph.program(interface.program, self._build)

    def _check_options(self) -> None:
        stages, locations = len(self.plan.stages), self.options.TensorLocations
        if not self.training and self.accumulation != 1:
            raise InputError(f"gradientAccumulation must be 1 for inference, not {self.accumulation}")
        if self.pipelined and not self.training and self.options.device_iterations < stages:
            raise InputError(
                f"a pipeline of {stages} stages needs deviceIterations of at least {stages}, or ShardedExecution"
            )
        if self.pipelined and self.training and self.accumulation < 2 * stages - 1:
            raise InputError(
                f"training a pipeline of {stages} stages needs gradientAccumulation of at least {2 * stages - 1}, "
                "or ShardedExecution"
            )
        overlaps = [*self.trace.input_overlaps.values(), *self.trace.output_overlaps.values()]
        if any(mode != OverlapMode.NoOverlap for mode in overlaps) and locations.num_io_tiles == 0:
            raise InputError("overlapped inputs and outputs need I/O tiles; set some aside with numIOTiles")
        if self.shared.processes > 1 and (locations.optimizer.sharded or locations.weights.sharded):
            warn("the weights and the optimizer's state are not sharded between processes, so that each can save all")
        if locations.activations.sharded or locations.accumulators.sharded:
            warn("each replica has its own activations and sums of gradients, so those are not sharded")
        if self.pipelined and self.training and not locations.activations.on_chip:
            warn("in a pipeline, activations stay on the chip; they are recomputed instead of being moved")

    def _build(self) -> None:
        aliases = [other for others in self.aliases.values() for other in others]
        self.interface.changed_state = list(dict.fromkeys([*self.trace.changed_state, *self.trace.gradients, *aliases]))
        self.interface.distributions = self.shared.distributions
        self._declare_streams()
        self._declare_anchors()
        iteration: Callable[[], None] = TrainingStep(self) if self.training else lambda: self.run(self.lowering({}))
        count = self.options.device_iterations

        def once() -> None:
            iteration()
            self._end_iteration()

        def body(_: Sequence[Value]) -> list[Value]:
            once()
            return []

        if count == 1:
            once()
        elif self.pipelined and not self.training:
            self.graph.pipeline(count, once)
        else:
            self.graph.repeat(count, [], body)
        for sender in [*(sender for sender, _ in self.senders), *(x for many in self.anchors.values() for x in many)]:
            sender.finish()

    # Streams.

    def _output(self, stream: str, mode: int = OutputMode.Default, period: int = 1) -> Output:
        if mode == OutputMode.Default:
            mode, period = self.options.output_mode, self.options.output_return_period
        if mode == OutputMode.Default:
            mode = OutputMode.Final if self.training else OutputMode.All
        # With one micro-batch there is nothing to keep or to add.
        single = self.options.device_iterations * self.accumulation == 1 and mode != OutputMode.EveryN
        mode = OutputMode.All if single else mode
        return Output(stream, int(mode), period, mode == OutputMode.EveryN, self.options.synthetic_data)

    def _send(self, output: Output, value: Traced, on_io_tiles: bool = False, depth: int = DEPTH) -> None:
        name, chip = self.interface.prefix + output.stream, self.plan.chip_of(value)
        sender = Sender(self.graph, name, output, _type_of(value), chip, self.accumulation, on_io_tiles, depth)
        self.senders.append((sender, value))

    def _overlaps(self, modes: Mapping[int, int], index: int) -> bool:
        """If the model marks no tensor at all, every one goes through the I/O tiles that there are."""
        if self.trace.input_overlaps or self.trace.output_overlaps:
            return modes.get(index, OverlapMode.NoOverlap) != OverlapMode.NoOverlap
        return bool(self.options.TensorLocations.num_io_tiles > 0)

    def _declare_streams(self) -> None:
        interface, trace, is_synthetic = self.interface, self.trace, self.options.synthetic_data
        interface.inputs = list(interface.arguments.tensor_paths())
        self.inputs = []
        for index, name in enumerate(interface.prefix + name for name in interface.inputs):
            item, depth = _type_of(trace.placeholders[index]), _DEPTHS.get(trace.input_overlaps.get(index), DEPTH)
            source = (
                synthetic_item(self.graph, name, item) if is_synthetic else self.graph.stream(name, item, False, depth)
            )
            self.inputs.append(source)
        overlapped = [self._overlaps(trace.output_overlaps, index) for index in range(len(trace.outputs))]
        for index, value in enumerate(trace.outputs):
            interface.outputs.append(self._output(f"output {index}"))
            # A store that depends on a condition could not be overlapped, so then the host selects.
            interface.outputs[-1].selected &= not any(overlapped)
            depth = _DEPTHS.get(trace.output_overlaps.get(index), DEPTH)
            self._send(interface.outputs[-1], value, overlapped[index], depth)
        for index, value in () if is_synthetic else trace.changed_inputs.items():
            name = interface.changed_inputs[interface.inputs[index]] = f"new {interface.inputs[index]}"
            self._send(Output(name, OutputMode.All), value, self._overlaps({}, index))
        self.side_streams = SideStreams(self.graph, self.plan, interface)

    def _declare_anchors(self) -> None:
        interface = self.interface
        # An input has its argument's name, and also the one that PopTorch gives to its place among the arguments.
        places = {name: place for place, name in enumerate(interface.positional)}
        order = sorted(
            range(len(interface.inputs)),
            key=lambda i: places.get(re.split(r"[.[]", interface.inputs[i])[0], len(places)),
        )
        inputs = {f"input/{place}".removesuffix("/0"): index for place, index in enumerate(order)}
        inputs |= {name: index for index, name in enumerate(interface.inputs)}
        trained = [f"{prefix}{name}" for prefix in (GRADIENT, UPDATED) for name in self.trace.gradients]
        interface.tensor_names = list(dict.fromkeys([*self.state, *trained, *inputs]))
        for short, (given, mode, period) in self.options.anchored_tensors.items():
            long = given if given in interface.tensor_names else given.replace("model.", "", 1)
            if long not in interface.tensor_names:
                raise InputError(f"there is no tensor '{given}' to anchor; getTensorNames() lists them")
            output = interface.anchors[short] = self._output(f"anchor {short}", mode, period)
            if (name := long.removeprefix(GRADIENT).removeprefix(UPDATED)) not in self.state:
                self._send(output, self.trace.placeholders[inputs[long]])
                continue
            item, stream = _type_of(self.trace.placeholders[name]), interface.prefix + output.stream
            self.anchors.setdefault(long, []).append(Sender(self.graph, stream, output, item, self.homes[name], 1))

    def anchor(self, name: str, value: Callable[[], Value]) -> None:
        for sender in self.anchors.get(name, ()):
            sender.take(_core.cast(value(), sender.dtype))

    def _meet(self, chip: int) -> None:
        """The chips that the sync pattern names exchange a word with this one, which thereby waits for them.

        The chips of a pipeline meet in each of its steps already.
        """
        pattern = self.options.sync_pattern
        others = set() if self.pipelined or pattern == SyncPattern.SinglePipeline else set(self.plan.stages) - {chip}
        with_replicas = pattern == SyncPattern.Full and self.shared.replicas > 1
        if not others and not with_replicas:
            return
        self.graph.set_label("sync pattern")
        words, values = {}, []
        for one in [chip, *sorted(others)]:
            with placed(self.graph, one):
                words[one] = self.graph.variable(f"meeting {next(self.shared.numbers)}", np.zeros((), np.int32))
                values.append(self.graph.read(words[one]) * 2)
        with placed(self.graph, chip):
            total = sum(values[1:], values[0])
            self.graph.assign(words[chip], _core.sum_over_replicas(total) if with_replicas else total)

    # A micro-batch.

    def read(self, name: str) -> Value:
        self.graph.set_label(name)
        with placed(self.graph, self.homes[name], self.options.TensorLocations.weights.io_tiles):
            return self.shared.read(name)

    def _name_update(self, name: str) -> None:
        self.graph.name_nodes(f"update of {name}", "", name.rpartition(".")[0], "update")

    def _write(self, name: str, value: Value) -> None:
        self._name_update(name)
        with placed(self.graph, self.homes[name]):
            self.graph.assign(self.shared.variables[name], value)

    def _load(self, index: int) -> Value:
        self.graph.set_label(self.interface.inputs[index])
        if isinstance(source := self.inputs[index], _core.Variable):
            with placed(self.graph, self.plan.home_of(index)):
                return self.graph.read(source)
        with placed(self.graph, self.plan.home_of(index), self._overlaps(self.trace.input_overlaps, index)):
            return self.graph.host_load(source)

    def lowering(self, given: Mapping[Key, Value]) -> Lowering:
        """`given` has the placeholders that have been read already."""

        def load(key: Key) -> Value:
            if key in given or key is LOSS_SCALE:
                return given[key]
            return self.read(key) if isinstance(key, str) else self._load(key)

        return Lowering(self.plan, self.shared, self.options, self.side_streams, load, self._write)

    def run(self, lowering: Lowering, recompute_from: Value | None = None) -> None:
        """Adds the micro-batch, sends its outputs, and changes the buffers."""
        if self.inputs:
            self._meet(self.plan.stages[0])
        lowering.run(recompute_from)
        # All new values are there before any variable changes.
        changed = {
            name: lowering.value(value)
            for name, value in self.trace.changed_state.items()
            if self.plan.kept_in_place.get(value) != name
        }
        if self.senders:
            self._meet(self.plan.stages[-1])
        for sender, value in self.senders:
            result = lowering.value(value)
            self.graph.set_label("outputs")
            sender.take(result)
        for name, result in changed.items():
            self._name_update(name)
            self.graph.assign(
                self.shared.variables[name], _core.cast(result, _type_of(self.trace.placeholders[name]).dtype)
            )

    def _end_iteration(self) -> None:
        for name in self.trace.changed_state if self.options.broadcast_buffers and self.shared.replicas > 1 else ():
            group = self.shared.distributions[name].group() if name in self.shared.distributions else _core.CommGroup()
            self.graph.assign(self.shared.variables[name], _core.replicated_broadcast(self.read(name), 0, group))
        for name in self.state:
            self.anchor(UPDATED + name if name in self.trace.gradients else name, functools.partial(self.read, name))
