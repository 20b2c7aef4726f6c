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
    _without_effect = "setConvolutionDithering"

    def __init__(self) -> None:
        super().__init__(
            gradient_accumulation=1,
            accumulation_and_replication_reduction_type=ReductionType.Mean,
            mean_reduction_strategy=None,
            automatic_loss_scaling=False,
        )

    def setAutomaticLossScaling(self, enabled: bool) -> Self:
        """The scale follows the gradients, from the optimizer's `loss_scaling`. A step that overflows is skipped."""
        return self._set(automatic_loss_scaling=bool(enabled))

    def setMeanAccumulationAndReplicationReductionStrategy(
        self, mean_reduction_strategy: MeanReductionStrategy
    ) -> Self:
        return self._set(mean_reduction_strategy=_choice(MeanReductionStrategy, mean_reduction_strategy))

    def gradientAccumulation(self, gradient_accumulation: int) -> Self:
        return self._set(gradient_accumulation=_count("gradientAccumulation", gradient_accumulation))

    def accumulationAndReplicationReductionType(self, reduction_type: ReductionType) -> Self:
        if reduction_type not in (ReductionType.Mean, ReductionType.Sum):
            raise InputError("the reduction of gradients must be ReductionType.Mean or ReductionType.Sum")
        return self._set(accumulation_and_replication_reduction_type=ReductionType(reduction_type))


class _Precision(_Section):
    def __init__(self) -> None:
        super().__init__(
            stochastic_rounding=False,
            floating_point_exceptions=False,
            partials_type="float32",
            half_float_casting=HalfFloatCastingBehavior.HalfUpcastToFloat,
            running_statistics_always_float=False,
        )

    def halfFloatCasting(self, half_float_casting: HalfFloatCastingBehavior) -> Self:
        """Which type a product is done in, when its operands are float16 and float32."""
        return self._set(half_float_casting=_choice(HalfFloatCastingBehavior, half_float_casting))

    def runningStatisticsAlwaysFloat(self, value: bool) -> Self:
        """The device keeps the running means and variances of a 16-bit model in float32."""
        return self._set(running_statistics_always_float=bool(value))

    def enableStochasticRounding(self, enabled: bool) -> Self:
        return self._set(stochastic_rounding=bool(enabled))

    def enableFloatingPointExceptions(self, enabled: bool) -> Self:
        return self._set(floating_point_exceptions=bool(enabled))

    def setPartialsType(self, dtype: torch.dtype) -> Self:
        if dtype not in (torch.float32, torch.float16):
            raise InputError(f"the partials type must be torch.float or torch.half, not {dtype}")
        return self._set(partials_type=str(dtype).removeprefix("torch."))


class TensorLocationSettings(_Section):
    def __init__(self) -> None:
        super().__init__(on_chip=True, sharded=False, io_tiles=False, least_off_chip=1, least_sharded=1)

    def minElementsForOffChip(self, min_elements: int) -> Self:
        """A smaller tensor stays on the chip."""
        return self._set(least_off_chip=max(_count("minElementsForOffChip", min_elements, 0), 1))

    def minElementsForReplicatedTensorSharding(self, min_elements: int) -> Self:
        """Each replica keeps all of a smaller tensor."""
        return self._set(least_sharded=max(_count("minElementsForReplicatedTensorSharding", min_elements, 0), 1))

    def useOnChipStorage(self, use: bool = True) -> Self:
        return self._set(on_chip=bool(use))

    def useReplicatedTensorSharding(self, use: bool = True) -> Self:
        return self._set(sharded=bool(use))

    def useIOTilesToLoad(self, use: bool = True) -> Self:
        return self._set(io_tiles=bool(use))

    def useIOTilesToStore(self, use: bool = True) -> Self:
        return self._set(io_tiles=bool(use))


class _TensorLocations(_Section):
    def __init__(self) -> None:
        places = {name: TensorLocationSettings() for name in ("weights", "optimizer", "activations", "accumulators")}
        super().__init__(num_io_tiles=0, **places)

    def numIOTiles(self, num_tiles: int) -> Self:
        return self._set(num_io_tiles=_count("numIOTiles", num_tiles, 0))

    def setWeightLocation(self, location: TensorLocationSettings) -> Self:
        return self._set(weights=copy.deepcopy(location))

    def setOptimizerLocation(self, location: TensorLocationSettings) -> Self:
        return self._set(optimizer=copy.deepcopy(location))

    def setActivationLocation(self, location: TensorLocationSettings) -> Self:
        return self._set(activations=copy.deepcopy(location))

    def setAccumulatorLocation(self, location: TensorLocationSettings) -> Self:
        """For the sums of the gradients."""
        return self._set(accumulators=copy.deepcopy(location))


