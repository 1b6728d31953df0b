"""Opening a spreadsheet file, of any size that it claims: xlsx, and also xls and ods."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from jaxnb.core.options.checks import suggestion
from jaxnb.formats.expansion import PIECE, WORKBOOK, TooLarge, unpacked_sizes
from jaxnb.formats.tables import ods, xls, xlsx
from jaxnb.formats.tables.origin import NOT_CALCULATED
from jaxnb.formats.tables.survey import Range, Survey
from jaxnb.formats.text import size_of, start_of

Cells = tuple[list[list[Any]], list[Range]]  # the rows, and the merged ranges


class Workbook:
    """Each sheet is surveyed before calamine reads it."""

    def __init__(self, file: IO[bytes], source: str) -> None:
        self._source = source
        self._size = size_of(file)
        self._expanded: dict[str, int] = {}
        self._last: dict[str, Cells] = {}
        with _damage_named(source):
            self._archive = ZipFile(file) if start_of(file, 2) == b"PK" else None
            self._surveys = _surveys_of(self._archive, file, source)
            # Calamine reads all the sheets of an xls or ods file as it opens it.
            earlier = 0
            for name, survey in self._surveys.items():
                survey.check(self._size, f"{source}, sheet {name!r}", earlier)
                earlier += survey.expanded
            file.seek(0)
            self._book = CalamineWorkbook.from_filelike(file)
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
            return bool(self._survey(name).n_rows)

    def cells(self, name: str) -> Cells:
        if name not in self._last:
            with _damage_named(self._source):
                self._last = {name: self._read(name)}
        return self._last[name]

    def _survey(self, name: str) -> Survey:
        if self._archive and xlsx.BOOK in self._archive.namelist():
            return xlsx.survey(self._archive, name)
        return self._surveys[name]

    def _read(self, name: str) -> Cells:
        survey = self._survey(name)
        where = f"{self._source}, sheet {name!r}"
        self._expanded[name] = 0
        survey.check(self._size, where, sum(self._expanded.values()))
        self._expanded[name] = survey.expanded
        is_ods = bool(self._archive and self._surveys)
        sheet = self._book.get_sheet_by_name(name, load_merged_cells=not is_ods)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        merged = ods.merged_ranges(survey, rows) if is_ods else sheet.merged_cell_ranges
        # Such cells may lie beyond the last that has a value.
        height = max([len(rows), *(row + 1 for row, _ in survey.uncalculated)])
        width = max([0, *map(len, rows[:1]), *(column + 1 for _, column in survey.uncalculated)])
        rows += [[] for _ in range(height - len(rows))]
        for cells in rows:
            cells += [""] * (width - len(cells))
        for row, column in survey.uncalculated:
            rows[row][column] = NOT_CALCULATED
        merged = [one for one in merged if one[0][0] < height and one[0][1] < width]
        survey.check(self._size, where, sum(_filled_size(one, rows) for one in merged))
        return rows, merged


def _surveys_of(archive: ZipFile | None, file: IO[bytes], source: str) -> dict[str, Survey]:
    """Of an xls or ods file. An xlsx sheet is surveyed only if it is wanted."""
    if not archive:
        return xls.surveys(file.read())
    sizes = unpacked_sizes(map(archive.open, archive.infolist()))
    WORKBOOK.check(sizes, size_of(file), f"{source} unpacks to too much", "save it as CSV")
    if "xl/workbook.bin" in map(str.lower, archive.namelist()):
        raise ValueError("save xlsb as xlsx")
    return ods.surveys(archive) if ods.CONTENT in archive.namelist() else {}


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
