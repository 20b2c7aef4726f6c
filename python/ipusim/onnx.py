"""Runs ONNX models on the simulated IPU, through a session with the interface of onnxruntime's."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ipusim import _core
from ipusim._target import PathLike, Target
from ipusim.costs import Costs, costs_of
from ipusim.errors import InputError
from ipusim.ir.arrays import Array, as_array
from ipusim.profiles import Profile

__all__ = ["InferenceSession", "NodeArg"]

#: In the order of the codes of ONNX's TensorProto.DataType.
_TYPE_NAMES = (
    *(
        "undefined",
        "float",
        "uint8",
        "int8",
        "uint16",
        "int16",
        "int32",
        "int64",
        "string",
        "bool",
        "float16",
        "double",
    ),
    *("uint32", "uint64", "complex64", "complex128", "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2"),
    *("float8e5m2fnuz", "uint4", "int4"),
)
#: A session keeps the executables of so many different shapes, and drops the one that it used longest ago.
_MOST_PROGRAMS = 8


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a model, as the ONNX file declares it."""

    name: str
    """The name by which `InferenceSession.run` knows it."""
    type: str
    """The type in onnxruntime's notation, such as "tensor(float)"."""
    shape: list[int | str | None]
    """The extent of each axis. An extent that the file leaves open is its symbolic name, or None if it has no name."""

    @staticmethod
    def _of(value: _core.DeclaredValue) -> NodeArg:
        element = dict(enumerate(_TYPE_NAMES)).get(value.element_type, "undefined")
        return NodeArg(value.name, f"tensor({element})", value.shape)


@dataclass
class _Program:
    shapes: Mapping[str, tuple[int, ...]]
    #: The inputs whose values it was compiled for, because they decide shapes.
    fixed: Mapping[str, Array]
    session: _core.ModelSession

    def takes(self, inputs: Mapping[str, Array]) -> bool:
        has_its_shapes = self.shapes == {name: array.shape for name, array in inputs.items()}
        return has_its_shapes and all(np.array_equal(inputs[name], value) for name, value in self.fixed.items())


