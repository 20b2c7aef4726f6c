"""bfloat16, fp8 and 4-bit integers in ONNX files, against ONNX's reference evaluator."""

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2, int4, uint4
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper
from onnx_models import Refused, command, folded, model_of, node, on_device, on_host

single = np.float32
rng = np.random.default_rng(4)
code_of = lambda dtype: helper.np_dtype_to_tensor_dtype(np.dtype(dtype))  # noqa: E731
both_ways = pytest.mark.parametrize("run", [on_device, folded])
WIDEN = node("Cast", "q", to=TensorProto.FLOAT)
EXTREMES = single([0, -0.0, 1e-9, 0.0014, 0.3, -2.5, 447, 465, -1e3, 6e4, -62000, 1e30, np.inf, -np.inf, np.nan])


def samples(dtype, *shape):
    if dtype in (int4, uint4):
        return rng.integers(ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max + 1, shape).astype(dtype)
    return (rng.standard_normal(shape) * 4).astype(dtype)


@both_ways
@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("dtype", [bfloat16, float8_e4m3fn, float8_e5m2])
def test_a_cast_saturates_only_fp8_and_only_if_asked(run, dtype, saturate):
    nodes = [node("Cast", "x", "q", to=code_of(dtype), saturate=saturate), WIDEN]
    assert_array_equal(run(nodes, {"x": EXTREMES}), on_host(nodes, {"x": EXTREMES}))


@pytest.mark.parametrize("dtype", [float8_e4m3fn, int4, uint4])
def test_cast_like_follows_a_weight_through_a_view(dtype):
    nodes = [node("Transpose", "w", "t"), node("CastLike", "x t", "q"), WIDEN]
    inputs, constants = {"x": np.int32([*range(-20, 20), 1000])}, {"w": samples(dtype, 2, 3)}
    assert_array_equal(on_device(nodes, inputs, constants), on_host(nodes, inputs, constants))


def test_a_float_is_rounded_to_4_bits_with_halves_to_even():
    nodes = [node("Cast", "x", "q", to=TensorProto.INT4), WIDEN]
    assert_array_equal(on_device(nodes, {"x": single([0.5, 1.5, -2.7, 6.6, 8, -9])}), [0, 2, -3, 7, -8, 7])


def test_4_bits_that_are_cast_to_int8_are_bytes():
    nodes = [node("Cast", "w", "z", to=TensorProto.INT8), node("QuantizeLinear", "x s z", "q"), WIDEN]
    assert on_device(nodes, {"x": single([100, 50])}, {"w": np.array(-3, int4), "s": single(1)}).tolist() == [97, 47]


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("dtype", [bfloat16, float8_e4m3fn, float8_e5m2, int4, uint4])
def test_a_constant_is_read_from_raw_or_typed_data(dtype, raw):
    value = samples(dtype, 3, 5)
    tensor = numpy_helper.from_array(value) if raw else helper.make_tensor("", code_of(dtype), value.shape, value)
    assert tensor.HasField("raw_data") == raw
    nodes = [node("Constant", "", "q", value=tensor), node("Cast", "q", "r", to=TensorProto.FLOAT), node("Mul", "r x")]
    assert_array_equal(on_device(nodes, {"x": np.ones((3, 5), single)}), value.astype(single))


@pytest.mark.parametrize("dtype", [bfloat16, float8_e4m3fn, float8_e5m2, int4])
def test_inputs_and_outputs_keep_their_format(dtype, tmp_path):
    x = samples(dtype, 3, 5)
    model = model_of([node("Transpose", "x")], {"x": x}, {})
    (tmp_path / "input_0.pb").write_bytes(numpy_helper.from_array(x).SerializeToString())
    (tmp_path / "output_0.pb").write_bytes(numpy_helper.from_array(x.T).SerializeToString())
    command("run", model, tmp_path, "--config=small", f"--data={tmp_path}", "--rtol=0", "--atol=0")
    (tmp_path / "output_0.pb").write_bytes(numpy_helper.from_array(x.T[::-1]).SerializeToString())
    with pytest.raises(Refused):
        command("run", model, tmp_path, "--config=small", f"--data={tmp_path}")


@pytest.mark.parametrize("blocked", [False, True])
@pytest.mark.parametrize("dtype", [float8_e4m3fn, float8_e5m2, int4, uint4])
def test_values_are_quantised_and_restored(dtype, blocked):
    shape, layout = ((3, 3), {"block_size": 4}) if blocked else ((10,), {})
    points = samples(dtype, *shape) if dtype in (int4, uint4) else np.zeros(shape, dtype)
    constants = {"s": rng.uniform(0.3, 1, shape).astype(single), "z": points}
    nodes = [node("QuantizeLinear", "x s z", "q", **layout), node("DequantizeLinear", "q s z", **layout)]
    inputs = {"x": samples(single, 3, 10) * single([[1], [100], [1e5]])}
    assert_allclose(on_device(nodes, inputs, constants), on_host(nodes, inputs, constants), rtol=1e-6)


@pytest.mark.parametrize("dtype", [float8_e4m3fn, int4, uint4])
def test_a_product_takes_weights_in_blocks(dtype):
    constants = {"w": samples(dtype, 75, 6), "s": rng.uniform(0.3, 1, (3, 6)).astype(single)}
    constants["z"] = samples(dtype, 3, 6) if dtype is uint4 else np.zeros((3, 6), dtype)
    nodes = [node("DequantizeLinear", "w s z", "d", axis=0, block_size=32), node("MatMul", "x d")]
    inputs = {"x": samples(single, 4, 75)}
    assert_allclose(on_device(nodes, inputs, constants), on_host(nodes, inputs, constants), rtol=0, atol=1e-3)


def test_a_bfloat16_layer_agrees_to_its_accuracy():
    constants = {"w": samples(bfloat16, 40, 24), "b": samples(bfloat16, 24), "g": samples(bfloat16, 24)}
    layer = [node("Gemm", "n w b", "p"), node("LayerNormalization", "p g b", "l"), node("Gelu", "l", "q"), WIDEN]
    inputs = {"x": samples(bfloat16, 3, 40).astype(single)}
    wide = {name: value.astype(single) for name, value in constants.items()}
    expected = on_host([node("Identity", "x", "n"), *layer], inputs, wide)
    result = on_device([node("Cast", "x", "n", to=TensorProto.BFLOAT16), *layer], inputs, constants)
    assert_allclose(result, expected, rtol=0, atol=2e-2 * np.abs(expected).max())


def test_other_small_formats_and_short_data_are_named():
    with pytest.raises(Refused, match="FLOAT8E4M3FNUZ is not supported"):
        on_device([node("Cast", "x", "q", to=TensorProto.FLOAT8E4M3FNUZ), WIDEN], {"x": EXTREMES})
    with pytest.raises(Refused, match="UINT4 is not supported here"):
        on_device([node("Cast", "x", to=TensorProto.UINT4)], {"x": EXTREMES})
    short = TensorProto(data_type=TensorProto.INT4, dims=[5], raw_data=b"ab")
    with pytest.raises(Refused, match="5 elements of 4 bits take 3 bytes"):
        on_device([node("Constant", "", "q", value=short), WIDEN], {})
