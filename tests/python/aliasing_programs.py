"""Seeded random programs of views, writes in place, `detach`, `.data` and `no_grad`, run on the host and the device.

python tests/python/aliasing_programs.py FIRST_SEED COUNT
"""

import collections
import os
import random
import sys
import warnings

import torch
from torch import nn
from torch.testing import assert_close

import ipusim.torch as poptorch

CALLS = 2
VIEWS = [
    *("{a}.view(-1)", "{a}.reshape(-1)", "{a}.reshape(2, -1)", "{a}.view(-1, 3)", "{a}.flatten()", "{a}.contiguous()"),
    *("{a}.transpose(0, -1)", "{a}[{i}]", "{a}[..., {i}]", "{a}[{i}:]", "{a}[..., :{j}]", "{a}[..., ::2]"),
    *("{a}[{i}::3]", "{a}[None]", "{a}.squeeze()", "{a}.expand(2, *{a}.shape)", "{a}.diagonal({i})"),
    *("{a}.unfold(-1, 2, {j})", "{a}.chunk(2, -1)[{i}]", "{a}.unbind()[{i}]", "{a}.as_strided([2, 2], [{j}, 1])"),
    *("{a}.detach()", "{a}.detach()", "{a}.data", "{a}.data", "{a}", "{a}.float()"),
]
FRESH = [
    *("{a} * 0.5", "{a}.sin()", "{a}.tanh()", "{a}.clone()", "{a} * {b}", "{a} + {b}", "{a}.flip(0)"),
    *("{a} - {b}.mean()", "{a}.sum(0)", "torch.stack([{a}, {b}])", "torch.zeros_like({a})", "{a}[[0, {i}]]"),
]
#: `c` never shares memory with `a`, as PyTorch leaves open what that gives.
WRITES = [
    *("{a}.add_({c})", "{a}.mul_({c})", "{a}.copy_({c})", "{a} -= {c}.mean()", "{a}.mul_(0.5)", "{a}.relu_()"),
    *("{a}.clamp_(-0.5, 0.5)", "{a}.tanh_()", "{a}.zero_()", "{a}.fill_(0.25)", "{a}[{i}] = {c}.mean()"),
    *("{a}[..., {i}:] += 0.5", "{a}[{a} > 0.3] = 0.125", "{a}[[{i}]] = {c}.mean()", "{a}.masked_fill_({c} > 0.1, 2)"),
    *("{a}.data.mul_(1.5)", "{a}.data.add_({c})", "{a}.detach().neg_()", "torch.mul({c}, 2, out={a})"),
]
OTHERS = [
    *("{a}.data = {b}.data", "{a}.data = {a} * 0.5", "{a}.data = {b} + 1", "{a}.detach_()", "{a}.t_()"),
    *("{a}.unsqueeze_(0)", "{a}.requires_grad_()", "{a}.argmax()", "m.kept = {a}.detach() * 0.5", "m.kept = {a}.data"),
]
START = ["v0 = x", "v1 = y", "v2 = m.w", "v3 = m.u", "v4 = m.whole", "v5 = m.row", "v6 = m.kept", "v7 = m.w * x"]


class Program(nn.Module):
    def __init__(self, seed, lines):
        super().__init__()
        draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
        w, u, whole, row, kept, x, y = (torch.randn(2, 6, generator=generator) for _ in range(7))
        self.w, self.u = nn.Parameter(w), nn.Parameter(w.data if draw.random() < 0.15 else u)
        self.register_buffer("whole", whole)
        self.register_buffer("row", draw.choice([row[0].clone(), row[0].clone(), whole[1], whole[:, ::2]]))
        self.register_buffer("kept", kept)
        x = x.t().contiguous().t().data if draw.random() < 0.2 else x
        self.arguments = (x, draw.choice([y, y, y, x, x[1]]))
        self.code = compile("\n".join(lines), f"program {seed}", "exec")

    def values(self, x, y):
        names = {"torch": torch, "m": self, "x": x, "y": y}
        exec(self.code, names)
        return {name: value for name, value in names.items() if name.startswith("v")}

    def forward(self, x, y):
        values = [value.flatten() for value in self.values(x, y).values()]
        given, made = torch.cat(values[:7]), torch.cat(values[7:])
        # Unequal weights, so that no gradient cancels.
        return [given, made], poptorch.identity_loss(made.tanh() * torch.arange(len(made)).cos(), "sum")


