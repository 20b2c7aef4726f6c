"""What a model keeps from call to call follows PyTorch, and what cannot be followed is refused."""

import copy
import random

import pytest
import torch
from functions import Model, check_inference, check_training, loss, on_device, values, weight
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch

HERE = r"test_state.py:\d+: "


def assign_data(m, x):
    m.a.data = m.a * 0.5 + x
    return m.a * 1


def swap(m, x):
    m.a, m.b = m.b + x, m.a
    return m.a - m.b


def through_views(m, x):
    m.a[::2] += x[:2]
    m.b.view(3, 1).expand(3, 3).diagonal()[1:].clone().zero_()
    m.b.detach()[1:].mul_(m.a[:2])
    torch.add(m.a, m.b, out=m.a)
    return m.a.flip(0)


def in_a_loop(m, x):
    def body(v):
        m.a.add_(v)
        m.b[1] *= 0.5
        return v * 0.5 + m.b

    return poptorch.for_loop(4, body, [x])[0] + m.a


def assigned_in_a_loop(m, x):
    def body(v):
        m.a = m.a + v
        m.b.data = m.b * 2
        return v + 1

    return poptorch.for_loop(3, body, [x])


def own_value_in_a_loop(m, x):
    y = x * 1
    return poptorch.for_loop(3, lambda v, w: (v.add_(y), w + v), [y, m.a]), y


def in_nested_loops_and_branches(m, x):
    def step(v):
        return poptorch.cond(m.a.sum() > 9, lambda: m.a.mul_(0.25) + v, [], lambda: m.b.add_(1) * m.a.add_(v), [])

    return poptorch.for_loop(2, lambda v: poptorch.for_loop(3, lambda w: step(w)[0].tanh(), [v + 1]), [x])


@pytest.mark.parametrize(
    "function",
    [
        assign_data,
        swap,
        through_views,
        in_a_loop,
        assigned_in_a_loop,
        own_value_in_a_loop,
        in_nested_loops_and_branches,
    ],
)
def test_buffers_change_as_on_the_host(function):
    check_inference(lambda: Model(function, a=torch.zeros(3), b=values(1, 2, 3)), values(1, 2, 3))


def test_a_loop_that_changes_a_buffer_stays_a_loop():
    executor = on_device(lambda m, x: poptorch.for_loop(3000, lambda v: m.a.add_(v) * 0 + v, [x]), a=torch.zeros(1))
    executor.compile(values(1))
    executor(values(2))
    assert executor.a == 6000
    assert executor.getPerfCounters()["instructions"] > 3000


def test_a_buffer_changes_only_on_the_side_of_a_branch_that_training_takes():
    def function(m, x):
        return loss(poptorch.cond(m.a.sum() > 0, lambda: m.w * m.a.sub_(2).clone(), [], lambda: m.w * x, [])[0])

    check_training(lambda: Model(function, w=weight(1), a=values(3)), values(5), calls=3)


def accumulate(m, x):
    m.plain[0] = m.plain[0] + x
    return x * 1


def count_calls(m, x):
    m.calls += 1
    return x * m.calls


def remember(m, x):
    before, m.last = getattr(m, "last", x), x
    return x - before


def count_in_a_tensor(m, x):
    m.count = getattr(m, "count", torch.zeros(1)) + 1
    return x * 1


def assign_in_a_branch(m, x):
    return poptorch.cond(x > 0, lambda: setattr(m, "a", x * 2) or x, [], lambda: x, [])


def count_iterations(m, x):
    steps = iter(range(9))
    return poptorch.for_loop(3, lambda v: v + next(steps), [x])


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (accumulate, "register_buffer"),
        (lambda m, x: m.plain[0].add_(x), "register_buffer"),
        (count_calls, "register_buffer"),
        (remember, "register_buffer"),
        (count_in_a_tensor, "register_buffer"),
        (assign_in_a_branch, "in place instead"),
        (count_iterations, "a Python loop"),
    ],
)
def test_state_outside_buffers_is_refused_with_the_line(function, advice):
    model = Model(function, plain=[torch.zeros(1)], calls=0, a=torch.zeros(1))
    before = dict(vars(model))
    with pytest.raises(poptorch.InputError, match=f"{HERE}.*{advice}"):
        poptorch.inferenceModel(model)(values(1))
    assert vars(model) == before and model.plain[0].tolist() == [0]


def test_a_plain_tensor_attribute_that_accumulates_is_refused():
    model = Model(lambda m, x: setattr(m, "a", m.a + x) or m.a)
    model.a = torch.zeros(1)
    with pytest.raises(poptorch.InputError, match=f"{HERE}.*'a'.*register_buffer"):
        poptorch.inferenceModel(model)(values(1))


