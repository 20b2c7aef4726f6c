"""Makes this Python find the checkout's package and its entry points, as if it were installed."""

import site
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def main() -> None:
    packages = Path(site.getsitepackages()[0])
    (packages / "ipusim.pth").write_text(f"{ROOT / 'python'}\n")
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    folder = packages / "ipusim_checkout-0.dist-info"
    folder.mkdir(exist_ok=True)
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: ipusim-checkout\nVersion: 0\n")
    with (folder / "entry_points.txt").open("w") as file:
        for group, points in groups.items():
            file.writelines([f"[{group}]\n", *(f"{name} = {target}\n" for name, target in points.items())])


if __name__ == "__main__":
    main()
