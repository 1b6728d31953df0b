"""A network fitted to a table: with progress shown, and divergence raised as an error."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import pairwise
from types import ModuleType
from typing import Any, ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, Shaped

from jaxnb import mlp
from jaxnb.core.dataset import Dataset
from jaxnb.core.host import HostDataset
from jaxnb.core.options.declarations import Option
from jaxnb.core.options.spelling import spelt
from jaxnb.core.scoring.metrics import OF_SHARES
from jaxnb.core.scoring.scores import Curve
from jaxnb.explain.mlp_text import to_text
from jaxnb.kernels.platform import at_once
from jaxnb.mlp.config import (
    batch_size_for,
    for_chunks,
    learning_rate_for,
    most_epochs,
    stops_early,
)
from jaxnb.mlp.descent import optimizer_for
from jaxnb.mlp.inputs import Inputs, Seen
from jaxnb.mlp.model import CURVES
from jaxnb.mlp.task import perceptron_task
from jaxnb.mlp.training import Problem
from jaxnb.models.base import Incremental
from jaxnb.models.folds import Folds
from jaxnb.models.matching import check_single, check_table
from jaxnb.models.options import CV, SCORING, Values, is_tuned, tunable
from jaxnb.models.thresholds import without_thresholds
from jaxnb.models.training import Compilation, Training
from jaxnb.models.tuning import Tuning
from jaxnb.runtime.blocks import Blocks, large_blocks
from jaxnb.runtime.driver import Progress
from jaxnb.runtime.optimisation import Level, level_for
from jaxnb.runtime.padding import power_of_two
from jaxnb.runtime.programs import Compiler
from jaxnb.runtime.warning import warn
from jaxnb.table.schema import Schema

T = TypeVar("T")

_PRODUCTS_AT_ONCE = 16  # a matrix product is so much faster than other work
_LEAST_WORK_OF_AN_UPDATE = 2**10
_WORK_OF_A_STEP = 2**27  # some tenths of a second
_WORK_FULLY_OPTIMISED = 2**27  # at the level FULL, training takes a third less time
_FEW_ROWS = 2**5
_MOST_ROWS_IN_SMALL_BLOCKS = 2**12
_HELD_OUT_ROWS_THAT_SUFFICE = 2000
# A Model does not say how it was trained.
_UNRECORDED = {"protocol": "backpropagation", "optimizer": "an unrecorded optimizer"}


@dataclass(frozen=True, eq=False)
class FittedMLP(Incremental[mlp.Config, mlp.Model]):
    name = "mlp"
    family: ClassVar[ModuleType] = mlp
    pictures = ("learning",)
    chunk_defaults: ClassVar[Values] = {"protocol": "online"}
    host_options: ClassVar[dict[str, Option]] = {
        "weight_decay": tunable(
            mlp.Config, "weight_decay", None, ', as None does if they score "log-loss" or "auc"'
        ),
        "cv": CV._replace(default=5),
        "scoring": SCORING,
    }

    @classmethod
    def _fit(cls, training: Training, config: mlp.Config, options: Values, validate: int) -> Self:
        training = training.scaled_for_the_bulk()
        is_online = config.protocol == "online"
        if not is_online:
            training = training.without_ids()
        config = _resolved(config, training, more_to_come=is_online)
        by_default = options["weight_decay"] is None and training.scoring in OF_SHARES
        is_choosing = is_tuned(options, "weight_decay") or (by_default and not is_online)
        folds = training.folds_to_refit(options["cv"]) if validate or is_choosing else None
        is_choosing = is_choosing and folds is not None
        if folds is not None and is_choosing and not validate:
            folds = _enough(folds, training.rows)
        model, curve = _trained(training, config, folds, is_choosing)
        tuning = None if curve is None else Tuning.of(curve, training.scoring)
        return cls(training.schema.without_knots(), model, options, tuning=tuning)

    @classmethod
    def _start(cls, training: Training, config: mlp.Config, options: Values) -> Self:
        _check_untuned(options)
        training = training.scaled_for_the_bulk()
        one_pass = replace(config, max_epochs=1, early_stopping=False)
        config = _resolved(one_pass, training, more_to_come=True)
        model, _ = _trained(training, config, None, is_choosing=False)
        return cls(training.schema.without_knots(), model, options)

    def _resume(self, training: Training, config: mlp.Config, options: Values) -> Self:
        self._check_unchanged(options, "hidden_layer_sizes", "activation", "loss")
        _check_untuned(options)
        config = _resolved(config, training, more_to_come=True)
        old = self.model
        n_levels = training.n_levels_within(old.inputs.n_levels)
        model = old if n_levels == old.inputs.n_levels else _widened(config, old, n_levels)
        data = replace(training.padded(training.host), n_levels=n_levels)
        # The curves stay on the host: their growing length would compile a program for every chunk.
        arguments = (config, _with_curves_cut(model, 0), data, training.key)
        # Later chunks repay this: at the level SOME, single patterns take five times as long.
        model = _checked(config, Compiler.at(Level.FULL).call(_after_a_chunk, *arguments))
        curves = {name: np.append(getattr(old, name), getattr(model, name)) for name in CURVES}
        n_epochs = old.n_epochs + 1
        model = replace(model, **curves, n_epochs=n_epochs, best_epoch=n_epochs)  # type: ignore[arg-type]
        return type(self)(training.schema.without_knots(), model, options)

    @classmethod
    def _from_model(cls, model: mlp.Model, schema: Schema) -> Self:
        check_single(model.n_epochs, 0)
        *hidden, n_classes = (len(layer.bias) for layer in model.params)
        check_table(schema, model.inputs.n_levels, n_classes)
        if model.diverged:
            warn(f"this model's training diverged in epoch {model.n_epochs}")
        flagged = model.inputs.flagged
        options = {
            "hidden_layer_sizes": tuple(hidden),
            "activation": model.activation,
            "loss": model.loss,
            "flag_holes": True if len(flagged) == len(schema.columns) else flagged,
        }
        model = _with_curves_cut(model, int(model.n_epochs))
        return cls(without_thresholds(schema), model, options)

    @property
    def config(self) -> mlp.Config:
        config = replace(super().config, flag_holes=self.model.inputs.flagged)
        if self.chosen_decay is None:
            return config
        return replace(config, weight_decay=self.chosen_decay)

    @property
    def chosen_decay(self) -> float | None:
        return self.tuning.penalty if self.tuning and len(self.tuning.penalties) > 1 else None

    @classmethod
    def _values_at_once(cls, host: HostDataset, options: Values) -> int:
        takes_single_patterns = options["protocol"] in ("stochastic", "online")
        return host.x.shape[1] if takes_single_patterns else host.x.size

    def _blocks_for(self, n_rows: int) -> Blocks:
        n_columns = len(self.schema.columns)
        if n_rows > _MOST_ROWS_IN_SMALL_BLOCKS:
            return large_blocks(n_rows, n_columns)
        return Blocks(_FEW_ROWS, n_columns, Level.NONE)

    def _for_predicting(self, n_columns: int) -> mlp.Model:
        return replace(_with_curves_cut(self.model, 0), optimizer_state=())

    @property
    def size(self) -> tuple[int, str]:
        return sum(array.size for array in jax.tree.leaves(self.model.params)), "weights"

    def to_text(self) -> str:
        return to_text(self.model, _UNRECORDED | self.options)


def _enough(folds: Folds, n_rows: int) -> Folds:
    if folds.given is not None:
        return folds
    n_enough = round(folds.n_folds * _HELD_OUT_ROWS_THAT_SUFFICE / n_rows)
    return folds._replace(n_used=min(folds.n_used, max(n_enough, 1)))


def _check_untuned(options: Values) -> None:
    if is_tuned(options, "weight_decay"):
        raise ValueError(
            f"{spelt('weight_decay', 'cv')} takes all rows at once; for chunks, give a number"
        )


def _resolved(config: mlp.Config, training: Training, more_to_come: bool) -> mlp.Config:
    """The Config for the real rows, not the padded ones."""
    training.check_levels("perceptron")
    if config.momentum and config.optimizer != "sgd":
        warn(f"{spelt('momentum')} has no effect without {spelt('optimizer', 'sgd')}")
    if more_to_come:
        config = for_chunks(config)
    elif config.flag_holes is True:
        # Flags cost time, so only columns with missing values get one.
        has_missing = training.devices.total(np.isnan(training.host.x.min(0)))
        config = replace(config, flag_holes=tuple(np.flatnonzero(has_missing).tolist()))
    return replace(
        config,
        batch_size=batch_size_for(config, training.rows),
        early_stopping=stops_early(config, training.rows, training.validation is not None),
        momentum=config.momentum or None,
        dropout=config.dropout or None,
    )


def _trained(
    training: Training, config: mlp.Config, folds: Folds | None, is_choosing: bool
) -> tuple[mlp.Model, Curve | None]:
    data = training.host
    n_inputs = Inputs.blank(data.n_levels, config.flag_holes).width
    of_a_pattern = _work_of_a_pattern(config, training.rows, n_inputs, data.n_classes)
    n_epochs = most_epochs(config)
    if config.early_stopping:
        n_epochs = min(n_epochs, 3 * config.patience)
    is_long = n_epochs * training.rows * of_a_pattern >= _WORK_FULLY_OPTIMISED
    plan = Compilation(
        level_for(data.x.size), None, Level.FULL if is_long else Level.SOME, _share_of_epochs
    )
    most_patterns = None  # across devices nothing is interrupted, so an epoch stays whole
    if training.devices.mesh is None:
        most_patterns = power_of_two(int(at_once(_WORK_OF_A_STEP) / of_a_pattern))
    how: dict[str, Hashable] = {"is_choosing": is_choosing, "most_patterns": most_patterns}
    found = training.run(
        perceptron_task, config, plan, folds, None, None, scoring=training.scoring, **how
    )
    model, curve = (found, None) if folds is None else found
    return _settled(config, model), curve


def _work_of_a_pattern(config: mlp.Config, n_rows: int, n_inputs: int, n_classes: int) -> float:
    """Roughly how many numbers training handles for each, with its share of an update."""
    sizes = (n_inputs, *config.hidden_layer_sizes, n_classes)
    n_weights = sum((fan_in + 1) * n_units for fan_in, n_units in pairwise(sizes))
    batch_size = {"minibatch": batch_size_for(config, n_rows), "batch": n_rows}.get(
        config.protocol, 1
    )
    return n_weights / _PRODUCTS_AT_ONCE + max(n_weights, _LEAST_WORK_OF_AN_UPDATE) / batch_size


def _share_of_epochs(problem: Problem, run: Any) -> Progress:
    """Of the most that there can be; and the last loss, of one Run or the best of a batch."""
    loss = jnp.nanmin(run.record.loss_curve[..., run.epoch - 1])
    return Progress(run.epoch / most_epochs(problem.config), loss)


def _after_a_chunk(
    config: mlp.Config, model: mlp.Model, data: Dataset, key: jax.Array
) -> mlp.Model:
    return mlp.update(config, model, data, jax.random.fold_in(key, model.n_epochs))


def _settled(config: mlp.Config, model: mlp.Model) -> mlp.Model:
    return _with_curves_cut(_checked(config, model), int(model.n_epochs))


def _checked(config: mlp.Config, model: mlp.Model) -> mlp.Model:
    """The model in NumPy arrays, unless its training diverged."""
    if model.diverged:
        is_known = isinstance(config.optimizer, str) and not callable(config.learning_rate)
        rate = f" than {learning_rate_for(config):g}" if is_known else ""
        raise ValueError(
            f"training diverged in epoch {model.n_epochs}; "
            f"use a lower learning rate{rate} (the option {spelt('learning_rate')})"
        )
    return jax.device_get(model)


def _with_curves_cut(model: mlp.Model, n_epochs: int) -> mlp.Model:
    return replace(model, **{name: getattr(model, name)[:n_epochs] for name in CURVES})


def _widened(config: mlp.Config, model: mlp.Model, n_levels: tuple[int, ...]) -> mlp.Model:
    """The network with inputs for new levels, and for columns that have turned out numeric.

    Their weights are 0.
    """
    old = model.inputs
    new = replace(Inputs.blank(n_levels, old.flagged), is_robust=old.is_robust)
    place = {name: number for number, name in enumerate(_input_names(old))}
    source = np.array([place.get(name, -1) for name in _input_names(new)])
    n_numbers = n_levels.count(0)
    of_numbers = source[:n_numbers]
    of_levels = source[n_numbers : n_numbers + sum(n_levels)] - old.n_levels.count(0)
    moments, levels, missing = old.seen
    inputs = new.with_seen(Seen(_moved(moments, of_numbers), _moved(levels, of_levels), missing))
    first, *others = model.params
    first = first._replace(weights=_moved(first.weights, source))
    state = _widened_optimizer_state(config, model, source)
    return replace(model, params=(first, *others), inputs=inputs, optimizer_state=state)


def _widened_optimizer_state(
    config: mlp.Config, model: mlp.Model, source: Int[np.ndarray, " inputs"]
) -> tuple[jax.Array, ...]:
    """Empty, so that it starts afresh, if the state is that of another optimizer."""
    import optax  # slow to import, and no other family needs it

    optimizer = optimizer_for(config)
    fresh, structure = jax.tree.flatten(optimizer.init(model.params))
    if len(fresh) != len(model.optimizer_state):
        return ()
    is_first = jax.tree.map(lambda array: array is model.params[0].weights, model.params)
    state = optax.tree_utils.tree_map_params(
        optimizer,
        lambda array, first: _moved(array, source) if first else array,
        jax.tree.unflatten(structure, model.optimizer_state),
        is_first,
    )
    return tuple(jax.tree.leaves(state))


def _input_names(inputs: Inputs) -> list[tuple[int, int | str]]:
    """Each input's column, and which of the column's inputs it is."""
    columns = list(enumerate(inputs.n_levels))
    numbers = [(column, "value") for column, size in columns if not size]
    levels = [(column, level) for column, size in columns for level in range(size)]
    flags = [(column, "flag") for column in inputs.flagged]
    return [*numbers, *levels, *flags]


def _moved(arrays: T, source: Int[np.ndarray, " new"]) -> T:
    """Each array's rows at `source`, with zeros where that is negative."""

    def moved(array: Shaped[np.ndarray, "old ..."]) -> Shaped[np.ndarray, "new ..."]:
        zeros = np.zeros((1, *array.shape[1:]), array.dtype)
        return np.concatenate([array, zeros])[np.maximum(source, -1)]

    return jax.tree.map(moved, arrays)
