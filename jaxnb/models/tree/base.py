"""What trees of classes and of values share, such as thresholds in each column's own type."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int32, Shaped

from jaxnb import tree
from jaxnb.core.host import as_jax
from jaxnb.core.options.checks import check_integer
from jaxnb.core.options.declarations import Option, Switch
from jaxnb.core.options.spelling import spelt
from jaxnb.explain import tree_dict, tree_text
from jaxnb.explain.nodes import Node, Threshold, nodes_of
from jaxnb.explain.rules import Rules, Step, path_of, rules_of
from jaxnb.models.base import Predictor
from jaxnb.models.matching import check_sizes, refuse
from jaxnb.models.options import CV, Values, is_tuned, tunable
from jaxnb.models.thresholds import for_thresholds, numeric_columns
from jaxnb.models.training import Training
from jaxnb.models.tree import sizes
from jaxnb.models.tuning import Tuning
from jaxnb.runtime.blocks import FEW_ROWS, Blocks, by_blocks
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import pad_to
from jaxnb.runtime.placement import placed_for
from jaxnb.runtime.programs import Compiler, on_device
from jaxnb.runtime.warning import warn
from jaxnb.table.inputs import as_table
from jaxnb.table.numeric import NumericColumn
from jaxnb.table.schema import Schema, position
from jaxnb.tree.config import WITH_PENALTY
from jaxnb.tree.grow.limits import bins_for
from jaxnb.tree.model import words_for
from jaxnb.tree.paths import passing_counts
from jaxnb.tree.predict import every_answer
from jaxnb.tree.task import Choices


class AnyTree(Predictor[tree.Config, tree.Model]):
    family: ClassVar[ModuleType] = tree
    pictures = ("tree", "pruning", "importances")
    core_only: ClassVar[tuple[str, ...]] = ("leaf_l2", "prune_by", "charge_choices")
    host_options: ClassVar[dict[str, Option]] = {
        "penalty": tunable(tree.Config, "penalty", default="cv"),
        "cv": CV,
        "one_standard_error": Option(
            False, Switch(), "Choose the largest penalty within one standard error of the best."
        ),
    }

    @staticmethod
    def _checked(training: Training, config: tree.Config, choices: Choices) -> Training:
        """And without ids, if the penalty is to be chosen."""
        _check_leaf_size(training, config)
        training = training.without_ids() if choices.penalty else training
        training.check_levels("tree")
        if training.validation is not None and config.prune != "reduced-error":
            raise ValueError(
                f"only {spelt('prune', 'reduced-error')} uses validation rows, "
                f"not {spelt('prune', config.prune)}"
            )
        return training

    @staticmethod
    def _compact(training: Training, config: tree.Config, model: tree.Model) -> tree.Model:
        if model.overflowed:
            warn(f"the tree stopped growing at {spelt('max_nodes', config.max_nodes)}")
        return _with_true_rows(sizes.unpadded(tree.compact(model), config, training.host), training)

    @classmethod
    def _settled(
        cls,
        training: Training,
        config: tree.Config,
        options: Values,
        model: tree.Model,
        curve: Tuning | None,
    ) -> Self:
        penalty = None
        if config.prune in WITH_PENALTY:
            was_chosen = is_tuned(options) and curve is not None
            penalty = curve.penalty if curve and was_chosen else float(np.asarray(config.penalty))
        schema = training.schema
        if not training.devices.span_hosts:
            used = np.unique(model.nodes.splits.column)
            schema = schema.with_flags(training.host.x, used[used >= 0])
        return cls(*_with_exact_thresholds(schema, model), options, penalty, curve)

    @staticmethod
    def _shown_by(model: tree.Model, schema: Schema) -> tuple[Schema, tree.Model, Values]:
        """A compact tree of the core, as the host keeps it; and the options that it shows."""
        check_sizes(
            schema, model.n_columns, model.nodes.counts.shape[1] * bool(len(schema.classes))
        )
        if model.overflowed:
            warn("the tree stopped growing at its Config's max_nodes")
        _check_splits(schema, model)
        splits = model.nodes.splits
        options = {
            "splits": "binary" if splits.branch_of_level is None else "multiway",
            "missing": "surrogate" if splits.on_missing is None else "informative",
            "max_surrogates": splits.column.shape[1] - 1,
            "monotonic": _directions_by_name(schema, model),
        }
        return *_with_exact_thresholds(_for_splits(schema, model), model), options

    @property
    def config(self) -> tree.Config:
        config = by_numbers(self.schema, super().config)
        if self.options["devices"] is None:
            return config
        return replace(config, max_bins=bins_for(config, n_rows=0, n_classes=0, is_sharded=True))

    @property
    def used_columns(self) -> list[int]:
        nodes = self.model.nodes
        return np.unique(nodes.splits.column[nodes.n_children > 0, 0]).tolist()

    @property
    def _in_float32(self) -> tree.Model:
        """The tree as it goes to the device."""
        return self.model

    def rules(self, simplify: bool = False) -> Rules:
        if simplify:
            raise ValueError("only a tree of classes has short rules")
        return rules_of(self.nodes)

    def to_binary(self) -> Self:
        binary: Any = tree.to_binary(self.model)
        return replace(self, model=binary)

    def apply(self, X: Any) -> Int32[np.ndarray, " rows"]:
        """The node number of each row's leaf."""
        return self._of_leaves(np.arange(len(self.model.nodes.parent), dtype=np.int32), X)

    def _contributions(
        self, x: Float[np.ndarray, "rows columns"]
    ) -> Float[np.ndarray, "rows columns_and_mean classes"]:
        blocks = Blocks(2 * FEW_ROWS, x.shape[1], Level.SOME)
        with placed_for(blocks.rows * blocks.columns):
            model = on_device(sizes.with_spare_nodes(self._in_float32))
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

    def to_text(self, surrogates: bool = False) -> str:
        return tree_text.to_text(self.nodes, surrogates)

    def to_dot(self) -> str:
        return tree_text.to_dot(self.nodes)

    def to_dict(self) -> dict[str, Any]:
        return tree_dict.to_dict(self.schema, self.nodes)

    def path(self, X: Any, row: int) -> list[Step]:
        x = self.schema.encode(X)
        check_integer("row", row, -len(x), len(x) - 1)
        values = pad_to(x[row], (self._blocks_for(1).columns,))
        table = self.schema.own_columns(as_table(X))

        def lies_in_the_gap(split: Threshold) -> bool:
            cells = table.column(table.names.index(split.column.name)).of_rows(np.array([row]))
            return split.column.lies_in_gap(cells, split.knot)

        return path_of(self.nodes, np.asarray(self._called(every_answer, values)), lies_in_the_gap)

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
            and nodes.counts.shape[1] == max(len(self.schema.classes), 1)
            and all(
                one is None or one.shape == nodes.counts.shape for one in (nodes.shares, nodes.rows)
            )
            and nodes.splits.column.max() < self.model.n_columns == len(self.schema.columns)
            and (nodes.first_child > np.arange(n_nodes))[is_split].all()
            and (nodes.first_child + nodes.n_children <= n_nodes).all()
            and (monotonic is None or monotonic.shape == (self.model.n_columns,))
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
        return sizes.for_descending(self._in_float32, n_columns)


