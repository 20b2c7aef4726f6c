"""PyTorch's tensors and types as the device's."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ipusim import _core
from ipusim._core import DataType, TensorType
from ipusim.errors import InputError
from ipusim.ir.arrays import Array

_TYPES = {getattr(torch, name): dtype for name, dtype in DataType.__members__.items()}


def is_supported(dtype: torch.dtype) -> bool:
    return dtype in _TYPES


def data_type(dtype: torch.dtype) -> DataType:
    if dtype not in _TYPES:
        raise InputError(f"the device has no type {dtype}; it has {', '.join(DataType.__members__)}")
    return _TYPES[dtype]


def tensor_type(like: Tensor | torch.dtype, shape: Sequence[int] = ()) -> TensorType:
    if isinstance(like, Tensor):
        return TensorType(data_type(like.dtype), list(like.shape))
    return TensorType(data_type(like), shape)


def as_numpy(tensor: Tensor) -> Array:
    """Returns a dense array, which may share the tensor's memory."""
    data_type(tensor.dtype)
    return np.asarray(tensor.numpy(force=True), order="C")


def fingerprint(tensor: Tensor) -> int:
    """A hash of its values, whatever their type."""
    flat = tensor.detach().resolve_conj().contiguous().view(-1)
    return _core.fingerprint(flat.view(torch.uint8).numpy(force=True)) if len(flat) else 0
