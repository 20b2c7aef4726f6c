"""The smaller parts of PopTorch's API, and what its scripts take for granted."""

import copy
import datetime
import json

import pytest
import torch
from functions import Model, loss, on_device, train_both, weight
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch
from ipusim.torch import Options, OutputMode, OverlapMode, SyncPattern


def fit():
    return Model(lambda m, x: nn.functional.mse_loss(m.layer(x), x), layer=nn.Linear(3, 3))


def test_a_block_function_runs_on_its_chip():
    double = poptorch.BlockFunction("double", ipu_id=2)(lambda x, by=2: x * by)
    executor = on_device(lambda _, x: double(x + 1, by=3), Options().setExecutionStrategy(poptorch.ShardedExecution()))
    assert executor(torch.ones(1)) == 6 == double(torch.tensor(3)) and executor._ready().device.executable.chips == 3


def overlapped(of_input, of_output, io_tiles=4):
    def function(m, x):
        (x,) = poptorch.set_overlap_for_input([x], of_input)
        return poptorch.set_overlap_for_output(m.layers(x), of_output)

    options = Options().deviceIterations(8)
    options.TensorLocations.numIOTiles(io_tiles)
    executor, x = (
        on_device(function, options, layers=nn.Sequential(nn.Linear(128, 128), nn.Linear(128, 128))),
        torch.randn(8 * 64, 128),
    )
    assert_close(executor(x), executor.model(x).detach(), rtol=1e-4, atol=1e-5)
    return executor.cycleCount()


@pytest.mark.parametrize("mode", list(OverlapMode)[1:])
def test_overlapped_transfers_take_fewer_cycles(mode):
    plain = OverlapMode.NoOverlap
    assert overlapped(mode, mode) < min(overlapped(plain, plain), overlapped(plain, plain, io_tiles=0))


def test_overlaps_that_cannot_work_are_refused():
    mode = OverlapMode.OverlapAccumulationLoop
    with pytest.raises(poptorch.InputError, match="numIOTiles"):
        overlapped(mode, mode, io_tiles=0)
    with pytest.raises(poptorch.InputError, match=r"api.py:\d+: set_overlap_for_input takes the model's arguments"):
        on_device(lambda _, x: poptorch.set_overlap_for_input(x + 1, mode))(torch.ones(1))
    with pytest.raises(poptorch.InputError, match="does not return"):
        on_device(lambda _, x: poptorch.set_overlap_for_output(x + 1, mode) * 2)(torch.ones(1))


def convolutions(block):
    def function(m, x):
        with block:
            ys = [layer(x) for layer in m.layers]
            last = m.layers[0](ys[1])
        return poptorch.identity_loss((sum(ys) + last).square(), "mean")

    return Model(function, layers=nn.ModuleList(nn.Conv2d(8, 8, 3, padding=1) for _ in range(4)))


def test_convolutions_of_one_shape_share_the_chip():
    x, cycles = torch.randn(1, 8, 4, 4), []
    for plan in poptorch.MultiConvPlanType:
        train_both(
            lambda plan=plan: convolutions(poptorch.MultiConv().planType(plan)),
            [x],
            optimizer=lambda w: torch.optim.SGD(w, 0.1),
        )
        executor = poptorch.inferenceModel(convolutions(poptorch.MultiConv().planType(plan)))
        assert_close(executor(x), executor.model(x).detach())
        cycles.append(executor.cycleCount())
    assert cycles[0] < cycles[1]


def test_each_convolution_of_a_multi_conv_has_its_own_partials():
    def function(_, x, w):
        with poptorch.MultiConv().partialsTypes([torch.float, torch.half]):
            return nn.functional.conv1d(x, w), nn.functional.conv1d(x, w * 2) / 2

    x, w = torch.rand(8, 1024, 16).half(), torch.rand(16, 1024, 1).half()
    exact = nn.functional.conv1d(x.float(), w.float())
    errors = [(y - exact).abs().mean() for y in on_device(function)(x, w)]
    assert errors[0] < errors[1]


