"""Naive Bayes fitted to a table: tuned on folds, proof against ids, and able to take more rows."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxnb import naive_bayes
from jaxnb.core.host import as_jax
from jaxnb.explain.naive_bayes_text import ranked_columns, to_text
from jaxnb.models.base import Classifier, held_out_score
from jaxnb.models.matching import check_single, check_table
from jaxnb.models.naive_bayes import sizes
from jaxnb.models.naive_bayes.base import AnyNaiveBayes
from jaxnb.models.naive_bayes.long_counts import updated_exactly
from jaxnb.models.naive_bayes.multinomial import FittedMultinomial
from jaxnb.models.options import Values, is_tuned
from jaxnb.models.thresholds import for_layout, with_exact_edges
from jaxnb.models.training import Training
from jaxnb.models.tuning import Tuning
from jaxnb.naive_bayes.config import WITH_PENALTY
from jaxnb.naive_bayes.multinomial import Multinomial
from jaxnb.naive_bayes.scoring import AnyModel
from jaxnb.runtime.blocks import Blocks, Results
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import places_of, spread_out, with_rows
from jaxnb.runtime.programs import Compiler
from jaxnb.table.nominal import NominalColumn
from jaxnb.table.schema import Column, Schema


@dataclass(frozen=True, eq=False)
class FittedNaiveBayes(AnyNaiveBayes[naive_bayes.Model]):
    @classmethod
    def kind_for(cls, options: Values, model: object = None) -> type[Classifier]:
        if options.get("numeric") == "multinomial" or isinstance(model, Multinomial):
            return FittedMultinomial
        return cls

    @classmethod
    def _fit(
        cls, training: Training, config: naive_bayes.Config, options: Values, validate: int
    ) -> Self:
        if not (is_tuned(options) and config.selection == "mdl"):
            return cls._start(training, config, options, validate)
        training = training.without_ids()
        fitted = cls._start(training, config, options)
        # A Gaussian with next to no variance in one class can claim more information than the
        # labels have. It then ranks first, and so is in every prefix.
        most = np.log(len(training.schema.classes))
        overrated = np.flatnonzero(fitted.model.mutual_information > 1.001 * most + 1e-6)
        if not len(overrated):
            return fitted
        without = cls._start(training.without(overrated.tolist()), config, options)
        return max(fitted, without, key=held_out_score)

    @classmethod
    def _start(
        cls, training: Training, config: naive_bayes.Config, options: Values, validate: int = 0
    ) -> Self:
        is_choosing = is_tuned(options) and config.selection in WITH_PENALTY
        config = replace(config, charge_choices=is_tuned(options))
        is_guided = config.selection == "forward" and training.given_folds is not None
        folds = training.folds(config.cv) if is_choosing or is_guided or validate else None
        if folds is None:
            model = sizes.run(training, config)
            return cls._settled(training.schema, model, config, options, None)
        how: dict[str, Hashable] = {"scoring": training.scoring, "is_choosing": is_choosing}
        model, curve = sizes.run(training, config, folds, are_dealt=folds.given is None, **how)
        found = Tuning.of(curve, training.scoring)._replace(sizes=curve.sizes).without_repeats()
        if is_choosing:
            config = replace(config, penalty=found.penalty)
        return cls._settled(training.schema, model, config, options, found)

    def _resume(self, training: Training, config: naive_bayes.Config, options: Values) -> Self:
        self._check_unchanged(options, "numeric", "max_bins")
        if config.selection == "weights" or self.model.weighted:
            self._check_unchanged(options, "selection")
        config = self._as_tuned(config, options)
        n_levels = training.n_levels_within(self.model.layout.n_levels)
        data = replace(training.padded(training.host), n_levels=n_levels)
        call = Compiler.at(Level.SOME).call
        model: AnyModel = self.model
        if n_levels != self.model.layout.n_levels:
            grid = self.model.layout.grid
            n_bins = config.max_bins if grid is None else self.model.layout.n_bins
            rows = with_rows(max(len(data.y), n_bins), training.host)  # fewer would get fewer bins
            no_rows = replace(rows, weight=as_jax(np.zeros_like(rows.weight)), n_levels=n_levels)
            blank = call(naive_bayes.fit, replace(config, selection=None, max_bins=n_bins), no_rows)
            model = _carried_over(self.model, jax.tree.map(np.array, blank))

        def update(model: Any) -> Any:
            return jax.device_get(call(naive_bayes.update, config, model, data))

        model = updated_exactly(update, model, _counts_of, _with_counts)
        assert isinstance(model, naive_bayes.Model)
        return self._settled(training.schema, model, config, options, None)

    @classmethod
    def _settled(
        cls,
        schema: Schema,
        model: naive_bayes.Model,
        config: naive_bayes.Config,
        options: Values,
        curve: Tuning | None,
    ) -> Self:
        schema, layout = with_exact_edges(schema, model.layout)
        penalty = float(np.asarray(config.penalty)) if config.selection in WITH_PENALTY else None
        return cls(schema, replace(model, layout=layout), options, penalty, curve)

    @classmethod
    def _from_model(cls, model: naive_bayes.Model, schema: Schema) -> Self:
        check_single(model.log_prior, 1)
        check_table(schema, model.layout.n_levels, len(model.log_prior))
        schema, layout = with_exact_edges(for_layout(schema, model.layout), model.layout)
        options: Values = {}
        if len(layout.gaussian):
            options["numeric"] = "gaussian"
        if layout.grid is not None:
            options["max_bins"] = layout.n_bins
        if model.weighted:
            options["selection"] = "weights"
        elif model.averaged:
            options["selection"] = "average"
        elif np.isposinf(model.merit).all():
            options["selection"] = None
        return cls(schema, replace(model, layout=layout), options)

    @property
    def support(self) -> Bool[np.ndarray, " columns"]:
        return np.asarray(self.model.inclusion) > (0 if self.model.weighted else 0.5)

    @property
    def ranking(self) -> Int[np.ndarray, " columns"]:
        return ranked_columns(self.model)

    def contributions(self, X: Any) -> Float[np.ndarray, "rows columns classes"]:
        n_columns = len(self.schema.columns)
        n_classes = len(self.schema.classes)
        places = places_of(self.model.layout.n_levels)

        def unpadded(terms: Results) -> Results:
            return terms if terms.shape[1] == n_columns else terms[:, places, :n_classes]

        return self._by_rows(naive_bayes.contributions, X, unpadded)

    def log_odds(self) -> tuple[float, Float[np.ndarray, " columns"]]:
        for column in self.schema.columns:
            if len(self.schema.classes) == 2 and not _is_binary(column):
                raise ValueError(
                    f"column {column.name!r} is not binary, so it has no one weight; "
                    "see contributions(X)"
                )
        return super().log_odds()

    def to_text(self) -> str:
        return to_text(self.schema, self.model)

    def _blocks_for(self, n_rows: int) -> Blocks:
        return sizes.blocks_for(self.model, n_rows)

    def _for_predicting(self, n_columns: int) -> naive_bayes.Model:
        return sizes.for_scoring(self.model, n_columns)

    def _for_blocks(
        self, x: Float[np.ndarray, "rows columns"], blocks: Blocks
    ) -> Float[np.ndarray, "rows _"]:
        if blocks.columns == x.shape[1]:
            return x
        return spread_out(x, places_of(self.model.layout.n_levels), (len(x), blocks.columns))


def _is_binary(column: Column) -> bool:
    if isinstance(column, NominalColumn):
        return len(column.levels) <= 2
    return column.gaps is not None and len(column.gaps) <= 1


def _carried_over(old: naive_bayes.Model, blank: naive_bayes.Model) -> naive_bayes.Model:
    """`blank`, which has more levels or numeric columns, given the bins and counts of `old`.

    Its arrays are NumPy's, and are filled in place.
    """
    cell = blank.layout.first_cell[old.layout.column_of_cell] + old.layout.within_column
    blank.statistics.cells[:, cell] = old.statistics.cells
    blank.statistics.classes[:] = old.statistics.classes
    slot = np.searchsorted(blank.layout.numeric, old.layout.numeric)
    if len(slot):
        sources = old.layout.grid or old.statistics.moments
        targets = blank.layout.grid or blank.statistics.moments
        assert sources is not None and targets is not None
        for source, target in zip(sources, targets, strict=True):
            target[:, slot] = source
    return replace(blank, merit=old.merit, inclusion=old.inclusion)


def _counts_of(model: Any) -> tuple[Any, Any]:
    return model.statistics.classes, model.statistics.cells


def _with_counts(model: Any, classes: Any, cells: Any) -> Any:
    return replace(model, statistics=model.statistics._replace(classes=classes, cells=cells))
