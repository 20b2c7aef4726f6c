"""Options, whose setters chain, and whose values can be read by their snake-case names."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, ClassVar, Literal, Self

import torch

from ipusim import _core
from ipusim._target import PathLike, Target
from ipusim.errors import InputError
from ipusim.torch import options_file
from ipusim.torch.enums import (
    CommGroupType,
    ConnectionType,
    HalfFloatCastingBehavior,
    Liveness,
    MeanReductionStrategy,
    OutputMode,
    ReductionType,
    SyncPattern,
)
from ipusim.torch.log import warn
from ipusim.torch.strategies import PipelinedExecution, Strategy


def _count(name: str, value: int, least: int = 1, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return value


def _choice(choices: type[IntEnum], value: object) -> IntEnum:
    if isinstance(value, bool) or value not in list(choices):
        raise InputError(f"expected a {choices.__name__}, not {value!r}")
    return choices(value)  # type: ignore[arg-type]


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")


class _Section:
    #: PopTorch's setters that change nothing here.
    _without_effect: ClassVar[str] = ""

    def __init__(self, **values: Any) -> None:
        vars(self).update(_values=values, _frozen=False)

    def _set(self, **values: Any) -> Self:
        if self._frozen:
            raise AttributeError("the options are frozen, as a model or a loader uses them; change a clone() of them")
        self._values.update(values)
        return self

    def _ignore(self, name: str) -> Self:
        warn(f"the option {name} has no effect in ipusim")
        return self._set()

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_values", ()):
            return self._values[name]
        if name in self._without_effect.split():
            return lambda *args, **kwargs: self._ignore(name)
        raise AttributeError(f"{type(self).__name__.lstrip('_')} has no option '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"'{name}' cannot be assigned to; call the option's setter")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._values.items())})"

    def _sections(self) -> dict[str, _Section]:
        return {name: value for name, value in self._values.items() if isinstance(value, _Section)}

    def _freeze(self, frozen: bool = True) -> None:
        vars(self).update(_frozen=frozen)
        for section in self._sections().values():
            section._freeze(frozen)

    def _as_json(self) -> dict[str, Any]:
        return {**self._values, **{name: section._as_json() for name, section in self._sections().items()}}

    def _read_json(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            default = self._values.get(name)
            if isinstance(default, _Section):
                default._read_json(value)
            else:
                self._values[name] = type(default)(value) if isinstance(default, IntEnum) else value


class _Training(_Section):
    """The options for training, which are reached as `options.Training`. Each setter returns this group."""

    _without_effect = "setConvolutionDithering"

    def __init__(self) -> None:
        super().__init__(
            gradient_accumulation=1,
            accumulation_and_replication_reduction_type=ReductionType.Mean,
            mean_reduction_strategy=None,
            automatic_loss_scaling=False,
        )

    def setAutomaticLossScaling(self, enabled: bool) -> Self:
        """Lets the device adjust the loss scale, which keeps 16-bit gradients from underflowing or overflowing.

        The scale starts at the optimizer's `loss_scaling`, and follows the size of the gradients. An update whose
        gradients overflow is skipped.
        """
        return self._set(automatic_loss_scaling=bool(enabled))

    def setMeanAccumulationAndReplicationReductionStrategy(
        self, mean_reduction_strategy: MeanReductionStrategy
    ) -> Self:
        """Chooses when the division happens, if the gradients of micro-batches and replicas are averaged."""
        return self._set(mean_reduction_strategy=_choice(MeanReductionStrategy, mean_reduction_strategy))

    def gradientAccumulation(self, gradient_accumulation: int) -> Self:
        """Sets how many micro-batches' gradients each replica accumulates for one update. The default is 1.

        It must be 1 for inference. Training with a pipeline of n stages needs at least 2n - 1.
        """
        return self._set(gradient_accumulation=_count("gradientAccumulation", gradient_accumulation))

    def accumulationAndReplicationReductionType(self, reduction_type: ReductionType) -> Self:
        """Chooses whether the gradients of micro-batches and replicas are averaged, as by default, or added."""
        if reduction_type not in (ReductionType.Mean, ReductionType.Sum):
            raise InputError("the reduction of gradients must be ReductionType.Mean or ReductionType.Sum")
        return self._set(accumulation_and_replication_reduction_type=ReductionType(reduction_type))


class _Precision(_Section):
    """The options for floating-point arithmetic, reached as `options.Precision`. Each setter returns this group."""

    def __init__(self) -> None:
        super().__init__(
            stochastic_rounding=False,
            floating_point_exceptions=False,
            partials_type="float32",
            half_float_casting=HalfFloatCastingBehavior.HalfUpcastToFloat,
            running_statistics_always_float=False,
        )

    def halfFloatCasting(self, half_float_casting: HalfFloatCastingBehavior) -> Self:
        """Chooses the type in which a product of a float16 and a float32 operand is computed, by default float32."""
        return self._set(half_float_casting=_choice(HalfFloatCastingBehavior, half_float_casting))

    def runningStatisticsAlwaysFloat(self, value: bool) -> Self:
        """Makes the device keep a 16-bit model's `running_mean` and `running_var` buffers in float32."""
        return self._set(running_statistics_always_float=bool(value))

    def enableStochasticRounding(self, enabled: bool) -> Self:
        """Makes results in floats of fewer than 32 bits round up or down at random, rather than to the nearest."""
        return self._set(stochastic_rounding=bool(enabled))

    def enableFloatingPointExceptions(self, enabled: bool) -> Self:
        """Makes an overflow, a division by zero or an invalid operation stop the run with an error that names it.

        Operations are then not fused, so a run takes more cycles.
        """
        return self._set(floating_point_exceptions=bool(enabled))

    def setPartialsType(self, dtype: torch.dtype) -> Self:
        """Sets the type in which float16 matrix products and convolutions accumulate their sums.

        It is `torch.float`, which is the default, or `torch.half`.
        """
        if dtype not in (torch.float32, torch.float16):
            raise InputError(f"the partials type must be torch.float or torch.half, not {dtype}")
        return self._set(partials_type=str(dtype).removeprefix("torch."))


