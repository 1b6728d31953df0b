"""What reading a file has shown, which its later chunks and a model's later files go by."""

from dataclasses import dataclass, field

import polars as pl

from jaxnb.formats.tables.dates import utc_offsets, zones_of
from jaxnb.formats.tables.sheet import Sheet
from jaxnb.table.nominal import Level

Choice = str | bool | None  # a value of `decimal` or `day_first`; None if either will do


@dataclass
class Findings:
    """What is known of a file beyond its cells. `typed` adds to it, so later rows are read alike.

    Attributes:
        kinds: Each column's kind, once it is known.
        habits: The values of "decimal" and "day_first" to go by where the cells leave them open.
        levels: For some columns, words that are levels there, though usually missing values.
        warnings: What the user should be told of, once.
        others: The kind of the columns that `kinds` lacks; None to infer it.
        units: Of each column whose numbers have one, in the cells or under the header.
        offsets: From UTC, in minutes, of each column of timestamps that named their zones.
    """

    kinds: dict[str, str] = field(default_factory=dict)
    habits: dict[str, Choice] = field(default_factory=dict)
    levels: dict[str, set[Level]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    others: str | None = None
    units: dict[str, str] = field(default_factory=dict)
    offsets: dict[str, list[int]] = field(default_factory=dict)


def note_zones(sheet: Sheet, cells: pl.Series, findings: Findings) -> None:
    name = cells.name
    zones = zones_of(cells)
    if zones.null_count() == len(zones):
        return
    if name not in findings.offsets:
        sheet.remarks.append(f"Converted {name!r} to UTC.")
    findings.offsets[name] = sorted({*utc_offsets(zones), *findings.offsets.get(name, ())})
    lacks_zone = zones.is_null() & cells.str.contains(":")
    if lacks_zone.any():
        row = lacks_zone.arg_true()[0]
        findings.warnings.append(
            f"{sheet.place(row)}: in column {name!r}, {cells[row]!r} has no zone, though other "
            "cells have one; it is taken for UTC"
        )
