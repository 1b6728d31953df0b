"""Guessing how delimited text is written: where the table lies, and its separator and quotes."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, pairwise, takewhile
from typing import NamedTuple

from jaxnb.formats.tables.csv_dialect import (
    BLANK_AFTER_QUOTE,
    EITHER_QUOTED,
    SEPARATORS,
    Dialect,
    csv,
)
from jaxnb.formats.tables.guesses.header import MOST_TITLE_ROWS, NUMBER, lacks_row_names
from jaxnb.formats.tables.reading import MISSING, Reading
from jaxnb.formats.text import taken

_FENCE = re.compile(r"\s*(```+[^`]*|~~~ ?[a-z]*\s*)")
_ESCAPED_BAR = re.compile(r"\s*\|.*\\\|.*\|\s*")  # in Markdown, whose rows have a bar at each end
_BROKEN_BETWEEN_TABS = re.compile(r'(?:^|\t)"(?:[^"\t]|"")*+(?!" *(?:\t|$))')
_QUOTED_MISSING = re.compile(f"[\"']({'|'.join(filter(str.isalpha, MISSING))})[\"']")
_LINES_SAMPLED = 300
_CHARACTERS_SAMPLED = 2**21

Lines = Callable[[], Iterator[str]]  # from the start of the file, as often as it is called


def fence_line(lines: Iterator[str]) -> int:
    """The line that opens a Markdown fence around the table, or 0."""
    n_quotes = 0
    for number, line in enumerate(islice(lines, MOST_TITLE_ROWS), 1):
        if _FENCE.fullmatch(line) and n_quotes % 2 == 0:
            return number
        n_quotes += line.count('"')
    return 0


def inside_fence(lines: Iterator[str], opening: int, source: str) -> Iterator[str]:
    """Those before it are blank, so that all keep their numbers."""
    for _ in islice(lines, opening):
        yield "\n"
    yield from takewhile(lambda line: not _FENCE.fullmatch(line), lines)
    if any(map(_FENCE.fullmatch, lines)):
        raise ValueError(f"{source} has more than one fenced block; keep only that of the table")


class _Witnesses(NamedTuple):
    """Some of the lines, from anywhere in the file, that tell how it is quoted.

    Attributes:
        broken: Each with the next, which a cell of two lines would go on in.
        words: Those for a missing value that stand in quotes.
    """

    quoted: list[str]
    escaped: list[str]
    padded: list[str]
    broken: list[str]
    words: set[str]

    @classmethod
    def among(cls, lines: Iterator[str], separator: str) -> "_Witnesses":
        found = cls([], [], [], [], set())
        for line, following in pairwise(chain(lines, [""])):
            if "\\" in line and re.search(r"""\\["'|]""", line):
                _note(found.escaped, line)
            if '"' not in line and "'" not in line:
                continue
            _note(found.quoted, line)
            found.words.update(_QUOTED_MISSING.findall(line))
            if ('" ' in line or "' " in line) and BLANK_AFTER_QUOTE.search(line):
                _note(found.padded, line)
            if separator == "\t" and _BROKEN_BETWEEN_TABS.search(line):
                _note(found.broken, line, following)
        return found


def dialect_of(
    lines: Lines, reading: Reading, expected: Sequence[str]
) -> tuple[Dialect, bool, set[str]]:
    """Also whether the first line only declares the separator, and the `words` of _Witnesses."""

    def below_titles() -> Iterator[str]:
        return islice(lines(), max((reading.header or 0) - 1, 0), None)

    sample = taken(below_titles(), _LINES_SAMPLED, _CHARACTERS_SAMPLED)
    declared = re.fullmatch(r'"?sep=(.)"?\s*', next(lines(), ""))
    quotes = reading.quotes or ("single" if _has_single_quotes(sample) else None)
    separator = reading.separator or (declared and declared[1])
    separator = separator or _separator_of(sample, expected, quotes)
    found = _Witnesses.among(below_titles(), separator)
    is_markdown = separator == "|" and any(map(_ESCAPED_BAR.fullmatch, found.escaped))
    dialect = Dialect(
        separator, quotes or "double", is_markdown=is_markdown, is_padded=bool(found.padded)
    )
    if is_markdown and quotes is None:
        quotes = "none"
    quotes = quotes or _quotes_of(dialect, sample, found, below_titles)
    dialect = dialect._replace(is_padded=dialect.is_padded and quotes != "none")
    has_escapes = quotes == "single" and any("\\'" in line for line in found.escaped)
    cells = (cell for line in found.quoted for cell in EITHER_QUOTED.finditer(line))
    is_mixed = quotes == "single" and any(cell[1] is None for cell in cells)
    dialect = dialect._replace(quotes=quotes, has_escapes=has_escapes, is_mixed=is_mixed)
    return dialect, bool(declared), found.words


