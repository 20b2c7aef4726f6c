"""What training frameworks do on the host with the optimizers and the loader."""

import copy
import inspect

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils import data

import ipusim.torch as poptorch
from ipusim.torch import DataLoaderMode, SharingStrategy, optim


class Regression(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(5, 3)

    def forward(self, x, target):
        return nn.functional.mse_loss(self.layer(x), target)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {"momentum": 0.9, "dampening": 0.1, "max_grad_norm": 0.2, "loss_scaling": 64}),
        ("Adam", {"bias_correction": False, "weight_decay": 0.2, "amsgrad": True}),
        ("AdamW", {"bias_correction": False, "weight_decay": 0.2}),
        ("AdamW", {"max_grad_norm": 0.01, "eps": 0.01}),
        ("RMSprop", {"use_tf_variant": True, "eps": 0.1}),
        ("RMSprop", {"use_tf_variant": True, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
        ("LAMB", {"max_weight_norm": 0.5}),
        ("LAMB", {"bias_correction": False, "max_grad_norm": 0.1}),
    ],
)
def test_a_step_on_the_host_is_the_devices(name, settings):
    models = [Regression()]
    models.append(copy.deepcopy(models[0]))
    # The second group has PyTorch's own formula, where there is one.
    plain = {key: not settings[key] for key in ("bias_correction", "use_tf_variant") if key in settings}
    device, host = (
        getattr(optim, name)([{"params": [one.layer.weight]}, {"params": [one.layer.bias], **plain}], 0.05, **settings)
        for one in models
    )
    executor, hooked = poptorch.trainingModel(models[0], optimizer=device), []
    host.register_step_post_hook(lambda *_: hooked.append(1))
    for _ in range(4):
        batch = torch.randn(8, 5), torch.randn(8, 3)
        host.zero_grad()
        models[1](*batch).backward()
        gradient = models[1].layer.weight.grad.clone()
        host.step()
        assert_close(models[1].layer.weight.grad, gradient, rtol=0, atol=0)
        executor(*batch)
    assert len(hooked) == 4
    assert_close(models[0].state_dict(), models[1].state_dict(), rtol=1e-4, atol=1e-5)
    assert_close(device.state_dict()["state"], host.state_dict()["state"], rtol=1e-3, atol=1e-6)


class Counting(data.IterableDataset):
    def __iter__(self):
        return iter(range(14))

    def __len__(self):
        return 14


def arguments_of(*classes):
    return {name for one in classes for name in inspect.signature(one).parameters} - {"kwargs"}


@pytest.mark.filterwarnings("ignore:the last batch")
@pytest.mark.parametrize(
    "names", [arguments_of(poptorch.DataLoader), arguments_of(poptorch.DataLoader, data.DataLoader)], ids=["own", "all"]
)
@pytest.mark.parametrize(
    "arguments",
    [
        {"batch_size": 2},
        {"batch_size": 2, "shuffle": True, "drop_last": False},
        {"batch_size": 2, "sampler": range(13, -1, -1)},
        {"batch_size": 2, "dataset": Counting(), "drop_last": False},
        {"batch_sampler": data.BatchSampler(range(14), 2, False)},
        {"batch_size": 2, "shuffle": True, "processes": 2},
        {
            "batch_size": 2,
            "mode": DataLoaderMode.AsyncRebatched,
            "async_options": {"sharing_strategy": SharingStrategy.Fork},
        },
    ],
)
def test_a_loader_that_is_rebuilt_from_its_attributes_gives_the_same_batches(arguments, names):
    arguments = {"dataset": list(range(14)), **arguments}
    options = poptorch.Options().deviceIterations(2).randomSeed(1)
    options.Distributed.configureProcessId(0, arguments.pop("processes", 1))
    loaders = [poptorch.DataLoader(options, **arguments)]
    for _ in range(2):
        loaders.append(poptorch.DataLoader(**{name: getattr(loaders[-1], name) for name in names}))
    epochs = []
    for loader in loaders:
        torch.manual_seed(0)
        epochs.append([batch.tolist() for batch in loader])
        assert len(loader) == len(epochs[-1])
        loader.terminate()
    assert len(epochs[0][0]) == 4 and epochs[0] == epochs[1] == epochs[2]
