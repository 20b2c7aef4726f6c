"""Tensors that share memory behave as on the host, in chosen cases and in a share of the random programs."""

import copy

import aliasing_programs
import pytest
import torch
from functions import Model, check_inference, check_training, loss, on_device, values, weight
from torch.testing import assert_close

import ipusim.torch as poptorch

HERE = r"test_aliasing.py:\d+: "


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


def test_an_argument_that_is_reshaped_in_place_warns_and_cannot_be_given_twice():
    executor, x = on_device(lambda m, a, b: a.t_() - b), torch.arange(4.0).view(2, 2)
    with pytest.warns(UserWarning, match="shape of an argument"):
        assert executor(x, x.clone()).tolist() == [[0, 1], [-1, 0]]
    with pytest.raises(poptorch.InputError, match="given twice"):
        executor(x, x)
    with pytest.raises(poptorch.InputError, match=f"{HERE}.*data of an argument"):
        on_device(lambda m, a: setattr(a, "data", a * 2))(x)


def test_detaching_a_tensor_that_was_reshaped_beside_its_views_is_refused():
    def function(m, x):
        y = m.a * x
        first = y[0]
        return loss(y.unsqueeze_(0).detach_() * m.a + first)

    with pytest.raises(poptorch.InputError, match=f"{HERE}detach_"):
        check_training(lambda: Model(function, a=weight(1, 2)), values(3, 4))


def test_a_shared_buffer_may_ask_for_a_gradient_in_inference():
    def function(m, x):
        m.whole.requires_grad_()
        m.row.add_(x)
        return m.whole * 2

    def make():
        whole = torch.arange(4.0).view(2, 2)
        return Model(function, whole=whole, row=whole[1])

    check_inference(make, values(1, 2))


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_an_out_that_has_views_is_not_resized_in_inference_either():
    def function(m, x):
        out = x.flatten() + 1
        first = out[:2]
        torch.mul(x.t(), 2, out=out)
        return first

    with pytest.raises(poptorch.InputError, match=f"{HERE}.*is resized"):
        on_device(function)(torch.arange(6.0).view(2, 3))


def test_copies_and_addresses_of_tensors():
    check_inference(lambda: Model(lambda m, x: copy.deepcopy(m.a).add_(x) + m.a, a=values(1, 2)), values(3, 4))
    for function in (lambda m, x: x * x.data_ptr(), lambda m, x: torch.from_dlpack(x)):
        with pytest.raises(poptorch.InputError, match=f"{HERE}.*needs an address"):
            on_device(function)(values(1))


@pytest.mark.filterwarnings("ignore")
def test_random_programs_give_pytorchs_results_or_a_refusal():
    outcomes = [aliasing_programs.check(seed) for seed in range(100)]
    assert outcomes.count("right") >= 70
