"""What test_checkpoints.py runs: checkpointed_training.py FOLDER save|restore.

It trains two replicas of a two-chip pipeline, with dropout and with the optimizer's state in streaming memory.
"""

import random
import sys
from pathlib import Path

import torch
from torch import nn

import ipusim.torch as poptorch

CHECKPOINTS = 8


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Linear(12, 40), nn.Tanh(), nn.Dropout(0.2))
        self.second = poptorch.BeginBlock(nn.Linear(40, 5), ipu_id=1)

    def forward(self, x, labels):
        return nn.functional.cross_entropy(self.second(self.first(x)), labels)


def new_trainer():
    options = poptorch.Options().useMachine("small").replicationFactor(2).deviceIterations(3).randomSeed(5)
    options.outputMode(poptorch.OutputMode.All).Training.gradientAccumulation(4)
    remote = poptorch.TensorLocationSettings().useOnChipStorage(False).minElementsForOffChip(1)
    options.TensorLocations.setOptimizerLocation(remote)
    torch.manual_seed(0)
    model = Net()
    return model, poptorch.trainingModel(model, options, poptorch.optim.AdamW(model.parameters(), lr=0.01))


def finish(model, trainer):
    """The second and third calls, and the weights after them."""
    results = [(trainer(*batch), trainer.getPerfCounters()) for batch in batches[1:]]
    weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    trainer.destroy()
    return results, weights


torch.manual_seed(1)
batches = [(torch.randn(48, 12), torch.randint(5, (48,))) for _ in range(3)]
folder, outcomes = Path(sys.argv[1]), []
if sys.argv[2] == "save":
    # The first outcome is that of a run that nothing interrupts.
    for number in range(-1, CHECKPOINTS):
        model, trainer = new_trainer()
        trainer(*batches[0])
        if number >= 0:
            cycle = random.Random(number).randrange(trainer.cycleCount() * 9 // 10)
            trainer.checkpointNextCall(save=folder / f"{number}.ipuc", at=cycle)
        outcomes.append(finish(model, trainer))
else:
    for number in range(CHECKPOINTS):
        model, trainer = new_trainer()
        trainer.checkpointNextCall(restore=folder / f"{number}.ipuc")
        outcomes.append(finish(model, trainer))
torch.save(outcomes, folder / sys.argv[2])
