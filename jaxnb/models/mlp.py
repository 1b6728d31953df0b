"""A network fitted to a table: with progress shown, and divergence raised as an error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from types import ModuleType
from typing import Any, ClassVar, Self, TypeVar

import jax
import numpy as np
from jaxtyping import Int, Shaped

from jaxnb import mlp
from jaxnb.core.dataset import Dataset
from jaxnb.core.options.declarations import Option
from jaxnb.core.options.spelling import spelt
from jaxnb.core.scoring.metrics import OF_SHARES
from jaxnb.core.scoring.scores import Curve, Tuned
from jaxnb.explain.mlp_text import to_text
from jaxnb.mlp import fitting
from jaxnb.mlp import tuning as decays
from jaxnb.mlp.config import (
    MOST_HELD_OUT,
    batch_size_for,
    learning_rate_for,
    stops_early,
    weight_decay_for,
)
from jaxnb.mlp.descent import optimizer_for
from jaxnb.mlp.inputs import Inputs
from jaxnb.mlp.model import CURVES
from jaxnb.mlp.padding import padded_inputs, padded_model, unpadded_model
from jaxnb.mlp.run import Setup, most_epochs, work_of
from jaxnb.models.base import Incremental
from jaxnb.models.far_values import warn_of_far_values
from jaxnb.models.folds import Folds
from jaxnb.models.matching import check_single, check_table
from jaxnb.models.options import CV, SCORING, Values, is_tuned, tunable
from jaxnb.models.thresholds import without_thresholds
from jaxnb.models.training import Plan, Training
from jaxnb.models.tuning import Tuning
from jaxnb.runtime.blocks import Blocks, large_blocks, prepare_blocks
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import SizeClass, power_of_two
from jaxnb.runtime.programs import Compiler, Setting
from jaxnb.runtime.warning import warn
from jaxnb.table.schema import Schema

T = TypeVar("T")

# A class's columns bound the network's inputs too, and so the levels of all columns together.
SIZE_CLASSES = [
    SizeClass(1024, 32, 32, 8),
    SizeClass(1024, 64, 64, 32),
    SizeClass(1024, 256, 256, 32),
    SizeClass(2**14, 64, 64, 8),
    SizeClass(2**14, 128, 128, 16),
    SizeClass(2**13, 512, 512, 32),
]
_EPOCHS_ON_A_SHARED_PROGRAM = 2**10
_WORK_WORTH_A_PROGRAM = 2**30  # it takes some seconds, as compiling does
_WORK_WORTH_EVERYTHING = 2**27  # at the level FULL, training takes a third less time
_FEW_ROWS = 2**5
_MOST_ROWS_IN_SMALL_BLOCKS = 2**12
_MOST_ROWS_ON_A_SHARED_PROGRAM = 2**16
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
        is_online = config.protocol == "online"
        if not is_online:
            training = training.without_ids()
        config = _resolved(config, training, more_to_come=is_online)
        by_default = options["weight_decay"] is None and training.scoring in OF_SHARES
        is_choosing = is_tuned(options, "weight_decay") or (by_default and not is_online)
        folds = training.folds_to_refit(options["cv"]) if validate or is_choosing else None
        procedure: Callable[..., Any] = fitting.fit_on if folds is None else fitting.validate
        if folds is not None and is_choosing:
            procedure = decays.search
            folds = folds if validate else _enough(folds, training.rows)
        model, curve = _trained(training, procedure, config, folds)
        warn_of_far_values(training, model.inputs)
        tuning = None if curve is None else Tuning.of(curve, training.scoring)
        return cls(training.schema.without_knots(), model, options, tuning=tuning)

    @classmethod
    def _start(cls, training: Training, config: mlp.Config, options: Values) -> Self:
        _check_untuned(options)
        one_pass = replace(config, max_epochs=1, early_stopping=False)
        config = _resolved(one_pass, training, more_to_come=True)
        model, _ = _trained(training, fitting.fit_on, config, folds=None)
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

    def _blocks_for(self, n_rows: int) -> Blocks:
        size = self._size_class
        if size is None or n_rows > _MOST_ROWS_ON_A_SHARED_PROGRAM:
            return large_blocks(n_rows, len(self.schema.columns))
        if n_rows > _MOST_ROWS_IN_SMALL_BLOCKS:
            return Blocks(_MOST_ROWS_IN_SMALL_BLOCKS, size.columns, Level.SOME)
        return Blocks(_FEW_ROWS, size.columns, Level.NONE)

    def _for_predicting(self, n_columns: int) -> mlp.Model:
        model = replace(_with_curves_cut(self.model, 0), optimizer_state=())
        size = self._size_class
        if size is None or size.columns != n_columns:
            return model
        return padded_model(model, size.columns, size.classes)

    @cached_property
    def _size_class(self) -> SizeClass | None:
        """For predicting, where the training table's rows no longer count."""
        needed = SizeClass(0, self.model.inputs.width, 0, len(self.schema.classes))
        return next((size for size in SIZE_CLASSES if size.holds(needed)), None)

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
        config = replace(config, weight_decay=weight_decay_for(config, more_to_come=True))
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
    training: Training, procedure: Callable[..., Any], config: mlp.Config, folds: Folds | None
) -> tuple[mlp.Model, Curve | None]:
    """On the programs of a size class; or on its own, if the table is in none."""
    setup = Setup.of(config, training.host, training.validation is not None)
    size = _size_class(training, config, setup)
    options = {} if folds is None else {"scoring": training.scoring}
    if size is None:
        work = _work(config, training.rows, setup.inputs.width, training.host.n_classes)
        plan = Plan(Level.SOME if work < _WORK_WORTH_EVERYTHING else Level.FULL)
        model, curve = _parts(training.run(procedure, config, plan, folds, None, **options))
        return _settled(config, model), curve

    def unpadded(model: Any) -> mlp.Model:
        model = unpadded_model(model, setup.inputs, training.host.n_classes)
        if config.optimizer == "sgd" and config.momentum is None:
            return replace(model, optimizer_state=())
        return model

    def prepare_to_predict(result: Any) -> None:
        shapes, _ = _parts(result)
        blank = jax.tree.map(lambda one: np.zeros(one.shape, one.dtype), shapes)
        fitted = FittedMLP(training.schema, unpadded(blank), options={})
        blocks = fitted._blocks_for(1)
        prepare_blocks(mlp.predict_proba, fitted._for_predicting(blocks.columns), blocks)

    bounds = _bounds(config, setup, size)
    # Unoptimised steps would take longer than optimising them does, by the second fit.
    plan = Plan(Level.NONE, size, level_of_steps=Level.SOME)
    padded = setup._replace(inputs=padded_inputs(setup.inputs, size.columns))
    result = training.run(
        procedure, bounds, plan, folds, prepare_to_predict, setup=padded, **options
    )
    model, curve = _parts(result)
    return _settled(config, unpadded(model)), curve


