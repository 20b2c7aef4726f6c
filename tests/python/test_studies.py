"""Energy, profiles and sweeps from Python."""

import html
import json
from pathlib import Path

import onnx
import pytest
import torch
from torch import nn

import ipusim
import ipusim.torch as poptorch
from ipusim.onnx import InferenceSession

SWEEPS = Path(__file__).parents[2] / "examples/sweeps"


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.gpt2 = nn.ModuleList(
            nn.Sequential(nn.Linear(16, 16 * n), nn.Tanh(), nn.Linear(16 * n, 16)) for n in (1, 2)
        )
        self.add_module("=<b>", nn.Linear(16, 4))

    def forward(self, x):
        for block in self.gpt2:
            x = block(x)
        return poptorch.identity_loss(getattr(self, "=<b>")(x), "sum")


def test_a_training_steps_products_are_under_their_own_modules(tmp_path):
    trainer = poptorch.trainingModel(Stack(), poptorch.Options().enableProfiling(tmp_path))
    trainer(torch.randn(8, 16))
    profile, costs = trainer.getProfile(), trainer.getCosts()
    macs = {}
    for op in json.loads((tmp_path / "profile.json").read_text())["ops"]:
        if "macs_f32" in op["activity"]:
            macs[op["module"]] = macs.get(op["module"], 0) + op["activity"]["macs_f32"]
    # A layer has a product forwards and two backwards, but the first one's input needs no gradient.
    one = 8 * 16 * 16
    assert macs == {
        "gpt2.0.0": 2 * one,
        "gpt2.0.2": 3 * one,
        "gpt2.1.0": 6 * one,
        "gpt2.1.2": 6 * one,
        "=<b>": 3 * one / 4,
    }
    assert sum(macs.values()) == trainer.getPerfCounters()["macs_f32"]

    layers = profile.frame()
    assert set(layers.index) == {"(top level)", "gpt2.0", "gpt2.1", "=<b>"}
    assert layers["cycles"].sum() == trainer.cycleCount()
    assert layers["energy"].sum() == pytest.approx(costs.energy["total"])
    assert {"addmm", "tanh_backward", "update"} <= set(profile.frame("operator").index)
    profile.to_csv(tmp_path / "layers.csv")
    assert "\n'=<b>," in (tmp_path / "layers.csv").read_text()
    shown = profile._repr_html_()
    assert shown.startswith('<iframe sandbox="allow-scripts"') and shown.count("<") == 2
    assert profile.report().html in html.unescape(shown)


def test_the_scopes_of_pytorchs_onnx_exporter_are_modules(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> m (float[4, 4] x) => (float[4, 4] y) {y = MatMul(x, x)}'
    )
    model.graph.node[0].name = "node_linear"
    model.graph.node[0].metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'h.3', 'h.3.up', 'linear']")
    session = InferenceSession(model.SerializeToString(), profile=tmp_path)
    session.run(None, {"x": torch.eye(4).numpy()})
    for by, name in [("op", "h.3.up/node_linear"), ("layer", "h.3"), ("role", "h.*.up"), ("operator", "MatMul")]:
        assert session.profile.frame(by).loc[name, "flops"] == 128


def test_a_chip_above_its_limit_is_warned_of():
    model = poptorch.inferenceModel(nn.ReLU(), poptorch.Options().useMachine("small", {"power.limit": "2 W"}))
    with pytest.warns(UserWarning, match="power.limit is 2 W"):
        model(torch.ones(4))
    assert model.getCosts().chip_watts > 2


def test_a_sweep_of_training_gives_what_a_call_gives(tmp_path, monkeypatch):
    function = f"{SWEEPS}/workloads.py:train_encoder"
    parameters = {"batch": 8, "precision": ["f16", "f64"], "replicas": 2}
    results = ipusim.sweep({"pytorch": function, "config": "small", "parameters": parameters}, tmp_path, progress=False)
    ran, failed = results.rows()
    monkeypatch.syspath_prepend(SWEEPS)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    from workloads import train_encoder

    trainer = train_encoder(poptorch.Options().replicationFactor(2), 8, "f16")
    assert (ran["cycles"], ran["energy"]) == (trainer.cycleCount(), trainer.getCosts().energy["total"])
    assert (ran["chips_used"], ran["energy_per_item"]) == (2, ran["energy"] / 8)
    assert (
        failed["status"] == "failed" and "workloads.py:" in failed["reason"] and "KeyError: 'f64'" in failed["reason"]
    )
    assert list(results.front()["precision"]) == ["f16"]
    assert results._repr_html_().count("<") == 2


def test_a_function_without_a_file_of_its_own_streams_batches(tmp_path):
    width = 32

    def stream(options, batch, batches):
        print("This must not reach the sweep's JSON.")
        model = poptorch.inferenceModel(nn.Sequential(*(nn.Linear(width, width) for _ in "ab")), options)
        model(torch.ones(batches * batch, width))
        return model

    description = {
        "pytorch": stream,
        "config": "small",
        "parameters": {"batch": 4, "batches": 8, "stages": 2},
        "machine": {"link.max_retries": range(1, 3)},
        "reuse_executables": True,
    }
    with pytest.warns(UserWarning, match="'link.max_retries' changes nothing"):
        row = ipusim.sweep(description, tmp_path, timing_only=True, progress=False).rows()[1]
    model = stream(poptorch.Options().splitIntoStages(2).deviceIterations(8), 4, 8)
    assert row["items_per_second"] == 4 * model.getThroughput() > 32 / row["seconds"]


def test_a_search_keeps_to_its_limit_improves_and_repeats(tmp_path):
    description = {
        "bench": "flops",
        "config": "small",
        "machine": {"chip.tiles": range(1, 41), "matrix.macs_f32": range(1, 41), "tile.memory": "32 KiB"},
        "limits": {"area": "137 mm2"},
        "objectives": "flops_per_second",
        "search": {"points": 36, "at_once": 12},
    }
    frame = ipusim.sweep(description, tmp_path, progress=False).frame()
    assert len(frame[["chip.tiles", "matrix.macs_f32"]].drop_duplicates()) == 36
    assert (frame["status"] == "ok").all() and frame["area_mm2"].max() <= 137
    drawn, guided = frame["flops_per_second"][:12], frame["flops_per_second"][12:]
    assert guided.max() > drawn.max() and guided.median() > 1.25 * drawn.median()
    tiles, macs = frame["chip.tiles"], frame["matrix.macs_f32"]
    best = drawn.idxmax()
    assert abs(tiles[12] - tiles[best]) + abs(macs[12] - macs[best]) <= 2
    description["search"]["points"] = 13
    shorter = ipusim.sweep(description, tmp_path, jobs=1, progress=False).frame()
    assert shorter["cycles"].equals(frame["cycles"][:13])


def test_mistakes_are_named(tmp_path, monkeypatch):
    with pytest.raises(ipusim.InputError, match="there is no profile"):
        ipusim.Profile(tmp_path)
    with pytest.raises(ipusim.InputError, match="unknown key 'modle'"):
        ipusim.sweep({"modle": "x"}, tmp_path)
    with pytest.raises(ipusim.InputError, match="made with def"):
        ipusim.sweep({"pytorch": lambda options: None}, tmp_path)
    monkeypatch.setenv("IPUSIM_PYTHON", "false")
    with pytest.raises(ipusim.InputError, match="a search needs the Python packages"):
        ipusim.sweep({"bench": "flops", "machine": {"chip.tiles": [1, 2]}, "search": {"points": 1}}, tmp_path)
