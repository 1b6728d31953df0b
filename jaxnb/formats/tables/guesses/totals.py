"""The last rows of a table, where they only sum it up. A firm may be called Total, though."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import or_
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float

from jaxnb.formats.tables.numbers import parse_numbers

TOTAL = re.compile(
    r"\W*(?:grand |sub-?|overall |column )?"
    r"(?:totals?|totale?s?|totaal|sum|summe|somme|suma|gesamt(?:summe)?)\W*",
    re.IGNORECASE,
)
_MEAN = re.compile(r"\W*(?:average|avg|mean|mittelwert|moyenne)\W*", re.IGNORECASE)
_OTHER_FIGURE = re.compile(r"(?:count|n|min|max|median|std|sd)\W*", re.IGNORECASE)
FOOTNOTE = re.compile(r"(?:source|note)s?:.*", re.IGNORECASE)
_LABELS = (TOTAL, _MEAN, _OTHER_FIGURE, FOOTNOTE)
_NUMBER = re.compile(r"\W*\d")
_ROW_NUMBER = re.compile("[0-9]{1,12}")
_BLANK = re.compile(r"-*|NA|N/A|NaN|#.*")
_MOST_ROWS = 8
_DECIMAL_POINT = r"\.(\d\d?|\d{4,})(\D|$)"
_VALUES_GLANCED_AT = 100
_COLUMNS_SUMMED = 64
_FEWEST_ROWS_ABOVE = 4  # with fewer, a row that is not labelled Total may add up by chance
_UNIT = r"\s*[\p{L}°]+$"

Row = Sequence[str]
# By a column's number and a decimal mark: its sum, its number of values, and of nonzero ones.
Sums = dict[tuple[int, str], Float[np.ndarray, " 3"]]


class _Verdict(NamedTuple):
    is_summary: bool
    is_proven: bool = True


def add_up(cells: pl.DataFrame, sums: Sums) -> None:
    """So that a file's totals can be told after its chunks are gone."""
    for place, column in enumerate(cells.get_columns()[:_COLUMNS_SUMMED]):
        for mark, figures in _figures_of(column).items():
            sums[place, mark] = figures + sums.get((place, mark), 0)


def _figures_of(column: pl.Series) -> dict[str, Float[np.ndarray, " 3"]]:
    """By each decimal mark that it may have."""
    column = column.filter(column.str.contains(r"^\W*\d"))
    first = column.head(_VALUES_GLANCED_AT)
    if first.str.contains(_UNIT).any():
        column = column.str.replace(_UNIT, "")
    if not column.str.contains("[.,]").any():
        return dict.fromkeys(".,", _summed(parse_numbers(column, ".")))
    marks = "." if first.str.contains(_DECIMAL_POINT).any() else ".,"
    return {mark: _summed(parse_numbers(column, mark)) for mark in marks}


def _summed(values: pl.Series) -> Float[np.ndarray, " 3"]:
    return np.array([values.cast(pl.Float64).sum(), values.count(), (values != 0).sum()], float)


def summary_rows(cells: pl.DataFrame, earlier: Sums) -> tuple[int, list[int]]:
    """How many of the last rows are totals, means or notes, or figures after those.

    Also the rows that look like totals, with nothing to prove it.
    """
    found = 0
    unproven = []
    labels = set()
    most_rows = min(_MOST_ROWS, len(cells) - 2) if cells.width > 1 else 0
    for n_rows in range(1, most_rows + 1):
        row = cells.row(-n_rows)
        label = _label_of(row)
        if label in labels:  # so it is a level, such as the rating Average
            break
        labels |= {label} - {""}
        above = cells[:-n_rows]
        verdict = _verdict_on(row, above, earlier)
        if not verdict.is_proven:
            unproven.append(len(above))
        if verdict.is_summary:
            found = n_rows
        if any(row) and not any(form.fullmatch(label) for form in _LABELS):
            break
    return found, unproven


def _label_of(row: Row) -> str:
    words = (cell for cell in row if not (_BLANK.fullmatch(cell) or _NUMBER.match(cell)))
    return next(words, "")


def _has_new_blanks(above: pl.DataFrame, filled: Sequence[int], blanks: Sequence[int]) -> bool:
    """Where all rows above have a value, but for empty records."""
    n_empty = [(above.to_series(place) == "").sum() for place in [*filled[:1], *blanks[:8]]]
    return any(count <= n_empty[0] for count in n_empty[1:])


def _counts_on(cell: str, column: pl.Series) -> bool:
    """A frame that got its totals before it was saved gives them a row number too."""
    last = [*column.tail(2), cell]
    are_whole = all(map(_ROW_NUMBER.fullmatch, last))
    return are_whole and all(int(later) == int(earlier) + 1 for earlier, later in pairwise(last))


def _verdict_on(row: Row, above: pl.DataFrame, earlier: Sums) -> _Verdict:
    is_a_note = FOOTNOTE.fullmatch(row[0]) and not any(row[1:])
    if is_a_note and _has_new_blanks(above, [0], range(1, len(row))):
        return _Verdict(True)
    blanks = [place for place, cell in enumerate(row) if _BLANK.fullmatch(cell)]
    filled = sorted(set(range(len(row))) - set(blanks))
    numbers = [place for place in filled if _NUMBER.match(row[place])]
    words = sorted(set(filled) - set(numbers))
    may_be_data = any(not (TOTAL.fullmatch(row[one]) or _MEAN.fullmatch(row[one])) for one in words)
    if not may_be_data and (words or blanks) and _counts_on(row[0], above.to_series(0)):
        numbers = numbers[1:]
    if len(words) > 3 or any((above.to_series(place) == row[place]).any() for place in words[:1]):
        return _Verdict(False)

    numbers = [place for place in numbers if place < _COLUMNS_SUMMED]

    def matches(figure: str) -> Iterator[bool]:
        for place in numbers:
            own = _figures_of(above.to_series(place))
            yield any(
                _is_figure(row[place], mark, figures + earlier.get((place, mark), 0), figure)
                for mark, figures in own.items()
            )

    if any(TOTAL.fullmatch(row[place]) for place in words):
        sums = list(matches("sum"))
        if any(sums):
            return _Verdict(True, is_proven=all(map(or_, sums, matches("mean"))))
        return _Verdict(False) if len(words) > 1 else _Verdict(not sums, is_proven=False)
    if not numbers or len(above) < _FEWEST_ROWS_ABOVE:
        return _Verdict(False)
    if any(_MEAN.fullmatch(row[place]) for place in words):
        return _Verdict(all(matches("mean")))
    is_telling = len(numbers) > 1 or (
        len(row[numbers[0]]) > 1 and _has_new_blanks(above, filled, blanks)
    )
    return _Verdict(is_telling and all(matches("sum")))


def _is_figure(cell: str, mark: str, figures: Float[np.ndarray, " 3"], figure: str) -> bool:
    """Whether it is a column's sum or mean, but for rounding."""
    written = pl.Series([cell]).str.replace(_UNIT, "")
    (number,) = parse_numbers(written, mark)
    total, count, n_nonzero = figures.tolist()
    if not number or n_nonzero < 2:
        return False
    rounding_error = 10.0 ** -len(written[0].partition(mark)[2]) / 2 + 1e-9 * abs(number)
    if figure == "mean":
        return abs(total / count - number) <= rounding_error
    # The terms may have been rounded too.
    return abs(total - number) <= rounding_error + min(count * rounding_error, abs(number) / 500)
