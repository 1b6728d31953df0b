"""One column's cells as they are written, and how a message points at one of them."""

from collections.abc import Hashable
from typing import NamedTuple

import polars as pl

from jaxnb.formats.tables.findings import Choice
from jaxnb.formats.tables.origin import Origin

Readings = dict[Choice, pl.Series]


class Typed(NamedTuple):
    """A column's kind, and its values under each choice that fits its cells."""

    kind: str
    readings: Readings


class Written(NamedTuple):
    """Its methods speak of the first row for which `holds` is true."""

    origin: Origin
    name: str
    cells: pl.Series
    lines: pl.Series

    def first(self, holds: pl.Series) -> str:
        return self.cells.filter(holds)[0]

    def column(self, holds: pl.Series) -> str:
        return f"{self.origin.place(self.lines.filter(holds)[0])}: column {self.name!r}"

    def cell(self, holds: pl.Series) -> str:
        place = self.origin.place(self.lines.filter(holds)[0])
        return f"{place}: in column {self.name!r}, {self.first(holds)!r}"

    def doubt(self, subject: Hashable, message: str) -> None:
        self.origin.findings.doubt((self.name, subject), message)
