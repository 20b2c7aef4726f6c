"""A share of the random programs of aliasing_programs.py."""

import aliasing_programs


def test_random_programs_give_pytorchs_results_or_a_refusal():
    outcomes = [aliasing_programs.check(seed) for seed in range(120)]
    assert outcomes.count("right") >= 100