def test_caches_and_hooks_that_keep_tensors_work():
    def function(m, x):
        if "table" not in m.cache:
            m.cache["table"] = torch.arange(2) * m.w
        m.layer(x)
        return m.feature * m.cache["table"]

    def make():
        torch.manual_seed(0)
        model = Model(function, cache={}, w=weight(3, 4), layer=nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)))
        model.layer.register_forward_hook(lambda module, args, y: setattr(model, "feature", y))
        return model

    with pytest.warns(UserWarning, match="do not update 'feature'"):
        assert check_inference(make, values(1, 2)).cache == {}


@pytest.mark.parametrize(
    ("function", "warning"),
    [
        (lambda m, d: d["x"] * random.random(), "drawn from Python"),
        (lambda m, d: d.setdefault("y", d["x"] * 2), r"assigns to args\[0\]\['y'\]"),
        (lambda m, d: setattr(m, "calls", m.calls + 1) or d["x"], "do not update 'calls'"),
    ],
)
def test_python_effects_that_happen_only_once_warn(function, warning):
    with pytest.warns(UserWarning, match=warning):
        on_device(function, calls=0)({"x": values(1)})


def masked(m, x):
    y = x * 2
    y[x > 0] = 0.5
    y[torch.tensor([True, False, False])] = x[1:2]
    return y, torch.tensor([y[0], x[1], 3]), x.new_tensor([[x[0]], [x[2]]]), x[torch.arange(3) != 1]


def test_masks_and_lists_of_tensors_work():
    check_inference(lambda: Model(masked), values(-1, 2, 3))


def test_batch_norm_without_momentum_keeps_a_cumulative_average():
    def make():
        return Model(lambda m, x: loss(m.norm(x * m.w) ** 3), w=weight(1, 2), norm=nn.BatchNorm1d(2, momentum=None))

    check_training(make, torch.randn(5, 2), calls=3)


def test_a_check_that_fails_on_the_host_stops_the_run():
    executor = on_device(lambda m, x: torch.linalg.inv(x))
    with pytest.raises(poptorch.ApplicationError, match=f"{HERE}.*singular"):
        executor(torch.ones(2, 2))
    assert_close(executor(torch.eye(2) * 2), torch.eye(2) / 2)


CALLS = []


def counts_in_a_global(m, x):
    CALLS.append(None)
    return x * len(CALLS)


def test_globals_closures_and_class_attributes_are_state_too():
    total, scale = 0, 2

    def accumulates(m, x):
        nonlocal total
        total = total + x
        return total

    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            Counting.calls += 1
            return x * self.calls

    for executor, name in [
        (on_device(counts_in_a_global), "CALLS"),
        (on_device(accumulates), "total"),
        (poptorch.inferenceModel(Counting()), "calls"),
    ]:
        with pytest.raises(poptorch.InputError, match=f"{HERE}.*'{name}.*register_buffer"):
            executor(values(1))
    seen = []
    executor = on_device(lambda m, x: (seen.append(poptorch.isRunningOnIpu()), x * scale)[1])
    assert executor(values(1)) == executor(values(1)) == 2 and seen == [True]
    scale = 3
    with pytest.raises(poptorch.InputError, match="'scale' has changed"):
        executor(values(1))


@pytest.mark.parametrize("change", [lambda m: m.norm.eval(), lambda m: m.w.requires_grad_(True)])
def test_a_mode_that_a_call_leaves_for_the_next_is_state(change):
    def function(m, x):
        result = loss(m.norm(x * m.w) ** 3)
        change(m)
        return result

    with pytest.raises(poptorch.InputError, match="next call would differ"):
        poptorch.trainingModel(Model(function, w=weight(1).requires_grad_(False), norm=nn.BatchNorm1d(1)))(
            values(1, 2, 4)[:, None]
        )


def test_the_body_of_a_loop_or_a_branch_cannot_change_local_variables_unnoticed():
    def collecting(m, x):
        seen = []
        poptorch.for_loop(3, lambda y: (seen.append(y), y * 2)[1], [x])
        return torch.stack(seen)

    def branching(m, x):
        held = [x]
        poptorch.cond(x[0] > 5, lambda: (held.append(x), x)[1], [], lambda: x, [])
        return x * len(held)

    check_inference(lambda: Model(collecting), values(1))
    with pytest.raises(poptorch.InputError, match=f"{HERE}.*'held"):
        on_device(branching)(values(1))


def test_a_model_may_move_its_layers_in_forward():
    def function(m, x):
        return loss(m.layer.to(x.device)(m.layer(x)) + m.layer.float()(x))

    layer = nn.Linear(1, 1)
    check_training(lambda: Model(function, layer=copy.deepcopy(layer)), values(1))


def test_what_has_no_effect_on_the_device_warns():
    for function, members, warning in [
        (lambda m, x: x + torch.rand(1, generator=torch.Generator()), {}, "generator"),
        (lambda m, x: x * next(m.steps), {"steps": iter([1, 2])}, "'steps' is an iterator"),
    ]:
        with pytest.warns(UserWarning, match=warning):
            on_device(function, **members)(values(1))
    executor = poptorch.inferenceModel(model := nn.Dropout())
    model.eval()
    with pytest.warns(UserWarning, match="runs in training mode"):
        executor(values(1))
