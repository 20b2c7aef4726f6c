"""The element-wise operators of `op_db` on the values that its samples lack: the limits of each type, both zeros,
subnormal and huge numbers, infinities, NaNs, and the points where a formula changes."""

import math

import torch
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, SampleInput

from samples.cases import Case, check_values
from samples.comparison import Wrong, describe
from samples.operators import OPERATORS, Invocation, is_pointwise, supports
from samples.refusals import Refusals
from samples.suite import Suite

TYPES = {name: getattr(torch, name) for name in "float32 float16 int32 int64 int8 uint8".split()}
#: With "traps" a floating-point exception stops the device, so it takes only what is finite and stays so on the host.
KINDS = [*TYPES, "traps", "gradient"]

#: They are not element-wise in their values: they are random, or only change the type.
_LEFT_OUT = "nn.functional.rrelu bfloat16 bool byte char short int long cdouble cfloat chalf".split()
_ORDINARY = [0.0, 0.25, 0.5, 1.0, 2.0, 3.0, 6.0, 7.5, 25.0]


def _values(kind):
    dtype = TYPES.get(kind, torch.float32)
    if dtype.is_floating_point:
        limits = torch.finfo(dtype)
        sizes = [*_ORDINARY, 1e-4, 1 - limits.eps, 88.5, 89.25, 1000.25, 1e10, 1e20]
        sizes += [limits.tiny / 8, limits.tiny, limits.max, math.inf, math.nan]
        sizes = _ORDINARY if kind == "gradient" else sizes
        return torch.tensor([sign * size for size in sizes for sign in (1, -1)]).to(dtype)
    # With an int64, results must fit in 32 bits too. The tests of values cover those that do not.
    limits = torch.iinfo(torch.int32 if dtype == torch.int64 else dtype)
    sizes = [0, 1, 2, 3, 7, 8, 10, 31, 32, 33, 63, 64, 127, 128, 254, 2**24 + 1, limits.max - 1, limits.max]
    numbers = {sign * size for size in sizes for sign in (1, -1)} | {limits.min}
    return torch.tensor(sorted(number for number in numbers if limits.min <= number <= limits.max), dtype=dtype)


def _samples(operator, kind):
    """Each is a list of operands, and a dictionary of other arguments."""
    values = _values(kind)
    if not isinstance(operator, BinaryUfuncInfo):
        if "polygamma" in operator.name:
            # At the poles the host gives the rounding error of a sine, magnified.
            values = values[(values > 0) | (values != values.floor()) | values.isinf()]
        samples = operator.sample_inputs_func(operator, "cpu", values.dtype, False)
        for sample in {describe([sample.args, sample.kwargs]): sample for sample in samples}.values():
            if not any(isinstance(x, torch.Tensor) for x in (*sample.args, *sample.kwargs.values())):
                yield [values, *sample.args], sample.kwargs
        return
    if operator.name in ("gcd", "lcm") and kind in ("int8", "int32"):
        # The least integer has no absolute value. With it the host gives negative divisors, or ends with a signal.
        values = values[1:]
    left, right = torch.cartesian_prod(values, values).unbind(1)
    if not values.is_floating_point() and operator.rhs_make_tensor_kwargs.get("exclude_zero"):
        # The host raises an error for the first, and its processor a signal for the second.
        kept = (right != 0) & ((right != -1) | (left != values.min()))
        left, right = left[kept], right[kept]
    if operator.name == "isclose" and kind == "traps":
        # PyTorch defines it by the difference, which can overflow on the host too.
        left, right = left[(left - right).isfinite()], right[(left - right).isfinite()]
    if operator.name == "float_power" and not values.is_floating_point():
        # It converts to float64, which the device holds in 32 bits, and there an odd exponent may become even.
        left, right = left[right.abs() < 2**24], right[right.abs() < 2**24]
    options = operator.sample_kwargs("cpu", values.dtype, left)[0]
    yield [left.clone(), right.clone()], options
    for number in (2, -3, 0.5, -2.0, 300, 2**24 + 1, math.inf) if operator.supports_rhs_python_scalar else ():
        yield [values, number], options


def _within_reach(function, kind):
    """The function's tensors, without the elements that the kind leaves out."""
    results = function(*function.tensors)
    results = results if isinstance(results, tuple) else [results]
    kept = torch.ones(len(function.tensors[0]), dtype=torch.bool)
    for x in (*function.tensors, *results):
        if kind in ("traps", "gradient"):
            kept &= x.isfinite()
        if x.dtype == torch.int64:
            kept &= x == x.int()
        if x.dtype == torch.float64:
            kept &= x.isinf() == x.float().isinf()
    return [x[kept].requires_grad_(kind == "gradient") for x in function.tensors]


def _check(case, found):
    """Adds the operands of the first wrong element to the message."""
    try:
        check_values(case, found)
    except Wrong as problem:
        operands = [x[problem.place].item() for x in case.tensors] if problem.place else "?"
        raise Wrong(f"for {operands}, {problem}") from None


def cases(name, kind):
    operator = OPERATORS[name]
    if not supports(name, kind):
        return
    for operands, options in _samples(operator, kind):
        function = Invocation(operator.op, SampleInput(operands[0], args=tuple(operands[1:]), kwargs=options), False)
        try:
            tensors = _within_reach(function, kind)
        except (AssertionError, RuntimeError, TypeError):  # The host rejects it.
            continue
        title = f"{describe(operands)} {describe(options)}".strip()
        yield Case(title, function, tensors, kind == "gradient", _check, pointwise=True, with_traps=kind == "traps")


def suite():
    refused = Refusals("operator_refusals.toml")
    names = [name for name, operator in OPERATORS.items() if is_pointwise(operator) and name not in _LEFT_OUT]
    return Suite(
        [name for name in names if not refused.refuses_float32(name)], KINDS, cases, Refusals("extreme_refusals.toml")
    )
