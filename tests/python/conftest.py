import os

import pytest
import torch

os.environ["IPUSIM_CONFIG"] = "small"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)
