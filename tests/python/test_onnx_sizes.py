"""Models of a few bytes that ask for something huge are refused before the compiler spends time or memory on them."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import Refused, compile_in_4_gb, node

single, long = np.float32, np.int64
E = 10**5
ONES = np.ones((1, 1, 3, 3), single)
#: The errors of the checks that come before lowering. One from lowering would give a tile's number.
EARLY = "all the tiles together have|beyond the limit|too large to work out|fills a tile"


def expanded(shape, *nodes, **constants):
    """`e` is the input, repeated to this shape."""
    return [node("Expand", "x shape", "e"), *nodes], (1,), {"shape": long(shape), **constants}


#: The nodes, which make `z`; the shape of the input `x`; and the constants.
HUGE = {
    "Conv": ([node("Conv", "x w", "z", pads=[E] * 4)], ONES.shape, {"w": ONES}),
    "ConvTranspose": ([node("ConvTranspose", "x w", "z", strides=[E, E])], ONES.shape, {"w": ONES}),
    "a kernel": expanded([1, 1, E, E], node("ConvTranspose", "e e", "z")),
    "MaxPool": ([node("MaxPool", "x", "z", kernel_shape=[E, E], pads=[E - 1] * 4)], ONES.shape, {}),
    "cubic Resize": ([node("Resize", "x - - s", "z", mode="cubic")], ONES.shape, {"s": long([1, 1, E, E])}),
    "nearest Resize": ([node("Resize", "x - - s", "z")], ONES.shape, {"s": long([1, 1, E, E])}),
    "shrinking": expanded([E, E], node("Resize", "e - - s", "z", mode="cubic", antialias=1), s=long([30, 30])),
    "a sort": ([node("TopK", "x k", "z i")], (10**8,), {"k": long([10**8])}),
    "Pad": ([node("Pad", "x p", "z", mode="reflect")], (3, 3), {"p": long([E] * 4)}),
    "Tile": ([node("Tile", "x s", "z")], (3, 3), {"s": long([E, E])}),
    "OneHot": ([node("OneHot", "x n v", "z")], (400,), {"n": long(2 * 10**8), "v": single([0, 1])}),
    "RandomNormal": ([node("RandomNormal", "", "z", shape=[E, E])], (1,), {}),
    "Softmax": expanded([E, 10 * E], node("Softmax", "e", "z")),
    "CumSum": expanded([10**9], node("CumSum", "e a", "z"), a=long(0)),
    "MatMul": expanded([E, E], node("MatMul", "e e", "z")),
    "Attention": expanded([1, 1, E, 8], node("Attention", "e e e", "z")),
    "Gather": expanded([E, E], node("Gather", "e i", "z"), i=long([5, 1, 2])),
    "ScatterElements": expanded(
        [10**11], node("Cast", "e", "i", to=TensorProto.INT64), node("ScatterElements", "x i e", "z")
    ),
    "a shape": (
        [
            node("Range", "a b c", "r"),
            node("Mul", "r r", "p"),
            node("Mod", "p b", "m"),
            node("ReduceMax", "m", "s"),
            node("Expand", "x s", "z"),
        ],
        (100, 1),
        {"a": long(0), "b": long(6 * 10**7), "c": long(1)},
    ),
}


@pytest.mark.parametrize("name", HUGE)
def test_it_is_refused_before_lowering(name, tmp_path):
    nodes, shape, constants = HUGE[name]
    # A small output keeps the limit on streams from doing the refusing.
    with pytest.raises(Refused, match=EARLY):
        compile_in_4_gb([*nodes, node("ReduceMax", "z")], {"x": np.broadcast_to(single(0), shape)}, constants, tmp_path)
