"""The steps of an epoch under each training protocol.

They differ only in which patterns each update sees.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, Num

from jaxnb.core.arithmetic import ratio
from jaxnb.core.binning.quantiles import count_below
from jaxnb.core.dataset import Dataset, Padded
from jaxnb.core.scoring.folds import listed_rows
from jaxnb.kernels.gathers import take
from jaxnb.kernels.loops import repeat
from jaxnb.kernels.precision import real
from jaxnb.kernels.sorting import argsort_columns
from jaxnb.mlp.config import Config, batch_size_for
from jaxnb.mlp.descent import Evaluation, Learner, descend, evaluate, loss_of, sum_rows
from jaxnb.mlp.network import Params

_PATTERNS_DRAWN_AT_ONCE = 256
_STEPS_AT_ONCE = 32
_DROPOUT_STREAM = 2**31 - 1  # beyond the number of any step

Order = Num[Array, " rows"]


class Totals(NamedTuple):
    """Of the training rows that are present.

    Attributes:
        n_present: On this device.
        weight: On all devices.
    """

    n_present: Int[Array, ""]
    n_present_by_device: Int[Array, " devices"]
    weight: Float[Array, ""]

    @classmethod
    def of(cls, data: Dataset) -> "Totals":
        n_present = (data.weight > 0).sum(dtype=jnp.int32)
        return cls(n_present, data.from_each_device(n_present), data.summed(data.weight.sum()))

    @property
    def mean_weight(self) -> Float[Array, ""]:
        return ratio(self.weight, self.n_present_by_device.sum().astype(real()))


@dataclass(frozen=True)
class Epoch(ABC):
    """One pass: the rows are put in `order`, and then come `n_steps` steps.

    Attributes:
        batch_size: It may be data; the Config's is then an upper bound.
        is_fixed: Whether every loop runs as long as it ever could, with the spare steps undone.
            Reverse mode needs that, and an accelerator would ask the host about each step.
    """

    orders_weights: ClassVar[bool] = False  # and not the numbers of rows

    config: Config
    data: Dataset
    totals: Totals
    batch_size: Int[ArrayLike, ""]
    key: Array
    is_fixed: bool

    def steps(
        self,
        order: Order,
        start: Int[ArrayLike, ""],
        end: Int[Array, ""],
        most: int | None,
        learner: Learner,
    ) -> Learner:
        """From `start` to `end`, which are known to lie at most so far apart, or not."""
        return self._loop(start, end, most, partial(self.step, order), learner)

    def _loop(
        self,
        start: Any,
        end: Int[Array, ""],
        most: int | None,
        step: Callable[[Int[Array, ""], Learner], Learner],
        learner: Learner,
    ) -> Learner:
        if not self.is_fixed:
            return lax.fori_loop(start, end, step, learner)

        def unless_spare(number: Int[Array, ""], learner: Learner) -> Learner:
            stepped = step(jnp.clip(number, 0, jnp.maximum(end - 1, 0)), learner)
            return jax.tree.map(partial(jnp.where, number < end), stepped, learner)

        length = most or _STEPS_AT_ONCE

        def some_steps(turn: Any, learner: Learner) -> Learner:
            numbers = start + turn * length + jnp.arange(length, dtype=jnp.int32)
            return lax.scan(lambda learner, i: (unless_spare(i, learner), None), learner, numbers)[
                0
            ]

        return repeat(1 if most else (end - start + length - 1) // length, some_steps, learner)

    def _dropout_key(self, update: Int[ArrayLike, ""]) -> Array | None:
        if self.config.dropout is None:
            return None
        return jax.random.fold_in(jax.random.fold_in(self.key, _DROPOUT_STREAM), update)

    @property
    def most_steps(self) -> int | None:
        """If all rows were present; None where the batch size is data."""
        return -(-len(self.data.y) // self.size_of_a_step[0])

    @abstractmethod
    def order(self) -> Order: ...

    @property
    @abstractmethod
    def n_steps(self) -> Int[Array, ""]: ...

    @property
    @abstractmethod
    def size_of_a_step(self) -> tuple[int, int]:
        """At most how many patterns it takes, and how many updates it makes."""

    @abstractmethod
    def step(self, order: Order, number: Int[ArrayLike, ""], learner: Learner) -> Learner: ...


class _Batch(Epoch):
    """One update from all patterns, divided by their total weight."""

    def order(self) -> Order:
        return jnp.zeros_like(self.data.y, jnp.int32)  # it makes no difference

    @property
    def n_steps(self) -> Int[Array, ""]:
        return jnp.int32(1)

    @property
    def size_of_a_step(self) -> tuple[int, int]:
        return len(self.data.y), 1

    def step(self, order: Order, number: Int[ArrayLike, ""], learner: Learner) -> Learner:
        def of_all(params: Params) -> Evaluation:
            def of_chunk(
                weight: Float[Array, " chunk"],
                x: Float[Array, "chunk columns"],
                y: Int[Array, " chunk"],
            ) -> Evaluation:
                shares = ratio(weight, self.totals.weight)
                patterns = learner.patterns(self.data, x)
                key = self._dropout_key(number)
                return evaluate(self.config, self.data, patterns, y, shares, key, params)

            return sum_rows(of_chunk, self.data, params)

        return descend(self.config, learner, of_all, self.totals.weight)


class _Minibatch(Epoch):
    """The patterns in a fresh random order, with one update for each batch.

    Under sharding, each device brings its share of a batch.
    """

    def order(self) -> Order:
        lots = jax.random.uniform(self.key, self.data.y.shape, real())
        lots = jnp.where(self.data.weight > 0, lots, jnp.nan)  # absent rows last
        return argsort_columns(lots[:, None])[:, 0]

    @property
    def n_steps(self) -> Int[Array, ""]:
        return lax.div(self.totals.n_present_by_device.max() + self._size - 1, self._size)

    @property
    def size_of_a_step(self) -> tuple[int, int]:
        return self._room, 1

    @property
    def most_steps(self) -> int | None:
        return None if isinstance(self.data, Padded) else super().most_steps

    def step(self, order: Order, number: Int[ArrayLike, ""], learner: Learner) -> Learner:
        data = self.data
        size = self._size
        start = number * size
        place = start + jnp.arange(self._room)
        row = take(order, jnp.minimum(place, len(order) - 1))
        x = learner.patterns(data, take(data.x, row))
        y = take(data.y, row)

        # Dividing by the batch's actual weight would let weighted rows bias the step.
        n_patterns = jnp.clip(self.totals.n_present_by_device - start, 0, size).sum()
        expected_weight = n_patterns * self.totals.mean_weight
        is_used = place < jnp.minimum(start + size, self.totals.n_present)
        shares = jnp.where(is_used, ratio(take(data.weight, row), expected_weight), 0)

        def of_batch(params: Params) -> Evaluation:
            key = self._dropout_key(number)
            return data.summed(evaluate(self.config, data, x, y, shares, key, params))

        return descend(self.config, learner, of_batch, expected_weight)

    @property
    def _room(self) -> int:
        """For a batch's patterns on this device."""
        batch_size = batch_size_for(self.config, self.data.n_rows)
        return min(-(-batch_size // self.data.n_devices), len(self.data.y))

    @property
    def _size(self) -> Int[Array, ""]:
        return jnp.minimum(self.batch_size, self._room).astype(jnp.int32)


class _Stochastic(Epoch):
    """Draw a pattern in proportion to its weight and update, as often as there are patterns."""

    orders_weights = True

    def order(self) -> Order:
        """The rows' weights, laid end to end."""
        weight = lax.stop_gradient(self.data.weight)
        # An absent row repeats the edge before it exactly, so that no rounding error can draw it.
        return lax.cummax(jnp.where(weight > 0, jnp.cumsum(weight), 0))

    @property
    def n_steps(self) -> Int[Array, ""]:
        return (self.totals.n_present + _PATTERNS_DRAWN_AT_ONCE - 1) // _PATTERNS_DRAWN_AT_ONCE

    @property
    def size_of_a_step(self) -> tuple[int, int]:
        return _PATTERNS_DRAWN_AT_ONCE, _PATTERNS_DRAWN_AT_ONCE

    def step(self, order: Order, number: Int[ArrayLike, ""], learner: Learner) -> Learner:
        config = self.config
        data = self.data
        size = _PATTERNS_DRAWN_AT_ONCE
        uniform = jax.random.uniform(jax.random.fold_in(self.key, number), (size, 1), real())
        drawn = (1 - uniform) * order[-1]
        row = count_below(order[:, None], drawn)[:, 0]
        x = learner.patterns(data, take(data.x, row))
        y = take(data.y, row)

        def update(i: Int[Array, ""], learner: Learner) -> Learner:
            key = self._dropout_key(number * size + i)
            return descend(config, learner, partial(evaluate, config, data, x[i], y[i], 1.0, key))

        # Measuring J for all of these patterns at once takes a fifth off every update.
        n_updates = jnp.minimum(size, self.totals.n_present - number * size)
        weight = jnp.where(jnp.arange(size) < n_updates, self.totals.mean_weight, 0)
        drawn_loss = loss_of(config, data, x, y, weight, learner.params)
        learner = learner._replace(loss=learner.loss + drawn_loss)
        return self._loop(0, n_updates, min(size, len(data.y)), update, learner)


class _Online(Epoch):
    """Each pattern once, in order.

    It is standardised by the patterns seen so far, so it cannot matter where chunks end.
    """

    def order(self) -> Order:
        (present_rows,), _ = listed_rows(self.data.weight[None] > 0, len(self.data.y))
        return present_rows

    @property
    def n_steps(self) -> Int[Array, ""]:
        return self.totals.n_present

    @property
    def size_of_a_step(self) -> tuple[int, int]:
        return 1, 1

    def step(self, order: Order, number: Int[ArrayLike, ""], learner: Learner) -> Learner:
        data = self.data
        row = take(order, number)
        values = take(data.x, row)
        weight = take(data.weight, row)
        learner = learner._replace(inputs=learner.inputs.having_seen_one(values, weight))
        x = learner.inputs.encode(values[None])[0]
        key = self._dropout_key(number)
        of_pattern = partial(evaluate, self.config, data, x, take(data.y, row), weight, key)
        return descend(self.config, learner, of_pattern, 1.0)


PROTOCOLS: dict[str, type[Epoch]] = {
    "minibatch": _Minibatch,
    "stochastic": _Stochastic,
    "batch": _Batch,
    "online": _Online,
}
