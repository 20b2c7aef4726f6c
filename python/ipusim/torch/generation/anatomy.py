"""Finding out whether a model can generate on the device, and what its cache and its logits look like."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationMixin

from ipusim.errors import InputError
from ipusim.torch import locks
from ipusim.torch.generation.cache import next_logits, text_config
from ipusim.torch.trace import lending, tracer
from ipusim.torch.weights import state_of

_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention", "attention"}


@dataclass(frozen=True)
class Heads:
    """The keys, or the values, of one token in one layer."""

    count: int
    size: int
    dtype: torch.dtype

    @staticmethod
    def of(states: Tensor) -> Heads:
        return Heads(states.shape[1], states.shape[3], states.dtype)

    def zeros(self, batch: int, length: int) -> Tensor:
        return torch.zeros(batch, self.count, length, self.size, dtype=self.dtype)


@dataclass(frozen=True)
class Anatomy:
    #: By the number of each layer that has a cache.
    layers: Mapping[int, tuple[Heads, Heads]]
    vocabulary: int
    logits_type: torch.dtype


def _refusal(model: Any, reason: object) -> InputError:
    return InputError(f"{type(model).__name__} cannot generate on the device: {reason}")


def check_is_causal(model: Any) -> None:
    if model.config.is_encoder_decoder:
        raise _refusal(model, "it has an encoder, and generate() is for causal language models")
    if type(model).generate is not GenerationMixin.generate or "generate" in vars(model):
        raise _refusal(model, "it has a generate() of its own")
    if others := set(getattr(text_config(model), "layer_types", None) or ()) - _ATTENTION_LAYERS:
        raise _refusal(model, f"its layers of the type '{min(others)}' keep more than keys and values")


def examine(model: Any, flags: Mapping[int, bool], length: int) -> Anatomy:
    """It traces one token, for a cache of this length."""
    layers: dict[int, tuple[Heads, Heads]] = {}
    found: list[Anatomy] = []

    def store(number: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        layers[number] = Heads.of(keys), Heads.of(values)
        return layers[number][0].zeros(1, length), layers[number][1].zeros(1, length)

    def step(token: Tensor, mask: Tensor) -> None:
        logits = next_logits(model, store, token, token, mask, token[0, 0], None)
        found.append(Anatomy(layers, logits.shape[-1], logits.dtype))

    inputs = [torch.zeros(1, 1, dtype=torch.long), torch.ones(1, length, dtype=torch.bool)]
    try:
        tracer.trace(tracer.Job(model, lambda given: (given, {}), inputs, state_of(model), None, flags, {}, step))
        if not layers:
            raise InputError("it writes no keys and values to its cache")
        # This is how a model declares that it works with a cache of a fixed length.
        if not getattr(model, "_can_compile_fullgraph", False) and not any(x.is_meta for x in model.parameters()):
            _check_ignores_empty_slots(model, found[0], length)
    except InputError as error:
        raise _refusal(model, error) from None
    except (RuntimeError, TypeError, ValueError, AttributeError, IndexError, KeyError) as error:
        raise _refusal(model, f"with a cache of {length} positions it raises {error!r}") from error
    return found[0]


def _check_ignores_empty_slots(model: Any, anatomy: Anatomy, length: int) -> None:
    """Some models take the length of their keys for the number of tokens so far. A few tokens on the host show that."""
    count = min(4, length)
    tokens = torch.linspace(1, anatomy.vocabulary - 1, count).long()[None]
    cache = {number: (k.zeros(1, length), v.zeros(1, length)) for number, (k, v) in anatomy.layers.items()}
    mask, positions = torch.ones(1, length, dtype=torch.bool), torch.arange(count)[None]
    with locks.tracing, lending.lending_flags({id(module): False for module in model.modules()}), torch.no_grad():
        expected = model(input_ids=tokens, use_cache=False, return_dict=True).logits[:, -1]
        for part in (slice(0, count // 2), slice(count // 2, count))[count == 1 :]:
            first = torch.tensor(part.start)
            found = next_logits(model, lambda n, *_: cache[n], tokens[:, part], positions[:, part], mask, first, None)
    tolerance = max(8 * torch.finfo(model.dtype).eps, 1e-4)
    if not (found.float() - expected).abs().mean() <= tolerance * expected.float().abs().mean():
        raise InputError(f"its results change when its cache has {length} positions and not all of them are filled")
