"""Each case gives a layer or a function, and its arguments."""

import math

import torch
from torch import nn
from torch.nn import functional as F

CASES = {}


def r(*shape):
    return torch.randn(shape)


def positive(*shape):
    return torch.rand(shape) + 0.5


def unit(*shape):
    return torch.rand(shape) * 0.8 + 0.1


def below(limit, *shape):
    return torch.randint(limit, shape)


def signs(*shape):
    return below(2, *shape) * 2 - 1


def add(name, function, *makers):
    """A maker is a shape of normal numbers, or a function."""
    assert name not in CASES
    CASES[name] = lambda: (function, *(make() if callable(make) else r(*make) for make in makers))


def layer(make, *makers, name=None):
    name = name or type(make()).__name__
    assert name not in CASES
    CASES[name] = lambda: (make(), *(one() if callable(one) else r(*one) for one in makers))


M, V, LINE, IMAGE, VOLUME = (3, 5), (5,), (2, 4, 7), (2, 4, 6, 5), (1, 4, 4, 5, 3)

for name in (
    "abs neg sign exp exp2 expm1 sin cos tan atan sinh cosh tanh asinh erf erfc sigmoid square floor ceil round trunc "
    "frac sinc deg2rad rad2deg isnan isinf isfinite signbit logical_not nan_to_num clone zeros_like ones_like t tril "
    "triu diag trace flatten ravel fliplr flipud rot90 sum mean prod std var norm amax amin max min median argmax "
    "argmin any all count_nonzero nansum argsort sort msort diff diag_embed   atleast_3d std_mean var_mean "
    "aminmax pdist"
).split():
    add(name, getattr(torch, name), M)
for name in "log log2 log10 log1p sqrt rsqrt reciprocal lgamma digamma".split():
    add(name, getattr(torch, name), lambda: positive(*M))
for name in "asin acos atanh logit erfinv".split():
    add(name, getattr(torch, name), lambda: unit(*M))
add("acosh", torch.acosh, lambda: positive(*M) + 1)
for name in (
    "add sub mul div maximum minimum fmax fmin atan2 hypot logaddexp copysign eq ne lt le gt ge isclose logical_and "
    "logical_or logical_xor matmul mv inner dist remainder fmod cosine_similarity pairwise_distance"
).split():
    add(name, getattr(torch, name), M, V)
for name in "pow xlogy float_power".split():
    add(name, getattr(torch, name), lambda: positive(*M), lambda: positive(*V))
for name in "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift floor_divide".split():
    add(name, getattr(torch, name), lambda: below(90, *M) - 40, lambda: below(4, *V) + 1)
for name in "softmax log_softmax logsumexp cumsum cumprod cummax cummin logcumsumexp unsqueeze unbind".split():
    add(name, lambda x, name=name: getattr(torch, name)(x, 1), LINE)
for name in "max min median sum mean prod amax std argmax any".split():
    add(f"{name} along an axis", lambda x, name=name: getattr(torch, name)(x, 1, keepdim=True), LINE)
for name in "cat stack hstack vstack dstack column_stack".split():
    add(name, lambda a, b, name=name: getattr(torch, name)([a, b, a]), M, M)
for name in "dot outer kron meshgrid block_diag".split():
    add(
        name, lambda a, b, name=name: getattr(torch, name)(a, b, **{"meshgrid": {"indexing": "ij"}}.get(name, {})), V, V
    )

