"""What tools/setup and tools/demo show, with stand-ins for apt, sudo, pip and CMake."""

import contextlib
import fcntl
import os
import pty
import re
import select
import shutil
import signal
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / "tools"
NINJA = 'for n in $(seq 300); do echo "[$n/300] Building CXX object sim/a_long_name_of_a_source_file_$n.cpp.o"; done'
STAND_INS = {
    "dpkg-query": '[[ ${!#} == verilator ]] || echo "installed"',
    "id": "echo 1000",
    "sudo": 'exec "$@"',
    "apt-get": "seq -f 'Unpacking package %g' 300",
    "cmake": f"[[ $1 != --build ]] || {NINJA}",
    "../.venv/bin/pip": "seq -f 'Collecting package %g' 300",
    "../.venv/bin/python": "true",
    "../build/bin/digits": "echo accuracy 98%",
}


class Checkout:
    """The scripts, in a folder where every program that they start is a stand-in."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(TOOLS / "scripts", folder / "tools/scripts")
        for name in ("setup", "demo", "test"):
            shutil.copy(TOOLS / name, folder / "tools")
        (folder / "logs").mkdir()
        (folder / "python").mkdir()
        shutil.copy(TOOLS.parent / "python/requirements-torch.txt", folder / "python")
        for name, script in STAND_INS.items():
            self.stand_in(name, script)
        self.environment = {"PATH": f"{folder}/bin:/usr/bin:/bin", "TMPDIR": str(folder / "logs"), "TERM": "xterm"}

    def stand_in(self, name, script):
        path = (self.folder / "bin" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/usr/bin/env bash\n{script}\n")
        path.chmod(0o755)

    def run(self, name, *arguments):
        command = [self.folder / "tools" / name, *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=120)

    def logs(self):
        return list((self.folder / "logs").iterdir())


class Terminal:
    """Runs tools/demo on a terminal of 60 columns."""

    def __init__(self, checkout):
        self.text = ""
        self.keyboard, device = pty.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
        # A test runner in the background ignores SIGINT, which its children would inherit.
        command = ["setsid", "--ctty", "env", "--default-signal=INT", checkout.folder / "tools/demo"]
        self.process = subprocess.Popen(command, env=checkout.environment, stdin=device, stdout=device, stderr=device)
        os.close(device)

    def read_until(self, wanted=None):
        """Without a text to wait for, it reads until the last process has ended."""
        with contextlib.suppress(OSError):
            while wanted is None or wanted not in self.text:
                assert select.select([self.keyboard], [], [], 60)[0], self.text
                self.text += os.read(self.keyboard, 1 << 16).decode()
        assert (wanted or "") in self.text

    def screen(self):
        """The lines that remain to be seen."""
        return [line.split("\r")[-1].replace("\x1b[K", "") for line in self.text.split("\r\n")]


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_a_log_gets_a_few_lines_and_standard_output_only_the_result(checkout):
    demo = checkout.run("demo")
    assert (demo.returncode, demo.stdout) == (0, "accuracy 98%\n")
    assert demo.stderr.startswith("Installing: verilator\n")
    assert "Building...\n" in demo.stderr
    progress, advice = demo.stderr.split("To try next:")
    assert len(progress.splitlines()) < 10
    assert "ipusim report" in advice
    assert checkout.logs() == []


def test_a_terminal_gets_one_line_that_updates_and_fits(checkout):
    terminal = Terminal(checkout)
    terminal.read_until()
    assert terminal.process.wait() == 0
    lines = [line for line in terminal.screen() if " took " not in line]
    assert lines[:4] == ["Installing: verilator", "accuracy 98%", "", "To try next:"]
    assert lines[4:] == checkout.run("demo").stderr.split("To try next:\n")[1].split("\n")
    drawn = re.findall(r"\r(Building \(.*?)\x1b\[K", terminal.text)
    assert "[150/300]" in "".join(drawn)
    assert max(map(len, drawn)) == 59


def test_sudos_prompt_follows_the_packages_and_stays_visible(checkout):
    ask = '[[ -e $0.asked ]] || { printf "password: " >/dev/tty; read -r _ </dev/tty; touch "$0.asked"; }'
    checkout.stand_in("sudo", f'{ask}; exec "$@"')
    terminal = Terminal(checkout)
    terminal.read_until("password: ")
    # The progress line is otherwise drawn every second.
    time.sleep(1.5)
    os.write(terminal.keyboard, b"secret\n")
    terminal.read_until()
    assert terminal.screen()[:2] == ["Installing: verilator", "password: secret"]
    assert terminal.process.wait() == 0


COMPILER_ERROR = f"""\
[[ $1 == --build ]] || exit 0
echo '[1/300] Building CXX object error.cpp.o'
echo 'FAILED: tile.cpp.o'
echo 'g++ -Werror -c tile.cpp'
seq -f 'In file included from header_%g.hpp' 40
echo "tile.cpp:7:3: error: 'cycels' was not declared"
seq -f 'note: candidate %g' 200
{NINJA}
echo 'ninja: build stopped: subcommand failed.'
exit 1"""
APT_ERROR = """\
seq -f 'Reading %g' 300
[[ $1 == install ]] || exit 0
echo ' verilator : Depends: perl but it is not installable'
echo 'E: Unable to correct problems, you have held broken packages.' >&2
exit 100"""


@pytest.mark.parametrize(
    ("name", "script", "status", "causes"),
    [
        ("cmake", COMPILER_ERROR, 1, ["FAILED: tile.cpp.o", "tile.cpp:7:3: error: 'cycels' was not declared"]),
        ("cmake", "seq 99; printf 'CMake Error at a.txt:3:\\n  no fmt\\n'; seq 99; exit 1", 1, ["a.txt:3:\n  no fmt"]),
        ("apt-get", APT_ERROR, 100, ["Depends: perl", "E: Unable to correct"]),
        ("sudo", "echo 'sudo: 3 incorrect password attempts' >&2; exit 1", 1, ["3 incorrect password attempts"]),
        ("../.venv/bin/pip", "seq 300; printf 'ERROR: No matching distribution'; exit 1", 1, ["No matching"]),
    ],
    ids=["compiler", "cmake", "apt", "sudo", "pip"],
)
def test_a_failure_shows_its_cause_and_where_the_log_is(checkout, name, script, status, causes):
    checkout.stand_in(name, script)
    setup = checkout.run("setup")
    assert (setup.returncode, setup.stdout) == (status, "")
    [log] = checkout.logs()
    assert setup.stderr.endswith(f"The whole log is {log}\n")
    assert len(setup.stderr.splitlines()) < 45
    for cause in causes:
        assert cause in setup.stderr
        assert cause in log.read_text()


def test_a_build_with_warnings_keeps_its_log(checkout):
    checkout.stand_in("cmake", "[[ $1 != --build ]] || echo 'tile.cpp:7:3: warning: unused variable'")
    demo = checkout.run("demo")
    [log] = checkout.logs()
    assert demo.returncode == 0
    assert f"gave warnings. The whole log is {log}\n" in demo.stderr


PIP = """\
case "$*" in
  *--dry-run*+cpu) {offers_cpu_build} ;;
  install*torch==*) echo "${{!#}}" >torch ;;
  list*) echo numpy==2; cat torch ;;
  show*) [[ -e $(dirname "$0")/../../torch ]] ;;
