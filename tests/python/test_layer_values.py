"""Layers at the edges of floating point: masks, overflow, infinities and NaNs, against PyTorch on the host."""

from math import inf, nan

import pytest
import torch
from samples.cases import Case
from samples.device import outcomes_of
from torch import nn
from torch.nn import functional as F

import ipusim
import ipusim.torch as poptorch


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def on_device(function, *tensors, options=None):
    return poptorch.inferenceModel(Function(function), (options or poptorch.Options()).useMachine("small"))(*tensors)


def assert_as_on_host(function, *tensors, gradients=True, traps=False):
    """The results, and the gradients of the float tensors, have the host's values, infinities and NaNs."""
    tensors = [x.detach().requires_grad_(x.is_floating_point()) for x in tensors]
    # oneDNN's transposed convolutions spread NaNs that PyTorch's own do not.
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        (outcome,) = outcomes_of([Case("", function, tensors, gradients, with_traps=traps)])
    assert outcome.verdict == "right", outcome.message


def halves(value, *shape):
    return torch.full(shape, value, dtype=torch.float16)


def spotted(value, *shape):
    """Normal numbers, with `value` in one place."""
    x = torch.randn(shape)
    x.view(-1)[x.numel() // 3] = value
    return x


# Attention.


def attention(q, k, v, mask):
    return F.scaled_dot_product_attention(q, k, v, mask)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_row_masked_by_the_least_float_gives_the_mean_of_the_values(dtype):
    q, k, v = torch.randn(3, 1, 2, 4, 8, dtype=dtype)
    mask = torch.zeros(4, 4, dtype=dtype)
    mask[1] = torch.finfo(dtype).min
    torch.testing.assert_close(on_device(attention, q, k, v, mask)[:, :, 1], v.mean(2), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("masked", [-inf, False])
def test_a_row_that_is_masked_out_gives_zeros_and_no_gradient(masked):
    mask = torch.ones(4, 4, dtype=torch.tensor(masked).dtype)
    mask[1] = mask[2, 1:] = masked
    assert_as_on_host(attention, *torch.randn(3, 1, 2, 4, 8), mask)


def test_softmax_keeps_nans_and_infinities_in_their_rows():
    x = torch.tensor([[1, 2, 3], [-inf, -inf, -inf], [nan, 1, 2], [inf, 1, 2], [-inf, 0, 1]])
    assert_as_on_host(lambda x: (x.softmax(1), x.log_softmax(1), torch._safe_softmax(x, 1)), x, gradients=False)


def test_half_precision_attention_scales_before_it_rounds():
    q, v = halves(40, 1, 1, 2, 64), torch.randn(1, 1, 2, 64).half()
    torch.testing.assert_close(on_device(F.scaled_dot_product_attention, q, q, v)[0, 0, 0], v[0, 0].mean(0))


# Products.

SCALED_PRODUCTS = {
    "addmm": (torch.addmm, (1, 1), (1, 64), (64, 1)),
    "addmv": (torch.addmv, (1,), (1, 64), (64,)),
    "baddbmm": (torch.baddbmm, (1, 1, 1), (1, 1, 64), (1, 64, 1)),
    "large baddbmm": (torch.baddbmm, (1, 4, 4), (1, 4, 64), (1, 64, 4)),
    "addbmm": (torch.addbmm, (1, 1), (2, 1, 32), (2, 32, 1)),
}


@pytest.mark.parametrize("name", SCALED_PRODUCTS)
def test_a_half_precision_product_is_scaled_before_it_is_rounded(name):
    function, *shapes = SCALED_PRODUCTS[name]

    def both(c, a, b):
        return function(c, a, b, beta=0, alpha=0.125), function(c, a, b, beta=-2048, alpha=1)

    scaled, shifted = on_device(both, *(halves(40, *shape) for shape in shapes))
    assert scaled.unique().tolist() == [12_800]
    assert shifted.unique().tolist() == [20_480]


@pytest.mark.parametrize(
    ("function", "shape", "weight_shape"),
    [
        (F.linear, (1,), (1, 1)),
        (F.linear, (2, 1), (1, 1)),
        (F.linear, (2, 3, 1), (1, 1)),
        (F.conv1d, (1, 1, 2), (1, 1, 1)),
        (F.conv2d, (1, 2, 2), (1, 1, 1, 1)),
        (F.conv_transpose2d, (1, 1, 2, 2), (1, 1, 1, 1)),
    ],
)
def test_a_half_precision_layer_adds_its_bias_before_it_rounds(function, shape, weight_shape):
    y = on_device(function, halves(300, *shape), halves(300, *weight_shape), halves(-60_000, 1))
    assert y.unique().tolist() == [30_000]


@pytest.mark.parametrize("name", SCALED_PRODUCTS)
def test_a_factor_of_zero_hides_the_nans_that_it_hides_on_the_host(name):
    function, c, a, b = SCALED_PRODUCTS[name]

    def both(c, a, b, spotted_c, spotted_a):
        return function(spotted_c, a, b, beta=0), function(c, spotted_a, b, alpha=0)

    assert_as_on_host(both, *map(torch.randn, (c, a, b)), spotted(nan, *c), spotted(nan, *a), gradients=False)


def test_addmv_ignores_what_is_multiplied_by_zero():
    c, a, b = torch.tensor([nan, 1]), torch.tensor([[1, 2], [nan, 4]]), torch.ones(2)
    found = on_device(lambda c, a, b: (c.addmv(a, b, beta=0)[0], c.addmv(a, b, alpha=0)[1]), c, a, b)
    assert [x.item() for x in found] == [3, 1]


# Infinities and NaNs.


def test_an_infinity_stays_in_its_bag():
    table, indices = torch.tensor([[1], [2], [-inf]]), torch.tensor([[0, 1], [1, 2]])
    assert on_device(lambda i, w: F.embedding_bag(i, w, mode="sum"), indices, table).tolist() == [[3], [-inf]]


def bags(mode):
    return lambda x: F.embedding_bag(
        torch.tensor([0, 2, 9, 2, 2, 5, 7]), x.view(10, 7), torch.tensor([0, 3, 3]), mode=mode
    )


def resized(mode, **options):
    return lambda x: F.interpolate(x, mode=mode, **options)


#: Each takes [1, 2, 5, 7].
LOCAL_FUNCTIONS = {
    **{f"embedding_bag {mode}": bags(mode) for mode in ("sum", "mean", "max")},
    "embedding": lambda x: F.embedding(torch.tensor([3, 1, 3, 0]), x.view(10, 7), padding_idx=1),
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x, (3, 4)),
    "adaptive_avg_pool3d": lambda x: F.adaptive_avg_pool3d(x, (2, 7, 3)),
    "adaptive_max_pool2d": lambda x: F.adaptive_max_pool2d(x, (3, 4), True),
    "avg_pool2d": lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
    "max_pool2d": lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
    "nearest": resized("nearest", size=(7, 4)),
    "bilinear": resized("bilinear", size=(8, 4)),
    "bicubic": resized("bicubic", size=(8, 9)),
    "antialiased": resized("bilinear", size=(3, 4), antialias=True),
    "grid_sample": lambda x: F.grid_sample(x, torch.arange(24.0).sin().view(1, 3, 4, 2) * 1.2, align_corners=False),
    "reflect": lambda x: F.pad(x, (2, 3, 1, -1), "reflect"),
    "replicate": lambda x: F.pad(x, (2, 3, 1, -1), "replicate"),
    "unfold": lambda x: F.unfold(x, 2, padding=1, stride=2),
    "fold": lambda x: F.fold(x.view(1, 10, 7), (1, 14), (1, 2), stride=2),
    "conv2d": lambda x: F.conv2d(x, torch.arange(1.0, 9).view(1, 2, 2, 2), stride=2, dilation=2),
    "conv_transpose2d": lambda x: F.conv_transpose2d(x, torch.arange(1.0, 13).view(2, 1, 2, 3), stride=3),
    "conv_transpose2d's weights": lambda w: F.conv_transpose2d(torch.arange(1.0, 7).view(1, 1, 2, 3), w, stride=2),
    "smooth_l1_loss": lambda x: F.smooth_l1_loss(x, torch.ones(x.shape), reduction="none"),
    "multi_margin_loss": lambda x: F.multi_margin_loss(x.view(10, 7), torch.arange(10) % 7, reduction="none"),
    "nll_loss": lambda x: F.nll_loss(x.view(10, 7), torch.arange(10) % 7, ignore_index=0, reduction="none"),
}


@pytest.mark.parametrize("value", [-inf, nan])
@pytest.mark.parametrize("name", LOCAL_FUNCTIONS)
def test_a_value_that_is_not_finite_reaches_only_what_depends_on_it(name, value):
    """One is in the input, and another in the gradient of the output."""
    function, x = LOCAL_FUNCTIONS[name], spotted(value, 1, 2, 5, 7)
    first = lambda y: y[0] if isinstance(y, tuple) else y  # noqa: E731
    factors = spotted(value, *first(function(x)).shape)

    def forward_and_backward(x, clean):
        return function(x.detach()), first(function(clean)) * factors

    assert_as_on_host(forward_and_backward, x, torch.randn(x.shape))


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.max_pool1d(x, 3, 2, 1, return_indices=True),
        lambda x: F.max_pool3d(x[None, None], (1, 1, 3), return_indices=True),
        lambda x: F.adaptive_max_pool1d(x, 5, True),
    ],
)
def test_a_max_pool_picks_the_hosts_element_among_nans_infinities_and_ties(pool):
    assert_as_on_host(pool, torch.tensor([[-inf, -inf, -inf, 1, nan, nan, 2, 2, 2, inf, nan, -inf]]))


