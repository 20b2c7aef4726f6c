"""Calls, aliasing and state follow PyTorch, and what cannot be followed is refused."""

import copy
import random
import types

import numpy as np
import pytest
import torch
from functions import Model, check_inference, check_training, loss, weight
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch

HERE = r"test_state.py:\d+: "


def values(*numbers):
    return torch.tensor(numbers, dtype=torch.float32)


def on_device(function, options=None, **members):
    return poptorch.inferenceModel(Model(function, **members), options)


def test_dicts_are_matched_by_key(tmp_path):
    a, b = values(5), values(3)
    executor = on_device(lambda m, d: dict.fromkeys(d, d["a"] - d["b"]))
    assert executor({"a": a, "b": b}) == executor({"b": b, "a": a}) == {"a": 2, "b": 2}
    executor.save(tmp_path / "model")
    assert poptorch.load(tmp_path / "model")({"b": b, "a": a})["a"] == 2


def test_a_model_that_depends_on_the_order_of_keys_sees_it_or_refuses():
    a, b = values(5), values(3)
    for call in (lambda run, d: run(d), lambda run, d: run(**d)):
        executor = on_device(lambda m, *args, **kwargs: torch.cat(list((kwargs or args[0]).values())))
        assert call(executor, {"b": b, "a": a}).tolist() == [3, 5]
        with pytest.raises(poptorch.InputError, match="another order"):
            call(executor, {"a": a, "b": b})


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 2), nn.Dropout())

    def forward(self, x):
        return self.layers(x)

    def generate(self, x):
        return self(self(x))

    def predict(self, x):
        return self.forward(x).argmax()

    def encode(self, x):
        return self.layers[0](x)

    def project(self, x):
        return x @ self.layers[0].weight


def test_no_method_runs_on_the_host_unnoticed():
    model, x = Generator().eval(), values(1, 2)
    executor = poptorch.inferenceModel(model)
    for method in (executor.generate, executor.predict, executor.encode, executor.layers, executor.layers[0].forward):
        with pytest.raises(poptorch.InputError, match="on the host"):
            method(x)
    with pytest.warns(UserWarning, match=r"project\(\) ran on the host"):
        executor.project(x)
    assert not executor.isCompiled()
    assert_close(executor.forward(x), executor.model(x))
    assert executor.cycleCount() > 0


def test_the_executor_shows_the_models_modules_with_flags_of_its_own():
    model, x = Generator(), values(1, 2)
    executor = poptorch.inferenceModel(model)
    executor.layers[1].eval()
    executor.layers[0] = nn.Linear(2, 3)
    assert isinstance(executor.layers, nn.Sequential) and model.layers[1].training
    assert [id(one) for one in executor.parameters()] == [id(one) for one in model.parameters()]
    assert type(copy.deepcopy(executor.layers)) is nn.Sequential
    assert_close(executor(x), model.layers[0](x))


def test_a_replaced_submodule_runs_or_is_an_error_after_compiling():
    model, x = nn.Sequential(nn.Linear(2, 1), nn.ReLU()), values(1, 2)
    executor = poptorch.inferenceModel(model)
    model[0], model[1] = nn.Linear(2, 1), nn.Tanh()
    assert_close(executor(x), model(x))
    model[0] = nn.Linear(2, 1)
    with pytest.raises(poptorch.InputError, match="'0' has been replaced"):
        executor(x)


@pytest.mark.parametrize(
    "change",
    [
        lambda m: setattr(m, "scale", 3),
        lambda m: setattr(m.config, "shift", 1),
        lambda m: m.tensors[0].add_(1),
        lambda m: m.tensors.append(values(1)),
        lambda m: m.array.fill(7),
        lambda m: m.register_forward_hook(lambda module, args, y: -y),
    ],
)
def test_a_change_to_python_state_is_an_error_only_if_it_matters(change):
    def function(m, x):
        return x * m.scale + m.config.shift + sum(m.tensors) + torch.from_numpy(m.array)

    model = Model(function, scale=1, config=types.SimpleNamespace(shift=0), tensors=[values(1)], array=np.ones(1, "f"))
    executor = poptorch.inferenceModel(model)
    model.scale = 2
    assert executor(values(1)) == 4
    model.epoch, model.metric = 1, nn.BatchNorm1d(1)
    assert executor(values(1)) == 4
    change(model)
    with pytest.raises(poptorch.InputError, match="has changed since"):
        executor(values(1))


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


def test_weights_that_share_memory_train_as_one():
    def make():
        model = Model(
            lambda m, x: loss((m.a * x) ** 2 + m.b.sin() + m.part + m.plain[0]), a=weight(1, 2), b=weight(0, 0)
        )
        model.b.data = model.a.data
        model.register_buffer("part", model.a.data[1:])
        model.plain = [model.a.data[:1]]
        return model

    model = check_training(make, values(1, 2), optimizer=lambda w: torch.optim.AdamW(w, 0.1, weight_decay=0.5), calls=3)
    assert model.a.data_ptr() == model.b.data_ptr()


