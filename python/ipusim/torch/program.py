"""The program of one entry point of a model: its streams, and the loops around a micro-batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from ipusim import _core
from ipusim._core import DataType, TensorType, Value
from ipusim.errors import InputError
from ipusim.torch import sharing, strides
from ipusim.torch.enums import OutputMode, ReductionType
from ipusim.torch.interface import Interface, Output
from ipusim.torch.log import warn
from ipusim.torch.lowering import Lowering
from ipusim.torch.options import Options
from ipusim.torch.plan import Plan
from ipusim.torch.shared_state import SharedState
from ipusim.torch.tensors import tensor_type
from ipusim.torch.trace.nodes import LOSS_SCALE, Kind, Node, Outfeed, Traced
from ipusim.torch.trace.stand_ins import Key

GRADIENT, UPDATED = "Gradient___", "UpdatedVar___"


#: How many items of a stream may be on their way.
_DEPTH = 3


class _Sender:
    """Takes a value of each micro-batch, or iteration, and sends what its mode asks for."""

    def __init__(
        self, graph: _core.Graph, stream: _core.Stream, mode: int, item: TensorType, chip: int, on_io_tiles: bool
    ) -> None:
        self.graph, self.stream, self.mode, self.chip, self.on_io_tiles = graph, stream, mode, chip, on_io_tiles
        self.dtype = _core.narrowed(item.dtype)
        self.held = None
        if self.mode in (OutputMode.Final, OutputMode.Sum):
            self.kept = TensorType(_core.format_of(self.dtype).computed_as, item.shape)
            with _core.on_chip(graph, chip):
                self.held = graph.temporary(self.kept)
                graph.assign(self.held, graph.filled(self.kept, 0))

    def take(self, value: Value) -> None:
        with _core.on_chip(self.graph, self.chip):
            if self.held is None:
                with (_core.on_io_tiles if self.on_io_tiles else _stay)(self.graph):
                    self.graph.host_store(self.stream, value)
            else:
                value = _core.cast(value, self.kept.dtype)
                self.graph.assign(
                    self.held, self.graph.read(self.held) + value if self.mode == OutputMode.Sum else value
                )

    def finish(self) -> None:
        if self.held is not None:
            with _core.on_chip(self.graph, self.chip):
                self.graph.host_store(self.stream, _core.cast(self.graph.read(self.held), self.dtype))


class Program:
    """It adds itself to the shared graph, and fills in the rest of the interface."""

    def __init__(self, shared: SharedState, plan: Plan, options: Options, interface: Interface) -> None:
        self.shared, self.graph, self.state, self.homes = shared, shared.graph, shared.tensors, shared.homes
        self.variables, self.remote = shared.variables, shared.remote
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
        has_stages = len(plan.stages) > 1 or (options.stages is not None and not self.training)
        self.pipelined = options.execution_strategy["pipelined"] and has_stages
        self.senders: list[tuple[_Sender, Traced]] = []
        self.anchors: dict[str, list[_Sender]] = {}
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
        if self.shared.processes > 1 and locations.optimizer.sharded:
            warn("the optimizer's state is not sharded between processes, so that each can save all of it")
        if locations.weights.sharded or (self.training and not locations.weights.on_chip):
            warn(
                "the weights' location has no effect here: they are not sharded, and for training they stay on the chip"
            )
        if locations.activations.sharded or not locations.activations.on_chip:
            warn("activations stay on the chip; they are recomputed instead of being moved")

    def _build(self) -> None:
        self.interface.changed_state = list(
            dict.fromkeys([*self.trace.changed_state, *self.trace.gradients, *sum(self.aliases.values(), [])])  # noqa: RUF017
        )
        self._declare_streams()
        iteration = self._training_step() if self.training else functools.partial(self._micro_batch, {})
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
        for sender in [sender for sender, _ in self.senders] + sum(self.anchors.values(), []):  # noqa: RUF017
            sender.finish()

    def _stream(self, name: str, item: TensorType, to_host: bool, depth: int = _DEPTH) -> _core.Stream:
        return self.graph.stream(self.interface.prefix + name, item, to_host, depth)

    def _sender(self, output: Output, item: TensorType, chip: int, on_io_tiles: bool = False) -> _Sender:
        return _Sender(self.graph, self._stream(output.stream, item, True), output.mode, item, chip, on_io_tiles)

    def _output(self, stream: str, mode: int = OutputMode.Default, period: int = 1) -> Output:
        if mode == OutputMode.Default:
            mode, period = self.options.output_mode, self.options.output_return_period
        if mode == OutputMode.Default:
            mode = OutputMode.Final if self.training else OutputMode.All
        # With one micro-batch there is nothing to keep or to add.
        single = self.options.device_iterations * self.accumulation == 1 and mode != OutputMode.EveryN
        return Output(stream, int(OutputMode.All if single else mode), period)

    def _send(self, output: Output, value: Traced) -> None:
        item, on_io_tiles = tensor_type(value.dtype, value.shape), self.options.TensorLocations.num_io_tiles > 0
        sender = self._sender(output, item, self.plan.chip_of(value), on_io_tiles)
        self.senders.append((sender, value))

    def _declare_streams(self) -> None:
        interface = self.interface
        interface.inputs = list(interface.arguments.tensor_paths())
        given = [self.trace.placeholders[index] for index in range(len(interface.inputs))]
        self.inputs = [
            self._stream(name, tensor_type(value.dtype, value.shape), False)
            for name, value in zip(interface.inputs, given, strict=True)
        ]
        for index, value in enumerate(self.trace.outputs):
            interface.outputs.append(self._output(f"output {index}"))
            self._send(interface.outputs[-1], value)
        for index, value in self.trace.changed_inputs.items():
            name = interface.changed_inputs[interface.inputs[index]] = f"new {interface.inputs[index]}"
            self._send(Output(name, OutputMode.All), value)
        self._declare_prints()

        trained = [f"{prefix}{name}" for prefix in (GRADIENT, UPDATED) for name in self.trace.gradients]
        interface.tensor_names = [*self.state, *trained]
        for short, (given, mode, period) in self.options.anchored_tensors.items():
            long = given if given in interface.tensor_names else given.replace("model.", "", 1)
            if long not in interface.tensor_names:
                raise InputError(f"there is no tensor '{given}' to anchor; getTensorNames() lists them")
            name = long.removeprefix(GRADIENT).removeprefix(UPDATED)
            interface.anchors[short] = self._output(f"anchor {short}", mode, period)
            sender = self._sender(interface.anchors[short], tensor_type(self.state[name]), self.homes[name])
            self.anchors.setdefault(long, []).append(sender)

    def _declare_prints(self) -> None:
        """Each print has a stream of its own, and the outfeeds of one name share one."""
        self.printed: dict[Node, _core.Stream] = {}
        outfeeds: dict[str, Node] = {}
        for node in self.plan.of_kind(Kind.print):
            value = node.args[0]
            item = tensor_type(value.dtype, value.shape)
            if not isinstance(node.detail, Outfeed):
                self.interface.prints[name := f"print {len(self.interface.prints)}"] = node.detail
                self.printed[node] = self._stream(name, item, True, 1)
            elif (first := outfeeds.setdefault(node.detail.name, node)) is node:
                name = self.interface.outfeeds[node.detail.name] = f"outfeed {node.detail.name}"
                self.printed[node] = self._stream(name, item, True)
            elif (first.args[0].dtype, first.args[0].shape) == (value.dtype, value.shape):
                self.printed[node] = self.printed[first]
            else:
                raise InputError(f"{node.origin}: '{node.detail.name}' has another shape or type at {first.origin}")

    def _anchor(self, name: str, value: Callable[[], Value]) -> None:
        for sender in self.anchors.get(name, ()):
            sender.take(_core.cast(value(), sender.dtype))

    @contextmanager
    def _transferring(self, chip: int, label: str, on_io_tiles: bool) -> Iterator[None]:
        self.graph.set_label(label)
        with _core.on_chip(self.graph, chip), (_core.on_io_tiles if on_io_tiles else _stay)(self.graph):
            yield

    def _read(self, name: str) -> Value:
        with self._transferring(self.homes[name], name, self.options.TensorLocations.weights.io_tiles):
            return (
                self.graph.remote_load(self.remote[name])
                if name in self.remote
                else self.graph.read(self.variables[name])
            )

    def _name_update(self, name: str) -> None:
        self.graph.name_nodes(f"update of {name}", "", name.rpartition(".")[0], "update")

    def _write(self, name: str, value: Value) -> None:
        self._name_update(name)
        with _core.on_chip(self.graph, self.homes[name]):
            self.graph.assign(self.variables[name], value)

    def _load(self, index: int) -> Value:
        on_io_tiles = self.options.TensorLocations.num_io_tiles > 0
        with self._transferring(self.plan.home_of(index), self.interface.inputs[index], on_io_tiles):
            return self.graph.host_load(self.inputs[index])

    def _micro_batch(self, given: Mapping[Key, Value], recompute: bool = False) -> Lowering:
        """`given` has the placeholders that the trainer has read already."""

        def load(key: Key) -> Value:
            if key in given or key is LOSS_SCALE:
                return given[key]
            return self._read(key) if isinstance(key, str) else self._load(key)

        partials = DataType[self.options.Precision.partials_type]
        lowering = Lowering(self.plan, self.shared, partials, self.printed, load, self._write)
        lowering.run(next(iter(given.values())) if recompute else None)
        # All new values are there before any variable changes.
        changed = {
            name: lowering.value(value)
            for name, value in self.trace.changed_state.items()
            if self.plan.kept_in_place.get(value) != name
        }
        for sender, value in self.senders:
            result = lowering.value(value)
            self.graph.set_label("outputs")
            sender.take(result)
        for name, result in changed.items():
            self._name_update(name)
            self.graph.assign(self.variables[name], _core.cast(result, tensor_type(self.state[name]).dtype))
        return lowering

    def _follow_update(self, weight: str) -> None:
        """Tensors that share memory each have a variable, and an update of one goes to the others too."""
        for other in self.aliases.get(weight, ()):
            if self.state[other].dtype != self.state[weight].dtype:
                raise InputError(f"'{weight}' and '{other}' share memory, and have different types")
            written, seen = sharing.places_in_common([self.state[weight], self.state[other]])
            with _core.on_chip(self.graph, self.homes[other]):
                new = strides.overlay(self.graph, self._read(other), seen, self._read(weight), written)
                self.graph.assign(self.variables[other], new)

    def _end_iteration(self) -> None:
        for name in self.trace.changed_state if self.options.broadcast_buffers else ():
            if self.shared.replicas > 1:
                value = _core.replicated_broadcast(self._read(name), 0, _core.CommGroup())
                self.graph.assign(self.variables[name], value)
        for name in self.state:
            self._anchor(UPDATED + name if name in self.trace.gradients else name, functools.partial(self._read, name))

    def _training_step(self) -> Callable[[], object]:
        assert self.interface.updates is not None
        names, locations = list(self.trace.gradients), self.options.TensorLocations
        settings = _core.TrainingOptions()
        settings.accumulation, settings.pipelined = self.accumulation, self.pipelined
        settings.average = self.options.Training.accumulation_and_replication_reduction_type == ReductionType.Mean
        recompute = bool(self.plan.of_kind(Kind.checkpoint)) or self.pipelined or not locations.activations.on_chip
        settings.remote_state = not locations.optimizer.on_chip
        settings.sharded_state = locations.optimizer.sharded and self.shared.processes == 1
        settings.on_gradient = lambda index, gradient: self._anchor(GRADIENT + names[index], lambda: gradient)
        settings.on_update = lambda index: self._follow_update(names[index])
        with _core.on_chip(self.graph, self.plan.stages[-1]):
            rules = self.interface.updates.bind(self.graph, settings)
        self.interface.optimizer_state = {name: rules[name].state for name in names}
        trainer = _core.Trainer(
            self.graph, [self.variables[name] for name in names], [rules[name] for name in names], settings
        )

        def gradients(values: Sequence[Value]) -> list[Value]:
            assert self.trace.loss is not None and isinstance(settings.loss_scale, Value)
            given: dict[Key, Value] = {**dict(zip(names, values, strict=True)), LOSS_SCALE: settings.loss_scale}
            if self.trace.handles_gradients:
                given[LOSS_SCALE] = self.graph.filled(TensorType(DataType.float32, []), 1)
            lowering = self._micro_batch(given, recompute)
            found = [lowering.value(value) for value in self.trace.gradients.values()]
            for index, name in enumerate(names) if self.trace.handles_gradients else ():
                with _core.on_chip(self.graph, self.homes[name]):
                    found[index] = _core.cast(found[index], DataType.float32) * settings.loss_scale
            return [*found, lowering.value(self.trace.loss)]

        def step() -> None:
            for name in names:
                self._anchor(name, functools.partial(self._read, name))
            trainer.step_with_gradients(gradients)

        return step


@contextmanager
def _stay(_: _core.Graph) -> Iterator[None]:
    yield
