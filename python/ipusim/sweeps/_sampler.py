"""Proposes a search's next points with Optuna. `ipusim sweep` runs this, and takes the first that are new and fit.

It reads the request that tools/sweep/search.cpp writes, and prints a list of points, each with the index of a value
for every dimension.
"""

import json
import sys
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler

#: How many points to propose for each one that is wanted, since many will have been run or be too large.
_GUIDED, _RANDOM = 12, 200


def _ask(
    sampler: BaseSampler, space: dict[str, BaseDistribution], request: Any, history: list[Any], count: int
) -> list[list[int]]:
    study = optuna.create_study(directions=["minimize"] * request["objectives"], sampler=sampler)
    study.add_trials(history)
    return [[trial.params[name] for name in space] for trial in (study.ask(space) for _ in range(count))]


def proposals(request: Any) -> list[list[int]]:
    space: dict[str, BaseDistribution] = {
        str(number): IntDistribution(0, one["size"] - 1)
        if one["ordered"]
        else CategoricalDistribution(range(one["size"]))
        for number, one in enumerate(request["dimensions"])
    }
    trials, wanted = request["trials"], request["wanted"]
    seed = (request["seed"] * 65_537 + len(trials)) % 2**32
    known = [trial["losses"] for trial in trials if trial["losses"] is not None]
    guided = []
    if known and not request["explores"]:
        # A point without a result counts as worse than every other.
        worst = [max(losses) + abs(max(losses)) + 1 for losses in zip(*known, strict=True)]
        history = [
            optuna.trial.create_trial(
                params=dict(zip(space, trial["choices"], strict=True)),
                distributions=space,
                values=trial["losses"] or worst,
            )
            for trial in trials
        ]
        # With few candidates for each proposal, the proposals differ from each other.
        sampler = TPESampler(seed=seed, n_startup_trials=0, n_ei_candidates=6, constant_liar=False)
        guided = _ask(sampler, space, request, history, _GUIDED * wanted)
    return guided + _ask(RandomSampler(seed), space, request, [], _RANDOM * min(wanted, 10) + wanted)


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(json.dumps(proposals(json.loads(Path(sys.argv[1]).read_bytes()))))