def test_a_buffer_that_is_a_view_of_another_stays_one(tmp_path):
    def function(m, x):
        m.column.add_(x)
        m.whole[0].mul_(2)
        return m.column + m.whole.sum()

    def make():
        whole = torch.arange(6.0).view(2, 3)
        return Model(function, whole=whole, column=whole[:, 1])

    executor = check_inference(make, values(1, 2))
    executor.save(tmp_path / "model")
    assert_close(poptorch.load(tmp_path / "model")(values(1, 2)), executor(values(1, 2)))
    executor.model.column = executor.model.column.clone()
    with pytest.raises(poptorch.InputError, match="'whole' and 'column' shared memory"):
        executor(values(1, 2))


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda m, x: (m.b.add_(1), setattr(m, "a", m.b)), "'a' share memory with 'b'"),
        (lambda m, x: setattr(m, "a", torch.cat([m.a, x])), "another shape"),
        (lambda m, x: setattr(m, "count", m.count + x), "type of 'count'"),
    ],
)
def test_an_assignment_that_the_next_call_would_notice_is_refused(function, complaint):
    with pytest.raises(poptorch.InputError, match=complaint):
        on_device(function, a=values(1), b=values(2), count=torch.tensor([0]))(values(1))


@pytest.mark.parametrize("iterations", [1, 2])
def test_one_tensor_given_twice_is_one_tensor(iterations):
    options = poptorch.Options().deviceIterations(iterations)
    executor, x = on_device(lambda m, a, b: a.add_(1) * b, options), values(1, 2)
    assert executor(x, x).tolist() == [4, 9] and x.tolist() == [2, 3]
    with pytest.raises(poptorch.InputError, match="shared memory"):
        executor(x, x.clone())
    apart = on_device(lambda m, a, b: a.add_(1) * b, options)
    apart(x.clone(), x)
    with pytest.raises(poptorch.InputError, match="share memory"):
        apart(x, x)


def test_overlapping_inputs_are_followed_within_one_micro_batch():
    executor, x = on_device(lambda m, a, b: a.mul_(2).sum() + b), values(1, 2, 3)
    assert executor(x[:2], x[1:]).tolist() == [10, 9] and x.tolist() == [2, 4, 3]
    with pytest.raises(poptorch.InputError, match="several micro-batches"):
        on_device(lambda m, a, b: a.mul_(2) + b, poptorch.Options().deviceIterations(2))(x[:2], x[1:])


def test_strides_count_where_they_decide_what_is_shared():
    def function(m, x):
        return x.reshape(-1).add_(1), x.as_strided([2], [1])

    x = torch.arange(6.0).view(2, 3)
    check_inference(lambda: Model(function), x.clone())
    executor = check_inference(lambda: Model(function), x.clone().t())
    with pytest.raises(poptorch.InputError, match="other strides"):
        executor(x.t().contiguous())
    with pytest.raises(poptorch.InputError, match=f"{HERE}as_strided reaches"):
        on_device(lambda m, x: x.as_strided([2], [1], 0) * 1)(x[1])


@pytest.mark.parametrize("iterations", [1, 2])
def test_empty_tensors_keep_their_shapes(iterations):
    executor = on_device(lambda m, x, y, unused: (x[:, :0], y + 1), poptorch.Options().deviceIterations(iterations))
    results = executor(torch.ones(2, 3), torch.ones(4, 0, 2), torch.ones(2))
    assert [list(result.shape) for result in results] == [[2, 0], [4, 0, 2]]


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


def test_an_argument_that_is_reshaped_in_place_warns_and_cannot_be_given_twice():
    executor, x = on_device(lambda m, a, b: a.t_() - b), torch.arange(4.0).view(2, 2)
    with pytest.warns(UserWarning, match="shape of an argument"):
        assert executor(x, x.clone()).tolist() == [[0, 1], [-1, 0]]
    with pytest.raises(poptorch.InputError, match="given twice"):
        executor(x, x)
    with pytest.raises(poptorch.InputError, match=f"{HERE}.*data of an argument"):
        on_device(lambda m, a: setattr(a, "data", a * 2))(x)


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


def test_copies_and_addresses_of_tensors():
    check_inference(lambda: Model(lambda m, x: copy.deepcopy(m.a).add_(x) + m.a, a=values(1, 2)), values(3, 4))
    for function in (lambda m, x: x * x.data_ptr(), lambda m, x: torch.from_dlpack(x)):
        with pytest.raises(poptorch.InputError, match=f"{HERE}.*needs an address"):
            on_device(function)(values(1))
