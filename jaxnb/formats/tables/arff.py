"""Weka's ARFF, dense and sparse."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import repeat, starmap, zip_longest
from typing import NamedTuple

from jaxnb.explain.wording import counted
from jaxnb.formats.tables.java_dates import date_reader
from jaxnb.formats.tables.origin import WEIGHT, Origin, Record
from jaxnb.table.limits import check_columns

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s*({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_BEFORE_COMMENT = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+")
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")
_WEIGHT = re.compile(r"[\s,]\{\s*([^\s{},]+)\s*\}$|(?<=\})\{\s*([^\s{},]+)\s*\}$")
_VALUE = re.compile(rf"(?:^ *|[,\t]\s*)((?:{_QUOTED})(?= *(?:[,\t]|$))|[^,\t]*)")
_KINDS = dict.fromkeys(("numeric", "real", "integer"), "number")
_KINDS |= {"string": "text", "date": "date"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class _Attribute(NamedTuple):
    """A declared column. The keys of `levels` are a nominal one's values, in their order."""

    name: str
    kind: str
    levels: dict[str, None]
    read_date: Callable[[str], str] | None = None


def is_arff(lines: Iterator[str]) -> bool:
    _, first = next(_without_comments(lines), (0, ""))
    return bool(re.match(r"@relation\b", first, re.IGNORECASE))


def arff_records(lines: Iterator[str], origin: Origin) -> Iterator[Record]:
    numbered = _without_comments(lines)
    attributes = []
    for number, line in numbered:
        if line.lower().startswith("@data"):
            break
        if not line.lower().startswith("@relation"):
            attributes.append(_attribute(line, origin.place(number), origin.reading.last_year))
            check_columns(len(attributes), origin.source)
    if not attributes:
        raise ValueError(f"{origin.source} declares no @attribute")
    origin.form = "ARFF"
    origin.name_columns([*(attribute.name for attribute in attributes), WEIGHT])
    origin.kinds = {attribute.name: attribute.kind for attribute in attributes} | {WEIGHT: "number"}
    origin.n_implied = sum(len(next(iter(one.levels), "")) for one in attributes)

    def record(number: int, line: str) -> Record:
        place = origin.place(number)
        line, weight = _without_weight(line, place)
        values = (_sparse if line.startswith("{") else _dense)(line, attributes, place)
        return number, [*map(_cell, values, attributes, repeat(place)), weight]

    return starmap(record, numbered)


def _without_comments(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        if "%" in line and (found := _BEFORE_COMMENT.match(line)):
            line = found[0]
        if line := line.strip().removesuffix("\x1a"):
            yield number, line


def _attribute(line: str, place: str, last_year: int | None) -> _Attribute:
    if found := _ATTRIBUTE.match(line):
        name = _unquoted(found[1])
        declared = found[2]
        if declared.startswith("{") and "}" in declared:
            inside = declared[1 : declared.rindex("}")]
            # Weka also divides them at blanks, though people write {New York, Paris}.
            listing = _WORD.findall(inside)
            if "," in inside:
                listing = _between_commas(inside) + listing
            return _Attribute(name, "text", dict.fromkeys(map(_unquoted, listing)))
        kind = _KINDS.get(re.split(r"\W", declared)[0].lower())
        if kind == "date" and (pattern := _unquoted(declared[len("date") :].strip())):
            return _Attribute(name, kind, {}, date_reader(pattern, place, last_year))
        if kind:
            return _Attribute(name, kind, {})
    raise ValueError(f"{place}: expected a numeric, nominal, string or date @attribute, or @data")


def _cell(value: str, attribute: _Attribute, place: str) -> str:
    """Empty for a missing value, and a date in ISO 8601."""
    cell = "" if value == "?" else _unquoted(value)
    name = attribute.name
    if cell and attribute.levels and cell not in attribute.levels:
        problem = f"{cell!r} is not among the values declared for {name!r}"
        raise ValueError(f"{place}: {problem}; declare or correct it")
    try:
        return attribute.read_date(cell) if cell and attribute.read_date else cell
    except ValueError as error:
        problem = f"{cell!r} is not in the date format of {name!r}"
        raise ValueError(f"{place}: {problem} ({error})") from None


def _without_weight(line: str, place: str) -> tuple[str, str]:
    """A row may end in its weight, such as {2}."""
    found = _WEIGHT.search(line) if line.endswith("}") else None
    if not found:
        return line, "1"
    with suppress(ValueError):
        if 0 <= (weight := float(found[1] or found[2])) < math.inf:
            return line[: found.start()].rstrip(" \t,"), f"{weight:.17e}"
    raise ValueError(f"{place}: {found[0].strip(', ')!r} is not a row's weight")


def _dense(line: str, attributes: list[_Attribute], place: str) -> list[str]:
    """Between commas; or else, as Weka reads them, between any commas and blanks."""
    n_wanted = len(attributes)
    values = _between_commas(line)
    if len(values) != n_wanted:
        values = _WORD.findall(line)
    if len(values) != n_wanted:
        raise ValueError(
            f"{place} has {counted(len(values), 'value')} for {counted(n_wanted, 'attribute')}; "
            "quote any value that has a comma or a blank"
        )
    return values


def _between_commas(text: str) -> list[str]:
    values = _VALUE.findall(text) if re.search("['\"\t]", text) else text.split(",")
    return [value.strip() for value in values]


def _sparse(line: str, attributes: list[_Attribute], place: str) -> list[str]:
    """What is not listed is 0, or a nominal attribute's first value."""
    cells = [f"'{next(iter(one.levels))}'" if one.levels else "0" for one in attributes]
    words = _WORD.findall(line[1:].removesuffix("}"))
    for index, value in zip_longest(words[::2], words[1::2], fillvalue=""):
        if not (index.isdecimal() and len(index) < 9 and int(index) < len(cells) and value):
            entry = f"{index} {value}".strip()
            raise ValueError(f"{place}: {entry!r} is not an attribute's number and a value")
        cells[int(index)] = value
    return cells


def _unquoted(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])
