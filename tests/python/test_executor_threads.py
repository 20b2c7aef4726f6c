"""Executors under threads, forks and device faults."""

import copy
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from functions import Model, loss, weight
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch


def together(*functions):
    with ThreadPoolExecutor(len(functions)) as pool:
        return [future.result() for future in [pool.submit(function) for function in functions]]


def counter(options=None, momentum=0):
    """Each step takes 1 from the weight."""
    model = Model(lambda m: loss(m.w), w=weight(0))
    return poptorch.trainingModel(model, options, torch.optim.SGD(model.parameters(), 1, momentum))


def test_two_threads_call_one_executor():
    executor = poptorch.inferenceModel(Model(lambda m, x: x * 2))

    def calls(first):
        return lambda: [executor(torch.tensor([first + i])).item() for i in range(500)]

    assert together(calls(0), calls(1000)) == [list(range(0, 1000, 2)), list(range(2000, 3000, 2))]


def test_threads_train_one_model_while_another_reads_it():
    executor = counter()

    def train():
        for _ in range(100):
            executor()

    *_, seen = together(train, train, lambda: [executor.model.w.item() for _ in range(300)])
    assert seen == sorted(seen, reverse=True) and executor.model.w == -200


def test_first_calls_at_once_leave_a_shared_module_usable_all_along():
    shared, x = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.BatchNorm1d(4)), torch.randn(3, 4)
    traced, used = threading.Event(), threading.Event()

    def function(m, x):
        traced.set()
        assert used.wait(60)
        return m.shared(x)

    def on_host():
        assert traced.wait(60)
        try:
            return shared(x), shared.training
        finally:
            used.set()

    dropping = poptorch.inferenceModel(Model(lambda m, x: m.shared[:2](x), shared=shared))
    shared.eval()
    first, second = (poptorch.inferenceModel(Model(function, shared=shared)) for _ in range(2))
    expected, before = shared(x), copy.deepcopy(shared.state_dict())
    *results, dropped = together(lambda: first(x), lambda: second(x), on_host, lambda: dropping(x))
    assert_close(results, [expected, expected, (expected, False)])
    assert 0 in dropped and {type(one) for one in shared.parameters()} == {nn.Parameter}
    assert_close(shared.state_dict(), before)


FORKING = """
import os, sys, torch, ipusim.torch as poptorch

class Model(torch.nn.Linear):
    def forward(self):
        return poptorch.identity_loss(self.bias, "sum")

def wrapped():
    model = Model(1, 1)
    model.bias.data.zero_()
    return poptorch.trainingModel(model, optimizer=torch.optim.SGD(model.parameters(), 1))

executor = wrapped()
for _ in range(5):
    executor()
if os.fork() == 0:
    for use in (executor, lambda: executor.model.bias.item()):
        try:
            use()
        except poptorch.InputError as error:
            print("fork" in str(error))
    executor.destroy()
    own = wrapped()
    own()
    print(own.bias.item())
    sys.exit(0)
assert os.wait()[1] == 0
print(executor.bias.item())
executor()
print(executor.bias.item())
"""


@pytest.mark.skipif(bool(torch.version.cuda), reason="this build of PyTorch computes no gradients after a fork")
def test_a_forked_child_leaves_its_parents_device_alone_and_can_have_its_own():
    output = subprocess.check_output([sys.executable, "-c", FORKING], text=True)
    assert output.split() == ["True", "True", "-1.0", "-5.0", "-6.0"]


@pytest.mark.parametrize(("looked_at", "lost"), [(False, "6 training steps were"), (True, "2 training steps were")])
def test_a_reset_says_how_many_steps_it_has_lost(looked_at, lost):
    faults = {"faults": "{kind: hung_tile, tile: 0, after: 3}"}
    executor = counter(poptorch.Options().useMachine("small", faults).deviceIterations(2))
    for call in range(3):
        executor()
        if looked_at and call == 1:
            assert executor.w == -4
    with pytest.raises(poptorch.RecoverableError, match=lost):
        executor()
    with pytest.warns(UserWarning, match=lost):
        executor()
    assert executor.w == (-6 if looked_at else -2)


def test_the_latency_of_a_pipeline_is_from_a_batchs_input_to_its_output():
    model, x = nn.Sequential(*(nn.Linear(200, 200) for _ in range(4))), torch.randn(32 * 8, 200)
    for layer in model:
        poptorch.BeginBlock(layer)
    executor = poptorch.inferenceModel(model, poptorch.Options().deviceIterations(32))
    executor(x)
    between_results = executor.cycleCount() / 1.325e9 / (32 + 3)
    assert 3 * between_results < executor.getLatency()[2] < 8 * between_results