class TensorLocationSettings(_Section):
    """Says where one kind of tensor is kept, for a setter of `Options.TensorLocations`.

    By default, every replica keeps the whole of each tensor on its chips. Each setter returns the settings, so that
    calls can be chained. docs/pytorch-memory.md is the manual.
    """

    def __init__(self) -> None:
        super().__init__(on_chip=True, sharded=False, io_tiles=False, least_off_chip=1, least_sharded=1)

    def minElementsForOffChip(self, min_elements: int) -> Self:
        """Keeps any tensor that has fewer than `min_elements` elements on the chip."""
        return self._set(least_off_chip=max(_count("minElementsForOffChip", min_elements, 0), 1))

    def minElementsForReplicatedTensorSharding(self, min_elements: int) -> Self:
        """Exempts any tensor that has fewer than `min_elements` elements from being divided between the replicas."""
        return self._set(least_sharded=max(_count("minElementsForReplicatedTensorSharding", min_elements, 0), 1))

    def useOnChipStorage(self, use: bool = True) -> Self:
        """Keeps the tensors on the chip or, with False, in streaming memory whenever they are not in use."""
        return self._set(on_chip=bool(use))

    def useReplicatedTensorSharding(self, use: bool = True) -> Self:
        """Divides each tensor between the replicas, so that each of R replicas stores 1/R of it.

        This applies to weights and to the optimizer's state.
        """
        return self._set(sharded=bool(use))

    def useIOTilesToLoad(self, use: bool = True) -> Self:
        """Moves the tensors to and from streaming memory through the I/O tiles that `numIOTiles` sets aside."""
        return self._set(io_tiles=bool(use))

    def useIOTilesToStore(self, use: bool = True) -> Self:
        """Changes the same setting as `useIOTilesToLoad`, since loads and stores always take the same way."""
        return self._set(io_tiles=bool(use))


