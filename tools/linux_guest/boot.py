"""Boots a Linux guest that has the device as /dev/ipu0, and runs a program in it."""

import argparse
import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from parts import ROOT, GuestError, initramfs, kernel, qemu_command

#: The kernel says the first two of any module that is built outside its tree, and the last two when the host is busy.
HARMLESS = re.compile(
    "loading out-of-tree module|module verification failed|guest: loading the driver"
    "|clocksource: Long readout interval|hrtimer: interrupt took"
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/guest", description=__doc__)
    parser.add_argument("--config", help="the machine's name or file, as for ipusim serve")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of the machine")
    parser.add_argument("--device", metavar="SOCKET", help="attach this running device instead")
    parser.add_argument("--iommu", action="store_true", help="put the device behind a virtual IOMMU")
    parser.add_argument("--unshared", action="store_true", help="do DMA by messages, and not through shared memory")
    parser.add_argument("--memory", type=int, default=2048, metavar="MIB", help="the guest's memory (default: 2048)")
    parser.add_argument("--log", type=Path, metavar="FILE", help="keep the kernel's messages")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    arguments = parser.parse_args()
    if arguments.command[:1] == ["--"]:
        del arguments.command[0]
    if not arguments.command:
        parser.error("give a program to run in the guest")
    if arguments.device and (arguments.config or arguments.set):
        parser.error("a running device has its machine already, so leave out --config and --set")
    if arguments.memory < 512:
        parser.error("the guest needs at least 512 MiB")
    return arguments


@contextlib.contextmanager
def running(command: list[str | Path]) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def served(arguments: argparse.Namespace, job: Path) -> Iterator[Path]:
    if arguments.device:
        yield Path(arguments.device).absolute()
        return
    options = [f"--set={setting}" for setting in arguments.set]
    options += [f"--config={arguments.config}"] if arguments.config else []
    with running([ROOT / "build/bin/ipusim", "serve", f"--socket={job / 'device'}", *options]) as server:
        while not (job / "device").exists():
            if server.poll() is not None:
                sys.exit(server.returncode)
            time.sleep(0.01)
        yield job / "device"


def escaped(path: Path) -> str:
    """A comma would end one of QEMU's options."""
    return str(path).replace(",", ",,")


def machine_options(arguments: argparse.Namespace, job: Path, device: Path) -> list[str | Path]:
    size = f"{arguments.memory}M"
    memory = "memory-backend-ram" if arguments.unshared else "memory-backend-memfd,share=on"
    options: list[str | Path] = ["-nodefaults", "-display", "none", "-accel", "tcg", "-cpu", "max", "-m", size]
    options += ["-machine", "q35,memory-backend=ram", "-object", f"{memory},id=ram,size={size}"]
    settings = "console=ttyS0 quiet loglevel=5 oops=panic tsc=nowatchdog"
    if arguments.iommu:
        options += ["-device", "intel-iommu,caching-mode=on,intremap=off"]
        settings += " intel_iommu=on iommu.strict=1"
    options += ["-kernel", kernel(), "-initrd", initramfs(), "-append", settings]
    for name, path in {"kernel": job / "kernel", "out": Path("/dev/stdout"), "err": Path("/dev/stderr")}.items():
        options += ["-chardev", f"file,id={name},append=on,path={escaped(path)}", "-serial", f"chardev:{name}"]
    for name, path in {"root": Path("/"), "job": job, "folder": Path.cwd()}.items():
        share = f"local,mount_tag={name},security_model=none,multidevs=remap,path={escaped(path)}"
        options += ["-virtfs", share + (",readonly=on" if name == "root" else "")]
    # A debugger may hold the device for long, and QEMU would give it up after 5 s.
    function = {"driver": "vfio-user-pci", "bus": "bridge", "x-msg-timeout": 3_600_000}
    options += ["-device", "pcie-root-port,id=bridge,chassis=1"]
    options += ["-device", json.dumps(function | {"socket": {"type": "unix", "path": str(device)}})]
    return options


def write_job(job: Path, command: list[str]) -> None:
    variables = {name: value for name, value in os.environ.items() if name.startswith("IPUSIM_") or name == "HOME"}
    variables |= {"PATH": f"/run/bin:{ROOT / 'build/bin'}:{os.environ.get('PATH', os.defpath)}", "TMPDIR": "/run/tmp"}
    exports = shlex.join(f"{name}={value}" for name, value in variables.items())
    (job / "command").write_text(f"export {exports}\ncd {shlex.quote(str(Path.cwd()))} && exec {shlex.join(command)}\n")
    (job / "folder").write_text(str(Path.cwd()))
    (job / "kernel").touch()


def warnings_in(log: str) -> list[str]:
    """The console shows only warnings and worse. Those from before each boot loads the driver are the kernel's own."""
    found, is_ours = [], False
    for line in log.splitlines():
        is_ours = "reboot: " not in line and (is_ours or "guest: loading the driver" in line)
        if is_ours and line.strip() and not HARMLESS.search(line):
            found.append(line)
    return found


def run(arguments: argparse.Namespace, job: Path) -> int:
    write_job(job, arguments.command)
    qemu = qemu_command()
    with served(arguments, job) as device, running([*qemu, *machine_options(arguments, job, device)]) as guest:
        while guest.poll() is None and b"end Kernel panic" not in (job / "kernel").read_bytes():
            time.sleep(0.1)
    log = (job / "kernel").read_text(errors="replace")
    if arguments.log:
        arguments.log.write_text(log)
    if not (job / "status").exists():
        raise GuestError(f"the guest ended before its program did. Its kernel said:\n{log}")
    if warnings := warnings_in(log):
        raise GuestError("\n".join(["the guest's kernel warned:", *warnings]))
    return int((job / "status").read_text())


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="ipusim-guest-") as job:
            return run(arguments, Path(job))
    except (GuestError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 3
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
