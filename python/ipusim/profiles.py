"""Profiles as tables and as pages."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ipusim._command import inline, run_command
from ipusim._target import PathLike
from ipusim.errors import InputError

if TYPE_CHECKING:
    import pandas

Grouping = Literal["layer", "module", "role", "kind", "operator", "op"]


@dataclass(frozen=True)
class Report:
    """A page that loads nothing else. A notebook shows it in place."""

    html: str = field(repr=False)

    def save(self, path: PathLike) -> None:
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        return inline(self.html)


class Profile:
    """The profile in a folder or a file, as it is when a method is called. A notebook shows its report."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        if not (self.path / "profile.json" if self.path.is_dir() else self.path).is_file():
            raise InputError(f"there is no profile at {path}; a run writes one if it is given a folder for it")

    def __repr__(self) -> str:
        return f"Profile({str(self.path)!r})"

    def _table(self, by: Grouping, chip: int | None, *options: str) -> Any:
        return run_command("report", str(self.path), f"--by={by}", *[f"--chip={chip}"] * (chip is not None), *options)

    def rows(self, by: Grouping = "layer", chip: int | None = None) -> list[dict[str, Any]]:
        """The rows of `ipusim report --by`, whose columns docs/profiles.md lists. By default they cover all chips."""
        return list(self._table(by, chip)["rows"])

    def frame(self, by: Grouping = "layer", chip: int | None = None) -> pandas.DataFrame:
        """The same rows, indexed by their names."""
        import pandas  # It is optional.

        rows = self.rows(by, chip)
        return pandas.DataFrame(rows, columns=None if rows else ["name"]).set_index("name")

    def to_csv(self, path: PathLike, by: Grouping = "layer", chip: int | None = None) -> None:
        """The same rows, with names that no spreadsheet takes for formulas."""
        self._table(by, chip, f"--csv={Path(path)}")

    def report(self, compare: Profile | PathLike | None = None) -> Report:
        others = [] if compare is None else [compare if isinstance(compare, Profile) else Profile(compare)]
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "report.html")
            run_command("report", str(self.path), f"--output={page}", *(f"--compare={one.path}" for one in others))
            return Report(page.read_text(encoding="utf-8", errors="replace"))

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
