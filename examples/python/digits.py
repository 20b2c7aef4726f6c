"""Trains a digit classifier as two replicas of a two-chip pipeline: digits.py [OUTPUT_FOLDER]."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import ipusim.torch as poptorch

DIGITS = Path(__file__).parents[1] / "digits"


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Flatten())
        self.scores = poptorch.BeginBlock(nn.Linear(8 * 64, 10), ipu_id=1)

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        scores: Tensor = self.scores(self.features(images))
        return scores.argmax(1) if labels is None else nn.functional.cross_entropy(scores, labels)


def digits(prefix: str) -> tuple[Tensor, Tensor]:
    images, labels = (torch.from_numpy(np.load(DIGITS / f"{prefix}{name}.npy")) for name in ("images", "labels"))
    return images / images.max(), labels.long()


def main(folder: Path) -> None:
    options = poptorch.Options().useMachine("small").randomSeed(0).replicationFactor(2).deviceIterations(4)
    options.Training.gradientAccumulation(4)
    model = Classifier()
    trainer = poptorch.trainingModel(model, options, poptorch.optim.AdamW(model.parameters(), lr=0.03))
    loader = poptorch.DataLoader(options, torch.utils.data.TensorDataset(*digits("training_")), 4, shuffle=True)
    for epoch in range(5):
        losses = torch.stack([trainer(images, labels).mean() for images, labels in loader])
        print(f"epoch {epoch}: loss {losses.mean():.3f}, {trainer.cycleCount():,} cycles a call")
    folder.mkdir(parents=True, exist_ok=True)
    trainer.save(folder / "trainer.poptorch")
    trainer.destroy()

    poptorch.removeBlocks(model)
    classify = poptorch.inferenceModel(model, poptorch.Options().useMachine("small").enableProfiling(folder))
    images, labels = digits("")
    print(f"test accuracy {(classify(images) == labels).float().mean():.0%}; see `ipusim report {folder}`")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "digits-out"))
