"""Phased execution, and the other ways to keep tensors off the chip or to share them between replicas."""

import copy
import functools

import pytest
import torch
from functions import Model, train_both
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch
from ipusim._target import Target
from ipusim.torch import CommGroupType, Liveness, Options, Phase, Stage, TensorLocationSettings, VariableRetrievalMode


class Layers(nn.Module):
    """Each layer is a block that is named by its number."""

    def __init__(self, count=4, width=32, tied=False, checkpoints=False):
        super().__init__()
        self.layers, self.checkpoints = nn.ModuleList(nn.Linear(width, width) for _ in range(count)), checkpoints
        if tied:
            self.layers[-1].weight = self.layers[0].weight

    def forward(self, x, target):
        for number, layer in enumerate(self.layers):
            with poptorch.Block(str(number)):
                x = x + torch.tanh(layer(x))
                x = poptorch.recomputationCheckpoint(x) if self.checkpoints else x
        return nn.functional.mse_loss(x, target)


def data(rows=8, width=32):
    return torch.randn(rows, width), torch.randn(rows, width)


def serial(count=4, liveness=Liveness.AlwaysLive):
    return Options().setExecutionStrategy(
        poptorch.SerialPhasedExecution(*map(str, range(count))).setTensorsLiveness(liveness)
    )


def off_chip():
    return TensorLocationSettings().useOnChipStorage(False)


def executable(executor):
    return executor._ready().device.executable


def test_a_model_of_three_times_the_chips_memory_trains_in_phases():
    count, width = 18, 384
    executor = train_both(
        lambda: Layers(count, width),
        data(8, width),
        serial(count, Liveness.OffChipAfterFwd),
        lambda weights: torch.optim.Adam(weights, lr=1e-3, eps=1e-6),
    )
    settings = executable(executor).machine.settings
    weights = sum(weight.nbytes for weight in executor.parameters())
    assert 3 * weights >= 3 * settings["chip.tiles"] * settings["tile.memory"] and executable(executor).chips == 1
    plain = Layers(count, width)
    on_one_chip = Options().setExecutionStrategy(
        poptorch.ShardedExecution(*(Stage(str(i)).ipu(0) for i in range(count)))
    )
    with pytest.raises(poptorch.InputError, match="KiB"):
        poptorch.trainingModel(plain, on_one_chip, torch.optim.Adam(plain.parameters())).compile(*data(8, width))


@pytest.mark.parametrize("liveness", list(Liveness)[1:])
def test_equal_phases_share_their_code_and_each_has_its_own_buffers(liveness, monkeypatch):
    listings, compile_graph = {}, Target.compile

    def observed(target, graph, settings, quiet):
        settings.observer = listings.__setitem__
        return compile_graph(target, graph, settings, quiet)

    monkeypatch.setattr(Target, "compile", observed)
    options, batch = serial(24, liveness).useMachine("small", {"tile.memory": "64 KiB"}), data(16, 64)
    options.Training.gradientAccumulation(2)
    sgd = functools.partial(torch.optim.SGD, lr=1e-3, momentum=0.9)
    train_both(lambda: Layers(24, 64), batch, options, sgd)
    before, after = (listings[name].count("remote_load") for name in ("merge_exchanges", "share_layers"))
    assert 3 * after < before


def test_each_liveness_trains_alike_and_trades_cycles_for_memory():
    batch = data(512)
    runs = {liveness: train_both(lambda: Layers(8), batch, serial(8, liveness)) for liveness in Liveness}
    live, after, apart, each = runs.values()
    assert executable(after).max_tile_bytes < executable(live).max_tile_bytes
    assert live.cycleCount() < after.cycleCount() < apart.cycleCount()
    assert after.cycleCount() < each.cycleCount()


@pytest.mark.parametrize("variant", ["tied", "checkpoints", "accumulated", "clipped"])
def test_phases_with_the_rest_of_training(variant):
    options = serial(liveness=Liveness.OffChipAfterEachPhase)
    if variant in ("accumulated", "clipped"):
        options.replicationFactor(2).Training.gradientAccumulation(2)
    norm = 0.05 if variant == "clipped" else None
    train_both(
        lambda: Layers(tied=variant == "tied", checkpoints=variant == "checkpoints"),
        data(),
        options,
        lambda weights: poptorch.optim.SGD(weights, 0.5, momentum=0.9, max_grad_norm=norm),
    )


def test_parallel_phases_alternate_between_chips_and_hide_their_loads():
    strategy = poptorch.ParallelPhasedExecution(*(Phase(str(number)) for number in range(4)))
    assert (
        executable(
            train_both(Layers, data(), Options().setExecutionStrategy(strategy.sendTensorsOffChipAfterFwd()))
        ).chips
        == 2
    )
    model, batch = Layers(4, 512), data(16, 512)
    both = [
        poptorch.inferenceModel(model, one)
        for one in (serial(), Options().setExecutionStrategy(strategy.sendTensorsOffChipAfterFwd(False)))
    ]
    for executor in both:
        assert_close(executor(*batch), model(*batch).detach(), rtol=1e-4, atol=0)
    assert both[1].cycleCount() < both[0].cycleCount()


def test_a_phases_stages_take_the_chips_that_they_are_given():
    strategy = poptorch.SerialPhasedExecution(Phase(Stage("0"), Stage("1")), ["2", "3"])
    options = Options().setExecutionStrategy(strategy)
    strategy.phase(0).ipus(0, 2)
    assert strategy.phase(1).stage(1) is strategy.stage("3")
    assert executable(train_both(Layers, data(), options)).chips == 3


