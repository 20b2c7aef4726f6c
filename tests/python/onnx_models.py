"""Small ONNX models, run with the command and with ONNX's reference evaluator."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ipusim import _core

OPSET = 24


class Refused(Exception):
    """The command ended with an error, whose text this has."""


def node(operator, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and a dash stands for one that is left out. An operator may follow its domain."""
    domain, _, name = operator.rpartition(".")
    inputs, outputs = ([word.strip("-") for word in names.split()] for names in (inputs, outputs))
    return helper.make_node(name, inputs, outputs, domain=domain or None, **attributes)


def model_of(nodes, inputs, constants, outputs="y"):
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in inputs.items()
    ]
    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    graph = helper.make_graph(nodes, "test", declared, results, weights)
    opsets = [helper.make_opsetid(domain, 1 if domain else OPSET) for domain in {"", *(n.domain for n in nodes)}]
    return onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=opsets))


def command(verb, model, folder, *options, before=None):
    onnx.save(model, folder / "model.onnx")
    words = [_core.program_folder() / "ipusim", verb, folder / "model.onnx", "--threads=1", *options]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300, preexec_fn=before)
    print(done.stderr, file=sys.stderr)
    assert done.returncode >= 0, "a signal ended it"
    if done.returncode != 0:
        raise Refused(done.stderr)


def on_device(nodes, inputs, constants=None, outputs="y", options=()):
    """Gives the one output, or a list of several."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for name, value in inputs.items():
            np.save(folder / f"{name}.npy", value)
        given = [f"--input={name}={folder}/{name}.npy" for name in inputs]
        model = model_of(nodes, inputs, constants or {}, outputs)
        command("run", model, folder, "--config=small", f"--outputs={folder}/out", *given, *options)
        results = [np.load(folder / f"out/output_{i}.npy") for i in range(len(outputs.split()))]
    return results if len(results) > 1 else results[0]


def folded(nodes, inputs, constants=None, outputs="y"):
    """The same, with the inputs as constants, so that the compiler works out what it can."""
    return on_device(nodes, {}, inputs | (constants or {}), outputs)


def on_host(nodes, inputs, constants=None):
    return ReferenceEvaluator(model_of(nodes, inputs, constants or {})).run(None, inputs)[0]


def compile_in_4_gb(nodes, inputs, constants, folder):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))

    command("compile", model_of(nodes, inputs, constants), folder, "--config=mk2", "-o", folder / "m.ipux", before=cap)
