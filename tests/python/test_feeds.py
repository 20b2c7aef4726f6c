import itertools
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ipusim
import ipusim.ir as pir
from ipusim import feeds
from ipusim.ir import ops


def full(value, shape=(4, 4)):
    return np.full(shape, value, np.float32)


def counting(last, shape=(4, 4)):
    return itertools.cycle([full(value, shape) for value in range(last + 1)])


def counter(outfeed, steps, start, **options):
    def body(v):
        outfeed.enqueue(v)
        return v + 1

    return feeds.compile(lambda v: feeds.repeat(steps, body, [v]), [start], **options)


def summer(infeed, outfeed, steps, combine=lambda v: v, **options):
    def body(v, x):
        v = combine(v + x)
        outfeed.enqueue(v)
        return v

    return feeds.compile(lambda v: feeds.repeat(steps, body, [v], infeed), [full(0)], **options)


def test_an_outfeed_alone():
    outfeed = feeds.OutfeedQueue("out")
    assert_array_equal(counter(outfeed, 20, full(1))(full(1))[0], full(21))
    assert_array_equal(outfeed.dequeue(), [full(row) for row in range(1, 21)])
    assert outfeed.dequeue().shape == (0, 4, 4)


def test_an_infeed_and_an_outfeed():
    outfeed = feeds.OutfeedQueue("out")
    (result,) = summer(feeds.InfeedQueue(counting(9), "in"), outfeed, 20)(full(1))
    rows = outfeed.dequeue()
    assert rows.shape == (20, 4, 4)
    assert_array_equal([result, rows[5], rows[-1]], [full(91), full(16), full(91)])


def test_two_programs_on_one_device():
    a, b = feeds.OutfeedQueue("a"), feeds.OutfeedQueue("b")
    first = counter(a, 5, full(1))
    second = counter(b, 7, full(4, (5, 5)), device=first)
    assert_array_equal(first(full(1))[0], full(6))
    assert_array_equal(second(full(4, (5, 5)))[0], full(11, (5, 5)))
    assert_array_equal(a.dequeue()[:, 0, 0], range(1, 6))
    assert_array_equal(b.dequeue()[:, 0, 0], range(4, 11))


def test_two_replicas():
    infeed, outfeed = feeds.InfeedQueue(counting(2), "in", 2), feeds.OutfeedQueue("out", 2)
    assert_array_equal(summer(infeed, outfeed, 5, ops.replicated_all_reduce, replicas=2)(full(0))[0], full(48))
    assert_array_equal(outfeed.dequeue()[:, :, 0, 0].T, [[1, 4, 11, 23, 48]] * 2)


def test_a_tuple_in_and_the_last_dict_out():
    infeed = feeds.InfeedQueue(((x, (x + 10) / 2) for x in counting(2)), "in")
    outfeed = feeds.OutfeedQueue("out", mode=feeds.OutfeedMode.LAST)

    def body(v, a, b):
        v = v + a + b
        outfeed.enqueue({"v": v, "image1": a, "image2": b})
        return v

    feeds.compile(lambda v: feeds.repeat(5, body, [v], infeed), [full(0)])(full(0))
    assert {key: value[0, 0] for key, value in outfeed.dequeue().items()} == {"v": 31, "image1": 1, "image2": 5.5}


def test_training_for_a_number_of_steps_given_at_run_time():
    images = counting(9, (4, 4, 2))
    infeed = feeds.InfeedQueue(map(np.stack, zip(images, images, strict=True)), "in")
    outfeed = feeds.OutfeedQueue("out", mode=feeds.OutfeedMode.LAST)

    def body(x):
        weights = [pir.variable(full(1, (2, 2, 1, 1))), pir.variable(full(1, (2, 1, 1)))]
        loss = ops.sum(ops.conv(x.transpose((0, 3, 1, 2)), weights[0]) + weights[1])
        for weight, gradient in zip(weights, ops.gradients(loss, weights), strict=True):
            weight -= gradient * 0.1
        outfeed.enqueue(loss)

    program = feeds.compile(lambda steps: feeds.repeat(steps, body, [], infeed), [0])
    program(1)
    first = outfeed.dequeue()
    program(1000)
    assert first.shape == () and first == 128 and outfeed.dequeue() < first


def test_the_four_mistakes():
    a, b = feeds.OutfeedQueue("a"), feeds.OutfeedQueue("b")
    with pytest.raises(ipusim.Error, match="one outfeed queue per graph"):
        feeds.compile(lambda v: (a.enqueue(v), b.enqueue(v), v)[2], [full(0)])
    with pytest.raises(ipusim.Error, match=r"4.*2"):
        counter(feeds.OutfeedQueue("a", 4), 1, full(0), replicas=2)
    with pytest.raises(ipusim.Error, match=r"never communicate.*allow_independent_replicas"):
        counter(feeds.OutfeedQueue("a", 2), 1, full(0), replicas=2)
    counter(feeds.OutfeedQueue("a", 2), 1, full(0), replicas=2, allow_independent_replicas=True)(full(0))
    first = counter(a, 1, full(0))
    second = counter(feeds.OutfeedQueue("a"), 1, full(0), device=first)
    first(full(0))
    with pytest.raises(ipusim.Error, match="'a' exists"):
        second(full(0))


def test_a_data_set_restarts_ends_and_fails():
    infeed, outfeed = feeds.InfeedQueue([full(1), full(2), full(3)], "in"), feeds.OutfeedQueue("out")
    program = summer(infeed, outfeed, 2)
    program(full(0))
    with pytest.raises(ipusim.ApplicationError, match="'in'"):
        program(full(0))
    infeed.initialize()
    assert_array_equal(program(full(0))[0], full(3))
    with pytest.raises(ipusim.ApplicationError, match="ZeroDivisionError"):
        summer(feeds.InfeedQueue((full(1 / x) for x in (1, 0)), "in"), outfeed, 2)(full(0))


def test_only_numpy_is_imported():
    script = "import sys, ipusim.feeds; print({'torch', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
