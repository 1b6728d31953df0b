"""A file that is being read: what is asked of it, and what its reader has found so far."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from jaxnb.core.options.checks import suggestion
from jaxnb.formats.tables.findings import Findings
from jaxnb.formats.tables.reading import Reading
from jaxnb.table.cells import check_distinct
from jaxnb.table.limits import check_columns

NOT_CALCULATED = "#NOT-CALCULATED"  # stands for a formula without a stored value
WEIGHT = "\0weight"  # the column of a file's row weights; no text can have this name
# With the byte-order mark that joining two files leaves, and the end of a file in DOS.
BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\ufeff\x1a"

Record = tuple[int, list[str]]  # the line on which it starts, and its cells


@dataclass
class Origin:
    """The caller gives the first fields, and the format's reader fills in the rest."""

    source: str
    reading: Reading
    findings: Findings = field(default_factory=Findings)
    expected: Sequence[str] = ()  # the columns that it must have; they help to find the header
    only: bool = False  # whether the other columns are skipped
    rows: int | None = None  # in a chunk; None for the whole table

    form: str = ""  # such as "semicolons, utf-8"
    unit: str = "line"  # what it calls its lines
    separator: str | None = None  # it hints at the decimal mark
    header: Sequence[str] = ()  # as written
    names: Sequence[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)  # that it declares for its columns
    roles: Mapping[str, str] = field(default_factory=dict)  # "nominal" or "ignored", likewise
    units: Mapping[str, str] = field(default_factory=dict)  # from a row under the header
    quoted: Collection[str] = ()  # the words for a missing value that it puts in quotes somewhere
    exact: Collection[str] = ()  # the columns with numbers that it stores as such, and not as text
    n_implied: int = 0  # the characters that a row has without writing them, as in sparse ARFF
    remarks: list[str] = field(default_factory=list)  # on what was guessed

    def place(self, line: int) -> str:
        return f"{self.source}, {self.unit} {line}"

    def is_nominal(self, name: str) -> bool:
        """By the word of the file, or of the user."""
        return self.roles.get(name) == "nominal" or name in self.reading.categorical

    def name_columns(self, header: Sequence[str]) -> None:
        check_columns(len(header) - (WEIGHT in header), self.source)
        on_one_line = (name.replace("\n", " ") for name in header)
        self.header = header
        self.names = [name or f"column {number}" for number, name in enumerate(on_one_line, 1)]
        check_distinct(self.names, self.source)
        self.refuse_patterns(self.names)

    def refuse_patterns(self, names: Collection[str]) -> None:
        """Polars can hold a column of such a name, but cannot compute with it."""
        if patterns := [name for name in names if name.startswith("^") and name.endswith("$")]:
            raise ValueError(f"{self.source}: rename {patterns[0]!r}, a pattern to polars")

    def selected(self, names: list[str]) -> list[str]:
        """Those of the file's columns that are to be read."""
        present = set(names)
        needed = dict.fromkeys([*self.expected, *self.reading.categorical])
        if absent := [name for name in needed if name not in present]:
            others = [name for name in names if name not in needed and name != WEIGHT]
            hint = f"; {suggestion(absent[0], others)}" if others else ""
            missed = " or ".join(map(repr, absent[:12]))
            raise ValueError(f"{self.source} has no column {missed}{hint}")
        return list(dict.fromkeys([*self.expected, *present & {WEIGHT}])) if self.only else names
