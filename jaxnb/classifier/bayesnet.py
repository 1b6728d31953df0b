"""A Bayesian network classifier fitted to a table."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, ClassVar, Self

import jax
import numpy as np

from jaxnb import bayesnet
from jaxnb.bayesnet.classify import as_network
from jaxnb.bayesnet.graph import ancestral_order, parents_from
from jaxnb.classifier.base import Classifier
from jaxnb.classifier.edges import with_exact_edges
from jaxnb.classifier.training import Training
from jaxnb.core.checks import suggestion
from jaxnb.explain import network_text
from jaxnb.explain.wording import plain, threshold_text
from jaxnb.table.nominal import Level, NominalColumn
from jaxnb.table.schema import Schema
from jaxnb.table.variables import NamedNetwork


@dataclass(frozen=True, eq=False)
class FittedBayesNet(Classifier):
    name = "bayes-net"
    family: ClassVar[Any] = bayesnet

    @classmethod
    def _fit(cls, training: Training, config: bayesnet.Config, options: dict[str, Any], validate: bool) -> Self:
        training = training.without_ids()
        if not isinstance(config.structure, str):
            config = replace(config, structure=_numbered(config.structure, training.schema))
        fit = partial(training.devices.run, bayesnet.fit, config)
        model = jax.device_get(fit(training.data))
        tuning = training.validated(fit, bayesnet.predict_proba) if validate else None
        schema, grid = with_exact_edges(training.schema, model.states.layout.grid)
        model = replace(model, states=replace(model.states, layout=replace(model.states.layout, grid=grid)))
        return cls(schema, model, options, options["penalty"], tuning)

    @cached_property
    def named(self) -> NamedNetwork:
        """The class is the last variable. A numeric column's states are its intervals, in words."""
        network: Any = as_network(self.model)
        states = [self._states(column) for column in range(len(self.schema.columns))]
        names, labels = (*self.schema.names, _class_name(self.schema)), tuple(map(plain, self.schema.classes))
        return NamedNetwork(names, (*states, labels), network.graph.parents, network.tables)

    @property
    def size(self) -> tuple[int, str]:
        return len(self.named.graph.edges), "edges"

    def to_text(self) -> str:
        return network_text.to_text(self.named)

    def to_dot(self) -> str:
        return network_text.to_dot(self.named)

    def to_dict(self) -> dict[str, Any]:
        return network_text.to_dict(self.named)

    def _states(self, number: int) -> tuple[Level, ...]:
        column, layout = self.schema.columns[number], self.model.states.layout
        state = self.model.states.state_of_cell[:-1][layout.column_of_cell == number]
        if isinstance(column, NominalColumn):
            groups = [np.flatnonzero(state == one) for one in range(state.max() + 1)]
            return tuple(column.levels[g[0]] if len(g) == 1 else "(rarer levels)" for g in groups) or ("any",)
        knots = column.knot_number(layout.grid.edges[np.diff(state) > 0, self.schema.n_levels[:number].count(0)])
        if not (cuts := [threshold_text(column, knot) for knot in knots]):
            return ("any",)
        return (f"≤ {cuts[0]}", *(f"{low} to {high}" for low, high in pairwise(cuts)), f"> {cuts[-1]}")


def _class_name(schema: Schema) -> str:
    name = schema.target or "class"
    while name in schema.names:
        name += "_"
    return name


def _numbered(edges: tuple[tuple[Any, Any], ...], schema: Schema) -> tuple[tuple[int, ...], ...]:
    """Columns go by name or number. The class is −1, the target's name, or the one name that is like no column's."""
    number: dict[Any, int] = {i: i for i in range(len(schema.names))} | {name: i for i, name in enumerate(schema.names)}
    others = list(dict.fromkeys(end for edge in edges for end in edge if end not in number))
    for other in sorted(others, key=lambda end: end not in (-1, schema.target)):
        is_typo = other != schema.target and get_close_matches(str(other), schema.names, cutoff=0.8)
        if len(number) > 2 * len(schema.names) or is_typo or not (other == -1 or isinstance(other, str)):
            raise ValueError(f"structure names {other!r}, which is no column; {suggestion(other, schema.names)}")
        number[other] = len(schema.names)
    numbered = tuple(tuple(number[end] for end in edge) for edge in edges)
    ancestral_order(parents_from(numbered, len(schema.names) + 1), (*schema.names, _class_name(schema)))
    return numbered
