"""One Schema for a table whose rows lie on several hosts."""

from dataclasses import replace
from typing import TypedDict

import numpy as np

from jaxnb.core.options.checks import listed
from jaxnb.runtime.devices import Devices
from jaxnb.table.nominal import Level, NominalColumn
from jaxnb.table.numeric import NumericColumn, TimeUnit
from jaxnb.table.schema import Column, Schema
from jaxnb.table.targets import encode_labels


class _Encoding(TypedDict):
    """How one host would encode a numeric column."""

    unit: TimeUnit | None
    origin: float
    scale: float
    type: str
    levels: list[Level]
    source: str | None


_Summary = list[Level] | _Encoding  # travels between the hosts as JSON


def agreed(schema: Schema, devices: Devices) -> Schema:
    """One Schema from each host's own: every level and class, and one scale for each column."""
    own = {
        "columns": {column.name: _summary(column) for column in schema.columns},
        "classes": schema.classes.tolist(),
    }
    hosts = devices.from_each_host(own)
    names = list(hosts[0]["columns"])
    for number, host in enumerate(hosts):
        if different := set(host["columns"]) ^ set(names):
            raise ValueError(
                f"hosts 0 and {number} must have the same columns, "
                f"but differ in {listed(sorted(different))}"
            )
    columns = [_merged(name, [host["columns"][name] for host in hosts]) for name in names]
    labels = [label for host in hosts for label in host["classes"]]
    classes, _ = encode_labels(labels, len(labels))
    return replace(schema, columns=tuple(columns), classes=classes)


def _summary(column: Column) -> _Summary:
    if isinstance(column, NominalColumn):
        return list(column.levels)
    return _Encoding(
        unit=column.unit,
        origin=column.origin,
        scale=column.scale,
        type=column.knots.dtype.name,
        levels=list(column.levels),
        source=column.source,
    )


def _kind(summary: _Summary) -> str:
    if isinstance(summary, list):
        return "text" if isinstance(summary[0], str) else "categories"
    return "dates" if summary["unit"] else "numbers"


def _merged(name: str, summaries: list[_Summary]) -> Column:
    kinds = {_kind(summary) for summary in summaries if summary}  # it may be empty on some hosts
    if len(kinds) > 1:
        conflict = " on some hosts and ".join(sorted(kinds))
        raise ValueError(f"column {name!r} holds {conflict} on others")
    encodings = [summary for summary in summaries if not isinstance(summary, list)]
    if not encodings:
        levels = {level for summary in summaries for level in summary}
        return NominalColumn(name, tuple(sorted(levels)))
    chosen = max(encodings, key=_care_needed)
    if any(encoding["levels"] != chosen["levels"] for encoding in encodings):
        raise ValueError(f"the ordered category {name!r} must have the same levels on all hosts")
    column = NumericColumn(name, chosen["unit"], chosen["origin"], chosen["scale"])
    knots = np.zeros(0, chosen["type"])
    return replace(column, knots=knots, levels=tuple(chosen["levels"]), source=chosen["source"])


def _care_needed(encoding: _Encoding) -> tuple[bool, bool, bool]:
    """The host whose values float32 suits least decides for all."""
    has_large_integers = encoding["type"] != "float64"
    is_scaled = encoding["scale"] != 1
    is_shifted = bool(encoding["origin"])
    return has_large_integers, is_scaled, is_shifted
