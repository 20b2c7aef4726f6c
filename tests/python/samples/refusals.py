"""The committed lists of what the device is expected to refuse."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path


@dataclass
class _Entry:
    #: Empty if the entry holds for every kind.
    kinds: list
    pattern: str


class Refusals:
    """A TOML file of `[[refusal]]` tables, each with:

    - `reason`: why the device cannot do this;
    - `message`: a regular expression for the name by which the error must call what it refuses;
    - `names`: operators or layers. "name:kind,kind" is refused in just those kinds, "name" in float32 and others.
    """

    def __init__(self, filename):
        self.filename = filename
        self.entries = {}
        for table in tomllib.loads((Path(__file__).parent / filename).read_text())["refusal"]:
            assert table["reason"], f"{filename}: a refusal has no reason"
            for word in table["names"].split():
                name, _, kinds = word.partition(":")
                self.entries.setdefault(name, []).append(_Entry(kinds.split(",") if kinds else [], table["message"]))

    def expects(self, name, kind, message):
        entries = self.entries.get(name, [])
        return any(kind in (entry.kinds or [kind]) and re.search(entry.pattern, message) for entry in entries)

    def refuses_float32(self, name):
        return any("float32" in (entry.kinds or ["float32"]) for entry in self.entries.get(name, []))

    def unused(self, name, kind, messages):
        """The patterns that should have matched one of the messages, which are those of all samples of the kind."""
        due = [entry.pattern for entry in self.entries.get(name, []) if kind in (entry.kinds or ["float32"])]
        return [pattern for pattern in due if not any(re.search(pattern, message) for message in messages)]
