"""The operators that onnxruntime's optimisers and quantisers write, against onnxruntime itself."""

import numpy as np
import onnxruntime
import pytest
from ml_dtypes import float8_e4m3fn, int4, uint4
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import Refused, model_of, node, on_device

single, half = np.float32, np.float16
LOWEST = float(np.finfo(single).min)
rng = np.random.default_rng(17)


class Weight:
    """Marks an operand as an initializer. The others are inputs of the model."""

    def __init__(self, value):
        self.value = np.asarray(value)


class Case:
    """One node. An operand that is None is left out. `outputs` has a letter or a dash for each output."""

    def __init__(self, operator, *operands, outputs="y", **attributes):
        self.operator, self.operands, self.outputs, self.attributes = operator, operands, outputs, attributes

    def but(self, operands=None, **attributes):
        """The same, with other operands at some positions, and other attributes."""
        changed = dict(enumerate(self.operands)) | (operands or {})
        listed = [changed.get(i) for i in range(max(changed) + 1)]
        return Case(self.operator, *listed, **({"outputs": self.outputs} | self.attributes | attributes))

    def parts(self, floats=lambda x: x):
        names, inputs, constants = [], {}, {}
        for i, operand in enumerate(self.operands):
            names.append("-" if operand is None else f"x{i}")
            if operand is not None:
                value = operand.value if isinstance(operand, Weight) else operand
                value = floats(value) if value.dtype == single else value
                (constants if isinstance(operand, Weight) else inputs)[f"x{i}"] = value
        domain = "" if self.operator == "SimplifiedLayerNormalization" else "com.microsoft."
        only = node(domain + self.operator, " ".join(names), self.outputs, **self.attributes)
        return [only], inputs, constants, self.outputs.replace("-", "")

    def on_device(self, floats=lambda x: x, options=()):
        results = on_device(*self.parts(floats), options=options)
        return results if isinstance(results, list) else [results]

    def on_onnxruntime(self, floats=lambda x: x):
        nodes, inputs, constants, outputs = self.parts(floats)
        model = model_of(nodes, inputs, constants, outputs)
        model.ir_version = 11
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_agree(results, expected, tolerance=2e-5):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        assert np.isfinite(wanted).all()
        assert_allclose(result, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def real(*shape):
    return rng.standard_normal(shape).astype(single)


def weight(*shape):
    return Weight(real(*shape) / 4)


def scales(*shape):
    return Weight(rng.uniform(0.005, 0.02, shape).astype(single))


def codes(*shape, dtype=np.uint8, span=(0, 256)):
    return rng.integers(*span, shape).astype(dtype)


def ints(values):
    return np.array(values, np.int32)


def tables(rows, pairs):
    angles = real(rows, pairs) * 3
    return Weight(np.cos(angles)), Weight(np.sin(angles))


def group_query(steps, held, lengths, total, **attributes):
    batch = len(lengths)
    fresh = real(batch, steps, 96), real(batch, steps, 32), real(batch, steps, 32)
    past = real(batch, 2, held, 16), real(batch, 2, held, 16)
    operands = *fresh, *past, ints(lengths) - 1, ints(total)
    return Case("GroupQueryAttention", *operands, outputs="y k v", num_heads=6, kv_num_heads=2, **attributes)


def n_bits(bits, block, depth, zero_points=None, columns=9):
    blocks = -(-depth // block)
    points = {
        None: None,
        "packed": Weight(codes(columns, -(-blocks * bits // 8))),
        "float": Weight(rng.uniform(0, 2**bits - 1, (columns, blocks)).astype(single)),
    }[zero_points]
    operands = real(2, 3, depth), Weight(codes(columns, blocks, block * bits // 8)), scales(columns, blocks), points
    return Case("MatMulNBits", *operands, K=depth, N=columns, bits=bits, block_size=block)


def nibble_table(dtype, span, shape, blocks, **attributes):
    data, points = (Weight(codes(*extents, dtype=dtype, span=span)) for extents in (shape, blocks))
    return Case("GatherBlockQuantized", data, ROWS, scales(*blocks), points, block_size=16, **attributes)


def byte_table(bits):
    data, points = Weight(codes(7, 6 * bits)), Weight(codes(7, -(-3 * bits // 8)))
    return Case("GatherBlockQuantized", data, ROWS, scales(7, 3), points, block_size=16, bits=bits)


def byte_operand(*shape):
    return codes(*shape), scales(), Weight(codes(span=(100, 150)))


def byte_result(scale, zero_point=128):
    return Weight(single(scale)), Weight(np.uint8(zero_point))


def small_signed(*shape):
    # Without VNNI, onnxruntime adds pairs of products in 16 bits, which larger weights could saturate.
    return Weight(codes(*shape, dtype=np.int8, span=(-40, 40)))


ROWS = np.array([[0, 6, -2], [3, 3, 1]])
PADDING = ints([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])
ROTARY = dict(zip((7, 8), tables(20, 8), strict=True))
ATTENTION = Case("Attention", real(2, 5, 12), weight(12, 48), weight(48), num_heads=4)
MULTI_HEAD = Case("MultiHeadAttention", real(2, 3, 16), real(2, 5, 16), real(2, 5, 24), num_heads=4)
MULTI_HEAD_SELF = Case("MultiHeadAttention", real(2, 3, 16), real(2, 3, 16), real(2, 3, 16), weight(48), num_heads=2)
PROMPT = group_query(5, 0, [5, 5], 5)
TOKEN = group_query(1, 6, [7, 4], 7)
CHUNK = group_query(3, 4, [7], 7)
ROTATION = Case("RotaryEmbedding", real(2, 3, 32), np.array([[4, 0, 9], [1, 2, 3]]), *tables(10, 4))
SKIP = Case("SkipLayerNormalization", real(2, 3, 20), real(2, 3, 20), weight(20), weight(20), weight(20))
SKIP_RMS = Case("SkipSimplifiedLayerNormalization", real(2, 3, 20), real(2, 3, 20), weight(20), outputs="y - - s")
TOKENS = codes(2, 5, dtype=np.int32, span=(0, 11)), codes(2, 5, dtype=np.int32, span=(0, 2))
EMBED = Case("EmbedLayerNormalization", *TOKENS, weight(11, 8), weight(9, 8), weight(2, 8), weight(8), weight(8))
PRODUCT = Case("FusedMatMul", real(2, 3, 4, 5), real(2, 3, 5, 6), alpha=0.3)
GEMM = Case("FusedGemm", real(3, 5), weight(4, 5), weight(4), transB=1, alpha=2.0, activation="Tanh")
CONV = Case("FusedConv", real(1, 2, 5, 5), weight(3, 2, 3, 3), weight(3), pads=[1] * 4, activation="Relu")
DYNAMIC = Case("DynamicQuantizeMatMul", real(2, 3, 300), small_signed(300, 7), scales())
TO_FLOAT = Case("MatMulIntegerToFloat", codes(2, 3, 40), Weight(codes(40, 7)), scales(), scales(7), codes())
Q_ATTENTION = Case("QAttention", codes(2, 5, 16), small_signed(16, 48), weight(48), scales(), scales(), num_heads=2)
Q_GEMM = Case(
    "QGemm",
    *byte_operand(3, 20),
    small_signed(5, 20),
    scales(5),
    small_signed(5),
    Weight(ints(range(5)) * 900),
    transB=1,
)
UNSIGNED = nibble_table(uint4, (0, 16), (7, 35), (7, 3))

CASES = {
    "Attention": ATTENTION,
    "Attention, lengths": ATTENTION.but({3: ints([3, 5])}, scale=0.7),
    "Attention, ends and starts": ATTENTION.but({3: ints([4, 5, 1, 2])}, mask_filter_value=-2.0),
    "Attention, padding": ATTENTION.but({3: PADDING}, mask_filter_value=LOWEST),
    "Attention, causal with a hidden first key": ATTENTION.but({3: PADDING}, unidirectional=1),
    "Attention, a mask by query and a bias": ATTENTION.but(
        {3: codes(2, 5, 5, dtype=np.int32, span=(0, 2)), 5: real(1, 4, 5, 5)}, mask_filter_value=-30.0
    ),
    "Attention, widths": ATTENTION.but(qkv_hidden_sizes=[12, 12, 24]),
    "Attention, past": ATTENTION.but({4: real(2, 2, 4, 3, 4)}, unidirectional=1, outputs="y p"),
    "Attention, empty past": ATTENTION.but({4: real(2, 2, 4, 0, 4)}, unidirectional=1, outputs="y p"),
    "MultiHead, cross": MULTI_HEAD.but({3: weight(56), 4: PADDING}, outputs="y"),
    "MultiHead, lengths and a bias": MULTI_HEAD.but({4: ints([2, 4]), 5: real(2, 1, 3, 5)}, scale=0.2),
    "MultiHead, keys by head": MULTI_HEAD_SELF.but({1: real(2, 2, 6, 8), 2: real(2, 2, 6, 8)}),
    "MultiHead, past": MULTI_HEAD_SELF.but(
        {4: PADDING, 6: real(2, 2, 2, 8), 7: real(2, 2, 2, 8)}, unidirectional=1, outputs="y k v"
    ),
    "GroupQuery, no past": PROMPT.but({3: None, 4: None}, scale=0.4),
    "GroupQuery, a padded prompt": group_query(5, 0, [5, 3], 5).but(ROTARY, do_rotary=1),
    "GroupQuery, a prompt into a buffer": group_query(3, 8, [2, 3], 3),
    "GroupQuery, a token": TOKEN.but(ROTARY, do_rotary=1, rotary_interleaved=1),
    "GroupQuery, a token into a buffer": group_query(1, 9, [3, 6], 6).but(ROTARY, do_rotary=1),
    "GroupQuery, a chunk into a buffer": group_query(3, 9, [5], 9).but(ROTARY, do_rotary=1),
    "GroupQuery, packed": CHUNK.but({0: real(1, 3, 160), 1: None, 2: None} | ROTARY, do_rotary=1),
    "GroupQuery, a window for a prompt": PROMPT.but(local_window_size=2),
    "GroupQuery, a window for a token": TOKEN.but(local_window_size=3),
    "GroupQuery, softcap and a bias": CHUNK.but({10: real(1, 6, 3, 7)}, softcap=1.5),
    "GroupQuery, not causal": CHUNK.but(causal=0),
    "GroupQuery, smooth": TOKEN.but(smooth_softmax=1),
    "GroupQuery, sinks": CHUNK.but({11: weight(6)}),
    "GroupQuery, positions": TOKEN.but(ROTARY | {9: np.array([[11], [2]])}, do_rotary=1),
    "GroupQuery, a prompt's positions": PROMPT.but(ROTARY | {9: np.arange(3, 13).reshape(2, 5)}, do_rotary=1),
    "GroupQuery, half of a head rotated": Case(
        "GroupQueryAttention",
        *(real(1, 3, 128), None, None, None, None, ints([2]), ints(3), *tables(5, 8)),
        outputs="y k v",
        num_heads=2,
        kv_num_heads=1,
        do_rotary=1,
    ),
    "Rotary": ROTATION,
    "Rotary, an offset": ROTATION.but({1: np.array([5])}, interleaved=1),
    "Rotary, part of a head": ROTATION.but(rotary_embedding_dim=8, num_heads=2),
    "Rotary, by head": ROTATION.but({0: real(2, 5, 3, 8)}),
    "Skip": SKIP.but(outputs="y m d s", epsilon=0.1),
    "Skip, broadcast": SKIP.but({1: real(3, 20), 3: None, 4: None}),
    "SkipSimplified": SKIP_RMS,
    "SkipSimplified, a bias": SKIP_RMS.but({3: weight(20)}, outputs="y - d s", epsilon=0.1),
    "Simplified": Case("SimplifiedLayerNormalization", real(2, 3, 8), weight(3, 8), axis=1, epsilon=0.1, outputs="y d"),
    "Embed": EMBED.but({7: ints([[1, 1, 1, 0, 0], [1, 0, 1, 1, 1]])}, outputs="y m s"),
    "Embed, positions": EMBED.but({1: None, 4: None, 8: ints([[8, 1, 1, 0, 4]])}, outputs="y m", epsilon=0.1),
    "QEmbed": Case(
        "QEmbedLayerNormalization",
        *TOKENS,
        *(Weight(codes(*shape)) for shape in [(11, 8), (9, 8), (2, 8), (8,), (8,)]),
        PADDING,
        *(scales() for _ in range(5)),
        *(Weight(codes()) for _ in range(5)),
        outputs="y m",
    ),
    "Gelu": Case("Gelu", real(3, 20)),
    "BiasGelu": Case("BiasGelu", real(3, 20), weight(20)),
    "FastGelu": Case("FastGelu", real(3, 20)),
    "FastGelu, a bias": Case("FastGelu", real(3, 20), weight(20)),
    "QuickGelu": Case("QuickGelu", real(3, 20)),
    "QuickGelu, alpha": Case("QuickGelu", real(3, 20), alpha=1.0),
    "FusedMatMul": PRODUCT.but({0: real(2, 3, 5, 4), 1: real(6, 5)}, transA=1, transB=1),
    "FusedMatMul, batches": PRODUCT.but(
        {0: real(4, 2, 3, 5), 1: real(6, 2, 3, 5)}, transBatchA=1, transBatchB=1, transB=1
    ),
    "FusedGemm": GEMM,
    "FusedGemm, parameters": GEMM.but(activation="HardSigmoid", activation_alpha=0.4, activation_beta=0.3),
    "FusedConv, a sum": CONV.but({3: real(1, 3, 5, 5)}),
    "FusedConv, Clip": CONV.but(activation="Clip", activation_params=[-0.5, 0.25]),
    "FusedConv, LeakyRelu": CONV.but(activation="LeakyRelu", activation_params=[0.3]),
    "DynamicQuantizeMatMul": DYNAMIC,
    "DynamicQuantizeMatMul, by column": DYNAMIC.but({2: scales(7), 3: small_signed(7), 4: weight(7)}),
    "MatMulIntegerToFloat": TO_FLOAT.but({5: Weight(codes(7)), 6: weight(7)}),
    "QAttention": Q_ATTENTION.but({5: ints([3, 5]), 6: codes()}),
    "QAttention, past": Q_ATTENTION.but(
        {4: scales(48), 6: codes(), 7: small_signed(48), 8: real(2, 2, 2, 3, 8)}, unidirectional=1, outputs="y p"
    ),
    "DequantizeLinear": Case("DequantizeLinear", codes(3, 4), scales(4), Weight(codes(4)), axis=1),
    "QuantizeLinear": Case("QuantizeLinear", real(3, 4), scales(), Weight(codes())),
    "QGemm": Q_GEMM,
    "QGemm, to bytes": Q_GEMM.but(dict(zip((7, 8), byte_result(0.02), strict=True)), alpha=0.5),
    "QLinearAdd": Case("QLinearAdd", *byte_operand(3, 4), *byte_operand(4), *byte_result(0.013)),
    "QLinearMul": Case("QLinearMul", *byte_operand(3, 4), *byte_operand(3, 1), *byte_result(0.013)),
    "QLinearSigmoid": Case("QLinearSigmoid", *byte_operand(3, 4), *byte_result(1 / 256, 0)),
    "QLinearLeakyRelu": Case("QLinearLeakyRelu", *byte_operand(3, 4), *byte_result(0.013), alpha=0.3),
    "QLinearSoftmax": Case("QLinearSoftmax", *byte_operand(2, 3, 4), *byte_result(1 / 256, 0), axis=1, opset=13),
    "QLinearSoftmax, old": Case("QLinearSoftmax", *byte_operand(2, 3, 4), *byte_result(1 / 256, 0), axis=1, opset=11),
    "QLinearWhere": Case("QLinearWhere", real(4) > 0, *byte_operand(3, 4), *byte_operand(4), *byte_result(0.013)),
    "QLinearConcat": Case("QLinearConcat", *byte_result(0.013), *byte_operand(3, 4), *byte_operand(3, 2), axis=1),
    "QLinearGlobalAveragePool": Case(
        "QLinearGlobalAveragePool", *byte_operand(2, 3, 4, 5), *byte_result(0.007), channels_last=1
    ),
    "4 bits": n_bits(4, 32, 96),
    "4 bits, zero points and a bias": n_bits(4, 16, 80, "packed").but({5: weight(9)}),
    "4 bits, float zero points": n_bits(4, 64, 128, "float"),
    "4 bits, a short block": n_bits(4, 32, 77, "packed"),
    "4 bits, less than a block": n_bits(4, 128, 40, columns=1),
    "4 bits, a large block": n_bits(4, 256, 512, columns=40),
    "4 bits, blocks in order": n_bits(4, 16, 32).but({4: Weight(ints(np.arange(32) // 16))}),
    "8 bits": n_bits(8, 32, 70),
    "8 bits, zero points": n_bits(8, 16, 48, "packed"),
    "2 bits": n_bits(2, 32, 64),
    "2 bits, zero points": n_bits(2, 16, 75, "packed"),
    "a table of uint4": UNSIGNED,
    "a table of uint4, no zero points": UNSIGNED.but({3: None}),
    "a table of int4": nibble_table(int4, (-8, 8), (7, 2, 32), (7, 2, 2), quantize_axis=-1),
    "a table of int4, by column": nibble_table(int4, (-8, 8), (20, 7), (2, 7), quantize_axis=0, gather_axis=1),
    "a table in blocks of rows": nibble_table(int4, (-8, 8), (20, 6), (2, 6), quantize_axis=0),
    "a table of 4 bits": byte_table(4).but({1: np.array([7, 2, -8])}),
    "a table of 4 bits, no zero points": byte_table(4).but({3: None}),
    "a table of 8 bits": byte_table(8),
    "a table of 2 bits": byte_table(2),
    "a table of fp8": Case(
        "GatherBlockQuantized", Weight(real(7, 32).astype(float8_e4m3fn)), ROWS, scales(7, 2), block_size=16
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_agrees_with_onnxruntime(name):
    assert_agree(CASES[name].on_device(), CASES[name].on_onnxruntime())


IN_FLOAT16 = [
    "Attention, padding",
    "MultiHead, past",
    "GroupQuery, packed",
    "GroupQuery, softcap and a bias",
    "Rotary",
    "SkipSimplified",
    "Embed",
    "BiasGelu",
    "4 bits, zero points and a bias",
    "a table of uint4",
]


@pytest.mark.parametrize("name", IN_FLOAT16)
def test_a_float16_model_agrees_to_its_accuracy(name):
    expected = CASES[name].on_onnxruntime(lambda x: x.astype(half).astype(single))
    results = CASES[name].on_device(lambda x: x.astype(half))
    assert_agree(results, [x.astype(half) if x.dtype == single else x for x in expected], 4e-3)


@pytest.mark.parametrize("name", ["Attention, padding", "GroupQuery, a token", "Embed", "4 bits"])
@pytest.mark.parametrize("options", [["--precision=f16", "--partials=f16"], ["--precision=bf16"]], ids=["f16", "bf16"])
def test_precision_converts_the_operators(name, options):
    results, expected = CASES[name].on_device(options=options), CASES[name].on_onnxruntime()
    assert_agree(results, expected, 3e-2)
    assert np.abs(results[0] - expected[0]).max() > 1e-5


def test_packed_heads_give_what_separate_ones_do():
    parts = [x.reshape(2, 3, 2, 8) for x in MULTI_HEAD_SELF.operands[:3]]
    expected = MULTI_HEAD_SELF.on_onnxruntime()
    assert_agree(MULTI_HEAD_SELF.but({0: np.stack(parts, 3), 1: None, 2: None}).on_device(), expected)
    assert_agree(MULTI_HEAD_SELF.but({1: np.stack(parts[1:], 3), 2: None}).on_device(), expected)


def test_queries_and_keys_are_normalised_before_they_are_rotated():
    def normalised(x, gamma, epsilon):
        heads = x.reshape(*x.shape[:2], -1, 16)
        return (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * gamma.value).reshape(x.shape)

    plain, gammas = CHUNK.but(ROTARY, do_rotary=1), {14: weight(16), 15: weight(16)}
    before = {0: normalised(plain.operands[0], gammas[14], 0.5), 1: normalised(plain.operands[1], gammas[15], 0.25)}
    fused = plain.but(gammas, qk_norm_epsilon=0.5, k_norm_epsilon=0.25)
    assert_agree(fused.on_device(), plain.but(before).on_onnxruntime())


def test_a_padded_chunk_gives_its_valid_rows():
    case = group_query(3, 9, [6, 4], 9).but(ROTARY | {16: ints([3, 1])}, do_rotary=1)
    (y, keys, _), (wanted, wanted_keys, _) = case.on_device(), case.on_onnxruntime()
    assert_agree([y[0], y[1, :1], keys[0, :, :6]], [wanted[0], wanted[1, :1], wanted_keys[0, :, :6]])


def test_the_unused_rows_of_a_cache_may_hold_anything():
    case = group_query(1, 6, [3], 6)
    spoiled = {i: np.where(np.arange(6)[:, None] < 2, case.operands[i], single("nan")) for i in (3, 4)}
    assert_agree(case.but(spoiled).on_device(), case.on_onnxruntime())


def test_a_matmul_with_gelu_is_the_two_in_turn():
    x, matrix, bias = real(3, 5), weight(5, 4), weight(4)
    expected = Case("FastGelu", x @ matrix.value, bias).on_onnxruntime()
    assert_agree(Case("GemmFastGelu", x, matrix, bias).on_device(), expected)


def test_weights_that_are_left_out_give_the_bias():
    bias = weight(9)
    (y,) = n_bits(4, 16, 32).but({1: Weight(codes(0, 2, 8)), 5: bias}).on_device()
    assert_array_equal(y, np.broadcast_to(bias.value, (2, 3, 9)))


def test_grouped_heads_share_a_cache_whose_copies_would_not_fit():
    fresh = real(1, 1, 32 * 64), real(1, 1, 64), real(1, 1, 64)
    operands = *fresh, real(1, 1, 1500, 64), real(1, 1, 1500, 64), ints([1400]), ints(1500)
    case = Case("GroupQueryAttention", *operands, outputs="y k v", num_heads=32, kv_num_heads=1)
    assert_agree(case.on_device(), case.on_onnxruntime())


def test_4_bit_weights_fit_where_bytes_would_not():
    # The chip has 10.2 million bytes, and there are 10.5 million weights.
    case = n_bits(4, 128, 2560, columns=4096).but({0: real(1, 2560)})
    assert_agree(case.on_device(), case.on_onnxruntime())


REFUSALS = {
    "'do_rotary' is 1": ATTENTION.but(do_rotary=1),
    "'past_present_share_buffer' is 1": ATTENTION.but(past_present_share_buffer=1),
    "a mask of 8 is not supported": ATTENTION.but({3: ints([1] * 8)}),
    "'cache_indirection', is not supported": MULTI_HEAD.but({9: ints([[[0]]])}),
    "output 3 is not supported": MULTI_HEAD.but(outputs="y k v q"),
    "as many new keys as queries": MULTI_HEAD.but(unidirectional=1),
    "'sliding_window_cache' is 1": TOKEN.but(sliding_window_cache=1),
    "k_quant_type 'PER_TENSOR' is not supported": TOKEN.but(k_quant_type="PER_TENSOR"),
    "input 17 is not supported": TOKEN.but({17: ints([0])}),
    "cannot have a total_sequence_length of 9": TOKEN.but({6: ints(9)}),
    "index": TOKEN.but({5: ints([7, 3])}),
    "'is_packed_batching' is 1": ROTATION.but(is_packed_batching=1),
    "the activation 'ScaledTanh' is not supported": GEMM.but(activation="ScaledTanh"),
    "'bits' is 3": n_bits(4, 16, 32).but(bits=3),
    "'g_idx', is not supported": n_bits(4, 16, 32).but({4: Weight(ints(np.arange(32) % 2))}),
    "input 2 is 9x3, but must be 9x2": n_bits(4, 16, 32).but({2: scales(9, 3)}),
    "for each column of the first operand": TO_FLOAT.but({2: scales(40)}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_is_not_supported_is_named(message):
    with pytest.raises(Refused, match=message):
        REFUSALS[message].on_device()
