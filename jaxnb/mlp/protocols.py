"""The steps of an epoch under each training protocol.

They differ only in which patterns each update sees.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxnb.core.arithmetic import ratio
from jaxnb.core.binning.quantiles import count_below
from jaxnb.core.dataset import Dataset
from jaxnb.core.scoring.folds import listed_rows
from jaxnb.kernels.gathers import at, take, zeros_like
from jaxnb.kernels.platform import by_platform
from jaxnb.kernels.precision import as_real, real
from jaxnb.kernels.sorting import argsort_columns
from jaxnb.mlp.config import Config, batch_size_for
from jaxnb.mlp.descent import Evaluation, Learner, descend, evaluate, loss_of, sum_rows
from jaxnb.mlp.inputs import Inputs
from jaxnb.mlp.layers import Params

_PATTERNS_DRAWN_AT_ONCE = 256
_UPDATES_UNROLLED = 4  # on an accelerator, they then share the kernels that only count
_DROPOUT_STREAM = 2**31 - 1  # beyond the number of any step

Order = Any  # how an epoch will take the rows; each protocol has its own arrays


class Totals(NamedTuple):
    """The number and the weight of the training rows that are present.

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
        inputs: As they are before it.
        is_differentiable: Whether every loop runs as long as it ever could, with the spare steps
            undone, as reverse mode needs.
    """

    config: Config
    data: Dataset
    totals: Totals
    inputs: Inputs
    key: Array
    is_differentiable: bool

    def steps(
        self, order: Order, start: Int[ArrayLike, ""], most: int, learner: Learner
    ) -> Learner:
        """At most so many steps, from the one of the number `start` on."""
        end = jnp.minimum(start + most, self.n_steps)
        return self._loop(start, end, most, partial(self.step, order), learner)

    def _loop(
        self,
        start: Any,
        end: Int[Array, ""],
        most: int,
        step: Callable[[Int[Array, ""], Learner], Learner],
        learner: Learner,
    ) -> Learner:
        """Call `step` from `start` to `end`.

        An accelerator would wait for the host at each turn of a loop whose length is data. So there
        it makes `most` turns, and undoes the spare ones.
        """
        step = jax.jit(step)  # traced once for both forms

        def unless_spare(turn: Int[Array, ""], learner: Learner) -> Learner:
            number = jnp.int32(start + turn)
            # Past the end a step could give NaN, which would reach the gradient even if undone.
            last = jnp.maximum(end - 1, 0)
            stepped = step(jnp.minimum(number, last) if self.is_differentiable else number, learner)
            return jax.tree.map(partial(jnp.where, number < end), stepped, learner)

        if self.is_differentiable:
            return lax.fori_loop(0, most, unless_spare, learner)
        of_fixed_length = partial(lax.fori_loop, 0, most, unless_spare, unroll=_UPDATES_UNROLLED)
        until_the_end = partial(lax.fori_loop, jnp.int32(start), jnp.int32(end), step)
        return by_platform(learner, cpu=until_the_end, accelerator=of_fixed_length)

    def _dropout_key(self, update: Int[ArrayLike, ""]) -> Array | None:
        if self.config.dropout is None:
            return None
        return jax.random.fold_in(jax.random.fold_in(self.key, _DROPOUT_STREAM), update)

    @property
    def most_steps(self) -> int:
        """If all rows were present."""
        return -(-len(self.data.y) // self.patterns_of_a_step)

    @abstractmethod
    def order(self) -> Order: ...

    @property
    @abstractmethod
    def n_steps(self) -> Int[Array, ""]: ...

    @property
    @abstractmethod
    def patterns_of_a_step(self) -> int: ...

    @abstractmethod
    def step(self, order: Order, number: Int[ArrayLike, ""], learner: Learner) -> Learner: ...


class _Batch(Epoch):
    """One update from all patterns, divided by their total weight."""

    def order(self) -> Order:
        return ()  # it makes no difference

    @property
    def n_steps(self) -> Int[Array, ""]:
        return jnp.int32(1)

    @property
    def patterns_of_a_step(self) -> int:
        return len(self.data.y)

    def step(self, order: Order, number: Int[ArrayLike, ""], learner: Learner) -> Learner:
        def of_all(params: Params) -> Evaluation:
            def of_chunk(
                weight: Float[Array, " chunk"],
                x: Float[Array, "chunk columns"],
                y: Int[Array, " chunk"],
            ) -> Evaluation:
                shares = ratio(weight, self.totals.weight)
                patterns = learner.inputs.encode(x)
                key = self._dropout_key(number)
                return evaluate(self.config, patterns, y, shares, key, params)

            return sum_rows(of_chunk, self.data, params)

        return descend(self.config, learner, of_all, self.totals.weight)


class _Batches(NamedTuple):
    """An epoch's minibatches.

    Attributes:
        share: Each row's weight over that of the update; 0 for the places after the last.
        update: The number of the update that a batch is part of. Absent rows make up the last
            batches, and those have no update of their own.
        weight: What that update is expected to weigh. Dividing by its actual weight would let
            weighted rows bias the step.
    """

    row: Int[Array, "batches patterns"]
    y: Int[Array, "batches patterns"]
    share: Float[Array, "batches patterns"]
    update: Int[Array, " batches"]
    weight: Float[Array, " batches"]


class _Minibatch(Epoch):
    """The patterns in a fresh random order, with one update for each batch.

    Under sharding, each device brings its share of a batch.
    """

    def order(self) -> Order:
        lots = jax.random.uniform(self.key, self.data.y.shape, real())
        lots = jnp.where(self.data.weight > 0, lots, jnp.nan)  # absent rows last
        row = argsort_columns(lots[:, None])[:, 0]
        size = self.patterns_of_a_step
        shuffled = (row, take(self.data.y, row), take(self.data.weight, row))
        row, y, weight = (jnp.pad(one, (0, -len(row) % size)).reshape(-1, size) for one in shuffled)

        update = jnp.arange(len(row), dtype=jnp.int32) % jnp.maximum(self.n_steps, 1)
        n_patterns = jnp.clip(self.totals.n_present_by_device - update[:, None] * size, 0, size)
        expected = n_patterns.sum(1).astype(real()) * self.totals.mean_weight
        return _Batches(row, y, ratio(weight, expected[:, None]), update, expected)

    @property
    def n_steps(self) -> Int[Array, ""]:
        size = self.patterns_of_a_step
        return lax.div(self.totals.n_present_by_device.max() + size - 1, jnp.int32(size))

    @property
    def patterns_of_a_step(self) -> int:
        """On this device."""
        batch_size = batch_size_for(self.config, self.data.n_rows)
        return min(-(-batch_size // self.data.n_devices), len(self.data.y))

    def step(self, order: Order, number: Int[ArrayLike, ""], learner: Learner) -> Learner:
        of_batch = partial(self._evaluate, order, number, learner.inputs)
        return descend(self.config, learner, of_batch, at(order.weight, number))

    def steps(
        self, order: Order, start: Int[ArrayLike, ""], most: int, learner: Learner
    ) -> Learner:
        if not self.is_differentiable:
            return super().steps(order, start, most, learner)

        # A row of weight 0 adds nothing to an update, but the update has a derivative in its
        # weight. So the batches of absent rows are not skipped: each joins a real update.
        is_real = jnp.arange(most) < self.n_steps

        def one_batch(
            state: tuple[Learner, Evaluation], number: Int[Array, ""]
        ) -> tuple[tuple[Learner, Evaluation], None]:
            learner, pending = state
            weight = at(order.weight, number)

            def with_pending(params: Params) -> Evaluation:
                own = self._evaluate(order, number, learner.inputs, params)
                return jax.tree.map(jnp.add, own, pending)

            updated = (descend(self.config, learner, with_pending, weight), nothing)
            waiting = (learner, with_pending(learner.params))
            return jax.tree.map(partial(jnp.where, is_real[number]), updated, waiting), None

        nothing = Evaluation(zeros_like(learner.params), as_real(0))
        turns = jnp.argsort(2 * order.update + is_real).astype(jnp.int32)
        return lax.scan(one_batch, (learner, nothing), turns)[0][0]

    def _evaluate(
        self,
        order: Order,
        number: Int[ArrayLike, ""],
        inputs: Inputs,
        params: Params,
    ) -> Evaluation:
        row, y, shares = (at(one, number) for one in (order.row, order.y, order.share))
        x = inputs.encode(take(self.data.x, row))
        key = self._dropout_key(number)
        return self.data.summed(evaluate(self.config, x, y, shares, key, params))


class _Stochastic(Epoch):
    """Draw a pattern in proportion to its weight and update, as often as there are patterns."""

    def order(self) -> Order:
        """The rows' weights, laid end to end."""
        weight = lax.stop_gradient(self.data.weight)
        # An absent row repeats the edge before it exactly, so that no rounding error can draw it.
        return lax.cummax(jnp.where(weight > 0, jnp.cumsum(weight), 0))

    @property
    def n_steps(self) -> Int[Array, ""]:
        return (self.totals.n_present + _PATTERNS_DRAWN_AT_ONCE - 1) // _PATTERNS_DRAWN_AT_ONCE

    @property
    def patterns_of_a_step(self) -> int:
        return _PATTERNS_DRAWN_AT_ONCE

    def step(self, order: Order, number: Int[ArrayLike, ""], learner: Learner) -> Learner:
        config = self.config
        data = self.data
        size = _PATTERNS_DRAWN_AT_ONCE
        uniform = jax.random.uniform(jax.random.fold_in(self.key, number), (size, 1), real())
        drawn = (1 - uniform) * order[-1]
        row = count_below(order[:, None], drawn)[:, 0]
        x = learner.inputs.encode(take(data.x, row))
        y = take(data.y, row)

        def update(i: Int[Array, ""], learner: Learner) -> Learner:
            key = self._dropout_key(number * size + i)
            return descend(config, learner, partial(evaluate, config, x[i], y[i], 1.0, key))

        # Measuring J for all of these patterns at once takes a fifth off every update.
        n_updates = jnp.minimum(size, self.totals.n_present - number * size)
        weight = jnp.where(jnp.arange(size) < n_updates, self.totals.mean_weight, 0)
        drawn_loss = loss_of(config, x, y, weight, learner.params)
        learner = learner._replace(loss=learner.loss + drawn_loss)
        return self._loop(0, n_updates, min(size, len(data.y)), update, learner)


class _Online(Epoch):
    """Each pattern once, in order.

    It is standardised by the patterns seen so far. So where chunks end matters only to which values
    count as outliers.
    """

    def order(self) -> Order:
        (present_rows,), _ = listed_rows(self.data.weight[None] > 0, len(self.data.y))
        return present_rows, self.inputs.fences(self.data)

    @property
    def n_steps(self) -> Int[Array, ""]:
        return self.totals.n_present

    @property
    def patterns_of_a_step(self) -> int:
        return 1

    def step(self, order: Order, number: Int[ArrayLike, ""], learner: Learner) -> Learner:
        data = self.data
        present_rows, fences = order
        row = at(present_rows, number)
        values = take(data.x, row)
        weight = take(data.weight, row)
        learner = learner._replace(inputs=learner.inputs.having_seen_one(values, weight, fences))
        x = learner.inputs.encode(values[None])[0]
        key = self._dropout_key(number)
        of_pattern = partial(evaluate, self.config, x, take(data.y, row), weight, key)
        return descend(self.config, learner, of_pattern, 1.0)


PROTOCOLS: dict[str, type[Epoch]] = {
    "minibatch": _Minibatch,
    "stochastic": _Stochastic,
    "batch": _Batch,
    "online": _Online,
}
