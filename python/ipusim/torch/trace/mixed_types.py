"""Products of float16 and float32, such as those of half inputs and float weights, which PyTorch refuses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from ipusim.torch.recording import current
from ipusim.torch.trace.nodes import arguments_of, map_arguments

_PRODUCTS = (
    "linear bilinear matmul __matmul__ __rmatmul__ mm bmm mv dot addmm addmv addbmm baddbmm einsum tensordot prelu "
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d multi_head_attention_forward "
    "lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell"
)
_NAMES = frozenset(_PRODUCTS.split())
_MIXED = frozenset({torch.float16, torch.float32})


def with_one_float_type(name: str, args: Any, kwargs: Any, downcasts: bool) -> Any:
    """The arguments of the function of that name, converted if it needs one type and they have the two."""
    if name not in _NAMES or "out" in kwargs or torch.is_autocast_enabled("cpu"):
        return args, kwargs
    if not {tensor.dtype for tensor in arguments_of(Tensor, (args, kwargs))} >= _MIXED:
        return args, kwargs
    dtype = torch.float16 if downcasts else torch.float32
    return map_arguments(lambda tensor: tensor.to(dtype) if tensor.dtype in _MIXED else tensor, Tensor, (args, kwargs))


@contextmanager
def recurrences_of_either_type() -> Iterator[None]:
    """A recurrent module checks its input's type by itself, before it calls any function."""
    usual = nn.RNNBase.check_input

    def check(module: nn.RNNBase, input: Tensor, batch_sizes: Tensor | None) -> None:
        dtype = next(module.parameters()).dtype
        usual(module, input.to(dtype) if current.get() and {input.dtype, dtype} == _MIXED else input, batch_sizes)

    with mock.patch.object(nn.RNNBase, "check_input", check):
        yield
