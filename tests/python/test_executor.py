"""Executors: their state, their arguments, their errors and what runs within a model."""

import collections
import copy
import dataclasses
import json
import pickle
import zipfile

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import ipusim.torch as poptorch


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def on_device(function, options=None):
    return poptorch.inferenceModel(Function(function), options)


class Fit(nn.Linear):
    def forward(self, x, target=None):
        y = super().forward(x)
        return y if target is None else F.mse_loss(y, target)


def test_weights_come_back_when_touched_and_reach_an_inference_wrapper():
    model, x = Fit(3, 3), torch.randn(2, 3)
    trainer = poptorch.trainingModel(model)
    inference = poptorch.inferenceModel(trainer)
    before = inference(x)
    trainer(x, x)
    after = inference(x)
    assert not torch.equal(before, after)
    assert_close(after, model(x))
    trainer(x, x)
    assert type(pickle.loads(pickle.dumps(model)).weight) is type(model.weight) is nn.Parameter
    with pytest.raises(RuntimeError, match="destroy"):
        poptorch.trainingModel(model)
    trainer(x, x)
    trainer.destroy()
    assert_close(inference(x), model(x))
    assert not poptorch.trainingModel(model).isCompiled()


@pytest.mark.parametrize("on_chip", [True, False])
def test_a_host_edit_warns_until_it_is_copied(on_chip):
    model, x, options = nn.Linear(3, 3), torch.randn(2, 3), poptorch.Options()
    options.TensorLocations.setWeightLocation(poptorch.TensorLocationSettings().useOnChipStorage(on_chip))
    executor = poptorch.inferenceModel(model, options)
    before = executor(x)
    model.bias.data.fill_(5)
    with pytest.warns(UserWarning, match="'bias' has changed"):
        assert_close(executor(x), before)
    executor.copyWeightsToDevice()
    assert_close(executor(x), model(x))
    executor.load_state_dict(nn.Linear(3, 3).state_dict())
    assert_close(executor(x), model(x))


def test_the_training_flag_is_the_wrappers_own_and_dropout_follows_its_seed():
    model, ones = nn.Sequential(nn.Dropout(0.25)), torch.ones(2, 2000)
    executor = poptorch.inferenceModel(model, poptorch.Options().replicationFactor(2))
    model.eval()
    first, state, second = executor(ones), executor.rng_state, executor(ones)
    assert_close((first == 0).float().mean(), torch.tensor(0.25), rtol=0, atol=0.03)
    assert not torch.equal(first, second) and not torch.equal(first[0], first[1])
    executor.rng_state = state
    assert torch.equal(executor(ones), second)
    executor.random_seed = 0
    assert torch.equal(executor(ones), first)
    executor.eval()
    with pytest.raises(poptorch.Error, match="eval"):
        executor(ones)


def test_a_saved_model_has_its_generators_unless_they_are_left_out(tmp_path):
    ones = torch.ones(2, 500)
    executor = poptorch.inferenceModel(nn.Dropout(), poptorch.Options().replicationFactor(2).randomSeed(3))
    first = executor(ones)
    executor.save(tmp_path / "with")
    executor.save(tmp_path / "without", save_rng_state=False)
    second = executor(ones)
    assert not torch.equal(first, second)
    assert torch.equal(poptorch.load(tmp_path / "with")(ones), second)
    assert torch.equal(poptorch.load(tmp_path / "without")(ones), first)
    assert not torch.equal(poptorch.load(tmp_path / "without", lambda options: options.randomSeed(4))(ones), first)


def test_random_functions_have_their_distributions():
    def draw(x):
        weights = torch.tensor([0.0, 1, 3])
        return (
            torch.rand_like(x),
            torch.randn_like(x),
            torch.randint(3, 7, x.shape),
            weights.multinomial(2000, True),
            torch.randperm(9),
        )

    uniform, normal, integers, chosen, order = on_device(draw)(torch.ones(4000))
    moments = [uniform.mean(), normal.mean(), normal.std(), integers.float().mean(), chosen.float().mean()]
    assert_close(torch.stack(moments), torch.tensor([0.5, 0, 1, 4.5, 1.75]), rtol=0, atol=0.07)
    assert sorted(order.tolist()) == list(range(9))


Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass
class Sample:
    x: torch.Tensor
    scale: int


