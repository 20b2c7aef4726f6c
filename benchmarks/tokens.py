"""Times the simulation of one token of SmolLM2."""

import statistics
import time
from typing import Any

import torch
import transformers

import ipusim.torch as poptorch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Clock:
    """A streamer that notes when each token arrives."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, tokens: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        """The last token has been timed already."""


def compare(config: str) -> bool:
    """Whether the tokens are the CPU's."""
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(MODEL)("The capital of France is", return_tensors="pt")
    call, clock = {**prompt, "max_new_tokens": 16, "eos_token_id": None}, Clock()
    executor = poptorch.inferenceModel(model, poptorch.Options().useMachine(config))
    tokens = executor.generate(**call, streamer=clock)
    executor.destroy()
    # The first two times are those of the prompt, and of the token that follows from it.
    steps = [later - earlier for earlier, later in zip(clock.times[1:], clock.times[2:], strict=False)]
    print(f"A token of SmolLM2 takes {statistics.median(steps):.2f} s ({min(steps):.2f} to {max(steps):.2f}).")
    return torch.equal(tokens, model.generate(**call))