def test_a_multi_conv_that_is_empty_nested_or_miscounted_is_refused():
    def empty(_, x):
        with poptorch.MultiConv():
            return x + 1

    def nested(_, x):
        with poptorch.MultiConv(), poptorch.MultiConv():
            return x

    for function, cause in ((empty, "empty"), (nested, "nested")):
        with pytest.raises(poptorch.InputError, match=cause):
            on_device(function)(torch.ones(1))
    with pytest.warns(UserWarning, match="no effect"):
        block = poptorch.MultiConv().availableMemoryProportions([0.1, 0.2]).enableConvDithering(True)
        block.perConvReservedTiles(4).cycleBackOff(0.1)
    with pytest.raises(poptorch.InputError, match="2 values for 5 convolutions"):
        poptorch.inferenceModel(convolutions(block))(torch.randn(1, 8, 4, 4))


def test_a_cpu_function_runs_for_each_micro_batch_of_each_replica(tmp_path):
    seen = []

    def on_host(x, order):
        seen.append(x)
        return torch.linalg.svdvals(x), order.flip(0) + 1

    def make():
        def function(m, x):
            values, order = m.host(m.layer(x), x[0].argsort())
            return m.other(values * 2), order

        layers = {"layer": nn.Linear(3, 3), "on_host": nn.Linear(2, 2)}
        return Model(
            function, **layers, host=poptorch.CPU(on_host, "svd"), other=poptorch.CPU(layers["on_host"], "layer")
        )

    model, x, options = make(), torch.randn(12, 3), Options().deviceIterations(3).replicationFactor(2)
    executor = poptorch.inferenceModel(model, options)
    executor.compileAndExport(tmp_path, x)
    seen.clear()
    found = executor(x)
    assert len(seen) == 6
    assert_close(found, tuple(torch.cat(parts).detach() for parts in zip(*map(model, x.chunk(6)), strict=True)))
    again = poptorch.inferenceModel(model, options)
    again.loadExecutable(tmp_path)
    assert_close(again(x), found)
    with pytest.raises(poptorch.InputError, match="CPU function 'svd'"):
        poptorch.load(tmp_path)(x)
    times = executor._timing.times
    assert (times["CPU call 0 output 0"][..., 0] >= times["CPU call 0 input 1"][..., 1]).all()


def test_a_cpu_functions_faults_reach_the_caller():
    def positive(x):
        return x[x > 0] if x[0] >= 0 else 1 / 0

    executor = on_device(lambda m, x: m.host(x), host=poptorch.CPU(positive, "positive"))
    with pytest.raises(ZeroDivisionError):
        executor(torch.tensor([-1.0, 1]))
    with pytest.raises(poptorch.InputError, match=r"gave \['float32\[1\]'\], and was compiled for"):
        executor(torch.tensor([1.0, -1]))
    assert executor(torch.ones(2)).tolist() == [1, 1]
    trained = Model(lambda m, x: loss(m.host(x * m.w)), w=weight(1), host=poptorch.CPU(positive, "positive"))
    with pytest.raises(poptorch.InputError, match="inference only"):
        poptorch.trainingModel(trained)(torch.ones(1))


def test_a_sync_pattern_makes_chips_meet():
    def function(_, x):
        with poptorch.Block(ipu_id=0):
            x = x + 1
        with poptorch.Block(ipu_id=1):
            return x * 2

    cycles = {}
    for pattern in SyncPattern:
        options = Options().deviceIterations(4).replicationFactor(2).syncPattern(pattern)
        executor = on_device(function, options.setExecutionStrategy(poptorch.ShardedExecution()))
        assert executor(torch.arange(8.0)).tolist() == list(range(2, 18, 2))
        cycles[pattern] = executor.cycleCount()
    assert cycles[SyncPattern.SinglePipeline] < cycles[SyncPattern.ReplicaAndLadder] < cycles[SyncPattern.Full]


