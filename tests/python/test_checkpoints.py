"""Checkpoints of PyTorch's calls."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import ipusim
import ipusim.torch as poptorch


def test_a_training_job_goes_on_in_a_new_process_to_the_same_bits_and_cycles(tmp_path):
    script = Path(__file__).with_name("checkpointed_training.py")
    for mode in ("save", "restore"):
        subprocess.run([sys.executable, script, tmp_path, mode], check=True)
    (expected, weights), *others = torch.load(tmp_path / "save") + torch.load(tmp_path / "restore")
    assert len({path.read_bytes() for path in tmp_path.glob("*.ipuc")}) >= 6
    assert len(others) == 16
    for results, other_weights in others:
        for (losses, counters), (expected_losses, expected_counters) in zip(results, expected, strict=True):
            assert torch.equal(losses, expected_losses)
            assert counters == expected_counters
        assert all(torch.equal(other_weights[name], weights[name]) for name in weights)


def test_other_inputs_are_refused_and_a_cycle_past_the_end_is_warned_of(tmp_path):
    model = poptorch.inferenceModel(nn.Linear(4, 4), poptorch.Options().useMachine("small").deviceIterations(4))
    x, path = torch.randn(4, 4), tmp_path / "run.ipuc"
    expected = model(x)
    model.checkpointNextCall(save=path, at=model.cycleCount() // 2)
    assert torch.equal(model(x), expected)
    model.checkpointNextCall(restore=path)
    with pytest.raises(ipusim.InputError, match="cannot restore"):
        model(x + 1)
    model.checkpointNextCall(save=path, at=10**9)
    with pytest.warns(match="no checkpoint was saved"):
        assert torch.equal(model(x), expected)
    model.checkpointNextCall(restore=path)
    assert torch.equal(model(x), expected)


def test_a_restored_call_replaces_even_frozen_weights_and_keeps_the_executors_learning_rate(tmp_path):
    class Net(nn.Sequential):
        def forward(self, x):
            return poptorch.identity_loss(super().forward(x).square().mean(), "none")

    def trained(seed, rate, **checkpoint):
        torch.manual_seed(seed)
        model = Net(nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 2))
        optimizer = poptorch.optim.SGD(model[1].parameters(), lr=rate)
        trainer = poptorch.trainingModel(model, poptorch.Options().useMachine("small"), optimizer)
        trainer.checkpointNextCall(**checkpoint)
        trainer(torch.ones(2, 4))
        return model, trainer

    saved, _ = trained(0, 0.1, save=tmp_path / "run.ipuc")
    restored, trainer = trained(1, 0.0, restore=tmp_path / "run.ipuc")
    trainer(torch.ones(2, 4))
    for ours, theirs in zip(restored.parameters(), saved.parameters(), strict=True):
        assert torch.equal(ours, theirs)