class _TensorLocations(_Section):
    """The options for where tensors are kept, reached as `options.TensorLocations`. Each setter returns this group."""

    def __init__(self) -> None:
        places = {name: TensorLocationSettings() for name in ("weights", "optimizer", "activations", "accumulators")}
        super().__init__(num_io_tiles=0, **places)

    def numIOTiles(self, num_tiles: int) -> Self:
        """Sets aside this many tiles of each chip for transfers, which can then overlap the other tiles' computing."""
        return self._set(num_io_tiles=_count("numIOTiles", num_tiles, 0))

    def setWeightLocation(self, location: TensorLocationSettings) -> Self:
        """Says where the model's weights are kept."""
        return self._set(weights=copy.deepcopy(location))

    def setOptimizerLocation(self, location: TensorLocationSettings) -> Self:
        """Says where the optimizer's state, such as its momentum, is kept."""
        return self._set(optimizer=copy.deepcopy(location))

    def setActivationLocation(self, location: TensorLocationSettings) -> Self:
        """Says where activations are kept between the forward pass and the backward pass."""
        return self._set(activations=copy.deepcopy(location))

    def setAccumulatorLocation(self, location: TensorLocationSettings) -> Self:
        """Says where the accumulated gradients are kept until the update."""
        return self._set(accumulators=copy.deepcopy(location))


class _Distributed(_Section):
    """The options for running in several processes, as under `mpirun`, which are reached as `options.Distributed`.

    By default they come from Open MPI's environment variables. Each setter returns this group.
    """

    def __init__(self) -> None:
        super().__init__(process_id=0, num_processes=1)
        self.setEnvVarNames("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")

    def setEnvVarNames(self, var_num_processes: str, var_process_id: str) -> Self:
        """Reads the number of processes, and this process's rank, from the environment variables with these names."""
        rank, size = os.environ.get(var_process_id, "0"), os.environ.get(var_num_processes, "1")
        if not (rank.isdecimal() and size.isdecimal()):
            raise InputError(f"{var_process_id} and {var_num_processes} must be numbers, not '{rank}' and '{size}'")
        return self.configureProcessId(int(rank), int(size))

    def configureProcessId(self, process_id: int, num_processes: int) -> Self:
        """Sets this process's rank, which counts from 0, and the number of processes."""
        size = _count("the number of processes", num_processes)
        return self._set(num_processes=size, process_id=_count("the process's id", process_id, 0, size - 1))

    def disable(self) -> Self:
        """Makes this process work alone, whatever the environment says."""
        return self.configureProcessId(0, 1)

    @property
    def processId(self) -> int:
        """The rank of this process, which counts from 0."""
        return int(self.process_id)

    @property
    def numProcesses(self) -> int:
        """The number of processes."""
        return int(self.num_processes)


class _Backend(_Section):
    """PopTorch's way to its compiler's own options."""

    _without_effect = "set setEngineOptions setPatterns traceModel"


