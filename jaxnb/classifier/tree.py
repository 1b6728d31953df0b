"""A tree fitted to a table: tuned on folds, and with thresholds exact in each column's own type."""

import warnings
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import jax
import numpy as np

from jaxnb import tree
from jaxnb.classifier.base import Classifier, is_tuned
from jaxnb.classifier.padding import by_blocks, pad, power_of_two
from jaxnb.classifier.training import Training, Tuning
from jaxnb.core.binning import ALL_ROWS_SORTED
from jaxnb.core.dataset import Dataset
from jaxnb.core.folds import best_candidate
from jaxnb.explain.tree_text import to_text
from jaxnb.table.numeric import NumericColumn
from jaxnb.table.schema import Schema
from jaxnb.table.workers import in_threads
from jaxnb.tree.columns import Columns
from jaxnb.tree.config import bins_for, capacity_for
from jaxnb.tree.fitting import columns_of, held_out_hits, unpruned
from jaxnb.tree.questions import words_for

_N_PENALTIES = 48
_FIRST_TABLE_BYTES = 2**28
_LEAST_ENTRIES = 2**10
_ROWS_WORTH_A_PROGRAM = 2**12  # below this, compiling a faster program takes longer than it saves


@dataclass(frozen=True, eq=False)
class FittedTree(Classifier):
    name = "tree"
    family: ClassVar[Any] = tree
    host_options = Classifier.host_options | {"penalty": "cv", "cv": 10}

    @classmethod
    def _fit(cls, training: Training, config: tree.Config, options: dict[str, Any], validate: bool) -> Self:
        _check_table(training, config)
        config = replace(config, max_bins=_bins(training, config))
        columns = columns_of(config, training.data)
        choosing = is_tuned(options) and config.prune is not None
        penalties = _penalties(training) if choosing else np.array([config.penalty], np.float32)
        masks = training.fold_masks(options["cv"]) if (choosing or validate) and training.rows > 1 else np.zeros((0, 0))
        fold_config = config if _folds_need_surrogates(training) else replace(config, max_surrogates=0)

        def job(held_out: np.ndarray | None) -> Any:
            if held_out is None:
                return _grown(config, training.data, columns)
            grown = _grown(fold_config, training.masked(~held_out), columns)
            return np.asarray(held_out_hits(config, grown, penalties, training.masked(held_out)))

        grown, *hits = in_threads(job, [None, *masks], worthwhile=len(masks) > 0)
        best = int(best_candidate(np.sum(hits, 0, dtype=float), penalties)) if hits else 0
        tuning = Tuning(penalties, np.transpose(hits), training.fold_weights(masks), penalties, best) if hits else None
        if choosing and tuning:
            config = replace(config, penalty=penalties[tuning.best])
        if grown.overflowed:
            warnings.warn(f"the tree stopped growing at max_nodes={config.max_nodes}", stacklevel=4)
        schema, model = _with_exact_thresholds(training.schema, tree.compact(tree.prune(config, grown)))
        return cls(schema, model, options, float(np.asarray(config.penalty)) if config.prune else None, tuning)

    def apply(self, X: Any) -> Annotated[np.ndarray, "int32 rows"]:
        """The node number of each row's leaf."""
        model = self._on_device
        return by_blocks(lambda x: tree.apply(model, x), self.schema.encode(X))

    def predict_proba(self, X: Any) -> Annotated[np.ndarray, "rows classes"]:
        counts = self.model.nodes.counts.astype(float)
        return (counts / counts.sum(1, keepdims=True))[self.apply(X)]

    def predict(self, X: Any) -> Annotated[np.ndarray, "rows"]:
        return self.schema.classes[self.model.nodes.counts.argmax(1)][self.apply(X)]

    def to_text(self) -> str:
        return to_text(self.schema, self.model)

    @property
    def size(self) -> tuple[int, str]:
        return int((self.model.nodes.n_children == 0).sum()), "leaves"

    def check(self) -> None:
        nodes = self.model.nodes
        n_nodes, is_split = len(nodes.parent), nodes.n_children > 0
        sound = (
            all(len(array) == n_nodes for array in jax.tree.leaves(nodes))
            and nodes.counts.shape[1] == len(self.schema.classes)
            and nodes.questions.column.max() < self.model.n_columns == len(self.schema.columns)
            and (nodes.first_child > np.arange(n_nodes))[is_split].all()
            and (nodes.first_child + nodes.n_children <= n_nodes).all()
            and min(nodes.questions.branches.min(), nodes.majority.min()) >= 0
        )
        if not sound:
            raise ValueError("its nodes do not form a tree")

    def _for_predicting(self) -> tree.Model:
        return _resized(self.model)


