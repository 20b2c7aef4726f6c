"""Gradients are those of PyTorch's own backward formulas, and see only what autograd sees."""

import copy
import functools
import json

import pytest
import torch
from functions import Model, check_training, loss, weight
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import ipusim.torch as poptorch


def gradient_of(function, *values):
    model = Model(lambda m: loss(function(m.w)), w=weight(*values))
    options = poptorch.Options().anchorTensor("gradient", "Gradient___w")
    executor = poptorch.trainingModel(model, options)
    executor()
    return executor.getAnchoredTensor("gradient")


def clamped_behind_autograd(w):
    y = w * 2
    y.data.clamp_(-1, 1)
    return y


def through_a_view_that_no_grad_has_used(w):
    h = w * 1
    flat = h.view(-1, 3)
    h.relu_()
    with torch.no_grad():
        flat.argmax(1)
    return flat * torch.tensor([1.0, 2, 3])


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (torch.std, [1, 1, 1], [0, 0, 0]),
        (lambda w: w.logcumsumexp(0), [1, 1], [1.5, 0.5]),
        (lambda w: torch.xlogy(w, 2), [0], [0.693147]),
        (F.hardswish, [-3, 3], [0, 1]),
        (clamped_behind_autograd, [5], [2]),
        (through_a_view_that_no_grad_has_used, [1, -1, 1], [1, 0, 3]),
        (lambda w: w * (2 * w).detach_(), [3], [6]),
        (torch.linalg.vector_norm, [0, 0], [0, 0]),
        (lambda w: w.prod(), [0, 2, 3], [6, 0, 0]),
        (lambda w: w.max(), [2, 2], [0.5, 0.5]),
    ],
)
def test_a_gradient_at_a_special_point(function, values, expected):
    assert_close(gradient_of(function, *values), torch.tensor(expected, dtype=torch.float32))


def test_a_saturated_sigmoid_trains_under_binary_cross_entropy():
    def make():
        return Model(lambda m, x, y: F.binary_cross_entropy((x * m.w + m.b).sigmoid(), y), w=weight(1), b=weight(0))

    model = check_training(make, torch.tensor([17.0, -1]), torch.tensor([1.0, 0]), calls=1)
    assert (model.w.item(), model.b.item()) == pytest.approx((1.0134, -0.0134), abs=1e-4)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(context, x, w):
        context.save_for_backward(x, w)
        return x * w

    @staticmethod
    def backward(context, gradient):
        x, w = context.saved_tensors
        return -gradient * w, 3 * gradient * x


def hooked(m, x):
    y = x * m.w
    y.register_hook(lambda gradient: (m.seen.copy_(gradient), gradient.clamp(max=1))[1])
    return loss(y * y)


def penalised(m, x):
    x = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad((x * m.w).sin().sum(), x, create_graph=True)
    return loss(slope**2)


def clipped_in_forward(m, x):
    m.w.data.clamp_(-1, 1)
    return loss(x * m.w * m.w)


def guarded_by_a_branch(m, x):
    first, second = (poptorch.cond(x[0] > i, torch.log, [m.w - 2 * i], lambda: m.w * 3, [])[0] for i in (0, 5))
    return loss(first + second)


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: loss(Reverse.apply(x * m.w, m.w)),
        lambda m, x: loss(checkpoint(lambda y: (y * m.w).tanh(), x * m.w, use_reentrant=True)),
        lambda m, x: loss(checkpoint(lambda y: (y * m.w).tanh(), x * m.w, use_reentrant=False)),
        lambda m, x: loss(torch.vmap(lambda row: F.linear(row, m.w[None]).flatten())(x * m.w[:, None])),
        lambda m, x: loss(torch.func.jacrev(lambda y: (y * m.w).tanh())(x)),
        hooked,
        penalised,
        clipped_in_forward,
        guarded_by_a_branch,
    ],
)
def test_what_a_model_tells_autograd_holds(function):
    check_training(lambda: Model(function, w=weight(1.5, 10), seen=torch.zeros(2)), torch.tensor([1.0, 2]))


def test_the_hooks_of_a_weight_and_of_a_module_run():
    def make():
        torch.manual_seed(0)
        model = Model(lambda m, x: loss(m.layer(x * m.w) ** 2), w=weight(1, 2), layer=nn.Linear(2, 2))
        model.w.register_hook(lambda gradient: gradient * 0.5)
        model.layer.bias.register_post_accumulate_grad_hook(lambda bias: bias.grad.clamp_(-0.1, 0.1) is None or None)
        model.layer.register_full_backward_hook(lambda module, inputs, outputs: (-inputs[0],))
        return model

    check_training(make, torch.tensor([1.0, 2]))


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpointed_dropout_has_one_mask_in_both_passes(reentrant):
    def function(m):
        y = checkpoint(lambda w: F.dropout(w, 0.5) ** 2, m.w, use_reentrant=reentrant)
        return y, loss(y)

    model = Model(function, w=weight(*[1] * 64))
    y, _ = poptorch.trainingModel(model, optimizer=torch.optim.SGD(model.parameters(), 1))()
    assert 0 < y.count_nonzero() < 64
    assert_close(1 - model.w.detach(), 2 * y)