add("bitwise_not", torch.bitwise_not, lambda: below(9, *M))
add(
    "integer remainder",
    lambda a, b: (a % b, a // b, torch.div(a, b, rounding_mode="trunc")),
    lambda: below(90, *M) - 45,
    lambda: signs(*V) * 7,
)
add("promotion", lambda x, n: (n + 0.5, n / 2, n * x, (n > 1) + (x > 0), x.to(torch.int8)), M, lambda: below(4, *V))
add("clamp", lambda x: x.clamp(-0.5, 0.3), M)
add("clamp by tensors", lambda x, y: torch.clamp(x, min=y), M, V)
add("ties", lambda x: (torch.maximum(x.round(), x * 0), (x + (x.round() - x).detach()).max(1)[0]), M)
add("where", lambda x, y: torch.where(x > 0, x, y), M, V)
add("masked_fill", lambda x: x.masked_fill(x > 0, -3), M)
add("masked_scatter", lambda x, y: x.masked_scatter(x > 0, y), M, M)
add("lerp", torch.lerp, M, M, V)
add("addcmul", torch.addcmul, M, M, V)
add("addcdiv", torch.addcdiv, M, M, lambda: positive(*V))
add("mm", torch.mm, M, (5, 2))
add("bmm", torch.bmm, LINE, (2, 7, 3))
add("addmm", lambda c, a, b: torch.addmm(c, a, b, beta=0.5, alpha=2), (2,), M, (5, 2))
add("baddbmm", torch.baddbmm, (3,), LINE, (2, 7, 3))
add("addmv", torch.addmv, (3,), M, V)
add("addr", torch.addr, M, (3,), V)
add("einsum", lambda a, b: torch.einsum("bij,bjk->ik", a, b), LINE, (2, 7, 3))
add("tensordot", lambda a, b: torch.tensordot(a, b, 2), LINE, (4, 7, 2))
add("cross", lambda a, b: torch.linalg.cross(a, b), (4, 3), (4, 3))
add("cdist", torch.cdist, M, (4, 5))
add("det", lambda x: torch.linalg.det(x.detach()), (2, 3, 3))
add("vector_norm", lambda x: [torch.linalg.vector_norm(x, p, 1) for p in (1, 3, math.inf)], M)
add("norm of zeros", lambda x: (x * 0).norm(), M)
add("normalize", F.normalize, M)
add("topk", lambda x: x.topk(3), LINE)
add("kthvalue", lambda x: x.kthvalue(2), LINE)
add("searchsorted", lambda x: torch.searchsorted(torch.linspace(-1, 1, 6), x), M)
add("bucketize", lambda x: torch.bucketize(x, torch.tensor([-1.0, 0, 0.5]), right=True), M)
add("one_hot", lambda n: F.one_hot(n, 4), lambda: below(4, *M))
add("arange", lambda x: x + torch.arange(1, 11, 2) + torch.arange(5.0), M)
add("eye", lambda x: x * torch.eye(3, 5), M)
add("full", lambda x: x + torch.full((5,), 2.5) + x.new_ones(1), M)
add("reshape", lambda x: x.transpose(1, 2).reshape(4, -1), LINE)
add("permute", lambda x: x.permute(2, 0, 1), LINE)
add("movedim", lambda x: x.movedim(0, -1), LINE)
add("squeeze", lambda x: x[:1].squeeze(), LINE)
add("expand", lambda x: x.expand(2, -1, -1), M)
add("repeat", lambda x: x.repeat(2, 1, 3), M)
add("tile", lambda x: x.tile((2,)), M)
add("repeat_interleave", lambda x: x.repeat_interleave(2, 1), M)
add("flip", lambda x: x.flip(0, 2), LINE)
add("roll", lambda x: x.roll((1, -2), (1, 2)), LINE)
add("narrow", lambda x: x.narrow(2, 1, 3), LINE)
add("slices", lambda x: x[1, None, -3:, 1::2], LINE)
add("split", lambda x: x.split(3, 2), LINE)
add("chunk", lambda x: x.chunk(2, 1), LINE)
add("tensor_split", lambda x: x.tensor_split(3, 2), LINE)
add("diagonal", lambda x: x.diagonal(1, 1, 2), LINE)
add("unfold", lambda x: x.unfold(2, 3, 2), LINE)
add("as_strided", lambda x: x.as_strided((2, 3), (4, 2), 1), M)
add("index_select", lambda x, n: x.index_select(1, n), LINE, lambda: below(4, 6))
add("gather", lambda x, n: x.gather(2, n), LINE, lambda: below(7, 2, 3, 4))
add("take_along_dim", lambda x, n: x.take_along_dim(n, 1), M, lambda: below(5, 3, 2))
add("take", torch.take, M, lambda: below(15, 4))
add("index", lambda x, a, b: (x[a, :, b], x[:, a, b], x[..., -b]), LINE, lambda: below(2, 3, 1), lambda: below(7, 5))
add("index_put", lambda x, n, y: x.index_put((n, n + 1), y, accumulate=True), M, lambda: below(3, 5), V)
add("index_add", lambda x, n, y: x.index_add(1, n, y), M, lambda: below(5, 5), M)
add("index_copy", lambda x, n, y: x.index_copy(1, n, y), M, lambda: torch.randperm(5)[:2], (3, 2))
add("index_fill", lambda x, n: x.index_fill(1, n, 2.0), M, lambda: below(5, 2))
add("scatter", lambda x, n, y: (x.scatter(1, n, y), x.scatter(1, n, 7.0)), M, lambda: r(*M).argsort()[:, :2], (3, 2))
add("scatter_add", lambda x, n, y: x.scatter_add(0, n, y), M, lambda: below(3, 4, 5), (4, 5))
for how in ("amax", "mean", "prod"):
    add(
        f"scatter_reduce {how}",
        lambda x, n, y, how=how: x.scatter_reduce(0, n, y, how, include_self=False),
        M,
        lambda: below(3, 4, 5),
        (4, 5),
    )
for mode in ("constant", "reflect", "replicate", "circular"):
    add(f"pad {mode}", lambda x, mode=mode: F.pad(x, (1, 2, 2, 0), mode), IMAGE)
for mode, shape in {
    "nearest": IMAGE,
    "linear": LINE,
    "bilinear": IMAGE,
    "bicubic": IMAGE,
    "trilinear": VOLUME,
    "area": IMAGE,
}.items():
    add(f"interpolate {mode}", lambda x, mode=mode: F.interpolate(x, scale_factor=1.5, mode=mode), shape)
add("grid_sample", lambda x, grid: F.grid_sample(x, grid * 0.6, align_corners=False), IMAGE, (2, 3, 3, 2))
add("affine_grid", lambda x: F.affine_grid(x, IMAGE, align_corners=True), (2, 2, 3))
add("attention", lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), IMAGE, IMAGE, IMAGE)


