"""Checks for the operators whose results PyTorch leaves partly open. Each compares what is defined."""

import dataclasses
import math

import torch
from torch.utils._pytree import tree_map_only

from samples.cases import check_values
from samples.comparison import Wrong, require, require_close, require_same_form

_CHECKS = {}


def checks(names):
    def add(check):
        _CHECKS.update(dict.fromkeys(names.split(), check))
        return check

    return add


def check_for(name):
    return _CHECKS.get(name, check_values)


def without_draws(name, sample):
    """Where random numbers are only one step of a layer, it is given them or does without, and so has one result."""
    if name.startswith("nn.functional.fractional_max_pool"):
        axes, x = int(name[-2]), sample.input
        images = x.shape[0] if x.dim() == axes + 2 else 1
        sample.kwargs.setdefault("_random_samples", torch.rand(images, x.shape[-axes - 1], axes).to(x.dtype))
    elif name == "nn.functional.scaled_dot_product_attention":
        sample.kwargs["dropout_p"] = 0.0
    elif name == "nn.functional.multi_head_attention_forward":
        sample.kwargs["training"] = False
    return sample


def compares_values(case):
    has_values = any(isinstance(y, torch.Tensor) and y.numel() for y in case.expected.outputs)
    return has_values and case.check is not _uninitialised


def arguments_of(case):
    return case.function.arguments([x.detach() for x in case.tensors])


def _argument(case, position, name, default):
    args, kwargs = arguments_of(case)
    return args[position] if position < len(args) else kwargs.get(name, default)


@checks("empty empty_like empty_strided empty_permuted new_empty new_empty_strided")
def _uninitialised(case, found):
    require_same_form(found.outputs, case.expected.outputs)


@checks("masked.amax masked.amin masked.logsumexp")
def _masked_extremes(case, found):
    """PyTorch leaves the result open where every element is masked. Each side gives the limit of its own int64."""
    [expected], wide, narrow = case.expected.outputs, torch.iinfo(torch.int64), torch.iinfo(torch.int32)
    if expected.dtype != torch.int64:
        return check_values(case, found)
    expected = expected.masked_fill(expected == wide.min, narrow.min).masked_fill(expected == wide.max, narrow.max)
    return require_close(found.outputs, [expected])


@checks("native_group_norm")
def _without_gaps(case, found):
    """The host's kernel reads a weight or a bias as if it were contiguous, so it is given tensors that are."""
    if not case.with_gradients:
        arguments = case.function.arguments

        def dense(*tensors):
            args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.contiguous, arguments(tensors))
            return torch.native_group_norm(*args, **kwargs)

        case = dataclasses.replace(case, function=dense)
        require(case.run_on_host(), "the host rejects the contiguous tensors")
    check_values(case, found)


def _with_rounding_errors(x):
    """Each element is moved by as much as rounding to its type might have moved it, and the result is a float64."""
    if not x.is_floating_point():
        return x
    errors = (torch.rand(x.shape, dtype=torch.float64) - 0.5) * torch.finfo(x.dtype).eps
    return (x.detach().double() * (1 + errors)).requires_grad_(x.requires_grad)


@checks("nn.functional.multi_head_attention_forward")
def _ill_conditioned(case, found):
    """The samples' scores are in the thousands, so one rounding of an input can move a result beyond the tolerance.

    The host may then be near the truth by luck. Its error is taken as at least that of an exact computation on inputs
    with one rounding error each.
    """
    try:
        return check_values(case, found)
    except Wrong:
        nearby = dataclasses.replace(case, tensors=list(map(_with_rounding_errors, case.tensors)))
    for field in ("outputs", "gradients"):
        ours, hosts, moved, truths = (
            getattr(one, field) for one in (found, case.expected, nearby.precise, case.precise)
        )
        worse = [
            host if host is None or (host - truth).abs().max() > (other - truth).abs().max() else other.to(host.dtype)
            for host, other, truth in zip(hosts, moved, truths, strict=True)
        ]
        require_close(ours, worse, lambda truths=truths: truths, field[:-1])
    return None


