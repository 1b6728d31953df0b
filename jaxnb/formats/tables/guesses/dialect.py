"""Guessing how delimited text is written: where the table lies, and its separator and quotes."""

import math
import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice, takewhile

from jaxnb.formats.tables.delimited import SEPARATORS, Dialect, csv, quoted_cells
from jaxnb.formats.tables.guesses.header import MOST_TITLE_ROWS, NUMBER, lacks_row_names
from jaxnb.formats.tables.origin import Origin
from jaxnb.formats.tables.reading import MISSING

_FENCE = re.compile(r"\s*(```+[^`]*|~~~ ?[a-z]*\s*)")
_ESCAPED_BAR = re.compile(r"\s*\|.*\\\|.*\|\s*")  # in Markdown, whose rows have a bar at each end
_BROKEN_BETWEEN_TABS = re.compile(r'(?:^|\t)"(?:[^"\t]|"")*+(?!" *(?:\t|$))')
_QUOTED_MISSING = re.compile(f"[\"']({'|'.join(filter(str.isalpha, MISSING))})[\"']")
_QUOTES_APART = re.compile(r"""[^,;|\t](["']) +\1""")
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
    separator = reading.separator or (declared and declared[1]) or _separator_of(sample, origin)
    escapes, origin.quoted, is_broken = _habits_in(below_titles(), separator)
    is_markdown = "|" in escapes
    quotes = _evident_quotes(sample, separator, origin) or ("none" if is_markdown else None)

    # Tab-separated text often has no quoting at all, so a quote in it is just a letter.
    n_quoted = sum(bool(quoted_cells(separator, "double").search(line)) for line in sample)
    late = _sample_of(line for line in below_titles() if '"' in line or "'" in line)
    could_be = {
        "single": _has_single_quotes(late, separator, most_double=0),
        "double": True,
        "backslash": '"' in escapes,
        "none": is_broken and "\t" in "".join(sample) and 2 * n_quoted < len(sample),
    }
    best, *others = (
        Dialect(separator, one, has_escapes=is_markdown or (one == "single" and "'" in escapes))
        for one in ([quotes] if quotes else filter(could_be.get, could_be))
    )
    if others:
        best = min(best, *others, key=partial(_unevenness, below_titles))
    return best, bool(declared)


def _sample_of(lines: Iterator[str]) -> list[str]:
    """The first lines, of which long ones take fewer."""
    sample = list(islice(lines, _LINES_SAMPLED))
    ends = list(accumulate(map(len, sample)))
    return sample[: bisect(ends, _CHARACTERS_SAMPLED) + 1]


def _habits_in(lines: Iterator[str], separator: str) -> tuple[set[str], set[str], bool]:
    """What backslashes escape; the quoted words for a missing value; any odd quote between tabs."""
    escapes = set()
    words = set()
    is_broken = False
    for line in lines:
        if "\\" in line:
            escapes.update(re.findall(r"""\\(["'])""", line))
            if separator == "|" and _ESCAPED_BAR.fullmatch(line):
                escapes.add("|")
        if '"' in line or "'" in line:
            words.update(_QUOTED_MISSING.findall(line))
            is_broken |= separator == "\t" and bool(_BROKEN_BETWEEN_TABS.search(line))
    return escapes, words, is_broken


def _unevenness(lines: Lines, dialect: Dialect) -> tuple[float, int]:
    """The records of another length than most; and then, as a quote may swallow rows, how few."""
    try:
        lengths = Counter(map(len, filter(None, dialect.reader(lines()))))
    except csv.Error:
        return math.inf, 0
    return lengths.total() - max(lengths.values(), default=0), -lengths.total()


def _evident_quotes(sample: list[str], separator: str, origin: Origin) -> str | None:
    return origin.reading.quotes or ("single" if _has_single_quotes(sample, separator) else None)


def _has_single_quotes(lines: list[str], separator: str, most_double: float = math.inf) -> bool:
    """Whether they enclose cells on several lines, and more often than double quotes do."""
    cells = map(quoted_cells(separator, "single").findall, lines)
    marks = [[text[0] for _, text in found] for found in cells]
    n_single, n_double = (sum(found.count(mark) for found in marks) for mark in "'\"")
    n_opened = len(re.findall(rf"(?m)(?:^|{re.escape(separator)}) *'", "".join(lines)))
    n_lines = sum("'" in found for found in marks)
    return n_lines > 1 and n_double <= most_double and n_single > max(n_double, 0.8 * n_opened)


def _separator_of(lines: list[str], origin: Origin) -> str:
    """The one that gives most rows one length; on a tie, the least likely to be part of a cell."""
    dialects = (Dialect(one, _evident_quotes(lines, one, origin) or "double") for one in SEPARATORS)
    merits = {dialect.separator: _merit(lines, dialect, origin.expected) for dialect in dialects}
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
    """Spaces are common in cells, so quotes must show it; or even rows, but for R's header."""
    first_line = next(filter(str.strip, lines), "")
    if not rows or any(other in first_line for other in "\t;|,"):
        return False
    if 2 * sum(bool(_QUOTES_APART.search(line)) for line in lines) > len(rows):
        return True
    header, *below = rows
    has_numbers = any(NUMBER.fullmatch(cell) for cells in below for cell in cells[1:])
    is_plain = has_numbers or '" "' in lines[-1]  # that cells, and not words, are set apart
    has_short_header = '" "' in first_line or (is_plain and lacks_row_names(header, below))
    return len(rows) - n_even <= has_short_header
