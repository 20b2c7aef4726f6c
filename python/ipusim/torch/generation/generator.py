"""The host's part of `generate`: compiling when a request needs it, running the two programs, and the result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.generation.utils import GenerateDecoderOnlyOutput

from ipusim.errors import ApplicationError, InputError
from ipusim.torch.executor import PoplarExecutor
from ipusim.torch.generation.anatomy import Anatomy, check_is_causal, examine
from ipusim.torch.generation.cache import text_config
from ipusim.torch.generation.decoder import NOT_FINITE, Build, Decoder
from ipusim.torch.generation.request import Request, read_request
from ipusim.torch.log import logger, warn
from ipusim.torch.measurements import GenerationTimes
from ipusim.torch.model_view import Views
from ipusim.torch.options import Options

_SHORTEST_CACHE = 128


def _options_for_tokens(options: Options) -> Options:
    """A token depends on the one before it, so stages take turns and do not overlap."""
    counts = {
        "deviceIterations": options.device_iterations,
        "replicationFactor": options.replication_factor,
        "gradientAccumulation": options.Training.gradient_accumulation,
    }
    for name, count in counts.items():
        if count != 1:
            raise InputError(f"generate() needs a {name} of 1, not {count}; give it a larger batch instead")
    if options.anchored_tensors:
        raise InputError("generate() has no anchors; ask it for output_logits or output_scores instead")
    return options.clone()._set(execution_strategy=options.execution_strategy | {"pipelined": False})


def _checked(tokens: Tensor) -> Tensor:
    if not tokens.is_meta and (tokens == NOT_FINITE).any():
        raise ApplicationError(
            "generate() met a sequence whose best score is infinite or NaN: the model has overflowed its type, or the "
            "settings leave no token to choose"
        )
    return tokens


class Generator:
    """It keeps one executable, and replaces it when a request needs another."""

    def __init__(self, views: Views, options: Options) -> None:
        self._views, self._options = views, _options_for_tokens(options)
        self._model: Any = views.model
        check_is_causal(self._model)
        self._positions: int | None = getattr(text_config(self._model), "max_position_embeddings", None)
        self.executor: PoplarExecutor | None = None
        self._decoder: Decoder | None = None
        self._flags: Mapping[int, bool] = {}
        #: A call that failed may have left infinities in the cache, and a mask does not hide those.
        self._cache_is_finite = True

    def release(self) -> None:
        if self.executor is not None and (compiled := self.executor._compiled) is not None:
            # Only the model's own buffers are worth bringing back.
            compiled.weights.give_up(name for name in compiled.changed_state if not name.startswith("model."))
            self.executor.destroy()
        self.executor = self._decoder = None

    def generate(
        self, seeds: np.random.Generator | None, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Any, dict[str, int], GenerationTimes]:
        """Gives the result, the counters of both programs together, and the times. By default PyTorch seeds it."""
        request = read_request(self._model.generation_config, self._positions, args, kwargs)
        if self._options.timing_only and request.streamer is not None:
            raise InputError("a timing-only generate() has no tokens to give to a streamer")
        if self._options.timing_only and request.end_tokens:
            warn(f"a timing-only generate() ignores the end token, and makes all {request.max_new_tokens} tokens")
        executor, decoder = self._compiled_for(request)
        if request.sampling is not None:
            executor.random_seed = int(torch.randint(2**62, ()) if seeds is None else seeds.integers(2**62))
        if not self._cache_is_finite:
            for entries in decoder.cache.buffers():
                entries.zero_()
            executor._ready().weights.to_device(f"cache.{name}" for name, _ in decoder.cache.named_buffers())
        self._cache_is_finite = False
        sent, (prefill, decode) = self._run(executor, decoder, request)
        tokens = _checked(sent["tokens"]).T
        self._cache_is_finite = True

        result: Any = torch.cat([request.prompts.to(tokens.device), tokens], 1)
        if request.returns_dict:
            steps: dict[str, Any] = {name: sent[name].unbind() for name in ("scores", "logits") if name in sent}
            result = GenerateDecoderOnlyOutput(sequences=result, **steps)
        counters = Counter(prefill)
        counters.update(decode)
        times = _times(tokens, request.end_tokens, prefill["total"], decode["total"], executor)
        return result, dict(counters), times

    def _cache_length(self, request: Request) -> int:
        if request.cache_length is not None:
            if request.slots > request.cache_length:
                raise InputError(
                    f"a prompt of {request.prompts.shape[1]} tokens and {request.max_new_tokens} new ones need a cache "
                    f"of {request.slots}, and max_cache_len is {request.cache_length}"
                )
            return request.cache_length
        if self._decoder is not None and request.slots <= self._decoder.build.length:
            return self._decoder.build.length
        rounded = max(1 << (request.slots - 1).bit_length(), _SHORTEST_CACHE)
        return max(min(rounded, self._positions or rounded), request.slots)

    def _compiled_for(self, request: Request) -> tuple[PoplarExecutor, Decoder]:
        length, flags = self._cache_length(request), self._views.flags()
        old = self._decoder if flags == self._flags else None
        anatomy = old.anatomy if old and old.build.length == length else examine(self._model, flags, length)
        self._check_tokens(request.prompts, anatomy)
        build = Build.of(request, length, anatomy.vocabulary)
        if self.executor is not None and old is not None and old.build == build:
            return self.executor, old
        logger.info("generate() compiles for %s", build)
        if self._views.misses_eval():
            warn("eval() was called after the model was wrapped, so it runs in training mode; call it before")
        self.release()
        with torch.inference_mode(False):
            decoder = Decoder(self._model, anatomy, build)
        executor = PoplarExecutor(decoder, self._options, None)
        for module in self._model.modules():
            executor._views.set_flag(module, flags[id(module)])
        # The first program to use a weight chooses its layout on the tiles.
        executor.compileEntryPoints(decode=(), prefill=decoder.arguments_of(request))
        self.executor, self._decoder, self._flags, self._cache_is_finite = executor, decoder, flags, True
        return executor, decoder

    def _check_tokens(self, prompts: Tensor, anatomy: Anatomy) -> None:
        known = max(anatomy.vocabulary, getattr(self._model.get_input_embeddings(), "num_embeddings", 0))
        if len(wrong := prompts[(prompts < 0) | (prompts >= known)]):
            raise InputError(f"the prompt has the token {wrong[0]}, and the model's tokens are 0 to {known - 1}")

    @staticmethod
    def _run(
        executor: PoplarExecutor, decoder: Decoder, request: Request
    ) -> tuple[dict[str, Tensor], list[dict[str, int]]]:
        """Gives what the outfeeds have sent, along an axis of steps, and the counters of each program."""
        streamer, build = request.streamer, decoder.build
        names = ["tokens", *["scores"] * build.sends_scores, *["logits"] * build.sends_logits]
        sent: dict[str, list[Tensor]] = {name: [] for name in names}
        counters = []
        if streamer is not None:
            streamer.put(request.prompts)
            executor.setOutfeedCallback("tokens", lambda tokens: streamer.put(_checked(tokens)))
        try:
            for method, args in (("prefill", decoder.arguments_of(request)), ("decode", ())):
                executor.entryPoint(method)(*args)
                counters.append(executor._counts())
                for name in names:
                    sent[name].append(executor.getOutfeed(name))
        finally:
            if streamer is not None:
                executor.setOutfeedCallback("tokens", None)
                streamer.end()
        return {name: torch.cat([one.to(parts[0].device) for one in parts]) for name, parts in sent.items()}, counters


def _times(tokens: Tensor, ends: Sequence[int], prefill: int, decode: int, executor: PoplarExecutor) -> GenerationTimes:
    """`tokens` is [batch, steps]. The executor's last call is that of `decode`."""
    clock = executor._machine().settings["chip.clock"]
    steps = tokens.shape[1] - 1
    made = len(tokens) * steps
    if not tokens.is_meta:
        made = int((torch.isin(tokens[:, :-1], torch.tensor(ends, dtype=torch.long)).cumsum(1) == 0).sum())
    rate = made * clock / decode if steps else None
    energy = executor.getCosts().energy["total"] / made if made else None
    return GenerationTimes(steps + 1, prefill, decode, prefill / clock, decode / steps if steps else None, rate, energy)
