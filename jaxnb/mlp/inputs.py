"""From a table's rows to a network's inputs.

Numbers are standardised, levels are one-hot, and missing values are imputed and flagged.
"""

from dataclasses import replace
from typing import Annotated, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Shaped

from jaxnb.core.arithmetic import ratio
from jaxnb.core.dataset import NO_COLUMN, Dataset, Padded, extent_of, level_codes
from jaxnb.core.pytree import pytree, static
from jaxnb.core.statistics.moments import Moments, moments_by_group, pooled
from jaxnb.kernels.gathers import select_columns, take
from jaxnb.kernels.loops import map_chunks, sum_chunks
from jaxnb.kernels.platform import at_once
from jaxnb.kernels.precision import real

_FURTHEST = 1e4  # in standard deviations, so that no value can overflow the network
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

    numeric: Int[Array | np.ndarray, " numeric_columns"]
    nominal: Int[Array | np.ndarray, " levels"]
    code: Int[Array | np.ndarray, " levels"]
    flagged: Int[Array | np.ndarray, " flagged"]
    first_level: Int[Array | np.ndarray, " flagged"]
    n_levels: Int[Array | np.ndarray, " flagged"]


class _Counts(NamedTuple):
    """How many rows have each level, and how many miss each flagged column."""

    levels: Float[Array, " levels"]
    missing: Float[Array, " flagged"]


