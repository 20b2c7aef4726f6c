"""A data loader whose batches are whole calls."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, cast

import torch
from torch.utils import data

from ipusim.errors import InputError
from ipusim.torch.accessor import AsynchronousDataAccessor, Epoch
from ipusim.torch.enums import DataLoaderMode
from ipusim.torch.log import warn
from ipusim.torch.options import Options
from ipusim.torch.structure import flatten


class _Joined(data.Sampler[list[int]]):
    """So many of a sampler's batches as one."""

    def __init__(self, batches: Iterable[list[int]], count: int, drop_last: bool) -> None:
        self.batches, self.count, self.drop_last = batches, count, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        for group in data.BatchSampler(cast(Any, self.batches), self.count, self.drop_last):
            yield list(itertools.chain.from_iterable(cast(list[list[int]], group)))

    def __len__(self) -> int:
        return (math.floor if self.drop_last else math.ceil)(len(cast(Sized, self.batches)) / self.count)


class _Share(data.Sampler[int]):
    """One process's range of the data set."""

    def __init__(self, size: int, options: Options, batch: int, shuffle: bool, drop_last: bool) -> None:
        rank, processes = options.Distributed.processId, options.Distributed.numProcesses
        each, extra = (size // (processes * batch) * batch, 0) if drop_last else divmod(size, processes)
        self.start, self.length = rank * each + min(rank, extra), each + (rank < extra)
        self.size, self.leftovers = size, size - each * processes - extra
        self.seed = options.random_seed if shuffle else None
        self.epoch = 0
        self.left: set[int] = set()

    def __iter__(self) -> Iterator[int]:
        start, order = self.start, list(range(self.size))
        if self.seed is not None:
            generator = torch.Generator().manual_seed((self.seed + self.epoch) % 2**64)
            order = torch.randperm(self.size, generator=generator).tolist()
            if self.epoch % 2:
                # The ranges shift onto what the last epoch left over.
                order = [index for index in order if index not in self.left] + sorted(self.left)
                start += self.leftovers
            self.left = set(order[self.size - self.leftovers :])
        self.epoch += 1
        yield from order[start : start + self.length]

    def __len__(self) -> int:
        return int(self.length)


#: An attribute of the samplers that a loader has made for itself. A batch sampler has the size of a micro-batch
#: there, and a sampler whether it shuffles.
_MADE = "_made_by_ipusim"


def _as_first_given(
    batch_size: int | None, shuffle: bool | None, sampler: Any, batch_sampler: Any
) -> tuple[int | None, bool | None, Any, Any]:
    """Takes samplers that another loader has made back to the arguments that it made them from."""
    if isinstance(batch_sampler, _Joined):
        return batch_size or 1, shuffle, None if hasattr(sampler, _MADE) else sampler, batch_sampler.batches
    if hasattr(batch_sampler, _MADE):
        if sampler is None and (shuffle is None or not hasattr(batch_sampler.sampler, _MADE)):
            sampler = batch_sampler.sampler
        batch_size, batch_sampler = getattr(batch_sampler, _MADE) if batch_size == 1 else batch_size, None
    if hasattr(sampler, _MADE):
        shuffle, sampler = True if getattr(sampler, _MADE) else shuffle, None
    return batch_size, shuffle, sampler, batch_sampler


class DataLoader(data.DataLoader[Any]):
    """A PyTorch data loader, each of whose batches holds all the data for one call of an executor.

    `batch_size` is the size of one micro-batch. A batch joins as many of those as `options` make a call take, so it has
    `combinedBatchSize` samples. `drop_last` is True by default, because a compiled model refuses a shorter batch.

    - `auto_distributed_partitioning` gives each of several processes its own share of the data set.
    - `mode` says whether another process loads the batches ahead of their use.
    - `async_options` has keyword arguments for the `AsynchronousDataAccessor` of such a mode.
    - `rebatched_worker_size` is how many samples `DataLoaderMode.AsyncRebatched` loads at a time. By default that is a
      whole batch, up to 1,000 samples.

    The other arguments are PyTorch's. The loader has an attribute for each argument, and a loader that a framework
    rebuilds from those gives the same batches.
    """

    def __init__(
        self,
        options: Options,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        num_workers: int = 0,
        drop_last: bool = True,
        persistent_workers: bool | None = None,
        auto_distributed_partitioning: bool = True,
        mode: DataLoaderMode = DataLoaderMode.Sync,
        async_options: Mapping[str, Any] | None = None,
        rebatched_worker_size: int | None = None,
        batch_sampler: Iterable[list[int]] | None = None,
        **kwargs: Any,
    ) -> None:
        options._freeze()
        batch_size, shuffle, kwargs["sampler"], batch_sampler = _as_first_given(
            batch_size, shuffle, kwargs.get("sampler"), batch_sampler
        )
        self.options, self.shuffle, self.mode, self.async_options = options, shuffle, mode, async_options
        self.auto_distributed_partitioning = auto_distributed_partitioning
        self.rebatched_worker_size = rebatched_worker_size
        has_own_sampler = kwargs["sampler"] is None
        count, is_iterable = options._micro_batches(), isinstance(dataset, data.IterableDataset)
        if batch_sampler is not None and (batch_size != 1 or shuffle):
            raise InputError("a batch_sampler excludes batch_size and shuffle")
        size = getattr(batch_sampler, "batch_size", None) if batch_sampler is not None else batch_size
        self._combined: int | None = size and size * count
        if is_iterable and num_workers > 1 and not getattr(dataset, "shares_between_workers", False):
            warn(f"each of the {num_workers} workers repeats an iterable data set, unless that uses get_worker_info()")

        if options.Distributed.numProcesses > 1 and auto_distributed_partitioning:
            if is_iterable or batch_sampler is not None or not self._combined or kwargs.get("sampler") is not None:
                raise InputError(
                    "auto_distributed_partitioning needs a data set with indices, a batch_size, and no sampler or "
                    "batch_sampler; turn it off to divide the data yourself"
                )
            if shuffle and options.random_seed is None:
                raise InputError("shuffling in several processes needs the option randomSeed, so that they agree")
            kwargs["sampler"], shuffle = _Share(len(dataset), options, self._combined, bool(shuffle), drop_last), None

        persistent = num_workers > 0 if persistent_workers is None else persistent_workers
        kwargs.update(num_workers=num_workers, persistent_workers=persistent)
        if batch_sampler is None:
            kwargs.update(batch_size=self._combined, shuffle=shuffle, drop_last=drop_last and batch_size is not None)
        else:
            kwargs.update(batch_sampler=_Joined(batch_sampler, count, drop_last))
        super().__init__(dataset, **kwargs)
        # PyTorch has made its samplers from these two, and forbids assigning to them.
        vars(self).update(batch_size=batch_size, drop_last=drop_last)
        if has_own_sampler:
            setattr(self.sampler, _MADE, bool(self.shuffle))
        if batch_sampler is None and self.batch_sampler is not None:
            setattr(self.batch_sampler, _MADE, batch_size)
        if not is_iterable and batch_sampler is None and self._combined:
            self._check_size(len(cast(Sized, self.sampler)), self._combined, drop_last)

        self._accessor: AsynchronousDataAccessor | None = None
        self._drops_short = mode == DataLoaderMode.AsyncRebatched and drop_last
        if mode != DataLoaderMode.Sync:
            settings = dict(async_options or {})
            if mode == DataLoaderMode.AsyncRebatched:
                if batch_sampler is not None or not self._combined:
                    raise InputError("DataLoaderMode.AsyncRebatched needs a batch_size, and no batch_sampler")
                kwargs.update(batch_size=rebatched_worker_size or min(self._combined, 1000), drop_last=False)
                settings["rebatched_size"] = self._combined
            self._accessor = AsynchronousDataAccessor(data.DataLoader(dataset, **kwargs), **settings)

    @staticmethod
    def _check_size(samples: int, combined: int, drop_last: bool) -> None:
        if drop_last and samples < combined:
            warn(f"there is no batch: drop_last drops all {samples} samples, as a combined batch has {combined}")
        elif not drop_last and samples % combined:
            warn(f"the last batch has {samples % combined} samples and not {combined}, which a compiled model refuses")

    @property
    def combinedBatchSize(self) -> int | None:
        """The number of samples in each batch, or None if neither `batch_size` nor the batch sampler gives a size."""
        return self._combined

    def __len__(self) -> int:
        length = super().__len__()
        if not isinstance(self.dataset, data.IterableDataset) or self.batch_size is None:
            return length
        # For an iterable data set PyTorch goes by `batch_size`, and so has counted micro-batches.
        return int((math.floor if self.drop_last else math.ceil)(length / self.options._micro_batches()))

    def terminate(self) -> None:
        """Ends the worker process of an asynchronous mode. A later iteration starts another."""
        if self._accessor is not None:
            self._accessor.terminate()

    def _is_whole(self, batch: Any) -> bool:
        tensors: list[torch.Tensor] = []
        flatten(batch, tensors)
        return len(tensors[0]) == self._combined

    def __iter__(self) -> Any:
        if self._accessor is None:
            return super().__iter__()
        return filter(self._is_whole, Epoch(self._accessor)) if self._drops_short else Epoch(self._accessor)
