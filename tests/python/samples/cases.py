"""One call of a function or a layer, and what it gives on the host."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from samples.comparison import require_close


@dataclass
class Result:
    #: The leaves of what the function returned.
    outputs: list
    #: For the parameters that `Case.differentiated` names.
    gradients: list = field(default_factory=list)


def check_values(case, found):
    """The usual check. Any other also takes the Case and the device's Result, and raises Wrong."""
    expected = case.expected
    require_close(
        found.outputs, expected.outputs, lambda: case.precise and case.precise.outputs, "result", case.pointwise
    )
    require_close(found.gradients, expected.gradients, lambda: case.precise and case.precise.gradients, "gradient")


class Call(nn.Module):
    """The tensors that need gradients are its parameters, and the others are its inputs."""

    def __init__(self, function, tensors):
        super().__init__()
        self.function = function
        self.trained = nn.ParameterDict({str(i): x for i, x in enumerate(tensors) if isinstance(x, nn.Parameter)})

    def forward(self, inputs, cotangents):
        """Returns the outputs, and the terms of a loss: each output that has a cotangent, weighted by that."""
        outputs = tree_leaves(self.function(*(self.trained[str(i)] if x is None else x for i, x in enumerate(inputs))))
        return outputs, [(outputs[index] * cotangent).sum().float() for index, cotangent in cotangents.items()]


@dataclass
class Case:
    """`function(*tensors)`, where the function may be a module. The tensors are inputs of the device, not constants."""

    title: str
    function: Callable
    tensors: list
    #: Whether to compare gradients too: those of the tensors that require one, and of the function's own parameters.
    with_gradients: bool = False
    check: Callable = check_values
    #: Whether each element of a result comes from one element of each operand.
    pointwise: bool = False
    #: Whether a floating-point exception stops the device.
    with_traps: bool = False

    #: What `run_on_host` finds. The cotangents are random, and are kept by the position of their output.
    expected: Result | None = None
    cotangents: dict = field(default_factory=dict)
    differentiated: list = field(default_factory=list)

    def instance(self):
        """A Call and its inputs. They are copies, with the same strides, since a function may change them."""
        tensors = copy.deepcopy([x.detach() for x in self.tensors])
        for index, x in enumerate(self.tensors):
            if self.with_gradients and x.requires_grad:
                tensors[index] = nn.Parameter(tensors[index])
        function = copy.deepcopy(self.function) if isinstance(self.function, nn.Module) else self.function
        return Call(function, tensors), [None if isinstance(x, nn.Parameter) else x for x in tensors]

    def run_on_host(self):
        """Returns False if the host rejects the case, or if it should have gradients and has none."""
        try:
            call, inputs = self.instance()
            with torch.set_grad_enabled(self.with_gradients):
                outputs, _ = call(inputs, {})
            gradients = {}
            if self.with_gradients:
                self.cotangents = {
                    index: torch.randn(y.shape).to(y.dtype)
                    for index, y in enumerate(outputs)
                    if isinstance(y, torch.Tensor) and y.requires_grad
                }
                gradients = self._gradients(call, outputs)
        except Exception:
            return False
        self.differentiated = list(gradients)
        outputs = [y.detach() if isinstance(y, torch.Tensor) else y for y in outputs]
        self.expected = Result(outputs, list(gradients.values()))
        return bool(gradients) or not self.with_gradients

    def _gradients(self, call, outputs):
        cotangents = [cotangent.to(outputs[index].dtype) for index, cotangent in self.cotangents.items()]
        torch.autograd.backward([outputs[index] for index in self.cotangents], cotangents)
        return {name: x.grad.to_dense() for name, x in call.named_parameters() if x.grad is not None}

    @functools.cached_property
    def precise(self):
        """The host's Result in float64, or None if the function does not take that type."""
        call, inputs = self.instance()
        inputs = [x.double() if x is not None and x.is_floating_point() else x for x in inputs]
        try:
            outputs, _ = call.double()(inputs, {})
            gradients = self._gradients(call, outputs) if self.with_gradients else {}
        except Exception:
            return None
        return Result(outputs, [gradients.get(name) for name in self.differentiated])
