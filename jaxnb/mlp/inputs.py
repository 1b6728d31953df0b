"""From a table's rows to a network's inputs.

Numbers are standardised without regard to their outliers, and then clipped smoothly. Levels are
one-hot, and missing values are imputed and flagged.
"""

from dataclasses import replace
from typing import Annotated, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import Dataset, level_codes
from jaxnb.core.pytree import pytree, static
from jaxnb.core.statistics.moments import Moments, moments_by_group, pooled
from jaxnb.kernels.gathers import select_columns, take
from jaxnb.kernels.loops import sum_chunks
from jaxnb.kernels.precision import real
from jaxnb.mlp.outliers import Fences, fences_of

_FURTHEST = 1e4  # in standard deviations, so that no value can overflow the network
_CLIP = 5.0  # in standard deviations; a smoothly clipped input stays below this
_CELLS_AT_ONCE = 2**17


class Sources(NamedTuple):
    """Where in a row each input comes from.

    Attributes:
        numeric: The column of each number.
        nominal: The column of each level.
        code: Which of that column's levels it is.
        flagged: The column of each flag.
        first_level: Where that column's levels start among all the levels.
        n_levels: How many it has; 0 if it is numeric.
    """

    numeric: Int[np.ndarray, " numeric_columns"]
    nominal: Int[np.ndarray, " levels"]
    code: Int[np.ndarray, " levels"]
    flagged: Int[np.ndarray, " flagged"]
    first_level: Int[np.ndarray, " flagged"]
    n_levels: Int[np.ndarray, " flagged"]


class _Counts(NamedTuple):
    """How many rows have each level, and how many miss each flagged column."""

    levels: Float[Array, " levels"]
    missing: Float[Array, " flagged"]


class Seen(NamedTuple):
    """The fields of Inputs that training fills, with an empty array where that has None."""

    moments: Annotated[Moments, "numeric_columns"]
    levels: Bool[Array | np.ndarray, " levels"]
    missing: Bool[Array | np.ndarray, " flagged"]


