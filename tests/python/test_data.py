"""Traced frames, the loader and the asynchronous accessor."""

import multiprocessing
import os
import pickle
import signal

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import BatchSampler, IterableDataset, SequentialSampler

import ipusim
import ipusim.torch as poptorch
from ipusim import data, feeds
from ipusim.torch import DataLoaderMode, SharingStrategy

FORK = {"sharing_strategy": SharingStrategy.Fork}


def frames(count=10, each=4):
    whole = pd.DataFrame({"i": range(count), "j": np.arange(count) % 3})
    return [whole.iloc[start : start + each] for start in range(0, count, each)]


def traced(source=None):
    return data.Pipe(frames() if source is None else source).trace_as_dataframe()


def test_steps_are_recorded_and_replayed_on_each_frame():
    source = frames()
    frame = traced(source)
    frame["k"] = 10 - frame["i"] * 2 + frame.j.map(abs)
    frame["k"] += np.sqrt(frame["j"] * 0)
    frame.loc[frame["j"] == 2, "k"] = -1
    expected = [(i, i % 3, -1 if i % 3 == 2 else 10 - 2 * i + i % 3) for i in range(10)]
    assert list(frame) == list(frame) == list(pickle.loads(pickle.dumps(frame))) == expected
    assert list(frame.columns) == ["i", "j", "k"] and list(source[0].columns) == ["i", "j"]
    assert str(frame).startswith("v1 = frame['i']\nv2 = v1 * 2\nv3 = 10 - v2")
    assert [len(one) for one in frame.raw_iterator()] == [4, 4, 2]
    assert list(frame[frame["i"] > 7][["j"]].rename(columns=str.upper)) == [(2,), (0,)]


def test_columns_lose_no_frame_of_an_iterator():
    frame = traced(iter(frames()))
    assert list(frame.columns) == ["i", "j"] and len(list(frame)) == 10
    with pytest.raises(ipusim.Error, match="used up"):
        list(frame)
    assert list(data.Pipe([]).trace_as_dataframe(frames()[0]).columns) == ["i", "j"]


def test_the_stages():
    rows = list(traced())
    assert [len(batch) for batch in traced().batch(8)] == [8, 2] and len(list(traced().batch(8, True))) == 1
    assert sorted(shuffled := list(traced().shuffle(seed=1))) == rows != shuffled
    assert list(traced().filter(lambda row: row.i > 7).map(lambda row: row["j"])) == [2, 0]
    assert list(traced().concat(traced())) == rows * 2 == list(traced().as_datapipe().concat(rows))
    assert [len(one) for one in traced().per_row().concat(7).raw_iterator()] == [7, 3]
    assert [[row.i for row in group] for group in traced().groupby(lambda row: row.j, group_size=3)] == [
        [0, 3, 6],
        [1, 4, 7],
        [2, 5, 8],
        [9],
    ]
    with pytest.raises(ipusim.Error, match="drop_remaining"):
        list(traced().groupby(lambda row: row.i, buffer_size=3, guaranteed_group_size=2))
    assert next(iter(traced().batch(3).collate()))[0].tolist() == [0, 1, 2]


def test_outside_functions_and_mistakes():
    frame = traced()
    with data.CaptureLikeMock("pandas.get_dummies"):
        frame["first"] = pd.get_dummies(frame["j"] == 0)[True]
    assert [row.first for row in frame] == [i % 3 == 0 for i in range(10)]
    with pytest.raises(ipusim.Error, match="batch"):
        frame.collate()
    with pytest.raises(ipusim.Error, match="two traces"):
        frame["k"] = traced()["i"]
    data.disable_capture()
    try:
        with pytest.raises(ipusim.Error, match="disable_capture"):
            frame["i"] + 1
        assert len(list(frame)) == 10
    finally:
        data.enable_capture()


def test_batches_feed_a_queue():
    infeed = feeds.InfeedQueue(traced().batch(2), "in")
    program = feeds.compile(lambda v: feeds.repeat(5, lambda v, i, j: v + i * j, [v], infeed), [[0, 0]])
    assert program([0, 0])[0].sum() == sum(i * (i % 3) for i in range(10))


class Regression(nn.Linear):
    def forward(self, a, b, y):
        return nn.functional.mse_loss(super().forward(torch.stack([a, b], 1).float())[:, 0], y.float())


