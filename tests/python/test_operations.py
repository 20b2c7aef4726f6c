"""Layers and functions against PyTorch on the host: outputs, and gradients of inputs and weights."""

import copy

import pytest
import torch
from operation_cases import CASES
from torch import nn
from torch.utils._pytree import tree_leaves

import ipusim.torch as poptorch


class Case(nn.Module):
    """Its float arguments are parameters, so that an update shows their gradients."""

    def __init__(self, function, arguments):
        super().__init__()
        self.function = function
        self.floats = nn.ParameterDict({str(i): x for i, x in enumerate(arguments) if x.is_floating_point()})
        self.count = len(arguments)

    def forward(self, others, with_loss):
        arguments = [self.floats[str(i)] * 1 if str(i) in self.floats else others[i] for i in range(self.count)]
        results = tree_leaves(self.function(*arguments))
        if with_loss:
            # Unequal weights, so that no gradient cancels.
            terms = [(y * torch.arange(y.numel()).cos().view(y.shape)).sum() for y in results if y.requires_grad]
            return results, poptorch.identity_loss(sum(terms), "none")
        return results, None


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    function, *arguments = CASES[name]()
    others = {i: x for i, x in enumerate(arguments) if not x.is_floating_point()}
    model = Case(function, arguments)
    reference = copy.deepcopy(model)
    expected, _ = reference(others, False)
    found, _ = poptorch.inferenceModel(copy.deepcopy(model))(others, False)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=2e-5, equal_nan=True)
    if not any(y.requires_grad for y in expected):
        return

    reference = copy.deepcopy(model)
    reference(others, True)[1].backward()
    torch.optim.SGD(reference.parameters(), lr=1).step()
    poptorch.trainingModel(model, optimizer=torch.optim.SGD(model.parameters(), lr=1))(others, True)
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), rtol=1e-3, atol=2e-4)


def test_there_are_enough_cases():
    assert len(CASES) >= 250
