"""The loss functions whose own code in PyTorch does not work on stand-ins as it does on the host's tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from ipusim.torch.trace.operations import aten


class _CheckingOnDevice(TorchDispatchMode):
    """For a function that branches on a tensor only to raise an exception: the device makes the check as it runs."""

    def __init__(self, complaint: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.complaint = complaint

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (aten.is_nonzero.default, aten._local_scalar_dense.default):
            aten._assert_async.msg(~args[0], self.complaint)
            return False
        return func(*args, **(kwargs or {}))


def _gaussian_nll_loss(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with _CheckingOnDevice("var has negative entry/entries"):
        return func(*args, **kwargs)


def _ctc_loss(
    func: Callable[..., Any],
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    *rest: Any,
    **named: Any,
) -> Any:
    """PyTorch would copy a list of lengths straight into the memory of a new tensor, which a stand-in does not have."""
    return func(log_probs, targets, torch.as_tensor(input_lengths), torch.as_tensor(target_lengths), *rest, **named)


def _linear_cross_entropy(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The options choose a host kernel that works through the batch in chunks. The loss is the same without them."""
    return func(*args, **kwargs | {"options": None})


def _multilabel_margin_loss(func: Callable[..., Any], x: Any, *args: Any, **kwargs: Any) -> Any:
    """For a sample without a batch axis the host gives a scalar, where PyTorch's shape function has a vector."""
    loss = func(x, *args, **kwargs)
    return loss.reshape(()) if x.dim() < 2 else loss


def _multi_margin_loss(func: Callable[..., Any], x: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
    """For a target without axes the host gives a scalar, where PyTorch's shape function has a vector."""
    loss = func(x, target, *args, **kwargs)
    return loss.reshape(()) if target.dim() == 0 else loss


#: Each takes PyTorch's function and then its arguments.
LOSS_ADAPTERS: dict[Any, Callable[..., Any]] = {
    functional.gaussian_nll_loss: _gaussian_nll_loss,
    functional.ctc_loss: _ctc_loss,
    torch.ctc_loss: _ctc_loss,
    functional.multi_margin_loss: _multi_margin_loss,
    functional.multilabel_margin_loss: _multilabel_margin_loss,
    functional.linear_cross_entropy: _linear_cross_entropy,
}
