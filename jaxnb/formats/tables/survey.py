"""What calamine does not tell of a workbook, or tells only after it has filled the memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Self
from xml.etree.ElementTree import Element, iterparse

from jaxnb.formats.expansion import PIECE, Allowance

Place = tuple[int, int]  # the row and the column, from 0
Range = tuple[Place, Place]  # its first cell and its last


@dataclass
class Survey:
    """Of one sheet."""

    n_rows: int = 0
    n_columns: int = 0
    n_characters: int = 0  # of the text that its cells take from elsewhere, or repeat
    uncalculated: list[Place] = field(default_factory=list)  # formulas without a stored value
    # Where each merged cell of an ods sheet starts, its height and its width.
    spans: list[tuple[Place, int, int]] = field(default_factory=list)

    def reach(self, n_rows: int, n_columns: int) -> None:
        self.n_rows = max(self.n_rows, n_rows)
        self.n_columns = max(self.n_columns, n_columns)

    def charged(self, allowance: Allowance, sheet: str) -> Self:
        for_cells = PIECE * self.n_rows * self.n_columns
        problem = f"{sheet} reaches to row {self.n_rows:,} and column {self.n_columns:,}"
        allowance.spend(for_cells, problem, "delete any stray cells, or save it as CSV")
        problem = f"{sheet} holds {self.n_characters:,} characters"
        allowance.spend(self.n_characters, problem, "save it as CSV")
        return self


def elements(xml: IO[bytes], *names: str) -> Iterator[tuple[str, Element]]:
    """Those of these names, in any namespace. Each is emptied after its turn, to save memory."""
    for _, element in iterparse(xml):
        if (name := element.tag.rpartition("}")[2]) in names:
            yield name, element
            element.clear()
