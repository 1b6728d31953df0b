"""The last rows of a table, where they only sum it up. A firm may be called Total, though."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import polars as pl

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
_COLUMNS_SUMMED = 16
_FEWEST_ROWS_ABOVE = 4  # with fewer, a row that is not labelled Total may add up by chance
_UNIT = r"\s*[\p{L}°]+$"

Row = Sequence[str]


def n_summary_rows(cells: pl.DataFrame, is_whole: bool) -> int:
    """Totals, means or notes, and any figures after them. Only a whole table can be added up."""
    found = 0
    labels = set()
    most_rows = min(_MOST_ROWS, len(cells) - 2) if cells.width > 1 else 0
    for n_rows in range(1, most_rows + 1):
        row = cells.row(-n_rows)
        label = _label_of(row)
        if label in labels:  # so it is a level, such as the rating Average
            break
        labels |= {label} - {""}
        above = cells[:-n_rows]
        if _is_footnote(row, above) or _is_summary(row, above, is_whole):
            found = n_rows
        if any(row) and not any(form.fullmatch(label) for form in _LABELS):
            break
    return found


def _label_of(row: Row) -> str:
    words = (cell for cell in row if not (_BLANK.fullmatch(cell) or _NUMBER.match(cell)))
    return next(words, "")


def _is_footnote(row: Row, above: pl.DataFrame) -> bool:
    is_alone = bool(FOOTNOTE.fullmatch(row[0])) and not any(row[1:])
    return is_alone and _has_new_blanks(above, [0], range(1, len(row)))


def _has_new_blanks(above: pl.DataFrame, filled: Sequence[int], blanks: Sequence[int]) -> bool:
    """Where all rows above have a value, but for empty records."""
    n_empty = [(above.to_series(place) == "").sum() for place in [*filled[:1], *blanks[:8]]]
    return any(count <= n_empty[0] for count in n_empty[1:])


def _counts_on(cell: str, column: pl.Series) -> bool:
    """A frame that got its totals before it was saved gives them a row number too."""
    last = [*column.tail(2), cell]
    are_whole = all(map(_ROW_NUMBER.fullmatch, last))
    return are_whole and all(int(later) == int(earlier) + 1 for earlier, later in pairwise(last))


def _is_summary(row: Row, above: pl.DataFrame, is_whole: bool) -> bool:
    blanks = [place for place, cell in enumerate(row) if _BLANK.fullmatch(cell)]
    filled = sorted(set(range(len(row))) - set(blanks))
    numbers = [place for place in filled if _NUMBER.match(row[place])]
    words = sorted(set(filled) - set(numbers))
    may_be_data = any(not (TOTAL.fullmatch(row[one]) or _MEAN.fullmatch(row[one])) for one in words)
    if not may_be_data and (words or blanks) and _counts_on(row[0], above.to_series(0)):
        numbers = numbers[1:]
    if len(words) > 3 or any((above.to_series(place) == row[place]).any() for place in words[:1]):
        return False

    has_new_blanks = partial(_has_new_blanks, above, filled, blanks)

    def matches(figure: str) -> Iterator[bool]:
        places = numbers[:_COLUMNS_SUMMED] if is_whole else ()
        return (_is_figure(row[place], above.to_series(place), figure) for place in places)

    if any(TOTAL.fullmatch(row[place]) for place in words):
        return any(matches("sum")) or (len(words) == 1 and has_new_blanks())
    if not (is_whole and numbers) or len(above) < _FEWEST_ROWS_ABOVE:
        return False
    if any(_MEAN.fullmatch(row[place]) for place in words):
        return all(matches("mean"))
    is_telling = len(numbers) > 1 or (has_new_blanks() and len(row[numbers[0]]) > 1)
    return is_telling and all(matches("sum"))


def _is_figure(cell: str, column: pl.Series, figure: str) -> bool:
    """Whether it is the column's sum or mean, but for rounding."""
    written = pl.Series([cell]).str.replace(_UNIT, "")
    for mark in ".,":
        (number,) = parse_numbers(written, mark)
        if not number:
            continue
        bare = column.filter(column != "")
        bare = bare if written[0] == cell else bare.str.replace(_UNIT, "")
        values = parse_numbers(bare, mark).cast(pl.Float64)
        decimals = written[0].partition(mark)[2]
        rounding_error = 10.0 ** -len(decimals) / 2 + 1e-9 * abs(number)
        if (values != 0).sum() > 1 and abs(getattr(values, figure)() - number) <= rounding_error:
            return True
    return False
