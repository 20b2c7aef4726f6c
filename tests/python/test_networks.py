"""Generated networks, and streaming batches through them."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
import torch
import transformers
from generated_networks import Parameters, generate, ipusim
from onnx.reference import ReferenceEvaluator
from onnx_models import model_of, node

import ipusim.torch as poptorch
from ipusim import InputError

library: Any = transformers
ENCODER: Parameters = {"layers": 2, "width": 32, "heads": 4, "hidden": 48}
SMALL: dict[str, Parameters] = {
    "resnet50": {"depths": "1,2", "width": 4, "image": 20, "classes": 7},
    "bert-base": ENCODER | {"sequence": 9, "vocabulary": 50},
    "vit-b16": ENCODER | {"image": 12, "patch": 4, "classes": 7},
}


def inputs_for(path: Path) -> dict[str, Any]:
    random = np.random.default_rng(0)
    inputs = {}
    for value in onnx.load(path).graph.input:
        shape = [extent.dim_value for extent in value.type.tensor_type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        values = random.normal(size=shape) if dtype.kind == "f" else random.integers(0, 2, shape)
        inputs[value.name] = (random.integers(0, 50, shape) if value.name == "input_ids" else values).astype(dtype)
    return inputs


def run(path: Path, inputs: dict[str, Any], *options: str) -> Any:
    """The command's JSON, with the outputs as `values`."""
    folder = path.parent
    for name, value in inputs.items():
        np.save(folder / f"{name}.npy", value)
    result = ipusim("run", path, *(f"--input={x}={folder / x}.npy" for x in inputs), f"--outputs={folder}", *options)
    assert "error" not in result, result
    return result | {"values": [np.load(folder / f"output_{i}.npy") for i in range(len(result["outputs"]))]}


def hugging_face_twin(kind: str) -> Any:
    shape = {"num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 4, "intermediate_size": 48}
    if kind == "bert-base":
        return library.BertForQuestionAnswering(library.BertConfig(vocab_size=50, **shape))
    if kind == "vit-b16":
        return library.ViTForImageClassification(library.ViTConfig(image_size=12, patch_size=4, num_labels=7, **shape))
    config = library.ResNetConfig(embedding_size=4, hidden_sizes=[16, 32], depths=[1, 2], num_labels=7)
    return library.ResNetForImageClassification(config)


@pytest.mark.parametrize("kind", SMALL)
def test_a_network_has_the_weights_of_hugging_faces(kind: str, tmp_path: Path) -> None:
    model = onnx.load(generate(kind, SMALL[kind], tmp_path / "m.onnx"))
    onnx.checker.check_model(model, full_check=True)
    found = [sorted(weight.dims) for weight in model.graph.initializer if weight.dims and weight.raw_data]
    # A batch norm's scale is folded into its convolution, and its shift becomes that one's bias.
    twin = hugging_face_twin(kind).named_parameters()
    assert sorted(found) == sorted(sorted(x.shape) for name, x in twin if not name.endswith("normalization.weight"))


@pytest.mark.parametrize("kind", SMALL)
def test_a_network_gives_the_reference_results_in_each_precision(kind: str, tmp_path: Path) -> None:
    images: Parameters = {} if kind == "bert-base" else {"images": "f16"}
    path = generate(kind, SMALL[kind] | images | {"batch": 4}, tmp_path / "m.onnx")
    inputs = inputs_for(path)
    expected: Any = ReferenceEvaluator(str(path)).run(None, inputs)
    assert all(0.05 < value.std() < 5 for value in expected)
    half = ["--precision=f16", "--partials=f16"]
    streamed = ["--batches=4", "--io-tiles=2"]
    for options, tolerance in ([], 1e-4), (half[:1], 2e-2), ([*half, *streamed, "--replicas=2"], 3e-2):
        for found, wanted in zip(run(path, inputs, *options)["values"], expected, strict=True):
            assert found.dtype == np.float32
            np.testing.assert_allclose(found, wanted, atol=tolerance, err_msg=str(options))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("resnet50 --heads=2", "resnet50 has no parameter 'heads'"),
        ("resnet50 --depths=1,,2", "depths must be up to 8 whole numbers"),
        ("bert-base --width=30 --vocabulary=9", "does not divide between 12 heads"),
        ("bert-large --vocabulary=16000000", "more than the limit of 2000 MiB"),
        ("vit-b16 --image=8", "a patch of 16 is larger than the image of 8"),
    ],
)
def test_parameters_that_make_no_network_are_refused(words: str, message: str, tmp_path: Path) -> None:
    assert message in ipusim("generate", *words.split(), "-o", tmp_path / "m.onnx")["error"]


def chain(folder: Path, rows: int = 256) -> Path:
    """Four dense layers, whose input has 256 bytes for each row."""
    random = np.random.default_rng(0)
    weights = {f"w{i}": random.normal(size=(64, 64)).astype(np.float32) / 8 for i in range(4)}
    nodes = [node("MatMul", f"x{i} w{i}", f"x{i + 1}") for i in range(4)] + [node("ReduceMax", "x4")]
    onnx.save(model_of(nodes, {"x0": np.zeros((rows, 64), np.float32)}, weights), folder / "chain.onnx")
    return folder / "chain.onnx"


def period_of(result: Any) -> float:
    return float(1 / result["batches_per_second"])


