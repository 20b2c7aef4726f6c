"""Searches that are written in terms of other operations: CTC's beam search, and two of point clouds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ipusim.errors import InputError
from ipusim.torch.control import for_loop

_IMPOSSIBLE = -math.inf


def _extended_beams(
    step: Tensor, labels: Tensor, counts: Tensor, in_blank: Tensor, in_label: Tensor, blank: int
) -> list[Tensor]:
    """One step in time. A beam is a prefix, padded with -1, and its log probabilities of ending in a blank or not."""
    width, classes = labels.shape[1], step.shape[1]
    total, places, every = torch.logaddexp(in_blank, in_label), torch.arange(labels.shape[2]), torch.arange(classes)
    at_last = places == counts[..., None] - 1
    last = torch.where(at_last, labels, -1).amax(-1)
    repeats = last[..., None] == every
    longer = torch.where(repeats, in_blank[..., None], total[..., None]) + step[:, None]
    longer = torch.where(every == blank, _IMPOSSIBLE, longer)
    same_label = in_label + torch.where(repeats, step[:, None], _IMPOSSIBLE).amax(-1)

    # Where beam j is beam i with one more label, that extension of i is no new beam, and adds to j instead.
    alive = total > _IMPOSSIBLE
    follows = (labels[:, :, None] == torch.where(at_last, -1, labels)[:, None]).all(-1)
    follows = follows & alive[:, :, None] & (alive & (counts > 0))[:, None]
    joining = longer.gather(2, last.clamp(min=0)[:, None].expand(-1, width, -1))
    same_label = torch.logaddexp(same_label, torch.where(follows, joining, _IMPOSSIBLE).amax(1))
    longer = torch.where(follows.float() @ repeats.float() > 0, _IMPOSSIBLE, longer).flatten(1)

    ends_blank = torch.cat([total + step[:, blank, None], torch.full_like(longer, _IMPOSSIBLE)], 1)
    ends_label = torch.cat([same_label, longer], 1)
    best = torch.logaddexp(ends_blank, ends_label).topk(width).indices
    grows = best >= width
    parent = torch.where(grows, (best - width) // classes, best)
    labels, counts = labels.gather(1, parent[..., None].expand_as(labels)), counts.gather(1, parent)
    labels = torch.where(
        grows[..., None] & (places == counts[..., None]), ((best - width) % classes)[..., None], labels
    )
    return [labels, counts + grows, ends_blank.gather(1, best), ends_label.gather(1, best)]


@torch.no_grad()
def ctc_beam_search_decoder(
    probs: Tensor, lengths: Tensor, blank: int = 0, beam_width: int = 100, top_paths: int = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the most probable label sequences for the output of a model that was trained with a CTC loss.

    `probs` has log probabilities of shape `[time, batch, classes]`, `lengths` has each sequence's number of time steps,
    and `blank` is the class that stands for no label. The search keeps `beam_width` candidates at each step.

    The result is three tensors, for the best `top_paths` candidates: their log probabilities and their lengths, each of
    shape `[batch, top_paths]`, and their labels, of shape `[batch, top_paths, time]` and padded with blanks. If there
    are too few candidates, the rest have a log probability of minus infinity.
    """
    if probs.dim() != 3 or lengths.shape != probs.shape[1:2]:
        raise InputError(
            f"expected [time, batch, classes] and [batch], not {list(probs.shape)} and {list(lengths.shape)}"
        )
    times, batch, classes = probs.shape
    if not (0 <= blank < classes and 1 <= top_paths <= beam_width):
        raise InputError("the blank must be one of the classes, and top_paths from 1 to beam_width")

    def advance(time: Tensor, *beams: Tensor) -> list[Tensor]:
        labels, counts, in_blank, in_label = beams
        # After its end, a sequence has only blanks.
        only_blank = torch.where(torch.arange(classes) == blank, 0.0, _IMPOSSIBLE)
        step = torch.where((time < lengths)[:, None], probs[time][0].float(), only_blank)
        return [time + 1, *_extended_beams(step, labels, counts, in_blank, in_label, blank)]

    none = torch.full((batch, beam_width), _IMPOSSIBLE)
    first = [torch.zeros(1, dtype=torch.long), torch.full((batch, beam_width, times), -1)]
    first += [
        torch.zeros(batch, beam_width, dtype=torch.long),
        torch.where(torch.arange(beam_width) == 0, 0.0, none),
        none,
    ]
    labels, counts, in_blank, in_label = (one[:, :top_paths] for one in for_loop(times, advance, first)[1:])
    scores = torch.logaddexp(in_blank, in_label)
    exists = scores > _IMPOSSIBLE
    labels = torch.where((labels >= 0) & exists[..., None], labels, blank)
    return scores.to(probs.dtype), (counts * exists).int(), labels.int()


