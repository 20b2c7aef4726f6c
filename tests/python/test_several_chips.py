"""Models that are split over chips by tensors and by stages, against the host."""

import copy
import json

import pytest
import torch
import transformers

import ipusim
import ipusim.torch as poptorch

CALL = {"max_new_tokens": 6, "eos_token_id": None, "pad_token_id": 0}


def little_chips():
    """Each has 768 KiB."""
    return poptorch.Options().useMachine("small", {"chip.tiles": 4, "tile.memory": "192 KiB"})


def llama():
    """Its weights take 850 KiB. Four chips divide neither its heads nor its vocabulary, and its head is tied."""
    sizes = {"hidden_size": 72, "intermediate_size": 160, "num_attention_heads": 9, "num_key_value_heads": 3}
    config = transformers.LlamaConfig(
        vocab_size=331, num_hidden_layers=4, tie_word_embeddings=True, initializer_range=0.3, **sizes
    )
    return transformers.LlamaForCausalLM(config).eval()


def test_a_model_too_large_for_one_chip_gives_the_hosts_tokens_by_tensors_and_by_stages():
    model, prompts = llama(), torch.randint(1, 331, (1, 5))
    expected = model.generate(prompts, **CALL)
    assert len(set(expected[0, 5:].tolist())) > 3
    with pytest.raises(ipusim.InputError, match="of its 192 KiB"):
        poptorch.inferenceModel(model, little_chips())(prompts, use_cache=False)
    for options in (little_chips().tensorParallel(4), little_chips().splitIntoStages(4)):
        assert torch.equal(
            poptorch.inferenceModel(model, options).generate(prompts, max_cache_len=12, **CALL), expected
        )


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.middle = torch.nn.Embedding(512, 64), torch.nn.Linear(64, 64)
        self.head = torch.nn.Linear(64, 512, bias=False)
        self.head.weight = self.table.weight

    def forward(self, tokens):
        return self.head(self.middle(self.table(tokens)))


def test_a_weight_that_two_blocks_share_does_not_cross_the_links(tmp_path):
    model, tokens = Tied(), torch.tensor([3, 500])
    model.table, model.head = poptorch.BeginBlock(model.table, ipu_id=0), poptorch.BeginBlock(model.head, ipu_id=1)
    options = poptorch.Options().setExecutionStrategy(poptorch.ShardedExecution()).enableProfiling(tmp_path)
    run = poptorch.inferenceModel(model, options)
    for _ in range(2):
        torch.testing.assert_close(run(tokens), model(tokens), atol=1e-4, rtol=1e-4)
        assert 0 < json.loads((tmp_path / "profile.json").read_text())["link_bytes"] < model.table.weight.nbytes / 16
        model.table.weight.data.mul_(-2)
        run.copyWeightsToDevice()


def test_automatic_stages_work_on_different_batches_at_once():
    model, x = torch.nn.Sequential(*(torch.nn.Linear(128, 128) for _ in range(4))), torch.randn(12 * 64, 128)
    cycles = []
    for chips in (4, 1):
        run = poptorch.inferenceModel(model, poptorch.Options().splitIntoStages(chips).deviceIterations(12))
        torch.testing.assert_close(run(x), model(x))
        cycles.append(run.cycleCount())
    assert cycles[0] < cycles[1] / 2


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(12, 30), torch.nn.Tanh(), torch.nn.Linear(30, 12))

    def forward(self, x):
        return poptorch.identity_loss((self.layers(x) - x).square(), "mean")


def test_training_with_split_tensors_gives_the_hosts_weights():
    model, x = Regression(), torch.randn(8, 12)
    reference = copy.deepcopy(model)
    options = poptorch.Options().tensorParallel(4).replicationFactor(2)
    run = poptorch.trainingModel(model, options, torch.optim.SGD(model.parameters(), 0.1, momentum=0.9))
    optimizer = torch.optim.SGD(reference.parameters(), 0.1, momentum=0.9)
    for _ in range(3):
        run(x)
        optimizer.zero_grad()
        reference(x).backward()
        optimizer.step()
    run.copyWeightsToHost()
    torch.testing.assert_close(model.state_dict(), reference.state_dict())
