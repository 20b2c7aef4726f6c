"""Runs one point of a sweep of a PyTorch workload.

It reads the request that tools/sweep/point_runner.cpp writes, and answers as `ipusim run --json` does.
"""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import json
import os
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

import ipusim.torch as poptorch
from ipusim._target import Target
from ipusim.costs import Costs, costs_of
from ipusim.errors import Error, InputError, InternalError, RecoverableError, UnrecoverableError
from ipusim.torch.executor import PoplarExecutor
from ipusim.torch.measurements import GenerationTimes
from ipusim.torch.options import Options, TensorLocationSettings


def _choice(name: str, value: object, meanings: Mapping[object, Any]) -> Any:
    if value not in meanings:
        raise InputError(f"{name} must be {' or '.join(map(str, meanings))}, not {value}")
    return meanings[value]


#: The parameters that every workload has, as any model does.
_SETTERS: dict[str, Callable[[Options, Any], object]] = {
    "replicas": Options.replicationFactor,
    "stages": Options.splitIntoStages,
    "tensor_parallel": Options.tensorParallel,
    "batches": lambda options, count: options.deviceIterations(count).outputMode(poptorch.OutputMode.All),
    "io_tiles": lambda options, count: options.TensorLocations.numIOTiles(count),
    "partials": lambda options, word: options.Precision.setPartialsType(
        _choice("partials", word, {"f32": torch.float32, "f16": torch.float16})
    ),
    "weights": lambda options, word: options.TensorLocations.setWeightLocation(
        TensorLocationSettings().useOnChipStorage(_choice("weights", word, {"tiles": True, "remote": False}))
    ),
}


def _value_of(text: str) -> object:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _function_of(file: str, name: str) -> Callable[..., object]:
    """The file's neighbours can be imported, as a script's can."""
    sys.path.insert(0, str(Path(file).parent))
    module = sys.modules["ipusim_workload"] = types.ModuleType("ipusim_workload")
    module.__file__ = file
    exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(module))
    if not callable(function := getattr(module, name, None)):
        raise InputError(f"{file} has no function '{name}'")
    found: Callable[..., object] = function
    return found


def _call(request: Any) -> PoplarExecutor:
    settings, planned = (dict(one.split("=", 1) for one in request[key]) for key in ("settings", "planned_settings"))
    options = Options().useMachine(request["config"], settings).planFor(planned).timingOnly(request["timing_only"])
    if request["cache"]:
        options.enableExecutableCaching(request["cache"])
    function = _function_of(request["file"], request["function"])
    signature, arguments = inspect.signature(function), {}
    for name, text in request["parameters"].items():
        if name in _SETTERS:
            _SETTERS[name](options, _value_of(text))
        if name not in _SETTERS or name in signature.parameters:
            arguments[name] = _value_of(text)
    try:
        signature.bind(options, **arguments)
    except TypeError as error:
        raise InputError(f"{request['function']} must take the options and the sweep's parameters: {error}") from None
    if not isinstance(executor := function(options, **arguments), PoplarExecutor):
        raise InputError(
            f"{request['function']} must return the wrapped model that it ran, not {type(executor).__name__}"
        )
    return executor


def _rates(executor: PoplarExecutor, seconds: float, clock: float) -> dict[str, Any]:
    """Those of the tokens of `generate`, or of a call's micro-batches."""
    if isinstance(times := executor._timing, GenerationTimes):
        if times.tokens_per_second is None:
            raise InputError("the rate of tokens needs a max_new_tokens of 2 or more")
        return {
            "items_per_second": times.tokens_per_second,
            "energy_per_item": times.energy_per_token,
            "latency_seconds": times.time_to_first_token,
        }
    batches = executor.options.device_iterations * executor.options.Training.gradient_accumulation
    if batches == 1:
        return {}
    rate = batches / seconds
    # The time of a training step includes its update, which lies between no two of its micro-batches.
    if executor._optimizer is None:
        with contextlib.suppress(InputError):
            rate = executor.getThroughput()
    costs = costs_of(executor._machine(), executor._counts(), batches, clock / rate)
    return {"batches_per_second": rate, "latency_seconds": executor.getLatency()[2], "per_batch": _known(costs)}


def _known(costs: Costs) -> dict[str, Any]:
    return {name: value for name, value in dataclasses.asdict(costs).items() if value is not None}


def _figures(executor: PoplarExecutor) -> dict[str, Any]:
    counters, clock = executor.getPerfCounters(), executor._machine().settings["chip.clock"]
    seconds = counters["total"] / clock
    executable = executor._executables()[-1 if isinstance(executor._timing, GenerationTimes) else 0].device.executable
    return {
        "cycles": {phase: counters[phase] for phase in ("total", "compute", "exchange", "sync", "host")},
        "simulated_seconds": seconds,
        "exchange_bytes": counters["exchange_bytes"],
        "tiles_used": executable.tiles_used * executable.replicas,
        "max_tile_bytes": executable.max_tile_bytes,
        "chips": executable.chips,
        **_known(executor.getCosts()),
        **_rates(executor, seconds, clock),
    }


def _answer(request: Any) -> tuple[int, dict[str, Any]]:
    """The exit status and the JSON. Status 3 says that another try, or another host, might do better."""
    try:
        return 0, _figures(_call(request))
    except (InternalError, RecoverableError, UnrecoverableError) as error:
        return 3, {"error": str(error)}
    except Error as error:
        return 2 if isinstance(error, InputError) else 1, {"error": str(error)}
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == request["file"]
        ]
        place = f"{request['file']}:{lines[-1]}: " if lines else ""
        status = 3 if isinstance(error, ImportError | OSError | MemoryError) else 1
        return status, {"error": f"{place}{type(error).__name__}: {error}"}


def main() -> int:
    request = json.loads(Path(sys.argv[1]).read_bytes())
    Target.threads = request["threads"]
    torch.set_num_threads(request["threads"])
    # The sweep learns from the log whether an executable was reused.
    poptorch.setLogLevel("INFO")
    with os.fdopen(os.dup(1), "w") as answer:
        # Whatever the workload prints must stay out of the answer.
        os.dup2(2, 1)
        status, result = _answer(request)
        json.dump(result, answer)
    return status


if __name__ == "__main__":
    sys.exit(main())