def test_masks_and_padding_raise_no_floating_point_exception():
    options = poptorch.Options()
    options.Precision.enableFloatingPointExceptions(True)
    q, mask = torch.randn(1, 1, 2, 4), torch.tensor([[False, False], [True, False]])
    function = lambda q, mask: F.max_pool2d(attention(q, q, q, mask), 2, padding=1)  # noqa: E731
    torch.testing.assert_close(on_device(function, q, mask, options=options), function(q, mask))


def test_probabilities_of_zero_and_one_raise_no_floating_point_exception():
    def losses(p):
        return F.binary_cross_entropy(p, torch.tensor([0.0, 1, 1, 0]), reduction="none")

    assert_as_on_host(losses, torch.tensor([0.0, 1, 0, 1]), traps=True)


# Layers whose code in PyTorch looks at a tensor's values.


@pytest.mark.parametrize("is_causal", [False, True])
def test_a_transformer_takes_its_mask_as_an_input(is_causal):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True), 1)
    mask = torch.ones(3, 3, dtype=torch.bool).triu(1)
    assert_as_on_host(encoder, torch.randn(2, 3, 4), mask if is_causal else mask.T, gradients=False)


def test_the_gaussian_loss_checks_its_variance_on_the_device():
    x, target, variance = torch.rand(3, 4)
    assert_as_on_host(F.gaussian_nll_loss, x, target, variance)
    with pytest.raises(ipusim.Error, match="var has negative"):
        on_device(F.gaussian_nll_loss, x, target, -variance)


