"""What an edge adds to a network's score, and the rows that it is scored on."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

ROUNDING_ERROR = 1e-3  # in nats
_MOST_IN_A_SEARCH = 1_000  # variables; each move takes time in proportion to their cube
_MOST_IN_A_TREE = 10_000  # which scores every pair


class Observations(NamedTuple):
    """The rows that edges are learnt from.

    Attributes:
        states: State numbers, with −1 for a missing value.
        weight: Of each row.
        n_states: How many states each variable has.
    """

    states: Int[Array, "variables rows"]
    weight: Float[Array, " rows"]
    n_states: Int[Array, " variables"]


class ScoreGain(NamedTuple):
    """What each edge adds to the log-likelihood, and its cost: ½ ln N for each parameter."""

    gain: Float[Array, "*edges"]
    cost: Float[Array, "*edges"]

    @classmethod
    def of(
        cls,
        gain: Float[Array, " edges"],
        weight: Float[Array, " edges"],
        n_parameters: Float[Array, " edges"],
    ) -> "ScoreGain":
        return cls(gain, jnp.log(jnp.maximum(weight, 2)) / 2 * n_parameters)

    def net(self, penalty: Real[ArrayLike, ""]) -> Float[Array, "*edges"]:
        return (self.gain - self.cost * penalty).astype(self.gain.dtype)


def check_variables(method: object, n_variables: int) -> None:
    """Refuse to learn edges where that would take hours."""
    if method in ("hill-climb", "tabu") and n_variables > _MOST_IN_A_SEARCH:
        raise ValueError(
            f"a search for edges takes at most {_MOST_IN_A_SEARCH:,} variables, not "
            f"{n_variables:,}; use fewer columns, or a tree"
        )
    if method in ("tan", "chow-liu") and n_variables > _MOST_IN_A_TREE:
        raise ValueError(
            f"a tree of edges takes at most {_MOST_IN_A_TREE:,} variables, not {n_variables:,}; "
            "use fewer columns, or naive Bayes"
        )
