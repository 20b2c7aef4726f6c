"""What iterating over frames gives."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


class Row(tuple[Any, ...]):
    """One row of a frame: a tuple whose members can also be read by column name, as `row.name` or `row["name"]`."""

    _columns: tuple[Hashable, ...]

    def __new__(cls, values: Iterable[Any], columns: tuple[Hashable, ...]) -> Row:
        row = super().__new__(cls, values)
        row._columns = columns
        return row

    def __reduce__(self) -> tuple[Any, ...]:
        return Row, (tuple(self), self._columns)

    def __getattribute__(self, name: str) -> Any:
        # A column may have the name of a tuple's method, such as `count`.
        if not name.startswith("_") and name in self._columns:
            return self[name]
        return super().__getattribute__(name)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self._columns:
            raise KeyError(f"there is no column '{key}' among {self._columns}")
        return super().__getitem__(self._columns.index(key) if isinstance(key, str) else key)


def rows_of(frame: pd.DataFrame) -> Iterator[Row]:
    columns = tuple(frame.columns)
    return (Row(values, columns) for values in frame.itertuples(index=False, name=None))


class Batch(list[Any]):
    """A list of a pipe's items, which `Pipe.batch` or `Pipe.groupby` has put together."""

    @property
    def frame(self) -> pd.DataFrame:
        """The batch as a pandas frame, with a row for each item."""
        return pd.DataFrame(self, columns=getattr(self[0], "_columns", None))

    def arrays(self) -> tuple[NDArray[Any], ...] | NDArray[Any]:
        """Returns a tuple with an array for each column if the items are sequences, and otherwise one array of them."""
        if isinstance(self[0], Sequence):
            return tuple(np.asarray(column) for column in zip(*self, strict=True))
        return np.asarray(self)
