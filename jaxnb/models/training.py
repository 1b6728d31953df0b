"""The rows to fit on, and running a family's Task on them."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxnb.core.dataset import Dataset
from jaxnb.core.host import HostDataset, as_jax
from jaxnb.core.options.checks import listed
from jaxnb.core.options.declarations import Options
from jaxnb.core.options.spelling import spelt
from jaxnb.core.scoring.folds import UNUSED, Masks, present_folds
from jaxnb.core.scoring.metrics import ACCURACY
from jaxnb.core.scoring.search import Task
from jaxnb.models.folds import Folds, GivenMasks, Splits, grouped_masks, masks_of
from jaxnb.models.options import SEED, Values
from jaxnb.models.thresholds import numeric_columns
from jaxnb.models.weights import RELATIVE, Weighing, weighed
from jaxnb.runtime.devices import Devices
from jaxnb.runtime.driver import Gauge, driving, no_gauge
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import (
    SizeClass,
    pad,
    pad_to,
    padded_size,
    padded_to,
    power_of_two,
    with_rows,
)
from jaxnb.runtime.programs import Compiler, Setting, on_device
from jaxnb.runtime.threads import when_ready
from jaxnb.runtime.warning import warn
from jaxnb.table.limits import MOST_LEVELS
from jaxnb.table.numeric import SMALLEST_USUAL
from jaxnb.table.schema import Schema, positions

_FEWEST_LEVELS_OF_AN_ID = 10
_ROWS_PER_LEVEL_OF_AN_ID = 1.1
_ROWS_ENOUGH_FOR_ONE_FOLD = 20_000


class Validation(NamedTuple):
    """The user's own held-out rows, as they gave them."""

    X: Any = None
    y: Any = None
    sample_weight: Any = None


NO_VALIDATION = Validation()


class Compilation(NamedTuple):
    """How a fit is compiled.

    Attributes:
        size: The size class whose programs the table shares. With None, only its rows are padded.
        level_of_steps: Another level for the steps of its solver, which run far more often.
        gauge: Tells how far the solver is.
    """

    level: Level
    size: SizeClass | None = None
    level_of_steps: Level | None = None
    gauge: Gauge = no_gauge


