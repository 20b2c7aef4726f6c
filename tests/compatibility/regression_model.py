"""The model in each release's exported file. That file holds a pickle which names this module and this class."""

from torch import Tensor, nn


class Regression(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Dropout(0.25), nn.Linear(4, 1))

    def forward(self, x: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        y = self.layers(x)
        return y, nn.functional.mse_loss(y, target)
