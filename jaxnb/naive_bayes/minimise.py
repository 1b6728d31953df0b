"""Minimising a smooth, convex function of numbers that may not be negative: projected L-BFGS."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxnb.core.arithmetic import ratio

MOST_STEPS = 500
_MEMORY = 12
_ENOUGH_OF_THE_SLOPE = 1e-4  # Armijo's rule
_ROUNDING_ERROR = 1e-6  # of the function's value
_LEAST_PROMISE = 1e-8  # a step that promises less than this share of the value is not taken
_SHORTEST = 2.0**-20

Vector = Float[Array, " numbers"]


class Point(NamedTuple):
    """The function at one place. `curvature` is the diagonal of its Hessian, and is positive."""

    place: Vector
    value: Float[Array, ""]
    gradient: Vector
    curvature: Vector


class Descent(NamedTuple):
    """The best point so far, the step to try from it, and the last few steps, newest first."""

    point: Point
    direction: Vector
    length: Float[Array, ""]
    moves: Float[Array, "memory numbers"]
    turns: Float[Array, "memory numbers"]
    n_steps: Int[Array, ""]

    @property
    def is_done(self) -> Bool[Array, ""]:
        point = self.point
        promise = -(point.gradient * jnp.maximum(self.direction, -point.place)).sum()
        is_flat = jnp.abs(promise) <= _LEAST_PROMISE * jnp.abs(point.value)
        return is_flat | (self.length < _SHORTEST) | (self.n_steps >= MOST_STEPS)


def from_zero(size: int, dtype: jnp.dtype) -> Descent:
    """The first state, at 0. The first step only evaluates the function there."""
    zero = jnp.zeros(size, dtype)
    nothing = jnp.zeros((_MEMORY, size), dtype)
    unknown = Point(zero, jnp.array(jnp.nan, dtype), zero, zero + 1)
    return Descent(unknown, zero, jnp.ones((), dtype), nothing, nothing, jnp.int32(0))


def step(evaluate: Callable[[Vector], Point], state: Descent) -> Descent:
    """Try one step. Take it if the function falls enough, and else halve it."""
    old = state.point
    new = evaluate(jnp.maximum(old.place + state.length * state.direction, 0))
    move = new.place - old.place
    slope = (old.gradient * move).sum()
    # Near the minimum the values differ by rounding errors, and only the slopes tell.
    by_slopes = (slope + (new.gradient * move).sum()) / 2
    is_blurred = jnp.abs(new.value - old.value) <= _ROUNDING_ERROR * jnp.abs(old.value)
    change = jnp.where(is_blurred, by_slopes, new.value - old.value)
    falls = (state.n_steps == 0) | (change < _ENOUGH_OF_THE_SLOPE * jnp.minimum(slope, 0))

    moves = jnp.concatenate([move[None], state.moves[:-1]])
    turns = jnp.concatenate([(new.gradient - old.gradient)[None], state.turns[:-1]])
    direction = _direction(new, moves, turns)
    taken = Descent(new, direction, jnp.ones_like(state.length), moves, turns, state.n_steps)
    halved = state._replace(length=state.length / 2)
    state = jax.tree.map(partial(jnp.where, falls), taken, halved)
    return state._replace(n_steps=state.n_steps + 1)


def _direction(
    point: Point, moves: Float[Array, "memory numbers"], turns: Float[Array, "memory numbers"]
) -> Vector:
    """The L-BFGS direction; for a number about to reach 0, a Newton step (Bertsekas, 1982)."""
    alone = -point.gradient / point.curvature
    is_free = point.place + alone > 0
    moves = jnp.where(is_free[None], moves, 0)
    turns = jnp.where(is_free[None], turns, 0)
    products = (moves * turns).sum(1)
    inverses = jnp.where(products > 0, ratio(jnp.ones_like(products), products), 0)

    def back(vector: Vector, past: tuple[Vector, Vector, Array]) -> tuple[Vector, Array]:
        move, turn, inverse = past
        along = inverse * (move * vector).sum()
        return vector - along * turn, along

    def forth(vector: Vector, past: tuple[Vector, Vector, Array, Array]) -> tuple[Vector, None]:
        move, turn, inverse, along = past
        return vector + (along - inverse * (turn * vector).sum()) * move, None

    vector, alongs = lax.scan(back, jnp.where(is_free, point.gradient, 0), (moves, turns, inverses))
    scale = ratio(products[0], (turns[0] ** 2 / point.curvature).sum())
    vector *= jnp.where(products[0] > 0, scale, 1) / point.curvature
    vector, _ = lax.scan(forth, vector, (moves, turns, inverses, alongs), reverse=True)
    return jnp.where(is_free, -vector, alone)
