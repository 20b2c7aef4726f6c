"""A network compiles for one chip if its weights and its largest set of live values take at most 80% of the memory."""

from pathlib import Path
from random import Random

import pytest
from generated_networks import failure_to_fit, generate, needs, random_network

TILE_BYTES = 624 << 10


def test_the_live_values_are_those_counted_by_hand(tmp_path: Path) -> None:
    parameters: dict[str, object] = {"layers": 1, "width": 8, "heads": 2, "sequence": 3, "batch": 5}
    _, live = needs(generate("transformer", parameters, tmp_path / "m.onnx"))
    # GELU's input and output are four times as wide as the residual, which waits beside them.
    assert max(live) == (4 + 4 + 1) * 5 * 3 * 8 * 4


@pytest.mark.parametrize("seed", range(18))
def test_a_network_within_four_fifths_of_the_memory_compiles(seed: int, tmp_path: Path) -> None:
    random, path = Random(seed), tmp_path / "m.onnx"
    tiles = random.choice([8, 12, 16, 23])
    network = random_network(seed, 0.8 * tiles * TILE_BYTES, path)
    largest = network.largest_batch(0.8 * tiles * TILE_BYTES)
    for batch in {largest, max(largest - 1, 1), random.randint(1, largest)}:
        error = failure_to_fit(network, batch, path, "--config=small", f"--set=chip.tiles={tiles}", "--threads=1")
        share = network.bytes_at(batch) / tiles / TILE_BYTES
        assert not error, f"{network.kind} {network.parameters} at batch {batch} takes {share:.0%} of {tiles} tiles"
