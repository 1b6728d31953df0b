"""Guessing how delimited text is written: where the table lies, and its separator and quotes."""

import math
import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice, takewhile

from jaxnb.formats.tables.delimited import EITHER_QUOTED, PADDED, SEPARATORS, Dialect, csv
from jaxnb.formats.tables.guesses.header import MOST_TITLE_ROWS, NUMBER, lacks_row_names
from jaxnb.formats.tables.origin import Origin
from jaxnb.formats.tables.reading import MISSING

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


def dialect_of(origin: Origin, lines: Lines) -> tuple[Dialect, bool]:
    """And whether the first line only declares the separator."""
    reading = origin.reading

    def below_titles() -> Iterator[str]:
        return islice(lines(), max((reading.header or 0) - 1, 0), None)

    sample = _sample_of(below_titles())
    declared = re.fullmatch(r'"?sep=(.)"?\s*', next(lines(), ""))
    quotes = reading.quotes or ("single" if _has_single_quotes(sample) else None)
    separator = reading.separator or (declared and declared[1])
    separator = separator or _separator_of(sample, origin.expected, quotes)
    habits = set(_habits_in(below_titles(), separator))
    origin.quoted = habits.intersection(MISSING)
    quoted = _sample_of(line for line in below_titles() if '"' in line or "'" in line)
    is_mixed = any(not cell[1] for line in quoted for cell in EITHER_QUOTED.finditer(line))

    def dialect(quotes: str) -> Dialect:
        has_escapes = "markdown" in habits or (quotes == "single" and "\\'" in habits)
        return Dialect(separator, quotes, has_escapes, "padded" in habits, is_mixed)

    # Tab-separated text often has no quoting at all, so a quote in it is just a letter.
    n_quoted = sum(bool(re.search(r'(^|\t)"[^"\t]*" *(\t|$)', line)) for line in sample)
    could_be = {
        "single": _has_single_quotes(quoted),
        "double": True,
        "backslash": '\\"' in habits,
        "none": "broken" in habits and "\t" in "".join(sample) and 2 * n_quoted < len(sample),
    }
    quotes = quotes or ("none" if "markdown" in habits else None)
    best, *others = map(dialect, [quotes] if quotes else filter(could_be.get, could_be))
    if others:
        best = min(best, *others, key=partial(_unevenness, below_titles))
    return best, bool(declared)


def _sample_of(lines: Iterator[str]) -> list[str]:
    """The first lines, of which long ones take fewer."""
    sample = list(islice(lines, _LINES_SAMPLED))
    ends = list(accumulate(map(len, sample)))
    return sample[: bisect(ends, _CHARACTERS_SAMPLED) + 1]


def _habits_in(lines: Iterator[str], separator: str) -> Iterator[str]:
    """The signs of odd quoting, and the words for a missing value that stand in quotes."""
    for line in lines:
        if "\\" in line:
            yield from re.findall(r"""\\["']""", line)
            if separator == "|" and _ESCAPED_BAR.fullmatch(line):
                yield "markdown"
        if '"' in line or "'" in line:
            yield from _QUOTED_MISSING.findall(line)
            if ('" ' in line or "' " in line) and PADDED.search(line):
                yield "padded"
            if separator == "\t" and _BROKEN_BETWEEN_TABS.search(line):
                yield "broken"


def _unevenness(lines: Lines, dialect: Dialect) -> tuple[float, int]:
    """The records of another length than most; and then, as a quote may swallow rows, how few."""
    try:
        lengths = Counter(map(len, filter(None, dialect.reader(lines()))))
    except csv.Error:
        return math.inf, 0
    return lengths.total() - max(lengths.values(), default=0), -lengths.total()


def _has_single_quotes(sample: list[str]) -> bool:
    """Whether they enclose cells on several lines, and more often than double quotes do."""
    cells = [[found[1] for found in EITHER_QUOTED.finditer(line)] for line in sample]
    n_double = sum(found.count(None) for found in cells)
    n_single = sum(map(len, cells)) - n_double
    n_opened = sum(len(re.findall(r"(?:^|[,;|\t]) *'", line)) for line in sample)
    n_lines = sum(map(any, cells))
    is_at_a_cell = n_opened > 0 or not re.search(r"[,;|\t]", "".join(sample))
    return n_lines > 1 and is_at_a_cell and n_single > max(n_double, 0.8 * n_opened)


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