@pytree
class Inputs:
    """What the training rows have shown.

    The inputs are the numeric columns, then every level, then the flags of missing values. A level
    or a flag that training never saw stays 0, since its weights have learnt nothing.

    Attributes:
        moments: Of each numeric column.
        seen_levels: Whether a training row had the level, for all nominal columns end to end.
        seen_missing: Whether a training row had a missing value in the flagged column.
        n_levels: For each column, its number of levels, or 0 if it is numeric.
        flagged: The columns that have a flag.
    """

    moments: Annotated[Moments, "numeric_columns"]
    seen_levels: Bool[Array | np.ndarray, " levels"]
    seen_missing: Bool[Array | np.ndarray, " flagged"]
    n_levels: tuple[int, ...] = static()
    flagged: tuple[int, ...] = static()

    @classmethod
    def blank(cls, n_levels: tuple[int, ...], flag_holes: bool | tuple[int, ...]) -> "Inputs":
        """Before any row is seen. `flag_holes` is as in the Config."""
        columns = range(len(n_levels))
        if isinstance(flag_holes, tuple):
            flagged = tuple(column for column in columns if column in flag_holes)
        else:
            flagged = tuple(columns) if flag_holes else ()
        zeros: Any = np.zeros(n_levels.count(0), real())
        return cls(
            moments=Moments(zeros, zeros, zeros),
            seen_levels=np.zeros(sum(n_levels), bool),
            seen_missing=np.zeros(len(flagged), bool),
            n_levels=n_levels,
            flagged=flagged,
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
        levels = self._has_level(x) & self.seen_levels
        flags = self._is_missing_or_unseen(x) & self.seen_missing
        return self._joined(self._standardised(x), levels, flags)

    def fitted_to(self, data: Dataset) -> Self:
        """With the rows of `data` in place of any that it has seen."""
        one_group = jnp.zeros_like(data.y)
        moments = moments_by_group(self._numbers(data.x), one_group, data.weight, 1, data.summed)
        chunk = at_once(_CELLS_AT_ONCE) // self.width + 1
        n_rows = extent_of(data).n_rows
        counts = sum_chunks(self._count, data.weight, data.x, chunk=chunk, n_used=n_rows)
        counts = data.summed(counts)
        return replace(
            self,
            moments=Moments(*(of_groups[0] for of_groups in moments)),
            seen_levels=counts.levels > 0,
            seen_missing=counts.missing > 0,
        )

    def having_seen(self, data: Dataset) -> Self:
        """With the rows of `data` taken into account too."""
        more = self.fitted_to(data)
        both = jax.tree.map(lambda old, new: jnp.stack([old, new]), self.moments, more.moments)
        return self._updated(pooled(both), more.seen_levels, more.seen_missing)

    def having_seen_one(self, row: Float[Array, " columns"], weight: Float[Array, ""]) -> Self:
        """Welford's update, in a form that stays sound when float32 can no longer count rows."""
        value = self._numbers(row[None])[0]
        old = self.moments
        added = jnp.where(jnp.isfinite(value), weight, 0)
        total = old.weight + added
        share = ratio(added, total)
        distance = jnp.where(added > 0, value - old.mean, 0)
        mean = old.mean + share * distance
        variance = (1 - share) * (ratio(old.scatter, old.weight) + share * distance**2)
        moments = Moments(total, mean, variance * total)
        has_level = self._has_level(row[None])[0]
        return self._updated(moments, has_level, self._is_missing(row[None])[0])

    def _updated(
        self,
        moments: Annotated[Moments, "numeric_columns"],
        levels: Bool[ArrayLike, " levels"],
        missing: Bool[ArrayLike, " flagged"],
    ) -> Self:
        return replace(
            self,
            moments=moments,
            seen_levels=jnp.logical_or(self.seen_levels, levels),
            seen_missing=jnp.logical_or(self.seen_missing, missing),
        )

    def _count(self, weight: Float[Array, " rows"], x: Float[Array, "rows columns"]) -> _Counts:
        is_present = (weight > 0).astype(real())
        return _Counts(is_present @ self._has_level(x), is_present @ self._is_missing(x))

    def _numbers(self, x: Float[Array, "rows columns"]) -> Float[Array, "rows numeric_columns"]:
        return select_columns(x, np.asarray(self.sources.numeric))

    def _standardised(
        self, x: Float[Array, "rows columns"]
    ) -> Float[Array, "rows numeric_columns"]:
        """0, the mean, for a missing value and in a constant column."""
        variance = self.moments.variance
        scale = jnp.where(variance > 0, lax.rsqrt(jnp.where(variance > 0, variance, 1)), 0)
        numbers = self._numbers(x)
        # Before any arithmetic, or the gradients would be NaN.
        is_finite = jnp.isfinite(numbers)
        standard = (jnp.where(is_finite, numbers, 0) - self.moments.mean) * scale
        beyond = jnp.where(jnp.isinf(numbers) & (variance > 0), jnp.copysign(_FURTHEST, numbers), 0)
        return jnp.where(is_finite, jnp.clip(standard, -_FURTHEST, _FURTHEST), beyond)

    def _has_level(self, x: Float[Array, "rows columns"]) -> Bool[Array, "rows levels"]:
        sources = self.sources
        code = jnp.floor(_columns(x, sources.nominal))
        return (code == sources.code) & (sources.nominal != NO_COLUMN)

    def _is_missing(self, x: Float[Array, "rows columns"]) -> Bool[Array, "rows flagged"]:
        flagged = self.sources.flagged
        return jnp.isnan(_columns(x, flagged)) & (flagged != NO_COLUMN)

    def _is_missing_or_unseen(self, x: Float[Array, "rows columns"]) -> Bool[Array, "rows flagged"]:
        sources = self.sources
        values = _columns(x, sources.flagged)
        if not len(self.seen_levels):
            return jnp.isnan(values)
        code = level_codes(values, sources.n_levels, missing=-1)
        level = jnp.maximum(sources.first_level + code, 0)
        is_seen = (code >= 0) & take(self.seen_levels, level)
        return jnp.where(sources.n_levels > 0, ~is_seen, jnp.isnan(values))

    def _joined(self, *kinds: Shaped[Array, "rows _"]) -> Float[Array, "rows inputs"]:
        return jnp.concatenate(kinds, axis=1, dtype=real())


@pytree
class PaddedInputs(Inputs):
    """Inputs whose sources are data, so that one compiled program serves many tables.

    Numbers, levels and flags each have a place for every input, and are 0 at those of the other
    kinds and at the padding. The static `n_levels` only tells how wide the rows are.

    Attributes:
        n_inputs: How many there are before the padding.
    """

    padded_sources: Sources
    n_inputs: Int[ArrayLike, ""]

    @property
    def width(self) -> int:
        return len(self.seen_levels)

    @property
    def sources(self) -> Sources:
        return self.padded_sources

    def _numbers(self, x: Float[Array, "rows columns"]) -> Float[Array, "rows inputs"]:
        numeric = self.sources.numeric
        return jnp.where(numeric == NO_COLUMN, jnp.nan, _columns(x, numeric))

    def _joined(self, *kinds: Shaped[Array, "rows inputs"]) -> Float[Array, "rows inputs"]:
        numbers, levels, flags = kinds
        return numbers + (levels | flags)


@pytree
class Encoded(Padded):
    """A table whose rows are the network's inputs already, so that no epoch has to make them."""

    @classmethod
    def of(cls, data: Padded, inputs: Inputs) -> Self:
        chunk = at_once(_CELLS_AT_ONCE) // inputs.width + 1
        x = map_chunks(inputs.encode, data.x, chunk, n_used=data.extent.n_rows)
        return cls(**vars(replace(data, x=x)))


def _columns(
    x: Float[Array, "rows columns"], columns: Int[ArrayLike, " selected"]
) -> Float[Array, "rows selected"]:
    """Those at NO_COLUMN are arbitrary."""
    return x.at[:, columns].get(mode="clip", wrap_negative_indices=False)