class Slotted:
    __slots__ = ("x",)


class SlottedParser(poptorch.ICustomArgParser):
    def yieldTensors(self, struct):
        yield struct.x

    def reconstruct(self, structure, tensor_iterator):
        result = Slotted()
        result.x = next(tensor_iterator)
        return result


def test_structures_keep_their_form():
    def function(pair, sample, *, own):
        return {"list": [pair.a + own.x, None], "pair": Pair(sample.x * sample.scale, pair.b.double())}, own

    own = Slotted()
    own.x = torch.randn(4)
    arguments = (Pair(torch.randn(4), torch.arange(4)), Sample(torch.randn(4, 2), 3))
    poptorch.registerCustomArgParser(Slotted, SlottedParser())
    result, same = on_device(function, poptorch.Options().deviceIterations(2))(*arguments, own=own)
    poptorch.registerCustomArgParser(Slotted, None)
    assert_close(result, function(*arguments, own=own)[0])
    assert type(result["pair"]) is Pair and torch.equal(same.x, own.x)


def test_another_argument_is_an_error_that_names_it():
    executor, x = poptorch.inferenceModel(Fit(3, 3)), torch.ones(2, 3)
    assert_close(executor(x), executor(x=x))
    for arguments, complaint in [
        ((x[:1],), r"'x' is .*\[1, 3\].*\[2, 3\]"),
        ((x.half(),), "float16"),
        ((x, x), "target"),
    ]:
        with pytest.raises(poptorch.Error, match=complaint):
            executor(*arguments)
    scaled = on_device(lambda x, by: x * by)
    scaled(x, by=2)
    with pytest.raises(poptorch.Error, match=r"'by' is 3.*for 2"):
        scaled(x, by=3)
    with pytest.raises(poptorch.Error, match="3 x 1 x 1 = 3"):
        on_device(torch.neg, poptorch.Options().deviceIterations(3))(x)
    with pytest.raises(poptorch.Error, match="4294967296"):
        on_device(torch.neg)(torch.tensor([2**32]))


def test_what_cannot_be_traced_names_the_line_and_a_way_out():
    def unsupported(x):
        y = torch.linalg.eigvalsh(x)
        return y + torch.special.airy_ai(x)

    line = unsupported.__code__.co_firstlineno
    for function, complaint in [
        (unsupported, rf"(?s)test_executor.py:{line + 1}: .*eigh.*test_executor.py:{line + 2}: .*airy_ai"),
        (lambda x: x * x.sum().item(), r"test_executor.py:\d+: Tensor.item\(\).*keep it as a tensor"),
        (lambda x: x if x.sum() > 0 else -x, r"test_executor.py:\d+: a branch.*torch.where"),
        (lambda x: x[x > 0], r"test_executor.py:\d+: .*depends on its data"),
        (lambda x: x.short().float(), "int16"),
    ]:
        with pytest.raises(poptorch.Error, match=complaint):
            on_device(function)(torch.eye(2))
    lookup = on_device(lambda ids: F.embedding(ids, torch.ones(3, 2)))
    with pytest.raises(poptorch.ApplicationError, match=r"embedding at test_executor.py"):
        lookup(torch.tensor([3]))
    assert lookup(torch.tensor([2])).sum() == 2


def test_changes_to_inputs_come_back_and_prints_and_hooks_run(capsys):
    def function(x):
        print(x, poptorch.isRunningOnIpu())
        return poptorch.ipu_print_tensor(x.add_(1), "x") * torch.tensor(2).item()

    x, executor = torch.zeros(2, 1), on_device(function, poptorch.Options().deviceIterations(2))
    executor.register_forward_hook(lambda module, args, y: y + 1)
    assert executor(x).tolist() == [[3], [3]] and x.tolist() == [[1], [1]]
    assert capsys.readouterr().out == "tensor(shape=(1, 1), dtype=torch.float32) True\nx: ((1.0000))\nx: ((1.0000))\n"


