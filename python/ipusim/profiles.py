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
    """A profile's report, as a self-contained HTML page. A notebook displays it in place."""

    html: str = field(repr=False)
    """The source of the page."""

    def save(self, path: PathLike) -> None:
        """Writes the page to the file `path`."""
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        return inline(self.html)


class Profile:
    """The profile of a run, which says where the run spent its cycles. A notebook displays it as its report.

    `path` is the folder that the run was given for its profile, or the profile's file. `InputError` is raised if there
    is no profile there. Each method reads the file again, so it sees the latest run that wrote to it.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        """The absolute path of the profile's folder or file."""
        if not (self.path / "profile.json" if self.path.is_dir() else self.path).is_file():
            raise InputError(f"there is no profile at {path}; a run writes one if it is given a folder for it")

    def __repr__(self) -> str:
        return f"Profile({str(self.path)!r})"

    def _table(self, by: Grouping, chip: int | None, *options: str) -> Any:
        return run_command("report", str(self.path), f"--by={by}", *[f"--chip={chip}"] * (chip is not None), *options)

    def rows(self, by: Grouping = "layer", chip: int | None = None) -> list[dict[str, Any]]:
        """Returns the table that `ipusim report --by` prints, as a dict for each row.

        `by` chooses what a row stands for. `chip` limits the table to one chip, and by default it covers all of them.
        docs/profiles.md explains the groupings and the columns.
        """
        return list(self._table(by, chip)["rows"])

    def frame(self, by: Grouping = "layer", chip: int | None = None) -> pandas.DataFrame:
        """Returns the table of `rows` as a pandas frame that is indexed by the rows' names. It needs pandas."""
        import pandas  # It is optional.

        rows = self.rows(by, chip)
        return pandas.DataFrame(rows, columns=None if rows else ["name"]).set_index("name")

    def to_csv(self, path: PathLike, by: Grouping = "layer", chip: int | None = None) -> None:
        """Writes the table of `rows` to a CSV file, with names that no spreadsheet will take for formulas."""
        self._table(by, chip, f"--csv={Path(path)}")

    def report(self, compare: Profile | PathLike | None = None) -> Report:
        """Returns the profile's HTML report. `compare` is another profile, or the path of one, to compare it with."""
        others = [] if compare is None else [compare if isinstance(compare, Profile) else Profile(compare)]
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "report.html")
            run_command("report", str(self.path), f"--output={page}", *(f"--compare={one.path}" for one in others))
            return Report(page.read_text(encoding="utf-8", errors="replace"))

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()
