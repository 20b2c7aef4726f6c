"""A seeded share of the samples of PyTorch's `module_db`. run_samples.py runs them all."""

import pytest
from samples import layers

SUITE = layers.suite()


@pytest.mark.parametrize("name", SUITE.names)
def test_a_layer_is_right_or_refused_as_listed(name):
    assert SUITE.judge(name, "training-gradient", most=1).problems == []