def controlled(x, weight, start):
    def body(a, b):
        return poptorch.cond(a.sum() > 0, lambda a: a - weight, [a], lambda a: a * -0.5, [a])[0], b + a

    a, b = poptorch.for_loop(5, body, [x, x * 0])
    piece = poptorch.dynamic_slice(b, 1, start, 2, 1)
    mode = poptorch.MatMulSerializationMode.ReducingDim
    return poptorch.serializedMatMul(poptorch.dynamic_update(a, piece * 2, 1, start - 1, 2), b.T, mode, 2)


def test_loops_branches_and_dynamic_slices_run_and_train():
    x, weight, start = torch.randn(2, 4), torch.rand(4), torch.tensor(2)
    executor = on_device(controlled)
    for sign in (1, -1):
        assert_close(executor(x * sign, weight, start), controlled(x * sign, weight, start))
    with pytest.raises(poptorch.ApplicationError):
        executor(x, weight, start + 1)
    model = Function(lambda x: poptorch.identity_loss(controlled(x, model.weight, start), "sum"))
    model.weight = nn.Parameter(weight.clone())
    (gradient,) = torch.autograd.grad(model(x), model.weight)
    poptorch.trainingModel(model)(x)
    assert_close(model.weight.detach(), weight - 0.01 * gradient)


def test_a_custom_op_runs_a_codelet_on_each_part(tmp_path, monkeypatch):
    monkeypatch.setenv("IPUSIM_CACHE", str(tmp_path))
    (tmp_path / "shift.cpp").write_text("""
        struct Shift {
          ipusim::tile::Span<const float> x;
          ipusim::tile::Span<float> shifted, first;
          float by;
          void compute(ipusim::tile::Worker worker) const {
            for (uint32_t i = worker.index; i < x.size; i += worker.count) shifted[i] = x[i] - x[0] + by;
            if (worker.index == 0) first[0] = x[0];
          }
        };
        IPUSIM_VERTEX(Shift)""")

    def shift(x, by):
        return poptorch.custom_op([x], "Shift", tmp_path / "shift.cpp", 1, [x, x[:, 0]], {"by": by}, parts=len(x))

    x = torch.randn(40, 7)
    assert_close(on_device(shift)(x, 0.5), [x - x[:, :1] + 0.5, x[:, 0]])


def test_inference_over_three_chips():
    model, x = nn.Sequential(*(nn.Linear(200, 200) for _ in range(3))), torch.randn(12 * 8, 200)
    for layer in model:
        poptorch.BeginBlock(layer)
    for strategy in (poptorch.PipelinedExecution(), poptorch.ShardedExecution()):
        executor = poptorch.inferenceModel(
            model, poptorch.Options().deviceIterations(12).setExecutionStrategy(strategy)
        )
        assert_close(executor(x), model(x), rtol=1e-4, atol=1e-5)
        assert executor._ready().device.executable.chips == 3
    with pytest.raises(poptorch.Error, match="deviceIterations of at least 3"):
        poptorch.inferenceModel(model)(x)


def test_detaching_keeps_the_state():
    model, x = Fit(3, 3), torch.randn(2, 3)
    twin = copy.deepcopy(model)
    first, second = (poptorch.trainingModel(one, optimizer=torch.optim.Adam(one.parameters())) for one in (model, twin))
    first(x, x), second(x, x)
    first.detachFromDevice()
    first(x, x), second(x, x)
    assert first.isAttachedToDevice()
    first.detachFromDevice()
    first.attachToDevice()
    first(x, x), second(x, x)
    assert torch.equal(model.weight, twin.weight)