@dataclass(frozen=True, eq=False)
class Training:
    """The rows to fit on, and where to do it.

    Attributes:
        host: This host's rows, all of which have weight.
        rows: How many there are on all hosts.
        validation: The user's own held-out rows, encoded and weighted in the same way.
        declared: The columns that `categorical` names.
        scoring: What folds measure.
        given_folds: The folds that a splitter or groups make, given the number that is wanted.
        is_weighted: Whether a node's rows are another number than its weight.
        repeats: The rows that are only further pieces of one with a large count.
        targets: Of a regression, for each of the rows.
    """

    schema: Schema
    host: HostDataset
    rows: int
    key: jax.Array
    validation: HostDataset | None
    declared: set[int]
    devices: Devices
    progress: bool | None
    scoring: str
    given_folds: Callable[[int], GivenMasks] | None
    weighing: Weighing
    is_weighted: bool
    repeats: Int[np.ndarray, " some"]
    targets: Float[np.ndarray, " rows"] | None

    @classmethod
    def of(
        cls,
        schema: Schema,
        host: HostDataset,
        sample_weight: Any,
        options: Values,
        validation: Validation = NO_VALIDATION,
        groups: Int[np.ndarray, " rows"] | None = None,
        splits: Splits | None = None,
        earlier: Weighing | None = None,
        targets: Float[np.ndarray, " rows"] | None = None,
    ) -> Self:
        """`host` is unweighted. A later chunk is weighed like the `earlier` ones."""
        devices = Devices.of(options["devices"])
        key = key_for(options["random_state"], devices)
        n_given = len(host.y)
        class_weight = options.get("class_weight")
        host, source, weighing, is_aggregated = weighed(
            host,
            schema.classes,
            sample_weight,
            class_weight,
            options["weight_kind"],
            devices,
            earlier,
            targets,
        )

        @cache  # the splits may come from a generator
        def given_folds(n_folds: int) -> GivenMasks:
            if devices.span_hosts:
                raise ValueError("across hosts, folds cannot follow a splitter or groups")
            if splits is not None:
                return masks_of(splits, n_given, source)
            assert groups is not None
            return grouped_masks(groups[source], host.y, n_folds, key)

        if (validation.X is None) != (validation.y is None):
            raise ValueError("validation rows need both X_val and y_val")
        held_out = None
        if validation.X is not None:
            held_out = schema.encode_labelled(validation.X, validation.y)
            held_out = weighed(
                held_out, schema.classes, validation.sample_weight, class_weight, RELATIVE
            ).host
        categorical = options["categorical"]
        rows_are_copies = is_aggregated and class_weight is None
        are_rows = is_aggregated or isinstance(source, slice)
        repeats = (
            np.zeros(0, int)
            if are_rows
            else 1 + np.flatnonzero(np.diff(np.arange(n_given)[source]) == 0)
        )
        is_uneven = bool((host.weight != 1).any() or len(repeats))
        return cls(
            schema=schema,
            host=host,
            rows=int(devices.total(len(host.y))),
            key=key,
            validation=held_out,
            declared=set() if categorical is None else positions(categorical, schema.names),
            devices=devices,
            progress=options["progress"],
            scoring=options.get("scoring", ACCURACY),
            given_folds=None if groups is None and splits is None else given_folds,
            weighing=weighing,
            repeats=repeats,
            targets=None if targets is None else targets[source],
            is_weighted=not rows_are_copies and any(devices.from_each_host(is_uneven)),
        )

    def size_class(self, classes: Iterable[SizeClass]) -> SizeClass | None:
        """The first that holds the table and its validation rows.

        A sharded table has none. Nor has one on an accelerator, whose loops cannot skip padding.
        """
        if self.devices.mesh is not None or Setting.of_this_thread().uses_accelerator_forms:
            return None
        needed = SizeClass.of(self.host)
        if self.validation is not None:
            needed = needed._replace(rows=max(needed.rows, len(self.validation.y)))
        return next((size for size in classes if size.holds(needed)), None)

    def folds(self, cv: object) -> Folds | None:
        """None of them is empty, so there are fewer if there are fewer rows; of one row, none."""
        if self.rows < 2:
            return None
        n_folds = int(cv) if isinstance(cv, Integral) else 0
        if self.given_folds is not None:
            return Folds.of(self.given_folds(n_folds))
        most_rows = max(self.devices.from_each_host(len(self.host.y)))
        n_folds = max(2, min(n_folds, most_rows))
        return Folds(n_folds, n_folds)

    def folds_to_refit(self, cv: object) -> Folds | None:
        """For a family that fits afresh on each: on a large table, one fold tells enough."""
        folds = self.folds(cv)
        if folds is None or folds.given is not None or self.rows <= _ROWS_ENOUGH_FOR_ONE_FOLD:
            return folds
        return folds._replace(n_used=1)

    def run(
        self,
        make_task: Callable[..., Task],
        config: Options,
        plan: Compilation,
        folds: Folds | None = None,
        meanwhile: Callable[[Any], object] | None = None,
        traced: dict[str, object] | None = None,
        **static: Hashable,
    ) -> Any:
        """The Model of a family's Task, in NumPy arrays; or given folds, what its search finds.

        The Task is `make_task(config, data, key=, validation=, masks=, **traced, **static)`. The
        rows go to the device once, and the result comes back once. `meanwhile` is as in
        `Driver.fit`.
        """
        data = self.padded(self.host, plan.size)
        validation = self.validation and self.padded(self.validation, plan.size)
        traced = (traced or {}) | {"key": self.key, "validation": validation}
        if self.targets is not None:
            traced["targets"] = pad(self.targets.astype(np.float32)[:, None], len(data.y))
        if self.devices.mesh is not None:
            masks = folds and np.asarray(self.masks_of(folds, data, plan.level))
            return self.devices.fit_sharded(make_task, config, data, masks, traced, static)

        data, traced["validation"] = on_device((data, validation))
        traced["masks"] = folds and self.masks_of(folds, data, plan.level)
        task = Compiler.at(plan.level).call(_made, config, data, traced, by=make_task, **static)
        n_solves = 1 if task.masks is None else 1 + len(task.masks)
        with driving(
            plan.level, plan.gauge, self.progress, n_solves, plan.level_of_steps
        ) as driver:
            return jax.device_get(when_ready(driver.fit(task, meanwhile)))

    def masks_of(self, folds: Folds, padded: Dataset, level: Level) -> Masks:
        """The rows of the padded table that each fold holds out."""
        if folds.given is not None:
            return on_device(pad_to(folds.given, (folds.n_folds, len(padded.y)), UNUSED))
        arguments = (self.key, padded.y, pad(self.host.weight, len(padded.y)), folds.n_folds)
        return Compiler.at(level).call(present_folds, *arguments, n_used=folds.n_used)

    def padded(self, data: HostDataset, size: SizeClass | None = None) -> Dataset:
        if size is not None:
            return padded_to(size, data)
        return with_rows(self.devices.capacity_for(padded_size(len(data.y))), data)

    def check_levels(self, model: str) -> None:
        for name, levels in zip(self.schema.names, self.schema.n_levels, strict=True):
            if levels > MOST_LEVELS:
                raise ValueError(
                    f"column {name!r} has {levels:,} levels, and a {model} takes at most "
                    f"{MOST_LEVELS:,}; if it is an id or free text, leave it out"
                )

    def _id_like(self) -> list[int]:
        """The nominal columns with many levels, of which hardly any repeats."""
        n_levels = self.schema.n_levels
        x = self.host.x
        many = [
            column for column, levels in enumerate(n_levels) if levels >= _FEWEST_LEVELS_OF_AN_ID
        ]
        present = self.devices.total([np.count_nonzero(~np.isnan(x[:, column])) for column in many])
        return [
            column
            for column, rows in zip(many, present, strict=True)
            if n_levels[column] * _ROWS_PER_LEVEL_OF_AN_ID > rows
        ]

    def without_ids(self) -> Self:
        """Without the columns in which hardly a level repeats, unless declared categorical."""
        ids = [column for column in self._id_like() if column not in self.declared]
        if ids:
            names = [self.schema.names[column] for column in ids]
            remedy = spelt("categorical", names[:1])
            warn(f"left out {listed(names)} as id-like; to use a column, name it, as in {remedy}")
        return self.without(ids)

    def without(self, columns: list[int]) -> Self:
        """With these columns emptied."""
        if not columns:
            return self
        schema = self.schema.ignoring(columns)

        def emptied(data: HostDataset) -> HostDataset:
            x = np.array(data.x)
            x[:, columns] = np.nan
            return replace(data, x=as_jax(x), n_levels=schema.n_levels)

        host = emptied(self.host)
        validation = self.validation and emptied(self.validation)
        return replace(self, schema=schema, host=host, validation=validation)

    def scaled_for_the_bulk(self) -> Self:
        """For a family that sets outliers aside.

        A column is scaled for its largest value. If that is a fill value such as 1e30, the squares
        of all the others would be 0.
        """
        factors = np.ones(len(self.schema.columns))
        columns = list(self.schema.columns)
        for number, column in numeric_columns(self.schema):
            if column.scale <= 1:
                continue
            sizes = np.abs(self.host.x[:, number])
            usual = float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 1.0
            usual = min(self.devices.from_each_host(usual))
            if usual < SMALLEST_USUAL:
                factors[number] = 2.0 ** -int(np.frexp(usual)[1])
                columns[number] = replace(column, scale=column.scale / factors[number])
        if (factors == 1).all():
            return self

        def scaled(data: HostDataset) -> HostDataset:
            return replace(data, x=as_jax((data.x * factors).astype(np.float32)))

        schema = replace(self.schema, columns=tuple(columns))
        validation = self.validation and scaled(self.validation)
        return replace(self, schema=schema, host=scaled(self.host), validation=validation)

    def n_levels_within(self, capacity: tuple[int, ...]) -> tuple[int, ...]:
        """`n_levels` with some to spare, so that new levels seldom compile a new program."""

        def enough(have: int, needed: int) -> int:
            if not needed:
                return 0
            return have if needed <= have else power_of_two(needed)

        return tuple(enough(*pair) for pair in zip(capacity, self.host.n_levels, strict=True))


def _made(
    config: Options,
    data: Dataset,
    traced: dict[str, object],
    by: Callable[..., Task],
    **static: object,
) -> Task:
    return by(config, data, **traced, **static)


def key_for(random_state: Any, devices: Devices | None = None) -> jax.Array:
    """The key of a seed, a NumPy generator or None. All hosts get the first host's."""
    seed = SEED.checked("random_state", random_state)
    if seed is None:
        seed = np.random.default_rng()
    if isinstance(seed, np.random.RandomState | np.random.Generator):
        seed = int.from_bytes(seed.bytes(4))
    if devices:
        seed = devices.from_each_host(int(seed))[0]
    return as_jax(np.array([0, seed], np.uint32))  # the data of jax.random.key(seed)
