"""Each graph operation from Python, against NumPy."""

import math
import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ipusim
import ipusim.ir as pir
from ipusim.ir import ops

X = np.linspace(-1, 2, 24, dtype=np.float32).reshape(2, 3, 4)


def run(function, x=X, replicas=1, **options):
    ir = pir.Ir(replication=replicas)
    with ir.main_graph:
        stream = pir.h2d_stream(x.shape[replicas > 1 :], x.dtype)
        result = function(ops.host_load(stream))
        out = pir.d2h_stream(result.shape, result.dtype)
        ops.host_store(out, result)
    with pir.Session(ir, **options) as session:
        return session.run({stream: x})[out]


def changed(change):
    def function(t):
        change(t)
        return t

    return function


def updated(key, value):
    result = X.copy()
    result[key] = value
    return result


def remote(t):
    rows = pir.RemoteBufferHandle(repeats=4)
    ops.remote_store(t, 3, rows)
    ops.remote_store(t * 2)
    target = ops.init(t.shape, t.dtype)
    ops.remote_load_(target)
    return ops.remote_load(t, pir.constant(3), rows) + target


def on_two_chips(t):
    with pir.ipu(1):
        return ops.ipu_copy(t * 2, 1) + 1


def in_blocks(t):
    with pir.in_sequence(), pir.merge_exchange(), pir.in_sequence(False), pir.io_tiles():
        t = ops.io_tile_copy(t)
    return ops.io_tile_copy(t)


def subgraphs(t):
    def step(value, count: pir.TensorByRef):
        count += 1
        return value * 2

    ir, count = pir.gcg().ir, ops.init((), pir.float32)
    body = ir.create_graph(step, t, count)
    (t,) = ops.call(body, t, count)
    (t,) = ops.repeat(body, pir.constant(2), t, count)
    (t,) = ops.while_loop(ir.create_graph(lambda t, _: ops.less(ops.sum(t), 300), t, count), body, t, count)
    negated, same = ir.create_graph(lambda t: -t, t.spec), ir.create_graph(lambda t: t, t)
    return ops.conditional(ops.equal(count, 5), negated, same, [t], [t])[0]


def gelu(x):
    return x * 0.5 * (1 + np.vectorize(math.erf)(x / 2**0.5))