class Options(_Section):
    """The settings with which a model is compiled and run.

    A setter returns the object that it was called on, so calls can be chained, as in
    `Options().useMachine("small").deviceIterations(10)`. Values are read as snake-case attributes, such as
    `device_iterations`. Further options are in four groups: `Training`, `Precision`, `TensorLocations` and
    `Distributed`, as in `options.Training.gradientAccumulation(4)`.

    Once an executor or a `DataLoader` has been given the options, they are frozen and a setter raises `AttributeError`;
    change a `clone()` instead. PopTorch's options that mean nothing here, such as `useIpuId`, give a warning.
    """

    _without_effect = "autoRoundNumIPUs useIpuId logDir enableStableNorm maxRepeatLogs"

    def __init__(self) -> None:
        super().__init__(
            device_iterations=1,
            replication_factor=1,
            tensor_parallel=1,
            stages=None,
            input_group_size=1,
            input_group_type=CommGroupType.Consecutive,
            output_mode=OutputMode.Default,
            output_return_period=1,
            anchored_tensors={},
            random_seed=None,
            broadcast_buffers=True,
            execution_strategy=PipelinedExecution().as_json(),
            cache_path=os.environ.get("POPTORCH_CACHE_DIR", ""),
            profile_dir="",
            log_cycle_count=False,
            timing_only=False,
            show_compilation_progress_bar=True,
            connection_type=ConnectionType.Always,
            use_model=_is_set("POPTORCH_IPU_MODEL") or _is_set("POPTORCH_SMALL_IPU_MODEL"),
            machine="small" if _is_set("POPTORCH_SMALL_IPU_MODEL") else "",
            machine_settings={},
            planned_settings={},
            device="",
            sync_pattern=SyncPattern.SinglePipeline,
            synthetic_data=False,
            model_name="",
            location_excludes=[],
            module_namescope=True,
            updatable_named_buffers=None,
            Training=_Training(),
            Precision=_Precision(),
            TensorLocations=_TensorLocations(),
            Distributed=_Distributed(),
            _Popart=_Backend(),
            Jit=_Backend(),
        )

    def clone(self) -> Self:
        """Returns a copy that can be changed, even if these options are frozen."""
        result = copy.deepcopy(self)
        result._freeze(False)
        return result

    def deviceIterations(self, device_iterations: int) -> Self:
        """Sets how many iterations the device runs in one call. The default is 1.

        Each iteration takes its own data, so axis 0 of every input must be that many times as long.
        """
        return self._set(device_iterations=_count("deviceIterations", device_iterations))

    def replicationFactor(self, replication_factor: int) -> Self:
        """Sets how many copies of the model run side by side, each on its own chips and data. The default is 1.

        In training, their gradients are combined before each update.
        """
        return self._set(replication_factor=_count("replicationFactor", replication_factor, 1, _core.max_chips))

    def tensorParallel(self, chips: int) -> Self:
        """Splits each of the model's matrix products, with its weights, between this many chips that work at once."""
        return self._set(tensor_parallel=_count("tensorParallel", chips, 1, _core.max_chips))

    def splitIntoStages(self, chips: int | Literal["auto"]) -> Self:
        """Has the compiler divide the model into consecutive stages on this many chips, in place of any blocks.

        With "auto", it uses as few chips as it can.
        """
        return self._set(stages=0 if chips == "auto" else _count("splitIntoStages", chips, 1, _core.max_chips))

    def inputReplicaGrouping(self, input_group_size: int, input_group_type: CommGroupType) -> Self:
        """Divides the replicas into groups of `input_group_size`, whose members all get the same inputs.

        A call then takes data for each group, rather than for each replica. The type must be `Consecutive` or
        `Orthogonal`.
        """
        if input_group_type not in (CommGroupType.Consecutive, CommGroupType.Orthogonal):
            raise InputError("an input group must be CommGroupType.Consecutive or CommGroupType.Orthogonal")
        size = _count("the size of an input group", input_group_size)
        return self._set(input_group_size=size, input_group_type=CommGroupType(input_group_type))

    def outputMode(self, output_mode: OutputMode, output_return_period: int | None = None) -> Self:
        """Chooses which micro-batches' outputs a call returns.

        `output_return_period` is the n of `OutputMode.EveryN`, in device iterations. The other modes ignore it.
        """
        if output_mode == OutputMode.EveryN and output_return_period is None:
            raise InputError("OutputMode.EveryN needs an output_return_period")
        period = _count("output_return_period", output_return_period or 0) if output_mode == OutputMode.EveryN else 1
        return self._set(output_mode=OutputMode(output_mode), output_return_period=period)

    def anchorTensor(
        self, short_name: str, long_name: str, output_mode: OutputMode | None = None, output_return_period: int = 1
    ) -> Self:
        """Has each call send an internal tensor, such as a weight's gradient, to the host.

        `long_name` is one of the names from the executor's `getTensorNames()`. After a call,
        `getAnchoredTensor(short_name)` returns the tensor. The last two arguments are as for `outputMode`, and by
        default the tensor follows the mode of the model's outputs.
        """
        mode = OutputMode.Default if output_mode is None else output_mode
        anchor = [long_name, int(mode), _count("output_return_period", output_return_period)]
        return self._set(anchored_tensors=self.anchored_tensors | {short_name: anchor})

    def randomSeed(self, random_seed: int) -> Self:
        """Seeds the device's random number generators, and also calls `torch.manual_seed`."""
        self._set(random_seed=_count("randomSeed", random_seed, 0, 2**64 - 1))
        torch.manual_seed(random_seed)
        return self

    def broadcastBuffers(self, broadcast_buffers: bool = True) -> Self:
        """Says whether every replica takes replica 0's values of the buffers after each iteration, as by default."""
        return self._set(broadcast_buffers=bool(broadcast_buffers))

    def setExecutionStrategy(self, strategy: Strategy) -> Self:
        """Chooses how the model's blocks share the chips. The default is `PipelinedExecution`.

        Changes to the strategy still count until an executor or a loader is given the options.
        """
        self._set(execution_strategy=strategy.as_json())
        vars(self).update(_strategy=strategy)
        return self

    def _freeze(self, frozen: bool = True) -> None:
        if strategy := vars(self).pop("_strategy", None):
            self._set(execution_strategy=strategy.as_json())
        super()._freeze(frozen)

    def syncPattern(self, sync_pattern: SyncPattern) -> Self:
        """Chooses which chips wait for each other before each micro-batch's inputs and outputs are transferred."""
        return self._set(sync_pattern=_choice(SyncPattern, sync_pattern))

    def enableSyntheticData(self, enabled: bool) -> Self:
        """Leaves out the transfers of inputs and outputs, so that you can measure the computation alone.

        The model gets zeros, and a call returns zeros.
        """
        return self._set(synthetic_data=bool(enabled))

    def defaultOutputMode(self) -> bool:
        """Returns whether the output mode is still `OutputMode.Default`."""
        return bool(self.output_mode == OutputMode.Default)

    def relaxOptimizerAttributesChecks(self, relax: bool = True) -> Self:
        """Does nothing. In PopTorch it silences checks of an optimizer's attributes, which ipusim does not need."""
        return self._set()

    def modelName(self, name: str) -> Self:
        """Sets the name that profiles give the model."""
        return self._set(model_name=str(name))

    def appendToLocationExcludes(self, *excludes: str) -> Self:
        """Hides the source files whose paths contain any of these strings from errors and profiles.

        An operation in such a file is attributed to the line that called into the file.
        """
        return self._set(location_excludes=[*self.location_excludes, *map(str, excludes)])

    def disableModuleNamescope(self) -> Self:
        """Makes profiles leave the paths of the model's modules out of the operations' names."""
        return self._set(module_namescope=False)

    def updatableNamedBuffers(self, buffers: Sequence[str]) -> Self:
        """Names the buffers that the executor's `copyNamedBuffersToDevice` copies. By default it copies all."""
        return self._set(updatable_named_buffers=list(buffers))

    def setAvailableMemoryProportion(self, available_memory_proportion: Mapping[str, float]) -> Self:
        """Checks a mapping such as `{"IPU0": 0.5}`, and warns that it has no effect.

        In PopTorch it limits each chip's temporary memory. ipusim's compiler finds such limits by itself.
        """
        for name, proportion in available_memory_proportion.items():
            if not (name.startswith("IPU") and name[3:].isdecimal() and 0 <= proportion <= 1):
                raise InputError(f"a memory proportion is like {{'IPU0': 0.5}}, not {{{name!r}: {proportion!r}}}")
        return self._ignore("setAvailableMemoryProportion")

    def enableExecutableCaching(self, path: PathLike | None) -> Self:
        """Keeps compiled programs in the folder `path`, so that the same model need not be compiled again.

        The default is `$POPTORCH_CACHE_DIR`, and None turns that off.
        """
        return self._set(cache_path=os.fspath(path or ""))

    def enableProfiling(self, profile_dir: PathLike = ".") -> Self:
        """Has each call write its profile to this folder, for the executor's `getProfile` or for `ipusim report`."""
        return self._set(profile_dir=os.fspath(profile_dir))

    def timingOnly(self, timing_only: bool = True) -> Self:
        """Makes calls count the same cycles without computing any values, and return meta tensors.

        The model and its arguments may then be on PyTorch's meta device, where they take no memory.
        """
        return self._set(timing_only=bool(timing_only))

    def logCycleCount(self, log_cycle_count: bool) -> Self:
        """Logs the cycles of each call at the level INFO. The executor's `cycleCount` works either way."""
        return self._set(log_cycle_count=bool(log_cycle_count))

    def showCompilationProgressBar(self, show: bool = True) -> Self:
        """Says whether a long compilation shows its progress on a terminal, as it does by default."""
        return self._set(show_compilation_progress_bar=bool(show))

    def connectionType(self, connection_type: ConnectionType) -> Self:
        """Chooses when the executor takes a device: after compiling, when it first runs, or never."""
        return self._set(connection_type=ConnectionType(connection_type))

    def useIpuModel(self, use_model: bool) -> Self:
        """Records the value, and has no other effect. In PopTorch it chooses an emulator in place of hardware."""
        return self._set(use_model=bool(use_model))

    def useOfflineIpuTarget(self, ipu_version: int = 2) -> Self:
        """Makes the executor compile without a device, so that the model can be saved but not run.

        `ipu_version` is 1, 2 or 21 for the machine `mk1`, `mk2` or `bow`. A machine that has been chosen already stays.
        """
        machines = {1: "mk1", 2: "mk2", 21: "bow"}
        if ipu_version not in machines:
            raise InputError(f"the IPU's version must be 1, 2 or 21, not {ipu_version!r}")
        return self._set(connection_type=ConnectionType.Never, machine=self.machine or machines[ipu_version])

    def useMachine(self, config: PathLike, settings: Mapping[str, object] | None = None) -> Self:
        """Chooses the machine to simulate, by a shipped machine's name or a YAML file.

        `settings` overrides keys of its configuration. The default machine is `$IPUSIM_CONFIG`, or else `mk2`.
        """
        texts = {key: str(value) for key, value in (settings or {}).items()}
        return self._set(machine=os.fspath(config), machine_settings=texts)

    def planFor(self, settings: Mapping[str, object]) -> Self:
        """Compiles as if these timing keys of the machine had these values, while the device keeps its own.

        Machines that differ only in those keys can then share one cached program.
        """
        return self._set(planned_settings={key: str(value) for key, value in settings.items()})

    def useDevice(self, socket: PathLike) -> Self:
        """Runs on the device that `ipusim serve` offers at `socket`, rather than on a private one.

        With "any", it takes any such device that is free.
        """
        return self._set(device=os.fspath(socket))

    def loadFromFile(self, filepath: PathLike) -> Self:
        """Applies the options in a text file, each line of which calls a setter, as in `deviceIterations(4)`.

        A group's setter has the group's name before it, as in `Training.gradientAccumulation(4)`. The file cannot run
        any other code.
        """
        options_file.apply(filepath, self, _Section, TensorLocationSettings)
        return self

    def _target(self, job: _core.Job | None = None) -> Target:
        if _is_set("POPTORCH_WAIT_FOR_IPU"):
            os.environ.setdefault("IPUSIM_WAIT_FOR_DEVICE", "1")
        return Target(self.machine, self.machine_settings, self.device or None, job, self.planned_settings)

    def _of_the_program(self) -> list[tuple[str, Any]]:
        """Those that an executable depends on."""
        names = (
            "device_iterations replication_factor input_group_size input_group_type output_mode output_return_period "
            "tensor_parallel stages sync_pattern synthetic_data"
        )
        values = self._as_json()
        return [(name, values[name]) for name in [*names.split(), "Training", "Precision", "TensorLocations"]]

    def _is_phased(self) -> bool:
        return "phases" in self.execution_strategy

    def _is_remote(self, kind: str, elements: int) -> bool:
        """For a member of `TensorLocations`. Phases keep all but their activations in remote buffers."""
        location = getattr(self.TensorLocations, kind)
        by_phases = self._is_phased() and (kind != "activations" or self._liveness() != Liveness.AlwaysLive)
        return bool((by_phases or not location.on_chip) and elements >= location.least_off_chip)

    def _is_sharded(self, kind: str, elements: int) -> bool:
        location = getattr(self.TensorLocations, kind)
        return bool(location.sharded and elements >= location.least_sharded)

    def _liveness(self) -> Liveness:
        return Liveness(self.execution_strategy.get("liveness", Liveness.AlwaysLive))

    def _input_groups(self) -> list[int]:
        """Each replica's."""
        replicas, size = self.replication_factor, self.input_group_size
        if replicas % size != 0:
            raise InputError(f"input groups of {size} do not divide the {replicas} replicas")
        consecutive = self.input_group_type == CommGroupType.Consecutive
        return [replica // size if consecutive else replica % (replicas // size) for replica in range(replicas)]

    def _micro_batches(self) -> int:
        """In one call."""
        return int(self.device_iterations * self.Training.gradient_accumulation * len(set(self._input_groups())))


def ipuHardwareIsAvailable(num_ipus: int = 1) -> bool:
    """Returns whether the default machine has, or can be given, `num_ipus` chips. No real hardware is looked for."""
    return num_ipus <= (Options()._target().machine.chips or _core.max_chips)


def ipuHardwareVersion() -> int:
    """Returns the generation of the default machine: 1 if a tile has at most 256 KiB of memory, and otherwise 2."""
    return 1 if Options()._target().machine.settings["tile.memory"] <= 256 << 10 else 2
