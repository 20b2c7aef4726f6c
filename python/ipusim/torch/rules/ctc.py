"""The loss of connectionist temporal classification (Graves et al., 2006), with its steps in time written out."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ipusim.torch.rules.table import decomposition

Lengths = Tensor | Sequence[int]


def _shifted(x: Tensor, distance: int, fill: float = -math.inf) -> Tensor:
    return F.pad(x, (distance, -distance), value=fill) if abs(distance) <= x.shape[1] else torch.full_like(x, fill)


class _Lattice:
    """Its states are each target's labels, with a blank before, between and after them. Tensors are [batch, states]."""

    def __init__(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Lengths, lengths: Lengths, blank: int
    ) -> None:
        longest = targets.shape[-1] if isinstance(lengths, Tensor) else max(lengths)
        self.steps, lengths = (torch.as_tensor(one).reshape(-1, 1) for one in (input_lengths, lengths))
        places = torch.arange(longest)
        is_label = places < lengths
        if targets.dim() == 1:
            targets = targets[torch.where(is_label, lengths.cumsum(0) - lengths + places, 0)]
        labels = torch.where(is_label, targets[:, :longest].long(), blank)
        self.labels = F.pad(torch.stack([torch.full_like(labels, blank), labels], 2).flatten(1), (0, 1), value=blank)
        states = torch.arange(2 * longest + 1)
        self.is_final = (states == 2 * lengths) | (states == 2 * lengths - 1)
        self.is_state = states <= 2 * lengths
        #: By direction in time: whether the blank next to a state may be left out on the way to it.
        self.may_skip = {way: self.labels != _shifted(self.labels, 2 * way, -1) for way in (1, -1)}
        #: [time, batch, states]
        self.emitted = log_probs.gather(2, self.labels.expand(len(log_probs), -1, -1))

    def entered(self, scores: Tensor, direction: int) -> Tensor:
        """The sum over the states from which each is entered, going forward (1) or backward (-1) in time."""
        skipped = torch.where(self.may_skip[direction], _shifted(scores, 2 * direction), -math.inf)
        return scores.logaddexp(_shifted(scores, direction)).logaddexp(skipped)


@decomposition("_ctc_loss")
def _loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    lengths: Lengths,
    blank: int = 0,
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    """Also gives the logarithms of the forward variables, as [batch, time, states]."""
    lattice = _Lattice(log_probs, targets, input_lengths, lengths, blank)
    alpha = torch.where(torch.arange(lattice.labels.shape[1]) == 0, 0.0, -math.inf).expand(lattice.labels.shape)
    alphas = []
    for time, emitted in enumerate(lattice.emitted):
        alpha = torch.where(time < lattice.steps, lattice.entered(alpha, 1) + emitted, alpha)
        alphas.append(alpha)
    loss = -torch.where(lattice.is_final, alpha, -math.inf).logsumexp(1)
    return loss.to(log_probs.dtype), torch.stack(alphas, 1).to(log_probs.dtype)


@decomposition("_ctc_loss_backward")
def _loss_backward(
    g: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    lengths: Lengths,
    loss: Tensor,
    alphas: Tensor,
    blank: int,
    zero_infinity: bool = False,
) -> Tensor:
    """As on the host, this is the gradient with respect to the inputs of a log softmax that gave `log_probs`."""
    lattice = _Lattice(log_probs, targets, input_lengths, lengths, blank)
    last = beta = torch.where(lattice.is_final, 0.0, -math.inf)
    betas = []
    for time in reversed(range(len(log_probs))):
        betas.append(torch.where(time + 1 < lattice.steps, lattice.entered(beta, -1), last))
        beta = betas[-1] + lattice.emitted[time]
    loss = loss[:, None]
    visits = torch.where(lattice.is_state, (alphas.transpose(0, 1) + torch.stack(betas[::-1]) + loss).exp(), 0)
    shares = torch.zeros_like(log_probs).scatter_add(2, lattice.labels.expand_as(visits), visits.to(log_probs.dtype))
    gradient = (log_probs.exp() - shares) * g[:, None]
    gradient = torch.where(loss == math.inf, 0 if zero_infinity else math.nan, gradient)
    return torch.where(torch.arange(len(log_probs))[:, None, None] < lattice.steps, gradient, 0)