def test_the_margin_losses_of_one_sample_have_the_hosts_shapes():
    def losses(x, label, labels):
        single = [F.multi_margin_loss(x, target, reduction="none") for target in (label, label[None])]
        return single, F.multilabel_margin_loss(x, labels, reduction="none")

    assert_as_on_host(losses, torch.randn(3), torch.tensor(1), torch.tensor([2, 0, -1]))


def test_ctc_takes_its_lengths_as_lists():
    def loss(x, labels):
        return F.ctc_loss(x.log_softmax(2), labels, [4, 3], [2, 1])

    assert_as_on_host(loss, torch.randn(4, 2, 3), torch.tensor([1, 2, 2]))


def test_linear_cross_entropy_is_a_loss_to_train_with():
    model, x, target = nn.LinearCrossEntropyLoss(4, 3), torch.randn(2, 4), torch.tensor([0, 2])
    (weight,) = model.parameters()
    expected = weight.detach() - torch.autograd.grad(model(x, target), weight)[0]
    trainer = poptorch.trainingModel(model, poptorch.Options(), torch.optim.SGD(model.parameters(), lr=1))
    trainer(x, target)
    trainer.copyWeightsToHost()
    torch.testing.assert_close(weight.detach(), expected)


# Coordinates.


def test_interpolating_to_the_same_size_copies():
    x = torch.tensor([[[[1.0, 2, 3]]]])
    assert on_device(resized("bilinear", scale_factor=1.1), x).tolist() == x.tolist()


@pytest.mark.parametrize(
    ("mode", "shape", "options"),
    [
        *((mode, shape, {}) for mode in ("nearest", "nearest-exact") for shape in [(9,), (3, 9), (3, 130), (2, 3, 9)]),
        ("linear", (9,), {}),
        ("lanczos", (3, 9), {"antialias": True}),
        ("trilinear", (2, 3, 9), {}),
        *(
            (mode, (3, 9), options)
            for mode in ("bilinear", "bicubic")
            for options in ({}, {"align_corners": True}, {"antialias": True})
        ),
    ],
)
def test_scale_factors_place_the_samples_where_the_host_does(mode, shape, options):
    def resizings(x):
        return [F.interpolate(x, scale_factor=factor, mode=mode, **options) for factor in (0.6, 1.1, 1.7, 2.1)]

    assert_as_on_host(resizings, torch.randn(1, 2, *shape))


def test_the_nearest_samples_of_a_channels_last_volume_are_the_hosts():
    resize = resized("nearest", scale_factor=(1.3, 2.05, 1.7))
    assert_as_on_host(lambda x: resize(x.contiguous(memory_format=torch.channels_last_3d)), torch.randn(1, 4, 2, 4, 3))


# Indices that the host refuses.


@pytest.mark.parametrize("index", [-1, 4])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: F.embedding(i, x),
        lambda x, i: F.embedding_bag(i[None], x),
        lambda x, i: F.nll_loss(x, i),
        lambda x, i: F.max_unpool1d(x[:, :2], i[:, None].expand(4, 2), 2),
    ],
)
def test_an_index_out_of_range_is_an_error(function, index):
    with pytest.raises(ipusim.Error, match="out of range"):
        on_device(function, torch.randn(4, 4), torch.tensor([0, 1, index, 2]))
