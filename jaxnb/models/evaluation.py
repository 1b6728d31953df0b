"""Scoring any model: on given rows, or on folds with its own tuning inside them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxnb.core.host import HostDataset, as_jax
from jaxnb.core.options.checks import check_integer, listed
from jaxnb.core.scoring.folds import HELD_OUT, present_folds
from jaxnb.explain.wording import plain
from jaxnb.models.assessment import Assessment
from jaxnb.models.base import Classifier, Predictor
from jaxnb.models.decisions import Policy
from jaxnb.models.effects import Effect, leading_effects
from jaxnb.models.errors import Errors
from jaxnb.models.folds import group_numbers, grouped_masks
from jaxnb.models.options import COMMON, Values
from jaxnb.models.training import key_for
from jaxnb.models.weights import AUTO, weighed
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import pad, padded_size
from jaxnb.runtime.programs import Compiler
from jaxnb.runtime.warning import warn
from jaxnb.table.cells import Table
from jaxnb.table.inputs import as_table
from jaxnb.table.schema import Schema
from jaxnb.table.targets import checked_values, checked_weights, with_new_labels

Judged = Assessment | Errors


@dataclass(frozen=True)
class Evaluated:
    """A model, the rows that it was judged on, and how it did.

    Attributes:
        table: The rows, as the model takes them.
        weight: Of each of those.
    """

    model: Predictor
    table: Any
    weight: Float[np.ndarray, " rows"]
    judged: Judged
    policy: Policy

    def figures(self) -> dict[str, Any]:
        """As JSON values."""
        return self.judged.figures() | {"baseline": self.judged.baseline.figures()}

    @cached_property
    def effects(self) -> list[Effect]:
        is_sparse = not isinstance(self.table, Table)
        return [] if is_sparse else leading_effects(self.model, self.table, self.weight)


def evaluated(
    model: Predictor, table: Any, y: Any, sample_weight: Any, policy: Policy
) -> Evaluated:
    """A label that training never saw is one more class, which the model never predicts."""
    outputs = model.outputs(table)
    if not len(outputs):
        raise ValueError("there are no rows to score the model on")
    if isinstance(table, Table):
        table = replace(table, is_watched=False)  # one warning is enough
    weight = checked_weights(sample_weight, len(outputs))
    present = weight > 0
    if (weight != np.rint(weight)).any():  # so that the counts of rows add up to the rows
        weight = weight / weight[present].mean()
    if not isinstance(model, Classifier):
        values = checked_values(y, len(outputs))
        errors = Errors(values[present], outputs[present, 0], weight[present])
        return Evaluated(model, table, weight, errors, policy)

    predicted = policy.decide(outputs) if policy.is_given else model.class_numbers(table)
    losses = model.loss_matrix if policy.losses is None else policy.losses
    known = model.schema.classes
    classes, numbers = with_new_labels(known, y, present)
    if new := classes[len(known) :].tolist():
        if numbers.min() >= len(known):
            expected = listed(list(map(plain, known)))
            raise ValueError(f"the target holds {listed(new)}, but the classes are {expected}")
        unpriced = "" if losses is None else ", and have no cost in the loss matrix"
        warn(f"training never saw the label {listed(new)}; those rows count as mistakes{unpriced}")
        losses = None
    shares = np.pad(outputs[present], ((0, 0), (0, len(new))))
    judged = Assessment(classes, numbers, shares, predicted[present], losses, None, weight[present])
    return Evaluated(model, table, weight, judged, policy)


@dataclass(frozen=True)
class CrossValidation:
    """A table with its folds. Each row is held out once.

    Attributes:
        targets: Of a regression.
        options: Those that every model is given.
        weight_kind: What the weights were taken for, which holds for every fold.
    """

    table: Table
    schema: Schema
    host: HostDataset
    targets: Float[np.ndarray, " rows"] | None
    groups: Int[np.ndarray, " rows"] | None
    masks: Bool[np.ndarray, "folds rows"]
    options: Values
    weight_kind: str

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        n_folds: int,
        options: Values,
        groups: Any = None,
        kind: type[Predictor] = Predictor,
    ) -> Self:
        """The table is encoded as this kind of model does."""
        check_integer("cv", n_folds, 2)
        defaults = {name: option.default for name, option in COMMON.items()}
        table = as_table(X)
        schema, host = kind.encoded(table, y, defaults | options)
        targets = kind.targets_of(y, table.n_rows)
        numbers = group_numbers(groups, table.n_rows)
        weight_kind = options.get("weight_kind", AUTO)
        host, source, weighing, _ = weighed(
            host, schema.classes, sample_weight, kind=weight_kind, targets=targets
        )
        table = table.of_rows(np.arange(table.n_rows)[source])
        table = replace(table, column=cache(table.column))
        targets = None if targets is None else targets[source]
        numbers = None if numbers is None else numbers[source]
        masks = _masks(host, numbers, n_folds, options.get("random_state", 0))
        return cls(table, schema, host, targets, numbers, masks, options, weighing.kind)

    def fitted(
        self, kind: type[Predictor], options: Values, rows: Bool[np.ndarray, " rows"] | None = None
    ) -> Predictor:
        """By default on all the rows."""
        # The folds share one Schema, and so their programs. It holds nothing that the labels tell.
        host = replace(self.host, weight=as_jax(np.ones_like(self.host.weight)))
        rows = np.ones(len(host.y), bool) if rows is None else rows
        given = self.options | options
        settled: Values = {"weight_kind": self.weight_kind, "progress": False}
        has_several = self.groups is not None and np.ptp(self.groups[rows]) > 0
        groups = self.groups if has_several else None
        weight = self.host.weight * rows
        model = kind.fit_encoded(self.schema, host, weight, groups, self.targets, **given | settled)
        as_given = {name: given.get(name, COMMON[name].default) for name in settled}
        return replace(model, options=model.options | as_given)

    def held_out(
        self, kind: type[Predictor], options: Values, policy: Policy, report: Callable[[int], None]
    ) -> Judged:
        """Each row's prediction by a model that was fitted without it. `report` hears of folds."""
        outputs = np.zeros((self.table.n_rows, self.host.n_classes))
        predicted = np.zeros(self.table.n_rows, int)
        losses = policy.losses
        for fold, held_out in enumerate(self.masks):
            report(fold)
            model = self.fitted(kind, options, ~held_out)
            rows = self.table.of_rows(np.flatnonzero(held_out))
            outputs[held_out] = model.outputs(rows)
            if isinstance(model, Classifier) and not policy.is_given:
                predicted[held_out] = model.class_numbers(rows)
                losses = model.loss_matrix
        if self.targets is not None:
            return Errors(self.targets, outputs[:, 0], self._weight, self.masks.argmax(0))
        return self._assessed(
            outputs, policy.decide(outputs) if policy.is_given else predicted, losses
        )

    def of_the_majority(self, policy: Policy) -> Assessment:
        """The baseline, which knows only the classes' shares among the other folds."""
        y = self.host.y
        counts = np.stack(
            [np.bincount(y, self._weight * ~mask, self.host.n_classes) for mask in self.masks]
        )
        shares = (counts / counts.sum(1, keepdims=True))[self.masks.argmax(0)]
        return self._assessed(shares, policy.decide(shares), policy.losses)

    def evaluated(self, model: Predictor, judged: Judged, policy: Policy) -> Evaluated:
        """The model of all the rows, with what its like did on held-out ones."""
        return Evaluated(model, self.table, self._weight, judged, policy)

    @property
    def _weight(self) -> Float[np.ndarray, " rows"]:
        return self.host.weight.astype(float)

    def _assessed(
        self,
        shares: Float[np.ndarray, "rows classes"],
        predicted: Int[np.ndarray, " rows"],
        losses: Float[np.ndarray, "classes classes"] | None,
    ) -> Assessment:
        folds = self.masks.argmax(0)
        return Assessment(
            self.schema.classes, self.host.y, shares, predicted, losses, folds, self._weight
        )


def by_fold(judged: Judged, key: str) -> Float[np.ndarray, " folds"]:
    """One of the scores; NaN where a fold has none."""
    return np.array([fold.scores[key] for fold in judged.of_folds], float)


def deviation(judged: Judged, key: str) -> float | None:
    """The standard deviation of a score over the folds."""
    scores = by_fold(judged, key)
    return float(np.nanstd(scores)) if np.isfinite(scores).sum() > 1 else None


def _masks(
    host: HostDataset, groups: Int[np.ndarray, " rows"] | None, n_folds: int, seed: object
) -> Bool[np.ndarray, "folds rows"]:
    n_rows = len(host.y)
    if n_rows < 2:
        raise ValueError("holding rows out takes at least two of them")
    key = key_for(seed)
    n_folds = min(n_folds, n_rows)
    if groups is not None:
        return grouped_masks(groups, host.y, n_folds, key) == HELD_OUT
    labels, copies = (pad(array, padded_size(n_rows)) for array in (host.y, host.weight))
    masks = Compiler.at(Level.NONE).call(
        present_folds, key, labels, copies, n_folds, n_used=n_folds
    )
    return np.asarray(masks)[:, :n_rows]
