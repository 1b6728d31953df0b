"""The extent and the text of xls sheets."""

from io import StringIO
from typing import IO

import xlrd

from jaxnb.formats.tables.survey import Survey


def surveys(file: IO[bytes]) -> dict[str, Survey]:
    """Xlrd, unlike calamine, neither fills in empty cells nor copies a text that cells share."""
    content = file.read()
    book = xlrd.open_workbook(
        file_contents=content, ragged_rows=True, ignore_workbook_corruption=True, logfile=StringIO()
    )
    return {one.name: Survey(one.nrows, one.ncols, _n_characters(one)) for one in book.sheets()}


def _n_characters(sheet: xlrd.sheet.Sheet) -> int:
    rows = map(sheet.row_values, range(sheet.nrows))
    return sum(len(value) for row in rows for value in filter(None, row) if isinstance(value, str))
