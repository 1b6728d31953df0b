"""One way of writing delimited text, as settings of Python's CSV parser."""

import re
from collections import deque
from collections.abc import Iterable
from functools import partial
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
_START = r"(?:^|(?<=[,;|\t ]))"  # of a cell, whatever the separator
_END = r"(?=[,;|\t \n]|$)"
_SINGLE_QUOTED = rf"{_START}'(?:\\'|''|[^'\n])*+'{_END}"
EITHER_QUOTED = re.compile(rf"""({_SINGLE_QUOTED})|{_START}"([^"\n]*)"{_END}""")
BLANK_AFTER_QUOTE = re.compile(r"""((?:^|[,;|\t]) *(["'])(?:(?!\2).|\2\2)*+\2) +(?=[,;|\t]|$)""")
_BACKSLASH = re.compile(r"""\\[\\"'|]?""")


class Dialect(NamedTuple):
    """`quotes` is as in Reading.

    Attributes:
        has_escapes: Whether a backslash escapes an apostrophe.
        is_markdown: If so, a backslash escapes a bar.
        is_padded: Whether blanks follow closing quotes.
        is_mixed: Whether some cells are in double quotes, among single ones.
    """

    separator: str
    quotes: str = "double"
    has_escapes: bool = False
    is_markdown: bool = False
    is_padded: bool = False
    is_mixed: bool = False

    def __str__(self) -> str:
        return SEPARATORS.get(self.separator, repr(self.separator)) + _QUOTES[self.quotes]

    @property
    def quote(self) -> str:
        return "'" if self.quotes == "single" else '"'

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        """Strictly, since a quote that is left open would swallow the rows after it in silence.

        The parser has no setting for three rare habits, so those are first taken out of the lines.
        """
        escapes = self.quotes == "backslash" or self.has_escapes or self.is_markdown
        if escapes:  # it would drop a backslash that escapes nothing, as in C:\x
            lines = map(partial(_BACKSLASH.sub, lambda found: found[0].ljust(2, "\\")), lines)
        if self.is_mixed:
            lines = map(partial(EITHER_QUOTED.sub, _in_single_quotes), lines)
        if self.is_padded:
            lines = map(partial(BLANK_AFTER_QUOTE.sub, r"\1"), lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar="\\" if escapes else None,
            quoting=csv.QUOTE_NONE if self.quotes == "none" else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=strict,
        )

    def cells_of(self, line: str) -> list[str]:
        """None at all, unless the line is a whole record."""
        try:
            return next(self.reader([line]))
        except csv.Error:
            return []

    def can_read(self, lines: Iterable[str]) -> bool:
        try:
            deque(self.reader(lines), maxlen=0)
        except csv.Error:
            return False
        return True


def _in_single_quotes(cell: re.Match[str]) -> str:
    return cell[1] or "'{}'".format(cell[2].replace("'", "''"))