def _parts(result: Any) -> tuple[Any, Curve | None]:
    return result if isinstance(result, Tuned) else (result, None)


def _size_class(training: Training, config: mlp.Config, setup: Setup) -> SizeClass | None:
    """None if padding could change the result, or would cost more than a program of its own."""
    # Another optimizer may look at the shapes of the weights, or add noise to them.
    is_own = not isinstance(config.optimizer, str) or callable(config.learning_rate)
    if is_own or callable(config.activation) or not Setting.of_this_thread().is_prng_partitionable:
        return None
    n_inputs = setup.inputs.width
    size = training.size_class(size for size in SIZE_CLASSES if size.columns >= n_inputs)
    if size is None:
        return None
    needed = _work(config, training.rows, n_inputs, training.host.n_classes)
    padded = _work(config, training.rows, size.columns, size.classes)
    return size if padded - needed < _WORK_WORTH_A_PROGRAM else None


def _work(config: mlp.Config, n_rows: int, n_inputs: int, n_classes: int) -> float:
    """A guess at that of the whole fit."""
    sizes = (n_inputs, *config.hidden_layer_sizes, n_classes)
    n_weights = sum((fan_in + 1) * n_units for fan_in, n_units in pairwise(sizes))
    batch_sizes = {"minibatch": batch_size_for(config, n_rows), "batch": n_rows}
    n_updates = n_rows / batch_sizes.get(config.protocol, 1)
    n_epochs = most_epochs(config)
    if config.early_stopping:
        n_epochs = min(n_epochs, 3 * config.patience)
    return n_epochs * work_of(n_rows, n_updates, n_weights)


def _bounds(config: mlp.Config, setup: Setup, size: SizeClass) -> mlp.Config:
    """The Config that all fits in a size class share. What differs between them is in the Setup."""
    batch_size = batch_size_for(mlp.Config(), size.rows)
    if config.protocol == "minibatch":
        batch_size = max(batch_size, power_of_two(int(setup.batch_size)))
    return mlp.Config(
        hidden_layer_sizes=config.hidden_layer_sizes,
        activation=config.activation,
        loss=config.loss,
        protocol=config.protocol,
        optimizer=config.optimizer,
        learning_rate=learning_rate_for(config),
        momentum=config.momentum or 0.0,
        dropout=config.dropout,
        batch_size=batch_size,
        max_epochs=max(_EPOCHS_ON_A_SHARED_PROGRAM, power_of_two(config.max_epochs)),
        early_stopping=True,
        validation_fraction=MOST_HELD_OUT,
    )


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
    new = Inputs.blank(n_levels, old.flagged)
    place = {name: number for number, name in enumerate(_input_names(old))}
    source = np.array([place.get(name, -1) for name in _input_names(new)])
    n_numbers = n_levels.count(0)
    of_numbers = source[:n_numbers]
    of_levels = source[n_numbers : n_numbers + sum(n_levels)] - old.n_levels.count(0)
    inputs = replace(
        new,
        moments=_moved(old.moments, of_numbers),
        seen_levels=_moved(old.seen_levels, of_levels),
        seen_missing=old.seen_missing,
    )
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
