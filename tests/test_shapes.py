"""The checker of shapes that every other test runs under."""

from typing import NamedTuple

import numpy as np
import pytest
from jax import Array
from jaxtyping import Float

from tests.shapes import ShapeError, checked


class Pair(NamedTuple):
    first: Float[Array, " rows"]
    second: Float[Array, " rows"]


@checked
def first_of(pairs: list[Pair], scale: Float[Array, " rows"]) -> Float[Array, " rows"]:
    return pairs[0].first


@pytest.mark.parametrize(
    ("second", "scale"),
    [(np.ones(3), np.ones(2)), (np.ones(2, int), np.ones(2)), (np.ones(2), np.ones(3))],
)
def test_a_wrong_shape_or_type_is_caught_after_a_right_one_has_passed(second, scale):
    assert first_of([Pair(np.ones(2), np.ones(2))], np.ones(2)).shape == (2,)
    with pytest.raises(ShapeError):
        first_of([Pair(np.ones(2), second)], scale)
