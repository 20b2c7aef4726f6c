"""The samples of PyTorch's `op_db`, as cases."""

import random

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch.utils._pytree import tree_flatten, tree_unflatten

from samples import open_results
from samples.cases import Case
from samples.comparison import describe
from samples.refusals import Refusals
from samples.suite import Suite

OPERATORS = {operator.full_name: operator for operator in op_db}
TYPES = {name: getattr(torch, name) for name in "float32 float16 bfloat16 int32 int64 uint8 bool".split()}
KINDS = [*TYPES, "noncontiguous", "gradient"]


def is_pointwise(operator):
    return isinstance(operator, UnaryUfuncInfo | BinaryUfuncInfo)


class Invocation:
    """An operator with a sample's arguments, as a function of the tensors among them."""

    def __init__(self, operator, sample, with_gradients):
        self.operator = operator
        self.leaves, self.form = tree_flatten(((sample.input, *sample.args), sample.kwargs))
        self.tensors = list({id(x): x for x in self.leaves if isinstance(x, torch.Tensor)}.values())
        #: What makes each argument from the tensor that is passed for it.
        self.views = [lambda x: x] * len(self.tensors)
        # This takes the part of a result whose gradient is defined, such as the absolute value of an eigenvector.
        self.finish = sample.output_process_fn_grad if with_gradients else lambda result: result

    def arguments(self, tensors):
        """The positional and the named."""
        given = {id(own): view(x) for own, view, x in zip(self.tensors, self.views, tensors, strict=True)}
        return tree_unflatten([given.get(id(leaf), leaf) for leaf in self.leaves], self.form)

    def __call__(self, *tensors):
        args, kwargs = self.arguments(tensors)
        return self.finish(self.operator(*args, **kwargs))


def _scattered(x):
    """A tensor, and a function that makes the values of `x` from it with other strides.

    They have either gaps, which hold a value that would show, or their axes in reverse order. The view is taken either
    before the call or inside the model.
    """
    if x.layout != torch.strided:
        return x, lambda x: x
    axes = tuple(reversed(range(x.dim())))
    if x.dim() > 1 and random.random() < 0.5:
        base, view = x.permute(axes).contiguous(), lambda base: base.permute(axes)
    else:
        filler = torch.full_like(x, torch.nan if x.is_floating_point() else 113)
        base, view = torch.stack([filler, x], -1), lambda base: base[..., 1]
    return (base, view) if random.random() < 0.5 else (view(base), lambda x: x)


def supports(name, kind):
    """Whether the host does. A kind that is not the name of a type is in float32."""
    operator, dtype = OPERATORS[name], getattr(torch, kind, None)
    dtype = dtype if isinstance(dtype, torch.dtype) else torch.float32
    return dtype in operator.supported_dtypes("cpu") and (kind != "gradient" or operator.supports_autograd)


def cases(name, kind):
    if not supports(name, kind):
        return
    operator, dtype, with_gradients = OPERATORS[name], TYPES.get(kind, torch.float32), kind == "gradient"
    for index, sample in enumerate(operator.sample_inputs_func(operator, "cpu", dtype, with_gradients)):
        function = Invocation(operator.op, open_results.without_draws(name, sample), with_gradients)
        tensors = function.tensors
        if kind == "noncontiguous":
            if not tensors:
                continue
            tensors, function.views = zip(*map(_scattered, tensors), strict=True)
        title = f"sample {index}, {describe((sample.input, *sample.args))} {describe(sample.kwargs)}".strip()
        yield Case(title, function, list(tensors), with_gradients, open_results.check_for(name), is_pointwise(operator))


def suite():
    return Suite(list(OPERATORS), KINDS, cases, Refusals("operator_refusals.toml"), open_results.compares_values)
