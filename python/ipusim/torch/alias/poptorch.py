"""`python -m ipusim.torch` puts this folder on the path."""

import sys

import ipusim.torch

for name in ("optim", "profiling", "enums"):
    sys.modules[f"poptorch.{name}"] = getattr(ipusim.torch, name)
sys.modules["poptorch"] = ipusim.torch
