"""The last rows of a table, where they only sum it up. A firm may be called Total, though."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from jaxnb.formats.numbers import parse_numbers

TOTAL = re.compile(
    r"\W*(?:grand |sub-?|overall |column )?"
    r"(?:totals?|totale?s?|totaal|sum|summe|somme|suma|gesamt(?:summe)?)\W*",
    re.IGNORECASE,
)
_MEAN = re.compile(r"\W*(?:average|avg|mean|mittelwert|moyenne)\W*", re.IGNORECASE)
_OTHER_FIGURE = re.compile(
    r"(?:count|n|min|max|median|std|sd)\W*|(?:source|note)s?:.*", re.IGNORECASE
)
_BLANK = re.compile(r"-*|NA|N/A|NaN|#.*")
_MOST_ROWS = 8
_COLUMNS_SUMMED = 16
_FEWEST_ROWS_ABOVE = 4  # with fewer, a row that is not labelled Total may add up by chance
_UNIT = r"\s*[\p{L}°]+$"

Row = Sequence[str]


def n_summary_rows(cells: pl.DataFrame, is_whole: bool) -> int:
    """Totals or means, and any figures or notes after them. Only a whole table can be added up."""
    found = 0
    most_rows = min(_MOST_ROWS, len(cells) - 2) if cells.width > 1 else 0
    for n_rows in range(1, most_rows + 1):
        row = cells.row(-n_rows)
        if _is_summary(row, cells[:-n_rows], is_whole):
            found = n_rows
        label = next(filter(None, row), None)
        if label and not any(form.fullmatch(label) for form in (TOTAL, _MEAN, _OTHER_FIGURE)):
            break
    return found


def _is_summary(row: Row, above: pl.DataFrame, is_whole: bool) -> bool:
    blanks = [place for place, cell in enumerate(row) if _BLANK.fullmatch(cell)]
    filled = sorted(set(range(len(row))) - set(blanks))
    numbers = [place for place in filled if re.match(r"\W*\d", row[place])]
    words = sorted(set(filled) - set(numbers))
    if len(words) > 3 or any((above.to_series(place) == row[place]).any() for place in words[:1]):
        return False

    def has_new_blanks() -> bool:
        """Where all rows above have a value, but for empty records."""
        n_empty = [(above.to_series(place) == "").sum() for place in [*filled[:1], *blanks[:8]]]
        return any(count <= n_empty[0] for count in n_empty[1:])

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
