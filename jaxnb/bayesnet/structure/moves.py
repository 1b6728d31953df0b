"""The moves of a search for edges: adding, removing or reversing one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Integer

from jaxnb.bayesnet.structure.edges import check_variables
from jaxnb.core.options.checks import check_integer
from jaxnb.core.options.spelling import spelt
from jaxnb.kernels.precision import real

ADD = 0
REMOVE = 1
REVERSE = 2


class Constraints(NamedTuple):
    """The edges that a search must keep, those that it must not add, and how many it may."""

    required: Bool[Array, "children parents"]
    forbidden: Bool[Array, "children parents"]
    max_parents: Integer[ArrayLike, ""]

    @classmethod
    def checked(
        cls,
        n_variables: int,
        required: Sequence[Sequence[int]],
        forbidden: Sequence[Sequence[int]],
        max_parents: int | None,
    ) -> "Constraints":
        """From pairs (parent, child), in NumPy arrays."""
        check_variables("hill-climb", n_variables)
        if max_parents is None:
            max_parents = n_variables
        check_integer("max_parents", max_parents, 0)
        if set(map(tuple, required)) & set(map(tuple, forbidden)):
            raise ValueError(f"an edge cannot be both {spelt('required')} and {spelt('forbidden')}")
        is_required: Any = _as_matrix(required, n_variables)
        is_forbidden: Any = _as_matrix(forbidden, n_variables)
        return cls(is_required, is_forbidden, int(max_parents))


def allowed_moves(
    limits: Constraints, edges: Bool[Array, "children parents"]
) -> Bool[Array, "3 children parents"]:
    """Which moves keep the constraints, and make no cycle."""
    may_have_more = edges.sum(1, keepdims=True) < limits.max_parents
    may_add = ~edges & ~limits.forbidden & ~jnp.eye(len(edges), dtype=bool) & may_have_more
    may_remove = edges & ~limits.required
    descends_from = _transitive_closure(edges)
    has_longer_path = (edges.astype(real()) @ descends_from.astype(real())) > 0
    by_move = {
        ADD: may_add & ~descends_from.T,
        REMOVE: may_remove,
        REVERSE: may_remove & may_add.T & ~has_longer_path,
    }
    return jnp.stack(list(by_move.values()))


def are_covered(edges: Bool[Array, "children parents"]) -> Bool[Array, "children parents"]:
    """Whether the child's other parents are just the parent's."""
    n_parents = edges.sum(1)
    n_shared = edges.astype(real()) @ edges.T.astype(real())
    return edges & (n_shared == n_parents) & (n_parents[:, None] == n_parents + 1)


def gains_of_moves(
    score_gain: Float[Array, "children parents"],
) -> Float[Array, "3 children parents"]:
    """What each move adds to the score; −∞ if its edge would make too large a table."""
    removing = jnp.where(jnp.isfinite(score_gain), -score_gain, -jnp.inf)
    by_move = {ADD: score_gain, REMOVE: removing, REVERSE: removing + score_gain.T}
    return jnp.stack(list(by_move.values()))


def _as_matrix(edges: Sequence[Sequence[int]], size: int) -> Bool[np.ndarray, "children parents"]:
    matrix = np.zeros((size, size), bool)
    for parent, child in edges:
        matrix[child, parent] = True
    return matrix


class _Paths(NamedTuple):
    found: Bool[Array, "descendants ancestors"]
    has_grown: Bool[Array, ""]


def _transitive_closure(
    edges: Bool[Array, "children parents"],
) -> Bool[Array, "descendants ancestors"]:
    def double_length(paths: _Paths) -> _Paths:
        matrix = paths.found.astype(real())
        found = paths.found | (matrix @ matrix > 0)
        return _Paths(found, has_grown=(found != paths.found).any())

    start = _Paths(edges, has_grown=jnp.bool(True))
    return lax.while_loop(lambda paths: paths.has_grown, double_length, start).found
