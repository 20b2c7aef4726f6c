"""What test_ranks.py runs under mpirun: ranks_training.py REPLICAS FOLDER [forever|uneven|reload]."""

import os
import sys
from pathlib import Path

import torch
from torch import nn

import ipusim.torch as poptorch


class Net(nn.Sequential):
    def forward(self, x, labels):
        return nn.functional.cross_entropy(super().forward(x), labels)


def new_model():
    return Net(nn.Linear(6, 9), nn.BatchNorm1d(9), nn.Tanh(), nn.Dropout(0.2), nn.Linear(9, 3))


replicas, folder, mode = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
options = poptorch.Options().useMachine("small").replicationFactor(replicas).deviceIterations(2).randomSeed(5)
options.outputMode(poptorch.OutputMode.All).enableProfiling(folder)
rank, ranks = options.Distributed.processId, options.Distributed.numProcesses
# Calls, device iterations, replicas and samples.
x, labels = torch.randn(3, 2, 4, 5, 6), torch.randint(3, (3, 2, 4, 5))
torch.manual_seed(rank)
model = new_model()
trainer = poptorch.trainingModel(model, options, poptorch.optim.AdamW(model.parameters(), lr=0.01))
ours = slice(rank * replicas, (rank + 1) * replicas)
batches = [(a[:, ours].flatten(0, 2), b[:, ours].flatten()) for a, b in zip(x, labels, strict=True)]
losses = [trainer(*batch).reshape(2, replicas) for batch in batches]
torch.save([model.state_dict(), torch.stack(losses), trainer.cycleCount()], folder / f"{rank} of {ranks}")
(folder / f"{rank}.pid").write_text(str(os.getpid()))
while mode == ["forever"] or (mode == ["uneven"] and rank == 0):
    trainer(*batches[0])
if mode == ["reload"]:
    generators = trainer.rng_state
    if rank == 0:
        trainer.save(folder / "saved")
    # It ends only once rank 0 has joined in.
    trainer(*batches[0])
    loaded = poptorch.load(folder / "saved", lambda options: options.useMachine("small"))
    model = new_model()
    other = poptorch.trainingModel(model, options, poptorch.optim.AdamW(model.parameters(), lr=0.01))
    other.loadExecutable(folder / "saved")
    other(*batches[0])
    torch.save([generators, loaded.rng_state, model[0].state_dict()], folder / f"{rank} reloaded")
