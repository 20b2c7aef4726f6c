"""Running a causal model on a cache of keys and values that has a fixed length, and is written in place."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers.cache_utils import Cache, CacheLayerMixin

from ipusim.errors import InputError

#: Gives a layer's keys and values, [batch, heads, length, size], from its number and the new ones.
Store = Callable[[int, Tensor, Tensor], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class _Step:
    """One pass through the model."""

    store: Store
    length: int
    #: The place in the cache of its first token, and of each of them.
    first: Tensor
    slots: Tensor


class _Layer(CacheLayerMixin):
    """A layer with a sliding window has the whole length too, and the model's mask hides what is outside the window."""

    is_compileable = True
    is_sliding = False

    def __init__(self, step: _Step, number: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._step, self._number = step, number
        self.is_initialized, self.is_written = True, False

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        """The store makes the tensors."""

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        slots = self._step.slots
        if self.is_written or any(new.dim() != 4 or new.shape[2] != len(slots) for new in (key_states, value_states)):
            raise InputError(f"layer {self._number} does not add one key and one value to its cache for each token")
        self.is_written = True
        self.keys, self.values = self._step.store(self._number, key_states, value_states)
        return self.keys.index_copy_(2, slots, key_states), self.values.index_copy_(2, slots, value_states)

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self._step.length, 0

    def get_seq_length(self) -> Tensor:  # type: ignore[override]
        return self._step.first + len(self._step.slots) if self.is_written else self._step.first

    def get_max_length(self) -> int:
        return self._step.length


def text_config(model: Any) -> Any:
    return model.config.get_text_config(decoder=True)


def next_logits(
    model: nn.Module, store: Store, tokens: Tensor, positions: Tensor, mask: Tensor, first: Tensor, last: Tensor | None
) -> Tensor:
    """Adds `tokens`, [batch, count], to the cache from the slot `first`, and gives the logits after one of them.

    `last` says which, and by default it is the final one. `mask`, [batch, length], is false at the padding; the
    model's own causal mask hides the slots that are still empty.
    """
    step = _Step(store, mask.shape[1], first, first + torch.arange(tokens.shape[1]))
    cache = Cache(layers=[_Layer(step, number) for number in range(text_config(model).num_hidden_layers)])
    accepted = inspect.signature(type(model).forward).parameters
    if not (names := [name for name in ("cache", "past_key_values") if name in accepted]):
        raise InputError("its forward function takes no cache of keys and values")
    optional = {
        "position_ids": positions,
        "cache_position": step.slots,
        "logits_to_keep": 1 if last is None else last.reshape(1),
    }
    given = {names[0]: cache} | {name: value for name, value in optional.items() if name in accepted}
    logits: Tensor = model(input_ids=tokens, attention_mask=mask, use_cache=True, return_dict=True, **given).logits
    return logits[:, -1] if last is None or logits.shape[1] == 1 else logits.index_select(1, last.reshape(1))[:, 0]
