"""The fused form of `scaled_dot_product_attention`, which PyTorch chooses in inference where the shapes allow it."""

import math

import torch
from torch import Tensor

from ipusim import _core
from ipusim._core import Value
from ipusim.torch.rules.table import Call, decomposition, rule


def _scale_of(size: int, scale: float | None) -> float:
    return 1 / math.sqrt(size) if scale is None else scale


@rule("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    dropout_p: float = 0,
    is_causal: bool = False,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Value | None]:
    """The second result is for the host's backward operation, and ours does not read it."""
    return [
        _core.dot_product_attention(query, key, value, _scale_of(query.shape[-1], scale), attn_mask, is_causal),
        None,
    ]


@decomposition("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """For an inference model that takes gradients itself. It works the weights out again."""
    factor, sharers = _scale_of(query.shape[-1], scale), query.shape[1] // key.shape[1]
    g, q = gradient.float(), query.float()
    k, v = (x.float().repeat_interleave(sharers, 1) for x in (key, value))
    scores = q @ k.mT * factor
    if attn_mask is not None:
        scores = scores + attn_mask
    if is_causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -math.inf)
    weights = torch.ops.aten._safe_softmax(scores, -1)
    for_scores = weights * (g @ v.mT - (g * out).sum(-1, keepdim=True)) * factor
    for_key, for_value = (x.unflatten(1, (-1, sharers)).sum(2) for x in (for_scores.mT @ q, weights.mT @ g))
    return for_scores @ k, for_key, for_value