def test_a_csv_file_trains_a_model_through_forked_workers(tmp_path):
    a, b = np.random.default_rng(0).normal(size=(2, 256))
    pd.DataFrame({"a": a, "b": b}).to_csv(tmp_path / "points.csv", index=False, encoding="utf-8-sig")
    frame = data.read_csv(tmp_path / "*.csv", rows=32).trace_as_dataframe()
    frame["y"] = frame["a"] * 2 - frame["b"] + 0.5
    model, options = Regression(2, 1), poptorch.Options().deviceIterations(4)
    executor = poptorch.trainingModel(model, options, torch.optim.SGD(model.parameters(), 0.1))
    executor.compile(*torch.zeros(3, 16, dtype=torch.double))
    loader = poptorch.DataLoader(options, frame, 4, num_workers=2, mode=DataLoaderMode.Async, async_options=FORK)
    assert sum(executor(*batch).numel() for _ in range(2) for batch in loader) == 32
    loader.terminate()
    torch.testing.assert_close(
        [model.weight, model.bias], [torch.tensor([[2.0, -1]]), torch.tensor([0.5])], rtol=0, atol=1e-3
    )
    assert not multiprocessing.active_children()


def batches_of(loader):
    return [batch.tolist() for batch in loader]


@pytest.mark.parametrize("mode", DataLoaderMode)
def test_a_loader_gives_combined_batches(mode):
    options = poptorch.Options().deviceIterations(2)
    options.Training.gradientAccumulation(2)
    settings = {"mode": mode, "async_options": FORK, "rebatched_worker_size": 3}
    loader = poptorch.DataLoader(options, torch.arange(19), 2, **settings)
    assert (loader.combinedBatchSize, len(loader)) == (8, 2)
    assert batches_of(loader) == batches_of(loader) == [list(range(8)), list(range(8, 16))]
    with pytest.warns(UserWarning, match="last batch has 3"):
        assert batches_of(poptorch.DataLoader(options, torch.arange(11), 2, drop_last=False, **settings))[1] == [
            8,
            9,
            10,
        ]
    shuffled = poptorch.DataLoader(options, torch.arange(16), 2, True, **settings)
    assert batches_of(shuffled) != batches_of(shuffled)


class Numbers(IterableDataset):
    def __init__(self, then=lambda: None):
        self.then = then

    def __iter__(self):
        yield from ({"x": torch.arange(size * 40)} for size in range(1, 6))
        self.then()


def test_samplers_and_warnings():
    options = poptorch.Options().deviceIterations(2)
    sampler = BatchSampler(SequentialSampler(range(10)), 2, True)
    loader = poptorch.DataLoader(options, torch.arange(10), batch_sampler=sampler)
    assert batches_of(loader) == [[0, 1, 2, 3], [4, 5, 6, 7]] and len(loader) == 2
    assert batches_of(poptorch.DataLoader(options, torch.arange(2), None)) == [0, 1]
    with pytest.raises(ipusim.Error, match="excludes"):
        poptorch.DataLoader(options, torch.arange(10), 2, batch_sampler=sampler)
    with pytest.warns(UserWarning, match="no batch"):
        poptorch.DataLoader(options, torch.arange(3), 2)
    with pytest.warns(UserWarning, match="repeats"):
        poptorch.DataLoader(options, Numbers(), num_workers=2)


@pytest.mark.filterwarnings("ignore:the last batch")
def test_processes_share_the_data():
    def epochs(seed=None, **settings):
        loaders = []
        for rank in range(3):
            options = poptorch.Options() if seed is None else poptorch.Options().randomSeed(seed)
            options.Distributed.configureProcessId(rank, 3)
            loaders.append(poptorch.DataLoader(options, torch.arange(14), 2, **settings))
        return [[torch.cat(list(loader)).tolist() for loader in loaders] for _ in range(2)]

    assert epochs()[0] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]
    assert [len(share) for share in epochs(drop_last=False)[0]] == [5, 5, 4]
    first, second = (set(np.ravel(shares)) for shares in epochs(1, shuffle=True))
    assert (len(first), len(second), len(first | second)) == (12, 12, 14)
    with pytest.raises(ipusim.Error, match="randomSeed"):
        epochs(shuffle=True)


@pytest.mark.parametrize("strategy", [SharingStrategy.Fork, SharingStrategy.ForkServer, SharingStrategy.SharedMemory])
def test_an_accessor_repeats_restarts_and_ends(strategy):
    batches = list(Numbers())
    accessor = poptorch.AsynchronousDataAccessor(batches, 2, early_preload=True, sharing_strategy=strategy)
    assert len(next(iter(accessor))["x"]) == 40
    for _ in range(2):
        assert [batch["x"].tolist() for batch in accessor] == [batch["x"].tolist() for batch in batches]
    accessor.terminate()
    accessor.terminate()
    assert not multiprocessing.active_children()


def test_a_workers_error_or_death_reaches_the_caller():
    for then, complaint in [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "signal 9"),
    ]:
        with pytest.raises(ipusim.Error, match=complaint):
            list(poptorch.AsynchronousDataAccessor(Numbers(then), **FORK))
    dying = Numbers(lambda: os.kill(os.getpid(), signal.SIGKILL))
    loader = poptorch.DataLoader(
        poptorch.Options(), dying, None, num_workers=1, mode=DataLoaderMode.Async, async_options=FORK
    )
    with pytest.raises(ipusim.Error, match="worker"):
        list(loader)
