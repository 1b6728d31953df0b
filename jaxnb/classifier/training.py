"""The rows to fit on, and how penalties did on their folds."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import jax
import numpy as np

from jaxnb.classifier.padding import pad, padded_size
from jaxnb.core.checks import check_integer
from jaxnb.core.dataset import Dataset
from jaxnb.core.folds import fold_masks
from jaxnb.table.schema import Schema
from jaxnb.table.targets import class_factors, encode_weights


class Tuning(NamedTuple):
    """How each penalty did on held-out folds.

    Attributes:
        hits: The held-out weight classified right.
        weight: The weight of each fold.
        sizes: The leaves or columns that each penalty keeps, given all the rows.
        best: Which of the penalties was chosen.
    """

    penalties: Annotated[np.ndarray, "penalties"]
    hits: Annotated[np.ndarray, "penalties folds"]
    weight: Annotated[np.ndarray, "folds"]
    sizes: Annotated[np.ndarray, "penalties"]
    best: int

    @property
    def accuracy(self) -> Annotated[np.ndarray, "penalties"]:
        return self.hits.sum(1, dtype=float) / self.weight.sum(dtype=float)

    @property
    def scores(self) -> Annotated[np.ndarray, "penalties folds"]:
        return self.hits / self.weight


@dataclass(frozen=True, eq=False)
class Training:
    """The rows to fit on, on the device, with absent rows added so that tables of like size share their programs.

    Attributes:
        rows: How many rows of `data` are real. They come first, and all have weight.
        host: `data` in NumPy arrays.
        class_factors: What `class_weight` multiplied each class's weights by.
    """

    schema: Schema
    data: Dataset
    host: Any
    rows: int
    key: jax.Array
    class_factors: Annotated[np.ndarray, "classes"]

    @classmethod
    def of(cls, schema: Schema, host: Any, options: dict[str, Any]) -> Self:
        totals = np.bincount(host.y, host.weight, host.n_classes) if options["class_weight"] is not None else None
        factors = class_factors(options["class_weight"], schema.classes, totals)
        host, rows = _padded(host, factors)
        return cls(schema, jax.device_put(host), host, rows, key_for(options["random_state"]), factors)

    def like(self, X: Any, y: Any, sample_weight: Any = None) -> Dataset:
        """Other rows, such as the user's own validation set, encoded and weighted as the training rows are."""
        return jax.device_put(_padded(self.schema.encode_labelled(X, y, sample_weight), self.class_factors)[0])

    def fold_masks(self, n_folds: int) -> Annotated[np.ndarray, "bool folds rows"]:
        """Stratified folds, none of them empty; fewer than `n_folds` if there are fewer rows."""
        is_real = np.arange(len(self.host.y)) < self.rows
        # As a class of its own, the padding is dealt last.
        classes = np.where(is_real, self.host.y, self.host.n_classes)
        return np.asarray(fold_masks(self.key, classes, min(n_folds, self.rows))) & is_real

    def masked(self, keep: Annotated[np.ndarray, "bool rows"]) -> Dataset:
        return replace(self.data, weight=jax.device_put(self.host.weight * keep))

    def fold_weights(self, masks: Annotated[np.ndarray, "bool folds rows"]) -> Annotated[np.ndarray, "folds"]:
        return np.array([self.host.weight[mask].sum(dtype=float) for mask in masks])


def _padded(host: Any, factors: Annotated[np.ndarray, "classes"]) -> tuple[Any, int]:
    if (factors != 1).any():
        host = replace(host, weight=encode_weights(host.weight * factors[host.y], len(host.y)))
    if not host.weight.all():
        host = jax.tree.map(lambda array, kept=host.weight > 0: array[kept], host)
    rows, size = len(host.y), padded_size(len(host.y))
    return replace(host, x=pad(host.x, size, np.nan), y=pad(host.y, size), weight=pad(host.weight, size)), rows


def key_for(random_state: Any) -> jax.Array:
    if random_state is None or isinstance(random_state, np.random.RandomState | np.random.Generator):
        source = random_state or np.random.default_rng()
        random_state = int.from_bytes(source.bytes(4))
    check_integer("random_state", random_state, 0, 2**32 - 1)
    return jax.random.key(np.uint32(random_state))
