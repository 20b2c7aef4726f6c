"""Products of float16 and float32, such as those of half inputs and float weights, which PyTorch refuses."""

from typing import Any

import torch
from torch import Tensor

from ipusim.torch.trace.nodes import arguments_of, map_arguments

_PRODUCTS = (
    "linear bilinear matmul __matmul__ __rmatmul__ mm bmm mv dot addmm addmv addbmm baddbmm einsum tensordot prelu "
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d multi_head_attention_forward "
    "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell"
)
_NAMES = frozenset(_PRODUCTS.split())


def with_one_float_type(name: str, args: Any, kwargs: Any, downcasts: bool) -> Any:
    """The arguments of the function of that name, converted if it needs one type and they have the two."""
    if name not in _NAMES or "out" in kwargs or torch.is_autocast_enabled("cpu"):
        return args, kwargs
    mixed = {torch.float16, torch.float32}
    if not mixed <= {tensor.dtype for tensor in arguments_of(Tensor, (args, kwargs))}:
        return args, kwargs
    dtype = torch.float16 if downcasts else torch.float32
    return map_arguments(lambda tensor: tensor.to(dtype) if tensor.dtype in mixed else tensor, Tensor, (args, kwargs))
