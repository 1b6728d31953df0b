"""A tree fitted to a table: tuned on folds, with thresholds exact in each column's own type."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, Int32, Shaped

from jaxnb import tree
from jaxnb.core.options.checks import check_integer
from jaxnb.core.options.declarations import Choice, Option, Switch
from jaxnb.core.options.spelling import spelt
from jaxnb.core.scoring.metrics import OF_SHARES
from jaxnb.explain import sql, tree_dict, tree_text
from jaxnb.explain.nodes import Node, labels_in, nodes_of, shares_at_nodes
from jaxnb.explain.rules import Rule, Step, path_of, rules_of
from jaxnb.explain.short_rules import Sample, ShortRule, as_rules, simplified
from jaxnb.models.base import Classifier, in_logs
from jaxnb.models.matching import check_single, check_sizes, refuse
from jaxnb.models.options import CV, SCORING, Values, is_tuned, tunable
from jaxnb.models.thresholds import for_thresholds, numeric_columns
from jaxnb.models.training import Training
from jaxnb.models.tree import sizes
from jaxnb.models.tree.rules import MOST_LEAVES_SAVED, sample_for
from jaxnb.models.tuning import Tuning
from jaxnb.runtime.blocks import FEW_ROWS, Blocks, by_blocks
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import pad_to
from jaxnb.runtime.placement import placed_for
from jaxnb.runtime.programs import Compiler, on_device
from jaxnb.runtime.warning import warn
from jaxnb.table.numeric import NumericColumn
from jaxnb.table.schema import Schema, position
from jaxnb.table.targets import class_number
from jaxnb.tree.config import WITH_PENALTY
from jaxnb.tree.grow.limits import bins_for
from jaxnb.tree.model import node_labels, words_for
from jaxnb.tree.predict import every_answer
from jaxnb.tree.task import Choices

_ROWS_EXPLAINED_AT_ONCE = 2**13


@dataclass(frozen=True, eq=False)
class FittedTree(Classifier[tree.Config, tree.Model]):
    """Of a tree that was fitted here, `sample` has training rows. No file or pickle keeps those;
    in their place it has the `short_rules` that they give, if the tree is small.
    """

    sample: Sample | None = None
    short_rules: tuple[ShortRule, ...] | None = None

    name = "tree"
    family: ClassVar[ModuleType] = tree
    pictures = ("tree", "pruning", "importances")
    core_only = ("leaf_l2", "prune_by", "charge_choices")
    host_options: ClassVar[dict[str, Option]] = {
        "penalty": tunable(tree.Config, "penalty", default="cv"),
        "cv": CV,
        "one_standard_error": Option(
            False, Switch(), "Choose the largest penalty within one standard error of the best."
        ),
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
        config = _by_numbers(training.schema, config)
        if not config.shrinkage:
            config = replace(config, shrinkage=None)
        is_choosing = choices.penalty or choices.shrinkage
        folds = training.folds(options["cv"]) if is_choosing or validate else None
        _check_leaf_size(training, config)
        if choices.penalty:
            training = training.without_ids()
        _check_table(training, config)
        if folds is None:
            model = sizes.run(training, config, None, choices)
            return cls._settled(training, config, options, model, None)
        model, curve = sizes.search(training, config, folds, choices)
        return cls._settled(training, config, options, model, Tuning.of(curve, training.scoring))

    @classmethod
    def _settled(
        cls,
        training: Training,
        config: tree.Config,
        options: Values,
        model: tree.Model,
        curve: Tuning | None,
    ) -> Self:
        if model.overflowed:
            warn(f"the tree stopped growing at {spelt('max_nodes', config.max_nodes)}")
        model = sizes.unpadded(tree.compact(model), config, training.host)
        if model.shrinkage == 0:
            shares = None if model.monotonic is None else model.nodes.shares
            model = replace(model, shrinkage=None, nodes=replace(model.nodes, shares=shares))
        if options["merge_leaves"]:
            model = tree.merge_leaves(model)
        penalty = None
        if config.prune in WITH_PENALTY:
            was_chosen = is_tuned(options) and curve is not None
            penalty = curve.penalty if curve and was_chosen else float(np.asarray(config.penalty))
        schema = training.schema
        if not training.devices.span_hosts:
            used = np.unique(model.nodes.splits.column)
            schema = schema.with_flags(training.host.x, used[used >= 0])
        settled, model = _with_exact_thresholds(schema, model)
        sample = sample_for(settled, model, schema, training.host)
        return cls(settled, model, options, penalty, curve, sample)

    @classmethod
    def _from_model(cls, model: tree.Model, schema: Schema) -> Self:
        check_single(model.n_entries, 0)
        if model.nodes.values is not None:
            raise ValueError("this tree predicts real values, and an estimator needs classes")
        check_sizes(schema, model.n_columns, model.nodes.counts.shape[1])
        if model.overflowed:
            warn("the tree stopped growing at its Config's max_nodes")
        model = tree.compact(model)
        _check_splits(schema, model)
        splits = model.nodes.splits
        losses = model.loss_matrix
        options = {
            "splits": "binary" if splits.branch_of_level is None else "multiway",
            "missing": "surrogate" if splits.on_missing is None else "informative",
            "max_surrogates": splits.column.shape[1] - 1,
            "loss_matrix": None if losses is None else losses.tolist(),
            "shrinkage": None if model.shrinkage is None else float(model.shrinkage),
            "monotonic": _directions_by_name(schema, model),
        }
        return cls(*_with_exact_thresholds(_for_splits(schema, model), model), options)

    @property
    def config(self) -> tree.Config:
        config = _by_numbers(self.schema, replace(super().config, shrinkage=self.shrinkage or None))
        config = _as_implied(config, self.defaults() | self.options)
        if self.tuning and self.tuning.penalty < 0:  # as files of version 2 mark the tree as grown
            config = replace(config, prune=None)
        if self.options["devices"] is None:
            return config
        return replace(config, max_bins=bins_for(config, n_rows=0, n_classes=0, is_sharded=True))

    def apply(self, X: Any) -> Int32[np.ndarray, " rows"]:
        """The node number of each row's leaf."""
        return self._of_leaves(np.arange(len(self.model.nodes.parent), dtype=np.int32), X)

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

    def contributions_to(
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

    def _contributions(
        self, x: Float[np.ndarray, "rows columns"]
    ) -> Float[np.ndarray, "rows columns_and_mean classes"]:
        blocks = Blocks(2 * FEW_ROWS, x.shape[1], Level.SOME)
        with placed_for(blocks.rows * blocks.columns):
            model = on_device(sizes.with_spare_nodes(self.model))
            return by_blocks(tree.contributions, model, x, blocks)

    def _of_leaves(
        self, values: Shaped[np.ndarray, "nodes ..."], X: Any
    ) -> Shaped[np.ndarray, "rows ..."]:
        return self._by_rows(tree.apply, X, lambda leaves: values.take(leaves, axis=0))

    @cached_property
    def nodes(self) -> list[Node]:
        return nodes_of(self.schema, self.model)

    @property
    def importances(self) -> Float[np.ndarray, " columns"]:
        shares = self._called(tree.feature_importances)
        return np.asarray(shares, float)[: len(self.schema.columns)]

    @property
    def description_length(self) -> float:
        with placed_for(0):
            return float(Compiler.at(Level.NONE).call(tree.description_length, self.model))

    def to_text(self, surrogates: bool = False) -> str:
        return tree_text.to_text(self.nodes, surrogates)

    def to_dot(self) -> str:
        return tree_text.to_dot(self.nodes)

    def to_sql(self, probability_of: object = None, surrogates: bool = True) -> str:
        label = (
            None if probability_of is None else class_number(self.schema.classes, probability_of)
        )
        return sql.to_sql(self.nodes, label, surrogates)

    def to_dict(self) -> dict[str, Any]:
        return tree_dict.to_dict(self.schema, self.nodes)

    def to_binary(self) -> Self:
        return replace(self, model=tree.to_binary(self.model), short_rules=None)

    def rules(self, simplify: bool = False, X: Any = None, y: Any = None) -> list[Rule]:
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

    def path(self, X: Any, row: int) -> list[Step]:
        x = self.schema.encode(X)
        check_integer("row", row, -len(x), len(x) - 1)
        values = pad_to(x[row], (self._blocks_for(1).columns,))
        return path_of(self.nodes, np.asarray(self._called(every_answer, values)))

    @property
    def size(self) -> tuple[int, str]:
        return int((self.model.nodes.n_children == 0).sum()), "leaves"

    def check(self) -> None:
        nodes = self.model.nodes
        n_nodes = len(nodes.parent)
        is_split = nodes.n_children > 0
        monotonic = self.model.monotonic
        sound = (
            all(len(array) == n_nodes for array in jax.tree.leaves(nodes))
            and nodes.counts.shape[1] == len(self.schema.classes)
            and all(
                one is None or one.shape == nodes.counts.shape for one in (nodes.shares, nodes.rows)
            )
            and nodes.splits.column.max() < self.model.n_columns == len(self.schema.columns)
            and (nodes.first_child > np.arange(n_nodes))[is_split].all()
            and (nodes.first_child + nodes.n_children <= n_nodes).all()
            and (monotonic is None or monotonic.shape == (self.model.n_columns,))
            and all(rule.fits(*nodes.counts.shape) for rule in self.short_rules or ())
            and min(nodes.splits.branches.min(), nodes.majority.min()) >= 0
        )
        if not sound:
            raise ValueError("its nodes do not form a tree")

    def _called(self, function: Callable[..., Array], *arguments: object) -> Array:
        with placed_for(0):
            model = self._on_device(self._blocks_for(1).columns)
            return Compiler.at(Level.NONE).call(function, model, *arguments)

    def _blocks_for(self, n_rows: int) -> Blocks:
        return sizes.blocks_for(n_rows, len(self.schema.columns))

    def _for_predicting(self, n_columns: int) -> tree.Model:
        return sizes.for_descending(self.model, n_columns)


def _as_implied(config: tree.Config, options: Values) -> tree.Config:
    """With the options that only the core offers."""
    return replace(
        config,
        prune_by="log-loss" if options["scoring"] in OF_SHARES else "errors",
        charge_choices=is_tuned(options) and config.prune in WITH_PENALTY,
    )


def _by_numbers(schema: Schema, config: tree.Config) -> tree.Config:
    """With the columns of `monotonic` as the core takes them."""
    if config.monotonic is None:
        return config
    option = spelt("monotonic")
    if len(schema.classes) != 2:
        raise ValueError(f"{option} needs two classes, not {len(schema.classes)}")
    directions = {}
    for column, sign in dict(config.monotonic).items():
        number = position(column, schema.names, "monotonic")
        if not isinstance(schema.columns[number], NumericColumn):
            name = schema.names[number]
            raise ValueError(f"{option} needs numbers or dates, and column {name!r} is nominal")
        directions[number] = sign
    return replace(config, monotonic=directions)


def _directions_by_name(schema: Schema, model: tree.Model) -> dict[str, int] | None:
    if model.monotonic is None:
        return None
    signs = zip(schema.names, model.monotonic.tolist(), strict=True)
    return {name: sign for name, sign in signs if sign}


def _check_leaf_size(training: Training, config: tree.Config) -> None:
    size = float(np.asarray(config.min_samples_leaf))
    if 0 < size < 1:
        warn(
            f"{spelt('min_samples_leaf')} counts weight, and is no share of the rows; for "
            f"{100 * size:g}% of them, give {size * training.host.weight.sum(dtype=float):.4g}"
        )


def _check_table(training: Training, config: tree.Config) -> None:
    training.check_levels("tree")
    if training.validation is not None and config.prune != "reduced-error":
        raise ValueError(
            f"only {spelt('prune', 'reduced-error')} uses validation rows, "
            f"not {spelt('prune', config.prune)}"
        )


def _with_exact_thresholds(schema: Schema, model: tree.Model) -> tuple[Schema, tree.Model]:
    """The Schema with the thresholds as its knots, and the tree with their codes.

    A column whose knots are thresholds already stays as it is.
    """
    splits = model.nodes.splits
    threshold = np.array(splits.threshold)
    columns = list(schema.columns)
    for number, column in numeric_columns(schema):
        if column.gaps is None:
            used = _on_values_of(number, model)
            lower = np.asarray(splits.lower)[used]
            upper = np.asarray(splits.upper)[used]
            columns[number], threshold[used] = column.with_thresholds(lower, upper)
    splits = splits._replace(threshold=threshold)  # type: ignore[arg-type]
    nodes = replace(model.nodes, splits=splits)
    return replace(schema, columns=tuple(columns)), replace(model, nodes=nodes)


def _for_splits(schema: Schema, model: tree.Model) -> Schema:
    """The Schema with each numeric column made ready, by `for_thresholds`, for this tree."""
    splits = model.nodes.splits
    columns = list(schema.columns)
    for number, column in numeric_columns(schema):
        used = _on_values_of(number, model)
        codes = (np.asarray(one)[used] for one in (splits.threshold, splits.lower, splits.upper))
        columns[number] = for_thresholds(column, *codes)
    return replace(schema, columns=tuple(columns))


def _check_splits(schema: Schema, model: tree.Model) -> None:
    """A tree does not keep its columns' kinds and levels, but its splits show them."""
    splits = model.nodes.splits
    seen_levels = sizes.level_words(splits, splits.seen_levels)
    for number, (name, n_levels) in enumerate(zip(schema.names, schema.n_levels, strict=True)):
        used = _on_values_of(number, model)
        if (np.asarray(splits.nominal)[used] != (n_levels > 0)).any():
            refuse(f"column {name!r} is numeric in one, and nominal in the other")
        seen = np.unpackbits(seen_levels[used].view(np.uint8), axis=1, bitorder="little")
        if n_levels and seen[:, n_levels:].any():
            refuse(f"column {name!r} has more levels in the model than the schema's {n_levels}")
    if seen_levels.shape[-1] < words_for(schema.n_levels):
        refuse("the schema has a column with more levels than any in the model")


def _on_values_of(column: int, model: tree.Model) -> Bool[np.ndarray, "nodes slots"]:
    """The splits and surrogates on a column's values, and not on whether it is missing."""
    splits = model.nodes.splits
    used = np.asarray(splits.column) == column
    return used if splits.on_missing is None else used & ~np.asarray(splits.on_missing)
