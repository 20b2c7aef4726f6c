"""The rules for the rows of compiler/ops/operator_table.cpp, which the ONNX importer reads too."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from ipusim import _core
from ipusim._core import DataType, OperatorRow, Promotion, Value
from ipusim.torch.rules.elementwise import arithmetic_operands, comparison_operands
from ipusim.torch.rules.table import Call, Operand, is_float, rule


def _unchanged(call: Call, *operands: Value) -> Sequence[Value]:
    return operands


def _as_result(call: Call, *operands: Operand) -> Sequence[Value]:
    return [call.value(x) for x in operands]


def _as_float32(call: Call, *operands: Operand) -> Sequence[Value]:
    return [call.value(x, DataType.float32) for x in operands]


_CONVERSIONS: dict[Promotion, Callable[..., Sequence[Value]]] = {
    Promotion.none: _unchanged,
    Promotion.to_result: _as_result,
    Promotion.arithmetic: arithmetic_operands,
    Promotion.comparison: comparison_operands,
    Promotion.rounding: _unchanged,
    Promotion.to_float32: _as_float32,
    Promotion.formula: _as_float32,
}


def _rule_of(row: OperatorRow) -> Callable[..., Value]:
    arity, promotion, defaults = row.arity, row.promotion, [default for _, default in row.parameters]

    def build(call: Call, *args: Any) -> Value:
        given = [float(number) for number in args[arity:]]
        with _core.quietly(call.graph) if promotion == Promotion.formula else nullcontext():
            operands = _CONVERSIONS[promotion](call, *args[:arity])
            if promotion == Promotion.rounding and not is_float(operands[0]):
                return operands[0]
            return row(operands, given + defaults[len(given) :])

    return build


for _row in _core.operator_table():
    rule(_row.aten)(_rule_of(_row))
