"""Timing-only runs from Python, against full ones."""

import copy

import numpy as np
import pytest
import torch
import transformers
from torch import nn

import ipusim.ir as pir
import ipusim.torch as poptorch
from ipusim.ir import ops


def timing_only(options=None):
    return (options or poptorch.Options()).timingOnly()


def on_meta(model):
    return copy.deepcopy(model).to("meta")


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.dense = nn.Embedding(500, 24), nn.Linear(24, 200)

    def forward(self, tokens):
        scores = self.dense(self.table(tokens))
        best = scores.topk(5).indices
        return self.table(best) + torch.rand(24), scores.sort().values


def test_lookups_sorts_and_random_numbers_take_the_same_cycles_for_any_values():
    model, counters = Ranker(), []
    full = poptorch.inferenceModel(model)
    for tokens in (torch.randint(500, (9,)), torch.zeros(9, dtype=torch.long)):
        expected = full(tokens)
        counters.append(full.getPerfCounters())
    for other, given in ((model, tokens), (on_meta(model), tokens.to("meta"))):
        timed = poptorch.inferenceModel(other, timing_only())
        found = timed(given)
        assert [(x.is_meta, x.shape, x.dtype) for x in found] == [(True, x.shape, x.dtype) for x in expected]
        assert counters == [timed.getPerfCounters()] * 2
        assert timed.getLatency() == full.getLatency()
    with pytest.raises(poptorch.InputError, match=r"'table\.weight' is on the meta device"):
        poptorch.inferenceModel(on_meta(model))(tokens)
    with pytest.raises(poptorch.InputError, match="'tokens' has no values"):
        full(tokens.to("meta"))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.Dropout(0.2), nn.Linear(16, 4))

    def forward(self, x, labels):
        return nn.functional.cross_entropy(self.layers(x), labels)


def test_training_takes_the_same_cycles_and_leaves_the_hosts_weights_alone():
    model, batch, counters = Classifier(), (torch.randn(16, 6), torch.randint(4, (16,))), []
    for other, is_timed in ((copy.deepcopy(model), False), (on_meta(model), True), (copy.deepcopy(model), True)):
        options = poptorch.Options().replicationFactor(2).deviceIterations(2).timingOnly(is_timed)
        run = poptorch.trainingModel(other, options, torch.optim.AdamW(other.parameters()))
        assert run(*batch).is_meta == is_timed
        run.detachFromDevice()
        run.attachToDevice()
        run(*batch)
        counters.append(run.getPerfCounters())
        run.destroy()
    assert counters == counters[:1] * 3
    torch.testing.assert_close(other.state_dict(), model.state_dict())


class Doubler(nn.Module):
    def __init__(self):
        super().__init__()
        self.limit = nn.Parameter(torch.tensor(100.0))

    def forward(self, x):
        return poptorch.while_loop(lambda x: x.sum() < self.limit, lambda x: x * 2, [x])


def test_what_ends_a_loop_is_computed_or_else_refused_by_name():
    full, timed = poptorch.inferenceModel(Doubler()), poptorch.inferenceModel(Doubler(), timing_only())
    cycles = set()
    for x in (torch.ones(3), torch.full((3,), 20.0)):
        full(x), timed(x)
        assert timed.getPerfCounters() == full.getPerfCounters()
        cycles.add(timed.cycleCount())
    assert len(cycles) == 2
    with pytest.raises(poptorch.InputError, match="'x' has no values, but they decide"):
        timed(x.to("meta"))
    with pytest.raises(poptorch.InputError, match="'limit' has no values, but they decide"):
        poptorch.inferenceModel(on_meta(Doubler()), timing_only())(x)


@pytest.mark.parametrize("settings", [{}, {"do_sample": True, "top_k": 8, "top_p": 0.9, "repetition_penalty": 1.2}])
def test_generate_ignores_the_end_token_and_says_so(settings):
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model("llama", vocab_size=80, pad_token_id=0, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    call = {"input_ids": torch.randint(3, 80, (2, 5)), "max_new_tokens": 4, "max_cache_len": 12} | settings
    full, timed = poptorch.inferenceModel(model), poptorch.inferenceModel(on_meta(model), timing_only())
    expected = full.generate(**call, eos_token_id=None)
    with pytest.warns(UserWarning, match="ignores the end token"):
        found = timed.generate(**call, eos_token_id=2)
    assert found.is_meta and found.shape == expected.shape
    assert (timed.getPerfCounters(), timed.getGenerationTimes()) == (full.getPerfCounters(), full.getGenerationTimes())


def test_a_session_gives_counters_and_no_arrays():
    ir = pir.Ir(replication=2)
    with ir.main_graph:
        source, total = pir.h2d_stream((5, 3), pir.float32), pir.variable(np.zeros((5, 3), np.float32))
        total += ops.replicated_all_reduce(ops.host_load(source))
        ops.host_store(pir.d2h_stream(total.shape, total.dtype), total)
    with pir.Session(ir, "small") as full, pir.Session(ir, device=full, timing_only=True) as timed:
        for _ in range(2):
            (result,) = full.run({source: np.ones((2, 5, 3), np.float32)}).values()
            assert timed.run() == {} and timed.counters == full.counters
        assert (result == 4).all()
        with pytest.raises(poptorch.InputError, match="no value"):
            timed.get_tensor_data(total)
