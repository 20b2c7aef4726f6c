"""Models for tests, made from a function and the tensors that it uses."""

import copy

import torch
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch


class Model(nn.Module):
    """`function` takes the model and then the call's arguments. Plain tensors become buffers."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            if type(member) is torch.Tensor:
                self.register_buffer(name, member)
            else:
                setattr(self, name, member)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def weight(*values):
    return nn.Parameter(torch.tensor(values, dtype=torch.float32))


def loss(x):
    return poptorch.identity_loss(x, "sum")


def check_inference(make, *args, calls=3, options=None):
    """Outputs, arguments and state after each call equal the host's. `make` gives a new model each time."""
    model, reference = make(), make()
    executor, own = poptorch.inferenceModel(model, options), copy.deepcopy(args)
    for _ in range(calls):
        with torch.no_grad():
            expected = reference(*own)
        assert_close(executor(*args), expected)
        assert_close(args, own)
        assert_close(model.state_dict(), reference.state_dict())
    return executor


def check_training(make, *args, calls=2, optimizer=lambda weights: torch.optim.SGD(weights, 0.1), options=None):
    """The same, for a model that returns its loss."""
    model, reference = make(), make()
    executor, host = (
        poptorch.trainingModel(model, options, optimizer(model.parameters())),
        optimizer(reference.parameters()),
    )
    for _ in range(calls):
        host.zero_grad()
        expected = reference(*args)
        expected.backward()
        host.step()
        assert_close(executor(*args), expected.detach(), rtol=1e-4, atol=1e-5)
        assert_close(model.state_dict(), reference.state_dict(), rtol=1e-4, atol=1e-5)
    return model


def values(*numbers):
    return torch.tensor(numbers, dtype=torch.float32)


def on_device(function, options=None, **members):
    return poptorch.inferenceModel(Model(function, **members), options)


def train_both(
    make, batch, options=None, optimizer=lambda weights: torch.optim.Adam(weights, lr=0.01), steps=2, **tolerance
):
    """Trains a model on the device and its copy on the host, and compares the weights. Gives the executor.

    The model's loss must be a mean over axis 0, so that the host can take all the micro-batches at once.
    """
    model = make()
    reference = copy.deepcopy(model)
    executor, on_host = (
        poptorch.trainingModel(model, options, optimizer(model.parameters())),
        optimizer(reference.parameters()),
    )
    for _ in range(steps):
        executor(*batch)
        on_host.zero_grad()
        reference(*batch).backward()
        on_host.step()
    assert_close(model.state_dict(), reference.state_dict(), **({"rtol": 1e-3, "atol": 1e-4} | tolerance))
    return executor
