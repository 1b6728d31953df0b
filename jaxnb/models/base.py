"""What the families' fitted models have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral
from types import ModuleType
from typing import Any, ClassVar, Generic, Self, TypeVar

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int, Shaped

from jaxnb.core.host import HostDataset
from jaxnb.core.options.checks import suggestion
from jaxnb.core.options.declarations import Option, options_of
from jaxnb.core.options.spelling import spelt
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.models.folds import group_numbers, splits_of
from jaxnb.models.matching import refuse
from jaxnb.models.options import COMMON, SCORING, Values, is_tuned
from jaxnb.models.thresholds import without_thresholds
from jaxnb.models.training import NO_VALIDATION, Training, Validation
from jaxnb.models.tuning import Tuning
from jaxnb.models.weights import Weighing
from jaxnb.runtime.blocks import Blocks, Results, by_blocks, large_blocks
from jaxnb.runtime.devices import Devices
from jaxnb.runtime.placement import placed_for
from jaxnb.runtime.programs import Setting, on_device
from jaxnb.runtime.settings import without_debugging
from jaxnb.table.cells import Table
from jaxnb.table.drift import FEWEST_ROWS, warn_of_drift
from jaxnb.table.hosts import agreed
from jaxnb.table.inputs import as_table
from jaxnb.table.schema import Schema, encode_on_host

ConfigT = TypeVar("ConfigT")
ModelT = TypeVar("ModelT")


@dataclass(frozen=True, eq=False)
class Predictor(ABC, Generic[ConfigT, ModelT]):
    """A fitted model that takes tables, and gives labels or values.

    Attributes:
        name: The family's name in the registry.
        family: The family's module of pure functions.
        host_options: Its options besides the Config's and the common ones, or in their place.
        pictures: The names of its kinds of plot; the first is the default.
        records: How the store keeps the records of a family that is newer than format version 1.
        core_only: The options of its Config that the estimator does not offer.
        model: The family's Model, in NumPy arrays.
        options: The options that it was fitted with. Of a model that came from the core, only
            the common ones and those that the model shows.
        penalty: The penalty in force, given or chosen; None if there is none, or it is unknown.
        tuning: The held-out score of each penalty tried; None if nothing was cross-validated.
        weighing: What the rows' weights were taken for.
    """

    name: ClassVar[str]
    family: ClassVar[ModuleType]
    host_options: ClassVar[dict[str, Option]] = {}
    pictures: ClassVar[tuple[str, ...]] = ()
    records: ClassVar[dict[str, Any]] = {}
    core_only: ClassVar[tuple[str, ...]] = ()

    schema: Schema
    model: ModelT
    options: Values
    penalty: float | None = None
    tuning: Tuning | None = None
    weighing: Weighing = field(default=Weighing(), kw_only=True)

    @classmethod
    def declared(cls) -> dict[str, Option]:
        """Every option of the family's estimator."""
        every = options_of(cls.family.Config) | cls.host_options | COMMON
        return {name: option for name, option in every.items() if name not in cls.core_only}

    @classmethod
    def defaults(cls) -> Values:
        return {name: option.default for name, option in cls.declared().items()}

    @classmethod
    def settings(cls, given: Values) -> tuple[Values, ConfigT]:
        """All the options, checked, and the Config that they make."""
        declared = cls.declared()
        for name, value in given.items():
            if name not in declared:
                hint = suggestion(name, declared)
                raise ValueError(f"the {cls.name} model has no option {name!r}; {hint}")
            declared[name].check.checked(name, value)
        options = cls.defaults() | given
        return options, cls.family.Config(**cls._for_config(options))

    @classmethod
    def _for_config(cls, options: Values) -> Values:
        """Those of the options that the Config has, in values that it takes."""
        of_config = {
            name: options[name] for name in options_of(cls.family.Config) if name in options
        }
        for name in of_config:
            if is_tuned(options, name):
                of_config[name] = 0.0  # until one is chosen
        if not isinstance(of_config.get("cv", 0), Integral):
            del of_config["cv"]  # only the host can ask a splitter
        return of_config

    @classmethod
    def kind_for(cls, options: Values, model: object = None) -> "type[Any]":
        """The class that serves these options, or this Model. A family may have several."""
        return cls

    @classmethod
    def model_type(cls) -> type:
        return cls.family.Model

    @classmethod
    def encoded(
        cls, X: Any, y: Any, options: Values, classes: Any = None
    ) -> tuple[Schema, HostDataset]:
        """The table without its weights."""
        return encode_on_host(X, y, None, options["categorical"], classes)

    @classmethod
    def targets_of(cls, y: Any, n_rows: int) -> Float[np.ndarray, " rows"] | None:
        """Those of a regression, whose encoded rows have no labels."""
        return None

    @classmethod
    def fit(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        validation: Validation = NO_VALIDATION,
        validate: int = 0,
        scoring: str = ACCURACY,
        **given: Any,
    ) -> Any:
        """Fit to a table.

        `validate` asks for a held-out score even with nothing to choose: on so many folds, unless
        the family has the option `cv`. Any family can be measured by a `scoring`.
        """
        kind = cls.kind_for(given)
        options, config = kind._scored_settings(given, scoring)
        schema, host = kind.encoded(X, y, options)
        devices = Devices.of(options["devices"])
        if devices.span_hosts and len(schema.classes):
            schema = agreed(schema, devices)
            host = schema.encode_labelled(X, y)
        numbers = group_numbers(groups, len(host.y))
        splits = splits_of(options.get("cv"), X, y, groups)
        scored = options | {"scoring": scoring}
        with kind._placed_for(host, options):
            training = Training.of(
                schema,
                host,
                sample_weight,
                scored,
                validation,
                numbers,
                splits,
                targets=kind.targets_of(y, len(host.y)),
            )
            fitted = kind._fit(training, config, options, validate)
        return replace(fitted, weighing=training.weighing)

    @classmethod
    def fit_encoded(
        cls,
        schema: Schema,
        host: HostDataset,
        sample_weight: Float[np.ndarray, " rows"],
        groups: Int[np.ndarray, " rows"] | None = None,
        targets: Float[np.ndarray, " rows"] | None = None,
        *,
        scoring: str = ACCURACY,
        **given: object,
    ) -> Self:
        """`fit`, for what `encoded` gave."""
        options, config = cls._scored_settings(given, scoring)
        with cls._placed_for(host, options):
            training = Training.of(
                schema, host, sample_weight, options, groups=groups, targets=targets
            )
            fitted = cls._fit(training, config, options, validate=0)
        return replace(fitted, weighing=training.weighing)

    @classmethod
    def _placed_for(cls, host: HostDataset, options: Values) -> AbstractContextManager[object]:
        """Inside the block, a fit that is too small for an accelerator runs on the CPU."""
        has_chosen = options["devices"] is not None
        return placed_for(np.inf if has_chosen else cls._values_at_once(host, options))

    @classmethod
    def _values_at_once(cls, host: HostDataset, options: Values) -> int:
        """How many values a fit can work on side by side."""
        return host.x.size

    @classmethod
    def _scored_settings(cls, given: Values, scoring: str) -> tuple[Values, ConfigT]:
        SCORING.check.checked("scoring", scoring)
        return cls.settings(given | {"scoring": scoring} if "scoring" in cls.declared() else given)

    @classmethod
    def from_model(cls, model: ModelT, schema: Schema) -> Self:
        """From the core's Model, or from another classifier's, with the Schema of its table."""
        if not isinstance(model, cls.model_type()):
            kind = type(model)
            raise TypeError(
                f"model must be a {cls.family.__name__}.Model, "
                f"not a {kind.__module__}.{kind.__name__}"
            )
        if not isinstance(schema, Schema):
            raise TypeError(
                f"schema must be a Schema, as jaxnb.encode gives, not a {type(schema).__name__}"
            )
        if any(isinstance(array, jax.core.Tracer) for array in jax.tree.leaves(model)):
            raise ValueError("the model is being traced; call from_model outside jit and vmap")
        made = cls._from_model(jax.tree.map(np.array, model), schema)
        try:
            made.check()
        except ValueError as error:
            refuse(str(error))
        common = {name: cls.defaults()[name] for name in COMMON if name not in cls.core_only}
        return replace(made, options=common | made.options)

    @classmethod
    @abstractmethod
    def _fit(cls, training: Training, config: ConfigT, options: Values, validate: int) -> Self: ...

    @classmethod
    def _from_model(cls, model: ModelT, schema: Schema) -> Self:
        """With the model in the form that `_fit` leaves, and the options that it shows."""
        return cls(without_thresholds(schema), model, {})

    @abstractmethod
    def to_text(self) -> str: ...

    @property
    @abstractmethod
    def size(self) -> tuple[int, str]:
        """How large the model is, and in what."""

    @property
    def config(self) -> ConfigT:
        """The Config in force: with the chosen penalty, and whatever else the host settled."""
        chosen = {} if self.penalty is None else {"penalty": self.penalty}
        return self.settings(self.options | chosen)[1]

    def table_of(self, X: Any) -> Any:
        """The rows in a form that tells their columns, and that the methods below take."""
        return as_table(X, self.schema.names if self.schema.named else ())

    @abstractmethod
    def predict(self, X: Any) -> Shaped[np.ndarray, " rows"]: ...

    @abstractmethod
    def outputs(self, X: Any) -> Float[np.ndarray, "rows outputs"]:
        """The numbers that it predicts: each class's probability, or one value."""

    @property
    def used_columns(self) -> list[int]:
        """The numbers of those that it relies on."""
        columns = enumerate(self.schema.columns)
        return [number for number, column in columns if not getattr(column, "ignored", False)]

    @abstractmethod
    def check(self) -> None:
        """Raise ValueError if the model does not fit its Schema, as a damaged file's may not."""

    def _by_rows(
        self,
        function: Callable[..., Array],
        X: Any,
        then: Callable[[Results], Results] = lambda given: given,
    ) -> Results:
        """`then(function(model, x))`, for functions that treat each row alone."""
        x = self.schema.encode(X)
        if isinstance(X, Table) and X.is_watched and len(x) >= FEWEST_ROWS:
            cells_of = self.schema.own_columns(X).column
            warn_of_drift(x, self.used_columns, self.schema.filled, cells_of)
        with placed_for(x.size):
            blocks = self._blocks_for(len(x))
            model = self._on_device(blocks.columns)
            return by_blocks(function, model, self._for_blocks(x, blocks), blocks, then)

    def _for_blocks(
        self, x: Float[np.ndarray, "rows columns"], blocks: Blocks
    ) -> Float[np.ndarray, "rows _"]:
        """The rows, with their columns where `_for_predicting` has them."""
        return x

    def _blocks_for(self, n_rows: int) -> Blocks:
        """Blocks that are wider than the table let small models share their programs."""
        return large_blocks(n_rows, len(self.schema.columns))

    def _for_predicting(self, n_columns: int) -> ModelT:
        """The model in a form that shares its programs with others, for blocks of this width."""
        return self.model

    def _on_device(self, n_columns: int) -> ModelT:
        place = (n_columns, Setting.of_this_thread().device)
        if place not in self._placed:
            self._placed[place] = on_device(self._for_predicting(n_columns))
        return self._placed[place]

    @cached_property
    def _placed(self) -> dict[tuple[int, object], ModelT]:
        return {}

    def for_keeping(self) -> Self:
        """As a file or a pickle has it."""
        return self

    def __getstate__(self) -> dict[str, object]:
        kept = self.for_keeping()
        return {one.name: getattr(kept, one.name) for one in fields(self)}