def overlaps_itself(tensor):
    places = torch.arange(tensor.untyped_storage().nbytes()).as_strided(tensor.shape, tensor.stride())
    return len(places.unique()) < tensor.numel()


def next_line(draw, values):
    names = list(values)
    a, b = (draw.choice(names[-4:] if draw.random() < 0.6 else names) for _ in range(2))
    shared = values[a].untyped_storage().data_ptr() == values[b].untyped_storage().data_ptr()
    forms = draw.choices([VIEWS, FRESH, WRITES, OTHERS], [8, 4, 8, 2])[0]
    if forms is WRITES and overlaps_itself(values[a]):
        forms = FRESH
    if forms is OTHERS and values[a].shape != values[b].shape and draw.random() < 0.8:
        b = a
    fields = {"a": a, "b": b, "c": f"{b}.clone()" if shared else b, "i": draw.randrange(2), "j": draw.randint(1, 3)}
    line = ("" if forms in (WRITES, OTHERS) else f"v{len(names)} = ") + draw.choice(forms).format(**fields)
    return f"with torch.no_grad(): {line}" if draw.random() < 0.2 else line


def views_of(arguments):
    """A device changes its caller's values, and not their shapes."""
    x, y = arguments
    first = x.data
    return first, first if y is x else first[1] if y._base is x else y.data


def on_host(seed, lines, training):
    """What each call gives and leaves."""
    model, calls = Program(seed, lines), []
    optimizer = torch.optim.SGD(model.parameters(), 0.25)
    for _ in range(CALLS):
        with torch.set_grad_enabled(training):
            results = model(*views_of(model.arguments))
        if training:
            optimizer.zero_grad()
            results[1].backward()
            optimizer.step()
        calls.append(snapshot(model, results))
    return calls


def on_device(seed, lines, training):
    model = Program(seed, lines)
    optimizer = torch.optim.SGD(model.parameters(), 0.25)
    executor = poptorch.trainingModel(model, optimizer=optimizer) if training else poptorch.inferenceModel(model)
    return [snapshot(model, executor(*model.arguments)) for _ in range(CALLS)]


def snapshot(model, results):
    parts = {
        "outputs": results[0],
        "loss": [results[1]],
        "inputs": model.arguments,
        "state": model.state_dict().values(),
    }
    return {name: [tensor.detach().clone() for tensor in tensors] for name, tensors in parts.items()}


def generate(seed, training):
    """A line stays only if PyTorch accepts the program with it."""
    draw, lines = random.Random(seed), list(START)
    shapes = [tensor.shape for tensor in Program(seed, lines).state_dict().values()]
    for _ in range(draw.randint(8, 30)):
        model = Program(seed, lines)
        with torch.set_grad_enabled(training):
            longer = [*lines, next_line(draw, model.values(*model.arguments))]
        try:
            left = on_host(seed, longer, training)[-1]["state"]
        except (RuntimeError, IndexError):
            continue
        # Another shape for a parameter or a buffer is always refused, and too many programs would test only that.
        if [tensor.shape for tensor in left] == shapes or draw.random() < 0.05:
            lines = longer
    return lines


def check(seed):
    """Gives "right", or the refusal. Three programs in four are trained, so their weights show their gradients."""
    training = seed % 4 != 0
    lines = generate(seed, training)
    expected = on_host(seed, lines, training)
    try:
        assert_close(on_device(seed, lines, training), expected, rtol=1e-3, atol=1e-4, equal_nan=True)
    except poptorch.InputError as error:
        return f"refused: {str(error).split(': ', 1)[-1]}"
    except Exception as error:
        error.add_note(f"seed {seed}:\n" + "\n".join(lines))
        raise
    return "right"


if __name__ == "__main__":
    os.environ.setdefault("IPUSIM_CONFIG", "small")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    first, count = map(int, sys.argv[1:])
    outcomes = collections.Counter()
    for one in range(first, first + count):
        try:
            outcomes[check(one)] += 1
        except Exception as failure:
            outcomes["WRONG"] += 1
            print(repr(failure)[:500], *getattr(failure, "__notes__", [f"seed {one}"]), sep="\n", flush=True)
    print(*(f"{number:5} {outcome}" for outcome, number in outcomes.most_common()), sep="\n")
    sys.exit("WRONG" in outcomes)
