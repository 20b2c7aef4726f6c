"""Gives an unpacked wheel the copyright files of the other projects whose code it holds."""

import json
import re
import shutil
import sys
import sysconfig
from pathlib import Path

#: These packages are compiled or linked in statically, so auditwheel does not list them.
COMPILED_IN = [
    "libasmjit-dev",
    "libboost1.*-dev",
    "libcli11-dev",
    "libflatbuffers-dev",
    "nlohmann-json3-dev",
    "verilator",
]


def main() -> None:
    [information] = Path(sys.argv[1]).glob("*.dist-info")
    components = json.loads((information / "sboms/auditwheel.cdx.json").read_text())["components"]
    bundled = [component["name"] for component in components if component["purl"].startswith("pkg:deb/")]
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
