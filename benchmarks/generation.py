"""Generates with a Hugging Face causal model on the device, reports the cycles, and checks against the CPU.

The exit status is 1 if the device disagrees with the CPU. docs/language-models.md has the figures.
"""

import argparse
import copy
import json
import logging
import sys
import time
from argparse import Namespace
from typing import Any

import torch
import transformers

import ipusim.torch as poptorch

TEXT = (
    "The history of computing is a story of machines that grew smaller, faster and cheaper with every decade, "
    "until the hardest problem was no longer arithmetic but moving data to the place where it was needed. "
)
#: In 16 bits, the device's logits may be this many times as far from float32's as the CPU's own 16-bit ones are.
ALLOWED_RATIO = 2.0


def parse_arguments() -> Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="auto", choices=["auto", "float32", "float16", "bfloat16"])
    parser.add_argument("--config", default="mk2")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of the machine")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--prompt", type=int, default=16, help="the tokens of each prompt")
    parser.add_argument("--tokens", type=int, default=32, help="the new tokens of each sequence")
    parser.add_argument("--cache", type=int, default=128, help="the length of the cache")
    parser.add_argument("--chunk", type=int, help="the tokens of a prompt that go through the model together")
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--temperature", type=float, default=0.8)
    parser.add_argument("--top-k", type=int, default=50)
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--tensor-parallel", type=int, default=1, metavar="CHIPS")
    parser.add_argument("--stages", type=int, default=1, metavar="CHIPS")
    parser.add_argument("--layers", type=int, help="keep only so many layers")
    parser.add_argument("--logits", action="store_true", help="check every logit; sending them adds to the cycles")
    parser.add_argument("--timing-only", action="store_true", help="it implies --no-check")
    parser.add_argument("--no-check", action="store_true")
    parser.add_argument("--profile", metavar="FOLDER", help="for a profile of the decoding")
    return parser.parse_args()


def load(arguments: Namespace) -> tuple[Any, Any, torch.Tensor]:
    config = transformers.AutoConfig.from_pretrained(arguments.model)
    if arguments.layers:
        config.num_hidden_layers = arguments.layers
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[: arguments.layers]
        transformers.logging.set_verbosity(logging.ERROR)
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, config=config, dtype=arguments.dtype)
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    text = torch.tensor(tokenizer(TEXT).input_ids)
    return model, tokenizer, text[(torch.arange(arguments.batch)[:, None] + torch.arange(arguments.prompt)) % len(text)]


def options_of(arguments: Namespace) -> poptorch.Options:
    options = poptorch.Options().useMachine(arguments.config, dict(one.split("=", 1) for one in arguments.set))
    options.timingOnly(arguments.timing_only)
    if arguments.tensor_parallel > 1:
        options.tensorParallel(arguments.tensor_parallel)
    if arguments.stages > 1:
        options.splitIntoStages(arguments.stages)
    return options.enableProfiling(arguments.profile) if arguments.profile else options


@torch.no_grad()
def compare(model: Any, result: Any, arguments: Namespace) -> dict[str, Any]:
    """The CPU reads the device's sequences, so that one different token does not spoil the comparison of the others."""
    sequences, start = result.sequences, arguments.prompt
    exact, rounded = (
        one(sequences[:, :-1]).logits[:, start - 1 :].float() for one in (copy.deepcopy(model).float(), model)
    )
    rounding = (rounded - exact).abs().max().item()
    allowed = ALLOWED_RATIO * rounding + 2e-5 * exact.abs().max().item()
    chosen = exact.gather(-1, sequences[:, start:, None])[..., 0]
    report, kept = {"cpu_logit_error": rounding}, 1
    if arguments.sample:
        kept = arguments.top_k or exact.shape[-1]
    else:
        report["tokens_equal_to_cpu"] = int((rounded.argmax(-1) == sequences[:, start:]).sum())
    agrees = bool((chosen >= exact.topk(kept).values[..., -1] - 2 * allowed).all())
    if arguments.logits:
        report["device_logit_error"] = (torch.stack(result.logits, 1) - exact).abs().max().item()
        agrees &= report["device_logit_error"] <= allowed
    if model.dtype == torch.float32 and not arguments.sample:
        agrees &= report["tokens_equal_to_cpu"] == chosen.numel()
    return report | {"agrees": agrees}


def main() -> int:
    arguments = parse_arguments()
    model, tokenizer, prompts = load(arguments)
    executor = poptorch.inferenceModel(model, options_of(arguments))
    sampling = {"temperature": arguments.temperature, "top_k": arguments.top_k, "top_p": arguments.top_p}
    compiled = []
    poptorch.registerPostCompileHook(lambda: compiled.append(time.monotonic()))
    torch.manual_seed(0)
    started = time.monotonic()
    result = executor.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        max_new_tokens=arguments.tokens,
        eos_token_id=None,
        max_cache_len=arguments.cache,
        prefill_chunk_size=arguments.chunk,
        do_sample=arguments.sample,
        return_dict_in_generate=True,
        output_logits=arguments.logits,
        **(sampling if arguments.sample else {}),
    )
    report = {
        "dtype": str(model.dtype).removeprefix("torch."),
        **vars(executor.getGenerationTimes()),
        "counters": executor.getPerfCounters(),
        "wall_seconds": {"compile": round(compiled[0] - started, 1), "run": round(time.monotonic() - compiled[0], 1)},
        "text": None if arguments.timing_only else tokenizer.decode(result.sequences[0, arguments.prompt :]),
    }
    executor.destroy()
    report |= {} if arguments.no_check or arguments.timing_only else compare(model, result, arguments)
    print(json.dumps(report, indent=1))
    return 0 if report.get("agrees", True) else 1


if __name__ == "__main__":
    sys.exit(main())
