"""Streams of items, and of frames with a trace."""

from __future__ import annotations

import copy
import importlib.util
import itertools
import operator
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from ipusim.data import stages
from ipusim.data.capture import Capture, Slot, Trace
from ipusim.data.rows import Batch
from ipusim.data.stages import Source, Stage
from ipusim.errors import InputError


def _positive(name: str, value: int) -> int:
    if value < 1:
        raise InputError(f"{name} must be at least 1, not {value}")
    return value


class Pipe:
    """A stream of items, which each iteration reads anew. Its methods give further pipes, and read nothing."""

    #: For ipusim.torch.DataLoader.
    shares_between_workers = True

    def __init__(self, items: Iterable[Any]) -> None:
        is_ours = isinstance(items, Pipe | TracedFrame)
        self._items = items if is_ours else Source([items] if isinstance(items, pd.DataFrame) else items)
        self._batched: bool = isinstance(items, Pipe) and items._batched

    @staticmethod
    def _of(stage: Stage, batched: bool = False) -> Pipe:
        pipe = Pipe(())
        pipe._items, pipe._batched = stage, batched
        return pipe

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def map(self, fn: Callable[[Any], Any]) -> Pipe:
        return self._of(Stage(map, fn, self), self._batched)

    def filter(self, filter_fn: Callable[[Any], object]) -> Pipe:
        return self._of(Stage(filter, filter_fn, self), self._batched)

    def concat(self, *others: Iterable[Any]) -> Pipe:
        return self._of(Stage(itertools.chain, self, *map(Pipe, others)), self._batched)

    def shuffle(self, buffer_size: int = 10_000, seed: int | None = None) -> Pipe:
        return self._of(Stage(stages.shuffled, self, _positive("buffer_size", buffer_size), seed), self._batched)

    def batch(self, batch_size: int = 10, drop_last: bool = False) -> Pipe:
        return self._of(Stage(stages.batches, self, _positive("batch_size", batch_size), drop_last), batched=True)

    def collate(self, collate_fn: Callable[[Batch], Any] = Batch.arrays) -> Pipe:
        """By default, each batch becomes a tuple of arrays, one for each column."""
        if not self._batched:
            raise InputError("collate needs batches; call batch() first")
        return self._of(Stage(map, collate_fn, self))

    def groupby(
        self,
        group_key_fn: Callable[[Any], Hashable],
        *,
        buffer_size: int = 10_000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> Pipe:
        """Batches of items with equal keys. One leaves when it has `group_size`, or is the largest of a full buffer."""
        sizes = [size for size in (guaranteed_group_size, group_size, buffer_size) if size is not None]
        if sizes != sorted(sizes) or sizes[0] < 1:
            raise InputError("groupby needs 1 <= guaranteed_group_size <= group_size <= buffer_size")
        least = guaranteed_group_size or (group_size if drop_remaining else None)
        stage = Stage(stages.groups, self, group_key_fn, buffer_size, group_size, least, drop_remaining)
        return self._of(stage, batched=True)

    def trace_as_dataframe(self, schema: pd.DataFrame | None = None) -> TracedFrame:
        """A stand-in for each frame. `schema` is a frame like them; otherwise `columns` looks at the first."""
        source = self._items if isinstance(self._items, Source) else self
        return TracedFrame(Trace(), Slot(0), source, schema)


def read_csv(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], rows: int = 10_000, **options: Any
) -> Pipe:
    """Frames of so many rows, from files or patterns. The options are those of pandas.read_csv."""
    patterns = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    return Pipe(Stage(stages.csv_frames, patterns, _positive("rows", rows), options))


class FrameMethod(Capture):
    """An attribute of a traced frame. What calling or indexing it gives may be iterated over."""

    _frame: TracedFrame

    def _record(self, function: Callable[..., Any] | str, *args: Any, **kwargs: Any) -> Any:
        result = super()._record(function, *args, **kwargs)
        return self._frame._at(result._slot) if function in (operator.call, operator.getitem) else result


