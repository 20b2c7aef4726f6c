"""What each stage of a pipe does to its items. A Stage pickles if its functions do."""

import glob
import itertools
import random
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from ipusim.data.capture import Slot, Trace
from ipusim.data.rows import Batch, rows_of
from ipusim.errors import InputError


class Stage:
    """Calls a generator anew for each iteration."""

    def __init__(self, function: Callable[..., Iterator[Any]], *args: Any) -> None:
        self.function, self.args = function, args

    def __iter__(self) -> Iterator[Any]:
        return self.function(*self.args)


class Source:
    """A pipe's first items. Each of a PyTorch loader's workers takes its own share."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.items = items
        self.peeked: list[Any] = []
        self.used_up = False

    def first(self) -> Any:
        """Without losing it."""
        self.peeked = self.peeked or list(itertools.islice(self.items, 1))
        if not self.peeked:
            raise InputError("there is no frame to take the columns from; give trace_as_dataframe a schema")
        return self.peeked[0]

    def __iter__(self) -> Iterator[Any]:
        items = self.items
        if isinstance(items, Iterator):
            if self.used_up:
                raise InputError("the pipe's iterator is used up; give it a list, or read_csv, to iterate again")
            items, self.used_up = itertools.chain(self.peeked, items), True
        loaders = sys.modules.get("torch.utils.data")
        worker = loaders and loaders.get_worker_info()
        return itertools.islice(items, worker.id, None, worker.num_workers) if worker else iter(items)


def csv_frames(patterns: Sequence[str], rows: int, options: dict[str, Any]) -> Iterator[pd.DataFrame]:
    for pattern in patterns:
        for path in sorted(glob.glob(pattern)) or [pattern]:  # noqa: PTH207
            try:
                with pd.read_csv(path, chunksize=rows, **options) as frames:
                    yield from frames
            except (OSError, ValueError) as error:
                raise InputError(f"cannot read {path}: {error}") from error


def replayed(frames: Iterable[pd.DataFrame], trace: Trace, slot: Slot) -> Iterator[pd.DataFrame]:
    for frame in frames:
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"a traced stream needs pandas frames, and has a {type(frame).__name__}")
        result = trace.replay(frame, slot)
        yield result.to_frame() if isinstance(result, pd.Series) else result


def rows(frames: Iterable[pd.DataFrame]) -> Iterator[Any]:
    return itertools.chain.from_iterable(map(rows_of, frames))


def single_rows(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    return (frame.iloc[index : index + 1] for frame in frames for index in range(len(frame)))


def filtered_frames(frames: Iterable[pd.DataFrame], keeps: Callable[[Any], object]) -> Iterator[pd.DataFrame]:
    return (frame.loc[[bool(keeps(row)) for row in rows_of(frame)]] for frame in frames)


def joined_frames(frames: Iterable[pd.DataFrame], count: int) -> Iterator[pd.DataFrame]:
    return (pd.concat(group, ignore_index=True) for group in batches(frames, count, False))


def shuffled_frames(frames: Iterable[pd.DataFrame], buffer_size: int, seed: int | None) -> Iterator[pd.DataFrame]:
    """Shuffles the rows of as many frames at a time as fill the buffer."""
    generator = random if seed is None else random.Random(seed)
    held: list[pd.DataFrame] = []
    count = 0
    for frame in itertools.chain(frames, [None]):
        if frame is not None:
            held.append(frame)
            count += len(frame)
        if held and (frame is None or count >= buffer_size):
            yield pd.concat(held, ignore_index=True).take(generator.sample(range(count), count))
            held, count = [], 0


def shuffled(items: Iterable[Any], buffer_size: int, seed: int | None) -> Iterator[Any]:
    generator = random if seed is None else random.Random(seed)
    for batch in batches(items, buffer_size, False):
        yield from generator.sample(batch, len(batch))


def batches(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[Batch]:
    rest = iter(items)
    while (batch := Batch(itertools.islice(rest, size))) and (len(batch) == size or not drop_last):
        yield batch


def groups(
    items: Iterable[Any],
    key_of: Callable[[Any], Hashable],
    buffer_size: int,
    size: int | None,
    least: int | None,
    drop_remaining: bool,
) -> Iterator[Batch]:
    held: dict[Hashable, Batch] = {}
    count = 0

    def release(key: Hashable) -> Iterator[Batch]:
        nonlocal count
        group = held.pop(key)
        count -= len(group)
        if least is None or len(group) >= least:
            yield group
        elif not drop_remaining:
            raise InputError(
                f"the group {key!r} has {len(group)} of {least} items; set drop_remaining, or a larger buffer"
            )

    for item in items:
        key = key_of(item)
        held.setdefault(key, Batch()).append(item)
        count += 1
        if len(held[key]) == size:
            yield from release(key)
        elif count == buffer_size:
            yield from release(max(held, key=lambda key: len(held[key])))
    for key in list(held):
        yield from release(key)
