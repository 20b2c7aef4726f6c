"""The bridge, with a stand-in for the other simulator that knows only the manual's protocol."""

import socket
import subprocess
import threading

import pytest
from tile_programs import EXIT, assemble

from ipusim import _core

INPUTS = {"aclk": 1, "aresetn": 1, "awvalid": 1, "awaddr": 8, "wvalid": 1, "wdata": 32, "bready": 1}
INPUTS |= {"arvalid": 1, "araddr": 8, "arlen": 8, "arid": 2, "rready": 1}
OUTPUTS = {"awready": 1, "wready": 1, "bvalid": 1, "arready": 1, "rvalid": 1, "rdata": 32, "rid": 2, "rlast": 1}
NAMES = [*INPUTS, *OUTPUTS]
GREETING = "bridge 1 stand_in 1\n" + "".join(
    f"{'input' if name in INPUTS else 'output'} {name} {width}\n" for name, width in (INPUTS | OUTPUTS).items()
)
GREETING += "ready\n"


def answering(**pins):
    """A peripheral that answers each read with 42, but for these pins."""

    def serve(connection):
        connection.sendall(GREETING.encode())
        values, is_valid = dict.fromkeys(INPUTS, 0), 0
        for line in connection.makefile():
            changes = {NAMES[int(word.split("=")[0])]: int(word.split("=")[1], 16) for word in line.split()[1:]}
            values |= changes
            if changes.get("aclk"):
                assert len(changes) == 1
                is_valid = values["arvalid"]
            outputs = {"arready": 1, "rvalid": is_valid, "rdata": "2a", "rlast": 1} | pins
            words = [f"{NAMES.index(name)}={value}" for name, value in outputs.items()]
            connection.sendall(f"done {' '.join(words)}\n".encode())

    return serve


def saying(text, then_closes=False):
    def serve(connection):
        connection.sendall(text.encode())
        while connection.recv(4096) and not then_closes:
            pass

    return serve


def run(folder, simulator, *settings):
    program = assemble(folder, "li a0, 0x80000000\nlw a0, (a0)\naddi a0, a0, -42\n" + EXIT)
    settings = ["rtl.peripheral.bridge=socket", *settings]
    command = [_core.program_folder() / "ipusim", "exec", program, *(f"--set={setting}" for setting in settings)]

    def serve(listener):
        with listener, listener.accept()[0] as connection:
            simulator(connection)

    if simulator:
        listener = socket.create_server(str(folder / "socket"), family=socket.AF_UNIX)
        threading.Thread(target=serve, args=[listener], daemon=True).start()
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    print(finished.stderr)
    return finished


def test_a_design_answers_and_unknown_bits_are_named(tmp_path_factory):
    clean = run(tmp_path_factory.mktemp("a"), answering())
    assert (clean.returncode, "warning" in clean.stderr) == (0, False)
    unknown = run(tmp_path_factory.mktemp("b"), answering(rdata="2a?"))
    assert (unknown.returncode, "rdata of stand_in has X or Z bits" in unknown.stderr) == (0, True)


@pytest.mark.parametrize(
    ("simulator", "complaint"),
    [
        (None, "cannot be reached"),
        (saying(""), "has not answered in 1 s"),
        (saying(GREETING), "has not answered in 1 s"),
        (saying(GREETING, then_closes=True), "has closed the connection"),
        (saying("HTTP/1.1 400\n"), "no bridge's greeting"),
        (saying("bridge 2 top 1\n"), "version 2"),
        (saying("bridge 1 top 1\ninput clk 70000\n"), "70000"),
        (saying(GREETING + "stop the fifo overflowed\n"), "the fifo overflowed"),
        (saying(GREETING + "done 0=1\n"), "0=1"),
        (saying(GREETING + "done 99=1\n"), "99=1"),
        (saying(GREETING + "done 12=3\n"), "12=3"),
    ],
)
def test_a_simulator_that_fails_gives_a_device_error(simulator, complaint, tmp_path_factory):
    seconds = 1 if complaint == "has not answered in 1 s" else 200
    finished = run(tmp_path_factory.mktemp("f"), simulator, f"rtl.bridge_timeout={seconds}")
    assert finished.returncode == 3
    assert complaint in finished.stderr
    assert "rtl.peripheral on tile 0:0" in finished.stderr


@pytest.mark.parametrize(("pins", "rule"), [({"rlast": 0}, "last_ends_burst"), ({"bvalid": 1}, "answer_has_request")])
def test_a_rule_is_named_and_can_be_waived(pins, rule, tmp_path_factory):
    broken = run(tmp_path_factory.mktemp("a"), answering(**pins))
    assert (broken.returncode, f"the AXI rule {rule}" in broken.stderr) == (3, True)
    assert run(tmp_path_factory.mktemp("b"), answering(**pins), f"rtl.peripheral.waive={rule}").returncode == 0
