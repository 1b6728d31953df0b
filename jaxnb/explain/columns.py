"""Text in aligned columns."""

from collections.abc import Collection, Sequence
from unicodedata import combining, east_asian_width


def aligned(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> str:
    """One line for each row. The columns numbered in `right` are flush right."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(number: int, cell: str) -> str:
        space = " " * (widths[number] - _width(cell))
        return space + cell if number in right else cell + space

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows)


def _width(text: str) -> int:
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)
