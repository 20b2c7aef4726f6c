"""Keeping gradients in range: automatic loss scaling, and the strategies for their mean."""

import pytest
import torch
from functions import Model, train_both
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch
from ipusim.torch import MeanReductionStrategy, Options


def scaled(factor, automatic, **settings):
    """The gradient of its weight is `factor` times its input, and passes through float16."""
    model = Model(
        lambda m, x: poptorch.identity_loss((m.w.half() * x).float() * factor, "sum"), w=nn.Parameter(torch.zeros(2))
    )
    options = Options()
    options.Training.setAutomaticLossScaling(automatic)
    return poptorch.trainingModel(model, options, poptorch.optim.SGD(model.parameters(), 1 / factor, **settings))


def changes(executor, steps):
    found, x = [], torch.tensor([1, -2.0]).half()
    for _ in range(steps):
        before = executor.w.detach().clone()
        executor(x)
        found.append((before - executor.w.detach()).tolist())
    return found


def test_the_scale_rises_until_small_gradients_survive():
    assert changes(scaled(1e-9, False), 4)[-1] == [0, 0]
    assert changes(scaled(1e-9, True), 4)[-1] == pytest.approx([1, -2], rel=2e-3)


def test_a_step_that_overflows_is_skipped_with_its_state():
    assert changes(scaled(100, False, loss_scaling=4096), 1) == [[torch.inf, -torch.inf]]
    found = changes(scaled(100, True, loss_scaling=4096, momentum=0.5, dampening=0.5), 6)
    skipped = found.count([0, 0])
    assert 0 < skipped < 4 and found[skipped:] == [pytest.approx([1, -2], rel=2e-3)] * (6 - skipped)


def test_gradients_that_no_scale_makes_finite_are_not_hidden_for_ever():
    executor = scaled(1, True)
    for _ in range(9):
        executor(torch.tensor([1, torch.nan]).half())
    assert executor.w[1].isnan()


def regression():
    first, second = poptorch.BeginBlock(nn.Linear(6, 6)), poptorch.BeginBlock(nn.Linear(6, 2))
    return Model(lambda m, x, y: nn.functional.mse_loss(m.b(m.a(x).tanh()), y), a=first, b=second)


@pytest.mark.parametrize("strategy", MeanReductionStrategy)
def test_every_strategy_trains_a_replicated_pipeline_alike(strategy):
    options = Options().replicationFactor(2)
    options.Training.gradientAccumulation(3).setMeanAccumulationAndReplicationReductionStrategy(strategy)
    options.Training.setAutomaticLossScaling(strategy != MeanReductionStrategy.Post)
    train_both(
        regression, (torch.randn(12, 6), torch.randn(12, 2)), options, lambda w: torch.optim.SGD(w, 0.3), steps=3
    )


def mean_gradient(strategy, x, dtype=torch.float32):
    model = Model(
        lambda m, x: poptorch.identity_loss((m.w.to(dtype) * x.to(dtype)).float() * 2, "sum"),
        w=nn.Parameter(torch.zeros(())),
    )
    options = Options().replicationFactor(2)
    options.Training.gradientAccumulation(4).setMeanAccumulationAndReplicationReductionStrategy(strategy)
    poptorch.trainingModel(model, options, torch.optim.SGD(model.parameters(), 1))(x)
    return -model.w.detach()


def test_the_strategies_differ_in_what_overflows():
    huge, large = torch.full((8,), 1e38), torch.full((8,), 40000.0)
    assert mean_gradient(MeanReductionStrategy.Post, huge).isinf()
    assert_close(mean_gradient(MeanReductionStrategy.Running, huge), torch.tensor(2e38))
    assert mean_gradient(MeanReductionStrategy.Post, large, torch.half).isinf()
    assert mean_gradient(MeanReductionStrategy.PostAndLoss, large, torch.half) == 80000


@pytest.mark.parametrize("remote", [False, True])
def test_sums_and_state_are_kept_in_the_types_that_are_asked_for(remote, tmp_path):
    def trained(**types):
        options, place = Options(), poptorch.TensorLocationSettings().useOnChipStorage(not remote)
        options.Training.gradientAccumulation(4)
        options.TensorLocations.setOptimizerLocation(place).setAccumulatorLocation(place)
        model = Model(lambda m, x: poptorch.identity_loss(m.w * x, "sum"), w=nn.Parameter(torch.zeros(())))
        optimizer = poptorch.optim.Adam(model.parameters(), betas=(0.3, 0.5), **types)
        executor = poptorch.trainingModel(model, options, optimizer)
        executor(torch.full((4,), 40001.0))
        executor.save(tmp_path)
        states = [one.state_dict()["state"][0] for one in (optimizer, poptorch.load(tmp_path)._optimizer)]
        assert_close(*states)
        optimizer.load_state_dict(optimizer.state_dict())
        executor(torch.ones(4))
        return states[1]["exp_avg"].item()

    assert trained() == pytest.approx(0.7 * 40001)
    assert trained(accum_type=torch.half) == pytest.approx(0.7 * 40000)
    assert trained(first_order_momentum_accum_type=torch.half) == 28000
    assert trained(first_order_momentum_accum_type=torch.bfloat16) == 28032
