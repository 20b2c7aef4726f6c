"""The PyTorch front end in environments other than the checkout's own."""

import subprocess
import sysconfig
import venv

import pytest

TWO_CALLS = """
import torch
import ipusim.torch as poptorch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 3)

    def forward(self, x):
        print("traced")
        return self.layer(x)

model, x = Model(), torch.ones(4, 1, 2)
executor = poptorch.inferenceModel(model)
executor(x)
torch.testing.assert_close(executor(x), model.layer(x))
"""


def test_pytorch_from_another_environment_is_not_taken_for_the_models_own_code(tmp_path):
    pytest.importorskip("torch")
    venv.create(tmp_path, symlinks=True)
    [packages] = tmp_path.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    (tmp_path / "script.py").write_text(TWO_CALLS)
    assert subprocess.check_output([tmp_path / "bin/python", tmp_path / "script.py"], text=True) == "traced\n"
