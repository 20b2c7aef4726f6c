"""Writes to a part of a buffer happen in place: they take neither its memory twice, nor cycles for its size."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch


def at_positions(cache, places, rows):
    cache[:, :, places] = rows


def in_a_slice(cache, places, rows):
    cache[:, :, 3:5] = rows


def at_points(cache, places, rows):
    cache[torch.arange(2)[:, None], :, torch.stack([places, places + 2])] = rows.transpose(1, 2)


WRITES = {
    "indexing": at_positions,
    "slice": in_a_slice,
    "points": at_points,
    "index_copy_": lambda cache, places, rows: cache.index_copy_(2, places, rows),
    "index_add_": lambda cache, places, rows: cache.index_add_(2, places, rows),
    "scatter_": lambda cache, places, rows: cache.scatter_(2, places[:, None].expand_as(rows), rows),
}


class Cache(nn.Module):
    def __init__(self, write, length):
        super().__init__()
        self.write = write
        self.register_buffer("cache", torch.randn(2, 4, length, 32))

    def forward(self, places, rows):
        self.write(self.cache, places, rows)
        return self.cache[:, :, :8] + 1


@pytest.mark.parametrize("name", WRITES)
def test_a_write_to_a_cache_is_in_place(name):
    def cycles(length):
        model = Cache(WRITES[name], length)
        reference = copy.deepcopy(model)
        executor = poptorch.inferenceModel(model, poptorch.Options().useMachine("small", {"tile.memory": "128 KiB"}))
        for places in ([5, 1], [1, 2]):
            inputs = torch.tensor(places), torch.randn(2, 4, 2, 32)
            assert_close(executor(*inputs), reference(*inputs))
        return executor.cycleCount()

    # The longer cache takes three quarters of the memory.
    assert cycles(1536) < 1.25 * cycles(150)
