"""A seeded share of the samples of PyTorch's `op_db`, and of the extreme values. run_samples.py runs them all."""

import random

import pytest
import torch
from samples import extremes, operators
from samples.cases import Case
from samples.device import outcomes_of

import ipusim.torch as poptorch

SUITE, EXTREMES = operators.suite(), extremes.suite()


def share(suite, kinds, count):
    """So many pairs of a name and a kind, among those that the host supports."""
    pairs = [(name, kind) for name in suite.names for kind in kinds if operators.supports(name, kind)]
    return sorted(random.Random(0).sample(pairs, count))


@pytest.mark.parametrize("name", [name for name in SUITE.names if operators.supports(name, "float32")])
def test_an_operator_is_right_or_refused_as_listed(name):
    assert SUITE.judge(name, "float32", most=2).problems == []


@pytest.mark.parametrize(("name", "kind"), share(SUITE, [kind for kind in SUITE.kinds if kind != "float32"], 250))
def test_other_types_and_strides_and_gradients(name, kind):
    assert SUITE.judge(name, kind, most=2).problems == []


@pytest.mark.parametrize(("name", "kind"), share(EXTREMES, EXTREMES.kinds, 80))
def test_extreme_values(name, kind):
    assert EXTREMES.judge(name, kind).problems == []


def test_the_list_of_refusals_names_only_operators():
    assert set(SUITE.refusals.entries) <= set(SUITE.names)


@pytest.mark.parametrize(
    ("on_device", "verdict"),
    [
        (lambda x: x * 1, "right"),
        (lambda x: x * 1.001, "wrong"),
        (lambda x: x[None] * 1, "wrong"),
        (lambda x: x.double(), "wrong"),
        (lambda x: x * 2 - x.detach(), "wrong"),
        (lambda x: x * x.sum().item(), "refused"),
        (lambda x: {}[0], "crashed"),
    ],
)
def test_the_comparison_sees_each_kind_of_difference(on_device, verdict):
    def function(x):
        return on_device(x) if poptorch.isRunningOnIpu() else x * 1

    [outcome] = outcomes_of([Case("", function, [torch.randn(3, requires_grad=True)], with_gradients=True)])
    assert outcome.verdict == verdict, outcome.message
