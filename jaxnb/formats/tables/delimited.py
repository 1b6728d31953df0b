"""CSV, TSV and their kin: a way of writing them, as settings of Python's CSV parser."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, partial
from importlib.util import find_spec, module_from_spec
from typing import Any, NamedTuple

from jaxnb.core.options.spelling import spelt
from jaxnb.formats.tables.origin import Record
from jaxnb.formats.text import LONGEST_LINE
from jaxnb.table.limits import MOST_COLUMNS, check_columns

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
# A cell in quotes, on one line. Among single ones, a cell that has an apostrophe may be in double.
_QUOTED = {
    "double": r'"(?:""|[^"\n])*+"',
    "backslash": r'"(?:\\.|""|[^"\n])*+"',
    "single": r"""'(?:\\'|''|[^'\n])*+'|"(?:""|[^"\n])*+\"""",
}
_BACKSLASH = re.compile(r"""\\[\\"'|]?""")


class Dialect(NamedTuple):
    separator: str
    quotes: str = "double"  # as in Reading
    has_escapes: bool = False  # whether a backslash escapes an apostrophe, or a bar in Markdown

    def __str__(self) -> str:
        return SEPARATORS.get(self.separator, repr(self.separator)) + _QUOTES[self.quotes]

    @property
    def quote(self) -> str:
        return "'" if self.quotes == "single" else '"'

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        """Strictly, since a quote that is left open would swallow the rows after it in silence.

        The parser has no setting for three rare habits, so those are first taken out of the lines.
        """
        escapes = self.quotes == "backslash" or self.has_escapes
        if escapes:  # it would drop a backslash that escapes nothing, as in C:\x
            lines = map(partial(_BACKSLASH.sub, lambda found: found[0].ljust(2, "\\")), lines)
        if self.quotes != "none":  # nor does it take blanks after a quote, or quotes of two kinds
            tidy = partial(quoted_cells(self.separator, self.quotes).sub, self._requoted)
            is_single = self.quotes == "single"
            lines = (tidy(line) if is_single or '" ' in line else line for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar="\\" if escapes else None,
            quoting=csv.QUOTE_NONE if self.quotes == "none" else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=strict,
        )

    def records(self, lines: Iterable[str], source: str) -> Iterator[Record]:
        reader = self.reader(lines)
        line = 1
        try:
            for cells in reader:
                if len(cells) > MOST_COLUMNS:
                    check_columns(len(cells), f"{source}, line {line}")
                yield line, cells
                line = reader.line_num + 1
        except csv.Error:
            raise ValueError(
                f"{source}, line {line}: a quotation mark is left open, or text follows a closing "
                "one; put the whole cell in quotation marks and write any inside it as "
                f"{2 * self.quote}, or correct the guess ({self}) with {spelt('quotes')}"
            ) from None

    def _requoted(self, cell: re.Match[str]) -> str:
        blanks, text = cell.groups()
        if text.startswith(self.quote):
            return blanks + text
        return "{}'{}'".format(blanks, text[1:-1].replace('""', '"').replace("'", "''"))


@cache
def quoted_cells(separator: str, quotes: str) -> re.Pattern[str]:
    """A match has the blanks before a cell, the cell, and then any blanks after it."""
    between = re.escape(separator)
    return re.compile(rf"(?:^|(?<={between}))( *+)({_QUOTED[quotes]}) *(?={between}|$)")