class TracedFrame(Capture):
    """Stands for each frame of a pipe. Iterating replays the record on each, and gives its rows."""

    shares_between_workers = True

    _frames: Iterable[pd.DataFrame]
    _schema: pd.DataFrame | None

    def __init__(self, trace: Trace, slot: Slot, frames: Iterable[pd.DataFrame], schema: pd.DataFrame | None) -> None:
        super().__init__(trace, slot)
        vars(self).update(_frames=frames, _schema=schema)

    def _at(self, slot: Slot) -> TracedFrame:
        return TracedFrame(self._trace, slot, self._frames, self._schema)

    def _record(self, function: Callable[..., Any] | str, *args: Any, **kwargs: Any) -> Any:
        slot = self._trace.record(function, args, kwargs)
        if function is getattr:
            method = FrameMethod(self._trace, slot)
            vars(method).update(_frame=self)
            return method
        is_column = function is operator.getitem and not isinstance(args[1], list | slice | Capture)
        return Capture(self._trace, slot) if is_column else self._at(slot)

    def _replayed(self) -> Stage:
        """With the steps so far."""
        return Stage(stages.replayed, self._frames, Trace(copy.copy(self._trace.steps)), self._slot)

    def _sample(self) -> pd.DataFrame:
        frames = self._frames if isinstance(self._frames, Source) else Source(self._frames)
        first = frames.first() if self._schema is None else self._schema
        return next(stages.replayed([first], self._trace, self._slot))

    def _then(self, function: Callable[..., Iterator[pd.DataFrame]], *args: Any) -> TracedFrame:
        known = self._schema is not None or isinstance(self._frames, Source)
        return TracedFrame(
            Trace(), Slot(0), Stage(function, self._replayed(), *args), self._sample() if known else None
        )

    @property
    def columns(self) -> Any:
        return self._sample().columns

    def raw_iterator(self) -> Iterator[pd.DataFrame]:
        return iter(self._replayed())

    def __iter__(self) -> Iterator[Any]:
        return stages.rows(self._replayed())

    def as_datapipe(self) -> Pipe:
        """Of its rows."""
        return Pipe._of(Stage(stages.rows, self._replayed()))

    def per_row(self) -> TracedFrame:
        """The same as frames of one row each."""
        return self._then(stages.single_rows)

    def filter(self, filter_fn: Callable[[Any], object]) -> TracedFrame:
        """Keeps the rows for which the function is true."""
        return self._then(stages.filtered_frames, filter_fn)

    def shuffle(self, buffer_size: int = 10_000, seed: int | None = None) -> TracedFrame:
        return self._then(stages.shuffled_frames, _positive("buffer_size", buffer_size), seed)

    def concat(self, *others: TracedFrame | int) -> TracedFrame:
        """Its frames and then those of others; or, given a number, so many of its own joined into one."""
        if len(others) == 1 and isinstance(others[0], int):
            return self._then(stages.joined_frames, _positive("the number of frames", others[0]))
        if not others or not all(isinstance(other, TracedFrame) for other in others):
            raise InputError("concat takes traced frames, or a number")
        return self._then(itertools.chain, *(other._replayed() for other in others if isinstance(other, TracedFrame)))

    def map(self, fn: Callable[[Any], Any]) -> Pipe:
        return self.as_datapipe().map(fn)

    def batch(self, batch_size: int = 10, drop_last: bool = False) -> Pipe:
        return self.as_datapipe().batch(batch_size, drop_last)

    def collate(self, *args: Any) -> Pipe:
        return self.as_datapipe().collate(*args)

    def groupby(self, group_key_fn: Callable[[Any], Hashable], **options: Any) -> Pipe:
        return self.as_datapipe().groupby(group_key_fn, **options)


if importlib.util.find_spec("torch") is not None:
    from torch.utils.data import IterableDataset

    IterableDataset.register(Pipe)
    IterableDataset.register(TracedFrame)
