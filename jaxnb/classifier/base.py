"""What the families' classifiers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import jax
import numpy as np

from jaxnb import selection
from jaxnb.core.checks import check_integer, check_number, suggestion
from jaxnb.core.dataset import Dataset
from jaxnb.table.schema import Schema, encode_on_host
from jaxnb.table.targets import class_factors, encode_weights
from jaxnb.table.workers import in_threads

_LEAST_PADDED, _MOST_PADDED = 2**8, 2**16
_CELLS_PER_CALL = 2**21


class Tuning(NamedTuple):
    """How each penalty did on held-out folds.

    Attributes:
        hits: The held-out weight classified right.
        weight: The weight of each fold.
    """

    penalties: Annotated[np.ndarray, "penalties"]
    hits: Annotated[np.ndarray, "penalties folds"]
    weight: Annotated[np.ndarray, "folds"]

    @property
    def accuracy(self) -> Annotated[np.ndarray, "penalties"]:
        return self.hits.sum(1, dtype=float) / self.weight.sum(dtype=float)

    @property
    def scores(self) -> Annotated[np.ndarray, "penalties folds"]:
        return self.hits / self.weight

    @property
    def best(self) -> int:
        return int(selection.best_candidate(self.hits.sum(1, dtype=float), self.penalties))


@dataclass(frozen=True, eq=False)
class Training:
    """The rows to fit on, on the device, with absent rows added so that tables of like size share their programs.

    Attributes:
        rows: How many rows of `data` are real. They come first, and all have weight.
        host: `data` in NumPy arrays.
    """

    schema: Schema
    data: Dataset
    host: Any
    rows: int
    key: jax.Array

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any, options: dict[str, Any]) -> Self:
        schema, host = encode_on_host(X, y, sample_weight, options["categorical"])
        if options["class_weight"] is not None:
            totals = np.bincount(host.y, host.weight, host.n_classes)
            factors = class_factors(options["class_weight"], schema.classes, totals)
            host = replace(host, weight=encode_weights(host.weight * factors[host.y], len(host.y)))
        if not host.weight.all():
            host = jax.tree.map(lambda array, kept=host.weight > 0: array[kept], host)
        rows = len(host.y)
        size = padded_size(rows)
        host = replace(host, x=pad(host.x, size, np.nan), y=pad(host.y, size), weight=pad(host.weight, size))
        return cls(schema, jax.device_put(host), host, rows, _key(options["random_state"]))

    def fold_masks(self, n_folds: int) -> Annotated[np.ndarray, "bool folds rows"]:
        """Stratified folds, none of them empty; fewer than `n_folds` if there are fewer rows."""
        is_real = np.arange(len(self.host.y)) < self.rows
        # As a class of its own, the padding is dealt last.
        classes = np.where(is_real, self.host.y, self.host.n_classes)
        return np.asarray(selection.fold_masks(self.key, classes, min(n_folds, self.rows))) & is_real

    def masked(self, keep: Annotated[np.ndarray, "bool rows"]) -> Dataset:
        return replace(self.data, weight=jax.device_put(self.host.weight * keep))

    def tuning(self, penalties: np.ndarray, hits: Any, masks: np.ndarray) -> Tuning:
        weight = np.array([self.host.weight[mask].sum(dtype=float) for mask in masks])
        return Tuning(penalties, np.asarray(hits), weight)


@dataclass(frozen=True, eq=False)
class Classifier(ABC):
    """A fitted model that takes tables and gives labels.

    Attributes:
        model: The family's Model, in NumPy arrays.
        options: Every option that it was fitted with, by its name in the estimator.
        penalty: The penalty in force, whether given or chosen; None if the model has no use for one.
        tuning: The held-out accuracy of each penalty tried; None if nothing was cross-validated.
    """

    family: ClassVar[str]
    config_type: ClassVar[Any]
    host_options: ClassVar[dict[str, Any]] = {"categorical": None, "class_weight": None, "random_state": 0}

    schema: Schema
    model: Any
    options: dict[str, Any]
    penalty: float | None = None
    tuning: Tuning | None = None

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {field.name: field.default for field in fields(cls.config_type)} | cls.host_options

    @classmethod
    def fit(cls, X: Any, y: Any, sample_weight: Any = None, *, validate: bool = False, **options: Any) -> Self:
        """With `validate`, the model is cross-validated even if there is nothing to choose."""
        defaults = cls.defaults()
        for name in options.keys() - defaults.keys():
            raise ValueError(f"a {cls.family} model has no option {name!r}; {suggestion(name, defaults)}")
        options = defaults | options
        if "cv" in options:
            check_integer("cv", options["cv"], 2)
        if "penalty" in options and not is_tuned(options):
            check_number('penalty, unless "cv",', options["penalty"])
        core = {field.name: options[field.name] for field in fields(cls.config_type)}
        config = cls.config_type(**core | ({"penalty": 0.0} if is_tuned(options) else {}))
        return cls._fit(Training.of(X, y, sample_weight, options), config, options, validate)

    @classmethod
    @abstractmethod
    def _fit(cls, training: Training, config: Any, options: dict[str, Any], validate: bool) -> Self: ...

    @abstractmethod
    def predict_proba(self, X: Any) -> Annotated[np.ndarray, "rows classes"]: ...

    @abstractmethod
    def check(self) -> None:
        """Raise ValueError if the model does not fit its Schema, as one from a damaged file may not."""

    def predict(self, X: Any) -> Annotated[np.ndarray, "rows"]:
        return self.schema.classes[self.predict_proba(X).argmax(1)]

    def _by_blocks(self, function: Callable[[np.ndarray], Any], X: Any) -> Annotated[np.ndarray, "rows ..."]:
        """`function` of the encoded rows, called on blocks of a few sizes so that it is seldom compiled."""
        x = self.schema.encode(X)
        size = min(padded_size(len(x)), power_of_two(_CELLS_PER_CALL // x.shape[1]), _MOST_PADDED)

        def run(start: int) -> np.ndarray:
            block = x[start : start + size]
            return np.asarray(function(pad(block, size)))[: len(block)]

        return np.concatenate(in_threads(run, range(0, max(len(x), 1), size), worthwhile=len(x) > size))


def is_tuned(options: dict[str, Any]) -> bool:
    return isinstance(penalty := options.get("penalty"), str) and penalty == "cv"


def power_of_two(at_least: int) -> int:
    return 1 << max(int(at_least) - 1, 0).bit_length()


def padded_size(rows: int) -> int:
    """Beyond 65,536 rows, compiling is a small part of the work, and padding would cost more than it saves."""
    return max(_LEAST_PADDED, power_of_two(rows)) if rows <= _MOST_PADDED else rows


def pad(array: Annotated[np.ndarray, "rows ..."], size: int, value: float = 0) -> Annotated[np.ndarray, "size ..."]:
    if len(array) == size:
        return array
    return np.concatenate([array, np.full((size - len(array), *array.shape[1:]), value, array.dtype)])


def _key(random_state: Any) -> jax.Array:
    if random_state is None or isinstance(random_state, np.random.RandomState | np.random.Generator):
        source = random_state or np.random.default_rng()
        random_state = int.from_bytes(source.bytes(4))
    check_integer("random_state", random_state, 0, 2**32 - 1)
    return jax.random.key(np.uint32(random_state))
