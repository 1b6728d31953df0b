"""The repr of a record of arrays: a screenful that gives each array by its type and shape."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax

_MOST_LINES = 25
_WIDTH = 100
_INDENT = " " * 4
_WIDTH_OF_A_REMAINDER = len(", … 1,000 more),")


def summary(record: object) -> str:
    """A line for each field. One that is too long for that is unfolded, while there is room."""
    parts = _parts(record)
    spare = _MOST_LINES - len(parts) - 2
    lines = []
    for label, value in parts:
        start = _INDENT + label
        inner = _parts(value)
        is_long = len(start + _brief(value)) >= _WIDTH
        is_flat = not any(inner_label or _parts(one) for inner_label, one in inner)
        if is_long and not is_flat and len(inner) < spare:
            spare -= len(inner) + 1
            lines.append(f"{start}{_name(value)}(")
            lines += [_line(2 * _INDENT + inner_label, one) for inner_label, one in inner]
            lines.append(f"{_INDENT}),")
        else:
            lines.append(_line(start, value))
    return "\n".join([f"{_name(record)}(", *lines[: _MOST_LINES - 2], ")"])


def _line(start: str, value: object) -> str:
    """As many of the value's parts as fit on one line, and how many more there are."""
    whole = f"{start}{_brief(value)},"
    parts = _parts(value)
    if len(whole) <= _WIDTH or not parts:
        return whole if len(whole) <= _WIDTH else whole[: _WIDTH - 2] + "…,"
    line = f"{start}{_name(value)}("
    left = len(parts)
    for text in _texts(parts):
        if len(line + text) + _WIDTH_OF_A_REMAINDER > _WIDTH:
            break
        line += f"{text}, "
        left -= 1
    return f"{line}… {left:,} more)," if left < len(parts) else f"{line}…),"


def _brief(value: Any) -> str:
    if parts := _parts(value):
        closing = ",)" if len(parts) == 1 and not _name(value) else ")"
        return f"{_name(value)}({', '.join(_texts(parts))}{closing}"
    if not (hasattr(value, "shape") and hasattr(value, "dtype")):
        return " ".join(repr(value).split())
    is_concrete = hasattr(value, "item") and not isinstance(value, jax.core.Tracer)
    if is_concrete and value.shape == () and getattr(value.dtype, "kind", "") in tuple("biuf"):
        return f"{value.item():.6g}" if value.dtype.kind == "f" else str(value.item())
    return f"{value.dtype}[{','.join(map(str, value.shape))}]"


def _texts(parts: list[tuple[str, object]]) -> Iterable[str]:
    return (label + _brief(value) for label, value in parts)


def _parts(value: Any) -> list[tuple[str, object]]:
    """The fields of a record, each labelled `name=`, or the items of a sequence."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(f"{one.name}=", getattr(value, one.name)) for one in dataclasses.fields(value)]
    if hasattr(value, "_fields"):
        return [(f"{name}=", getattr(value, name)) for name in value._fields]
    return [("", item) for item in value] if isinstance(value, tuple | list) else []


def _name(value: object) -> str:
    return "" if type(value) in (tuple, list) else type(value).__name__