def _picking(names, axis_position):
    """Of equal elements any may be picked, so the indices must be distinct and lead to the right values."""

    @checks(names)
    def check(case, found):
        if len(found.outputs) == 1 or arguments_of(case)[1].get("stable"):
            return check_values(case, found)
        require_same_form(found.outputs, case.expected.outputs)
        x, axis = torch.atleast_1d(_argument(case, 0, "input", None)), _argument(case, axis_position, "dim", -1)
        values, indices, expected = (
            y.unsqueeze(axis) if y.dim() < x.dim() else y for y in (*found.outputs, case.expected.outputs[0])
        )
        require(((indices >= 0) & (indices < x.shape[axis])).all(), "an index is out of range")
        require(indices.sort(axis).values.diff(dim=axis).all(), "an index is repeated")
        require_close([x.gather(axis, indices)], [values], what="indexed element")
        if names == "topk" and not _argument(case, 4, "sorted", True):
            values, expected = values.sort(axis).values, expected.sort(axis).values
        require_close([values], [expected])
        if case.with_gradients:
            gradient = torch.zeros_like(x).scatter(axis, indices, case.cotangents[0].reshape(indices.shape))
            require_close(found.gradients, [gradient.reshape(case.expected.gradients[0].shape)], what="gradient")
        return None


_picking("topk", 2)
_picking("kthvalue", 2)
_picking("median nanmedian mode sort", 1)


@checks("argsort")
def _sorting_indices(case, found):
    if arguments_of(case)[1].get("stable"):
        return check_values(case, found)
    require_same_form(found.outputs, case.expected.outputs)
    x, axis = _argument(case, 0, "input", None), _argument(case, 1, "dim", -1)
    ours, theirs = found.outputs[0], case.expected.outputs[0]
    require_close([ours.sort(axis).values], [theirs.sort(axis).values], what="sorted index")
    return require_close([x.gather(axis, ours)], [x.gather(axis, theirs)], what="indexed element")


def require_same_distribution(found, expected):
    """Kolmogorov and Smirnov's test of two samples, which two right ones fail less than once in a million times."""
    ours, theirs = found.double().flatten().sort().values, expected.double().flatten().sort().values
    if count := len(ours):
        points = torch.cat([ours, theirs])
        distance = (torch.searchsorted(ours, points) - torch.searchsorted(theirs, points)).abs().max() / count
        require(
            distance <= math.sqrt(math.log(2e6) / count), f"the draws' distribution is {distance:.2f} from the host's"
        )
        require(len(theirs.unique()) < 10 or len(ours.unique()) > 1, "the draws are all the same")


def _drawing(names, possible):
    """`possible` takes the draws and the operator's arguments, and says which draws are within the distribution."""

    @checks(names)
    def check(case, found):
        require_same_form(found.outputs, case.expected.outputs)
        args, kwargs = arguments_of(case)
        require(possible(found.outputs[0], *args, **kwargs).all(), "a draw is impossible")
        require_same_distribution(found.outputs[0], case.expected.outputs[0])
        require_close(found.gradients, case.expected.gradients, what="gradient")


def _between(y, *args, **kwargs):
    *lows, high = [0, *(arg for arg in args if isinstance(arg, int))]
    return (y >= lows[-1]) & (y < high) & (y == y.long())


def _category(y, weights, num_samples, replacement=False):
    if not ((y >= 0) & (y < weights.shape[-1])).all():
        return torch.tensor(False)
    return (weights.gather(-1, y) > 0) & (replacement or y.sort().values.diff().all())