@pytest.mark.parametrize("link", ["100MB/s", "100GB/s"])
@pytest.mark.parametrize(
    ("options", "enough"),
    [("", 2), ("--io-tiles=4", 3), ("--pipeline=3", 4), ("--replicas=2", 3), ("--pipeline=2 --io-tiles=4", 4)],
)
def test_the_rate_is_what_further_batches_add_to_a_run(options: str, enough: int, link: str, tmp_path: Path) -> None:
    path = chain(tmp_path)
    inputs, words = inputs_for(path), [*options.split(), f"--set=host.rate_in={link}"]
    few, many, more = (run(path, inputs, *words, f"--batches={count}") for count in (enough, 12, 20))
    added = (more["simulated_seconds"] - many["simulated_seconds"]) / 8
    assert few["steady_state"]
    assert period_of(few) == pytest.approx(added, rel=0.03)
    assert period_of(more) == pytest.approx(added, rel=0.03)
    assert added / 2 < few["latency_seconds"] <= few["simulated_seconds"]
    np.testing.assert_allclose(more["values"][0], run(path, inputs, *words)["values"][0], rtol=1e-5)


@pytest.mark.parametrize("io_tiles", [0, 4])
def test_transfers_overlap_compute(io_tiles: int, tmp_path: Path) -> None:
    words = ["run", chain(tmp_path), "--random-inputs", "--batches=3", f"--io-tiles={io_tiles}"]
    computing = period_of(ipusim(*words, "--set=host.rate_in=1000GB/s"))
    for share in 0.8, 1.5:
        rate = 256 * 256 / (share * computing)
        period = period_of(ipusim(*words, f"--set=host.rate_in={rate / 1e6:.0f}MB/s"))
        assert period == pytest.approx(max(share, 1) * computing, rel=0.02)


def test_a_pipeline_is_quicker_once_it_is_full_and_says_when_it_is_not(tmp_path: Path) -> None:
    words = ["run", chain(tmp_path, 1024), "--random-inputs", "--set=host.rate_in=100GB/s"]
    one, two = (period_of(ipusim(*words, "--batches=4", f"--pipeline={chips}")) for chips in (1, 2))
    assert two < 0.8 * one
    for options in ["--batches=1"], ["--batches=2", "--pipeline=4"]:
        result = ipusim(*words, *options)
        assert not result["steady_state"]
        assert "too few to reach the steady state" in result["stderr"]


@pytest.mark.parametrize(("kibibytes", "bypasses"), [(294, False), (400, True)])
def test_an_input_that_the_io_tiles_cannot_hold_bypasses_them(kibibytes: int, bypasses: bool, tmp_path: Path) -> None:
    path = chain(tmp_path, 4 * kibibytes)
    inputs = inputs_for(path)
    result = run(path, inputs, "--batches=3", "--io-tiles=1")
    assert ("'x0' needs" in result["stderr"]) == bypasses
    expected: Any = ReferenceEvaluator(str(path)).run(None, inputs)
    np.testing.assert_allclose(result["values"][0], expected[0], rtol=1e-5)


def test_a_program_keeps_its_batches_and_the_cache_tells_the_options_apart(tmp_path: Path) -> None:
    path, program = chain(tmp_path), tmp_path / "chain.ipux"
    options = ["--precision=f16", "--partials=f16", "--io-tiles=2", "--batches=3"]
    for count in range(len(options) + 1):
        assert "cache miss" in ipusim("compile", path, *options[:count], f"--cache={tmp_path}", "-o", program)["stderr"]
    direct = ipusim("run", path, "--random-inputs", *options, f"--cache={tmp_path}")
    assert "cache hit" in direct["stderr"]
    assert period_of(ipusim("run", program, "--random-inputs")) == period_of(direct)
    assert "was compiled with --batches 3" in ipusim("run", program, "--batches=4")["error"]
    assert "apply to compiling" in ipusim("run", program, "--precision=f16")["error"]


def test_a_sweep_reports_the_streamed_rate(tmp_path: Path) -> None:
    parameters = "{layers: 1, width: 32, sequence: 8, batch: 2, batches: 3, partials: f16, precision: [f32, f16]}"
    (tmp_path / "sweep.yaml").write_text(f"generator: transformer\nconfig: small\nparameters: {parameters}\n")
    assert "error" not in ipusim("sweep", tmp_path / "sweep.yaml", "--output", tmp_path / "out")
    single, half = csv.DictReader((tmp_path / "out/results.csv").read_text().splitlines())
    assert float(half["items_per_second"]) == pytest.approx(2 * float(half["batches_per_second"]))
    assert int(half["exchange_bytes"]) < int(single["exchange_bytes"])


def test_validate_reports_a_network_that_does_not_fit() -> None:
    result = ipusim("validate", "--networks", "--only=resnet50-4", "--set=chip.tiles=65")
    (point,) = result["points"]
    assert (point["id"], point["measured"], result["error"]) == ("resnet50-4", 7062, "1 of the 1 networks failed")
    assert "KiB" in point["failure"] or "MiB" in point["failure"]


@pytest.mark.parametrize("io_tiles", [0, 2])
def test_pytorchs_throughput_is_what_further_iterations_add_to_a_call(io_tiles: int) -> None:
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU()).eval()

    def called(iterations: int) -> poptorch.PoplarExecutor:
        options = poptorch.Options().deviceIterations(iterations)
        options.TensorLocations.numIOTiles(io_tiles)
        executor, x = poptorch.inferenceModel(model, options), torch.randn(32 * iterations, 64)
        torch.testing.assert_close(executor(x), model(x))
        return executor

    many, more = called(12), called(20)
    added = (more.cycleCount() - many.cycleCount()) / 8 / 1.325e9
    assert 1 / more.getThroughput() == pytest.approx(added, rel=0.03)
    with pytest.raises(InputError, match="too few micro-batches"):
        called(1).getThroughput()
