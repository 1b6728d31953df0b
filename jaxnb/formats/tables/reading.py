"""The user's options for reading a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jaxnb.core.options.checks import check_choice, check_integer
from jaxnb.core.options.spelling import spelt

# The words that are missing values, before `na` adds to them and `not_na` takes from them.
MISSING = ("?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "\\N")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Reading:
    """How to read a file; `read_table` describes the options. What is None is guessed."""

    sheet: str | int | None = None
    separator: str | None = None
    encoding: str | None = None
    header: int | None = None
    decimal: str | None = None
    day_first: bool | None = None
    na: Sequence[str] = ()
    not_na: Sequence[str] = ()
    categorical: Sequence[str] = ()
    fold_case: bool = False
    quotes: str | None = None
    below_header: int | None = None
    footer: int | None = None
    last_year: int | None = None

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (None, ".", ","))
        check_choice("quotes", self.quotes, (None, "double", "single", "backslash", "none"))
        for name in ("header", "below_header", "footer"):
            check_integer(name, getattr(self, name), 0, also=(None,))
        check_integer("last_year", self.last_year, 100, 9999, also=(None,))
        separator = self.separator and _SEPARATOR_NAMES.get(self.separator, self.separator)
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError(
                f"{spelt('separator')} must be one character, tab or space, not {separator!r}"
            )
        object.__setattr__(self, "separator", separator)
        for name in ("na", "not_na", "categorical"):
            object.__setattr__(self, name, _as_words(getattr(self, name)))


def _as_words(given: object) -> tuple[str, ...]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return () if given in (None, "") else (str(given),)
