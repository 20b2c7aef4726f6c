"""The samples of PyTorch's `module_db`, as cases."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_flatten, tree_unflatten

from samples.cases import Case
from samples.comparison import describe
from samples.refusals import Refusals
from samples.suite import Suite


class Kind(NamedTuple):
    dtype: torch.dtype
    training: bool
    with_gradients: bool


LAYERS = {layer.name: layer for layer in module_db}
KINDS = {
    "float32": Kind(torch.float32, training=False, with_gradients=False),
    "float16": Kind(torch.float16, training=False, with_gradients=False),
    "gradient": Kind(torch.float32, training=False, with_gradients=True),
    "training": Kind(torch.float32, training=True, with_gradients=False),
    "training-gradient": Kind(torch.float32, training=True, with_gradients=True),
}


class Application(nn.Module):
    """A layer with a sample's arguments, as a function of the tensors among them. It returns its buffers too."""

    def __init__(self, layer, leaves, form):
        super().__init__()
        self.layer, self.form = layer, form
        self.others = {place: leaf for place, leaf in enumerate(leaves) if not isinstance(leaf, torch.Tensor)}

    def forward(self, *tensors):
        given = iter(tensors)
        leaves = [self.others[i] if i in self.others else next(given) for i in range(self.form.num_leaves)]
        args, kwargs = tree_unflatten(leaves, self.form)
        return self.layer(*args, **kwargs), [buffer.clone() for buffer in self.layer.buffers()]


def _without_dropout(layer):
    """The device's random numbers are not the host's."""
    for module in layer.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
        elif isinstance(module, nn.MultiheadAttention | nn.RNNBase):
            module.dropout = 0.0
    return layer


def cases(name, kind):
    info, (dtype, training, with_gradients) = LAYERS[name], KINDS[kind]
    samples = info.module_inputs_func(info, device="cpu", dtype=dtype, requires_grad=with_gradients, training=training)
    for index, sample in enumerate(samples):
        made, given = sample.constructor_input, sample.forward_input
        layer = _without_dropout(info.module_cls(*made.args, **made.kwargs)).to(dtype).train(training)
        if isinstance(layer, LazyModuleMixin):
            layer(*given.args, **given.kwargs)
        leaves, form = tree_flatten((given.args, given.kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        title = f"sample {index} {sample.desc}, {describe(made.args)} {describe(made.kwargs)} of {describe(tensors)}"
        yield Case(title, Application(layer, leaves, form), tensors, with_gradients)


def suite():
    return Suite(list(LAYERS), list(KINDS), cases, Refusals("layer_refusals.toml"))
