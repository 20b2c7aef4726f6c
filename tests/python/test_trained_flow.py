"""Gradients through loops and branches that run as such on the device."""

import pytest
import torch
from functions import Model, loss, train_both
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch
from ipusim.torch.trace.nodes import Kind


def trained(function, *inputs, options=None, **members):
    def make():
        return Model(
            lambda m, *x: poptorch.identity_loss(function(m, *x), "mean"),
            a=nn.Linear(4, 4),
            b=nn.Linear(4, 4),
            **members,
        )

    return train_both(make, inputs or [torch.randn(6, 4)], options, lambda weights: torch.optim.SGD(weights, 0.1))


def count(executor, kind):
    return len(executor._ready().entries["forward"].plan.of_kind(kind))


def looped(m, x, steps=20):
    doubled = m.a.weight * 2

    def body(h, total, number):
        return m.a(h).tanh() + (h @ doubled) * 0.1, total + (h * h) / (number + 1), number + 1

    return m.b(poptorch.for_loop(steps, body, [x, torch.zeros_like(x), torch.tensor(0)])[1]).square()


def test_a_long_loop_is_one_loop_in_each_pass():
    short, long = (trained(lambda m, x, steps=steps: looped(m, x, steps)) for steps in (20, 200))
    assert count(short, Kind.loop) == count(long, Kind.loop) == 2
    assert long.cycleCount() > 5 * short.cycleCount()


def test_a_body_keeps_the_variables_that_it_had():
    def function(m, x):
        for layer in (m.a, m.b):
            (x,) = poptorch.for_loop(17, lambda h: h + 0.1 * layer(h).sin(), [x])  # noqa: B023
        return x.square()

    assert count(trained(function), Kind.loop) == 4


def test_loops_and_branches_nest():
    def function(m, x):
        def inner(h):
            return poptorch.cond(
                h.sum() > 0, lambda h: h.float() - m.a(h).sigmoid() * 0.3, [h], lambda h: h + m.a(h).cos() * 0.2, [h]
            )

        return m.b(poptorch.for_loop(17, lambda h: poptorch.for_loop(17, inner, [h * 0.9]), [x])[0]).square() * 1e-4

    executor = trained(function)
    assert count(executor, Kind.loop) == 4 and count(executor, Kind.branch) == 2


def test_the_backward_loop_has_the_forward_ones_random_numbers():
    def function(m, x):
        y = poptorch.for_loop(20, lambda total: total + nn.functional.dropout(m.w * x), [x * 0])[0]
        return y, loss(y)

    model = Model(function, w=nn.Parameter(torch.ones(64)))
    executor = poptorch.trainingModel(model, optimizer=torch.optim.SGD(model.parameters(), 1))
    y, _ = executor(torch.ones(64))
    assert count(executor, Kind.loop) == 2 and len(y.unique()) > 5
    assert_close(1 - model.w.detach(), y)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return -gradient.clamp(-0.01, 0.01)


def counting(m, h):
    m.calls.add_(1)
    return m.a(h).tanh()


def with_unused_result(m, x):
    return poptorch.for_loop(17, lambda h, _: (m.a(h).tanh(), (h * m.b.bias * 0).sum().sqrt()), [x, x.sum()])[0]


def with_iterator(m, x):
    steps = iter(range(17))
    return poptorch.for_loop(17, lambda h: m.a(h).tanh() + next(steps) / 9, [x])[0]


def with_total(m, x):
    total = torch.zeros_like(x)

    def body(h):
        total.add_(h := m.a(h).tanh())
        return h

    poptorch.for_loop(17, body, [x])
    return total


def clamping(m, h):
    m.a.bias.data = m.a.bias.data.clamp(-0.1, 0.1)
    return m.a(h).tanh()


def second_order(m, x):
    (y,) = poptorch.for_loop(17, lambda h: h + 0.1 * m.a(h).tanh(), [x])
    return torch.autograd.grad(y.sum(), m.a.weight, create_graph=True)[0].square() * 0.01


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: poptorch.for_loop(17, lambda h: counting(m, h), [x])[0],
        lambda m, x: poptorch.for_loop(17, lambda h: h + Reversed.apply(m.a(h)).tanh(), [x])[0],
        lambda m, x: poptorch.for_loop(17, lambda h: h + Reversed.apply(m.a.bias), [x])[0],
        lambda m, x: poptorch.for_loop(17, lambda h: h.mul_(0.9).add_(m.a.bias), [m.b(x)])[0],
        lambda m, x: poptorch.for_loop(17, lambda h: clamping(m, h), [x])[0],
        second_order,
        with_unused_result,
        with_iterator,
        with_total,
    ],
)
def test_a_body_that_does_more_is_written_out(function):
    assert count(trained(function, calls=torch.zeros(())), Kind.loop) == 0


@pytest.mark.parametrize("row", [1, 9])
def test_only_the_side_that_is_taken_runs(row):
    def function(m, x, row):
        return poptorch.cond(row < 4, lambda: m.a(x) * m.a.weight[row[None]], [], lambda: m.a(x).exp().sqrt(), [])[0]

    assert count(trained(function, torch.randn(6, 4), torch.tensor(row)), Kind.branch) == 2


def test_a_loop_and_a_branch_train_in_a_pipeline():
    def function(m, x):
        with poptorch.Block(ipu_id=0):
            (x,) = poptorch.for_loop(17, lambda h: h + 0.1 * m.a(h).tanh(), [x])
        with poptorch.Block(ipu_id=1):
            return poptorch.cond(x.abs().sum() > 0, lambda: m.b(x).square(), [], lambda: m.b(x), [])[0]

    options = poptorch.Options()
    options.Training.gradientAccumulation(3)
    executor = trained(function, options=options)
    assert count(executor, Kind.loop) == count(executor, Kind.branch) == 2