@pytest.mark.parametrize(
    ("x", "settings", "text"),
    [
        (torch.tensor([[1.5, -2], [0, 4]]), {"title": "x"}, "x: ((1.5000, -2.0000),\n    (0.0000, 4.0000))"),
        (torch.tensor([1e-7, 1]), {"digits": 1}, "(1.0e-07, 1.0e+00)"),
        (torch.tensor([1e-7, 1]), {"digits": 1, "float_format": "fixed"}, "(0.0, 1.0)"),
        (torch.tensor([12.5]).half(), {"digits": 2, "float_format": "scientific"}, "(1.25e+01)"),
        (torch.arange(9), {"summarise_threshold": 8, "edge_items": 2}, "(0, 1, ..., 7, 8)"),
        (torch.arange(4), {"max_line_width": 8}, "(0, 1,\n 2, 3)"),
        (torch.arange(2), {"separator": "][", "open_bracket": "<", "close_bracket": ">"}, "<0][1>"),
        (torch.tensor(True), {}, "True"),
    ],
)
def test_prints_are_formatted(x, settings, text, capsys):
    assert on_device(lambda _, x: poptorch.ipu_print_tensor(x, **settings))(x).equal(x)
    assert capsys.readouterr().out == text + "\n"


@pytest.mark.parametrize("print_gradient", [True, False])
def test_a_gradient_is_printed_without_the_loss_scale(print_gradient, capsys):
    model = Model(lambda m, x: loss(poptorch.ipu_print_tensor(m.w * 2, "y", print_gradient) * x), w=weight(1))
    poptorch.trainingModel(model, optimizer=poptorch.optim.SGD(model.parameters(), 1, loss_scaling=64))(
        torch.tensor([3.0])
    )
    assert capsys.readouterr().out == "y: (2.0000)\n" + "y_gradient: (3.0000)\n" * print_gradient
    assert model.w == -5


def test_the_time_of_compiling_is_kept():
    executor = poptorch.inferenceModel(fit())
    with pytest.raises(poptorch.InputError, match="not been compiled"):
        executor.compilationTime()
    started = datetime.datetime.now()
    executor.compile(torch.ones(3))
    assert datetime.timedelta(0) < executor.compilationTime() <= datetime.datetime.now() - started


def test_inputs_can_be_anchored():
    options = Options().deviceIterations(2).anchorTensor("first", "input").anchorTensor("last", "a", OutputMode.Final)
    model = Model(None)
    model.forward = lambda z, a: z + a
    executor, z, a = poptorch.inferenceModel(model, options), torch.arange(4.0), torch.arange(4.0, 8)
    executor(z, a)
    assert set(executor.getTensorNames()) == {"input", "input/1", "z", "a"}
    assert executor.getAnchoredTensor("first").equal(z) and executor.getAnchoredTensor("last").equal(a[2:])


@pytest.mark.parametrize("chips", [1, 2])
def test_the_device_sends_only_every_nth_output(chips):
    def function(_, x):
        with poptorch.Block(ipu_id=0):
            x = x + 1
        with poptorch.Block(ipu_id=chips - 1):
            return x * 2

    executor = on_device(function, Options().deviceIterations(7).outputMode(OutputMode.EveryN, 3))
    for _ in range(2):
        assert executor(torch.arange(7.0)).tolist() == [6, 12]
    assert [len(times) for times in executor.getPerfCounters()["output"]] == [2]
    assert 0 < executor.getLatency()[0] <= executor.getLatency()[1] < executor.getPerfCounters()["output"][0][1]
    assert (
        on_device(function, Options().deviceIterations(2).outputMode(OutputMode.EveryN, 3))(torch.ones(2)).numel() == 0
    )


