"""Codelets as operations of PyTorch models: their fields, their maths, the units, and their gradients."""

import math
from pathlib import Path

import pytest
import torch
from functions import Model
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch

RMS_NORM = Path(__file__).parents[2] / "examples/codelets/rms_norm.cpp"


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("IPUSIM_CACHE", str(tmp_path_factory.getbasetemp()))


@pytest.fixture
def codelet(tmp_path):
    def write(fields, body, before=""):
        (tmp_path / "mine.cpp").write_text(
            f"{before}\nusing namespace ipusim::tile;\n"
            f"struct Mine {{ {fields}\nvoid compute(Worker worker) const {{\n{body} }} }};\nIPUSIM_VERTEX(Mine)\n"
        )
        return tmp_path / "mine.cpp"

    return write


def run(path, inputs, like, **settings):
    return poptorch.inferenceModel(Model(lambda _, *x: poptorch.custom_op(x, "Mine", path, 1, like, **settings)))(
        *inputs
    )


def away_from_zero(x):
    return (x.abs() + 0.5).floor().copysign(x)


ONE = "sqrt floor ceil trunc exp exp2 expm1 log log2 log10 log1p erf erfc "
ONE += "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
TWO = "fmin fmax copysign fmod hypot pow atan2"
MATHS = {
    **{f"{name}f(a)": lambda a, _, name=name: getattr(torch, name)(a) for name in ONE.split()},
    **{f"{name}f(a, b)": getattr(torch, name) for name in TWO.split()},
    "cbrtf(a)": lambda a, _: a.abs().pow(1 / 3).copysign(a),
    "fabsf(a)": lambda a, _: a.abs(),
    "roundf(a)": lambda a, _: away_from_zero(a),
    "rintf(a)": lambda a, _: a.round(),
    "nearbyintf(a)": lambda a, _: a.round(),
    "fmaf(a, b, 1)": lambda a, b: a * b + 1,
    "ldexpf(a, -140)": lambda a, _: a * 2.0**-140,
    "ldexpf(frexpf(a, &e), 3)": lambda a, _: a.frexp().mantissa * 8,
    "std::exp(a) * M_PI": lambda a, _: a.exp() * math.pi,
    "float(std::isnan(a) + 2 * isinf(a))": lambda a, _: (a.isnan() + 2 * a.isinf()).double(),
}


def test_the_maths_library_agrees_with_double_precision(codelet):
    special = torch.tensor(
        [0, -0.0, 1, -1, 0.5, -0.5, 2, -2.5, 3, 89, 1e-40, 3e38, -1e30, math.inf, -math.inf, math.nan]
    )
    spread = [torch.randn(2, 256), torch.randn(2, 256) * 4, torch.randn(2, 256) * 10 ** (torch.rand(2, 256) * 16 - 8)]
    a, b = torch.cat([torch.cartesian_prod(special, special).T, *spread], 1)
    lines = "".join(f"*y++ = {call};\n" for call in MATHS)
    body = f"""for (uint32_t i = worker.index; i < x.size; i += worker.count) {{
        const float a = x[i], b = z[i]; float* y = &out[i * {len(MATHS)}]; int e; {lines} }}"""
    path = codelet("Span<const float> x, z; Span<float> out;", body, "#include <cmath>")
    (found,) = run(path, [a, b], [torch.empty(len(a), len(MATHS))], parts=16)
    for (call, function), values in zip(MATHS.items(), found.T, strict=True):
        expected = function(a.double(), b.double()).float()
        tolerance = {"rtol": 1e-5 if "pow" in call else 1e-6, "atol": 2e-38, "equal_nan": True}
        assert_close(values, expected, **tolerance, msg=lambda text, call=call: f"{call}: {text}")


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("", math.e),
        ('extern "C" float expf(float);', math.e),
        ("static float expf(float x) { return x + 1; }", 2),
        ('extern "C" float expf(float x) { return x + 2; }', 3),
    ],
)
def test_a_codelet_may_declare_or_define_a_function_itself(codelet, before, expected):
    path = codelet(
        "Span<const float> x; Span<float> y;", "if (worker.index == 0) y[0] = expf(x[0]) + logf(x[0]);", before
    )
    assert run(path, [torch.ones(1)], [torch.ones(1)])[0].item() == pytest.approx(expected)


SCALE = "for (uint32_t i = worker.index; i < x.size; i += worker.count) y[i] = x[i] * w[i % w.size] * times + plus;"


def test_a_whole_field_reaches_every_part_and_a_split_one_is_doubted(codelet):
    x, w, attributes = torch.randn(40, 80), torch.randn(80), {"plus": 1, "times": 2}
    path = codelet("Span<const float> x; Whole<float> w; Span<float> y; float times; int32_t plus;", SCALE)
    assert_close(run(path, [x, w], [x], attributes=attributes, parts=40)[0], x * w * 2 + 1)
    path = codelet("Span<const float> x, w; Span<float> y; float times; int32_t plus;", SCALE)
    with pytest.warns(UserWarning, match=r"each part gets 1/40 of 'w'"):
        run(path, [x, w], [x], attributes=attributes, parts=40)


