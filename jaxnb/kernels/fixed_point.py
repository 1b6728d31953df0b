"""Sums that do not depend on the order of their terms.

A GPU scatters floats in an order that changes from run to run, and each order rounds differently.
Integers add exactly. So each term is rounded to a fixed grid, and written as two integer *digits*.
The grid follows a `bound` on the sum of the terms' sizes. With a million terms, it is 2⁻⁴⁰ of that.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float, Int

from jaxnb.kernels.gathers import DROP, side_by_side
from jaxnb.kernels.platform import by_platform
from jaxnb.kernels.precision import word

_SPARE_BITS = 4  # the sign, the bound's own mantissa, and a margin for its rounding errors
_LEAST_BOUND = 2.0**-80
_TERMS_OF_A_COPY = 4  # for each sum
_MOST_COPIES = 256


def to_digits(
    terms: Float[Array, "..."], bound: Float[Array, "..."], n_terms: int
) -> Int[Array, "... 2"]:
    """No sum may have more than `n_terms`. They are rounded up, so that no weight vanishes."""
    scaled = terms * _power_of_two(-_exponent_of_grid(bound), bound.dtype)
    high = jnp.round(scaled)
    low = jnp.ceil((scaled - high) * _base(n_terms))
    return side_by_side([high, low]).astype(word())


def from_digits(
    sums: Int[Array, "... 2"], bound: Float[Array, "..."], n_terms: int
) -> Float[Array, "..."]:
    high, low = jnp.unstack(sums.astype(bound.dtype), axis=-1)
    return (high + low / _base(n_terms)) * _power_of_two(_exponent_of_grid(bound), bound.dtype)


def no_sums(size: int, width: int, n_terms: int) -> Int[Array, "size copies width 2"]:
    """Additions to one place wait for each other, so few sums are kept in several copies."""
    n_copies = min(max(n_terms // (_TERMS_OF_A_COPY * size), 1), _MOST_COPIES)
    return jnp.zeros((size, n_copies, width, 2), word())


def add_at(
    sums: Int[Array, "size copies width 2"],
    index: Int[Array, " terms *rest"],
    digits: Int[Array, "... width 2"],
) -> Int[Array, "size copies width 2"]:
    """An index past the end adds nowhere. Nor does a digit of 0, as whole numbers have."""
    _, n_copies, width, _ = sums.shape
    copy = lax.broadcasted_iota(jnp.int32, index.shape, 0) % n_copies
    within = np.arange(2 * width, dtype=np.int32).reshape(width, 2)
    place = (index * n_copies + copy)[..., None, None] * within.size + within
    return (
        sums.ravel().at[jnp.where(digits != 0, place, -1)].add(digits, **DROP).reshape(sums.shape)
    )


def reproducible_sum(terms: Float[Array, " terms *rest"]) -> Float[Array, "*rest"]:
    """The sum over the first axis. A CPU adds in one order anyway."""

    def on_a_grid(terms: Float[Array, " terms *rest"]) -> Float[Array, "*rest"]:
        bound = _bound_of(terms)
        digits = to_digits(terms, bound, len(terms))
        return from_digits(digits.sum(0, digits.dtype), bound, len(terms))

    return by_platform(terms, cpu=lambda terms: terms.sum(0), accelerator=on_a_grid)


def sums_at(
    index: Int[Array, " terms"], terms: Float[Array, " terms"], size: int
) -> Float[Array, " size"]:
    """The sum of the terms that have each index."""
    bound = _bound_of(terms)
    digits = to_digits(terms[:, None], bound, len(terms))
    sums = add_at(no_sums(size, 1, len(terms)), index, digits)
    return from_digits(sums.sum((1, 2), sums.dtype), bound, len(terms))


def _bound_of(terms: Float[Array, " terms *rest"]) -> Float[Array, "*rest"]:
    """Weights often add up to a power of two, at which a rounding error would pick the grid."""
    return 1.3 * jnp.abs(terms).sum(0)


def _exponent_of_grid(bound: Float[Array, "..."]) -> Int[Array, "..."]:
    """A high digit of 1 stands for 2 to this power, so whole numbers stay exact."""
    kind = jnp.finfo(bound.dtype)
    bits = lax.bitcast_convert_type(jnp.maximum(bound, _LEAST_BOUND), word())
    return (bits >> kind.nmant) - (kind.maxexp - 1) + _SPARE_BITS - kind.bits


def _power_of_two(exponent: Int[Array, "..."], dtype: DTypeLike) -> Float[Array, "..."]:
    kind = jnp.finfo(dtype)
    return lax.bitcast_convert_type((exponent + kind.maxexp - 1) << kind.nmant, dtype)


def _base(n_terms: int) -> float:
    """How many low digits make a high one: as many as can be added without overflow."""
    return 2.0 ** (jnp.iinfo(word()).bits - 1 - n_terms.bit_length())