CASES = {
    "arithmetic": (
        lambda t: ops.div(ops.sub(ops.add(t, 1), ops.mul(t, t)), 2) - 1 / (3 - t),
        (X + 1 - X * X) / 2 - 1 / (3 - X),
    ),
    "in place": (changed(lambda t: ops.div_(ops.mul_(ops.sub_(ops.add_(t, 3), 1), X[0]), 2)), (X + 2) * X[0] / 2),
    "matmul": (lambda t: ops.matmul(t, ops.transpose(t, (0, 2, 1))), X @ X.swapaxes(1, 2)),
    "equal": (lambda t: ops.logical_not(ops.equal(ops.cast(t, pir.int32), 1)), X.astype(int) != 1),
    "gelu": (ops.gelu, gelu(X)),
    "softmax": (lambda t: ops.softmax(t, 1), np.exp(X) / np.exp(X).sum(1, keepdims=True)),
    "reshape": (lambda t: ops.reshape(ops.transpose(t), (4, -1)), X.T.reshape(4, -1)),
    "slice": (lambda t: ops.slice(t, [None, 3], [2, 0], [1, -2], [1, 2]), X[:, :2, 3:0:-2]),
    "index": (lambda t: t[-1, 1:], X[-1, 1:]),
    "slice_": (changed(lambda t: ops.add_(ops.slice_(t, 1, axis=1), 5)), updated(np.s_[:, 1:], X[:, 1:] + 5)),
    "split": (
        lambda t: ops.concat([*ops.split(t, [1, 3], 2)[::-1], ops.split(t, 2, 2)[1]], 2),
        X[..., [1, 2, 3, 0, 2, 3]],
    ),
    "dynamic_slice": (lambda t: ops.dynamic_slice(t, pir.constant([1]), [2], [2], True), X[..., 1:3]),
    "dynamic_update": (lambda t: ops.dynamic_update(t, pir.constant([1]), t[:1], [0], [1]), updated(1, X[0])),
    "gather": (lambda t: ops.gather(t, pir.constant([[2, 0]]), 1, 0.2), X.take([[2, 0]], 1)),
    "tied_gather": (lambda t: ops.tied_gather(t[0], pir.constant([2, 2])), X[0, [2, 2]]),
    "gradient": (lambda t: ops.gradients(ops.sum(t * t * ops.detach(t) * ops.detach_(t)), [t])[0], 2 * X**3),
    "increment_mod_": (changed(lambda t: ops.increment_mod_(t, 2, 3)), (X + 2) % 3),
    "copy_var_update_": (lambda t: ops.copy_var_update_(pir.variable(X * 0), t), X),
    "accumulate_mean_": (lambda t: ops.accumulate_mean_(pir.variable(X * 2), t, 3), X * 7 / 4),
    "remote": (remote, X * 3),
    "ipu_copy": (on_two_chips, X * 2 + 1),
    "blocks": (in_blocks, X),
    "subgraphs": (subgraphs, X * -32),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operation_agrees_with_numpy(name):
    function, expected = CASES[name]
    assert_allclose(run(function, io_tiles=2 if name == "blocks" else 0), expected, rtol=1e-5, atol=1e-6)


def test_collectives():
    x, pairs = np.arange(16, dtype=np.int32).reshape(4, 4), pir.CommGroup(pir.CommGroupType.Consecutive, 2)
    for function, expected in [
        (ops.replicated_all_reduce, [x.sum(0)] * 4),
        (lambda t: ops.replicated_all_reduce(t, pir.CollectiveOperator.Max, pairs), x[[1, 1, 3, 3]]),
        (ops.replicated_reduce_scatter, x.sum(0)[:, None]),
        (ops.replicated_all_gather, [x.ravel()] * 4),
        (lambda t: ops.replicated_broadcast(t, 2), x[[2] * 4]),
        (ops.replicated_all_to_all, x.T),
        (lambda t: ops.replicated_permute(t, [(3, 0)]), [x[3], *[[0] * 4] * 3]),
    ]:
        assert_array_equal(run(function, x, 4), expected)


def test_variables_transfers_hooks_and_mistakes():
    ir, seen = pir.Ir(), []
    with ir.main_graph as graph:
        total, source, sink = pir.variable(0.0), pir.h2d_stream((), pir.float32, "x"), pir.d2h_stream((), pir.float32)

        def step(total: pir.TensorByRef):
            total += ops.host_load(source)
            ops.host_store(sink, total)

        hook = graph.register_op_created_hook(lambda op: seen.append((op.name, op.file)))
        ops.repeat(ir.create_graph(step, total), 3, total)
        graph.remove_op_created_hook(hook)
        with pytest.raises(ipusim.InputError, match=r"test_ir.py:\d+: add\('variable 0' float32"):
            total + pir.constant(1)
        with pytest.raises(ipusim.InputError, match="another graph"):
            ir.create_graph(lambda: total + 1)
    assert seen == [("repeat", __file__)]
    with pir.Session(ir) as session:
        session.write_variable_data(total, 10.0)
        assert_array_equal(session.run({source: [1.0, 2, 3]})[sink], [11, 13, 16])
        assert session.get_tensor_data(total) == 16
        with pytest.raises(ipusim.ApplicationError, match="'x'"):
            session.run({source: [1.0, 2]})
        with pytest.raises(ipusim.InputError, match="shape"):
            session.run({source: np.ones((3, 2))})


def test_other_threads_run_and_an_interrupt_ends_an_endless_program():
    ir = pir.Ir()
    with ir.main_graph:
        t = pir.variable(np.float32(1))
        ops.while_loop(ir.create_graph(lambda t: ops.less(0, t), t), ir.create_graph(lambda t: t + 1, t), t)
        ops.host_store(pir.d2h_stream((), pir.float32), t)
    session = pir.Session(ir)

    def interrupt():
        time.sleep(0.3)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        session.run()
    assert session.get_tensor_data(t) == 1


@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.parametrize("transfers", [1, 3])
def test_empty_items_have_their_shape_and_count(transfers, replicas):
    ir = pir.Ir(replication=replicas)
    with ir.main_graph:
        source, sink = pir.h2d_stream((2, 0), np.int64), pir.d2h_stream((0, 2), np.int64)
        for _ in range(transfers):
            ops.host_store(sink, ops.transpose(ops.host_load(source)))
        with pytest.raises(ipusim.InputError, match="but was given"):
            ops.host_store(sink, ops.host_load(source))
    leading = [count for count in (transfers, replicas) if count > 1]
    with pir.Session(ir) as session:
        result = session.run({source: np.empty((*leading, 2, 0), np.int64)})[sink]
    assert_array_equal(result, np.empty((*leading, 0, 2), np.int64), strict=True)


def test_int64_that_leaves_32_bits_is_an_error_and_int32_wraps():
    assert run(lambda t: t * t, np.int32([100000])).item() == 10**10 % 2**32
    assert run(lambda t: t * t, np.int64([46340])).item() == 46340**2
    with pytest.raises(ipusim.ApplicationError, match="overflowed 32 bits"):
        run(lambda t: t * t, np.int64([46341]))
