"""`generate` on the device, against Hugging Face's on the host."""

import pytest
import torch
import transformers

import ipusim.torch as poptorch

VOCABULARY = 80
COMMON = {"vocab_size": VOCABULARY, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
FAMILIES = {
    "qwen3": {"intermediate_size": 24, "num_key_value_heads": 1, "head_dim": 4, "num_hidden_layers": 2},
    "mistral": {"intermediate_size": 24, "num_key_value_heads": 1, "sliding_window": 4},
    "gpt_neox": {"intermediate_size": 24},
    "opt": {"ffn_dim": 24, "word_embed_proj_dim": 8, "init_std": 0.5},
    "bloom": {"use_cache": False},
}
EVERYTHING = {"return_dict_in_generate": True, "output_logits": True, "output_scores": True}


def tiny(family, **settings):
    settings = COMMON | TOKENS | {"initializer_range": 0.5} | FAMILIES.get(family, {}) | settings
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(family, **settings)).eval()


def padded(length):
    """The second prompt is the shorter."""
    prompts = torch.randint(3, VOCABULARY, (2, length))
    prompts[1, : length // 2] = 0
    return {"input_ids": prompts, "attention_mask": (prompts != 0).long()}


def assert_same(found, expected):
    assert torch.equal(found.sequences, expected.sequences)
    torch.testing.assert_close((found.logits, found.scores), (expected.logits, expected.scores), atol=1e-4, rtol=1e-4)


@pytest.fixture
def compiles():
    seen = []
    with poptorch.registerPostCompileHook(lambda: seen.append(1)):
        yield seen


@pytest.mark.parametrize("family", FAMILIES)
def test_prompts_of_any_length_give_the_hosts_tokens_after_one_compile(family, compiles):
    model = tiny(family)
    run = poptorch.inferenceModel(model).eval()
    for length, count in ((13, 2), (1, 9), (6, 7)):
        call = padded(length) | EVERYTHING | {"max_new_tokens": count}
        assert_same(run.generate(**call, max_cache_len=14, prefill_chunk_size=4), model.generate(**call))
    assert len(compiles) == 1


class Streamer:
    def __init__(self):
        self.heard = []

    def put(self, tokens):
        self.heard.append(tokens.tolist())

    def end(self):
        self.heard.append("end")


def test_penalties_end_tokens_streaming_and_failures(compiles):
    model, call = tiny("bloom"), padded(5) | EVERYTHING
    call["attention_mask"][0, 0] = 0
    model.generation_config.update(repetition_penalty=1.3, no_repeat_ngram_size=2, suppress_tokens=[7], max_length=24)
    run = poptorch.inferenceModel(model)
    free = model.generate(**call, eos_token_id=None)
    assert_same(run.generate(**call, eos_token_id=None), free)
    whole = run.cycleCount()

    call["eos_token_id"] = free.sequences[[0, 1], [6, 9]].tolist()
    ours, theirs = Streamer(), Streamer()
    assert_same(run.generate(**call, streamer=ours), model.generate(**call, streamer=theirs))
    assert ours.heard == theirs.heard
    times = run.getGenerationTimes()
    assert times.new_tokens == len(ours.heard) - 2 <= 5
    assert times.prefill_cycles + times.decode_cycles == run.cycleCount() < whole / 2
    assert_same(run.generate(**call, min_new_tokens=6), model.generate(**call, min_new_tokens=6))

    # A call that overflows leaves nothing behind in the cache.
    weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    run.load_state_dict({name: tensor * torch.inf for name, tensor in weights.items()})
    with pytest.raises(poptorch.ApplicationError, match="infinite or NaN"):
        run.generate(**call)
    run.load_state_dict(weights)
    assert_same(run.generate(**call), model.generate(**call))
    assert len(compiles) == 1


@pytest.mark.parametrize(
    "cases",
    [
        [{"top_k": 6, "temperature": 2.0}, {"top_k": 20, "top_p": 0.7, "temperature": 3.0}, {"min_p": 0.2}],
        [{"top_k": 0, "top_p": 0.8, "temperature": 1.5}, {"top_k": 0, "top_p": 0.0}],
    ],
)
def test_sampling_follows_the_hosts_distribution_and_repeats_from_a_seed(cases, compiles):
    model, rows, steps = tiny("bloom"), 12, 60
    # With no attention and no dependence on the token, every step has the same logits.
    with torch.no_grad():
        model.transformer.ln_f.weight.zero_()
        model.transformer.ln_f.bias.normal_()
    run, prompt = poptorch.inferenceModel(model), torch.tensor([[5]])
    for case in cases:
        call = EVERYTHING | case | {"do_sample": True, "eos_token_id": None, "num_return_sequences": rows}
        found = run.generate(prompt, **call, max_new_tokens=steps, max_cache_len=steps)
        scores = model.generate(prompt, **call, max_new_tokens=1).scores[0]
        torch.testing.assert_close(found.scores[-1], scores)
        expected, counts = scores[0].softmax(-1) * rows * steps, found.sequences[:, 1:].flatten().bincount(minlength=80)
        kept = expected > 0
        assert not counts[~kept].any()
        statistic = ((counts - expected) ** 2 / expected)[kept].sum()
        assert kept.sum() == 1 or torch.special.gammaincc((kept.sum() - 1) / 2, statistic / 2) > 1e-4

    def draw():
        return run.generate(prompt, **call | cases[0], max_new_tokens=4).sequences

    call.pop("min_p", None)
    for seed in (torch.manual_seed, lambda number: setattr(run, "random_seed", number)):
        seed(1)
        first, cycles = draw(), run.cycleCount()
        assert not torch.equal(draw(), first)
        assert run.cycleCount() == cycles
        seed(1)
        assert torch.equal(draw(), first)
    assert len(compiles) == 1


def test_what_is_not_supported_is_refused():
    model, prompt = tiny("bloom"), torch.tensor([[5, 6]])
    run = poptorch.inferenceModel(model)
    for name, value in {
        "num_beams": 2,
        "typical_p": 0.5,
        "use_cache": False,
        "stopping_criteria": [lambda *_: True],
        "inputs_embeds": torch.zeros(1, 2, 16),
        "max_new_tokes": 3,
        "max_new_tokens": 0,
        "max_cache_len": 8,
        "num_return_sequences": 2,
        "attention_mask": torch.ones(1, 3),
    }.items():
        with pytest.raises(poptorch.InputError, match=name):
            run.generate(prompt, **{name: value})
    with pytest.raises(poptorch.InputError, match="temperature"):
        run.generate(prompt, do_sample=True, temperature=0.0)
    model.generation_config.forced_eos_token_id = 2
    with pytest.raises(poptorch.InputError, match="forced_eos_token_id=2 on the device, which the generation config"):
        run.generate(prompt)
    # Its local attention takes the last key to be the newest.
    local = tiny("gpt_neo", attention_types=[[["local"], 1]], num_layers=1, window_size=4)
    with pytest.raises(poptorch.InputError, match="GPTNeoForCausalLM cannot generate on the device"):
        poptorch.inferenceModel(local).generate(prompt)