class Classifier(Predictor[ConfigT, ModelT]):
    """A fitted model that gives labels, and their probabilities."""

    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        shares = self._of_classes(self.family.predict_proba, X)
        return shares / shares.sum(1, keepdims=True)

    def predict_log_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        if not hasattr(self.family, "predict_log_proba"):
            return in_logs(self.predict_proba(X))
        logs = self._of_classes(self.family.predict_log_proba, X)
        return logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)

    def class_numbers(self, X: Any) -> Int[np.ndarray, " rows"]:
        """Of the classes that are predicted."""
        return self.predict_proba(X).argmax(1)

    @property
    def loss_matrix(self) -> Float[np.ndarray, "classes classes"] | None:
        """What its predictions are meant to cost least by."""
        return None

    def predict(self, X: Any) -> Shaped[np.ndarray, " rows"]:
        return self.schema.classes[self.class_numbers(X)]

    def check(self) -> None:
        one_row = jax.ShapeDtypeStruct((1, len(self.schema.columns)), np.float32)
        with without_debugging():
            shares = jax.eval_shape(self.family.predict_proba, self.model, one_row)
        if shares.shape != (1, len(self.schema.classes)):
            raise ValueError("its arrays do not fit its classes")

    def _of_classes(
        self, function: Callable[..., Array], X: Any
    ) -> Float[np.ndarray, "rows classes"]:
        return self._by_rows(function, X)[:, : len(self.schema.classes)].astype(float)

    def outputs(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        return self.predict_proba(X)


class Incremental(Classifier[ConfigT, ModelT]):
    """A classifier that can also learn from one chunk of rows after another.

    Attributes:
        chunk_defaults: The defaults that differ where a command reads a file in chunks.
    """

    chunk_defaults: ClassVar[Values] = {}

    @classmethod
    def start(
        cls, X: Any, y: Any, sample_weight: Any, classes: Any, **given: object
    ) -> "Incremental":
        """Learn from the first chunk. `classes` lists every label, unless this chunk has all."""
        kind = cls.kind_for(given)
        assert issubclass(kind, Incremental)
        options, config = kind.settings(given)
        _check_chunk_options(options)
        schema, host = kind.encoded(X, y, options, classes)
        splits = splits_of(options.get("cv"), X, y, None)
        with kind._placed_for(host, options):
            training = Training.of(schema, host, sample_weight, options, splits=splits)
            return replace(kind._start(training, config, options), weighing=training.weighing)

    def resume(self, X: Table, y: Any, sample_weight: Any, **given: object) -> Self:
        """Learn from one more chunk."""
        options, config = self.settings(self.options | given)
        _check_chunk_options(options)
        schema = self.schema.extended(X, self.options["categorical"])
        host = schema.encode_labelled(X, y)
        with self._placed_for(host, options):
            training = Training.of(schema, host, sample_weight, options, earlier=self.weighing)
            return replace(self._resume(training, config, options), weighing=self.weighing)

    @classmethod
    @abstractmethod
    def _start(cls, training: Training, config: ConfigT, options: Values) -> Self: ...

    @abstractmethod
    def _resume(self, training: Training, config: ConfigT, options: Values) -> Self: ...

    def _check_unchanged(self, options: Values, *names: str) -> None:
        before = self.defaults() | self.options
        for name in names:
            if options[name] != before[name]:
                raise ValueError(
                    f"{spelt(name)} cannot change between calls of partial_fit; "
                    "call fit to start afresh"
                )


def held_out_score(fitted: Classifier) -> float:
    return float(fitted.tuning.mean_score[fitted.tuning.best]) if fitted.tuning else 0


def in_logs(shares: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    with np.errstate(divide="ignore"):
        return np.log(shares)


def _check_chunk_options(options: Values) -> None:
    if options["devices"] is not None:
        raise ValueError(f"learning in chunks runs on one device; leave out {spelt('devices')}")
    if isinstance(options["class_weight"], str):
        raise ValueError(
            f"{spelt('class_weight', 'balanced')} takes all rows at once; "
            "for chunks, give the weights as a dict, in Python"
        )
