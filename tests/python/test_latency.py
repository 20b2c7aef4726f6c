"""The latencies of micro-batches, from the times that the device records."""

import numpy as np
import pytest
import torch
from torch import nn

import ipusim.torch as poptorch
from ipusim import feeds
from ipusim.torch.latency import latencies


def stream(*items):
    """Of one replica."""
    return np.array(items, np.int64)[:, None, :]


def test_waiting_in_the_buffer_is_left_out_and_overlapping_transfers_count_once():
    times = {
        "x": stream((0, 10, 10), (8, 18, 100)),
        "y": stream((6, 12, 12), (30, 34, 100)),
        "out": stream((50, 55, 50), (160, 165, 158)),
    }
    found = latencies(times, ["x", "y", "empty"], ["out"], clock=1)
    assert found.total == (55, 75, 65)
    assert found.compute == (40, 58, 49)
    assert found.host_to_ipu == (12, 14, 13)
    assert found.ipu_to_host == (5, 5, 5)
    final = latencies(times | {"out": times["out"][1:]}, ["x", "y"], ["out"], clock=10)
    assert final.total == (7.5, 7.5, 7.5)


def test_recording_times_changes_no_cycle_and_one_batch_takes_nearly_the_whole_run():
    session = feeds.compile(lambda x: x @ x, [np.ones((64, 64), np.float32)]).session
    source, result = (one.name for one in session.ir.streams)
    inputs = {source: np.ones((1, 1, 64, 64), np.float32)}
    _, plain = session.engine.run(inputs, [0], print)
    _, counters, times = session.engine.run_timed(inputs, [0], print)
    assert counters == plain
    (began, arrived, taken), (sent, delivered, given) = times[source][0, 0], times[result][0, 0]
    assert 0 == began < arrived <= taken < given <= sent < delivered == counters["total"]
    settings = session.target.machine.settings
    seconds = 64 * 64 * 4 / settings["host.rate_in"]
    assert seconds < (arrived - began) / settings["chip.clock"] < 2 * seconds + 1e-5


def pipeline(iterations, mode):
    layers = [poptorch.BeginBlock(nn.Linear(96, 96), ipu_id=chip) for chip in range(4)]
    options = poptorch.Options().deviceIterations(iterations).outputMode(mode)
    executor = poptorch.inferenceModel(nn.Sequential(*layers), options)
    executor(torch.randn(16 * iterations, 96))
    return executor, executor.cycleCount() / executor._ready().device.target.machine.settings["chip.clock"]


@pytest.mark.parametrize("mode", [poptorch.OutputMode.All, poptorch.OutputMode.Final])
def test_a_batch_takes_about_four_periods_through_a_pipeline_of_four_chips(mode):
    (_, short), (executor, long) = pipeline(8, mode), pipeline(24, mode)
    period = (long - short) / 16
    least, greatest, mean = executor.getComputeLatency()
    assert 3 * period < least <= mean <= greatest < 4.5 * period
    parts = [executor.getHostIpuLatency()[2], executor.getComputeLatency()[2], executor.getIpuHostLatency()[2]]
    assert sum(parts) == pytest.approx(executor.getLatency()[2], rel=0.01)
