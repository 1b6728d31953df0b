"""A tree of classes fitted to a table: tuned on folds, shrunk, and with short rules."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxnb import tree
from jaxnb.core.options.declarations import Choice, Option, Switch
from jaxnb.core.options.spelling import spelt
from jaxnb.core.scoring.metrics import OF_SHARES
from jaxnb.explain import sql
from jaxnb.explain.nodes import shares_at_nodes
from jaxnb.explain.rules import Rules, rules_of
from jaxnb.explain.short_rules import Sample, ShortRule, as_rules, simplified
from jaxnb.explain.wording import labels_in
from jaxnb.models.base import Classifier, in_logs
from jaxnb.models.matching import check_single
from jaxnb.models.options import SCORING, Values, is_tuned, tunable
from jaxnb.models.training import Training
from jaxnb.models.tree import sizes
from jaxnb.models.tree.base import AnyTree, by_numbers
from jaxnb.models.tree.rules import MOST_LEAVES_SAVED, sample_for
from jaxnb.models.tuning import Tuning
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.placement import placed_for
from jaxnb.runtime.programs import Compiler
from jaxnb.table.schema import Schema
from jaxnb.table.targets import class_number
from jaxnb.tree.config import WITH_PENALTY
from jaxnb.tree.model import node_labels
from jaxnb.tree.task import Choices

_ROWS_EXPLAINED_AT_ONCE = 2**13


@dataclass(frozen=True, eq=False)
class FittedTree(AnyTree, Classifier[tree.Config, tree.Model]):
    """Of a tree that was fitted here, `sample` has training rows. No file or pickle keeps those;
    in their place it has the `short_rules` that they give, if the tree is small.
    """

    sample: Sample | None = None
    short_rules: tuple[ShortRule, ...] | None = None

    name = "tree"
    host_options: ClassVar[dict[str, Option]] = AnyTree.host_options | {
        "merge_leaves": Option(False, Switch(), "Make sibling leaves with one label into one."),
        "shrinkage": tunable(
            tree.Config,
            "shrinkage",
            None,
            ', as None does if they choose the penalty or score "log-loss" or "auc". '
            "0 is no shrinkage",
        ),
        "scoring": SCORING,
        "missing": Option(
            "auto",
            Choice(("auto", "surrogate", "informative")),
            '"informative" lets a node also split on whether a value is missing, and "surrogate" '
            'does not. "auto" is the first under "log-loss" or "auc", as a gap often tells a risk.',
        ),
    }

    @classmethod
    def _for_config(cls, options: Values) -> Values:
        own = super()._for_config(options)
        if own["missing"] == "auto":
            own["missing"] = "informative" if options.get("scoring") in OF_SHARES else "surrogate"
        return own

    @classmethod
    def _fit(
        cls, training: Training, config: tree.Config, options: Values, validate: int
    ) -> "FittedTree":
        config = _as_implied(config, options)
        is_pruning_tuned = is_tuned(options) and config.prune in WITH_PENALTY
        shrinks_by_default = is_pruning_tuned or training.scoring in OF_SHARES
        choices = Choices(
            penalty=is_pruning_tuned,
            shrinkage=is_tuned(options, "shrinkage")
            or (options["shrinkage"] is None and shrinks_by_default),
            scoring=training.scoring,
            one_standard_error=options["one_standard_error"],
            counts_rows=training.is_weighted,
            absent_rows_are_blank=True,
        )
        config = by_numbers(training.schema, config)
        if not config.shrinkage:
            config = replace(config, shrinkage=None)
        is_choosing = choices.penalty or choices.shrinkage
        folds = training.folds(options["cv"]) if is_choosing or validate else None
        training = cls._checked(training, config, choices)
        if folds is None:
            model = sizes.run(training, config, None, choices)
            tuning = None
        else:
            model, curve = sizes.search(training, config, folds, choices)
            tuning = Tuning.of(curve, training.scoring)
        model = cls._compact(training, config, model)
        if model.shrinkage == 0:
            shares = None if model.monotonic is None else model.nodes.shares
            model = replace(model, shrinkage=None, nodes=replace(model.nodes, shares=shares))
        if options["merge_leaves"]:
            model = tree.merge_leaves(model)
        fitted = cls._settled(training, config, options, model, tuning)
        sample = sample_for(fitted.schema, fitted.model, training.schema, training.host)
        return replace(fitted, sample=sample)

    @classmethod
    def _from_model(cls, model: tree.Model, schema: Schema) -> Self:
        check_single(model.n_entries, 0)
        if model.nodes.values is not None:
            raise ValueError("this tree predicts real values, and so needs TreeRegressor")
        schema, model, options = cls._shown_by(tree.compact(model), schema)
        options["loss_matrix"] = None if model.loss_matrix is None else model.loss_matrix.tolist()
        options["shrinkage"] = None if model.shrinkage is None else float(model.shrinkage)
        return cls(schema, model, options)

    @property
    def config(self) -> tree.Config:
        config = replace(super().config, shrinkage=self.shrinkage or None)
        if self.tuning and self.tuning.penalty < 0:  # as files of version 2 mark the tree as grown
            config = replace(config, prune=None)
        return _as_implied(config, self.defaults() | self.options)

    @property
    def shrinkage(self) -> float:
        return 0.0 if self.model.shrinkage is None else float(self.model.shrinkage)

    @property
    def loss_matrix(self) -> Float[np.ndarray, "classes classes"] | None:
        return None if self.model.loss_matrix is None else np.asarray(self.model.loss_matrix, float)

    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        return self._of_leaves(shares_at_nodes(self.model), X)

    def predict_log_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        return self._of_leaves(in_logs(shares_at_nodes(self.model)), X)

    def class_numbers(self, X: Any) -> Int[np.ndarray, " rows"]:
        return self._of_leaves(np.asarray(node_labels(self.model)), X)

    def predict(self, X: Any) -> Shaped[np.ndarray, " rows"]:
        return self._of_leaves(self.schema.classes[node_labels(self.model)], X)

    def contributions(self, X: Any) -> Float[np.ndarray, "rows columns_and_mean classes"]:
        return self._contributions(self.schema.encode(X)).astype(float)

    def reasons(
        self, X: Any, class_numbers: Int[np.ndarray, " rows"]
    ) -> Float[np.ndarray, "rows columns"]:
        """To one class of each row. It takes the memory of all classes for only a few rows."""
        x = self.schema.encode(X)
        added = np.zeros(x.shape)
        for start in range(0, len(x), _ROWS_EXPLAINED_AT_ONCE):
            rows = slice(start, start + _ROWS_EXPLAINED_AT_ONCE)
            of_all = self._contributions(x[rows])
            added[rows] = of_all[np.arange(len(of_all)), :-1, class_numbers[rows]]
        return added

    @property
    def description_length(self) -> float:
        with placed_for(0):
            return float(Compiler.at(Level.NONE).call(tree.description_length, self.model))

    def to_sql(self, probability_of: object = None, surrogates: bool = True) -> str:
        label = (
            None if probability_of is None else class_number(self.schema.classes, probability_of)
        )
        return sql.to_sql(self.nodes, label, surrogates)

    def to_binary(self) -> Self:
        return replace(super().to_binary(), short_rules=None)

    def rules(self, simplify: bool = False, X: Any = None, y: Any = None) -> Rules:
        if (X is None) != (y is None) or (X is not None and not simplify):
            raise ValueError(f"X and y go together, and with {spelt('simplify', True)}")
        if not simplify:
            return rules_of(self.nodes)
        short_rules = self.short_rules
        if X is not None:
            data = self.schema.encode_labelled(X, y)
            short_rules = self._simplified(sample_for(self.schema, self.model, self.schema, data))
        elif self.sample is not None:
            short_rules = self._simplified(self.sample)
        if short_rules is None:
            raise ValueError(
                "simplifying takes rows, and this tree has kept none (a saved one has its short "
                f"rules up to {MOST_LEAVES_SAVED} leaves); in Python, give `rules` an X and a y"
            )
        return as_rules(self.nodes, labels_in(self.schema), short_rules)

    def _simplified(self, sample: Sample) -> tuple[ShortRule, ...]:
        n_classes = len(self.schema.classes)
        losses = 1 - np.eye(n_classes) if self.loss_matrix is None else self.loss_matrix
        return simplified(self.nodes, sample, lambda counts: int((counts @ losses).argmin()))

    def for_keeping(self) -> Self:
        if self.sample is None or self.size[0] > MOST_LEAVES_SAVED:
            return replace(self, sample=None)
        return replace(self, sample=None, short_rules=self._simplified(self.sample))

    def check(self) -> None:
        AnyTree.check(self)
        if not all(rule.fits(*self.model.nodes.counts.shape) for rule in self.short_rules or ()):
            raise ValueError("its short rules do not fit its nodes")


def _as_implied(config: tree.Config, options: Values) -> tree.Config:
    """With the options that only the core offers."""
    return replace(
        config,
        prune_by="log-loss" if options["scoring"] in OF_SHARES else "errors",
        charge_choices=is_tuned(options) and config.prune in WITH_PENALTY,
    )