class InferenceSession:
    """Runs an ONNX model, which is given as a path or as the bytes of the file.

    `run` compiles the model whenever the inputs have new shapes, or new values that decide a shape. The session keeps
    the eight programs that it used last. Threads may share a session, and their runs take turns.

    `sess_options`, `providers` and `provider_options` are accepted as onnxruntime accepts them, and have no effect. The
    keyword arguments correspond to the options of `ipusim run`:

    - `config` is a shipped machine's name or a YAML file. The default is `$IPUSIM_CONFIG`, or else `mk2`.
    - `settings` overrides keys of that machine's configuration.
    - `device` is the socket of a device that `ipusim serve` runs, to use in place of a private device.
    - `precision` converts a float model to another number format. The inputs and outputs keep their types. For fp8, the
      scales are measured on the first inputs of each shape.
    - `partials` is the type in which float16 and fp8 products accumulate their sums.
    - `replicas` is the number of copies of the model, between which axis 0 of each input is split.
    - `pipeline` is the number of chips to divide the model's layers between, or "auto" for as few as it needs.
    - `tensor_parallel` is the number of chips to split each matrix product between.
    - `weights` keeps the weights in the tiles' memory or, with "remote", in streaming memory outside the chip.
    - `batches` is the number of batches that each run streams through the model, to measure its steady state.
    - `io_tiles` is the number of tiles on each chip to set aside for transfers to and from the host.
    - `timing_only` counts the same cycles without computing the outputs.
    - `cache` is a folder in which compiled programs are kept for later sessions.
    - `profile` is a folder to which each run writes its profile.
    """

    def __init__(
        self,
        path_or_bytes: PathLike | bytes,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        *,
        config: PathLike | None = None,
        settings: Mapping[str, object] | None = None,
        device: PathLike | None = None,
        precision: Literal["f32", "f16", "bf16", "fp8", "int8", "int4"] = "f32",
        partials: Literal["f32", "f16"] = "f32",
        replicas: int = 1,
        pipeline: int | Literal["auto"] | None = None,
        tensor_parallel: int = 1,
        weights: Literal["tiles", "remote"] = "tiles",
        batches: int = 1,
        io_tiles: int = 0,
        timing_only: bool = False,
        cache: PathLike | None = None,
        profile: PathLike | None = None,
    ) -> None:
        _check_word("partials", partials, "f32", "f16")
        _check_word("weights", weights, "tiles", "remote")
        stages = 1 if pipeline is None or pipeline == "auto" else pipeline
        for name, count in (("replicas", replicas), ("pipeline", stages), ("tensor_parallel", tensor_parallel)):
            _check_count(name, count, 1, _core.max_chips)
        _check_count("batches", batches, 1, 1_000_000)
        _check_count("io_tiles", io_tiles, 0, 65_535)
        self._importing, self._compiling = _core.ImportOptions(), _core.CompileOptions()
        self._importing.set_precision(precision)
        self._importing.half_partials, self._importing.absent_weights = partials == "f16", timing_only
        self._compiling.tensor_parallel, self._compiling.remote_weights = tensor_parallel, weights == "remote"
        if pipeline is not None:
            self._compiling.shard_over = 0 if pipeline == "auto" else pipeline
        if cache is not None:
            self._compiling.cache = os.fspath(cache)
        self._replicas, self._batches, self._io_tiles = replicas, batches, io_tiles
        self._needs_scales, self._timing_only = precision == "fp8", timing_only
        self._profile = "" if profile is None else os.fspath(profile)

        self._target = Target(config, settings or {}, device)
        self._machine = self._target.machine
        if isinstance(path_or_bytes, bytes):
            self._name, self._model = "the model", _core.OnnxModel("the model", path_or_bytes)
        else:
            self._name, self._model = Path(path_or_bytes).name, _core.OnnxModel(path_or_bytes)
        for warning in self._model.warnings:
            warnings.warn(warning, stacklevel=2)
        self._lock = threading.Lock()
        #: By their number of chips. The programs take turns on them.
        self._devices: dict[int, _core.Device] = {}
        self._programs: list[_Program] = []
        self._last_run: tuple[dict[str, int], float | None] | None = None

    def get_inputs(self) -> list[NodeArg]:
        """Returns the inputs that every run must be given, which are those without an initializer."""
        required = self._model.required_inputs
        return [NodeArg._of(value) for value in self._model.inputs if value.name in required]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Returns the inputs that have an initializer in the file, which a run may replace or leave out."""
        required = self._model.required_inputs
        return [NodeArg._of(value) for value in self._model.inputs if value.name not in required]

    def get_outputs(self) -> list[NodeArg]:
        """Returns the model's outputs, in the file's order."""
        return [NodeArg._of(value) for value in self._model.outputs]

    def get_providers(self) -> list[str]:
        """Returns the name of the only execution provider, for code that was written for onnxruntime."""
        return ["IpusimExecutionProvider"]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike], run_options: object = None
    ) -> list[Any]:
        """Runs the model on `input_feed`, which maps the inputs' names to arrays, and returns a list of arrays.

        The list has the outputs in `output_names`, or all of them if that is None. In a timing-only session each is
        None. `run_options` has no effect. An unknown name or a missing input raises `InputError`.
        """
        outputs = [value.name for value in self._model.outputs]
        if isinstance(output_names, str):
            raise InputError(f"the outputs must be a list of names, such as [{output_names!r}], or None")
        _check_names("output", output_names or (), outputs)
        inputs = self._arrays(input_feed)
        with self._lock:
            results, counters, period = self._program_for(inputs).session.run(inputs, self._profile, self._name)
            self._last_run = counters, period
        if warning := self._target.power_warning(counters) or (period and self.batch_costs.power_warning):
            warnings.warn(warning, stacklevel=2)
        return [None if self._timing_only else results[outputs.index(name)] for name in output_names or outputs]

    def _arrays(self, feed: Mapping[str, ArrayLike]) -> dict[str, Array]:
        _check_names("input", feed, [value.name for value in self._model.inputs])
        if missing := [name for name in self._model.required_inputs if name not in feed]:
            raise InputError(f"input '{missing[0]}' is missing")
        # A list has no type of its own, so it takes the declared one.
        return {
            name: as_array(data, self._model.input_type(name) if isinstance(data, list | tuple) else None)
            for name, data in feed.items()
        }

    def _program_for(self, inputs: Mapping[str, Array]) -> _Program:
        program = next((one for one in self._programs if one.takes(inputs)), None)
        if program is None:
            if self._needs_scales:
                self._importing.calibrate(self._compile(inputs, calibrating=True).session, inputs)
            program = self._compile(inputs, calibrating=False)
        self._programs = [program, *(one for one in self._programs if one is not program)][:_MOST_PROGRAMS]
        return program

    def _compile(self, inputs: Mapping[str, Array], calibrating: bool) -> _Program:
        """A calibrating program only measures the ranges of values, for the scales of fp8."""
        self._compiling.io_tiles = 0 if calibrating else self._io_tiles
        self._importing.calibrating, self._importing.io_tiles = calibrating, self._compiling.io_tiles > 0
        self._importing.batches = 1 if calibrating else self._batches
        graph = _core.Graph(self._replicas)
        self._model.import_into(graph, inputs, self._importing)
        executable = self._target.compile(graph, self._compiling)
        chips = 0 if self._target.socket is not None else executable.chips
        if chips not in self._devices:
            self._devices[chips] = self._target.device(chips)
        session = _core.ModelSession(executable, self._devices[chips], self._timing_only and not calibrating)
        shapes = {name: array.shape for name, array in inputs.items()}
        return _Program(shapes, executable.fixed_inputs, session)

    # What the last run took.

    def _measured(self) -> tuple[dict[str, int], float | None]:
        if self._last_run is None:
            raise InputError("the session has not run yet")
        return self._last_run

    @property
    def counters(self) -> dict[str, int]:
        """The last run's cycles (`total`, `compute`, `exchange`, `sync` and `host`) and its counts of activity.

        Like the other measurements, it raises `InputError` if the session has not run yet.
        """
        return dict(self._measured()[0])

    @property
    def costs(self) -> Costs:
        """The energy and power of the whole of the last run, and the area of a chip."""
        return costs_of(self._machine, self._measured()[0])

    @property
    def batch_costs(self) -> Costs:
        """The energy and power of one batch of the last run, in steady state, and the area of a chip."""
        counters, period = self._measured()
        return costs_of(self._machine, counters, self._batches, period)

    @property
    def batches_per_second(self) -> float:
        """The last run's batches per simulated second. If it had several batches, this is the rate in steady state."""
        counters, period = self._measured()
        return self._machine.settings["chip.clock"] / (period or counters["total"])

    @property
    def profile(self) -> Profile:
        """The profile of the last run. It raises `InputError` unless the session was given a `profile` folder."""
        self._measured()
        if not self._profile:
            raise InputError("the session keeps no profile; give it a folder for one, as profile=")
        return Profile(self._profile)


def _check_word(name: str, value: object, *words: str) -> None:
    if value not in words:
        raise InputError(f"{name} must be {' or '.join(map(repr, words))}, not {value!r}")


def _check_count(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")


def _check_names(kind: str, given: Iterable[str], known: Sequence[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"the model has no {kind} '{unknown[0]}'; it has {', '.join(known) or 'none'}")
