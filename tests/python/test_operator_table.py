"""Every row of compiler/ops/operator_table.cpp, through each front end that it names."""

import numpy as np
import pytest
import torch
from onnx_models import node, on_device, on_host
from torch import nn

import ipusim.torch as poptorch
from ipusim import _core
from ipusim.torch.rules import RULES, shared

ROWS = _core.operator_table()
IN_ONNX = [pytest.param(row, id=row.onnx) for row in ROWS if row.onnx]
IN_ATEN = [pytest.param(row, name, id=name) for row in ROWS for name in row.aten.split()]


def operands_for(row: _core.OperatorRow) -> list[torch.Tensor]:
    """Their values lie on both sides of each function's bends, and some of the two operands' are equal."""
    if row.name.startswith("logical"):
        pair = [[False, True, False, True], [False, False, True, True]]
    elif row.name.startswith(("bitwise", "shifted")):
        pair = [[12, -7, 0, 255, 5], [10, 3, 1, 4, 5]]
    else:
        pair = [[-4.5, -1.5, -0.75, -0.1, 0.3, 0.8, 1.25, 2.5, 4, np.nan], [2, -1.5, 0.5, -3, 0.3, -0.3, 2, 1, -3, 1]]
    return [torch.tensor(values) for values in pair[: row.arity]]


def numbers_for(row: _core.OperatorRow) -> list[float]:
    """None equals its default, so that a parameter which is ignored shows."""
    return [default * 1.5 + 0.125 * i for i, (_, default) in enumerate(row.parameters)]


def aten_numbers(row: _core.OperatorRow, name: str) -> list[float]:
    """ATen's operator may have fewer parameters than ONNX's."""
    if not row.parameters:
        return []
    return numbers_for(row)[: len(getattr(torch.ops.aten, name).default._schema.arguments) - row.arity]


@pytest.mark.parametrize("row", IN_ONNX)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_row_works_in_onnx(row: _core.OperatorRow) -> None:
    operands = operands_for(row)
    inputs = {name: x.numpy() for name, x in zip("ab", operands, strict=False)}
    given = {name: number for (name, _), number in zip(row.parameters, numbers_for(row), strict=True) if name}
    for attributes in [{}, given] if given else [{}]:
        nodes = [node(row.onnx, " ".join(inputs), **attributes)]
        if row.aten and not attributes:
            # This also shows that the row's two names mean one function, with the same defaults.
            expected = getattr(torch.ops.aten, row.aten.split()[0])(*operands).numpy()
        else:
            expected = on_host(nodes, inputs)
        np.testing.assert_allclose(on_device(nodes, inputs), expected, rtol=1e-5, atol=1e-6)


class Calling(nn.Module):
    """Calls an operator with its defaults, and then with other numbers."""

    def __init__(self, name: str, numbers: list[float]) -> None:
        super().__init__()
        self.operator, self.numbers = getattr(torch.ops.aten, name), numbers

    def forward(self, *operands: torch.Tensor) -> list[torch.Tensor]:
        return [self.operator(*operands), self.operator(*operands, *self.numbers)]


@pytest.mark.parametrize(("row", "name"), IN_ATEN)
def test_a_row_works_in_pytorch(row: _core.OperatorRow, name: str) -> None:
    assert RULES[name].__module__ == shared.__name__, "another rule hides the row"
    model, operands = Calling(name, aten_numbers(row, name)), operands_for(row)
    found = poptorch.inferenceModel(model)(*operands)
    torch.testing.assert_close(found, model(*operands), rtol=1e-5, atol=1e-6, equal_nan=True)


def test_no_name_is_in_two_rows() -> None:
    for names in ([row.name for row in ROWS], [case.id for case in IN_ONNX], [case.id for case in IN_ATEN]):
        assert len(set(names)) == len(names) > 40