# A normal draw is more than 7 deviations from its mean once in 4e11 times.
# The entry for rand_like calls randn_like, and that for a number as the mean takes the deviation first.
_drawing("randn randn_like rand_like", lambda y, *args, **kwargs: y.abs() < 7)
_drawing("normal.in_place", lambda y, x, mean, std: (y - mean).abs() <= 7 * std)
_drawing("normal.number_mean", lambda y, std, mean, *args, **kwargs: (y - mean).abs() <= 7 * std)
_drawing("normal", lambda y, mean, std, *args, **kwargs: (y - mean).abs() <= 7 * std)
_drawing("log_normal", lambda y, x, mean, std: (y.double().log() - mean).abs() <= 7 * std)
_drawing("uniform", lambda y, x, low, high: (y >= low) & (y <= high))
_drawing("randint randint_like", _between)
_drawing("cauchy", lambda y, *args: ~y.isnan())
_drawing("exponential", lambda y, *args: (y >= 0) & y.isfinite())
_drawing("geometric", lambda y, *args: (y >= 1) & (y == y.long()))
_drawing("bernoulli", lambda y, p: ((y == 0) & (p < 1)) | ((y == 1) & (p > 0)))
_drawing("multinomial", _category)


def _dropping(name, trains_by_default, channel_axes=lambda rank: rank):
    """Each element is kept or dropped, together with all that share its first `channel_axes(rank)` axes."""

    @checks(" ".join(f"nn.functional.{one}" for one in name.split()))
    def check(case, found):
        x, p = _argument(case, 0, "input", None), _argument(case, 1, "p", 0.5)
        if not _argument(case, 2, "training", trains_by_default) or p in (0, 1) or not x.numel():
            return check_values(case, found)
        require_same_form(found.outputs, case.expected.outputs)
        slope, offset, dropped = 1 / (1 - p), 0, 0
        if "alpha" in name:
            # Klambauer and others, "Self-normalizing neural networks": SELU's limit stands for a dropped element.
            limit = -1.7580993408473766
            slope = ((1 - p) * (1 + p * limit**2)) ** -0.5
            offset = -slope * p * limit
            dropped = slope * limit + offset
        y, if_kept = found.outputs[0].double(), x.double() * slope + offset
        nearer = ((y - dropped).abs() - (y - if_kept).abs()).reshape(*x.shape[: channel_axes(x.dim())], -1).sum(-1)
        kept = (nearer > 0).reshape(nearer.shape + (1,) * (x.dim() - nearer.dim()))
        # A half is rounded after each of the steps, whose results are greater than a sum that cancels.
        error = (y - torch.where(kept, if_kept, dropped)).abs()
        require(
            (error <= 4 * torch.finfo(x.dtype).eps * (if_kept.abs() + 2)).all(),
            "an element is neither kept nor dropped",
        )
        # Hoeffding's bound, again for once in a million times.
        share = kept.double().mean()
        require(abs(share - (1 - p)) <= math.sqrt(math.log(2e6) / 2 / kept.numel()), f"a share of {share:.2f} is kept")
        if case.with_gradients:
            require_close(found.gradients, [case.cotangents[0] * kept * slope], what="gradient")
        return None


_dropping("dropout", True)
_dropping("dropout2d", True, lambda rank: 2)
_dropping("dropout3d", True, lambda rank: 2 if rank == 5 else 1)
_dropping("alpha_dropout", False)
_dropping("feature_alpha_dropout.with_train", False, lambda rank: 2)


@checks("nn.functional.rrelu")
def _random_slopes(case, found):
    if not _argument(case, 3, "training", False):
        return check_values(case, found)
    require_same_form(found.outputs, case.expected.outputs)
    x, y = _argument(case, 0, "input", None), found.outputs[0]
    lower, upper = _argument(case, 1, "lower", 1 / 8), _argument(case, 2, "upper", 1 / 3)
    slopes = torch.where(x > 0, 1, (y / x).nan_to_num(lower).clamp(lower, upper))
    require_close([y], [x * slopes])
    if case.with_gradients:
        require_close(found.gradients, [case.cotangents[0] * slopes], what="gradient")
    return None
