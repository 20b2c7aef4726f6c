"""The module whose two entry points generate: `prefill` reads the prompts, and `decode` makes the later tokens."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ipusim import _core
from ipusim.torch.annotations import NameScope, outfeed, while_loop
from ipusim.torch.generation.anatomy import Anatomy
from ipusim.torch.generation.cache import next_logits
from ipusim.torch.generation.choice import Chooser, Method, settings_of
from ipusim.torch.generation.request import Request
from ipusim.torch.module_paths import Wrapper

#: It is sent in place of a token if a sequence's best score is not a finite number, and ends that sequence.
NOT_FINITE = -(2**30)
_FEWEST_END_TOKENS = 4


@dataclass(frozen=True)
class Build:
    """All that the executable depends on, besides the model and the options."""

    batch: int
    #: Of the cache.
    length: int
    #: The tokens of each prompt that go through the model together.
    chunk: int
    method: Method
    #: How many there may be.
    end_tokens: int
    sends_scores: bool
    sends_logits: bool

    @staticmethod
    def of(request: Request, length: int, vocabulary: int) -> Build:
        batch = len(request.prompts)
        # A pass takes most of its time whatever the number of its tokens, so a longer cache gets longer chunks.
        chunk = request.chunk or max(min(length // 4, 128, 512 // batch), 8)
        method, ends = Method.of(request, vocabulary), max(len(request.end_tokens), _FEWEST_END_TOKENS)
        return Build(batch, length, min(chunk, length), method, ends, request.returns_scores, request.returns_logits)


class Decoder(Wrapper):
    """Its buffers are the cache, and what `prefill` leaves for `decode`. New tokens leave by the outfeed `tokens`."""

    mask: Tensor
    counts: Tensor
    last_positions: Tensor
    tokens: Tensor
    finished: Tensor
    #: The runtime clears a variable of this name in a timing-only run, in which no sequence ends.
    is_full_run: Tensor

    def __init__(self, model: nn.Module, anatomy: Anatomy, build: Build) -> None:
        super().__init__()
        self.model, self.anatomy, self.build = model, anatomy, build
        self.chooser = Chooser(build.method, build.batch, build.length, anatomy.vocabulary)
        self.cache = nn.Module()
        for number, (keys, values) in anatomy.layers.items():
            self.cache.register_buffer(f"keys_{number}", keys.zeros(build.batch, build.length))
            self.cache.register_buffer(f"values_{number}", values.zeros(build.batch, build.length))
        self.register_buffer("mask", torch.ones(build.batch, build.length, dtype=torch.bool))
        # The prompts' length, the most new tokens, the pad token and the end tokens.
        self.register_buffer("counts", torch.zeros(3 + build.end_tokens, dtype=torch.long))
        self.register_buffer("last_positions", torch.zeros(build.batch, dtype=torch.long))
        self.register_buffer("tokens", torch.zeros(build.batch, dtype=torch.long))
        self.register_buffer("finished", torch.zeros(build.batch, dtype=torch.bool))
        self.register_buffer(_core.full_run_flag_name, torch.tensor(True))

    def arguments_of(self, request: Request) -> tuple[Any, ...]:
        """Those of `prefill`, whose shapes are the same for every prompt."""
        prompts, mask, build = request.prompts, request.mask, self.build
        spare = build.length - prompts.shape[1]
        rows = [
            torch.cat([prompts, prompts[:, -1:].expand(-1, spare)], 1),
            nn.functional.pad((mask.cumsum(1) - 1) * mask, (0, spare)),
            nn.functional.pad(mask.long(), (0, spare), value=1),
        ]
        ends = [*request.end_tokens, *[NOT_FINITE] * build.end_tokens][: build.end_tokens]
        counts = torch.tensor([prompts.shape[1], request.max_new_tokens, request.pad_token, *ends])
        return torch.stack(rows), counts, settings_of(request, build.method, self.anatomy.vocabulary)

    def prefill(self, rows: Tensor, counts: Tensor, settings: dict[str, Tensor]) -> None:
        """Fills the cache from the prompts, a chunk at a time, and chooses the first tokens."""
        prompts, positions, mask = rows.unbind()
        count, chunk = counts[0], self.build.chunk
        self.mask.copy_(mask)
        self.counts.copy_(counts)
        self.last_positions.copy_(positions.index_select(1, (count - 1).reshape(1))[:, 0])
        self.finished.zero_()
        self.chooser.start(prompts, self.mask & (torch.arange(self.build.length) < count), settings)

        def read_chunk(done: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
            # A chunk that would pass the end of the cache starts earlier, and writes some entries again.
            first = done.clamp(max=self.build.length - chunk)
            tokens, places = (one.index_select(1, first + torch.arange(chunk)) for one in (prompts, positions))
            last = (count - 1 - first).clamp(max=chunk - 1)
            return done + chunk, next_logits(self.model, self._store, tokens, places, self.mask, first, last).clone()

        blank = torch.zeros(self.build.batch, self.anatomy.vocabulary, dtype=self.anatomy.logits_type)
        _, logits = while_loop(lambda done, _: done < count, read_chunk, [torch.tensor(0), blank])
        self._choose(logits, torch.tensor(0))

    def decode(self) -> None:
        """Makes tokens until every sequence has ended, or has as many as were asked for."""

        def one_token(step: Tensor) -> Tensor:
            tokens, positions = self.tokens[:, None], (self.last_positions + step)[:, None]
            slot = self.counts[0] + step - 1
            self._choose(next_logits(self.model, self._store, tokens, positions, self.mask, slot, None), step)
            return step + 1

        while_loop(lambda step: (step < self.counts[1]) & ~self.finished.all(), one_token, [torch.tensor(1)])

    def _store(self, number: int, *_: Tensor) -> tuple[Tensor, Tensor]:
        return getattr(self.cache, f"keys_{number}"), getattr(self.cache, f"values_{number}")

    def _choose(self, logits: Tensor, step: Tensor) -> None:
        place, pad, ends = self.counts[0] + step, self.counts[2], self.counts[3:]
        with NameScope("choice"):
            tokens, best, scores = self.chooser(logits, step, place)
            tokens, is_finite = torch.where(self.finished, pad, tokens), best.abs() < torch.inf
            self.tokens.copy_(tokens)
            self.finished |= ((tokens[:, None] == ends).any(-1) | ~is_finite) & self.is_full_run
            self.chooser.note(tokens, place)
            if self.build.sends_logits:
                outfeed(logits.float(), "logits")
            if self.build.sends_scores:
                outfeed(scores.float(), "scores")
            outfeed(torch.where(is_finite, tokens, NOT_FINITE), "tokens")
