"""One way of writing delimited text, as settings of Python's CSV parser."""

import re
from collections import deque
from collections.abc import Iterable
from importlib.util import find_spec, module_from_spec
from typing import Any, NamedTuple

from jaxnb.formats.text import LONGEST_LINE

# The `csv` module's limit on a cell belongs to the whole program. This instance has its own.
_spec: Any = find_spec("_csv")
csv: Any = module_from_spec(_spec)
_spec.loader.exec_module(csv)
csv.field_size_limit(LONGEST_LINE)

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_QUOTES = {
    "double": "",
    "single": ", single quotes",
    "backslash": ', \\" for a quote',
    "none": ", no quoting",
}
_BACKSLASH = re.compile(r"""\\[\\"'|]?""")
_APOSTROPHE_IN_QUOTES = re.compile(r""" *"([^"]*'[^"]*)" *""")


class Dialect(NamedTuple):
    """`quotes` is as in Reading.

    Attributes:
        has_escapes: Whether a backslash escapes an apostrophe.
        is_markdown: If so, a backslash escapes a bar.
        is_padded: Whether blanks follow closing quotes.
    """

    separator: str
    quotes: str = "double"
    has_escapes: bool = False
    is_markdown: bool = False
    is_padded: bool = False

    def __str__(self) -> str:
        return SEPARATORS.get(self.separator, repr(self.separator)) + _QUOTES[self.quotes]

    @property
    def quote(self) -> str:
        return "'" if self.quotes == "single" else '"'

    def reader(self, lines: Iterable[str]) -> Any:
        """Strict if it can be, since a quote that is left open would swallow the rows after it."""
        escapes = self.quotes == "backslash" or self.has_escapes or self.is_markdown
        return csv.reader(
            map(_with_backslashes_kept, lines) if escapes else lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar="\\" if escapes else None,
            quoting=csv.QUOTE_NONE if self.quotes == "none" else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=not self.is_padded,
        )

    def mended(self, cells: list[str]) -> list[str]:
        """A trailing space is no separator; and among single quotes, "O'Hara" is in double ones."""
        if self.separator == " " and cells and not cells[-1]:
            cells = cells[:-1]
        if self.quotes != "single":
            return cells
        return [
            found[1] if (found := _APOSTROPHE_IN_QUOTES.fullmatch(cell)) else cell for cell in cells
        ]

    def cells_of(self, line: str) -> list[str]:
        """None at all, unless the line is a whole record."""
        try:
            return self.mended(next(self.reader([line])))
        except csv.Error:
            return []

    def can_read(self, lines: Iterable[str]) -> bool:
        try:
            deque(self.reader(lines), maxlen=0)
        except csv.Error:
            return False
        return True


def _with_backslashes_kept(line: str) -> str:
    """The parser has no setting for this: it would drop one that escapes nothing, as in C:\\x."""
    return _BACKSLASH.sub(lambda found: found[0].ljust(2, "\\"), line)
