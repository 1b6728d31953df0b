"""A Bayesian network classifier fitted to a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import pairwise
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from jax import Array
from jaxtyping import Float

from jaxnb import bayesnet
from jaxnb.bayesnet.classifiers.augmented import Augmented
from jaxnb.bayesnet.classifiers.config import TRACEABLE, penalty_for
from jaxnb.bayesnet.classifiers.model import as_network, states_of
from jaxnb.bayesnet.classifiers.one_dependence import OneDependence
from jaxnb.bayesnet.graph import ancestral_order, parents_from
from jaxnb.bayesnet.structure.edges import check_variables
from jaxnb.core.options.checks import suggestion
from jaxnb.core.options.declarations import Option, options_of
from jaxnb.core.options.spelling import spelt
from jaxnb.explain import dependence_text, network_text
from jaxnb.explain.wording import plain, threshold_text
from jaxnb.models.base import Classifier
from jaxnb.models.bayesnet import graph_classifier, tan_classifier
from jaxnb.models.matching import check_single, check_table
from jaxnb.models.options import CV, SCORING, Values, is_tuned, tunable
from jaxnb.models.thresholds import for_layout, with_exact_edges
from jaxnb.models.training import Training
from jaxnb.models.tuning import Tuning
from jaxnb.runtime import optimisation
from jaxnb.runtime.blocks import Blocks, large_blocks
from jaxnb.table.intervals import interval_states
from jaxnb.table.nominal import Level, NominalColumn
from jaxnb.table.schema import Schema
from jaxnb.table.variables import NamedNetwork, merged_state

_STRUCTURE = options_of(bayesnet.Config)["structure"]
_CLASS = -1
_ROWS_OF_A_SMALL_BLOCK = 2**5  # few, since a single row pays for them all
_MOST_ROWS_UNOPTIMISED = 2**10


@dataclass(frozen=True, eq=False)
class FittedBayesNet(Classifier[bayesnet.Config, bayesnet.Model]):
    name = "bayes-net"
    family: ClassVar[ModuleType] = bayesnet
    pictures = ("network", "dependencies")
    core_only = ("charge_choices",)
    host_options: ClassVar[dict[str, Option]] = {
        "structure": _STRUCTURE._replace(
            meaning=f"{_STRUCTURE.meaning} Columns go by name or number, and the class also by a "
            "name that no column has."
        ),
        "penalty": tunable(bayesnet.Config, "penalty", default=None),
        "cv": CV,
        "scoring": SCORING,
    }

    @classmethod
    def _fit(
        cls, training: Training, config: bayesnet.Config, options: Values, validate: int
    ) -> Self:
        is_in_the_graph = config.structure != "tan"  # the class
        check_variables(config.structure, len(training.schema.columns) + is_in_the_graph)
        training = training.without_ids()
        if not isinstance(config.structure, str):
            config = replace(config, structure=_numbered(config.structure, training.schema))
        in_force = penalty_for(config)
        is_choosing = is_tuned(options) and in_force is not None
        penalty = None if in_force is None else float(in_force)
        config = replace(config, penalty=penalty or 0.0, charge_choices=_charges_choices(options))
        folds = training.folds_to_refit(options["cv"]) if is_choosing or validate else None
        fit = tan_classifier.fit if config.structure in TRACEABLE else graph_classifier.fit
        model, curve = fit(training, config, folds, is_choosing)
        settled = _with_exact_intervals(training.schema, model)
        if curve is None:
            return cls(*settled, options, penalty)
        found = Tuning.of(curve, training.scoring)
        return cls(*settled, options, found.penalty if is_choosing else penalty, found)

    @classmethod
    def _from_model(cls, model: bayesnet.Model, schema: Schema) -> Self:
        layout = model.states.layout
        check_single(model.prior, 1)
        check_table(schema, layout.n_levels, len(model.prior))
        options: Values = {"structure": "tan" if isinstance(model.network, Augmented) else "aode"}
        if isinstance(model.network, bayesnet.Network):
            names = (*schema.names, _CLASS)
            edges = model.network.graph.edges
            options["structure"] = [(names[parent], names[child]) for parent, child in edges]
        if layout.grid is not None:
            options["max_bins"] = layout.n_bins
        return cls(*_with_exact_intervals(for_layout(schema, layout), model), options)

    @property
    def config(self) -> bayesnet.Config:
        config = replace(super().config, charge_choices=_charges_choices(self.options))
        if isinstance(config.structure, str):
            return config
        return replace(config, structure=_numbered(config.structure, self.schema))

    def _of_classes(
        self, function: Callable[..., Array], X: Any
    ) -> Float[np.ndarray, "rows classes"]:
        if not self._has_a_graph:
            return super()._of_classes(function, X)
        logs = graph_classifier.log_shares(self.model, self._by_rows(states_of, X)).astype(float)
        return logs if function is bayesnet.predict_log_proba else np.exp(logs)

    @property
    def used_columns(self) -> list[int]:
        return np.flatnonzero(np.asarray(self.model.states.n_states) > 1).tolist()

    @property
    def _has_a_graph(self) -> bool:
        return isinstance(self.model.network, bayesnet.Network)

    @property
    def dependencies(self) -> Float[np.ndarray, "columns columns"] | None:
        """Of AODE: what each two columns tell of each other, given the class."""
        network = self.model.network
        return (
            np.asarray(network.information, float) if isinstance(network, OneDependence) else None
        )

    def _blocks_for(self, n_rows: int) -> Blocks:
        n_columns = len(self.schema.columns)
        if n_rows > _MOST_ROWS_UNOPTIMISED:
            return large_blocks(n_rows, n_columns)
        return Blocks(_ROWS_OF_A_SMALL_BLOCK, n_columns, optimisation.Level.NONE)

    def _for_predicting(self, n_columns: int) -> Any:
        """Of a model with a Graph, only the states are used on the device."""
        return self.model.states if self._has_a_graph else self.model

    @cached_property
    def named(self) -> NamedNetwork:
        """The class is the last variable. A numeric column's states are its intervals, in words."""
        network = as_network(self.model)
        names = (*self.schema.names, _class_name(self.schema))
        labels = tuple(map(plain, self.schema.classes))
        tables = tuple(map(np.asarray, network.tables))
        return NamedNetwork(names, (*self._all_states, labels), network.graph.parents, tables)

    @property
    def size(self) -> tuple[int, str]:
        return _n_edges(self.model), "edges"

    def to_text(self) -> str:
        if self.dependencies is not None:
            return dependence_text.to_text(self.schema.names, self._all_states, self.dependencies)
        return network_text.to_text(self.named)

    def to_dot(self) -> str:
        return network_text.to_dot(self.named)

    def to_dict(self) -> dict[str, Any]:
        if self.dependencies is not None:
            return dependence_text.to_dict(self.schema.names, self._all_states, self.dependencies)
        return network_text.to_dict(self.named)

    @property
    def _all_states(self) -> list[tuple[Level, ...]]:
        return list(map(self._states, range(len(self.schema.columns))))

    def _states(self, number: int) -> tuple[Level, ...]:
        column = self.schema.columns[number]
        layout = self.model.states.layout
        state = np.asarray(self.model.states.state_of_cell)[:-1][layout.column_of_cell == number]
        if isinstance(column, NominalColumn):
            groups = [np.flatnonzero(state == one) for one in range(state.max() + 1)]
            several = "(any level)" if len(groups) == 1 else "(rarer levels)"
            levels = tuple(
                column.levels[group[0]] if len(group) == 1 else several for group in groups
            )
            return levels or interval_states([])
        assert layout.grid is not None
        slot = self.schema.n_levels[:number].count(0)
        cuts = np.asarray(layout.grid.edges)[np.diff(state) > 0, slot]
        knots = column.knot_number(cuts)
        if column.levels:
            bounds = pairwise([None, *column.knots[knots].tolist(), None])
            return tuple(merged_state(column.levels_between(*pair)) for pair in bounds)
        return interval_states([threshold_text(column, knot) for knot in knots])


