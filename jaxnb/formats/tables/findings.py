"""What reading a file has shown, which its later chunks and a model's later files go by."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import polars as pl

from jaxnb.runtime.warning import warn
from jaxnb.table.nominal import Level

_VALUES_REMEMBERED = 1000

Choice = str | bool | None  # a value of `decimal` or `day_first`; None if either will do


@dataclass
class Findings:
    """What is known of a file beyond its cells. `typed` adds to it, for the later rows."""

    kinds: dict[str, str] = field(default_factory=dict)  # of each column, once it is known
    # The values of "decimal" and "day_first" to go by where the cells leave them open.
    habits: dict[str, Choice] = field(default_factory=dict)
    # For some columns, words that are levels there, though usually missing values.
    levels: dict[str, set[Level]] = field(default_factory=dict)
    doubted: set[Hashable] = field(default_factory=set)  # what the user has been warned of
    others: str | None = None  # the kind of the columns that `kinds` lacks; None to infer it
    units: dict[str, str] = field(default_factory=dict)  # of the columns whose numbers have one
    # From UTC, in minutes, of each column of timestamps that named their zones.
    offsets: dict[str, list[int]] = field(default_factory=dict)
    earlier: dict[str, pl.Series] = field(default_factory=dict)  # some values of earlier chunks

    def remember(self, chunk: pl.DataFrame) -> None:
        for column in chunk:
            if column.count():
                self.earlier[column.name] = self.with_earlier(column).head(_VALUES_REMEMBERED)

    def with_earlier(self, column: pl.Series) -> pl.Series:
        """Its distinct values, after those of the earlier chunks that had its type."""
        earlier = self.earlier.get(column.name, column[:0])
        both = pl.concat([earlier, column]) if earlier.dtype == column.dtype else column
        return both.drop_nulls().unique(maintain_order=True)

    def doubt(self, subject: Hashable, message: str) -> None:
        """Warn of a guess that the file does not prove, once for each subject."""
        if subject not in self.doubted:
            self.doubted.add(subject)
            warn(message)