def in_place(x, y):
    x[0] += y
    x.T[1:3].mul_(2).neg_()
    x[x > 1] = 0.5
    x.diagonal().copy_(y[:3])
    x[:, torch.tensor([4, 0])] = y[:2]
    return x


def without_gradient(x):
    with torch.no_grad():
        scale = x.abs().max()
    return x * x.detach() / scale


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * -3


def hooked(x):
    y = x * x
    if y.requires_grad:
        y.register_hook(lambda gradient: gradient.clamp(0))
    return y.sin()


def own_backward(x, weight):
    y = F.avg_pool2d(F.max_pool2d(F.conv2d(x, weight, padding=2).relu(), 2), 2)
    return Reverse.apply(F.layer_norm(F.gelu(y).flatten(1), [12]).log_softmax(1))


add("in place", in_place, M, V)
add("without gradient", without_gradient, M)
add("a tensor's hook", hooked, M)
add("a function's own backward", own_backward, IMAGE, (3, 4, 3, 2))

for name in (
    "ReLU ReLU6 LeakyReLU PReLU ELU SELU CELU GELU SiLU Mish Sigmoid LogSigmoid Tanh Tanhshrink Softplus Softsign "
    "Softshrink Hardshrink Hardtanh Hardsigmoid Hardswish Identity Flatten Softmax2d"
).split():
    layer(getattr(nn, name), lambda: r(*IMAGE) * 2)
for name in "Softmax Softmin LogSoftmax GLU".split():
    layer(lambda name=name: getattr(nn, name)(1), LINE)
for name in "Dropout Dropout2d AlphaDropout RReLU".split():
    layer(lambda name=name: getattr(nn, name)().eval(), IMAGE)
for axes, shape in enumerate((LINE, IMAGE, VOLUME), 1):
    for name, arguments in {
        "Conv": (4, 6, 2, 2, 1, 1, 2),
        "ConvTranspose": (4, 2, 3, 2, 1, 1),
        "MaxPool": (3, 2, 1, 1, True, True),
        "AvgPool": (2, 2, 1, True, False),
        "LPPool": (2, 2),
        "AdaptiveAvgPool": (2,),
        "AdaptiveMaxPool": (2, True),
        "BatchNorm": (4,),
        "InstanceNorm": (4, 1e-5, 0.1, True, True),
        "ReflectionPad": (2,),
        "ReplicationPad": (1,),
        "CircularPad": (1,),
        "ZeroPad": (1,),
        "ConstantPad": (1, 2.5),
    }.items():
        layer(lambda name=f"{name}{axes}d", arguments=arguments: getattr(nn, name)(*arguments), shape)
