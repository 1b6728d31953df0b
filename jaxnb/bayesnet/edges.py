"""What an edge is worth, and the rows that it is scored on."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Real

ROUNDING_ERROR = 1e-3  # in nats


class Rows(NamedTuple):
    """The rows that edges are learnt from.

    Attributes:
        states: State numbers, with −1 for a missing value.
        weight: Of each row.
        n_states: How many states each variable has.
    """

    states: Int[Array, "variables rows"]
    weight: Float[Array, " rows"]
    n_states: Int[Array, " variables"]


class Worth(NamedTuple):
    """Of edges: what each adds to the log-likelihood, and ½ ln N for each parameter it takes."""

    gain: Float[Array, "*edges"]
    cost: Float[Array, "*edges"]

    @classmethod
    def of(
        cls,
        gain: Float[Array, " edges"],
        weight: Float[Array, " edges"],
        n_parameters: Float[Array, " edges"],
    ) -> "Worth":
        return cls(gain, jnp.log(jnp.maximum(weight, 2)) / 2 * n_parameters)

    def net(self, penalty: Real[ArrayLike, ""]) -> Float[Array, "*edges"]:
        return (self.gain - self.cost * penalty).astype(self.gain.dtype)