def test_any_output_mode_takes_a_period():
    assert on_device(lambda _, x: x, Options().deviceIterations(3).outputMode(OutputMode.Sum, 2))(torch.ones(3)) == 3


def test_half_inputs_meet_float_weights():
    model, x = nn.Sequential(nn.Conv1d(2, 2, 1), nn.Linear(4, 3)), torch.randn(1, 2, 4).half()
    assert_close(poptorch.inferenceModel(model)(x), model(x.float()).detach())
    options = Options()
    options.Precision.halfFloatCasting(poptorch.HalfFloatCastingBehavior.FloatDowncastToHalf)
    assert_close(poptorch.inferenceModel(model, options)(x), model(x.float()).detach().half(), rtol=1e-2, atol=2e-3)
    lstm = nn.LSTM(4, 3)
    assert_close(poptorch.inferenceModel(lstm)(x)[0], lstm(x.float())[0].detach())
    trained, x = fit(), torch.randn(2, 3).half()
    expected = trained.layer.weight.detach() - 0.01 * torch.autograd.grad(trained(x.float()), trained.layer.weight)[0]
    poptorch.trainingModel(trained)(x)
    assert_close(trained.layer.weight.detach(), expected)


def test_running_statistics_can_stay_float():
    def mean_after(always_float):
        norm, options = nn.BatchNorm1d(1, momentum=1e-4).half(), Options().deviceIterations(50)
        norm.running_mean.fill_(1)
        options.Precision.runningStatisticsAlwaysFloat(always_float)
        poptorch.inferenceModel(norm, options)(torch.tensor([[2.0], [4]]).half().repeat(50, 1))
        return norm.running_mean.item()

    assert mean_after(False) == 1 and mean_after(True) == pytest.approx(1.01, abs=1e-3)


def test_tensors_are_made_on_an_inputs_device():
    def function(_, x):
        return (
            torch.ones(2, device=x.device)
            + torch.arange(2, device="ipu")
            + x.new_full((2,), 3)
            + torch.tensor(1).to(x.device)
        )

    assert on_device(function)(torch.ones(2)).tolist() == [5, 6]


def test_a_model_that_was_exported_offline_to_a_folder_runs(tmp_path):
    model, x = fit(), torch.randn(3)
    poptorch.inferenceModel(model, Options().useOfflineIpuTarget()).compileAndExport(tmp_path, x)
    for path in (tmp_path, tmp_path / "model.poptorch"):
        assert_close(poptorch.load(path)(x), model(x).detach())


@pytest.mark.parametrize("kind", [torch.optim.Adam, poptorch.optim.AdamW])
@pytest.mark.filterwarnings("error")
def test_optimizer_state_goes_through_state_dicts(kind):
    model, x = fit(), torch.randn(2, 3)
    optimizer = kind(model.parameters(), lr=0.1)
    executor, saved, losses = poptorch.trainingModel(model, optimizer=optimizer), [], []
    for _ in range(4):
        saved.append(copy.deepcopy((model.state_dict(), optimizer.state_dict())))
        losses.append(executor(x))
    for step in (1, 0):
        executor.load_state_dict(saved[step][0])
        optimizer.load_state_dict(saved[step][1])
        assert_close(optimizer.state_dict()["state"], saved[step][1]["state"])
        assert [executor(x) for _ in range(3)] == losses[step : step + 3]


def test_the_counters_have_each_items_times():
    executor = on_device(lambda _, x, y: x + y, Options().deviceIterations(3))
    executor(torch.ones(3), torch.ones(3))
    counters = executor.getPerfCounters()
    times = [torch.tensor(counters[key]) for key in ("input", "input_complete", "output", "output_complete")]
    assert [one.shape for one in times] == [(2, 3), (2, 3), (1, 3), (1, 3)]
    assert (times[0] < times[1]).all() and (times[1] <= times[2]).all() and (times[2] < times[3]).all()
    assert times[3].max() <= 1.001 * counters["total"] / executor._machine().settings["chip.clock"]


