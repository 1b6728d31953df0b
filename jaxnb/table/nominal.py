"""Text, booleans and categories as the codes 0, 1, ... of their levels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float32, Float64, Integer, Shaped

from jaxnb.table.cells import Cells, Coded

Level = str | int | float | bool
_SMALL_RANGE = 2**16


@dataclass(frozen=True, eq=False)
class NominalColumn:
    """How a column of text, booleans or categories is encoded.

    A column that was empty in training is a nominal one without levels.

    Attributes:
        levels: All text, all numbers or all booleans. They ascend, but `extended` appends.
        ignored: Whether the model has no use for the column. It then never has any levels.
    """

    name: str
    levels: tuple[Level, ...]
    ignored: bool = False

    @classmethod
    def learn(cls, cells: Cells) -> tuple["NominalColumn", Float32[np.ndarray, " rows"]]:
        """The encoding of a training column, and its codes."""
        found, index = distinct(cells)
        levels = as_levels(found)
        column = cls(cells.name, tuple(sorted(set(levels))))
        return column, column._codes(levels, index)

    @cached_property
    def code_of(self) -> dict[Level, int]:
        return {level: number for number, level in enumerate(self.levels)}

    def encode(self, cells: Cells) -> Float32[np.ndarray, " rows"]:
        """A level unseen in training becomes a missing value. 1, 1.0 and "1" are one level."""
        found, index = distinct(cells)
        return self._codes(self._like_ours(found), index)

    def extended(self, cells: Cells) -> "NominalColumn":
        """With the new levels in `cells` after its own, so that their codes stay."""
        if not self.levels:
            return self if self.ignored else self.learn(cells)[0]
        found, _ = distinct(cells)
        new = set(self._like_ours(found)) - set(self.levels)
        return replace(self, levels=(*self.levels, *sorted(new, key=str)))

    def _like_ours(self, found: Shaped[np.ndarray, " distinct"]) -> list[Level]:
        levels = as_levels(found)
        ours_are_text = self.levels and isinstance(self.levels[0], str)
        if not ours_are_text:
            return list(map(_as_number, levels))
        if found.dtype.kind not in "iuf":
            return list(map(_as_text, levels))
        # A dataframe reads the code "007" as 7.
        spellings: dict[Level, list[Level]] = {}
        for level in self.levels:
            spellings.setdefault(_as_number(level), []).append(level)
        unambiguous = {number: ours[0] for number, ours in spellings.items() if len(ours) == 1}
        return [unambiguous.get(level, _as_text(level)) for level in levels]

    def _codes(
        self, levels: list[Level], index: Integer[np.ndarray, " rows"]
    ) -> Float32[np.ndarray, " rows"]:
        codes = [self.code_of.get(level, np.nan) for level in levels]
        return np.array([*codes, np.nan], np.float32)[index]  # the index −1 finds the NaN


def distinct(cells: Cells) -> Coded:
    """The values that occur, ascending unless they are objects, and each row's place among them."""
    if cells.coded:
        return cells.coded
    if not cells.missing.any():
        return _unique(cells.values)
    found, index_of_present = _unique(cells.values[~cells.missing])
    index = np.full(len(cells.values), -1)
    index[~cells.missing] = index_of_present
    return found, index


def _unique(values: Shaped[np.ndarray, " rows"]) -> Coded:
    """`np.unique`, without sorting where that is impossible or needless."""
    if values.dtype == object:
        place = {value: number for number, value in enumerate(dict.fromkeys(values))}
        found = np.fromiter(place, object, len(place))
        index = np.fromiter(map(place.__getitem__, values), np.intp, len(values))
        return found, index
    are_integers = values.dtype.kind in "iu" and len(values) > 0
    if are_integers and values.min() >= 0 and values.max() < _SMALL_RANGE:
        small = values.astype(np.intp, copy=False)
        occurs = np.bincount(small) > 0
        found = np.flatnonzero(occurs).astype(values.dtype)
        index = small if occurs.all() else (np.cumsum(occurs) - 1)[small]
        return found, index
    return np.unique(values, return_inverse=True)


def as_numbers(cells: Cells) -> Float64[np.ndarray, " rows"]:
    """NaN for what is no number, nor text that spells one."""
    found, index = distinct(cells)
    parsed = map(_as_number, as_levels(found))
    numbers = [np.nan if isinstance(one, str | bool) else one for one in parsed]
    return np.array([*numbers, np.nan], float)[index]


def as_levels(found: Shaped[np.ndarray, " distinct"]) -> list[Level]:
    if found.dtype == object:
        return [_as_text(value) for value in found]
    if found.dtype.kind == "M":
        return np.datetime_as_string(found, "auto").tolist()
    if found.dtype.kind == "f":
        # Through text, float32's 0.1 is 0.1.
        return [_whole_if_possible(float(str(value))) for value in found]
    return found.tolist()


def _whole_if_possible(value: float) -> float | int:
    """Missing values make a dataframe turn integers into floats."""
    return int(value) if value.is_integer() else value


def _as_text(value: object) -> str:
    return str(_whole_if_possible(value) if isinstance(value, float) else value)


def _as_number(level: Level) -> Level:
    if not isinstance(level, str):
        return level
    for parse in (int, float):
        try:
            return parse(level)
        except ValueError:
            pass
    return {"true": True, "false": False}.get(level.lower(), level)
