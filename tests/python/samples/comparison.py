"""When a result of the device counts as the host's."""

import torch

#: Relative and absolute, by the type of the result. Integers and truth values must be equal.
TOLERANCES = {
    torch.bfloat16: (1.6e-2, 1e-3),
    torch.float16: (2e-3, 1e-4),
    torch.float32: (1e-4, 1e-5),
    torch.float64: (1e-4, 1e-5),
}

#: How many times the host's own rounding error the device's may be.
ERROR_RATIO = 4


class Wrong(AssertionError):
    """The device's result is not the host's."""

    def __init__(self, problem, place=()):
        super().__init__(problem)
        #: The index of the first element that differs, if that is the problem.
        self.place = place


def require(condition, problem):
    if not condition:
        raise Wrong(problem)


def describe(value):
    """Short enough for a line of a report."""
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"({', '.join(map(describe, value))})"
    if isinstance(value, dict):
        return ", ".join(f"{key}={describe(member)}" for key, member in value.items())
    return repr(value)[:40]


def require_same_form(found, expected, what="result"):
    """Both are lists, whose tensors must have the same types and shapes, and whose other members must be equal."""
    require(len(found) == len(expected), f"the {what}s are {describe(found)}, not {describe(expected)}")
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        same = describe(ours) == describe(theirs) and (isinstance(theirs, torch.Tensor) or ours == theirs)
        require(same, f"{what} {index} is {describe(ours)}, not {describe(theirs)}")


def _near(found, expected, slack=0.0):
    if not found.is_floating_point():
        return found == expected
    relative, absolute = TOLERANCES[found.dtype]
    # The device holds a float64 in 32 bits, so one beyond their range is infinite.
    rounded = expected.to(torch.float32 if found.dtype == torch.float64 else found.dtype).double()
    expected = torch.where(rounded.isinf(), rounded, expected.double())
    return torch.isclose(found.double(), expected, relative, absolute, equal_nan=True) | (
        (found - expected).abs() <= slack
    )


def require_close(found, expected, precise=lambda: None, what="result", pointwise=False):
    """Compares two lists of results.

    A long computation can be further from the truth than the tolerance on the host too. So where a tensor misses the
    host's, `precise()` may give the same list computed in float64. The tensor is then compared with that, and the
    error may also be ERROR_RATIO times the host's own. That is the host's greatest, since it is chance which sums
    round well; but if the function is `pointwise`, it is that of the same element.
    """
    require_same_form(found, expected, what)
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        if not isinstance(theirs, torch.Tensor):
            continue
        near = _near(ours, theirs)
        if not near.all() and theirs.is_floating_point() and (truths := precise()) is not None:
            truth = truths[index]
            if truth is not None and truth.shape == theirs.shape:
                host_error = (theirs.double() - truth).abs().nan_to_num(0, 0)
                near |= _near(ours, truth, ERROR_RATIO * (host_error if pointwise else host_error.max()))
        if not near.all():
            place = tuple((~near).nonzero()[0].tolist())
            raise Wrong(
                f"{what} {index} is {ours[place].item()} at {list(place)}, not {theirs[place].item()}; "
                f"{int((~near).sum())} of its {near.numel()} elements differ",
                place,
            )
