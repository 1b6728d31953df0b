"""Numbers and dates as float32, without losing their order.

A column that float32 holds exactly goes to the device as it is. Any other goes as
`(value − origin) / scale`, moved by the least amount that keeps one promise: for each of the
column's *knots* k,

    encode(v) ≤ encode(k)   exactly when   v ≤ k.

While fitting, the knots are all the training values. A model that splits on `x ≤ threshold` then
swaps them for its thresholds, so that the device's float32 comparisons give the answers that the
column's own type would.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float, Float32, Float64, Int, Int32, Int64, Integer, Real, Shaped

from jaxnb.table import ticks
from jaxnb.table.cells import Cells
from jaxnb.table.nominal import Level, NominalColumn, as_levels

TimeUnit = Literal["us", "ns"]

SMALLEST_USUAL = 2.0**-40
_TOO_LARGE = 2.0**49
_LARGEST_EXPONENT = 40
_EXACT_HALVES = 2**52  # float64 holds integers below this, and the midpoints between them
_FAR_FROM_ZERO = 64  # in interquartile ranges; further out, float32 would blur the differences


@dataclass(frozen=True, eq=False)
class NumericColumn:
    """How a numeric or date column is encoded.

    Attributes:
        unit: For dates, which are counted from 1970 in UTC, "us" or "ns". None for numbers.
        knots: Ascending; float64, or 64-bit integers for dates and very large integers.
        gaps: If the knots are thresholds, the training values on either side of each.
        is_flag: Whether it is known to have held only 0 and 1.
        levels: For an ordered category, its levels in their order. Its values are their ranks.
        source: For dates NumPy's name for their type, and for seconds as in Cells. SQL needs it.
        offsets: As in Cells.
        has_zone: Whether its dates had one; None if they are no dates, or it is not known.
    """

    name: str
    unit: TimeUnit | None = None
    origin: float | int = 0
    scale: float = 1.0
    knots: Real[np.ndarray, " knots"] = field(default_factory=lambda: np.zeros(0))
    gaps: Real[np.ndarray, "knots 2"] | None = None
    is_flag: bool = False
    levels: tuple[Level, ...] = ()
    source: str | None = None
    offsets: tuple[int, ...] = ()
    has_zone: bool | None = None

    @classmethod
    def learn(cls, cells: Cells) -> tuple["NumericColumn", Float32[np.ndarray, " rows"]]:
        """The encoding of a training column, and its codes."""
        if cells.is_ordered and cells.categories is not None:
            column = cls(cells.name, levels=tuple(as_levels(cells.categories)))
            return column, column.encode(cells)
        unit, dtype = _own_type(cells)
        source = cells.values.dtype.name if unit else cells.source
        column = cls(
            cells.name,
            unit,
            knots=np.zeros(0, dtype),
            source=source,
            offsets=cells.offsets,
            has_zone=bool(cells.offsets) if unit else None,
        )
        values = column._in_own_type(cells)
        present = values[~cells.missing]
        if np.isinf(present).any():
            row = np.argmax(np.isinf(values) & ~cells.missing)
            raise ValueError(
                f"column {cells.name!r} is infinite in row {row}; "
                "use a finite value, or NaN for a missing value"
            )
        is_plain = unit is None and dtype == np.float64 and held_by_float32(present).all()
        if is_plain and _scale(np.array([present.min(initial=0), present.max(initial=0)])) == 1:
            return column, np.where(cells.missing, np.nan, values).astype(np.float32)
        present.sort()
        is_new = np.append(True, present[1:] != present[:-1])
        column = replace(column, origin=_origin(present, unit), knots=present[is_new])
        extremes = column._shifted(present[[0, -1]])
        column = replace(column, scale=_scale(extremes))
        rounded, separated = column._knot_ticks
        shared = rounded[rounded != separated]
        return column, column._codes(values, cells.missing, doubtful=shared)

    def encode(self, cells: Cells) -> Float32[np.ndarray, " rows"]:
        if cells.missing.all():
            return np.full(len(cells.values), np.nan, np.float32)
        if self.ranks:
            ranks = self.ranks.encode(cells)
            cells = Cells(self.name, ranks, np.isnan(ranks))
        values = self._in_own_type(cells)
        if self.has_zone not in (None, bool(cells.offsets)):
            then, now = ("a time zone", "none") if self.has_zone else ("no time zone", "one")
            raise ValueError(
                f"column {self.name!r} had {then} in training, but here it has {now}, so it is not "
                "known which instants are meant; give both a zone, or neither"
            )
        return self._codes(values, cells.missing, doubtful=np.concatenate(self._knot_ticks))

    @cached_property
    def ranks(self) -> NominalColumn | None:
        """What turns the levels of an ordered category into their ranks."""
        return NominalColumn(self.name, self.levels) if self.levels else None

    def levels_between(self, above: float | None, at_most: float | None) -> tuple[Level, ...]:
        """Of an ordered category. None is no bound."""
        start, end = (None if rank is None else int(rank) + 1 for rank in (above, at_most))
        return self.levels[start:end]

    def lies_in_gap(self, cells: Cells, knot: int) -> bool:
        """Whether the one value lies between the training values on a threshold's two sides."""
        if self.gaps is None or self.levels or cells.missing.all():
            return False
        lower, upper = self.gaps[knot]
        return bool(lower < self._in_own_type(cells)[0] < upper)

    def is_plain_for(self, dtype: np.dtype) -> bool:
        """Whether casting values of this type to float32 is all that encoding takes."""
        if self.unit or self.levels or self.origin or self.scale != 1:
            return False
        if self.knots.dtype != np.float64:
            return False
        if not len(self.knots):
            return True
        return np.can_cast(dtype, np.float32) and np.array_equal(*self._knot_ticks)

    def decode(self, codes: Float[np.ndarray, " n"]) -> Real[np.ndarray, " n"]:
        """The exact values behind the codes of knots; without knots, as near as the codes tell."""
        if len(self.knots):
            return self.knots[self.knot_number(codes)]
        shifted = codes.astype(np.float64) * self.scale
        if self.knots.dtype.kind == "f":
            return shifted + self.origin
        return np.array([self.origin + int(value) for value in shifted], self.knots.dtype)

    def knot_number(self, codes: Float[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        _, knot_ticks = self._knot_ticks
        return np.searchsorted(knot_ticks, ticks.tick_of(codes))

    def with_thresholds(
        self, lower: Float[np.ndarray, " n"], upper: Float[np.ndarray, " n"]
    ) -> tuple["NumericColumn", Float32[np.ndarray, " n"]]:
        """Make knots of the exact midpoints between pairs of codes, and return their codes too."""
        lower = self.decode(lower).astype(self.knots.dtype)
        upper = self.decode(upper).astype(self.knots.dtype)
        midpoints = _midpoints(lower, upper)
        knots, first, which = np.unique(midpoints, return_index=True, return_inverse=True)
        # Where several pairs have one midpoint, the narrowest gap holds for all.
        gaps = np.stack([lower[first], upper[first]], axis=1)
        np.maximum.at(gaps[:, 0], which, lower)
        np.minimum.at(gaps[:, 1], which, upper)
        column = replace(self, knots=knots, gaps=gaps)
        _, knot_ticks = column._knot_ticks
        return column, ticks.float_of(knot_ticks[which])

    def between_knots(
        self, values: Real[np.ndarray, " n"], tick: Int32[np.ndarray, " n"]
    ) -> Int32[np.ndarray, " n"]:
        """The values' ticks, moved by the least amount that keeps the promise."""
        following = self.knots.searchsorted(values)
        least, most = self._tick_ranges
        return np.minimum(np.maximum(tick, least[following]), most[following])

    @cached_property
    def _tick_ranges(self) -> tuple[Int32[np.ndarray, " gaps"], Int32[np.ndarray, " gaps"]]:
        """The least and the greatest tick of a value up to each knot, and beyond the last."""
        _, knot_ticks = self._knot_ticks
        least = np.concatenate([[-ticks.INFINITY], knot_ticks + 1], dtype=np.int32)
        most = np.concatenate([knot_ticks, [ticks.INFINITY]], dtype=np.int32)
        return least, most

    @cached_property
    def _knot_ticks(self) -> tuple[Int32[np.ndarray, " knots"], Int32[np.ndarray, " knots"]]:
        """Each knot's tick, before and after the repeated ones are moved apart."""
        rounded = ticks.tick_below(self._shifted(self.knots) / self.scale)
        return rounded, ticks.separated(rounded)

    def _codes(
        self,
        values: Real[np.ndarray, " rows"],
        missing: Bool[np.ndarray, " rows"],
        doubtful: Int32[np.ndarray, " n"],
    ) -> Float32[np.ndarray, " rows"]:
        """Rounding down keeps the promise, unless it lands on one of the `doubtful` ticks."""
        with np.errstate(over="ignore"):
            tick = ticks.tick_below(self._shifted(values) / self.scale)
        if len(doubtful):
            rows = np.flatnonzero(ticks.maybe_among(tick, doubtful))
            tick[rows] = self.between_knots(values[rows], tick[rows])
        codes = ticks.float_of(tick)
        codes[missing] = np.nan
        return codes

    def _shifted(self, values: Real[np.ndarray, " n"]) -> Float64[np.ndarray, " n"]:
        if values.dtype.kind == "f":
            return values - self.origin if self.origin else values
        # In halves of 32 bits, which neither overflow nor round.
        origin_high, origin_low = divmod(int(self.origin), 2**32)
        high = (values >> 32).astype(float) - origin_high
        low = (values & (2**32 - 1)).astype(float) - origin_low
        return high * 2**32 + low

    def _in_own_type(self, cells: Cells) -> Real[np.ndarray, " rows"]:
        values = cells.values
        allowed_kinds = "M" if self.unit else "fiub"
        if values.dtype.kind not in allowed_kinds:
            row = _first_misfit(cells)
            value = cells.value_at(row)
            hint = ", which is text; parse it first" if isinstance(value, str) and self.unit else ""
            held = "dates" if self.unit else "numbers"
            raise ValueError(
                f"column {self.name!r} held {held} in training, but row {row} has {value!r}{hint}"
            )
        if self.unit:
            return _count_of(values, self.unit)
        if self.knots.dtype == np.float64:
            return values.astype(np.float64, copy=False)
        return _as_integers(np.where(cells.missing, 0, values), self.knots.dtype)


def held_by_float32(values: Real[np.ndarray, "*shape"]) -> Bool[np.ndarray, "*shape"]:
    """Whether XLA's float32 holds each value exactly, and has room for its square. NaN is held."""
    size = np.abs(values, dtype=np.result_type(values, np.float32))
    is_lost = size < np.finfo(np.float32).tiny
    is_lost &= size > 0
    is_lost |= size >= _TOO_LARGE
    if size.dtype != np.float32:
        with np.errstate(over="ignore", under="ignore"):
            rounded = size.astype(np.float32)
        is_lost |= (rounded < size) | (rounded > size)  # unlike !=, false for NaN
    return ~is_lost


def _own_type(cells: Cells) -> tuple[TimeUnit | None, np.dtype]:
    """The unit and the type in which a column's values are exact."""
    values = cells.values
    if values.dtype.kind == "M":
        unit: TimeUnit = "ns" if np.datetime_data(values.dtype)[0] == "ns" else "us"
        return unit, np.dtype(np.int64)
    if values.dtype.kind in "iu" and max(int(values.max()), -int(values.min())) >= _EXACT_HALVES:
        return None, values.dtype
    return None, np.dtype(np.float64)


def _origin(ascending: Real[np.ndarray, " n"], unit: TimeUnit | None) -> float | int:
    """The median, for dates and for values that lie close together far from zero; otherwise 0."""

    def quartile(number: int) -> float | int:
        return ascending[len(ascending) * number // 4].item()

    median = quartile(2)
    whole_range = ascending[-1].item() - ascending[0].item()
    width = (quartile(3) - quartile(1)) or whole_range
    is_far = width > 0 and abs(median) > _FAR_FROM_ZERO * width
    could_overflow = whole_range == np.inf
    return median if unit or (is_far and not could_overflow) else 0


def _scale(extremes: Float64[np.ndarray, "2"]) -> float:
    """1, unless the values or their squares would leave float32's range."""
    size = np.abs(extremes).max()
    if size == 0 or SMALLEST_USUAL <= size < _TOO_LARGE:
        return 1.0
    # Large ones shrink no more than they must, since smaller values in the column would vanish.
    return 2.0 ** (int(np.frexp(size)[1]) - (_LARGEST_EXPONENT if size > 1 else 1))


def _midpoints(
    lower: Real[np.ndarray, " n"], upper: Real[np.ndarray, " n"]
) -> Real[np.ndarray, " n"]:
    """Halved before they are added, since the sum could overflow."""
    if lower.dtype.kind != "f":
        return (lower >> 1) + (upper >> 1) + (lower & upper & 1)
    middle = lower / 2 + upper / 2
    return np.where((lower <= middle) & (middle < upper), middle, lower)


def _count_of(dates: Shaped[np.ndarray, " rows"], unit: TimeUnit) -> Int64[np.ndarray, " rows"]:
    """Rounded up, and clipped to the range: neither changes a comparison with a threshold."""
    if np.datetime_data(dates.dtype)[0] == "ns":
        return dates.view(np.int64) if unit == "ns" else (dates.view(np.int64) - 1) // 1000 + 1
    count = dates.astype("datetime64[us]").view(np.int64)
    most = (2**63 - 1) // 1000
    return count if unit == "us" else np.clip(count, -most, most) * 1000


def _as_integers(
    values: Real[np.ndarray, " rows"], dtype: np.dtype
) -> Integer[np.ndarray, " rows"]:
    """Rounded up, and clipped to the range, as in `_count_of`."""
    bounds = np.iinfo(dtype)
    if values.dtype.kind == "f":
        greatest = np.nextafter(float(bounds.max), 0)
        return np.clip(np.ceil(values, dtype=float), bounds.min, greatest).astype(dtype)
    own = np.iinfo(values.dtype)
    return np.clip(values, max(bounds.min, own.min), min(bounds.max, own.max)).astype(dtype)


def _first_misfit(cells: Cells) -> int:
    """The first row that is not even spelt like a number, or else the first that is present."""
    rows = np.flatnonzero(~cells.missing)
    for row in rows:
        try:
            float(cells.values[row])
        except (TypeError, ValueError):
            return int(row)
    return int(rows[0])
