"""Multinomial naive Bayes fitted to a table of counts, which stays sparse."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxnb import naive_bayes
from jaxnb.core.host import ABSENT, HostDataset
from jaxnb.core.options.spelling import spelt
from jaxnb.explain.naive_bayes_text import words_text
from jaxnb.models.matching import check_single, check_table, refuse
from jaxnb.models.naive_bayes.base import AnyNaiveBayes
from jaxnb.models.naive_bayes.long_counts import updated_exactly
from jaxnb.models.options import Values, is_tuned
from jaxnb.models.training import Compilation, Training
from jaxnb.models.tuning import Tuning
from jaxnb.naive_bayes.multinomial import Multinomial
from jaxnb.naive_bayes.task import bayes_task
from jaxnb.runtime.blocks import Results
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import capacity_for_counts, pad, padded_size, padded_sparse
from jaxnb.runtime.placement import placed_for
from jaxnb.runtime.programs import Compiler
from jaxnb.table.counts import CountColumns, CountSchema, is_sparse
from jaxnb.table.schema import Schema

_PLAN = Compilation(Level.ONE_THREAD)
_OF_EACH_COLUMN = ("counts", "log_ratio", "mutual_information", "gain", "inclusion")
_ROWS_AT_ONCE = 2**16
_MOST_CONTRIBUTIONS = 2**27


@dataclass(frozen=True, eq=False)
class FittedMultinomial(AnyNaiveBayes[Multinomial]):
    schema: CountSchema

    @classmethod
    def encoded(
        cls, X: Any, y: Any, options: Values, classes: Any = None
    ) -> tuple[Schema, HostDataset]:
        for name in ("categorical", "devices"):
            if options[name] is not None:
                raise ValueError(f"{spelt('numeric', 'multinomial')} takes no {spelt(name)}")
        schema = CountSchema.learn(X, y, classes)
        return schema, schema.encode_labelled(X, y)

    @classmethod
    def _fit(
        cls, training: Training, config: naive_bayes.Config, options: Values, validate: int
    ) -> Self:
        is_choosing = is_tuned(options) and config.selection is not None
        folds = training.folds(config.cv) if is_choosing or validate else None
        if folds is None:
            return cls._settled(
                training, training.run(bayes_task, config, _PLAN), config, options, None
            )
        scoring = training.scoring
        model, curve = training.run(
            bayes_task, config, _PLAN, folds, scoring=scoring, is_choosing=is_choosing
        )
        found = Tuning.of(curve, scoring).without_repeats()
        if is_choosing:
            config = replace(config, penalty=found.penalty)
        return cls._settled(training, model, config, options, found)

    @classmethod
    def _start(cls, training: Training, config: naive_bayes.Config, options: Values) -> Self:
        return cls._fit(training, config, options, validate=0)

    def _resume(self, training: Training, config: naive_bayes.Config, options: Values) -> Self:
        self._check_unchanged(options, "numeric")
        config = self._as_tuned(config, options)
        n_columns = len(self.schema.columns)

        def update(model: Multinomial) -> Multinomial:
            earlier = _with_columns(model, capacity_for_counts(n_columns))
            data = training.padded(training.host)
            updated = Compiler.at(_PLAN.level).call(naive_bayes.update, config, earlier, data)
            return _with_columns(jax.device_get(updated), n_columns)

        def with_counts(model: Multinomial, classes: Any, counts: Any) -> Multinomial:
            return replace(model, classes=classes, counts=counts)

        model = updated_exactly(update, self.model, attrgetter("classes", "counts"), with_counts)
        return self._settled(training, model, config, options, None)

    @classmethod
    def _settled(
        cls,
        training: Training,
        model: naive_bayes.Model | Multinomial,
        config: naive_bayes.Config,
        options: Values,
        curve: Tuning | None,
    ) -> Self:
        schema = training.schema
        assert isinstance(model, Multinomial) and isinstance(schema, CountSchema)
        penalty = float(np.asarray(config.penalty)) if config.selection else None
        return cls(schema, _with_columns(model, len(schema.columns)), options, penalty, curve)

    @classmethod
    def model_type(cls) -> type:
        return Multinomial

    @classmethod
    def _from_model(cls, model: Multinomial, schema: Schema) -> Self:
        check_single(model.log_prior, 1)
        check_table(schema, (0,) * len(model.inclusion), len(model.log_prior))
        if not isinstance(schema, CountSchema):
            if any(getattr(column, "origin", 0) for column in schema.columns):
                refuse("the schema shifts a column's values, so the model did not get its counts")
            columns = CountColumns(len(schema.columns), schema.names if schema.named else None)
            schema = CountSchema(columns, schema.classes, schema.named, schema.target)
        selection = None if model.inclusion.all() else "mdl"
        return cls(schema, model, {"numeric": "multinomial", "selection": selection})

    def table_of(self, X: Any) -> Any:
        return X if is_sparse(X) else super().table_of(X)

    @property
    def ranking(self) -> Int[np.ndarray, " columns"]:
        return np.argsort(-np.asarray(self.model.gain), kind="stable")

    def contributions(self, X: Any) -> Float[np.ndarray, "rows columns classes"]:
        counts = self.schema.counts(X)
        most_rows = _MOST_CONTRIBUTIONS // self.model.log_ratio.size
        if counts.shape[0] > most_rows:
            raise ValueError(
                f"each row has {self.model.log_ratio.size:,} contributions; "
                f"ask for at most {most_rows:,} rows at a time"
            )
        call = Compiler.at(Level.SOME).call
        return np.asarray(call(naive_bayes.contributions, self.model, counts.toarray()))

    def to_text(self) -> str:
        return words_text(self.schema, self.model)

    def check(self) -> None:
        sizes = {len(getattr(self.model, name)) for name in _OF_EACH_COLUMN}
        if sizes != {len(self.schema.columns)}:
            raise ValueError("its arrays do not fit its columns")
        super().check()

    def _by_rows(
        self,
        function: Callable[..., Array],
        X: Any,
        then: Callable[[Results], Results] = lambda given: given,
    ) -> Results:
        counts = self.schema.counts(X)
        with placed_for(counts.nnz):
            model = self._on_device(capacity_for_counts(counts.shape[1]))
            call = Compiler.at(_PLAN.level).call

        def of_block(start: int) -> Results:
            block = counts[start : start + _ROWS_AT_ONCE]
            n_rows = block.shape[0]
            result = call(function, model, padded_sparse(block, padded_size(n_rows)))
            return then(np.asarray(result)[:n_rows])

        return np.concatenate(list(map(of_block, range(0, counts.shape[0] or 1, _ROWS_AT_ONCE))))

    def _for_predicting(self, n_columns: int) -> Multinomial:
        unread = dict.fromkeys(("counts", "mutual_information", "gain"), ABSENT)
        return replace(_with_columns(self.model, n_columns), **unread)


def _with_columns(model: Multinomial, n_columns: int) -> Multinomial:
    """Padded, or without its padding."""
    resized: dict[str, Any] = {
        name: pad(np.asarray(getattr(model, name))[:n_columns], n_columns)
        for name in _OF_EACH_COLUMN
    }
    return replace(model, **resized)