def test_phases_that_make_no_sense_are_refused():
    with pytest.raises(poptorch.InputError, match=r"test_phases.py:\d+: the block '3' is in none"):
        poptorch.trainingModel(Layers(), serial(3)).compile(*data())
    strategy = poptorch.ParallelPhasedExecution("0", "1", "2", "3")
    strategy.phase(1).ipus(2)
    with pytest.raises(poptorch.InputError, match="odd ones on odd chips"):
        poptorch.trainingModel(Layers(), Options().setExecutionStrategy(strategy)).compile(*data())
    for wrong in (
        Phase,
        lambda: Phase("a", Stage("b")),
        lambda: Phase("a").ipus(0, 1),
        lambda: poptorch.SerialPhasedExecution("a", "a"),
    ):
        with pytest.raises(poptorch.InputError):
            wrong()


def test_a_phased_model_is_saved_and_goes_on(tmp_path):
    executor, batch = train_both(Layers, data(), serial(liveness=Liveness.OffChipAfterFwd)), data()
    executor.save(tmp_path)
    loaded = poptorch.load(tmp_path)
    executor.detachFromDevice()
    assert [executor(*batch) for _ in range(2)] == [loaded(*batch) for _ in range(2)]


def one_block(width=64):
    def function(m, x, target):
        return nn.functional.mse_loss(m.layers(x), target)

    return Model(
        function, layers=nn.Sequential(*(one for _ in range(6) for one in (nn.Linear(width, width), nn.Tanh())))
    )


@pytest.mark.parametrize(
    ("kind", "rows", "width"), [("Weight", 8, 192), ("Accumulator", 8, 192), ("Activation", 1024, 64)]
)
def test_a_remote_location_saves_memory_without_phases(kind, rows, width):
    options, batch = [Options(), Options()], data(rows, width)
    getattr(options[1].TensorLocations, f"set{kind}Location")(off_chip())
    plain, remote = (
        train_both(lambda: one_block(width), batch, one, lambda w: torch.optim.SGD(w, 0.5)) for one in options
    )
    assert executable(remote).max_tile_bytes < executable(plain).max_tile_bytes


def test_small_tensors_stay_on_the_chip():
    options = Options()
    options.TensorLocations.setWeightLocation(off_chip().minElementsForOffChip(65))
    names = executable(train_both(one_block, data(8, 64), options)).remote_buffers
    assert names == [f"layers.{number}.weight" for number in range(0, 12, 2)]


@pytest.mark.parametrize("on_chip", [True, False])
def test_replicas_share_out_the_weights(on_chip, tmp_path):
    options = Options().replicationFactor(4)
    sharded = TensorLocationSettings().useReplicatedTensorSharding().minElementsForReplicatedTensorSharding(100)
    options.TensorLocations.setWeightLocation(sharded.useOnChipStorage(on_chip))
    executor = train_both(
        lambda: one_block(33), data(8, 33), options, lambda w: poptorch.optim.LAMB(w, 0.01, max_grad_norm=0.1)
    )
    assert [executable(executor).initial(f"layers.0.{name}").shape for name in ("weight", "bias")] == [(273,), (33,)]
    executor.save(tmp_path)
    assert_close(poptorch.load(tmp_path).state_dict(), executor.state_dict())


@pytest.mark.parametrize("retrieval", VariableRetrievalMode)
@pytest.mark.parametrize(
    ("kind", "groups"), [(CommGroupType.Consecutive, [0, 0, 1, 1]), (CommGroupType.Orthogonal, [0, 1, 0, 1])]
)
def test_each_group_of_replicas_trains_a_value_of_its_own(kind, groups, retrieval, tmp_path):
    def function(m, x):
        return poptorch.identity_loss((x @ m.w + m.b).square(), "mean")

    model, x = Model(function, w=nn.Parameter(torch.randn(2, 5, 3)), b=nn.Parameter(torch.randn(3))), torch.randn(8, 5)
    twin = copy.deepcopy(model)
    optimizers = [poptorch.optim.SGD(one.parameters(), 0.1, momentum=0.5, max_grad_norm=1) for one in (model, twin)]
    executor = poptorch.trainingModel(model, Options().replicationFactor(4), optimizers[0])
    executor.w.replicaGrouping(kind, 2, retrieval)
    for _ in range(3):
        losses = (x.view(4, 2, 5) @ twin.w[groups] + twin.b).square().mean((1, 2))
        assert_close(executor(x), losses.detach())
        optimizers[1].zero_grad()
        losses.mean().backward()
        optimizers[1].step()
    rows = groups if retrieval == VariableRetrievalMode.AllReplicas else [0, 1]
    assert_close(model.state_dict(), {"w": twin.w.detach()[rows], "b": twin.b.detach()})
    velocities = [one.state_dict()["state"][0]["momentum_buffer"] for one in optimizers]
    assert_close(velocities[0], velocities[1][rows])
    executor.save(tmp_path)
    assert_close(poptorch.load(tmp_path)(x), executor(x))


def test_a_grouping_that_does_not_fit_or_comes_late_is_refused():
    model, x = Model(lambda m, x: x * m.w, w=nn.Parameter(torch.ones(3, 1))), torch.ones(4, 1)
    executor = poptorch.inferenceModel(model, Options().replicationFactor(4))
    executor(x)
    model.w.replicaGrouping(CommGroupType.Consecutive, 2, VariableRetrievalMode.OnePerGroup)
    with pytest.raises(poptorch.InputError, match="after the model was compiled"):
        executor(x)
    with pytest.raises(poptorch.InputError, match="a row for each of 2 groups"):
        poptorch.inferenceModel(model, Options().replicationFactor(4))(x)