def _as_points(x: Tensor) -> Tensor:
    return x.reshape(len(x), -1).float()


def _farthest(points: Tensor, count: int, first: Tensor) -> Tensor:
    def pick(number: Tensor, chosen: Tensor, distances: Tensor, picks: Tensor) -> list[Tensor]:
        distances = torch.minimum(distances, (points - points[chosen]).square().sum(1))
        return [number + 1, distances.argmax()[None], distances, picks.index_put((number,), chosen)]

    start = [torch.zeros(1, dtype=torch.long), first, torch.full((len(points),), math.inf)]
    return for_loop(count, pick, [*start, torch.zeros(count, dtype=torch.long)])[3]


@torch.no_grad()
def fps(src: Tensor, ptr: Sequence[int], ratio: float = 0.5, random_start: bool = False) -> Tensor:
    """Samples point clouds by repeatedly taking the point farthest from those taken, and returns the points' indices.

    `src` has a point in each row, and cloud i is the rows from `ptr[i]` up to `ptr[i + 1]`. The fraction `ratio` of
    each cloud is taken, rounded up. Sampling begins at a cloud's first point, or with `random_start` at a random one.
    """
    bounds = [int(bound) for bound in ptr]
    if len(bounds) < 2 or bounds != sorted(bounds) or (bounds[0], bounds[-1]) != (0, len(src)) or not len(src):
        raise InputError(f"ptr must rise from 0 to the number of points, which is {len(src)}, and is {bounds}")
    if not 0 < ratio <= 1:
        raise InputError(f"the ratio must be over 0 and at most 1, not {ratio}")
    points, found = _as_points(src), []
    for begin, end in itertools.pairwise(bounds):
        if end > begin:
            first = torch.randint(end - begin, (1,)) if random_start else torch.zeros(1, dtype=torch.long)
            count = max(math.ceil(round((end - begin) * ratio, 6)), 1)
            found.append(_farthest(points[begin:end], count, first) + begin)
    return torch.cat(found)


@torch.no_grad()
def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | Sequence[int] | None = None, batch_y: Tensor | Sequence[int] | None = None
) -> Tensor:
    """Returns, for each point (row) of `x`, the index of the nearest point of `y` that belongs to the same example.

    `batch_x` and `batch_y` give the number of each point's example. By default all the points belong to one.
    """
    x, y = _as_points(x), _as_points(y)
    of_x, of_y = (
        torch.zeros(len(points), dtype=torch.long) if batch is None else torch.as_tensor(batch)
        for points, batch in ((x, batch_x), (y, batch_y))
    )
    if x.shape[1] != y.shape[1] or of_x.shape != (len(x),) or of_y.shape != (len(y),):
        raise InputError("nearest needs points with equally many coordinates, and an example's number for each point")
    together = of_x[:, None] == of_y
    torch._assert_async(together.any(1).all(), "an example has points in x and none in y")
    return torch.where(together, (x[:, None] - y).square().sum(2), math.inf).argmin(1)
