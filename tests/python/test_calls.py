"""An executor's later calls follow PyTorch, or are refused: arguments by key, changes to the model, and its methods."""

import copy
import types

import numpy as np
import pytest
import torch
from functions import Model, loss, on_device, values, weight
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch


def test_dicts_are_matched_by_key(tmp_path):
    a, b = values(5), values(3)
    executor = on_device(lambda m, d: dict.fromkeys(d, d["a"] - d["b"]))
    assert executor({"a": a, "b": b}) == executor({"b": b, "a": a}) == {"a": 2, "b": 2}
    executor.save(tmp_path / "model")
    assert poptorch.load(tmp_path / "model")({"b": b, "a": a})["a"] == 2


def test_a_model_that_depends_on_the_order_of_keys_sees_it_or_refuses():
    a, b = values(5), values(3)
    for call in (lambda run, d: run(d), lambda run, d: run(**d)):
        executor = on_device(lambda m, *args, **kwargs: torch.cat(list((kwargs or args[0]).values())))
        assert call(executor, {"b": b, "a": a}).tolist() == [3, 5]
        with pytest.raises(poptorch.InputError, match="another order"):
            call(executor, {"a": a, "b": b})


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 2), nn.Dropout())

    def forward(self, x):
        return self.layers(x)

    def generate(self, x):
        return self(self(x))

    def predict(self, x):
        return self.forward(x).argmax()

    def encode(self, x):
        return self.layers[0](x)

    def project(self, x):
        return x @ self.layers[0].weight


def test_no_method_runs_on_the_host_unnoticed():
    model, x = Generator().eval(), values(1, 2)
    executor = poptorch.inferenceModel(model)
    for method in (executor.generate, executor.predict, executor.encode, executor.layers, executor.layers[0].forward):
        with pytest.raises(poptorch.InputError, match="on the host"):
            method(x)
    with pytest.warns(UserWarning, match=r"project\(\) ran on the host"):
        executor.project(x)
    assert not executor.isCompiled()
    assert_close(executor.forward(x), executor.model(x))
    assert executor.cycleCount() > 0


def test_the_executor_shows_the_models_modules_with_flags_of_its_own():
    model, x = Generator(), values(1, 2)
    executor = poptorch.inferenceModel(model)
    executor.layers[1].eval()
    executor.layers[0] = nn.Linear(2, 3)
    assert isinstance(executor.layers, nn.Sequential) and model.layers[1].training
    assert [id(one) for one in executor.parameters()] == [id(one) for one in model.parameters()]
    assert type(copy.deepcopy(executor.layers)) is nn.Sequential
    assert_close(executor(x), model.layers[0](x))


def test_a_replaced_submodule_runs_or_is_an_error_after_compiling():
    model, x = nn.Sequential(nn.Linear(2, 1), nn.ReLU()), values(1, 2)
    executor = poptorch.inferenceModel(model)
    model[0], model[1] = nn.Linear(2, 1), nn.Tanh()
    assert_close(executor(x), model(x))
    model[0] = nn.Linear(2, 1)
    with pytest.raises(poptorch.InputError, match="'0' has been replaced"):
        executor(x)


@pytest.mark.parametrize(
    "change",
    [
        lambda m: setattr(m, "scale", 3),
        lambda m: setattr(m.config, "shift", 1),
        lambda m: m.tensors[0].add_(1),
        lambda m: m.tensors.append(values(1)),
        lambda m: m.array.fill(7),
        lambda m: m.register_forward_hook(lambda module, args, y: -y),
    ],
)
def test_a_change_to_python_state_is_an_error_only_if_it_matters(change):
    def function(m, x):
        return x * m.scale + m.config.shift + sum(m.tensors) + torch.from_numpy(m.array)

    model = Model(function, scale=1, config=types.SimpleNamespace(shift=0), tensors=[values(1)], array=np.ones(1, "f"))
    executor = poptorch.inferenceModel(model)
    model.scale = 2
    assert executor(values(1)) == 4
    model.epoch, model.metric = 1, nn.BatchNorm1d(1)
    assert executor(values(1)) == 4
    change(model)
    with pytest.raises(poptorch.InputError, match="has changed since"):
        executor(values(1))


@pytest.mark.parametrize("iterations", [1, 2])
def test_empty_tensors_keep_their_shapes(iterations):
    executor = on_device(lambda m, x, y, unused: (x[:, :0], y + 1), poptorch.Options().deviceIterations(iterations))
    results = executor(torch.ones(2, 3), torch.ones(4, 0, 2), torch.ones(2))
    assert [list(result.shape) for result in results] == [[2, 0], [4, 0, 2]]


def given_a_bias(model):
    model.layer.bias = nn.Parameter(torch.ones(1))


@pytest.mark.parametrize(
    "change",
    [
        given_a_bias,
        lambda model: model.w.requires_grad_(False),
        lambda model: model.w.register_hook(lambda gradient: gradient * 2),
        lambda model: model.table.fill(3),
        lambda model: model.chosen.add(2),
        lambda model: setattr(model.settings.inner, "scale", 3),
        lambda model: setattr(model.unlisted[0], "negative_slope", 0.5),
    ],
)
def test_a_change_after_compiling_that_would_alter_training_is_refused(change):
    def function(m, x):
        factor = float(m.table[0]) * len(m.chosen) * m.settings.inner.scale
        return loss(m.unlisted[0](m.layer(x * m.w)) * factor)

    settings = types.SimpleNamespace(inner=types.SimpleNamespace(scale=2))
    members = {"table": np.ones(2), "chosen": {1}, "settings": settings, "unlisted": [nn.LeakyReLU()]}
    model = Model(function, w=weight(1), layer=nn.Linear(1, 1, bias=False), **members)
    executor = poptorch.trainingModel(model)
    executor(values(1))
    change(model)
    with pytest.raises(poptorch.InputError, match="has changed since"):
        executor(values(1))


def test_a_loaded_program_refuses_an_order_of_keys_that_matters(tmp_path):
    a, b = values(1), values(2)
    executor = on_device(lambda m, d: torch.cat(list(d.values())))
    executor.compileAndExport(tmp_path / "model", {"a": a, "b": b})
    loaded = poptorch.load(tmp_path / "model")
    assert loaded({"a": a, "b": b}).tolist() == [1, 2]
    with pytest.raises(poptorch.InputError, match="arguments' order"):
        loaded({"b": b, "a": a})


def test_a_global_that_is_named_like_an_attribute_causes_no_new_trace(monkeypatch, capsys):
    executor = on_device(lambda m, x: print("traced") or x + m.weight, weight=values(1))
    executor(values(1))
    monkeypatch.setitem(globals(), "weight", None)
    executor(values(1))
    assert capsys.readouterr().out == "traced\n"


def test_a_beginners_mistakes_are_named():
    model = torch.nn.Linear(2, 2)
    with pytest.raises(poptorch.InputError, match="not a SGD; pass the optimizer as optimizer="):
        poptorch.trainingModel(model, torch.optim.SGD(model.parameters()))

    class Scores(torch.nn.Module):
        def forward(self, images, labels=None):
            return images + 1 if labels is None else images - labels

    executor = poptorch.inferenceModel(Scores())
    executor(values(5), values(3))
    with pytest.raises(poptorch.InputError, match=r"arguments \(images\), but .* compiled for \(images, labels\)"):
        executor(values(5))
