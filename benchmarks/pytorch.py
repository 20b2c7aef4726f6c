"""Hugging Face models, unchanged, on mk2 against PyTorch on the host; and the cost of a call.

tools/setup --tests && .venv/bin/python benchmarks/pytorch.py [call] [resnet] [gpt2] [bert]
"""

import copy
import statistics
import sys
import time
from typing import Any

import torch
import transformers

import ipusim.torch as poptorch


def compile_and_run(name: str, executor: poptorch.PoplarExecutor, batches: list[dict[str, Any]]) -> list[Any]:
    start = time.perf_counter()
    executor.compile(**batches[0])
    compiled = time.perf_counter()
    results = [executor(**batch) for batch in batches]
    each = (time.perf_counter() - compiled) / len(batches)
    print(
        f"{name}: compiles in {compiled - start:.1f} s; a call takes {each:.1f} s and {executor.cycleCount():,} cycles"
    )
    return results


def error_of(found: torch.Tensor, expected: torch.Tensor) -> str:
    return f"{(found - expected).abs().max() / expected.abs().max():.1e} of the largest"


def inference(name: str, model: Any, batch: dict[str, Any]) -> None:
    (result,) = compile_and_run(name, poptorch.inferenceModel(model, poptorch.Options().useMachine("mk2")), [batch])
    print(f"  the logits differ by {error_of(result.logits, model(**batch).logits)}")


def resnet() -> None:
    name = "microsoft/resnet-50"
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    inference(name, model, {"pixel_values": torch.randn(1, 3, 224, 224)})


def gpt2() -> None:
    name = "distilbert/distilgpt2"
    ids = torch.randint(50000, (1, 64))
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    inference(name, model, {"input_ids": ids, "attention_mask": torch.ones_like(ids)})


def bert() -> None:
    name, accumulation = "distilbert/distilbert-base-uncased", 7
    # In evaluation mode, as the host's dropout would draw other numbers.
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
    reference, before = copy.deepcopy(model), copy.deepcopy(model)
    for chip, layer in enumerate(model.distilbert.transformer.layer[::2], 1):
        poptorch.BeginBlock(layer, ipu_id=chip)
    options = poptorch.Options().useMachine("mk2").outputMode(poptorch.OutputMode.All)
    options.Training.gradientAccumulation(accumulation)
    mask = (torch.arange(32) < torch.randint(8, 33, (accumulation, 1))).long()
    batches = [
        {"input_ids": ids, "attention_mask": mask, "labels": ids[:, 0] % 2}
        for ids in torch.randint(1, 30000, (3, accumulation, 32))
    ]
    executor = poptorch.trainingModel(model, options, torch.optim.AdamW(model.parameters(), lr=1e-5))
    results = compile_and_run(f"{name}, on 4 chips", executor, batches)

    host = torch.optim.AdamW(reference.parameters(), lr=1e-5)
    for batch, result in zip(batches, results, strict=True):
        host.zero_grad()
        loss = reference(**batch).loss
        loss.backward()
        host.step()
        print(f"  loss {result.loss.mean():.6f}, and on the host {loss:.6f}")
    found, expected, start = (
        torch.nn.utils.parameters_to_vector(one.parameters()) for one in (model, reference, before)
    )
    print(f"  the weights differ by {(found - expected).norm() / (expected - start).norm():.1e} of their change")


def call() -> None:
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())
    executor, x = poptorch.inferenceModel(model, poptorch.Options().useMachine("small")), torch.ones(1, 4)
    seconds = []
    for _ in range(2000):
        start = time.perf_counter()
        executor(x)
        seconds.append(time.perf_counter() - start)
    print(f"a call of a tiny model on small takes {1000 * statistics.median(seconds):.2f} ms")


if __name__ == "__main__":
    torch.manual_seed(0)
    parts = {part.__name__: part for part in (call, resnet, gpt2, bert)}
    for wanted in sys.argv[1:] or parts:
        parts[wanted]()