layer(lambda: nn.GELU("tanh"), M, name="GELU by tanh")
layer(lambda: nn.Threshold(0.1, 2), M)
layer(lambda: nn.Linear(7, 3), LINE)
layer(lambda: nn.Bilinear(5, 5, 2), M, M)
layer(lambda: nn.Conv2d(4, 4, 3, padding="same", dilation=2, groups=4, padding_mode="reflect"), IMAGE, name="depthwise")
layer(lambda: nn.BatchNorm2d(4).eval(), IMAGE, name="BatchNorm2d for inference")
layer(lambda: nn.LayerNorm((6, 5)), IMAGE)
layer(lambda: nn.GroupNorm(2, 4), IMAGE)
layer(lambda: nn.RMSNorm(5), IMAGE)
layer(lambda: nn.LocalResponseNorm(3), IMAGE)
layer(lambda: nn.Unflatten(1, (2, 2)), IMAGE)
layer(lambda: nn.PixelShuffle(2), IMAGE)
layer(lambda: nn.PixelUnshuffle(2), (1, 2, 4, 6))
layer(lambda: nn.ChannelShuffle(2), IMAGE)
layer(lambda: nn.Upsample((8, 7), mode="bilinear", align_corners=True), IMAGE)
layer(lambda: nn.Unfold(2, padding=1, stride=2), IMAGE)
layer(lambda: nn.Fold((3, 3), 2), (2, 8, 4))
layer(lambda: nn.MaxUnpool2d(2), (1, 1, 1, 2), lambda: torch.tensor([[[[4, 3]]]]))
layer(lambda: nn.Embedding(6, 4, padding_idx=1), lambda: below(6, *M))
for mode in ("sum", "mean", "max"):
    layer(
        lambda mode=mode: nn.EmbeddingBag(9, 4, mode=mode),
        lambda: torch.randperm(9),
        lambda: torch.tensor([0, 2, 2, 6]),
        name=f"EmbeddingBag {mode}",
    )
for name in "RNN GRU LSTM".split():
    layer(lambda name=name: getattr(nn, name)(7, 3, 2, bidirectional=True), LINE)
    layer(lambda name=name: getattr(nn, f"{name}Cell")(5, 4), M)
layer(lambda: nn.MultiheadAttention(8, 2), (3, 2, 8), (4, 2, 8), (4, 2, 8))
layer(lambda: nn.TransformerEncoderLayer(8, 2, 12, 0.0, batch_first=True).eval(), (2, 3, 8))
layer(lambda: nn.TransformerDecoderLayer(8, 2, 12, 0.0), (3, 2, 8), (4, 2, 8))
layer(lambda: nn.utils.parametrizations.weight_norm(nn.Linear(5, 2)), M, name="weight_norm")
layer(nn.CosineSimilarity, M, M)
for name in "L1Loss MSELoss SmoothL1Loss HuberLoss PoissonNLLLoss".split():
    layer(getattr(nn, name), M, M)
for name in "BCELoss BCEWithLogitsLoss MultiLabelSoftMarginLoss".split():
    layer(getattr(nn, name), lambda: unit(*M), lambda: unit(*M))
for name in "CrossEntropyLoss NLLLoss MultiMarginLoss".split():
    layer(getattr(nn, name), M, lambda: below(5, 3))
layer(
    lambda: nn.CrossEntropyLoss(positive(4), ignore_index=1, label_smoothing=0.1),
    IMAGE,
    lambda: below(4, 2, 6, 5),
    name="smoothed CrossEntropyLoss",
)
layer(lambda: nn.KLDivLoss(reduction="batchmean"), M, lambda: unit(*M))
layer(nn.HingeEmbeddingLoss, M, lambda: signs(*M))
layer(nn.MarginRankingLoss, V, V, lambda: signs(*V))
layer(nn.CosineEmbeddingLoss, M, M, lambda: signs(3))
layer(nn.TripletMarginLoss, M, M, M)
add("soft_margin_loss", lambda x, y: F.soft_margin_loss(x, y.float()), M, lambda: signs(*M))
