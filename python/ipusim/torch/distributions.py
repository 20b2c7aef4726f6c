"""Tensors of which the replicas hold something other than the host's value: a group's own, a shard, or a wider copy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from ipusim import _core
from ipusim.errors import InputError
from ipusim.ir.arrays import Array
from ipusim.torch.enums import CommGroupType, VariableRetrievalMode
from ipusim.torch.options import Options

#: By parameter: what `replicaGrouping` was given.
_groupings = WeakIdKeyDictionary()


@dataclass
class Distribution:
    #: The host's.
    shape: list[int]
    #: If each replica has one of the host's rows along axis 0, this says which.
    rows: list[int] | None = None
    #: Then so many replicas, so far apart, have the same value.
    group_size: int = 0
    group_stride: int = 0
    #: Otherwise, if this is not 0, it is cut into so many flat parts, of which the last are padded.
    shards: int = 0
    #: Whether the device holds it as float32.
    widened: bool = False

    def on_a_replica(self, tensor: Tensor) -> Tensor:
        """What the first replica holds."""
        if self.rows is not None:
            return tensor.detach()[0]
        if self.shards:
            return tensor.detach().flatten()[: -(-tensor.numel() // self.shards)]
        return tensor.detach().float()

    def group(self) -> _core.CommGroup:
        if self.rows is None:
            return _core.CommGroup()
        return _core.CommGroup(_core.CommGroupType.Strided, self.group_size, self.group_stride)

    def split(self, array: Array) -> list[Array]:
        """A value for each replica, or one for all."""
        if self.rows is not None:
            return [array[row, ...] for row in self.rows]
        if self.shards:
            return np.split(np.pad(array.ravel(), (0, -array.size % self.shards)), self.shards)
        return [array.astype(np.float32)]

    def join(self, values: Sequence[Array]) -> Array:
        """From a value for each replica, or one for all."""
        if self.rows is not None:
            return np.stack([values[self.rows.index(row) % len(values)] for row in range(self.shape[0])])
        if self.shards:
            parts = [values[replica % len(values)] for replica in range(self.shards)]
            return np.concatenate(parts)[: math.prod(self.shape)].reshape(self.shape)
        return values[0]


def replicaGrouping(
    parameter: nn.Parameter,
    comm_group_type: CommGroupType,
    shards: int,
    variable_retrieval_mode: VariableRetrievalMode = VariableRetrievalMode.OnePerGroup,
) -> None:
    """Gives each group of `shards` replicas its own value of a parameter, which splits a layer between replicas.

    Call it as a method of the parameter, before the model is compiled. Axis 0 of the parameter must have a row for each
    group, and the model sees only its own group's row. docs/pytorch-memory.md is the manual.
    """
    if not isinstance(comm_group_type, CommGroupType) or not isinstance(variable_retrieval_mode, VariableRetrievalMode):
        raise InputError("replicaGrouping takes a CommGroupType, a number of replicas and a VariableRetrievalMode")
    _groupings[parameter] = comm_group_type, shards, variable_retrieval_mode


# PopTorch's scripts call it as a method of a model's parameter.
nn.Parameter.replicaGrouping = replicaGrouping  # type: ignore[attr-defined]


def grouping_of(tensor: Tensor) -> object:
    return _groupings.get(tensor) if len(_groupings) else None


def _grouped(name: str, tensor: Tensor, replicas: int) -> Distribution:
    """For `AllReplicas`, it gives the parameter a row for each replica if it has only one for each group."""
    kind, size, retrieval = _groupings[tensor]
    size = {CommGroupType.All: replicas, CommGroupType.NoGrouping: 1}.get(kind, size)
    if not isinstance(size, int) or size < 1 or replicas % size != 0:
        raise InputError(f"the groups of '{name}', of {size!r} replicas each, do not divide the {replicas} replicas")
    count, is_orthogonal = replicas // size, kind == CommGroupType.Orthogonal
    groups = [replica % count if is_orthogonal else replica // size for replica in range(replicas)]
    one_for_each = retrieval == VariableRetrievalMode.AllReplicas
    if one_for_each and count != replicas and tensor.shape[:1] == (count,):
        tensor.data = tensor.data[groups]
    if tensor.shape[:1] != (replicas if one_for_each else count,):
        raise InputError(
            f"'{name}' has the shape {list(tensor.shape)}, and its axis 0 must have a row for each of {count} groups"
        )
    rows = list(range(replicas)) if one_for_each else groups
    return Distribution(list(tensor.shape), rows, size, count if is_orthogonal else 1)


def seen_by_the_model(model: nn.Module, options: Options) -> dict[str, Distribution]:
    """Those that change a tensor's shape or type while the model is traced. Shards are joined before any use."""
    found = {
        name: _grouped(name, tensor, options.replication_factor)
        for name, tensor in model.named_parameters()
        if grouping_of(tensor)
    }
    for name, tensor in model.named_buffers() if options.Precision.running_statistics_always_float else ():
        is_narrow = tensor.dtype in (torch.float16, torch.bfloat16)
        if is_narrow and name.rpartition(".")[2] in ("running_mean", "running_var"):
            found[name] = Distribution(list(tensor.shape), widened=True)
    return found
