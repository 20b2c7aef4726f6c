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
    """A stream of items from any iterable, which is read again each time that you iterate over the pipe.

    The methods return new pipes, and read nothing themselves. A pipe that was made from an iterator can be read only
    once. A pandas frame counts as a single item.
    """

    shares_between_workers = True
    """Tells `ipusim.torch.DataLoader` that each of its workers takes only its own share of the items."""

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
        """Returns a pipe of the results of `fn` for each item."""
        return self._of(Stage(map, fn, self), self._batched)

    def filter(self, filter_fn: Callable[[Any], object]) -> Pipe:
        """Returns a pipe of the items for which `filter_fn` is true."""
        return self._of(Stage(filter, filter_fn, self), self._batched)

    def concat(self, *others: Iterable[Any]) -> Pipe:
        """Returns a pipe of this pipe's items, followed by those of each of `others`."""
        return self._of(Stage(itertools.chain, self, *map(Pipe, others)), self._batched)

    def shuffle(self, buffer_size: int = 10_000, seed: int | None = None) -> Pipe:
        """Returns a pipe that shuffles each run of `buffer_size` items.

        With a `seed`, every iteration has the same order. Without one, the order comes from Python's `random` module.
        """
        return self._of(Stage(stages.shuffled, self, _positive("buffer_size", buffer_size), seed), self._batched)

    def batch(self, batch_size: int = 10, drop_last: bool = False) -> Pipe:
        """Returns a pipe of lists of `batch_size` items. With `drop_last`, a shorter last list is left out."""
        return self._of(Stage(stages.batches, self, _positive("batch_size", batch_size), drop_last), batched=True)

    def collate(self, collate_fn: Callable[[Batch], Any] = Batch.arrays) -> Pipe:
        """Returns a pipe of the results of `collate_fn` for each batch, by default a tuple with an array per column.

        It raises `InputError` unless `batch` or `groupby` has made batches first.
        """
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
        """Returns a pipe of batches, in each of which all the items have the same result of `group_key_fn`.

        At most `buffer_size` items wait for their groups. A group is released when it has `group_size` items, when the
        buffer is full and it is the largest, or when the items end.

        A group of fewer than `guaranteed_group_size` items raises `InputError`, or is dropped if `drop_remaining` is
        set. With `drop_remaining`, the guaranteed size is by default `group_size`.
        """
        sizes = [size for size in (guaranteed_group_size, group_size, buffer_size) if size is not None]
        if sizes != sorted(sizes) or sizes[0] < 1:
            raise InputError("groupby needs 1 <= guaranteed_group_size <= group_size <= buffer_size")
        least = guaranteed_group_size or (group_size if drop_remaining else None)
        stage = Stage(stages.groups, self, group_key_fn, buffer_size, group_size, least, drop_remaining)
        return self._of(stage, batched=True)

    def trace_as_dataframe(self, schema: pd.DataFrame | None = None) -> TracedFrame:
        """Returns a stand-in for each frame of this pipe, on which you write the steps to apply to all of them.

        `schema` is an example frame, from which `TracedFrame.columns` finds the columns. Without one, that reads the
        first frame.
        """
        source = self._items if isinstance(self._items, Source) else self
        return TracedFrame(Trace(), Slot(0), source, schema)


def read_csv(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], rows: int = 10_000, **options: Any
) -> Pipe:
    """Returns a pipe of frames of up to `rows` rows each, from one or more CSV files or glob patterns.

    `options` are passed to `pandas.read_csv`. A file that cannot be read raises `InputError` during the iteration.
    """
    patterns = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    return Pipe(Stage(stages.csv_frames, patterns, _positive("rows", rows), options))


class FrameMethod(Capture):
    """An attribute of a traced frame. What calling or indexing it gives may be iterated over."""

    _frame: TracedFrame

    def _record(self, function: Callable[..., Any] | str, *args: Any, **kwargs: Any) -> Any:
        result = super()._record(function, *args, **kwargs)
        return self._frame._at(result._slot) if function in (operator.call, operator.getitem) else result


class TracedFrame(Capture):
    """A stand-in for each frame of a pipe, which `Pipe.trace_as_dataframe` returns.

    Use it as you would a pandas frame, and the steps are recorded. Iterating over it replays them on a copy of each
    frame, and yields the rows of the results.
    """

    shares_between_workers = True
    """Tells `ipusim.torch.DataLoader` that each of its workers takes only its own share of the frames."""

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
        """The columns after the steps so far, which are found by replaying those on the schema or the first frame."""
        return self._sample().columns

    def raw_iterator(self) -> Iterator[pd.DataFrame]:
        """Returns an iterator over the whole pandas frames that the steps give, rather than over their rows."""
        return iter(self._replayed())

    def __iter__(self) -> Iterator[Any]:
        return stages.rows(self._replayed())

    def as_datapipe(self) -> Pipe:
        """Returns a pipe of the rows that the steps so far give."""
        return Pipe._of(Stage(stages.rows, self._replayed()))

    def per_row(self) -> TracedFrame:
        """Returns a stand-in for the same data, divided into frames of one row each."""
        return self._then(stages.single_rows)

    def filter(self, filter_fn: Callable[[Any], object]) -> TracedFrame:
        """Returns a stand-in for the same frames with only the rows for which `filter_fn` is true."""
        return self._then(stages.filtered_frames, filter_fn)

    def shuffle(self, buffer_size: int = 10_000, seed: int | None = None) -> TracedFrame:
        """Returns a stand-in for shuffled frames, each of which joins enough frames to have `buffer_size` rows.

        The last may have fewer. With a `seed`, every iteration has the same order.
        """
        return self._then(stages.shuffled_frames, _positive("buffer_size", buffer_size), seed)

    def concat(self, *others: TracedFrame | int) -> TracedFrame:
        """Returns a stand-in for these frames followed by those of `others`.

        Given a single number n instead, it joins every n frames into one.
        """
        if len(others) == 1 and isinstance(others[0], int):
            return self._then(stages.joined_frames, _positive("the number of frames", others[0]))
        if not others or not all(isinstance(other, TracedFrame) for other in others):
            raise InputError("concat takes traced frames, or a number")
        return self._then(itertools.chain, *(other._replayed() for other in others if isinstance(other, TracedFrame)))

    def map(self, fn: Callable[[Any], Any]) -> Pipe:
        """Returns a pipe of the results of `fn` for each row."""
        return self.as_datapipe().map(fn)

    def batch(self, batch_size: int = 10, drop_last: bool = False) -> Pipe:
        """Returns a pipe of lists of `batch_size` rows. With `drop_last`, a shorter last list is left out."""
        return self.as_datapipe().batch(batch_size, drop_last)

    def collate(self, *args: Any) -> Pipe:
        """Raises `InputError`, because only batches can be collated. Call `batch` first, and collate its result."""
        return self.as_datapipe().collate(*args)

    def groupby(self, group_key_fn: Callable[[Any], Hashable], **options: Any) -> Pipe:
        """Returns a pipe of batches of rows that have equal keys. The arguments are those of `Pipe.groupby`."""
        return self.as_datapipe().groupby(group_key_fn, **options)


if importlib.util.find_spec("torch") is not None:
    from torch.utils.data import IterableDataset

    IterableDataset.register(Pipe)
    IterableDataset.register(TracedFrame)