def test_a_gradient_that_cannot_reach_its_weight_is_refused():
    stale = Model(lambda m: loss(m.scaled[0] + m.w), w=weight(1))
    stale.scaled = [stale.w * 2]
    with pytest.raises(poptorch.InputError, match=r"test_gradients.py:\d+: .*compute it in forward"):
        poptorch.trainingModel(stale)()
    listed = Model(lambda m: loss(Reverse.apply(m.w, m.others[0])), w=weight(1))
    listed.others = [listed.w]
    with pytest.raises(poptorch.InputError, match="ParameterList"):
        poptorch.trainingModel(listed)()
    assert listed.w.grad is None


def test_recomputation_saves_memory_and_changes_no_weight(tmp_path):
    def function(m, x):
        for number, layer in enumerate(m.layers):
            x = layer(x).tanh()
            x = poptorch.recomputationCheckpoint(x) if m.recomputes and number % 4 == 3 else x
        return loss(x)

    plain = Model(function, layers=nn.ModuleList(nn.Linear(16, 16) for _ in range(16)), recomputes=False)
    thrifty, x, memory = copy.deepcopy(plain), torch.randn(1024, 16), []
    thrifty.recomputes = True
    for model in (plain, thrifty):
        poptorch.trainingModel(model, poptorch.Options().enableProfiling(tmp_path))(x)
        live = json.loads((tmp_path / "profile.json").read_text())["chips"][0]["memory"]
        memory.append(max(size for tile in live for _, size in tile))
    assert memory[1] < 0.75 * memory[0]
    assert_close(thrifty.state_dict(), plain.state_dict())


def transposed_view(m, x):
    h = (m.w * x).repeat(2, 2, 1)
    part = h[0].t_()
    h.mul_(3)
    return loss(part * torch.tensor([[1.0, 2], [3, 4]]))


def transposed_base(m, x):
    h = (m.w * x).repeat(2, 1) * 1
    row = h[0]
    h.t_().unsqueeze_(0)
    return loss(row * x) + loss(h[0, 1] ** 2)


def through_buffers(m, x):
    m.row.copy_(m.w * x)
    total = (m.whole**2).sum() + (m.w**2).sum()
    m.whole.data.zero_()
    return loss(total)


@pytest.mark.parametrize("function", [transposed_view, transposed_base, through_buffers])
def test_a_gradient_follows_views_whose_base_has_changed(function):
    def make():
        whole = torch.ones(2, 2)
        return Model(lambda m, x: loss(function(m, x)), w=weight(1, 2), whole=whole, row=whole[1])

    check_training(make, torch.tensor([1.0, 3]), calls=1)


def test_a_gradient_into_the_previous_call_is_refused_unless_pytorch_refuses_it():
    def summed(m, x):
        m.state = m.state + m.w
        return loss(m.state * x)

    def recurrent(m, x):
        m.state = (m.state * m.w + x).tanh()
        return loss(m.state)

    with pytest.raises(poptorch.InputError, match="'state' keeps the gradient function"):
        poptorch.trainingModel(Model(summed, w=weight(1), state=torch.ones(1)))(torch.ones(1))
    with pytest.warns(UserWarning, match="'state' keeps the gradient function"):
        poptorch.trainingModel(Model(recurrent, w=weight(1), state=torch.ones(1)))(torch.ones(1))


def with_a_backward_pass_of_its_own(m, x):
    (m.w * x).sum().backward()
    return loss(m.w**2)


@pytest.mark.parametrize("function", [hooked, with_a_backward_pass_of_its_own])
def test_the_models_own_code_sees_gradients_without_the_loss_scale(function):
    scaled = functools.partial(poptorch.optim.SGD, lr=0.1, loss_scaling=128)
    check_training(lambda: Model(function, w=weight(0.1, 1), seen=torch.zeros(2)), torch.ones(2), optimizer=scaled)


@pytest.mark.parametrize(
    ("function", "warning"),
    [
        (lambda m, x: F.mse_loss(m.w * x, x) + m.u.abs().sum(), "mark the sum"),
        (lambda m, x: loss(poptorch.cond(x > 0, lambda: m.w * x, [], lambda: m.u * x, [])[0]), "zero gradient"),
    ],
)
def test_training_that_may_surprise_warns(function, warning):
    with pytest.warns(UserWarning, match=warning):
        poptorch.trainingModel(Model(function, w=weight(2), u=weight(3)))(torch.ones(1))
