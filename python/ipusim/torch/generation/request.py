"""The arguments of a call of `generate`, checked, and merged with the model's own generation config."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from ipusim.errors import InputError

#: The settings that are supported, with the values that they have if nobody sets them.
_DEFAULTS: dict[str, Any] = {
    "top_k": 50,
    **dict.fromkeys(
        "max_length max_new_tokens min_length min_new_tokens do_sample temperature top_p min_p repetition_penalty "  # noqa: SIM905
        "no_repeat_ngram_size suppress_tokens begin_suppress_tokens num_return_sequences bos_token_id eos_token_id "
        "pad_token_id return_dict_in_generate output_scores output_logits max_cache_len prefill_chunk_size".split()
    ),
}
#: The values with which the other settings ask for nothing more. None does so for all of them.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "use_cache": (True,),
    "cache_implementation": ("static", "hybrid"),
    **dict.fromkeys(("num_beams", "num_beam_groups", "typical_p", "length_penalty"), (1,)),
    **dict.fromkeys(("guidance_scale", "encoder_repetition_penalty"), (1,)),
    **dict.fromkeys(("epsilon_cutoff", "eta_cutoff", "diversity_penalty", "penalty_alpha"), (0,)),
    **dict.fromkeys(("encoder_no_repeat_ngram_size", "early_stopping", "renormalize_logits", "token_healing"), (0,)),
    **dict.fromkeys(("remove_invalid_values", "output_attentions", "output_hidden_states", "low_memory"), (False,)),
    **dict.fromkeys(("is_assistant", "use_mtp", "synced_gpus"), (False,)),
    **dict.fromkeys(("logits_processor", "stopping_criteria"), ([],)),
    "num_assistant_tokens": (20,),
    "num_assistant_tokens_schedule": ("constant",),
    "assistant_confidence_threshold": (0.4,),
    **dict.fromkeys(("assistant_lookbehind", "target_lookbehind"), (10,)),
}
#: Checkpoints often keep these in their configs, and no causal model's tokens depend on them.
_WITHOUT_EFFECT = ("transformers_version", "use_cache", "decoder_start_token_id")
_POSITIONAL = ("inputs", "generation_config", "logits_processor", "stopping_criteria")
_DEFAULT_NEW_TOKENS = 20
_LARGEST = 2**31 - 1


@dataclass(frozen=True)
class Sampling:
    temperature: float
    #: 0 keeps all tokens.
    top_k: int
    top_p: float
    min_p: float


@dataclass(frozen=True)
class Request:
    #: Both are [batch, length]. The mask is true at the tokens that are not padding.
    prompts: Tensor
    mask: Tensor
    max_new_tokens: int
    end_tokens: Sequence[int]
    pad_token: int
    #: None is greedy.
    sampling: Sampling | None
    repetition_penalty: float
    no_repeat_ngram_size: int
    #: For some tokens: how many new tokens must come before that one may.
    waits: Mapping[int, int]
    returns_dict: bool
    returns_scores: bool
    returns_logits: bool
    cache_length: int | None
    chunk: int | None
    streamer: Any

    @property
    def slots(self) -> int:
        """The positions that it needs in the cache. The last token is never given to the model."""
        return self.prompts.shape[1] + self.max_new_tokens - 1


def _fields(config: Any) -> dict[str, Any]:
    """Those that are set."""
    if not isinstance(config, GenerationConfig):
        raise InputError(f"generate() needs a GenerationConfig as its generation_config, not {type(config).__name__}")
    found = {name: value for name, value in vars(config).items() if value is not None and not name.startswith("_")}
    return {name: value for name, value in found.items() if name not in _WITHOUT_EFFECT}


class _Settings:
    """A keyword counts before the call's config, and that before the model's."""

    def __init__(self, model_config: Any, call_config: Any, keywords: Mapping[str, Any]) -> None:
        of_call = {} if call_config is None else _fields(call_config)
        self._values = {**_DEFAULTS, **_fields(model_config), **of_call, **keywords}
        for name, value in self._values.items():
            if name in _DEFAULTS or value is None:
                continue
            if isinstance(value, Tensor) or value not in _NEUTRAL.get(name, ()):
                what = f"{name}={value!r}" if isinstance(value, int | float | str) else name
                source = "" if name in keywords else f", which the generation config sets; pass {name}=None"
                raise InputError(f"generate() does not support {what} on the device{source}")

    def flag(self, name: str) -> bool:
        if self._values[name] not in (None, False, True):
            raise InputError(f"generate() needs True or False as {name}, not {self._values[name]!r}")
        return bool(self._values[name])

    def count(self, name: str, least: int) -> int | None:
        value = self._values[name]
        value = value.item() if isinstance(value, Tensor) and value.numel() == 1 else value
        if value is None:
            return None
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= _LARGEST:
            raise InputError(f"generate() needs a whole number of at least {least} as {name}, not {value!r}")
        return int(value)

    def fraction(self, name: str, default: float) -> float:
        value = default if self._values[name] is None else self._values[name]
        if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
            raise InputError(f"generate() needs a number from 0 to 1 as {name}, not {value!r}")
        return float(value)

    def factor(self, name: str) -> float:
        value = 1 if self._values[name] is None else self._values[name]
        if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
            raise InputError(f"generate() needs a number above 0 as {name}, not {value!r}")
        return float(value)

    def tokens(self, name: str) -> list[int]:
        value = self._values[name]
        value = value.tolist() if hasattr(value, "tolist") else value
        found = [] if value is None else list(value) if isinstance(value, list | tuple | set | range) else [value]
        if not all(isinstance(one, numbers.Integral) and 0 <= int(one) <= _LARGEST for one in found):
            raise InputError(f"generate() needs a token or a list of tokens as {name}, not {value!r}")
        return [int(one) for one in found]


def _prompts(inputs: Any, input_ids: Any, settings: _Settings) -> Tensor:
    if inputs is not None and input_ids is not None:
        raise InputError("generate() was given both inputs and input_ids")
    prompts = input_ids if inputs is None else inputs
    if prompts is None and (first := settings.count("bos_token_id", 0)) is not None:
        return torch.tensor([[first]])
    if not isinstance(prompts, Tensor) or prompts.dtype not in (torch.int64, torch.int32):
        given = prompts.dtype if isinstance(prompts, Tensor) else type(prompts).__name__
        raise InputError(f"generate() needs a tensor of int64 or int32 tokens, not {given}")
    if prompts.dim() != 2 or prompts.numel() == 0:
        raise InputError(f"generate() needs tokens of the shape [batch, length], not {list(prompts.shape)}")
    return prompts.long()


def _mask(given: Any, prompts: Tensor, pad: int | None, ends: Sequence[int]) -> Tensor:
    """Without a mask, the pad token marks the padding, unless it is an end token too."""
    if given is None:
        return torch.ones_like(prompts, dtype=torch.bool) if pad is None or pad in ends else prompts != pad
    if not isinstance(given, Tensor) or given.shape != prompts.shape or not ((given == 0) | (given == 1)).all():
        raise InputError(f"generate() needs an attention_mask of zeros and ones, of the shape {list(prompts.shape)}")
    return given.bool()


def _new_tokens(settings: _Settings, length: int, positions: int | None) -> int:
    if (count := settings.count("max_new_tokens", 1)) is not None:
        return count
    if (total := settings.count("max_length", 1)) is None:
        total = min(length + _DEFAULT_NEW_TOKENS, positions or _LARGEST)
    if total <= length:
        raise InputError(f"the prompt has {length} tokens, and max_length is {total}; set max_new_tokens")
    return total - length


def _waits(settings: _Settings, length: int, ends: Sequence[int]) -> dict[int, int]:
    if (least := settings.count("min_new_tokens", 0)) is None:
        least = (settings.count("min_length", 0) or 0) - length
    waits = dict.fromkeys(settings.tokens("begin_suppress_tokens"), 1)
    waits |= dict.fromkeys(ends if least > 0 else (), least)
    return waits | dict.fromkeys(settings.tokens("suppress_tokens"), _LARGEST)


def _sampling(settings: _Settings) -> Sampling | None:
    if not settings.flag("do_sample"):
        return None
    top_k = settings.count("top_k", 0) or 0
    return Sampling(settings.factor("temperature"), top_k, settings.fraction("top_p", 1), settings.fraction("min_p", 0))


def read_request(model_config: Any, positions: int | None, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Request:
    """`positions` is the length of the model's context, if it has one."""
    named = dict(zip(_POSITIONAL, args, strict=False))
    if len(args) > len(_POSITIONAL) or named.keys() & kwargs.keys():
        raise InputError(f"generate() takes only {', '.join(_POSITIONAL)} by position, and each of them once")
    named |= kwargs
    inputs, input_ids, given_mask, config, streamer = (
        named.pop(name, None) for name in ("inputs", "input_ids", "attention_mask", "generation_config", "streamer")
    )
    settings = _Settings(model_config, config, named)
    prompts, sampling = _prompts(inputs, input_ids, settings), _sampling(settings)
    ends, pad = settings.tokens("eos_token_id"), settings.count("pad_token_id", -1)
    mask, copies = _mask(given_mask, prompts, pad, ends), settings.count("num_return_sequences", 1) or 1
    if copies > 1 and sampling is None:
        raise InputError(f"num_return_sequences={copies} needs do_sample=True, as greedy sequences would all be equal")
    if streamer is not None and not (hasattr(streamer, "put") and hasattr(streamer, "end")):
        raise InputError("generate() needs a streamer with the methods put and end")
    returns_dict = settings.flag("return_dict_in_generate")
    return Request(
        prompts=prompts.repeat_interleave(copies, 0),
        mask=mask.repeat_interleave(copies, 0),
        max_new_tokens=_new_tokens(settings, prompts.shape[1], positions),
        end_tokens=ends,
        pad_token=pad if pad is not None else ends[0] if ends else 0,
        sampling=sampling,
        repetition_penalty=settings.factor("repetition_penalty"),
        no_repeat_ngram_size=settings.count("no_repeat_ngram_size", 0) or 0,
        waits=_waits(settings, prompts.shape[1], ends),
        returns_dict=returns_dict,
        returns_scores=returns_dict and settings.flag("output_scores"),
        returns_logits=returns_dict and settings.flag("output_logits"),
        cache_length=settings.count("max_cache_len", 1),
        chunk=settings.count("prefill_chunk_size", 1),
        streamer=streamer,
    )
