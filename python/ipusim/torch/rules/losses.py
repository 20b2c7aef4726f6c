"""Losses. PyTorch's own decompositions serve for most of those that work element by element."""

import enum

import torch
from torch import Tensor

from ipusim import _core
from ipusim._core import DataType, Value, equal, not_equal, select
from ipusim.torch.rules.table import Call, decomposition, floats, rule, total

_Reduction = enum.IntEnum("_Reduction", ["none", "mean", "sum"], start=0)

#: Where binary cross entropy cuts its logarithms off.
_LEAST_LOGARITHM = -100


class _Targets:
    """The classes that a negative log likelihood picks. Its tensors have the input's axes, with 1 for the classes."""

    def __init__(self, call: Call, x: Value, target: Value, weight: Value | None, ignore_index: int) -> None:
        self.axis = min(x.rank - 1, 1)
        shape = [1 if axis == self.axis else extent for axis, extent in enumerate(x.shape)]
        target = _core.reshape(_core.cast(target, DataType.int32), shape)
        self.counts = not_equal(target, max(min(ignore_index, 2**31 - 1), -(2**31)))
        self.classes = select(self.counts, target, 0)
        weights = call.value(1, DataType.float32) if weight is None else _core.gather(weight, self.classes, 0, False)
        self.weights = select(self.counts, floats(weights), 0)


@rule("nll_loss_forward nll_loss2d_forward")
def _likelihood(
    call: Call, x: Value, target: Value, weight: Value | None, reduction: int, ignore_index: int
) -> list[Value]:
    targets = _Targets(call, x, target, weight, ignore_index)
    # The graph's gather would count a negative class from the end, where the host refuses it.
    picked = _core.gather_elements(x, select(targets.classes < 0, 2**31 - 1, targets.classes), targets.axis)
    losses = select(targets.counts, -floats(picked), 0) * targets.weights
    total_weight = total(targets.weights, range(x.rank))
    if reduction == _Reduction.none:
        return [losses, total_weight if x.rank == 1 else call.value(0)]
    loss = total(losses, range(x.rank))
    return [loss / total_weight if reduction == _Reduction.mean else loss, total_weight]


@rule("nll_loss_backward nll_loss2d_backward")
def _likelihood_backward(
    call: Call,
    g: Value,
    x: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignore_index: int,
    total_weight: Value,
) -> Value:
    targets = _Targets(call, x, target, weight, ignore_index)
    g = _core.reshape(floats(g), targets.classes.shape if reduction == _Reduction.none else [])
    # The sum is made again, since the forward operation's is rounded, and in half precision may have overflowed.
    g = g / total(targets.weights, range(x.rank)) if reduction == _Reduction.mean else g
    is_picked = equal(call.positions(x, targets.axis), select(targets.counts, targets.classes, -1))
    return select(is_picked, call.value(-g * targets.weights), 0)


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses if reduction == _Reduction.none else losses.mean() if reduction == _Reduction.mean else losses.sum()


@decomposition("binary_cross_entropy")
def _binary_cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = 1) -> Tensor:
    """No logarithm is taken of 0, so a probability of 0 or 1 raises no floating-point exception."""
    p, target = x.float(), target.float()
    if_true = torch.where(p == 0, _LEAST_LOGARITHM, torch.where(p == 0, 1, p).log().clamp_min(_LEAST_LOGARITHM))
    if_false = torch.where(p == 1, _LEAST_LOGARITHM, torch.where(p == 1, 0, -p).log1p())
    losses = (target - 1) * if_false - target * if_true
    return _reduced(losses if weight is None else losses * weight, reduction)


@decomposition("smooth_l1_loss_backward")
def _smooth_l1_backward(g: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    """A difference that is NaN has a slope that is NaN."""
    difference = x.float() - target.float()
    slopes = torch.where(difference.abs() >= beta, difference.sign(), difference / (beta or 1))
    return slopes * g / (x.numel() if reduction == _Reduction.mean else 1)


def _per_sample(g: Tensor, x: Tensor, reduction: int) -> Tensor:
    """The gradient of each term of a margin loss, which is a mean over the classes of each row of `x`."""
    return g.reshape(-1, 1) / (x.numel() if reduction == _Reduction.mean else x.shape[1])


def _margins(x: Tensor, target: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """As [samples, classes]: what the target lacks of its margin over each other class, and which class it is."""
    rows, target = torch.atleast_2d(x).float(), target.reshape(-1, 1)
    is_target = torch.arange(rows.shape[1]) == target
    excess = margin - rows.gather(1, target) + rows
    return torch.where((excess > 0) & ~is_target, excess, 0), is_target


def _weighted(rows: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    return rows if weight is None else rows * weight.reshape(-1)[target.reshape(-1, 1)]


@decomposition("multi_margin_loss")
def _margin(
    x: Tensor, target: Tensor, p: int = 1, margin: float = 1, weight: Tensor | None = None, reduction: int = 1
) -> Tensor:
    excess, _ = _margins(x, target, margin)
    return _reduced(_weighted(excess**p, target, weight).mean(1), reduction)


@decomposition("multi_margin_loss_backward")
def _margin_backward(
    g: Tensor, x: Tensor, target: Tensor, p: int, margin: float, weight: Tensor | None = None, reduction: int = 1
) -> Tensor:
    excess, is_target = _margins(x, target, margin)
    slopes = _weighted(excess.sign() if p == 1 else 2 * excess, target, weight)
    slopes = torch.where(is_target, -slopes.sum(1, keepdim=True), slopes)
    return (slopes * _per_sample(g, excess, reduction)).reshape(x.shape)


def _label_margins(x: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As [samples, labels, classes]: what each label lacks of its margin over each other class, and which class it is.

    The third result says which classes are labels. A sample's labels end at its first negative one.
    """
    rows, target = torch.atleast_2d(x).float(), torch.atleast_2d(target)
    is_listed = (target < 0).cumsum(1) == 0
    is_class = is_listed[..., None] & (target[..., None] == torch.arange(rows.shape[1]))
    is_target = is_class.any(1)
    excess = 1 - rows.gather(1, torch.where(is_listed, target, 0))[..., None] + rows[:, None]
    return torch.where(is_listed[..., None] & ~is_target[:, None] & (excess > 0), excess, 0), is_class, is_target


@decomposition("multilabel_margin_loss_forward")
def _multilabel_margin(x: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    excess, _, is_target = _label_margins(x, target)
    loss = _reduced(excess.sum(1).mean(1).reshape(x.shape[:-1]), reduction)
    return loss.to(x.dtype), is_target.to(x.dtype).reshape(target.shape)


@decomposition("multilabel_margin_loss_backward")
def _multilabel_margin_backward(g: Tensor, x: Tensor, target: Tensor, reduction: int, is_target: Tensor) -> Tensor:
    excess, is_class, _ = _label_margins(x, target)
    active = excess > 0
    slopes = active.sum(1) - (active.sum(2, keepdim=True) * is_class).sum(1)
    return (slopes * _per_sample(g, slopes, reduction)).reshape(x.shape).to(x.dtype)
