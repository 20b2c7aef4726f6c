"""ipusim.onnx.InferenceSession, against onnxruntime's."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ipusim
from ipusim import _core
from ipusim.onnx import InferenceSession

DIGITS = Path(__file__).parents[2] / "examples/digits/digits.onnx"
IMAGES = np.load(DIGITS.with_name("images.npy"))

TWO_OUTPUTS = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 17]>
model (float[n, 4] x, int64[2] shape, float[4] bias) => (float[?, ?] y, int64[n] best)
<float[4] bias = {1, 2, 3, 4}> {
    sum = Add(x, bias)
    y = Reshape(sum, shape)
    best = ArgMax<axis = 1, keepdims = 0>(sum)
}""").SerializeToString()


def test_it_describes_and_runs_a_model_as_onnxruntime_does():
    ours, theirs = (
        InferenceSession(TWO_OUTPUTS, providers=["CPUExecutionProvider"]),
        onnxruntime.InferenceSession(TWO_OUTPUTS),
    )
    for method in ("get_inputs", "get_overridable_initializers", "get_outputs"):
        described = [[(one.name, one.type, one.shape) for one in getattr(each, method)()] for each in (ours, theirs)]
        assert described[0] == described[1]
    x = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32) * 4
    # Each of these differs from the one before in something that decides the program.
    feeds = [
        {"x": x, "shape": np.array([3, 8])},
        {"shape": np.array([8, 3]), "x": x[::-1]},
        {"x": x[:2].tolist(), "shape": [1, 8]},
        {"x": x, "shape": np.array([3, 8]), "bias": x[0]},
        {"x": -x, "shape": np.array([3, 8])},
    ]
    for feed in feeds:
        for names in (None, ["best", "y"]):
            for found, wanted in zip(ours.run(names, feed), theirs.run(names, feed), strict=True):
                np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"precision": "fp8"}, {"replicas": 2, "pipeline": 2, "batches": 6}, {"weights": "remote", "io_tiles": 2}],
    ids=str,
)
def test_it_gives_what_the_command_gives(options, tmp_path):
    np.save(tmp_path / "x.npy", IMAGES[:4])
    words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [_core.program_folder() / "ipusim", "run", DIGITS, f"--input=images={tmp_path}/x.npy", "--json", *words]
    run = json.loads(subprocess.run([*command, "--outputs", tmp_path], check=True, stdout=subprocess.PIPE).stdout)
    session = InferenceSession(DIGITS, profile=tmp_path / "profile", **options)
    np.testing.assert_array_equal(session.run(None, {"images": IMAGES[:4]})[0], np.load(tmp_path / "output_0.npy"))
    assert session.counters["total"] == run["cycles"]["total"]
    assert session.costs.energy == run["energy"] and session.costs.area_mm2 == run["area_mm2"]
    assert session.batch_costs.watts == run.get("per_batch", run)["watts"]
    assert session.batches_per_second == pytest.approx(run.get("batches_per_second", 1 / run["simulated_seconds"]))
    assert session.profile.frame()["energy"].sum() == pytest.approx(run["energy"]["total"])


def test_threads_share_it_and_timing_only_gives_no_values():
    session = InferenceSession(DIGITS)
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(lambda n: session.run(None, {"images": IMAGES[:n]})[0], [1, 2, 3, 1, 2, 3]))
    for part in parts:
        np.testing.assert_allclose(part, np.load(DIGITS.with_name("scores.npy"))[: len(part)], atol=1e-3)
    session.run(None, {"images": IMAGES[:2]})
    hollow = InferenceSession(DIGITS, timing_only=True, settings={"power.limit": "1 W"})
    with pytest.warns(UserWarning, match="power.limit is 1 W"):
        assert hollow.run(None, {"images": IMAGES[:2]}) == [None]
    assert hollow.counters == session.counters


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: InferenceSession("none.onnx"), "none.onnx"),
        (lambda: InferenceSession(b"text"), "the model"),
        (lambda: InferenceSession(DIGITS, precision="half"), "one of f32, f16"),
        (lambda: InferenceSession(DIGITS, replicas=0), "replicas must be a whole number"),
        (lambda: InferenceSession(DIGITS, config="mk3"), "no machine or file"),
        (lambda: InferenceSession(DIGITS).costs, "has not run yet"),
        (lambda: InferenceSession(DIGITS).run(None, {}), "'images' is missing"),
        (lambda: InferenceSession(DIGITS).run(None, {"x": IMAGES}), "no input 'x'; it has images"),
        (lambda: InferenceSession(DIGITS).run(["y"], {"images": IMAGES}), "no output 'y'"),
        (lambda: InferenceSession(DIGITS).run(None, {"images": IMAGES[0]}), "but must have"),
        (lambda: InferenceSession(DIGITS).run(None, {"images": IMAGES[:1].astype(np.int32)}), "int32"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ipusim.InputError, match=message):
        mistake()
