"""The top of a table: its titles, its header, and any notes under that."""

from collections.abc import Iterator
from itertools import chain, dropwhile, islice, starmap, zip_longest

from jaxnb.core.options.spelling import spelt
from jaxnb.explain.wording import counted
from jaxnb.formats.tables.guesses.header import header_row, lacks_row_names, n_banner_rows
from jaxnb.formats.tables.guesses.notes import n_rows_of_words, notes_below, role_in
from jaxnb.formats.tables.guesses.units import unit_in
from jaxnb.formats.tables.origin import BLANKS, NOT_CALCULATED, Origin, Record

SAMPLE_ROWS = 300


def below_top(origin: Origin, records: Iterator[Record]) -> Iterator[Record]:
    """The records from the first row of data on. The columns get their names in `origin`."""
    reading = origin.reading
    first = islice(records, SAMPLE_ROWS + (reading.header or 0) + (reading.below_header or 0))
    sample = [(line, [cell.strip(BLANKS) for cell in cells]) for line, cells in first]
    filled = [(line, cells) for line, cells in sample if any(cells)]
    if not filled:
        raise ValueError(f"{origin.source} is empty")

    line, header = _no_header(origin, filled) if reading.header == 0 else _header(origin, filled)
    origin.name_columns(header)
    below = [record for record in sample if record[0] > line]
    if reading.header != 0:
        below = below[_n_notes(origin, line, below) :]
    if origin.unit == "row":  # a sheet may have spacing under its header
        below = list(dropwhile(lambda record: not any(record[1]), below))
    return chain(below, records)


def _no_header(origin: Origin, records: list[Record]) -> Record:
    """Blank names, on the line before the first row."""
    n_titles = n_banner_rows([cells for _, cells in records])
    line, cells = records[n_titles]
    if n_titles:
        skipped = counted(n_titles, origin.unit)
        origin.remarks.append(f"The rows start at {origin.unit} {line}; skipped {skipped}.")
    return line - 1 if n_titles else 0, [""] * len(cells)


def _header(origin: Origin, records: list[Record]) -> Record:
    line = origin.reading.header or header_row(origin, records)
    names = dict(records).get(line)
    if names is None:
        raise ValueError(
            f"{origin.source} has no {origin.unit} {line} with names in it; "
            f"correct {spelt('header')}"
        )
    if NOT_CALCULATED in names:
        raise ValueError(f"{origin.place(line)}: a name is a formula without a stored value")
    n_titles = sum(number < line for number, _ in records)
    if n_titles and origin.reading.header is None:
        skipped = counted(n_titles, origin.unit)
        origin.remarks.append(f"The header is {origin.unit} {line}; skipped {skipped} above it.")
    if lacks_row_names(names, [cells for number, cells in records if number > line]):
        origin.remarks.append("The header is one short, so the first column holds the rows' names.")
        names = ["", *names]
    return line, names


def _n_notes(origin: Origin, header: int, below: list[Record]) -> int:
    """The records under the header's line that are not data."""
    if origin.reading.below_header is not None:
        return origin.reading.below_header
    rows = [cells for _, cells in below]
    notes = notes_below(rows)
    columns = zip_longest(notes.get("types", ()), notes.get("roles", ()), fillvalue="")
    origin.roles = dict(zip(origin.names, starmap(role_in, columns), strict=False))
    units = zip(origin.names, map(unit_in, notes.get("units", ())), strict=False)
    origin.units = {name: unit for name, unit in units if unit}
    as_data = spelt("below_header", 0)
    if notes:
        skipped = f"{counted(len(notes), origin.unit)} of {' and '.join(notes)} below the header"
        origin.remarks.append(f"Skipped {skipped} ({as_data} reads all as data).")
    n_rows = len(notes) + n_rows_of_words(rows[len(notes) :])
    if n_rows == len(notes):
        return n_rows

    # Rows of words may be the true names, unless the header is known.
    line, _ = below[len(notes)]
    problem = f"{origin.place(line)} is unlike the rows below it"
    skipping = spelt("below_header", n_rows)
    if origin.reading.header is None and set(origin.expected).isdisjoint(origin.header):
        raise ValueError(
            f"{problem}; give {spelt('header', line)} if it has the names, "
            f"or {skipping} if {origin.unit} {header} has"
        )
    origin.findings.doubt(
        "header", f"{problem}, so it is skipped as {skipping} would; {as_data} reads it"
    )
    return n_rows
