"""Sweeps from Python; docs/sweeps.md is the manual."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ipusim._command import inline, run_command
from ipusim._target import PathLike
from ipusim.errors import InputError
from ipusim.sweeps._description import write_description

if TYPE_CHECKING:
    import pandas

__all__ = ["SweepResults", "sweep"]


class SweepResults:
    """The results of a sweep, read from its output folder. A notebook displays them as the sweep's page of plots.

    The folder is read once, when the object is made. `InputError` is raised if it has no `results.json`.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).absolute()
        """The absolute path of the sweep's output folder."""
        if not (self.folder / "results.json").is_file():
            raise InputError(f"{folder} has no results.json; running the sweep again with this folder writes it")
        self._data = json.loads((self.folder / "results.json").read_bytes())
        self._page = (self.folder / "plots.html").read_text(encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        return f"SweepResults({str(self.folder)!r})"

    @property
    def warnings(self) -> list[str]:
        """The warnings that the sweep gave."""
        return list(self._data["warnings"])

    def rows(self) -> list[dict[str, Any]]:
        """Returns a dict for each point, with the columns of `results.csv`. A figure that a point lacks is None."""
        data = self._data
        settings = [[_typed(text, axis) for text in axis["values"]] for axis in data["axes"]]
        names = [axis["name"] for axis in data["axes"]]
        return [
            {name: values[choice] for name, values, choice in zip(names, settings, point["choices"], strict=True)}
            | {"status": point["status"]}
            | {figure["name"]: point["figures"].get(figure["name"]) for figure in data["figures"]}
            | {"front": index in data["front"], "warning": point["warning"], "reason": point["reason"]}
            for index, point in enumerate(data["points"])
        ]

    def frame(self) -> pandas.DataFrame:
        """Returns the table of `rows` as a pandas frame. It needs pandas."""
        import pandas  # It is optional.

        return pandas.DataFrame(self.rows())

    def front(self) -> pandas.DataFrame:
        """Returns the rows of `frame` that are on the Pareto front, starting with the best in the first objective."""
        return self.frame().loc[self._data["front"]]

    def _repr_html_(self) -> str:
        return inline(self._page)


def _typed(text: str, axis: Mapping[str, Any]) -> str | int:
    return int(text) if all(value.isdecimal() for value in axis["values"]) else text


def sweep(
    description: PathLike | Mapping[str, Any],
    output: PathLike | None = None,
    *,
    timing_only: bool = False,
    jobs: int | None = None,
    progress: bool = True,
) -> SweepResults:
    """Runs a model at many points, each with its own values of some settings, and returns the results.

    `description` is a sweep's YAML file, which docs/sweeps.md describes, or a dict with the same keys. In a dict, paths
    are relative to the working folder, and `pytorch` may be a function rather than the name of one.

    `output` is the folder for the results. By default it is `NAME-results` for `NAME.yaml`, and `sweep-results` for a
    dict. Running the sweep again with the same folder keeps the points that have finished.

    With `timing_only`, the models run without computing their values, which gives the same figures. `jobs` is the
    number of points to run at a time, by default one for each core. `progress` says whether to show progress.
    """
    name = Path(description).stem if not isinstance(description, Mapping) else "sweep"
    folder = Path(output if output is not None else f"{name}-results").absolute()
    file = write_description(description, folder) if isinstance(description, Mapping) else Path(description)
    options = [f"--output={folder}", *["--timing-only"] * timing_only, *[f"--jobs={jobs}"] * (jobs is not None)]
    for warning in run_command("sweep", *options, "--", str(file), progress=progress)["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return SweepResults(folder)