class _Distributed(_Section):
    def __init__(self) -> None:
        super().__init__(process_id=0, num_processes=1)
        self.setEnvVarNames("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")

    def setEnvVarNames(self, var_num_processes: str, var_process_id: str) -> Self:
        rank, size = os.environ.get(var_process_id, "0"), os.environ.get(var_num_processes, "1")
        if not (rank.isdecimal() and size.isdecimal()):
            raise InputError(f"{var_process_id} and {var_num_processes} must be numbers, not '{rank}' and '{size}'")
        return self.configureProcessId(int(rank), int(size))

    def configureProcessId(self, process_id: int, num_processes: int) -> Self:
        size = _count("the number of processes", num_processes)
        return self._set(num_processes=size, process_id=_count("the process's id", process_id, 0, size - 1))

    def disable(self) -> Self:
        return self.configureProcessId(0, 1)

    @property
    def processId(self) -> int:
        return int(self.process_id)

    @property
    def numProcesses(self) -> int:
        return int(self.num_processes)


class _Backend(_Section):
    """PopTorch's way to its compiler's own options."""

    _without_effect = "set setEngineOptions setPatterns traceModel"


class Options(_Section):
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
        """A copy that can be changed."""
        result = copy.deepcopy(self)
        result._freeze(False)
        return result

    def deviceIterations(self, device_iterations: int) -> Self:
        return self._set(device_iterations=_count("deviceIterations", device_iterations))

    def replicationFactor(self, replication_factor: int) -> Self:
        return self._set(replication_factor=_count("replicationFactor", replication_factor, 1, _core.max_chips))

    def tensorParallel(self, chips: int) -> Self:
        """Splits the model's products, with their weights, over so many chips, which work at once."""
        return self._set(tensor_parallel=_count("tensorParallel", chips, 1, _core.max_chips))

    def splitIntoStages(self, chips: int | Literal["auto"]) -> Self:
        """Gives each of so many chips a stretch of the model, in place of any blocks. "auto" takes as few as it can."""
        return self._set(stages=0 if chips == "auto" else _count("splitIntoStages", chips, 1, _core.max_chips))

    def inputReplicaGrouping(self, input_group_size: int, input_group_type: CommGroupType) -> Self:
        """The replicas of a group get the same inputs."""
        if input_group_type not in (CommGroupType.Consecutive, CommGroupType.Orthogonal):
            raise InputError("an input group must be CommGroupType.Consecutive or CommGroupType.Orthogonal")
        size = _count("the size of an input group", input_group_size)
        return self._set(input_group_size=size, input_group_type=CommGroupType(input_group_type))

    def outputMode(self, output_mode: OutputMode, output_return_period: int | None = None) -> Self:
        """Only `EveryN` uses the period."""
        if output_mode == OutputMode.EveryN and output_return_period is None:
            raise InputError("OutputMode.EveryN needs an output_return_period")
        period = _count("output_return_period", output_return_period or 0) if output_mode == OutputMode.EveryN else 1
        return self._set(output_mode=OutputMode(output_mode), output_return_period=period)

    def anchorTensor(
        self, short_name: str, long_name: str, output_mode: OutputMode | None = None, output_return_period: int = 1
    ) -> Self:
        """`long_name` is one of an executor's `getTensorNames()`."""
        mode = OutputMode.Default if output_mode is None else output_mode
        anchor = [long_name, int(mode), _count("output_return_period", output_return_period)]
        return self._set(anchored_tensors=self.anchored_tensors | {short_name: anchor})

    def randomSeed(self, random_seed: int) -> Self:
        """Seeds PyTorch too."""
        self._set(random_seed=_count("randomSeed", random_seed, 0, 2**64 - 1))
        torch.manual_seed(random_seed)
        return self

    def broadcastBuffers(self, broadcast_buffers: bool = True) -> Self:
        """Whether all replicas take replica 0's buffers after each iteration."""
        return self._set(broadcast_buffers=bool(broadcast_buffers))

    def setExecutionStrategy(self, strategy: Strategy) -> Self:
        """The strategy may still be changed, until a model or a loader uses the options."""
        self._set(execution_strategy=strategy.as_json())
        vars(self).update(_strategy=strategy)
        return self

    def _freeze(self, frozen: bool = True) -> None:
        if strategy := vars(self).pop("_strategy", None):
            self._set(execution_strategy=strategy.as_json())
        super()._freeze(frozen)

    def syncPattern(self, sync_pattern: SyncPattern) -> Self:
        """Which chips meet before a micro-batch's inputs are taken, and again before its outputs are sent."""
        return self._set(sync_pattern=_choice(SyncPattern, sync_pattern))

    def enableSyntheticData(self, enabled: bool) -> Self:
        """No input or output crosses the host link. The model gets zeros, and a call returns zeros."""
        return self._set(synthetic_data=bool(enabled))

    def defaultOutputMode(self) -> bool:
        return bool(self.output_mode == OutputMode.Default)

    def relaxOptimizerAttributesChecks(self, relax: bool = True) -> Self:
        """The checks are always relaxed, since every number of an optimizer may change."""
        return self._set()

    def modelName(self, name: str) -> Self:
        """What profiles call the model."""
        return self._set(model_name=str(name))

    def appendToLocationExcludes(self, *excludes: str) -> Self:
        """Errors and profiles name no line of a file whose path contains one of these, but that of its caller."""
        return self._set(location_excludes=[*self.location_excludes, *map(str, excludes)])

    def disableModuleNamescope(self) -> Self:
        """Profiles then leave the modules' paths out of the operations' names."""
        return self._set(module_namescope=False)

    def updatableNamedBuffers(self, buffers: Sequence[str]) -> Self:
        """Those that `copyNamedBuffersToDevice` copies. By default it copies all."""
        return self._set(updatable_named_buffers=list(buffers))

    def setAvailableMemoryProportion(self, available_memory_proportion: Mapping[str, float]) -> Self:
        """The compiler finds by itself how little memory its plans must take."""
        for name, proportion in available_memory_proportion.items():
            if not (name.startswith("IPU") and name[3:].isdecimal() and 0 <= proportion <= 1):
                raise InputError(f"a memory proportion is like {{'IPU0': 0.5}}, not {{{name!r}: {proportion!r}}}")
        return self._ignore("setAvailableMemoryProportion")

    def enableExecutableCaching(self, path: PathLike | None) -> Self:
        return self._set(cache_path=os.fspath(path or ""))

    def enableProfiling(self, profile_dir: PathLike = ".") -> Self:
        """Each call writes its profile there, for `ipusim report`."""
        return self._set(profile_dir=os.fspath(profile_dir))

    def timingOnly(self, timing_only: bool = True) -> Self:
        """Calls take the same cycles, and give meta tensors. The model and its arguments may be on the meta device."""
        return self._set(timing_only=bool(timing_only))

    def logCycleCount(self, log_cycle_count: bool) -> Self:
        return self._set(log_cycle_count=bool(log_cycle_count))

    def showCompilationProgressBar(self, show: bool = True) -> Self:
        return self._set(show_compilation_progress_bar=bool(show))

    def connectionType(self, connection_type: ConnectionType) -> Self:
        return self._set(connection_type=ConnectionType(connection_type))

    def useIpuModel(self, use_model: bool) -> Self:
        """The device is a model either way."""
        return self._set(use_model=bool(use_model))

    def useOfflineIpuTarget(self, ipu_version: int = 2) -> Self:
        """Compiles for mk1, mk2 or, with 21, bow; and runs nothing."""
        machines = {1: "mk1", 2: "mk2", 21: "bow"}
        if ipu_version not in machines:
            raise InputError(f"the IPU's version must be 1, 2 or 21, not {ipu_version!r}")
        return self._set(connection_type=ConnectionType.Never, machine=self.machine or machines[ipu_version])

    def useMachine(self, config: PathLike, settings: Mapping[str, object] | None = None) -> Self:
        """A shipped machine or a YAML file, in place of $IPUSIM_CONFIG or mk2."""
        texts = {key: str(value) for key, value in (settings or {}).items()}
        return self._set(machine=os.fspath(config), machine_settings=texts)

    def planFor(self, settings: Mapping[str, object]) -> Self:
        """Compiles as if these timing keys had these values, so that machines that differ in them share a program."""
        return self._set(planned_settings={key: str(value) for key, value in settings.items()})

    def useDevice(self, socket: PathLike) -> Self:
        """One that `ipusim serve` runs, or "any"."""
        return self._set(device=os.fspath(socket))

    def loadFromFile(self, filepath: PathLike) -> Self:
        """Each line is a call of a setter, such as `Training.gradientAccumulation(4)`. It runs no other code."""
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
    """Whether the configured machine has, or can have, so many chips."""
    return num_ipus <= (Options()._target().machine.chips or _core.max_chips)


def ipuHardwareVersion() -> int:
    """1 for a machine with Mk1's tile memory or less, and otherwise 2."""
    return 1 if Options()._target().machine.settings["tile.memory"] <= 256 << 10 else 2