def _has_single_quotes(sample: list[str]) -> bool:
    """Whether they enclose cells on several lines, and more often than double quotes do."""
    cells = [[found[1] for found in EITHER_QUOTED.finditer(line)] for line in sample]
    n_double = sum(found.count(None) for found in cells)
    n_single = sum(map(len, cells)) - n_double
    n_opened = sum(len(re.findall(r"(?:^|[,;|\t]) *'", line)) for line in sample)
    n_lines = sum(map(any, cells))
    is_at_a_cell = n_opened > 0 or not re.search(r"[,;|\t]", "".join(sample))
    return n_lines > 1 and is_at_a_cell and n_single > max(n_double, 0.8 * n_opened)


def _quotes_of(usual: Dialect, sample: list[str], found: _Witnesses, lines: Lines) -> str:
    """The usual way, unless it breaks a line, and another way mends all."""
    with_backslash = usual._replace(quotes="backslash")
    widths = Counter(
        len(usual.cells_of(line) or with_backslash.cells_of(line)) for line in reversed(sample)
    )
    width = max([one for one in widths if one], key=widths.__getitem__, default=0)
    quoted, _, _, broken, _ = found
    escaped = [line for line in found.escaped if '\\"' in line]

    def fits(quotes: str, some: list[str]) -> bool:
        dialect = usual._replace(quotes=quotes)
        return all(len(dialect.cells_of(line)) == width for line in some if line.strip())

    if _has_single_quotes(quoted) and fits("single", quoted):  # though not in the sample
        return "single"
    if not fits("double", escaped) and fits("backslash", escaped):
        return "backslash"
    # A cell of several lines shows its quotes only when all is read.
    if escaped and not usual.can_read(lines()) and with_backslash.can_read(lines()):
        return "backslash"
    # Tab-separated text often has no quoting at all, so a quote in it is just a letter.
    n_quoted = sum(bool(re.search(r'(^|\t)"[^"\t]*"(\t|$)', line)) for line in sample)
    may_be_plain = 2 * n_quoted < len(sample)
    return (
        "none" if may_be_plain and not fits("double", broken) and fits("none", broken) else "double"
    )


def _note(witnesses: list[str], *lines: str) -> None:
    if len(witnesses) < _LINES_SAMPLED and sum(map(len, witnesses)) < _CHARACTERS_SAMPLED:
        witnesses += lines


def _separator_of(lines: list[str], expected: Sequence[str], quotes: str | None) -> str:
    """The one that gives most rows one length; on a tie, the least likely to be part of a cell."""
    merits = {
        separator: _merit(lines, Dialect(separator, quotes or "double"), expected)
        for separator in SEPARATORS
    }
    best = max(merits, key=merits.__getitem__)
    _, n_even = merits[best]
    if n_even:
        return best
    # The table has one column, so any separator serves that does not occur.
    text = "".join(lines)
    return next((separator for separator in ",\t" if separator not in text), ",")


def _merit(lines: list[str], dialect: Dialect, expected: Sequence[str]) -> tuple[bool, int]:
    """Whether the separator sets an expected name apart, and how many rows it gives one length."""
    try:
        trimmed = (line.strip(" \n") + "\n" for line in lines)
        rows = list(filter(None, dialect.reader(trimmed, strict=False)))
    except csv.Error:
        return False, 0
    wanted = set(expected)
    has_names = any(cell.strip() in wanted for cells in rows[:MOST_TITLE_ROWS] for cell in cells)
    lengths = Counter(len(cells) for cells in rows if len(cells) > 1)
    n_even = max(lengths.values(), default=0)
    is_chance = n_even <= 1 and len(rows) >= 3
    is_prose = dialect.separator == " " and not _spaces_separate(lines, rows, n_even)
    return has_names, 0 if is_chance or is_prose else n_even


def _spaces_separate(lines: list[str], rows: list[list[str]], n_even: int) -> bool:
    """Spaces are common in cells, so all rows must be even, but for R's short header."""
    first_line = next(filter(str.strip, lines), "")
    if not rows or any(other in first_line for other in "\t;|,"):
        return False
    header, *below = rows
    has_numbers = any(NUMBER.fullmatch(cell) for cells in below for cell in cells[1:])
    is_plain = has_numbers or '" "' in lines[-1]  # that cells, and not words, are set apart
    has_short_header = '" "' in first_line or (is_plain and lacks_row_names(header, below))
    return len(rows) - n_even <= has_short_header
