"""ATen's operations in terms of the graph's. PyTorch's decompositions reduce the others to these."""

from ipusim.torch.rules import elementwise, embeddings, indexing, layers, making, reductions, views, windows
from ipusim.torch.rules.table import RULES, Call

__all__ = [
    "RULES",
    "Call",
    "elementwise",
    "embeddings",
    "indexing",
    "layers",
    "making",
    "reductions",
    "views",
    "windows",
]
