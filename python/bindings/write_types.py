"""Writes the type stubs of the native module: write_types.py MODULE.so FOLDER."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from nanobind.stubgen import StubGen


def main(library: str, folder: Path) -> None:
    # Importing it through its package would need NumPy, and the package may be elsewhere.
    spec = importlib.util.spec_from_file_location("ipusim._core", library)
    assert spec is not None and spec.loader is not None
    core = importlib.util.module_from_spec(spec)
    sys.modules.update({"ipusim": ModuleType("ipusim"), "ipusim._core": core})
    spec.loader.exec_module(core)
    folder.mkdir(exist_ok=True)
    for module, name in [(core, "__init__.pyi"), (core.ir, "ir.pyi")]:
        stubs = StubGen(module, include_private=True)
        stubs.put(module)
        (folder / name).write_text(stubs.get())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
