"""Jobs under mpirun give what one process gives."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import ipusim.ir as pir
from ipusim import _core
from ipusim.ir import ops

HERE = Path(__file__).parent
DIGITS = HERE.parents[1] / "examples/digits"
IPUSIM = _core.program_folder() / "ipusim"
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "btl", "self,vader", "-n"]


def command(ranks, *words):
    return list(map(str, [*MPIRUN, ranks, *words] if ranks > 1 else words))


def launch(ranks, *words):
    done = subprocess.run(command(ranks, *words), capture_output=True, text=True, timeout=300)
    print(done.stdout, done.stderr)
    return done


def json_of(ranks, *words):
    done = launch(ranks, IPUSIM, *words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def same_on_all(folder, *words, ranks=(2, 3, 4)):
    """Gives the first output."""
    results = []
    for count in (1, *ranks):
        result = json_of(count, "run", *words, "--outputs", folder / str(count), "--profile", folder / str(count))
        assert (result.pop("between_ranks", {"bytes": 0})["bytes"] > 0) == (count > 1)
        del result["wall_seconds"]
        files = {path.name: path.read_bytes() for path in (folder / str(count)).iterdir() if path.name != "trace.json"}
        results.append((result, files))
    assert all(result == results[0] for result in results)
    return np.load(folder / "1/output_0.npy")


def saved(ir, path, config="small", **options):
    with pir.Session(ir, config, **options) as session:
        session.executable.save(path)
    return path


def test_an_all_reduce_with_uneven_work_and_shared_gateways(tmp_path):
    """Each replica's data says how often it goes to streaming memory first, so they reach the gateways out of order."""
    ir = pir.Ir(replication=6)
    with ir.main_graph:
        x = ops.host_load(pir.h2d_stream((1, 3000), pir.float32, "x"))
        rows = pir.RemoteBufferHandle(x.shape, x.dtype)

        def through_memory(t):
            ops.remote_store(t + 1, 0, rows)
            return ops.remote_load(t, 0, rows)

        passes = ops.cast(ops.reshape(x[:, :1], ()), pir.int32)
        (y,) = ops.repeat(ir.create_graph(through_memory, x), passes, x)
        y = ops.replicated_all_reduce(y, group=pir.CommGroup(pir.CommGroupType.Consecutive, 2))
        (y,) = ops.repeat(ir.create_graph(through_memory, y), passes, y)
        ops.host_store(pir.d2h_stream(y.shape, y.dtype), ops.replicated_all_reduce(y))
    counts = np.array([3, 0, 7, 1, 2, 5], np.float32)
    np.save(tmp_path / "x.npy", np.repeat(counts[:, None], 3000, 1))
    program = saved(ir, tmp_path / "program.ipux")
    output = same_on_all(tmp_path, program, "--config=small", f"--input=x={tmp_path}/x.npy", "--iterations=2")
    assert output.shape == (6, 3000) and (output == 5 * counts.sum()).all()


@pytest.mark.parametrize("options", ["--replicas=4", "--pipeline=3", "--replicas=2 --pipeline=2", "--weights=remote"])
def test_a_model(options, tmp_path):
    model = [DIGITS / "digits.onnx", f"--input=images={DIGITS}/images.npy", "--config=small", *options.split()]
    np.testing.assert_allclose(same_on_all(tmp_path, *model, ranks=(2, 4)), np.load(DIGITS / "scores.npy"), atol=1e-3)


def test_an_all_reduce_through_the_gateways_of_pod64():
    bench = ["bench", "all-reduce", "--config=pod64", "--set=chip.tiles=16", "--replicas=64", "--bytes=65536"]
    alone = json_of(1, *bench)
    assert alone == json_of(4, *bench)
    assert alone["cycles"] < json_of(1, *bench, "--set=link.gateway_rate=1GB/s")["cycles"]


