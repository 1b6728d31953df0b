"""Checks on arguments, with messages that name the cause and spell the name as the user would."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from math import inf
from numbers import Integral, Real
from typing import Any

from jaxnb.core.options.spelling import spelt


def suggestion(word: object, known: Iterable[object]) -> str:
    """The end of a message about a mistyped name: the nearest known name, or else all of them."""
    names = list(known)
    by_spelling = {str(name).lower(): name for name in names}
    if nearest := get_close_matches(str(word).lower(), by_spelling, n=1):
        return f"did you mean {by_spelling[nearest[0]]!r}?"
    return f"choose from {listed(names)}"


def listed(names: Collection[object], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    shown = ", ".join(repr(name) for name in list(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def alternatives(values: Iterable[object]) -> str:
    """Values for a sentence: `"a", "b" or None`."""
    *others, last = (f'"{value}"' if isinstance(value, str) else str(value) for value in values)
    return f"{', '.join(others)} or {last}" if others else last


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{spelt(name, value)} is not known; {suggestion(value, choices)}")


def check_integer(
    name: str, value: object, least: int, most: float = inf, also: Collection[str | None] = ()
) -> None:
    """`also` lists what may stand in place of a number."""
    if isinstance(value, str | None) and value in also:
        return
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return
    bounds = f"of at least {least}" if most == inf else f"from {least} to {most}"
    raise ValueError(f"{_subject(name, also)} must be a whole number {bounds}, not {value!r}")


def check_number(
    name: str, value: object, least: float = 0, most: float = inf, also: Collection[str | None] = ()
) -> None:
    """Arrays pass unchecked, since they may be tracers. `also` is as in `check_integer`."""
    if isinstance(value, str | None) and value in also:
        return
    if hasattr(value, "shape") and not isinstance(value, Real | str):
        return
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if least <= number <= most and number != inf:
            return
    bounds = f"of at least {least:g}" if most == inf else f"from {least:g} to {most:g}"
    raise ValueError(f"{_subject(name, also)} must be a finite number {bounds}, not {value!r}")


def check_pairs(name: str, pairs: Iterable[object]) -> tuple[tuple[Any, Any], ...]:
    """The pairs (parent, child), as tuples."""
    checked = []
    for pair in pairs:
        ends = tuple(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else ()
        if len(ends) != 2:
            raise ValueError(f"{spelt(name)} must list pairs (parent, child), not {pair!r}")
        checked.append(ends)
    return tuple(checked)


def _subject(name: str, also: Collection[str | None]) -> str:
    has_words = any(also)
    return f"{spelt(name)}, unless {alternatives(also)}," if has_words else spelt(name)
