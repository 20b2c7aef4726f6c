"""Several programs over shared state, and the loops and outfeeds within them, against the host."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import ipusim.ir as pir
import ipusim.torch as poptorch
from ipusim.ir import ops


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        return self.layer(x) + self.total

    def add(self, x, times=1):
        torch._assert_async((x < 100).all())
        self.total += times * self.layer(x).sum(0)

    def take(self):
        torch._assert_async((self.total < 1000).all())
        total = self.total.clone()
        self.total.zero_()
        return total


def test_methods_share_one_copy_of_the_state_and_are_saved(tmp_path):
    model, x = Memory(), torch.randn(3, 4)
    host, run = copy.deepcopy(model), poptorch.inferenceModel(model)
    run.compileEntryPoints(add={"x": x, "times": 2}, take=())
    for one in (host, run):
        one.add(x, times=2)
        one.add(x + 1, 2)
    # These two join the executable later, and the state lasts.
    torch.testing.assert_close(run(x), host(x))
    torch.testing.assert_close(run.entryPoint("layer")(x), host.layer(x))
    executable = run._ready().device.executable
    assert set(executable.programs) == {"add", "take", "main", "layer"}
    assert executable.variables.count("layer.weight") == 1

    run.save(tmp_path / "saved")
    loaded = poptorch.load(tmp_path / "saved")
    expected = host.take()
    for one in (run, loaded):
        torch.testing.assert_close(one.take(), expected)
        torch.testing.assert_close(one(x), host(x))
    assert not model.total.any()
    with pytest.raises(poptorch.InputError, match="compiled for"):
        run.add(x[:2], times=2)
    with pytest.raises(poptorch.InputError, match="no method or submodule 'nothing'"):
        run.entryPoint("nothing")


def test_a_training_model_predicts_with_the_weights_on_its_device():
    class Fit(nn.Linear):
        def forward(self, x, y):
            return nn.functional.mse_loss(self.predict(x), y)

        def predict(self, x):
            return super().forward(x)

    model, x, y = Fit(4, 2), torch.randn(6, 4), torch.randn(6, 2)
    host, options = copy.deepcopy(model), poptorch.Options()
    options.Training.gradientAccumulation(2)
    trainer = poptorch.trainingModel(model, options, torch.optim.Adam(model.parameters(), 0.1))
    optimizer = torch.optim.Adam(host.parameters(), 0.1)
    for _ in range(3):
        trainer(x, y)
        optimizer.zero_grad()
        host(x, y).backward()
        optimizer.step()
        torch.testing.assert_close(trainer.entryPoint("predict")(x[:3]), host.predict(x[:3]))


class Collatz(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("visits", torch.zeros(8))

    def forward(self, start):
        before = self.visits.clone()
        self.visits *= 2

        def step(n):
            self.visits.index_add_(0, (n % 8).reshape(1), torch.ones(1))
            poptorch.outfeed(n, "path")
            return torch.where(n % 2 == 0, n // 2, 3 * n + 1)

        return poptorch.while_loop(lambda n: n > 1, step, [start])[0], before, self.visits.clone()


def test_a_while_loop_changes_a_buffer_and_sends_values_as_it_goes():
    host, run, heard = Collatz(), poptorch.inferenceModel(Collatz()), []
    run.setOutfeedCallback("path", lambda n: heard.append(n.item()))
    for start, path in ((3, [3, 10, 5, 16, 8, 4, 2]), (1, []), (4, [4, 2])):
        heard.clear()
        torch.testing.assert_close(run(torch.tensor(start)), host(torch.tensor(start)))
        assert run.getOutfeed("path").tolist() == heard == path
    run.setOutfeedCallback("path", lambda n: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        run(torch.tensor(3))
    run.setOutfeedCallback("path", None)
    run(torch.tensor(4))
    assert run.getOutfeed("path").tolist() == [4, 2]


def test_the_programs_of_an_ir_share_its_variables():
    ir = pir.Ir()
    with ir.main_graph:
        total, two = pir.variable(np.ones(4, np.float32)), pir.constant(np.float32(2))
        source, result = pir.h2d_stream((4,), pir.float32), pir.d2h_stream((2,), pir.float32)
        loaded, half = ops.host_load(source), ops.slice_(total, 0, 2)
        total += loaded
    with ir.program("double"):
        half *= two
    with ir.program("read"):
        ops.host_store(result, total[1:3])
        with pytest.raises(poptorch.InputError, match="program"):
            total + loaded
    with ir.main_graph, pytest.raises(poptorch.InputError, match="'main' is complete"):
        total += 1
    with pytest.raises(poptorch.InputError, match="already"), ir.program("main"):
        pass
    with pir.Session(ir) as session:
        assert session.run(program="read")[result].tolist() == [1, 1]
        assert session.run({source: np.arange(4, dtype=np.float32)}) == {}
        session.run(program="double")
        session.run(program="double")
        assert session.run(program="read")[result].tolist() == [8, 3]
        with pytest.raises(poptorch.InputError, match="does not read"):
            session.run({source: np.ones(4, np.float32)}, program="read")
        with pytest.raises(poptorch.InputError, match="no program 'other'"):
            session.run(program="other")