@pytest.mark.parametrize(
    "make",
    [
        lambda w: torch.optim.SGD(w, 0.1, 0.9, weight_decay=0.1, maximize=True),
        lambda w: torch.optim.AdamW(w, 0.1, maximize=True, foreach=True),
        lambda w: poptorch.optim.Adam(
            w, 0.1, weight_decay=0.1, maximize=True, decoupled_weight_decay=True, foreach=False
        ),
        lambda w: poptorch.optim.RMSprop(w, use_tf_variant=True, maximize=True),
        lambda w: poptorch.optim.LAMB(w, 0.1, maximize=True),
    ],
)
def test_optimizers_maximize(make):
    x = torch.randn(4, 3)
    executor = train_both(fit, [x], optimizer=make)
    assert executor(x) < executor(x)
    executor._optimizer.param_groups[0]["maximize"] = False
    with pytest.raises(poptorch.InputError, match="maximize cannot change"):
        executor.setOptimizer(executor._optimizer)


@pytest.mark.parametrize("kind", [torch.optim.AdamW, poptorch.optim.SGD, poptorch.optim.LAMB])
@pytest.mark.filterwarnings("error")
def test_a_frameworks_own_step_moves_no_weights(kind):
    models, x = [model := fit(), copy.deepcopy(model)], torch.randn(2, 3)
    optimizers = [kind(one.parameters(), 0.1, weight_decay=0.1) for one in models]
    executors = [poptorch.trainingModel(one, optimizer=its) for one, its in zip(models, optimizers, strict=True)]
    for _ in range(3):
        assert executors[0](x) == executors[1](x)
        optimizers[0].zero_grad()
        model.zero_grad()
        optimizers[0].step()
    assert executors[0]._ready().weights.calls_ahead == 3
    assert_close(models[0].state_dict(), models[1].state_dict(), rtol=0, atol=0)


def test_synthetic_data_crosses_no_link():
    executors = [
        poptorch.inferenceModel(nn.Linear(64, 64), Options().deviceIterations(2).enableSyntheticData(on))
        for on in (False, True)
    ]
    real, made_up = (executor(torch.ones(64, 64)) for executor in executors)
    assert made_up.shape == real.shape and not made_up.any()
    plain, synthetic = (executor.getPerfCounters() for executor in executors)
    assert synthetic["bytes_in"] == synthetic["bytes_out"] == 0 and synthetic["host"] < plain["host"]
    assert synthetic["compute"] > 0.8 * plain["compute"]


def test_only_the_updatable_buffers_are_copied():
    executor = on_device(
        lambda m, x: x + m.a + m.b, Options().updatableNamedBuffers(["a"]), a=torch.zeros(1), b=torch.zeros(1)
    )
    executor.compile(torch.zeros(1))
    executor.a.add_(1), executor.b.add_(10)
    executor.copyNamedBuffersToDevice()
    with pytest.warns(UserWarning, match="'b' has changed"):
        assert executor(torch.zeros(1)) == 1


def test_options_name_what_a_profile_shows(tmp_path):
    def profile(options):
        on_device(lambda m, x: m.inner_layer(x), options.enableProfiling(tmp_path), inner_layer=nn.GELU())(
            torch.ones(4)
        )
        return json.dumps(json.loads((tmp_path / "profile.json").read_text()))

    plain = profile(Options())
    named = profile(Options().modelName("Mine").disableModuleNamescope().appendToLocationExcludes("test_poptorch_api"))
    assert "inner_layer" in plain and "test_poptorch_api.py" in plain and "Mine" not in plain
    assert (
        "inner_layer" not in named
        and "test_poptorch_api.py" not in named
        and "Mine" in named
        and "functions.py" in named
    )
    assert Options().defaultOutputMode() and not Options().outputMode(OutputMode.All).defaultOutputMode()