esac"""


@pytest.mark.parametrize(
    ("offers_cpu_build", "options", "installed"),
    [("true", [], r"torch==[\d.]+\+cpu\n"), ("false", ["--torch"], r"torch==[\d.]+\n"), ("false", [], None)],
    ids=["cpu", "cuda_when_asked", "none"],
)
def test_the_build_for_cuda_is_only_installed_when_asked_for(checkout, offers_cpu_build, options, installed):
    checkout.stand_in("../.venv/bin/pip", PIP.format(offers_cpu_build=offers_cpu_build))
    checkout.stand_in("ctest", 'echo "$@"')
    test = checkout.run("test", "-L", "short", *options)
    assert test.returncode == 0
    assert test.stdout.splitlines()[0].endswith(" -L short")
    if installed:
        assert re.fullmatch(installed, (checkout.folder / "torch").read_text())
        assert "PyTorch" not in test.stdout + checkout.run("setup").stderr
    else:
        assert not (checkout.folder / "torch").exists()
        assert "3 GB" in test.stderr and "tools/setup --torch" in test.stderr
        assert "the tests that need it were skipped" in test.stdout


def test_configuring_names_all_that_is_missing_and_its_packages(checkout):
    checkout.stand_in("dpkg-query", '[[ ${!#} == @(libfmt-dev|libtbb-dev) ]] || echo "installed"')
    (checkout.folder / "bin/cmake").unlink()
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "TBB")]
    command = ["cmake", "-G", "Ninja", "-S", TOOLS.parent, "-B", checkout.folder / "new", *hidden]
    cmake = subprocess.run(command, env=checkout.environment, capture_output=True, text=True, timeout=120)
    assert cmake.returncode != 0
    assert "not found here: fmt, TBB." in " ".join(cmake.stderr.split())
    assert " sudo apt install libfmt-dev libtbb-dev\n" in cmake.stderr


def test_ctrl_c_lets_the_step_clean_up_and_starts_no_other(checkout):
    # Like Ninja, it catches the signal, writes a last line and exits with a status.
    stop = "trap 'sleep 0.2; echo stopping; touch cleaned; exit 2' INT"
    checkout.stand_in(
        "cmake", f"[[ $1 == --build ]] || exit 0; {stop}; echo '[1/2] Linking'; while :; do sleep 0.1; done"
    )
    terminal = Terminal(checkout)
    terminal.read_until("[1/2] Linking")
    os.write(terminal.keyboard, b"\x03")
    terminal.read_until()
    assert terminal.process.wait() == -signal.SIGINT
    assert terminal.screen()[-2:] == ["Building was interrupted.", ""]
    assert (checkout.folder / "cleaned").exists()
    assert checkout.logs() == []
