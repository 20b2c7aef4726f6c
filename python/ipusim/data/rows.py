"""What iterating over frames gives."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


class Row(tuple[Any, ...]):
    """A tuple whose members can also be had by their columns' names, as attributes or as keys."""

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
    """Some items of a pipe."""

    @property
    def frame(self) -> pd.DataFrame:
        """Rows as a frame."""
        return pd.DataFrame(self, columns=getattr(self[0], "_columns", None))

    def arrays(self) -> tuple[NDArray[Any], ...] | NDArray[Any]:
        """An array for each column, if the items have any."""
        if isinstance(self[0], Sequence):
            return tuple(np.asarray(column) for column in zip(*self, strict=True))
        return np.asarray(self)
