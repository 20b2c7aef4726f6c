"""PyTorch's tensors and types as the device's."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ipusim import _core
from ipusim._core import DataType, TensorType
from ipusim.errors import InputError
from ipusim.ir.arrays import Absent, Array, numpy_type

#: PyTorch has the name int4, but no operation on that type.
_TYPES = {getattr(torch, name): dtype for name, dtype in DataType.__members__.items() if name != "int4"}


def is_supported(dtype: torch.dtype) -> bool:
    return dtype in _TYPES


def data_type(dtype: torch.dtype) -> DataType:
    if dtype not in _TYPES:
        raise InputError(f"the device has no type {dtype}; it has {', '.join(one.name for one in _TYPES.values())}")
    return _TYPES[dtype]


def tensor_type(like: Tensor | torch.dtype, shape: Sequence[int] = ()) -> TensorType:
    if isinstance(like, Tensor):
        return TensorType(data_type(like.dtype), list(like.shape))
    return TensorType(data_type(like), shape)


def as_numpy(tensor: Tensor) -> Array:
    """Returns a dense array, which may share the tensor's memory. That of a meta tensor is Absent."""
    if tensor.is_meta:
        return Absent.of(tensor_type(tensor))
    dtype = data_type(tensor.dtype)
    if hasattr(np, dtype.name):
        return np.asarray(tensor.numpy(force=True), order="C")
    bits = tensor.detach().resolve_neg().view(torch.int16 if tensor.itemsize == 2 else torch.int8)
    return np.asarray(bits.numpy(force=True), order="C").view(numpy_type(dtype))


def as_tensor(array: Array) -> Tensor:
    """The inverse of `as_numpy`. It shares the array's memory."""
    if isinstance(array, Absent):
        return torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device="meta")
    if hasattr(np, array.dtype.name):
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def fingerprint(tensor: Tensor) -> int:
    """A hash of its values, whatever their type."""
    if tensor.is_meta:
        return 0
    flat = tensor.detach().resolve_conj().contiguous().view(-1)
    return _core.fingerprint(flat.view(torch.uint8).numpy(force=True)) if len(flat) else 0
