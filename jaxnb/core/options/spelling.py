"""How a message names an option: as Python does, or inside a command as its flag."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

NO_VALUE: Any = object()

Spelling = Callable[[str, Any], str]


def as_keyword(name: str, value: Any = NO_VALUE) -> str:
    return name if value is NO_VALUE else f"{name}={value!r}"


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=as_keyword)


def spelt(name: str, value: Any = NO_VALUE) -> str:
    """An option as the user would type it: `day_first=True`, or in a command `--day-first`."""
    return _spelling.get()(name, value)


@contextmanager
def spelling(spell: Spelling) -> Iterator[None]:
    """Inside the block, messages name options by `spell(name, value)`."""
    token = _spelling.set(spell)
    try:
        yield
    finally:
        _spelling.reset(token)