def test_attributes_with_other_names_are_taken_in_order_with_a_warning(codelet):
    x, path = torch.ones(2), codelet("Span<const float> x, w; Span<float> y; float times, plus;", SCALE)
    with pytest.warns(UserWarning, match="taken in order"):
        assert run(path, [x, x], [x], attributes={"a": 2.0, "b": 1.0})[0].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("body", "attributes", "cause"),
    [
        (SCALE, {"plus": 1, "time": 2}, "no attribute 'time'; did you mean 'times'"),
        (SCALE, {"times": 2}, "needs a value for its attribute 'plus'"),
        (SCALE, {"times": 2, "plus": 0.5}, "takes int32, not float32; its name is 'plus'"),
        (SCALE, {"times": "two"}, "must be a float or an int32"),
        ("y[0] = nothing;", {}, "do not compile"),
    ],
)
def test_an_error_names_the_op_and_its_line(codelet, body, attributes, cause):
    x, path = torch.ones(2), codelet("Span<const float> x, w; Span<float> y; float times; int32_t plus;", body)
    with pytest.raises(poptorch.InputError, match=cause) as caught:
        run(path, [x, x], [x], attributes=attributes)
    assert "test_codelets.py:" in str(caught.value) and "custom_op 'Mine'" in str(caught.value)


@pytest.mark.parametrize(
    ("operand", "total", "dtypes"),
    [
        ("float", "float", (torch.float, torch.float)),
        ("_Float16", "float", (torch.half, torch.float)),
        ("_Float16", "_Float16", (torch.half, torch.half)),
    ],
)
def test_the_matrix_unit_multiplies(codelet, operand, total, dtypes):
    body = """const auto rows = unit::as_rows(a, 20).part(worker); const auto sums = unit::as_rows(c, 9).part(worker);
              unit::multiply(sums, rows, unit::as_rows(b, 9)); unit::multiply(sums, rows, unit::as_rows(b, 9), true);"""
    path = codelet(f"Span<const {operand}> a; Whole<{operand}> b; Span<{total}> c;", body)
    a, b = (torch.randint(-4, 5, shape).to(dtypes[0]) for shape in ((15, 20), (20, 9)))
    assert run(path, [a, b], [torch.empty(15, 9, dtype=dtypes[1])], parts=3)[0].equal((2 * a @ b).to(dtypes[1]))


def test_the_vector_unit_converts_broadcasts_and_reduces(codelet):
    body = """if (worker.index != 0) return;
              const auto m = unit::as_rows(x, 3);
              unit::reduce_columns<unit::fmax>(top, m);
              const int sum = unit::reduce<unit::iadd>(n);
              unit::map<unit::fmadd>(unit::as_rows(y, 4), m.transposed(), unit::as_column(top), sum);"""
    path = codelet("Span<const _Float16> x; Span<const int8_t> n; Span<float> y, top;", body)
    x, n = torch.randn(4, 3).half(), torch.tensor([100, 100, -1], dtype=torch.int8)
    y, top = run(path, [x, n], [torch.empty(3, 4), torch.empty(3)])
    assert_close((y, top), (x.float().T * top[:, None] + 199, x.float().amax(0)))
    with pytest.raises(poptorch.ApplicationError, match=r"in Mine\S* \(.*mine.cpp:7\): the shapes or strides"):
        run(path, [x, n], [torch.empty(3, 4), torch.empty(2)])


def rms_norm(x, weight, with_gradient=True):
    def call(name, inputs, outputs, **more):
        return poptorch.custom_op(inputs, name, RMS_NORM, 1, outputs, {"epsilon": 1e-6}, parts=16, **more)

    def gradient(inputs, _, seeds):
        of_x, terms = call("RmsNormGradient", inputs + seeds, [x, x])
        return of_x, terms.sum(0)

    return call("RmsNorm", [x, weight], [x], gradient=gradient if with_gradient else None)[0]


@pytest.mark.parametrize("shape", [(384, 256), (96, 1024)])
def test_the_manuals_rms_norm_is_within_twice_the_built_ins_cycles(shape):
    x, weight, cycles = torch.randn(shape), nn.Parameter(torch.randn(shape[1])), []
    for function in (rms_norm, lambda x, weight: nn.functional.rms_norm(x, shape[1:], weight, 1e-6)):
        executor = poptorch.inferenceModel(Model(lambda m, x, function=function: function(x, m.w), w=weight))
        assert_close(executor(x), nn.functional.rms_norm(x, shape[1:], weight.detach(), 1e-6))
        cycles.append(executor.cycleCount() - executor.getPerfCounters()["host"])
    assert cycles[0] <= 2 * cycles[1]


def test_a_custom_op_trains_with_its_gradient():
    def make(norm):
        torch.manual_seed(1)
        return Model(
            lambda m, x: nn.functional.mse_loss(norm(m.layer(x), m.w), x),
            layer=nn.Linear(24, 24),
            w=nn.Parameter(torch.randn(24)),
        )

    x, model, twin = torch.randn(32, 24), make(rms_norm), make(lambda x, w: nn.functional.rms_norm(x, [24], w, 1e-6))
    poptorch.trainingModel(model, optimizer=poptorch.optim.SGD(model.parameters(), 1, loss_scaling=8))(x)
    twin(x).backward()
    torch.optim.SGD(twin.parameters(), 1).step()
    assert_close(model.state_dict(), twin.state_dict())
    with pytest.raises(
        poptorch.InputError, match="custom_op 'RmsNorm' in the backward pass, through a gradient, which it lacks"
    ):
        poptorch.trainingModel(make(lambda x, w: rms_norm(x, w, with_gradient=False)))(x)
