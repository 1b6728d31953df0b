"""A tree fitted to a numeric target, of any scale and offset."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float, Float64

from jaxnb import tree
from jaxnb.core.host import HostDataset, as_jax
from jaxnb.core.options.declarations import Choice, Option
from jaxnb.core.options.spelling import spelt
from jaxnb.explain import sql
from jaxnb.models.matching import check_single, refuse
from jaxnb.models.options import Values, folds_option, is_tuned
from jaxnb.models.training import Training
from jaxnb.models.tree import sizes
from jaxnb.models.tree.base import AnyTree, by_numbers
from jaxnb.models.tuning import Tuning
from jaxnb.table.inputs import as_table
from jaxnb.table.schema import Schema, encode_on_host, target_name
from jaxnb.table.targets import checked_values
from jaxnb.tree.task import Choices
from jaxnb.tree.values_task import ONLY_FOR_CLASSES

_FAR_FROM_ZERO = 16  # in spreads
_IN_SQUARES = ("penalty", "min_gain", "min_impurity")


class _Units(NamedTuple):
    """The core sees (target − origin) / scale, which float32 holds well."""

    origin: float
    scale: float

    @classmethod
    def of(cls, values: Float[np.ndarray, " rows"]) -> Self:
        """Ordinary numbers keep all their digits: the scale is a power of two."""
        low, median, high = np.quantile(values, [0.25, 0.5, 0.75], method="lower")
        spread = (high - low) or np.ptp(values)
        origin = median if abs(median) > _FAR_FROM_ZERO * spread else 0
        largest = np.abs(values - origin).max()
        return cls(float(origin), 2.0 ** int(np.frexp(largest)[1] - 1))

    @property
    def reversed(self) -> "_Units":
        return _Units(-self.origin / self.scale, 1 / self.scale)

    def given_to(self, model: tree.Model) -> tree.Model:
        """The tree of the core, with values in the user's units."""
        nodes = model.nodes
        score = np.array(nodes.splits.score, float)
        score[:, 0] *= self.scale**2  # the others are surrogates' agreements
        nodes = replace(
            nodes,
            values=as_jax(np.asarray(nodes.values, float) * self.scale + self.origin),
            squared_errors=as_jax(np.asarray(nodes.squared_errors, float) * self.scale**2),
            splits=nodes.splits._replace(score=as_jax(score)),
        )
        return replace(model, nodes=nodes)


@dataclass(frozen=True, eq=False)
class FittedRegressionTree(AnyTree):
    """Its Schema has no classes, and its Model's values are float64, in the target's own units."""

    name = "regression-tree"
    core_only = (*AnyTree.core_only, *ONLY_FOR_CLASSES, "validation_fraction", "class_weight")
    host_options: ClassVar[dict[str, Option]] = AnyTree.host_options | {
        "prune": Option(
            "cost-complexity",
            Choice(("cost-complexity", None)),
            '"cost-complexity" minimises the mean squared error plus `penalty` for each leaf. '
            "None keeps the tree as grown.",
        ),
        "cv": folds_option("The folds that measure the tree and choose a penalty."),
    }

    @classmethod
    def encoded(
        cls, X: Any, y: Any, options: Values, classes: Any = None
    ) -> tuple[Schema, HostDataset]:
        table = as_table(X)
        schema, host = encode_on_host(table, np.zeros(table.n_rows), None, options["categorical"])
        return replace(schema, classes=np.zeros(0), target=target_name(y)), host

    @classmethod
    def targets_of(cls, y: Any, n_rows: int) -> Float64[np.ndarray, " rows"]:
        return checked_values(y, n_rows)

    @classmethod
    def _fit(cls, training: Training, config: tree.Config, options: Values, validate: int) -> Self:
        if training.devices.span_hosts:
            raise ValueError(f"a regression tree takes {spelt('devices')} of one host only")
        assert training.targets is not None
        choices = Choices(
            penalty=is_tuned(options) and config.prune is not None,
            scoring="r2",
            one_standard_error=options["one_standard_error"],
            counts_rows=training.is_weighted,
            measures_again=True,
            absent_rows_are_blank=True,
        )
        config = by_numbers(training.schema, replace(config, charge_choices=choices.penalty))
        units = _Units.of(training.targets)
        targets = (training.targets - units.origin) / units.scale
        training = cls._checked(replace(training, targets=targets), config, choices)
        scaled: dict[str, Any] = {
            name: min(getattr(config, name) / units.scale**2, 1e30) for name in _IN_SQUARES
        }
        folds = training.folds(options["cv"]) if choices.penalty or validate else None
        found = sizes.run(training, replace(config, **scaled), folds, choices)
        model = cls._compact(training, config, found if folds is None else found.model)
        tuning = None if folds is None else _in_r2(Tuning.of(found.curve, "r2"), model, units)
        return cls._settled(training, config, options, units.given_to(model), tuning)

    @classmethod
    def _from_model(cls, model: tree.Model, schema: Schema) -> Self:
        check_single(model.n_entries, 0)
        if model.nodes.values is None or model.nodes.values.shape[1] != 1:
            refuse("a regressor needs a tree from `tree.fit_values`, with one target")
        model = _Units(0, 1).given_to(tree.compact(model))
        return cls(*cls._shown_by(model, replace(schema, classes=np.zeros(0))))

    @property
    def config(self) -> tree.Config:
        is_charged = is_tuned(self.defaults() | self.options) and self.penalty is not None
        return replace(super().config, charge_choices=is_charged)

    def predict(self, X: Any) -> Float64[np.ndarray, " rows"]:
        return self._of_leaves(np.asarray(self.model.nodes.values)[:, 0], X)

    def outputs(self, X: Any) -> Float64[np.ndarray, "rows 1"]:
        return self.predict(X)[:, None]

    def contributions(self, X: Any) -> Float64[np.ndarray, "rows columns_and_mean"]:
        added = self._contributions(self.schema.encode(X))[..., 0].astype(float) * self._units.scale
        added[:, -1] += self._units.origin
        return added

    def reasons(self, X: Any, predicted: object) -> Float64[np.ndarray, "rows columns"]:
        return self.contributions(X)[:, :-1]

    def to_sql(self, probability_of: object = None, surrogates: bool = True) -> str:
        if probability_of is not None:
            raise ValueError(f"a regression tree has no classes for {spelt('probability_of')}")
        return sql.to_sql(self.nodes, None, surrogates)

    def check(self) -> None:
        super().check()
        nodes = self.model.nodes
        shapes = (np.shape(nodes.values), np.shape(nodes.squared_errors), len(self.schema.classes))  # type: ignore[arg-type]
        if shapes != (nodes.counts.shape, nodes.parent.shape, 0):
            raise ValueError("its nodes lack their values")

    @cached_property
    def _units(self) -> _Units:
        return _Units.of(np.asarray(self.model.nodes.values)[:, 0])

    @cached_property
    def _in_float32(self) -> tree.Model:
        model = self._units.reversed.given_to(self.model)
        return jax.tree.map(
            lambda one: one.astype(np.float32) if one.dtype == float else one, model
        )


def _in_r2(tuning: Tuning, model: tree.Model, units: _Units) -> Tuning:
    """A fold's score is the share of all rows' variance that its errors lack."""
    assert model.nodes.squared_errors is not None and tuning.other_scores is not None
    variance = float(model.nodes.squared_errors[0] / model.nodes.counts[0, 0])
    return tuning._replace(
        penalties=tuning.penalties.astype(float) * units.scale**2,
        other_scores=1 + tuning.other_scores / (variance or 1),
    )
