"""Fetches and builds what a guest is made of. It all goes into a cache, and the system stays as it is."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ipusim" / "guest"

#: With those that they depend on, these let the guest mount the host's files.
MODULES = ("virtio_pci", "9pnet_virtio", "9p")


class GuestError(Exception):
    """The guest could not be made or run."""


def output_of(*command: str | Path, folder: Path | None = None, given: str | None = None) -> str:
    finished = subprocess.run(command, cwd=folder, input=given, capture_output=True, text=True)
    if finished.returncode != 0:
        raise GuestError(f"{command[0]} failed:\n{finished.stdout}{finished.stderr}")
    return finished.stdout


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """A folder that `make` fills once, however many guests start together."""
    folder, done = CACHE / name, CACHE / f"{name}.done"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and folder.exists()):
            print(f"Making {folder}...", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            done.touch()
    return folder


class Archive:
    """Some suites of Debian, on the machine's own mirror, through an apt configuration of their own."""

    def __init__(self, folder: Path, *suites: str) -> None:
        known = output_of("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").split()
        mirror = next((uri for uri in known if uri.rstrip("/").endswith("/debian")), "http://deb.debian.org/debian")
        self._folder, self._apt = folder, folder / "apt"
        for part in ("lists/partial", "archives/partial", "none"):
            (self._apt / part).mkdir(parents=True)
        (self._apt / "status").touch()
        source = f"deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror}"
        (self._apt / "sources.list").write_text("".join(f"{source} {suite} main\n" for suite in suites))
        places = {"State::lists": "lists", "State::status": "status", "Cache": ".", "State::extended_states": "states"}
        places |= {"Etc::sourcelist": "sources.list", "Etc::sourceparts": "none", "Etc::preferencesparts": "none"}
        self._options = [f"-oDir::{key}={self._apt / place}" for key, place in places.items()]
        self._options += ["-oAPT::Architecture=amd64", "-oDebug::NoLocking=1", "-oAPT::Sandbox::User=root"]
        self.ask("apt-get", "update", "--error-on=any")

    def ask(self, program: str, *words: str) -> str:
        return output_of(program, *self._options, *words, folder=self._apt / "archives")

    def dependencies(self, package: str) -> list[str]:
        return re.findall(r"Depends: (linux-\S+)", self.ask("apt-cache", "depends", package))

    def unpack(self) -> None:
        """Unpacks all that has been downloaded, and ends the use of apt."""
        for package in sorted(self._apt.glob("archives/*.deb")):
            output_of("dpkg-deb", "--extract", package, self._folder)
        shutil.rmtree(self._apt)


def qemu_command() -> list[str | Path]:
    """vfio-user needs QEMU 10.1 or later, which runs here with its own C library."""

    def fetch(folder: Path) -> None:
        archive = Archive(folder, "trixie", "trixie-backports")
        options = ("--yes", "--download-only", "--no-install-recommends", "--target-release=trixie-backports")
        archive.ask("apt-get", "install", *options, "qemu-system-x86")
        archive.unpack()

    usr = cached("qemu", fetch) / "usr"
    libraries = usr / "lib/x86_64-linux-gnu"
    loader: list[str | Path] = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    return [*loader, usr / "bin/qemu-system-x86_64", "-L", usr / "share/qemu", "-L", usr / "share/seabios"]


def linux() -> Path:
    """Debian 12's kernel, with its headers and BusyBox."""

    def fetch(folder: Path) -> None:
        archive = Archive(folder, "bookworm")
        (headers,) = archive.dependencies("linux-headers-amd64")
        helpers = [name for name in archive.dependencies(headers) if "compiler" not in name]
        image = archive.dependencies("linux-image-amd64")
        archive.ask("apt-get", "download", "busybox-static", headers, *helpers, *image)
        archive.unpack()
        (makefile,) = folder.glob("usr/src/*-amd64/Makefile")
        makefile.write_text(makefile.read_text().replace("/usr/src", f"{folder}/usr/src"))

    return cached("linux", fetch)


def kernel() -> Path:
    return next(linux().glob("boot/vmlinuz-*"))


def in_order_of_loading(names: tuple[str, ...]) -> list[Path]:
    files = {path.stem.replace("-", "_"): path for path in linux().glob("lib/modules/**/*.ko")}
    order: list[Path] = []

    def add(name: str) -> None:
        path = files[name.replace("-", "_")]
        for needed in re.findall(rb"\0depends=([^\0]+)", path.read_bytes()):
            for other in needed.decode().split(","):
                add(other)
        if path not in order:
            order.append(path)

    for name in names:
        add(name)
    return order


def initramfs() -> Path:
    """It has BusyBox, the guest's first process, and the driver, which is built again whenever its source changes."""
    driver, init = ROOT / "driver/linux", Path(__file__).with_name("init")
    sources = sorted([*driver.glob("ipu*.[ch]"), driver / "Kbuild"])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in [*sources, init, Path(__file__), kernel()]))

    def build(folder: Path) -> None:
        work, tree = folder / "driver", folder / "tree"
        work.mkdir()
        tree.mkdir()
        for source in sources:
            shutil.copy(source, work)
        output_of("make", "-C", next(linux().glob("usr/src/*-amd64")), f"M={work}", "CC=gcc", "modules")
        modules = in_order_of_loading(MODULES)
        for part in [init, linux() / "bin/busybox", work / "ipu.ko", *modules]:
            shutil.copy(part, tree)
        (tree / "modules").write_text(" ".join(path.name for path in modules))
        names = "\n".join(path.name for path in tree.iterdir())
        output_of("cpio", "--create", "--format=newc", "-O", folder / "initramfs", folder=tree, given=names)

    return cached(f"initramfs-{digest.hexdigest()[:16]}", build) / "initramfs"
