"""Storing a model's weights as integers, by the rules of `ipusim run --precision int8` and `int4`."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor, nn

from ipusim import _core
from ipusim._core import DataType
from ipusim.errors import InputError
from ipusim.torch.tensors import as_numpy, as_tensor

Model = TypeVar("Model", bound=nn.Module)

_PRECISIONS = {"int8": DataType.int8, "int4": DataType.int4}
_ATTENTION_WEIGHTS = ("in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight")

_library = torch.library.Library("ipusim", "FRAGMENT")
_library.define(
    "dequantize_weights(Tensor codes, Tensor scales, int axis, int extent, int group, bool packed, ScalarType dtype)"
    " -> Tensor"
)


def _values(
    codes: Tensor, scales: Tensor, axis: int, extent: int, group: int, packed: bool, dtype: torch.dtype
) -> Tensor:
    """The operation on the host. On the device it has a rule, by which products read the codes themselves."""
    if packed:
        codes = torch.stack([codes << 4 >> 4, codes >> 4], axis + 1).flatten(axis, axis + 1).narrow(axis, 0, extent)
    if group:
        scales = scales.repeat_interleave(group, axis).narrow(axis, 0, extent)
    return (codes.float() * scales.float()).to(dtype).contiguous()


def _described_values(
    codes: Tensor, scales: Tensor, axis: int, extent: int, group: int, packed: bool, dtype: torch.dtype
) -> Tensor:
    return codes.new_empty((*codes.shape[:axis], extent, *codes.shape[axis + 1 :]), dtype=dtype)


torch.library.impl("ipusim::dequantize_weights", "cpu", _values, lib=_library)
torch.library.register_fake("ipusim::dequantize_weights", _described_values, lib=_library)


class _Coding(NamedTuple):
    """The arguments of `dequantize_weights` that say how one weight is stored."""

    axis: int
    extent: int
    group: int
    packed: bool


class _QuantizedLayer:
    """In place of a parameter `weight`, it has the buffers `weight_codes` and `weight_scales`.

    Reading `weight` gives their product, so the layer's own code is unchanged. The buffer `weight_type` is a number of
    the weight's type, which `half()` and the like change.
    """

    _codings: dict[str, _Coding]

    def __getattr__(self, name: str) -> Any:
        if (coding := vars(self).get("_codings", {}).get(name)) is None:
            return super().__getattr__(name)  # type: ignore[misc]
        codes, scales, like = (getattr(self, f"{name}_{part}") for part in ("codes", "scales", "type"))
        return torch.ops.ipusim.dequantize_weights(codes, scales, *coding, like.dtype)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _empty_layer, (type(self).__bases__[1],), vars(self)


@functools.cache
def _quantized_class(own: Any) -> Any:
    return type(own)(f"Quantized{own.__name__}", (_QuantizedLayer, own), {"__module__": __name__})


def _empty_layer(own: Any) -> Any:
    return object.__new__(_quantized_class(own))


def _summed_axes(layer: nn.Module) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each weight's name, with the axes that its product sums over, and that of the channels first."""
    if isinstance(layer, nn.Linear | nn.Embedding):
        yield "weight", (1,)
    elif isinstance(layer, nn.modules.conv._ConvNd):
        yield "weight", (0 if layer.transposed else 1, *range(2, 2 + len(layer.kernel_size)))
    elif isinstance(layer, nn.MultiheadAttention):
        yield from ((name, (1,)) for name in _ATTENTION_WEIGHTS)
    elif type(layer).__name__ == "Conv1D" and type(layer).__module__.startswith("transformers."):
        # It is a dense layer whose weight is stored transposed.
        yield "weight", (0,)


def _weights_in(model: nn.Module) -> Iterator[tuple[str, str, Tensor, tuple[int, ...]]]:
    for path, layer in model.named_modules():
        for name, summed in _summed_axes(layer):
            weight = layer._parameters.get(name)
            if nn.parameter.is_lazy(weight):
                raise InputError(f"'{path}' has no shape yet; call the model once on the host first")
            if weight is not None and weight.is_meta:
                raise InputError(f"'{path}' is on the meta device, and has no values to quantise")
            if weight is not None and weight.is_floating_point() and weight.numel() > 0:
                yield path, name, weight, summed


def quantizeWeights(model: Model, precision: str) -> Model:
    """Returns a copy of the model for inference, whose dense, convolutional and embedding weights are integers.

    `precision` is "int8" or "int4". Call it before wrapping the model, which it leaves unchanged. The copy also runs on
    the host. It raises `InputError` if the model has no such weights.
    """
    if precision not in _PRECISIONS:
        raise InputError(f"weights can be quantised to 'int8' or 'int4', not {precision!r}")
    if not isinstance(model, nn.Module):
        raise InputError(f"quantizeWeights takes a torch.nn.Module, before it is wrapped, not {type(model).__name__}")
    weights = list(_weights_in(model))
    if not weights:
        raise InputError("the model has no dense, convolutional or embedding layer with weights of floats")
    # The floats that are about to be replaced are not copied.
    result = copy.deepcopy(model, {id(weight): weight for _, _, weight, _ in weights})
    made: dict[tuple[int, tuple[int, ...]], tuple[Tensor, Tensor, _Coding]] = {}
    for path, name, weight, summed in weights:
        # Tied weights stay tied.
        if (key := (id(weight), summed)) not in made:
            try:
                codes, scales, group, packed = _core.integer_codes(as_numpy(weight), _PRECISIONS[precision], summed)
            except InputError as error:
                raise InputError(f"'{f'{path}.{name}'.lstrip('.')}': {error}") from None
            made[key] = as_tensor(codes), as_tensor(scales), _Coding(summed[0], weight.shape[summed[0]], group, packed)
        layer = result.get_submodule(path)
        del layer._parameters[name]
        layer.register_buffer(f"{name}_codes", made[key][0])
        layer.register_buffer(f"{name}_scales", made[key][1])
        layer.register_buffer(f"{name}_type", torch.zeros((), dtype=weight.dtype), persistent=False)
        vars(layer).setdefault("_codings", {})[name] = made[key][2]
        if not isinstance(layer, _QuantizedLayer):
            layer.__class__ = _quantized_class(cast(Any, type(layer)))
    return result
