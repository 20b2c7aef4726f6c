"""NumPy's arrays and types as the device's."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ipusim._core import DataType, TensorType
from ipusim.errors import InputError

Array = NDArray[Any]
TypeLike = DataType | DTypeLike


def data_type(like: TypeLike) -> DataType:
    if isinstance(like, DataType):
        return like
    name = like if isinstance(like, str) and like in DataType.__members__ else np.dtype(like).name
    if name not in DataType.__members__:
        raise InputError(f"the device has no type {name}; it has {', '.join(DataType.__members__)}")
    return DataType[name]


def numpy_type(like: TypeLike) -> np.dtype[Any]:
    """The types that NumPy lacks come from ml_dtypes, which is needed only for those."""
    name = data_type(like).name
    try:
        found: np.dtype[Any] = np.dtype(getattr(np, name, None) or getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError:
        raise InputError(f"arrays of {name} need the package ml_dtypes; pip install ml_dtypes") from None
    return found


def tensor_type(like: TypeLike, shape: Sequence[int]) -> TensorType:
    return TensorType(data_type(like), [int(extent) for extent in shape])


class Absent(np.ndarray[Any, Any]):
    """It stands for a tensor that has a type and no values, in a timing-only run, and takes no memory.

    Reshaping or slicing it gives another. Users never get one, as its elements could be read.
    """

    @staticmethod
    def of(like: TensorType) -> "Absent":
        return np.broadcast_to(np.zeros((), numpy_type(like.dtype)), like.shape).view(Absent)

    @property
    def absent_type(self) -> TensorType:
        return tensor_type(self.dtype, self.shape)


def as_array(data: ArrayLike, like: TypeLike | None = None) -> Array:
    """Dense, in the host's byte order, and of a type that the device has."""
    array = np.asarray(data)
    return np.asarray(array, numpy_type(array.dtype if like is None else like), order="C")
