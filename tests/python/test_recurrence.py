"""Recurrent layers whose sequences are long enough to be loops on the device, against PyTorch on the host."""

import copy

import numpy as np
import pytest
import torch
from onnx_models import node, on_device, on_host
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch

STEPS = 19
LAYERS = {
    "lstm": lambda: nn.LSTM(5, 4, 2, bidirectional=True),
    "projected lstm": lambda: nn.LSTM(5, 6, proj_size=3, bias=False, batch_first=True),
    "gru": lambda: nn.GRU(5, 4, 2, batch_first=True),
    "tanh": lambda: nn.RNN(5, 4, bidirectional=True, bias=False),
    "relu": lambda: nn.RNN(5, 4, nonlinearity="relu"),
}


class Sequences(nn.Module):
    """The first states are weights, and the loss depends on the outputs and on the last states."""

    def __init__(self, layer):
        super().__init__()
        self.before, self.layer = nn.Linear(5, 5), layer
        count = layer.num_layers * (1 + layer.bidirectional)
        sizes = [layer.proj_size or layer.hidden_size] + [layer.hidden_size] * isinstance(layer, nn.LSTM)
        self.first = nn.ParameterList(torch.randn(count, 3, size) for size in sizes)

    def forward(self, x):
        x = self.before(x.transpose(0, 1) if self.layer.batch_first else x)
        output, last = self.layer(x, tuple(self.first) if len(self.first) > 1 else self.first[0])
        loss = output.sin().mean() + sum(state.cos().mean() for state in last)
        return output, last, poptorch.identity_loss(loss, "none")


def assert_trains_alike(model, x, options=None):
    reference = copy.deepcopy(model)
    executor = poptorch.trainingModel(model, options, torch.optim.SGD(model.parameters(), lr=1))
    reference(x)[-1].backward()
    torch.optim.SGD(reference.parameters(), lr=1).step()
    executor(x)
    assert_close(model.state_dict(), reference.state_dict(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", LAYERS)
def test_outputs_and_gradients_are_those_of_the_host(name):
    model, x = Sequences(LAYERS[name]()), torch.randn(STEPS, 3, 5)
    assert_close(poptorch.inferenceModel(model)(x), model(x), rtol=1e-4, atol=1e-5)
    assert_trains_alike(model, x)


def test_a_sequence_without_a_batch_may_be_in_half_precision():
    model, x = nn.GRU(5, 4), torch.randn(STEPS, 5)
    expected = model(x)
    found = poptorch.inferenceModel(model.half())(x.half())
    assert_close(found, expected, rtol=0, atol=5e-3, check_dtype=False)


def test_dropout_comes_only_between_layers():
    model, x = nn.LSTM(5, 4, 2, dropout=1.0), torch.randn(STEPS, 3, 5)
    assert_close(poptorch.inferenceModel(model)(x), model(x), rtol=1e-4, atol=1e-5)


def test_gradients_have_gradients():
    class Penalised(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.RNN(2, 2)

        def forward(self, x):
            x = x.clone().requires_grad_()
            (slope,) = torch.autograd.grad(self.layer(x)[0].sum(), x, create_graph=True)
            return (poptorch.identity_loss(slope.square(), "mean"),)

    assert_trains_alike(Penalised(), torch.randn(STEPS, 1, 2))


def test_training_works_in_a_pipeline_with_recomputation():
    model, x = Sequences(LAYERS["gru"]()), torch.randn(STEPS, 3, 5)
    poptorch.BeginBlock(model.layer, ipu_id=1)
    reference = copy.deepcopy(model)
    options = poptorch.Options()
    options.Training.gradientAccumulation(3)
    poptorch.trainingModel(model, options, torch.optim.SGD(model.parameters(), lr=1))(torch.cat([x] * 3))
    reference(x)[-1].backward()
    torch.optim.SGD(reference.parameters(), lr=1).step()
    assert_close(model.state_dict(), reference.state_dict(), rtol=1e-4, atol=1e-5)


def test_a_long_sequence_trains_in_a_memory_that_could_not_hold_its_steps_written_out():
    options = poptorch.Options().useMachine("small", {"tile.memory": "128 KiB"})
    assert_trains_alike(Sequences(nn.LSTM(5, 4)), torch.randn(300, 3, 5), options)


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_onnx_layers_follow_the_reference(operator, gates):
    random = np.random.default_rng(0)
    shapes = {"x": (STEPS, 3, 5), "w": (1, gates * 4, 5), "r": (1, gates * 4, 4), "b": (1, gates * 8)}
    weights = {name: random.uniform(-0.5, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    model = [node(operator, "x w r b", hidden_size=4)], {"x": weights.pop("x")}, weights
    np.testing.assert_allclose(on_device(*model), on_host(*model), atol=1e-5)
