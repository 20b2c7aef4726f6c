"""The text that `ipu_print_tensor` makes of a tensor."""

import sys
from dataclasses import dataclass

import numpy as np

from ipusim.errors import InputError
from ipusim.ir.arrays import Array

_FLOAT_FORMATS = ("auto", "fixed", "scientific", "none")


@dataclass(frozen=True)
class Printing:
    title: str = ""
    #: Of a tensor with more elements, only `edge_items` are shown at each end of each axis. With 0, all are.
    summarise_threshold: int = 1000
    edge_items: int = 3
    #: With 0, no line is broken.
    max_line_width: int = 80
    digits: int = 4
    float_format: str = "auto"
    separator: str = ", "
    open_bracket: str = "("
    close_bracket: str = ")"

    def __post_init__(self) -> None:
        if self.float_format not in _FLOAT_FORMATS:
            raise InputError(f"float_format must be one of {', '.join(_FLOAT_FORMATS)}, not {self.float_format!r}")
        for name in ("summarise_threshold", "edge_items", "max_line_width", "digits"):
            if not isinstance(value := getattr(self, name), int) or value < 0:
                raise InputError(f"{name} must be a whole number of at least 0, not {value!r}")

    def _specification(self, values: Array) -> str:
        """Python's, for the floats. "auto" is fixed, unless that would hide small values or take long lines."""
        sizes = np.abs(values[np.isfinite(values) & (values != 0)])
        is_extreme = sizes.size > 0 and (sizes.max() >= 1e8 or sizes.min() < 10.0**-self.digits)
        kinds = {"auto": "e" if is_extreme else "f", "fixed": "f", "scientific": "e", "none": "g"}
        return f".{self.digits}{kinds[self.float_format]}"

    def text(self, values: Array) -> str:
        values = np.asarray(values if values.dtype.kind in "iub" else values.astype(np.float64))
        specification = self._specification(values) if values.dtype.kind == "f" else ""
        # The separator may hold brackets, so a stand-in of its length keeps its place until those are replaced.
        stand_in = "\0" * len(self.separator.rstrip()) + self.separator[len(self.separator.rstrip()) :]
        start = f"{self.title}: " if self.title else ""
        text = np.array2string(
            values,
            max_line_width=self.max_line_width or sys.maxsize,
            threshold=self.summarise_threshold or sys.maxsize,
            edgeitems=self.edge_items,
            separator=stand_in,
            prefix=start,
            formatter={"all": lambda value: format(value, specification)},
        )
        text = text.translate({ord("["): self.open_bracket, ord("]"): self.close_bracket})
        return start + (text.replace(stand_in.rstrip(), self.separator.rstrip()) if stand_in.rstrip() else text)
