"""Choosing each sequence's next token from its logits, in steps whose cycles do not depend on any value."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ipusim.torch.annotations import for_loop
from ipusim.torch.generation.request import Request

#: The search for top-p's limit starts from this gap to the best score, beyond which no token has any weight in float32.
_WIDEST_GAP = 32.0
#: It finds so many bits of the limit, which leaves about as much doubt as the rounding of a float32 logit.
_LIMIT_BITS = 24
_FEWEST_CANDIDATES = 64


@dataclass(frozen=True)
class Method:
    """What has to be compiled for a request. Its numbers come at run time."""

    samples: bool
    #: With top-k: how many of the best tokens are ranked. Any lower k needs no new compile.
    candidates: int
    #: Whether top-p applies to the whole vocabulary.
    searches: bool
    penalises: bool
    has_waits: bool
    ngram: int

    @staticmethod
    def of(request: Request, vocabulary: int) -> Method:
        sampling = request.sampling
        k = sampling.top_k if sampling and sampling.top_k < vocabulary else 0
        return Method(
            samples=sampling is not None,
            candidates=min(max(1 << (k - 1).bit_length(), _FEWEST_CANDIDATES), vocabulary) if k else 0,
            searches=sampling is not None and not k and sampling.top_p < 1,
            penalises=request.repetition_penalty != 1,
            has_waits=bool(request.waits),
            ngram=request.no_repeat_ngram_size if request.no_repeat_ngram_size <= request.slots else 0,
        )


def settings_of(request: Request, method: Method, vocabulary: int) -> dict[str, Tensor]:
    """The run-time values of a Chooser, by the names of its buffers."""
    settings = {}
    if sampling := request.sampling:
        # The best token always stays, and rounding must not remove any when top_p is 1.
        top_p = 2 if sampling.top_p == 1 else max(sampling.top_p, 1e-30)
        widest = -math.log(sampling.min_p) if sampling.min_p else math.inf
        settings["sampling"] = torch.tensor([sampling.temperature, sampling.top_k, top_p, widest], dtype=torch.float32)
    if method.penalises:
        settings["penalty"] = torch.tensor(request.repetition_penalty, dtype=torch.float32)
    if method.has_waits:
        waits = settings["waits"] = torch.zeros(vocabulary, dtype=torch.int32)
        for token, count in request.waits.items():
            waits[token : token + 1] = count
    return settings


def _limit_among_best(gaps: Tensor, top_k: Tensor, top_p: Tensor) -> Tensor:
    """The widest gap that top-k and then top-p keep. Each row of `gaps` is in rising order."""
    last = torch.where(torch.arange(gaps.shape[1], dtype=torch.float32) < top_k, gaps, 0).amax(-1, keepdim=True)
    weights = torch.where(gaps <= last, (-gaps).exp(), 0)
    better = weights.cumsum(-1) - weights
    is_kept = (gaps <= last) & (better < top_p * weights.sum(-1, keepdim=True))
    return torch.where(is_kept, gaps, 0).amax(-1, keepdim=True)


def _limit_by_search(gaps: Tensor, top_p: Tensor) -> Tensor:
    """The narrowest gap within which the tokens have `top_p` of the probability. It needs no sort.

    Each round tries several limits at once. A large batch tries fewer, as its rounds are bound by their arithmetic and
    not by their syncs.
    """
    bits = 4 if len(gaps) <= 2 else 3 if len(gaps) <= 8 else 2
    weights = (-gaps).exp()
    wanted = top_p * weights.sum(-1, keepdim=True)

    def narrow(low: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
        width = width / 2**bits
        limits = low + width * torch.arange(1, 2**bits, dtype=torch.float32)
        within = torch.where(gaps[:, None] <= limits[..., None], weights[:, None], 0).sum(-1)
        return torch.where(within < wanted, limits, low).amax(-1, keepdim=True), width

    start = [torch.zeros_like(wanted), torch.full_like(wanted, _WIDEST_GAP)]
    low, width = for_loop(_LIMIT_BITS // bits, narrow, start)
    return low + width


class Chooser(nn.Module):
    """It applies the settings in Hugging Face's order. A token whose score equals that of one that stays, stays."""

    sampling: Tensor
    penalty: Tensor
    waits: Tensor
    seen: Tensor
    history: Tensor

    def __init__(self, method: Method, batch: int, length: int, vocabulary: int) -> None:
        super().__init__()
        self.method = method
        if method.samples:
            self.register_buffer("sampling", torch.zeros(4, dtype=torch.float32))
        if method.penalises:
            self.register_buffer("penalty", torch.ones((), dtype=torch.float32))
            self.register_buffer("seen", torch.zeros(batch, vocabulary, dtype=torch.bool))
        if method.has_waits:
            self.register_buffer("waits", torch.zeros(vocabulary, dtype=torch.int32))
        if method.ngram:
            self.register_buffer("history", torch.zeros(batch, length + 1, dtype=torch.long))

    def start(self, prompts: Tensor, is_real: Tensor, settings: dict[str, Tensor]) -> None:
        """The prompts fill the cache's length. As in Hugging Face, padding counts in n-grams and is not penalised."""
        for name, value in settings.items():
            getattr(self, name).copy_(value)
        if self.method.penalises:
            self.seen.copy_(torch.zeros_like(self.seen, dtype=torch.int32).scatter_add(1, prompts, is_real.int()) > 0)
        if self.method.ngram:
            self.history.copy_(torch.cat([prompts, prompts[:, :1]], 1))

    def note(self, tokens: Tensor, place: Tensor) -> None:
        """The sequences have got these tokens, at this place."""
        if self.method.penalises:
            self.seen |= torch.arange(self.seen.shape[1]) == tokens[:, None]
        if self.method.ngram:
            self.history.index_copy_(1, place.reshape(1), tokens[:, None])

    def forward(self, logits: Tensor, step: Tensor, place: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Gives the tokens, each sequence's best score, and all the scores. `step` counts the new tokens so far."""
        scores = logits
        if self.method.penalises:
            scores = scores.float()
            scores = torch.where(
                self.seen, torch.where(scores < 0, scores * self.penalty, scores / self.penalty), scores
            )
        if self.method.ngram:
            scores = scores.masked_fill(self._would_repeat(place, scores.shape[1]), -math.inf)
        if self.method.has_waits:
            scores = scores.masked_fill(step < self.waits, -math.inf)
        if self.method.samples:
            return self._sample(scores)
        best, tokens = scores.max(-1)
        return tokens, best, scores

    def _would_repeat(self, place: Tensor, vocabulary: int) -> Tensor:
        size = self.method.ngram
        grams = self.history.unfold(1, size, 1)
        matches = (torch.arange(grams.shape[1]) + size <= place).expand(grams.shape[:2])
        if size > 1:
            latest = self.history.index_select(1, (place + torch.arange(1 - size, 0)).clamp(min=0))
            matches = matches & (grams[..., :-1] == latest[:, None]).all(-1)
        counts = torch.zeros(len(grams), vocabulary, dtype=torch.int32)
        return counts.scatter_add(1, grams[..., -1], matches.int()) > 0

    def _sample(self, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Every filter is a limit on a token's gap: how far its score is below the best, after the temperature."""
        temperature, top_k, top_p, limit = self.sampling.unbind()
        count = self.method.candidates
        ranked = (scores.topk(count).values if count else scores.amax(-1, keepdim=True)).float()
        best, sharpness = ranked[:, :1], 1 / temperature
        gaps = (best - scores.float()) * sharpness
        if count:
            limit = torch.minimum(limit, _limit_among_best((best - ranked) * sharpness, top_k, top_p))
        elif self.method.searches:
            limit = torch.minimum(limit, _limit_by_search(gaps, top_p))
        # Each token draws an exponential time with its probability as the rate, and the earliest wins.
        times = torch.empty_like(gaps).exponential_().log() + gaps
        tokens = torch.where(gaps <= limit, times, math.inf).argmin(-1)
        return tokens, best[:, 0], torch.where(gaps <= limit, scores.float() / temperature, -math.inf)
