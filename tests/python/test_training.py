"""Training against PyTorch on the host."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import ipusim.torch as poptorch
from ipusim.torch import OutputMode, ReductionType, optim


class Net(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(6, 9), nn.Tanh(), nn.Dropout(dropout), nn.Linear(9, 7), nn.GELU(), nn.Linear(7, 3)
        )
        self.unused = nn.Parameter(torch.ones(2))

    def forward(self, x, labels=None):
        scores = self.layers(x)
        return scores if labels is None else (scores, F.cross_entropy(scores, labels))


def data(count):
    return torch.randn(count, 6), torch.randint(3, (count,))


def train_both(make, make_reference=None, options=None, adjust=lambda reference: None, steps=4):
    model = Net()
    reference = copy.deepcopy(model)
    optimizer, host = make(model.parameters()), (make_reference or make)(reference.parameters())
    executor = poptorch.trainingModel(model, options, optimizer)
    for _ in range(steps):
        batch = data(8)
        host.zero_grad()
        reference(*batch)[1].backward()
        adjust(reference)
        host.step()
        executor(*batch)
    assert_close(model.state_dict(), reference.state_dict(), rtol=1e-4, atol=1e-5)
    return optimizer, host


OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
    ("Adam", {"lr": 0.01, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.01, "amsgrad": True, "betas": (0.0, 0.5)}),
    ("AdamW", {"lr": 0.01, "weight_decay": 0.3}),
    ("RMSprop", {"lr": 0.003}),
    ("RMSprop", {"lr": 0.003, "momentum": 0.5, "centered": True, "weight_decay": 0.1, "alpha": 0.8}),
]


@pytest.mark.parametrize("package", [torch.optim, optim])
@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
def test_an_optimizer_gives_pytorchs_weights_and_state(package, name, settings):
    ours, theirs = train_both(
        lambda weights: getattr(package, name)(weights, **settings),
        lambda weights: getattr(torch.optim, name)(weights, **settings),
    )
    assert_close(ours.state_dict()["state"], theirs.state_dict()["state"], rtol=1e-3, atol=1e-6)


class ByHand(torch.optim.Optimizer):
    def __init__(self, weights, rule):
        super().__init__(weights, {})
        self.rule, self.steps = rule, 0

    @torch.no_grad()
    def step(self):
        self.steps += 1
        for weight in self.param_groups[0]["params"]:
            if weight.grad is not None:
                weight -= self.rule(weight, weight.grad, self.state[weight], self.steps)


def lamb(weight, gradient, state, step):
    state["m"] = 0.9 * state.get("m", 0) + 0.1 * gradient
    state["v"] = 0.999 * state.get("v", 0) + 0.001 * gradient**2
    x = state["m"] / (1 - 0.9**step) / ((state["v"] / (1 - 0.999**step)).sqrt() + 1e-8) + 0.01 * weight
    return 0.01 * x * weight.norm().clamp(max=1.2) / x.norm()


def tensorflow_rmsprop(weight, gradient, state, step):
    state["v"] = 0.99 * state.get("v", 1) + 0.01 * gradient**2
    state["m"] = 0.5 * state.get("m", 0) + 0.01 * gradient / (state["v"] + 1e-3).sqrt()
    return state["m"]


def uncorrected_adam(weight, gradient, state, step):
    state["m"] = 0.9 * state.get("m", 0) + 0.1 * gradient
    state["v"] = 0.999 * state.get("v", 0) + 0.001 * gradient**2
    return 1e-3 * state["m"] / (state["v"].sqrt() + 1e-8)


def sharded_remotely():
    options = poptorch.Options().replicationFactor(4)
    location = poptorch.TensorLocationSettings().useOnChipStorage(False).useReplicatedTensorSharding(True)
    options.TensorLocations.setOptimizerLocation(location)
    return options


@pytest.mark.parametrize("options", [poptorch.Options, sharded_remotely])
def test_poptorchs_own_settings(options):
    for make, rule in [
        (lambda weights: optim.LAMB(weights, lr=0.01, max_weight_norm=1.2), lamb),
        (lambda weights: optim.RMSprop(weights, eps=1e-3, momentum=0.5, use_tf_variant=True), tensorflow_rmsprop),
        (lambda weights: optim.Adam(weights, bias_correction=False), uncorrected_adam),
    ]:
        train_both(make, lambda weights, rule=rule: ByHand(weights, rule), options())
    ours, theirs = train_both(
        lambda weights: optim.SGD(weights, 0.5, momentum=0.9, loss_scaling=512, max_grad_norm=0.1),
        lambda weights: torch.optim.SGD(weights, 0.5, momentum=0.9),
        options(),
        lambda reference: nn.utils.clip_grad_norm_(reference.parameters(), 0.1),
    )
    assert_close(ours.state_dict()["state"], theirs.state_dict()["state"])


@pytest.mark.parametrize(
    ("iterations", "accumulation", "replicas", "group", "mode", "stages", "reduction"),
    [
        (3, 1, 1, 1, OutputMode.Final, 1, ReductionType.Mean),
        (2, 3, 2, 1, OutputMode.All, 1, ReductionType.Sum),
        (4, 2, 4, 2, OutputMode.EveryN, 1, ReductionType.Mean),
        (2, 2, 2, 2, OutputMode.Sum, 1, ReductionType.Mean),
        (1, 3, 1, 1, OutputMode.All, 2, ReductionType.Mean),
        (2, 5, 2, 1, OutputMode.Final, 3, ReductionType.Mean),
        (2, 6, 1, 1, OutputMode.Sum, 3, ReductionType.Sum),
    ],
)
def test_batches_outputs_gradients_and_weights(iterations, accumulation, replicas, group, mode, stages, reduction):
    model = Net()
    reference = copy.deepcopy(model)
    for chip, layer in enumerate((3, 5)[: stages - 1], 1):
        poptorch.BeginBlock(model.layers[layer], ipu_id=chip)
    options = poptorch.Options().deviceIterations(iterations).replicationFactor(replicas)
    options.inputReplicaGrouping(group, poptorch.CommGroupType.Consecutive)
    options.outputMode(mode, 2 if mode == OutputMode.EveryN else None)
    options.Training.gradientAccumulation(accumulation).accumulationAndReplicationReductionType(reduction)
    options.anchorTensor("gradient", "Gradient___model.layers.0.bias", OutputMode.Final)
    executor = poptorch.trainingModel(model, options, torch.optim.SGD(model.parameters(), 0.05, 0.9))
    host = torch.optim.SGD(reference.parameters(), 0.05, 0.9)
    for _ in range(2):
        x, labels = data(iterations * accumulation * replicas // group * 2)
        scores, losses = (
            torch.empty(iterations, accumulation, replicas, 2, 3),
            torch.empty(iterations, accumulation, replicas),
        )
        xs, ls = x.view(iterations, accumulation, -1, 2, 6), labels.view(iterations, accumulation, -1, 2)
        for d in range(iterations):
            host.zero_grad()
            for a, r in torch.cartesian_prod(torch.arange(accumulation), torch.arange(replicas)):
                y, loss = reference(xs[d, a, r // group], ls[d, a, r // group])
                (loss / (accumulation * replicas if reduction == ReductionType.Mean else 1)).backward()
                scores[d, a, r], losses[d, a, r] = y.detach(), loss.detach()
            host.step()
        kept = {
            OutputMode.All: lambda y: y,
            OutputMode.Final: lambda y: y[-1, -1],
            OutputMode.Sum: lambda y: y.sum((0, 1)),
            OutputMode.EveryN: lambda y: y[1::2],
        }[mode]
        assert_close(
            executor(x, labels), (kept(scores).reshape(-1, 3), kept(losses).flatten().squeeze()), rtol=1e-4, atol=1e-5
        )
        assert_close(executor.getAnchoredTensor("gradient"), reference.layers[0].bias.grad.repeat(replicas))
    assert_close(model.state_dict(), reference.state_dict())


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm, self.head = nn.Embedding(11, 4), nn.BatchNorm1d(4, momentum=0.3), nn.Linear(4, 11)
        self.head.weight = self.embedding.weight
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, ids):
        self.calls = self.calls + 1
        with poptorch.Block(ipu_id=0):
            hidden = poptorch.recomputationCheckpoint(self.norm(self.embedding(ids)).sin())
        with poptorch.Block(ipu_id=1):
            return F.cross_entropy(self.head(hidden), ids)


@pytest.mark.parametrize("strategy", [poptorch.PipelinedExecution, poptorch.ShardedExecution])
def test_statistics_and_tied_weights_over_two_chips(strategy):
    model = Tied()
    reference = copy.deepcopy(model)
    options = poptorch.Options().setExecutionStrategy(strategy())
    options.Training.gradientAccumulation(3)
    executor, host = poptorch.trainingModel(model, options), torch.optim.SGD(reference.parameters(), 0.01)
    for ids in torch.randint(11, (2, 15)):
        executor(ids)
        host.zero_grad()
        (sum(map(reference, ids.chunk(3))) / 3).backward()
        host.step()
    assert model.head.weight is model.embedding.weight
    assert_close(model.state_dict(), reference.state_dict())
    assert model.calls == model.norm.num_batches_tracked == 6


def test_a_schedule_changes_the_rate_of_each_group_without_compiling():
    model = Net()
    reference = copy.deepcopy(model)
    ours, host = (
        torch.optim.AdamW([{"params": one.layers[0].parameters(), "lr": 0.1}, {"params": one.layers[3].parameters()}])
        for one in (model, reference)
    )
    executor, compiles = poptorch.trainingModel(model, optimizer=ours), []
    with poptorch.registerPostCompileHook(compiles.append):
        for _ in range(3):
            batch = data(4)
            executor(*batch)
            host.zero_grad()
            reference(*batch)[1].backward()
            host.step()
            for group in ours.param_groups + host.param_groups:
                group["lr"] /= 2
            executor.setOptimizer(ours)
    assert compiles == [model]
    assert_close(model.state_dict(), reference.state_dict(), rtol=1e-4, atol=1e-5)
    ours.param_groups[0]["lr"] = 1
    with pytest.warns(UserWarning, match="setOptimizer"):
        executor(*batch)
    with pytest.raises(poptorch.Error, match="compiled kind"):
        executor.setOptimizer(torch.optim.SGD(model.parameters(), 1))


def test_a_checkpoint_of_the_optimizer_continues_training():
    model, batch = Net(), data(4)
    optimizer = torch.optim.Adam(model.parameters())
    first = poptorch.trainingModel(model, optimizer=optimizer)
    first(*batch)
    restored = copy.deepcopy(model)
    continued = torch.optim.Adam(restored.parameters())
    continued.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    first(*batch)
    poptorch.trainingModel(restored, optimizer=continued)(*batch)
    assert_close(restored.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("options", [poptorch.Options, sharded_remotely])
def test_training_continues_bit_for_bit_in_a_new_process(options, tmp_path):
    model, batches = Net(dropout=0.4), [data(8) for _ in range(4)]
    executor = poptorch.trainingModel(model, options().randomSeed(5), optim.AdamW(model.parameters(), lr=0.01))
    for batch in batches[:2]:
        executor(*batch)
    executor.save(tmp_path / "model.poptorch")
    losses = [executor(*batch)[1] for batch in batches[2:]]
    torch.save(batches[2:], tmp_path / "batches.pt")
    script = (
        "import torch, poptorch\n"
        "executor = poptorch.load('model.poptorch')\n"
        "losses = [executor(*batch)[1] for batch in torch.load('batches.pt')]\n"
        "torch.save((losses, executor.state_dict(), executor.rng_state), 'result.pt')"
    )
    (tmp_path / "script.py").write_text(script)
    subprocess.run([sys.executable, "-m", "ipusim.torch", "script.py"], cwd=tmp_path, check=True)
    assert_close(torch.load(tmp_path / "result.pt"), (losses, model.state_dict(), executor.rng_state), rtol=0, atol=0)


def test_the_loss_must_be_one():
    class Losses(nn.Linear):
        def forward(self, x, count):
            y = super().forward(x)
            return y, [loss(y, x) for loss in (F.mse_loss, F.l1_loss)[:count]]

    for count, complaint in [(0, "no loss"), (2, "2 independent losses")]:
        with pytest.raises(poptorch.Error, match=complaint):
            poptorch.trainingModel(Losses(2, 2))(torch.ones(2), count)


def test_half_precision_with_loss_scaling_follows_float():
    model, (x, labels) = Net(), data(8)
    half = copy.deepcopy(model).half()
    poptorch.trainingModel(model, optimizer=optim.SGD(model.parameters(), 0.5))(x, labels)
    scores, _ = poptorch.trainingModel(half, optimizer=optim.SGD(half.parameters(), 0.5, loss_scaling=128))(
        x.half(), labels
    )
    assert scores.dtype == torch.half
    assert_close(half.float().state_dict(), model.state_dict(), rtol=0, atol=2e-3)