def test_exported_models_open_in_each_way_and_damage_is_refused(tmp_path):
    model, x, path = Fit(3, 3), torch.randn(2, 3), tmp_path / "new folder" / "model"
    offline = poptorch.inferenceModel(model, poptorch.Options().useOfflineIpuTarget())
    offline.compileAndExport(path, x)
    with pytest.raises(poptorch.Error, match="Never"):
        offline(x)

    def connect(options):
        options.connectionType(poptorch.ConnectionType.Always)

    assert_close(poptorch.load(path, connect)(x), model(x))
    assert type(poptorch.load(path, connect, trusted=True).model) is Fit
    offline.save(path, export_model=False)
    with pytest.raises(poptorch.Error, match="loadExecutable"):
        poptorch.load(path)
    other = poptorch.inferenceModel(Fit(3, 3))
    other.loadExecutable(path)
    assert_close(other(x), other.model(x))
    with pytest.raises(poptorch.Error, match="'bias'"):
        poptorch.inferenceModel(Fit(3, 2)).loadExecutable(path)
    with pytest.raises(poptorch.Error, match="device_iterations"):
        poptorch.inferenceModel(model, poptorch.Options().deviceIterations(2)).loadExecutable(path)

    (tmp_path / "short").write_bytes(path.read_bytes()[:-99])
    with zipfile.ZipFile(tmp_path / "newer", "w") as file:
        file.writestr("manifest.json", json.dumps({"ipusim_model": 2}))
    for name, complaint in [("short", "short"), ("absent", "absent"), ("newer", "version 2")]:
        with pytest.raises(poptorch.Error, match=complaint):
            poptorch.load(tmp_path / name)


def test_the_cache_and_the_profile(tmp_path, caplog):
    options = poptorch.Options().enableExecutableCaching(tmp_path / "cache").enableProfiling(tmp_path / "profile")
    with caplog.at_level("INFO", "ipusim.torch"):
        for model in (nn.Linear(3, 3), nn.Linear(3, 3)):
            executor = poptorch.inferenceModel(model, options)
            assert_close(executor(torch.ones(3)), model(torch.ones(3)))
    assert ["miss" in record.message for record in caplog.records] == [True, False]
    assert json.loads((tmp_path / "profile/profile.json").read_text())["cycles"]["total"] == executor.cycleCount()
    parts = (executor.getHostIpuLatency(), executor.getComputeLatency(), executor.getIpuHostLatency())
    assert sum(part[2] for part in parts) == pytest.approx(executor.cycleCount() / 1.325e9)


def test_a_fault_has_its_class_and_the_executor_goes_on():
    options = poptorch.Options().useMachine("small", {"faults": "{kind: hung_tile, tile: 0}"})
    executor = on_device(torch.neg, options)
    with pytest.raises(poptorch.RecoverableError) as raised:
        executor(torch.ones(1))
    assert raised.value.recovery_action == "IPU_RESET"
    assert executor(torch.ones(1)) == -1


def test_options_freeze_warn_and_come_from_a_file(tmp_path):
    path = tmp_path / "options.conf"
    path.write_text(
        "\ufeffdeviceIterations(2)  # two\r\n\r\n  outputMode(poptorch.OutputMode.Sum)\r\n"
        "Precision.setPartialsType(torch.half)"
    )
    options = poptorch.Options().loadFromFile(path)
    assert (options.device_iterations, options.Precision.partials_type) == (2, "float16")
    assert on_device(torch.neg, options)(torch.ones(2)) == -2
    with pytest.raises(AttributeError, match="frozen"):
        options.Training.gradientAccumulation(2)
    assert options.clone().deviceIterations(3).device_iterations == 3
    with pytest.warns(UserWarning, match="no effect"):
        options.clone().autoRoundNumIPUs(True)
    for text in ("__import__('os')", "clone().__class__()", "deviceIterations(0)", "deviceIterations = 2", "cloen()"):
        path.write_text(f"\n{text}")
        with pytest.raises(poptorch.Error, match=r"options.conf:2"):
            poptorch.Options().loadFromFile(path)
