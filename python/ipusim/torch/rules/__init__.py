"""ATen's operations in terms of the graph's. PyTorch's decompositions reduce the others to these."""

import importlib
import pkgutil

from ipusim.torch.rules.table import RULES, Call

# Each module adds its rules to the table when it is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["RULES", "Call"]