@pytree
class Inputs:
    """What the training rows have shown.

    The inputs are the numeric columns, then every level, then the flags of missing values. A level
    or a flag that training never saw stays 0, since its weights have learnt nothing. Each of
    the first three fields is None if there is no input of its kind.

    Attributes:
        moments: Of each numeric column, without its outliers.
        seen_levels: Whether a training row had the level, for all nominal columns end to end.
        seen_missing: Whether a training row had a missing value in the flagged column.
        n_levels: For each column, its number of levels, or 0 if it is numeric.
        flagged: The columns that have a flag.
        is_robust: False in a model from a file before version 3, whose moments include outliers,
            and which was trained on unclipped inputs.
    """

    moments: Annotated[Moments, "numeric_columns"] | None
    seen_levels: Bool[Array | np.ndarray, " levels"] | None
    seen_missing: Bool[Array | np.ndarray, " flagged"] | None
    n_levels: tuple[int, ...] = static()
    flagged: tuple[int, ...] = static()
    is_robust: bool = static(default=True)

    @classmethod
    def blank(cls, n_levels: tuple[int, ...], flag_holes: bool | tuple[int, ...]) -> "Inputs":
        """Before any row is seen. `flag_holes` is as in the Config."""
        columns = range(len(n_levels))
        if isinstance(flag_holes, tuple):
            flagged = tuple(column for column in columns if column in flag_holes)
        else:
            flagged = tuple(columns) if flag_holes else ()
        inputs = cls(None, None, None, n_levels, flagged)
        return inputs.with_seen(inputs.seen)

    @property
    def seen(self) -> Seen:
        zeros: Any = np.zeros(self.n_levels.count(0), real())
        levels = (
            np.zeros(sum(self.n_levels), bool) if self.seen_levels is None else self.seen_levels
        )
        missing = (
            np.zeros(len(self.flagged), bool) if self.seen_missing is None else self.seen_missing
        )
        return Seen(self.moments or Moments(zeros, zeros, zeros), levels, missing)

    def with_seen(self, seen: Seen) -> Self:
        """A Model holds no empty array, since checkpoint libraries refuse those."""
        return replace(
            self,
            moments=seen.moments if 0 in self.n_levels else None,
            seen_levels=seen.levels if any(self.n_levels) else None,
            seen_missing=seen.missing if self.flagged else None,
        )

    @property
    def width(self) -> int:
        """How many inputs the network has."""
        return self.n_levels.count(0) + sum(self.n_levels) + len(self.flagged)

    @property
    def sources(self) -> Sources:
        n_levels = np.array(self.n_levels, np.int32)
        first_level = np.cumsum(n_levels, dtype=np.int32) - n_levels
        columns = np.arange(len(n_levels), dtype=np.int32)
        nominal = np.repeat(columns, n_levels)
        flagged = np.array(self.flagged, np.int32)
        return Sources(
            numeric=columns[n_levels == 0],
            nominal=nominal,
            code=np.arange(len(nominal), dtype=np.int32) - first_level[nominal],
            flagged=flagged,
            first_level=first_level[flagged],
            n_levels=n_levels[flagged],
        )

    def encode(self, x: Float[Array, "rows columns"]) -> Float[Array, "rows inputs"]:
        """The inputs of each row. An unseen level counts as a missing value."""
        x = jnp.asarray(x)
        levels = self._has_level(x) & self.seen.levels
        flags = self._is_missing_or_unseen(x) & self.seen.missing
        return jnp.concatenate([self._standardised(x), levels, flags], axis=1, dtype=real())

    def fitted_to(self, data: Dataset) -> Self:
        """With the rows of `data` in place of any that it has seen."""
        moments = self.seen.moments
        if 0 in self.n_levels:
            one_group = jnp.zeros_like(data.y)
            numbers = self.fences(data).within(self._numbers(data.x))
            of_groups = moments_by_group(numbers, one_group, data.weight, 1, data.summed)
            moments = Moments(*(field[0] for field in of_groups))
        chunk = _CELLS_AT_ONCE // self.width + 1
        counts = data.summed(sum_chunks(self._count, data.weight, data.x, chunk=chunk))
        return self.with_seen(Seen(moments, counts.levels > 0, counts.missing > 0))

    def fences(self, data: Dataset) -> Fences:
        """Beyond which a number of these rows is an outlier."""
        moments = self.seen.moments
        if not self.is_robust or self.moments is None:
            return Fences(moments.mean, jnp.full_like(moments.mean, jnp.inf))
        return fences_of(data, self.sources.numeric, moments)

    def having_seen(self, data: Dataset) -> Self:
        """With the rows of `data` taken into account too."""
        more = self.fitted_to(data).seen
        both = jax.tree.map(lambda old, new: jnp.stack([old, new]), self.seen.moments, more.moments)
        return self._updated(pooled(both), more.levels, more.missing)

    def _updated(
        self,
        moments: Annotated[Moments, "numeric_columns"],
        levels: Bool[ArrayLike, " levels"],
        missing: Bool[ArrayLike, " flagged"],
    ) -> Self:
        old = self.seen
        levels = jnp.logical_or(old.levels, levels)
        return self.with_seen(Seen(moments, levels, jnp.logical_or(old.missing, missing)))

    def having_seen_one(
        self, row: Float[Array, " columns"], weight: Float[Array, ""], fences: Fences
    ) -> Self:
        """Welford's update, in a form that stays sound when float32 can no longer count rows."""
        value = fences.within(self._numbers(row[None])[0])
        old = self.seen.moments
        added = jnp.where(jnp.isfinite(value), weight, 0)
        total = old.weight + added
        share = ratio(added, total)
        distance = jnp.where(added > 0, value - old.mean, 0)
        mean = old.mean + share * distance
        variance = (1 - share) * (ratio(old.scatter, old.weight) + share * distance**2)
        moments = Moments(total, mean, variance * total)
        has_level = self._has_level(row[None])[0]
        return self._updated(moments, has_level, self._is_missing(row[None])[0])

    def _count(self, weight: Float[Array, " rows"], x: Float[Array, "rows columns"]) -> _Counts:
        is_present = (weight > 0).astype(real())
        return _Counts(is_present @ self._has_level(x), is_present @ self._is_missing(x))

    def _numbers(self, x: Float[Array, "rows columns"]) -> Float[Array, "rows numeric_columns"]:
        return select_columns(x, self.sources.numeric)

    def _standardised(
        self, x: Float[Array, "rows columns"]
    ) -> Float[Array, "rows numeric_columns"]:
        """0, the mean, for a missing value and in a constant column."""
        moments = self.seen.moments
        variance = moments.variance
        scale = jnp.where(variance > 0, lax.rsqrt(jnp.where(variance > 0, variance, 1)), 0)
        numbers = self._numbers(x)
        # Before any arithmetic, or the gradients would be NaN.
        is_finite = jnp.isfinite(numbers)
        standard = (jnp.where(is_finite, numbers, 0) - moments.mean) * scale
        beyond = jnp.where(jnp.isinf(numbers) & (variance > 0), jnp.copysign(_FURTHEST, numbers), 0)
        standard = jnp.where(is_finite, jnp.clip(standard, -_FURTHEST, _FURTHEST), beyond)
        return standard / jnp.sqrt(1 + (standard / _CLIP) ** 2) if self.is_robust else standard

    def _has_level(self, x: Float[Array, "rows columns"]) -> Bool[Array, "rows levels"]:
        sources = self.sources
        code = jnp.floor(x[:, sources.nominal])
        return code == sources.code

    def _is_missing(self, x: Float[Array, "rows columns"]) -> Bool[Array, "rows flagged"]:
        return jnp.isnan(select_columns(x, self.sources.flagged))

    def _is_missing_or_unseen(self, x: Float[Array, "rows columns"]) -> Bool[Array, "rows flagged"]:
        sources = self.sources
        values = select_columns(x, sources.flagged)
        if self.seen_levels is None:
            return jnp.isnan(values)
        code = level_codes(values, sources.n_levels, missing=-1)
        level = jnp.maximum(sources.first_level + code, 0)
        is_seen = (code >= 0) & take(self.seen_levels, level)
        return jnp.where(sources.n_levels > 0, ~is_seen, jnp.isnan(values))
