"""Runs cases on the device, many to a compiled model, through the public interface only."""

import re
import traceback
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

import ipusim
import ipusim.torch as poptorch
from samples.cases import Case, Result
from samples.comparison import Wrong

#: From the best to the worst.
VERDICTS = ("right", "refused", "wrong", "crashed")

BATCH = 32


@dataclass
class Outcome:
    case: Case
    verdict: str
    message: str = ""


class _Batch(nn.Module):
    def __init__(self, calls):
        super().__init__()
        self.calls = nn.ModuleList(calls)

    def forward(self, inputs, cotangents):
        outputs, terms = zip(*map(nn.Module.__call__, self.calls, inputs, cotangents), strict=True)
        terms = [term for of_call in terms for term in of_call]
        return outputs, poptorch.identity_loss(torch.stack(terms), "sum") if terms else None


def results_on_device(cases, machine="small"):
    """A Result for each case. All have run on the host, and they agree on gradients and traps."""
    calls, inputs = zip(*(case.instance() for case in cases), strict=True)
    model, options = _Batch(calls), poptorch.Options().useMachine(machine)
    options.Precision.enableFloatingPointExceptions(cases[0].with_traps)
    anchors = [[f"Gradient___calls.{i}.{name}" for name in case.differentiated] for i, case in enumerate(cases)]
    for name in (name for names in anchors for name in names):
        options.anchorTensor(name, name)
    if cases[0].with_gradients:
        executor = poptorch.trainingModel(model, options, torch.optim.SGD(model.parameters(), lr=1))
    else:
        executor = poptorch.inferenceModel(model, options)
    try:
        outputs, _ = executor(inputs, [case.cotangents for case in cases])
        gradients = [[executor.getAnchoredTensor(name) for name in names] for names in anchors]
    finally:
        executor.destroy()
    return list(map(Result, outputs, gradients))


def _results_where_they_fit(cases):
    """A few samples are too large for the small machine, which is much the quicker to compile for."""
    try:
        return results_on_device(cases)
    except ipusim.InputError as error:
        if len(cases) > 1 or not re.search(r"tile \S+ needs|all the tiles together", str(error)):
            raise
    return results_on_device(cases, "mk2")


def _judged(case, found):
    try:
        case.check(case, found)
    except Wrong as problem:
        return Outcome(case, "wrong", str(problem))
    return Outcome(case, "right")


def _failed(case, error):
    """An int64 that leaves 32 bits is only seen while the program runs, and its error is a refusal too."""
    message = " ".join(str(error).split())
    if isinstance(error, ipusim.InputError) or (isinstance(error, ipusim.ApplicationError) and "32 bits" in message):
        return Outcome(case, "refused", message)
    place = traceback.extract_tb((error.__cause__ or error).__traceback__ or error.__traceback__)[-1]
    return Outcome(case, "crashed", f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {message}")


def outcomes_of(cases, batch=BATCH):
    """An Outcome for each case that the host accepts.

    An error does not tell which case of a model caused it, so the models shrink after an error, down to a single case,
    and grow again after a success.
    """
    waiting = [case for case in cases if case.run_on_host()]
    outcomes, size = [], batch
    while waiting:
        taken = waiting[:size]
        try:
            results = _results_where_they_fit(taken)
        except Exception as error:
            size = max(len(taken) // 4, 1)
            if len(taken) == 1:
                outcomes.append(_failed(waiting.pop(0), error))
        else:
            outcomes += map(_judged, taken, results)
            waiting, size = waiting[len(taken) :], min(size * 2, batch)
    return outcomes