def test_an_all_reduce_over_more_chips_than_a_mask_could_name():
    bench = ["bench", "all-reduce", "--config=pod256", "--set=chip.tiles=4", "--replicas=256", "--bytes=32768"]
    assert json_of(1, *bench) == json_of(3, *bench)


def test_errors_end_every_rank():
    model = [IPUSIM, "run", DIGITS / "digits.onnx", f"--input=images={DIGITS}/images.npy", "--config=small"]
    late = launch(2, *model, "--replicas=2", "--max-cycles=20000")
    assert late.returncode == 1 and "20000" in late.stderr.replace(",", "")
    refused = launch(2, *model, "--replicas=2", "--set=rtl.amp=replace")
    assert refused.returncode == 2 and "one process" in refused.stderr


def test_ranks_with_other_machines_or_weights_are_refused(tmp_path):
    for seed in (0, 1):
        json_of(
            1,
            "generate",
            "transformer",
            "--width=8",
            "--batch=2",
            "--sequence=4",
            f"--seed={seed}",
            "-o",
            tmp_path / f"{seed}.onnx",
        )

    def run(seed, clock):
        model = [tmp_path / f"{seed}.onnx", "--random-inputs", "--replicas=2"]
        return [IPUSIM, "run", *model, "--config=small", f"--set=chip.clock={clock}GHz"]

    for second, what in [(run(0, 2), "machine"), (run(1, 1), "program or weights")]:
        # Open MPI 5.0.7 crashes on its own syntax for several programs, so a shell chooses each rank's.
        commands = (shlex.join(map(str, words)) for words in (run(0, 1), second))
        done = launch(2, "bash", "-c", "((OMPI_COMM_WORLD_RANK)) || exec {}; exec {}".format(*commands))
        assert done.returncode == 2 and f"rank 1 has another {what}" in done.stderr


def test_a_sweep_is_spread_and_resumed(tmp_path):
    def sweep(ranks, folder):
        return json_of(ranks, "sweep", HERE.parents[1] / "examples/sweeps/broadcast.yaml", "-o", tmp_path / folder)

    assert [sweep(*run)["reused"] for run in [(1, "alone"), (3, "spread"), (2, "spread")]] == [0, 0, 8]
    assert (tmp_path / "alone/results.csv").read_text() == (tmp_path / "spread/results.csv").read_text()


def training(replicas, folder, *mode):
    return [sys.executable, HERE / "ranks_training.py", replicas, folder, *mode]


def test_two_processes_of_two_replicas_train_as_one_of_four(tmp_path):
    for ranks in (1, 2):
        done = launch(ranks, *training(4 // ranks, tmp_path))
        assert done.returncode == 0, done.stderr
    weights, losses, cycles = torch.load(tmp_path / "0 of 1")
    for rank in range(2):
        expected = [weights, losses[..., 2 * rank : 2 * rank + 2], cycles]
        torch.testing.assert_close(torch.load(tmp_path / f"{rank} of 2"), expected, rtol=0, atol=0)


def test_processes_that_load_one_file_share_weights_and_not_generators(tmp_path):
    done = launch(2, *training(2, tmp_path, "reload"))
    assert done.returncode == 0, done.stderr
    (saved, first, weights), (_, second, others) = (torch.load(tmp_path / f"{rank} reloaded") for rank in range(2))
    assert first == saved and len({*first, *second}) == 4
    torch.testing.assert_close(weights, others, rtol=0, atol=0)


def test_a_process_that_stops_early_is_an_error_in_the_other(tmp_path):
    done = launch(2, *training(2, tmp_path, "uneven"))
    assert done.returncode != 0 and "has left the job" in done.stderr


def test_a_killed_rank_ends_the_job(tmp_path):
    with subprocess.Popen(command(2, *training(2, tmp_path, "forever"))) as job:
        while not (tmp_path / "1.pid").exists() or not (pid := (tmp_path / "1.pid").read_text()):
            assert job.poll() is None
            time.sleep(0.05)
        os.kill(int(pid), signal.SIGKILL)
        assert job.wait(120) != 0
