"""A seeded share of the samples of PyTorch's `op_db`. run_samples.py runs them all."""

import pytest
from samples import operators

SUITE = operators.suite()


@pytest.mark.parametrize("name", SUITE.names)
def test_an_operator_is_right_or_refused_as_listed(name):
    assert SUITE.judge(name, "float32", most=2).problems == []