def _charges_choices(options: Values) -> bool:
    """With a given penalty, the score is the textbook's."""
    return options.get("penalty") is None or is_tuned(options)


def _n_edges(model: bayesnet.Model) -> int:
    """AODE has an edge to each column from every other, and from the class."""
    if isinstance(model.network, OneDependence):
        return len(model.network.first_state) ** 2
    return len(as_network(model).graph.edges)


def _with_exact_intervals(schema: Schema, model: bayesnet.Model) -> tuple[Schema, bayesnet.Model]:
    schema, layout = with_exact_edges(schema, model.states.layout)
    return schema, replace(model, states=replace(model.states, layout=layout))


def _class_name(schema: Schema) -> str:
    name = schema.target or "class"
    while name in schema.names:
        name += "_"
    return name


def _numbered(edges: Sequence[tuple[Any, Any]], schema: Schema) -> tuple[tuple[int, int], ...]:
    """The edges between numbered variables, of which the class is the last."""
    n_columns = len(schema.names)
    number: dict[object, int] = {column: column for column in range(n_columns)}
    number |= {name: column for column, name in enumerate(schema.names)}
    others = list(dict.fromkeys(end for edge in edges for end in edge if end not in number))
    others.sort(key=lambda end: end not in (_CLASS, schema.target))
    for place, other in enumerate(others):
        if place > 0 or not _may_be_the_class(other, schema):
            hint = suggestion(other, schema.names)
            raise ValueError(f"{spelt('structure')} names {other!r}, which is no column; {hint}")
        number[other] = n_columns
    numbered = tuple((number[parent], number[child]) for parent, child in edges)
    names = (*schema.names, _class_name(schema))
    ancestral_order(parents_from(numbered, n_columns + 1), names)  # names a cycle
    return numbered


def _may_be_the_class(end: object, schema: Schema) -> bool:
    """The class is −1, the target's name, or a name that is like no column's."""
    if not isinstance(end, str):
        return end == _CLASS
    return end == schema.target or not get_close_matches(end, schema.names, cutoff=0.8)
