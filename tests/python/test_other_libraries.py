"""`torch.compile`, with Hugging Face's models, and PyTorch Geometric."""

import copy
import subprocess
import sys

import pytest
import torch
import transformers
from functions import Model
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch

CLOSE = {"rtol": 1e-4, "atol": 1e-5}


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()


def test_the_backend_needs_no_import():
    script = "import torch; assert torch.compile(lambda x: x * 2, backend='ipusim')(torch.ones(2)).tolist() == [2, 2]"
    subprocess.run([sys.executable, "-c", script], check=True)


SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
MODELS = {
    "bert": lambda: transformers.BertModel(transformers.BertConfig(vocab_size=50, **SIZES)),
    "resnet": lambda: transformers.ResNetModel(
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_hugging_face_model_runs_with_a_graph_break(name):
    model = MODELS[name]().eval()
    x = torch.randint(50, (2, 7)) if name == "bert" else torch.randn(1, 3, 32, 32)
    with torch.no_grad():
        expected, counts = model(x).last_hidden_state, []
        for _ in range(2):
            with poptorch.CompiledRuns() as runs:
                assert_close(torch.compile(model, backend="ipusim")(x).last_hidden_state, expected, **CLOSE)
            assert runs.cycleCount() > 10_000 and runs.runs[0].counters["bytes_in"] == x.nbytes
            counts.append(len(runs.runs))
            model.encoder.register_forward_pre_hook(lambda *_: torch._dynamo.graph_break())
            torch.compiler.reset()
    assert counts[0] == 1 < counts[1]


def test_both_passes_run_on_the_device_and_follow_the_hosts_optimizer():
    model = nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.GELU(), nn.Flatten(), nn.Linear(16, 300))
    twin, x = copy.deepcopy(model), torch.randn(5, 2, 6)
    compiled, optimizers = (
        torch.compile(model, backend="ipusim"),
        [torch.optim.SGD(one.parameters(), 0.1) for one in (model, twin)],
    )
    with poptorch.CompiledRuns() as runs:
        for _ in range(3):
            for run, optimizer in zip((compiled, twin), optimizers, strict=True):
                optimizer.zero_grad()
                run(x).square().mean().backward()
                optimizer.step()
    assert [run.kind for run in runs.runs] == ["forward", "backward"] * 3
    assert runs.runs[0].counters["bytes_out"] < model[4].weight.nbytes
    assert_close(model.state_dict(), twin.state_dict(), **CLOSE)


def test_shapes_views_and_writes_are_as_on_the_host():
    def function(x, times):
        x.add_(1)
        turned = (x * times).T
        row = turned[1]
        torch._dynamo.graph_break()
        turned.mul_(2)
        return turned.exp().T.view(-1), x[len(x) // 2 :], row + 1

    compiled = torch.compile(function, backend="ipusim")
    for rows, times in ((2, 1), (3, 2), (5, -3)):
        x = torch.rand(rows, 3)
        other = x.clone()
        found, expected = compiled(x, times), function(other, times)
        found[1].zero_(), expected[1].zero_()
        assert_close((found, x), (expected, other))


def test_one_graph_serves_modules_with_other_weights():
    layers, x = [nn.Linear(3, 3) for _ in range(2)], torch.randn(2, 3)
    options = {"options": poptorch.Options().useMachine("small", {"chip.tiles": 4})}
    compiled = torch.compile(lambda layer, x: layer(x), backend="ipusim", options=options)
    for layer in layers * 2:
        assert_close(compiled(layer, x), layer(x))


def test_draws_follow_pytorchs_seed():
    compiled, x = torch.compile(nn.Dropout(), backend="ipusim"), torch.ones(64)
    first, second = compiled(x), compiled(x)
    torch.manual_seed(0)
    assert compiled(x).equal(first) and not first.equal(second)


def test_what_the_device_lacks_is_an_error_at_the_users_line():
    with pytest.raises(poptorch.InputError, match=r"test_other_libraries.py:\d+: aten._fft"):
        torch.compile(lambda x: torch.fft.rfft(x).abs(), backend="ipusim")(torch.ones(4))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_graph_convolutional_network_trains_on_batches_of_one_size():
    from torch_geometric.data import Batch, Data
    from torch_geometric.nn import GCNConv, global_mean_pool
    from torch_geometric.transforms import AddSelfLoops, Pad

    def graph():
        nodes = int(torch.randint(4, 9, ()))
        made = Data(torch.randn(nodes, 5), torch.randint(nodes, (2, 2 * nodes)), y=torch.randint(3, (1,)))
        return Pad(10, 32)(AddSelfLoops()(made))

    def function(m, batch):
        x = m.second(m.first(batch.x, batch.edge_index).relu(), batch.edge_index)
        return nn.functional.cross_entropy(global_mean_pool(x, batch.batch, batch.num_graphs), batch.y)

    model = Model(function, first=GCNConv(5, 16, add_self_loops=False), second=GCNConv(16, 3, add_self_loops=False))
    twin = copy.deepcopy(model)
    executor = poptorch.trainingModel(model, optimizer=torch.optim.Adam(model.parameters(), 0.01))
    optimizer = torch.optim.Adam(twin.parameters(), 0.01)
    for _ in range(4):
        batch = Batch.from_data_list([graph() for _ in range(4)])
        optimizer.zero_grad()
        (expected := twin(batch)).backward()
        optimizer.step()
        assert_close(executor(batch), expected.detach(), **CLOSE)
    assert_close(model.state_dict(), twin.state_dict(), **CLOSE)
