"""Gives an unpacked wheel the copyright files of the other projects whose code it holds."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

#: These packages are compiled or linked in statically, so no shared library shows them.
COMPILED_IN = [
    "libasmjit-dev",
    "libboost1.*-dev",
    "libcli11-dev",
    "libflatbuffers-dev",
    "nlohmann-json3-dev",
    "verilator",
]


def package_of(library: Path) -> str:
    """auditwheel has put a hash in the name of the library, which is otherwise the one that its Debian package has."""
    name = re.sub(r"-[0-9a-f]{8}\.", ".", library.name)
    return subprocess.check_output(["dpkg-query", "--search", f"*/{name}"], text=True).partition(":")[0]


def main() -> None:
    wheel = Path(sys.argv[1])
    [information] = wheel.glob("*.dist-info")
    bundled = map(package_of, wheel.glob("ipusim.libs/*"))
    folder = information / "licenses/bundled"
    folder.mkdir(parents=True)
    for pattern in [*bundled, *COMPILED_IN]:
        package = max(Path("/usr/share/doc").glob(pattern))
        text = (package / "copyright").read_text()
        (folder / package.name).write_text(text)
        # Debian's copyright files refer to one shared copy of each common licence.
        for licence in re.findall(r"/usr/share/common-licenses/[\w.-]*\w", text):
            shutil.copy(licence, folder)
    [nanobind] = Path(sysconfig.get_path("purelib")).glob("nanobind-*.dist-info/**/LICENSE")
    shutil.copy(nanobind, folder / "nanobind")


if __name__ == "__main__":
    main()