def by_numbers(schema: Schema, config: tree.Config) -> tree.Config:
    """With the columns of `monotonic` as the core takes them."""
    if config.monotonic is None:
        return config
    option = spelt("monotonic")
    if len(schema.classes) not in (0, 2):
        raise ValueError(f"{option} needs two classes, not {len(schema.classes)}")
    directions = {}
    for column, sign in dict(config.monotonic).items():
        number = position(column, schema.names, "monotonic")
        if not isinstance(schema.columns[number], NumericColumn):
            name = schema.names[number]
            raise ValueError(f"{option} needs numbers or dates, and column {name!r} is nominal")
        directions[number] = sign
    return replace(config, monotonic=directions)


def _with_true_rows(model: tree.Model, training: Training) -> tree.Model:
    """The grower counted each piece of a row that was cut up for the folds."""
    repeats = training.repeats
    if model.nodes.rows is None or not any(training.devices.from_each_host(len(repeats))):
        return model
    host = training.host
    ones = as_jax(np.ones(len(repeats), np.float32))
    pieces = training.padded(replace(host, x=host.x[repeats], y=host.y[repeats], weight=ones))
    surplus = Compiler.at(Level.NONE).call(passing_counts, model, pieces)
    rows = model.nodes.rows - training.devices.total(np.asarray(surplus)).astype(np.float32)
    return replace(model, nodes=replace(model.nodes, rows=rows))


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
