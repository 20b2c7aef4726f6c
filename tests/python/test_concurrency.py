"""Sessions, queues and compiling under threads and fork, and errors that nothing foresaw."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ipusim
from ipusim import feeds
from ipusim.errors import during


def on_two_threads(work):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, range(2)))


def counting():
    """A program whose cycles depend on its input."""
    return feeds.compile(lambda n, x: feeds.repeat(n, lambda total: total + 1, [x]), [np.int32(0), np.float32(0)])


def test_threads_that_share_a_program_get_their_own_results_and_counters():
    program, alone = counting(), []
    for thread in range(2):
        program(np.int32(1 + thread), np.float32(0))
        alone.append(program.session.counters)
    assert alone[0]["total"] < alone[1]["total"]

    def work(thread):
        for call in range(500):
            assert program(np.int32(1 + thread), np.float32(1000 * thread + call)) == (1001 * thread + call + 1,)
            assert program.session.counters == alone[thread]

    on_two_threads(work)


def test_threads_compile_at_once_and_their_devices_outlive_them():
    together = threading.Barrier(2)

    def work(thread):
        def function(x):
            together.wait(60)
            return x * (2 + thread)

        return feeds.compile(function, [np.float32(0)])

    assert [program(np.float32(5)) for program in on_two_threads(work)] == [(10,), (15,)]


def test_programs_come_and_go_on_a_device_while_another_threads_run_calls_python():
    infeed = feeds.InfeedQueue((np.float32(1) for _ in range(10**6)), "ones", prefetch_depth=0)
    reader = feeds.compile(lambda total: feeds.repeat(50, lambda a, b: a + b, [total], infeed), [np.float32(0)])

    def work(thread):
        for _ in range(20):
            if thread == 0:
                assert reader(np.float32(0)) == (50,)
            else:
                assert feeds.compile(lambda x: x + 1, [np.float32(0)], device=reader)(np.float32(1)) == (2,)

    on_two_threads(work)


FORKING = """
import gc, os, sys, threading
import numpy as np
import ipusim
from ipusim import feeds

def step(x):
    outfeed.enqueue(x)
    return x + 1

def in_a_child(action):
    if (child := os.fork()) == 0:
        action()
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert program(np.float32(1)) == (2,)

def collect():
    global program
    del program
    gc.collect()
    os._exit(0)

def use():
    assert program.session.engine.inherited
    other = lambda: feeds.compile(lambda x: x + 1, [np.float32(0)], device=program)
    for attempt in (lambda: program(np.float32(1)), outfeed.dequeue, program.session.engine.load, other):
        try:
            attempt()
            os._exit(1)
        except ipusim.InputError as error:
            assert f"belongs to process {os.getppid()}" in str(error)

def start_afresh():
    assert feeds.compile(lambda x: x @ x, [np.ones((64, 64), np.float32)])(np.ones((64, 64), np.float32))[0][0, 0] == 64

def keep_busy():
    while not done:
        assert program(np.float32(2)) == (3,)
        feeds.compile(lambda x: x + 1, [np.float32(0)], device=program)

outfeed = feeds.OutfeedQueue("out")
program = feeds.compile(step, [np.float32(0)])
program(np.float32(0))
actions = [lambda: None, lambda: os._exit(0), collect, lambda: program.close(), use, start_afresh]
for action in actions:
    in_a_child(action)
done = False
busy = threading.Thread(target=keep_busy)
busy.start()
for action in actions:
    in_a_child(action)
assert busy.is_alive() and not program.session.engine.inherited
done = True
"""


def test_forked_children_leave_the_parents_device_alone_even_in_the_middle_of_a_run():
    subprocess.run([sys.executable, "-c", FORKING], check=True, timeout=300)


def test_ctrl_c_leaves_the_profile_so_far(tmp_path):
    def elements():
        for count in range(10**9):
            if count == 20:
                os.kill(os.getpid(), signal.SIGINT)
            yield np.float32(1)

    infeed = feeds.InfeedQueue(elements(), "ones")
    program = feeds.compile(lambda: feeds.repeat(10**9, lambda a, b: a + b, [np.float32(0)], infeed))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            program.session.run(profile=tmp_path)
    finally:
        signal.signal(signal.SIGINT, before)
    assert json.loads(Path(tmp_path, "profile.json").read_text())["cycles"]["compute"] > 0


@pytest.mark.provokes_internal_error
def test_a_stray_exception_names_its_step_and_keeps_its_cause():
    failing = pytest.raises(ipusim.InternalError, match="while lowering 'a': KeyError")
    with failing as caught, during("compiling"), during("lowering 'a'"):
        {}["missing"]
    assert isinstance(caught.value.__cause__, KeyError)
    with pytest.raises(ipusim.InputError), during("compiling"):
        raise ipusim.InputError("bad")


@pytest.mark.provokes_internal_error
def test_a_stray_exception_of_the_native_module_is_an_internal_error():
    session = feeds.compile(lambda x: x + 1, [np.float32(0)]).session
    # The session always gives the engine a leading axis of items, so nothing checks for one.
    with pytest.raises(ipusim.InternalError, match=r"internal error while calling ipusim from 'test_a_stray"):
        session.engine.run({session.ir.streams[0].name: np.zeros((), np.float32)}, [0], print)