def _check_table(training: Training, config: tree.Config) -> None:
    training.check_levels("tree")
    weight = training.host.weight.sum(dtype=float)
    if weight < np.asarray(config.min_samples_split) <= training.rows:
        warnings.warn(
            f"the weights add up to {weight:g}, less than min_samples_split, so the tree cannot grow; "
            "a weight counts copies of its row, so scale the weights up",
            stacklevel=5,
        )


def _bins(training: Training, config: tree.Config) -> int | None:
    """`max_bins` for the real rows. If no column has many values, a bin for each is exact too, and much faster."""
    bins = bins_for(config, training.rows)
    if not _ROWS_WORTH_A_PROGRAM <= training.rows <= ALL_ROWS_SORTED:
        return bins
    most = 1
    for column in np.flatnonzero(np.equal(training.schema.n_levels, 0)):
        values = np.unique(training.host.x[: training.rows, column])
        most = max(most, int(np.sum(~np.isnan(values))))
        if most > min(bins or 256, 256):
            return bins
    return max(16, power_of_two(most))


def _folds_need_surrogates(training: Training) -> bool:
    """Surrogates serve only holes, and levels that a node never saw."""
    if training.rows < _ROWS_WORTH_A_PROGRAM or max(training.schema.n_levels) > 2:
        return True
    return bool(np.isnan(training.host.x[: training.rows]).any())


def _penalties(training: Training) -> Annotated[np.ndarray, "float32 penalties"]:
    """0, then evenly in log from a quarter of an average row to a penalty that leaves only the root."""
    totals = np.bincount(training.host.y, training.host.weight)
    least, root_error = 0.25 / training.rows, 1 - totals.max() / totals.sum()
    return np.append(0, np.geomspace(least, max(root_error, 2 * least), _N_PENALTIES - 1)).astype(np.float32)


def _grown(config: tree.Config, data: Dataset, columns: Columns) -> tree.Model:
    """Room for the largest possible tree can take gigabytes, so start with less, and grow again if it runs out."""
    node_bytes = 4 * data.n_classes + (1 + config.max_surrogates) * (25 + 8 * words_for(data.n_levels))
    needed, room = capacity_for(config, len(data.y)), power_of_two(_FIRST_TABLE_BYTES // node_bytes)
    while True:
        model = unpruned(replace(config, max_nodes=min(room, needed)), data, columns)
        if room >= needed or not model.overflowed:
            return _resized(model)
        room *= 4


def _resized(model: tree.Model) -> tree.Model:
    """The model on the device, with a node table of one of a few sizes, so that trees share compiled programs."""
    n_entries = int(model.n_entries)
    size = _LEAST_ENTRIES
    while size < n_entries:
        size *= 4 if size < 2**16 else 2
    nodes = jax.tree.map(lambda array: pad(np.asarray(array)[:n_entries].copy(), size), model.nodes)
    return jax.device_put(replace(model, nodes=nodes))


def _with_exact_thresholds(schema: Schema, model: tree.Model) -> tuple[Schema, tree.Model]:
    questions: Any = model.nodes.questions
    threshold, columns = questions.threshold.copy(), list(schema.columns)
    for number, column in enumerate(columns):
        if isinstance(column, NumericColumn):
            asked = np.nonzero(questions.column == number)
            columns[number], threshold[asked] = column.with_thresholds(questions.lower[asked], questions.upper[asked])
    nodes = replace(model.nodes, questions=questions._replace(threshold=threshold))
    return replace(schema, columns=tuple(columns)), replace(model, nodes=nodes)
