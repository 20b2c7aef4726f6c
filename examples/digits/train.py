"""Trains the digit classifier, and writes it, its training data and some held-out images beside this script.

Needs torch, onnx and scikit-learn. The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, CC BY 4.0), as scikit-learn ships it.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

HELD_OUT = 100
EPOCHS = 40
BATCH = 32


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images = (digits.images[order, None] / 16).astype(np.float32)
    labels = digits.target[order].astype(np.int64)
    inputs, targets = torch.from_numpy(images[HELD_OUT:]), torch.from_numpy(labels[HELD_OUT:])

    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(targets)).split(BATCH):
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(inputs[batch]), targets[batch]))
            optimizer.step()

    folder = Path(__file__).parent
    held_out = torch.from_numpy(images[:HELD_OUT])
    torch.onnx.export(
        model.eval(),
        (held_out,),
        str(folder / "digits.onnx"),
        input_names=["images"],
        output_names=["scores"],
        dynamic_axes={"images": {0: "batch"}, "scores": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    np.save(folder / "images.npy", images[:HELD_OUT])
    np.save(folder / "labels.npy", labels[:HELD_OUT])
    np.save(folder / "training_images.npy", digits.images[order[HELD_OUT:], None].astype(np.uint8))
    np.save(folder / "training_labels.npy", labels[HELD_OUT:].astype(np.uint8))
    np.save(folder / "scores.npy", model(held_out).detach().numpy())


if __name__ == "__main__":
    main()
