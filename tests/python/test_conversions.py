"""Conversions on the device and on the host give the bits that ml_dtypes gives."""

from typing import Any

import ml_dtypes
import numpy as np
import pytest
from numpy.typing import NDArray

import ipusim.ir as pir
from ipusim.ir import ops

Array = NDArray[Any]
FORMATS = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in cast:RuntimeWarning")


def bits_of(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def every_pattern(dtype: Any) -> Array:
    size = np.dtype(dtype).itemsize
    return np.arange(1 << 8 * size).astype(f"u{size}").view(dtype)


def ties_and_neighbours(dtype: Any) -> Array:
    """The float32s at and next to each value of the format, and each midpoint, with the one beyond the largest."""
    values = every_pattern(dtype).astype(np.float64)
    values = np.unique(values[np.isfinite(values) & (values >= 0)])
    above = np.append(values[1:], 2 * values[-1] - values[-2])
    points = np.concatenate([values, (values + above) / 2]).astype(np.float32)
    points = np.concatenate([points, np.nextafter(points, np.float32(np.inf)), np.nextafter(points, np.float32(0))])
    return np.concatenate([points, -points])


def converted(cases: list[tuple[Array, Any]], constant: bool = False) -> list[Array]:
    """Casts each array to its type. The tiles do that, unless the arrays are constants, which the compiler folds."""
    ir = pir.Ir()
    inputs, results = {}, []
    with ir.main_graph:
        for values, dtype in cases:
            if constant:
                source = pir.constant(values)
            else:
                stream = pir.h2d_stream(values.shape, values.dtype)
                inputs[stream] = values
                source = ops.host_load(stream)
            results.append(pir.d2h_stream(values.shape, dtype))
            ops.host_store(results[-1], ops.cast(source, dtype))
    with pir.Session(ir, "mk2", settings={"chip.tiles": 16}) as session:
        outputs = session.run(inputs)
    return [outputs[result] for result in results]


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("dtype", FORMATS)
def test_casts_agree_with_ml_dtypes(dtype: Any, constant: bool) -> None:
    others = [other for other in [np.float16, *FORMATS] if other != dtype]
    floats = np.random.default_rng(0).integers(0, 1 << 32, 1 << 14, np.uint32).view(np.float32)
    cases = [(every_pattern(dtype), np.float32), (every_pattern(dtype), np.float16)]
    cases += [(every_pattern(other), dtype) for other in others]
    cases += [(ties_and_neighbours(dtype), dtype), (floats, dtype), (np.arange(-999, 999, dtype=np.int32), dtype)]
    for (values, target), found in zip(cases, converted(cases, constant), strict=True):
        expected = values.astype(np.float32).astype(target)
        assert found.dtype == expected.dtype
        # Hosts differ in whether they make a signalling NaN quiet, and the compiler holds constants as doubles.
        exact = ~np.isnan(expected) | (target in FORMATS or (target == np.float32 and not constant))
        assert np.array_equal(np.isnan(found), np.isnan(expected))
        np.testing.assert_array_equal(bits_of(found)[exact], bits_of(expected)[exact], f"from {values.dtype}")


@pytest.mark.parametrize("dtype", [*FORMATS, ml_dtypes.int4])
def test_a_stream_carries_every_value(dtype: Any) -> None:
    values = np.arange(-8, 8).astype(dtype) if dtype == ml_dtypes.int4 else every_pattern(dtype)
    (found,) = converted([(values, dtype)])
    assert found.dtype == dtype
    np.testing.assert_array_equal(bits_of(found), bits_of(values))
