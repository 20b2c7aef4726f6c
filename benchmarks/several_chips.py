"""Runs a language model that is too large for one chip, split over several by tensors and by stages.

The model is a Llama in float16 with seeded random weights, of 1,012 MB by default. The exit status is 1 if the two
splits give different tokens, or if the model fits on one chip after all. docs/pipelines.md has the figures.
"""

import argparse
import json
import sys
from argparse import Namespace
from typing import Any

import torch
import transformers
from torch import Tensor

import ipusim
import ipusim.torch as poptorch

VOCABULARY = 32000


class Scorer(torch.nn.Module):
    """The next token after a whole prompt. Such calls do not depend on each other, so stages can overlap."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, prompts: Tensor) -> Any:
        return self.model(prompts, use_cache=False, logits_to_keep=1).logits[:, 0].argmax(-1)


def parse_arguments() -> Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="mk2")
    parser.add_argument("--chips", type=int, default=4)
    parser.add_argument("--layers", type=int, default=10)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--prompt", type=int, default=32, help="the tokens of each prompt")
    parser.add_argument("--tokens", type=int, default=16, help="the new tokens of each sequence")
    parser.add_argument(
        "--score", type=int, metavar="COUNT", help="stream so many batches of prompts, and do not generate"
    )
    return parser.parse_args()


def seeded_llama(layers: int) -> Any:
    torch.manual_seed(0)
    sizes: dict[str, Any] = {
        "hidden_size": 2048,
        "intermediate_size": 5632,
        "num_attention_heads": 32,
        "num_key_value_heads": 4,
    }
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY, num_hidden_layers=layers, tie_word_embeddings=True, **sizes
    )
    model: Any = transformers.LlamaForCausalLM(config)
    return model.half().eval()


def generate(
    model: Any, options: poptorch.Options, prompts: Tensor, arguments: Namespace
) -> tuple[Tensor, dict[str, Any]]:
    executor = poptorch.inferenceModel(model, options)
    call = {"attention_mask": torch.ones_like(prompts), "max_new_tokens": arguments.tokens, "eos_token_id": None}
    tokens = executor.generate(prompts, do_sample=False, max_cache_len=128, **call)[:, arguments.prompt :]
    times = vars(executor.getGenerationTimes())
    executor.destroy()
    return tokens, times


def score(
    model: Any, options: poptorch.Options, prompts: Tensor, arguments: Namespace
) -> tuple[Tensor, dict[str, Any]]:
    executor = poptorch.inferenceModel(Scorer(model), options.deviceIterations(arguments.score))
    tokens = executor(prompts)
    times = {"batches_per_second": executor.getThroughput(), "least_latency_seconds": executor.getComputeLatency()[0]}
    executor.destroy()
    return tokens[:, None], times


def main() -> int:
    arguments = parse_arguments()
    model, run = seeded_llama(arguments.layers), score if arguments.score else generate
    prompts = torch.randint(VOCABULARY, (arguments.batch * (arguments.score or 1), arguments.prompt))
    plain = poptorch.Options().useMachine(arguments.config)
    splits = {
        "one chip": plain.clone(),
        "tensors": plain.clone().tensorParallel(arguments.chips),
        "stages": plain.clone().splitIntoStages(arguments.chips),
    }
    print("weights:", sum(weight.nbytes for weight in model.parameters()), "bytes")
    tokens = {}
    for name, options in splits.items():
        try:
            tokens[name], times = run(model, options, prompts, arguments)
            print(f"{name}:", json.dumps(times), flush=True)
        except ipusim.InputError as error:
            print(f"{name}: {error}", flush=True)
    if tokens.keys() != {"tensors", "stages"}:
        return 1
    # The host reads the device's sequences in float32, so that one different token does not spoil the others.
    with torch.no_grad():
        sequences = torch.cat([prompts, tokens["tensors"][:, :-1]], 1)
        expected = model.float()(sequences, logits_to_keep=tokens["tensors"].shape[1]).logits.argmax(-1)
    for name, other in (("by stages", tokens["stages"]), ("on the host", expected)):
        print(f"{int((tokens['tensors'] == other).sum())} of {other.numel()} tokens are those {name}")
    print("the first sequence:", tokens["tensors"][0].tolist())
    return 0 if torch.equal(tokens["tensors"], tokens["stages"]) else 1


if __name__ == "__main__":
    sys.exit(main())
