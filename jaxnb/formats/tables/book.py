"""Opening a spreadsheet file, of any size that it claims: xlsx, and also xls and ods."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import IO, Any
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from jaxnb.core.options.checks import suggestion
from jaxnb.formats.expansion import PIECE, WORKBOOK, TooLarge, check_unpacked
from jaxnb.formats.tables import ods, xls, xlsx
from jaxnb.formats.tables.origin import NOT_CALCULATED
from jaxnb.formats.tables.survey import Range, Survey
from jaxnb.formats.text import size_of, start_of

Cells = tuple[list[list[Any]], list[Range]]  # the rows, and the merged ranges


class Workbook:
    """Each sheet is surveyed before calamine reads it."""

    def __init__(self, file: IO[bytes], source: str) -> None:
        self._source = source
        self._allowance = WORKBOOK(size_of(file))
        self._last: dict[str, Cells] = {}
        with _damage_named(source):
            archive = ZipFile(file) if start_of(file, 2) == b"PK" else None
            # Calamine reads all the sheets of an xls or ods file as it opens it.
            found = _of_zip(archive, size_of(file), source) if archive else xls.surveys(file)
            surveys = [
                survey.charged(self._allowance, f"{source}, sheet {number}")
                for number, survey in enumerate(found, 1)
            ]
            path = xlsx.book_in(archive) if archive else None
            self._of_xlsx = cache(partial(xlsx.survey, archive, path)) if archive and path else None
            self._is_ods = bool(archive and not path)
            file.seek(0)
            self._book = CalamineWorkbook.from_filelike(file)
            self._surveys = dict(zip(self._book.sheet_names, surveys, strict=False))
            sheets = self._book.sheets_metadata
            self.visible = [one.name for one in sheets if one.visible == SheetVisibleEnum.Visible]
            self.visible = self.visible or [sheets[0].name]

    def named(self, wanted: str | int) -> str:
        names = self._book.sheet_names
        if isinstance(wanted, str) and wanted in names:
            return wanted
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise ValueError(f"{self._source} has no sheet {wanted!r}; {suggestion(wanted, names)}")

    def has_cells(self, name: str) -> bool:
        with _damage_named(self._source):
            return bool((self._of_xlsx(name) if self._of_xlsx else self._surveys[name]).n_rows)

    def cells(self, name: str) -> Cells:
        if name not in self._last:
            with _damage_named(self._source):
                self._last = {name: self._read(name)}
        return self._last[name]

    def _read(self, name: str) -> Cells:
        where = f"{self._source}, sheet {name!r}"
        of_xlsx = self._of_xlsx and self._of_xlsx(name).charged(self._allowance, where)
        survey = of_xlsx or self._surveys[name]
        sheet = self._book.get_sheet_by_name(name, load_merged_cells=not self._is_ods)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        merged = ods.merged_ranges(survey, rows) if self._is_ods else sheet.merged_cell_ranges
        if survey.uncalculated:  # they may lie beyond the last cell that has a value
            rows += [[]] * (survey.n_rows - len(rows))
            rows = [cells + [""] * (survey.n_columns - len(cells)) for cells in rows]
        for row, column in survey.uncalculated:
            rows[row][column] = NOT_CALCULATED
        merged = [one for one in merged if one[0][0] < len(rows) and one[0][1] < len(rows[0])]
        n_bytes = sum(_filled_size(one, rows) for one in merged)
        self._allowance.spend(n_bytes, f"{where} has huge merged cells", "unmerge them")
        return rows, merged


def _of_zip(archive: ZipFile, size: int, source: str) -> Iterable[Survey]:
    """The surveys of an ods file. An xlsx sheet is surveyed only if it is wanted."""
    members = map(archive.open, archive.infolist())
    check_unpacked(members, WORKBOOK(size), source, "save it as CSV")
    return ods.surveys(archive) if ods.CONTENT in archive.namelist() else ()


def _filled_size(merged: Range, rows: list[list[Any]]) -> int:
    """Once its value stands in all the cells that it covers."""
    (top, left), (bottom, right) = merged
    area = (min(bottom + 1, len(rows)) - top) * (min(right + 1, len(rows[0])) - left)
    return area * (PIECE + len(str(rows[top][left])))


@contextmanager
def _damage_named(source: str) -> Iterator[None]:
    try:
        yield
    except (TooLarge, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a panic in calamine is no Exception, and has no public class
        cause = "a part is missing" if isinstance(error, LookupError) else error
        raise ValueError(
            f"{source} cannot be read as a spreadsheet: it is damaged, cut short, locked, or of "
            f"another format ({cause})"
        ) from None
