"""A Bayesian network with names: making one, learning it, and intervening in it.

What only some methods need is imported in them, so that a first query does not wait for it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from os import PathLike
from typing import Any, Self

import numpy as np

from jaxnb import bayesnet
from jaxnb.bayesnet.graph import parents_from
from jaxnb.core.options.checks import check_pairs
from jaxnb.estimators.network_exports import Exports
from jaxnb.formats.expansion import NETWORK
from jaxnb.formats.networks import dicts
from jaxnb.formats.networks.files import read_network
from jaxnb.formats.text import opened, source_name, start_of
from jaxnb.table.cells import Table
from jaxnb.table.inputs import as_table
from jaxnb.table.nominal import Level
from jaxnb.table.variables import NamedNetwork, states_in


class BayesNet(Exports):
    """A Bayesian network over named, discrete variables.

    Make one with `read`, `from_dict`, `from_edges` or `learn`.

    Args:
        named: The variables, graph and tables, as those methods make them.

    Attributes:
        edges: Pairs (parent, child).
        states: The variables, each with its states.
        network: The graph and tables, for the pure functions of `jaxnb.bayesnet`.

    Example:
        >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
        >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
        >>> round(net.query({"lawn": "wet"})["rain"]["yes"], 3)
        0.5
    """

    def __init__(self, named: NamedNetwork) -> None:
        if not isinstance(named, NamedNetwork):
            raise TypeError("make a BayesNet with BayesNet.from_edges, from_dict, learn or read")
        self._named = named

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        """Read a network from a file.

        Args:
            path: A model file that holds a network; or by its extension Hugin's `.net`, XMLBIF as
                `.bifxml` or `.xml`, and otherwise BIF. Those may be gzipped.

        Returns:
            The network.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.write("lawn.bif")
            >>> jaxnb.BayesNet.read("lawn.bif").edges
            [('rain', 'lawn')]
        """
        with opened(path, NETWORK) as file:
            if start_of(file, 2) != b"PK":
                return cls(read_network(file, source_name(path)))

        from jaxnb import store

        stored = store.load(path)
        if isinstance(stored, NamedNetwork):
            return cls(stored)
        if not hasattr(stored, "named"):
            raise ValueError(f"{path} holds a {stored.name} model, which is no Bayesian network")
        return cls(stored.named)

    @classmethod
    def from_dict(cls, variables: Mapping[str, Mapping[str, Any]]) -> Self:
        """Make a network that is written out by hand, or by `to_dict`.

        Args:
            variables: For each name, a dict of its "states", its "parents" if it has any, and its
                "table". That has an axis for each parent, in their order, and last its own.

        Returns:
            The network.

        Raises:
            ValueError: For a wrong shape, a row that does not add up to 1, an unknown parent or a
                cycle. The message names the variable.

        Example:
            >>> rain = {"states": ["no", "yes"], "table": [0.8, 0.2]}
            >>> lawn = {"states": ["dry", "wet"], "parents": ["rain"], "table": [[1, 0], [0, 1]]}
            >>> jaxnb.BayesNet.from_dict({"rain": rain, "lawn": lawn}).edges
            [('rain', 'lawn')]
        """
        return cls(dicts.from_dict(variables))

    @classmethod
    def from_edges(
        cls, edges: Iterable[Sequence[str]], states: Mapping[str, Sequence[Level]] | None = None
    ) -> Self:
        """Make a graph, whose tables `fit` then learns.

        Args:
            edges: Pairs (parent, child).
            states: Each variable's states. Needed only for a variable without edges, or one whose
                states the table will not all show.

        Returns:
            A network without tables.

        Example:
            >>> jaxnb.BayesNet.from_edges([("rain", "lawn")], {"wind": ["calm", "gale"]})
            <BayesNet with 3 variables and 1 edges>
        """
        pairs = [(str(parent), str(child)) for parent, child in check_pairs("edges", edges)]
        known = {
            str(name): tuple(np.asarray(values, object).tolist())
            for name, values in (states or {}).items()
        }
        for name, values in known.items():
            if len(set(values)) < len(values):
                raise ValueError(f"the states of {name} must differ, not be {list(values)}")
        names = tuple(dict.fromkeys(chain(*pairs, known)))
        if not names:
            raise ValueError("a network needs at least one variable")
        numbered = [(names.index(parent), names.index(child)) for parent, child in pairs]
        all_states = tuple(known.get(name, ()) for name in names)
        return cls(NamedNetwork(names, all_states, parents_from(numbered, len(names))))

    @classmethod
    def learn(
        cls,
        table: Any,
        *,
        method: str = "hill-climb",
        penalty: float | None = None,
        required: Iterable[Sequence[str]] = (),
        forbidden: Iterable[Sequence[str]] = (),
        max_parents: int | None = None,
        tiers: Iterable[Sequence[str]] = (),
        sample_weight: Any = None,
        weight_kind: str = "auto",
        **fitting: Any,
    ) -> Self:
        """Learn the edges by description length, and then `fit` the tables.

        Args:
            table: A column for each variable. Every value or declared category is a state, but
                numbers or dates of over 20 values are cut into a few intervals.
            method: "hill-climb"; "tabu", which goes on past a local optimum and finds better
                graphs; or "chow-liu" for the best tree.
            penalty: The factor on ½ ln N for each free parameter. None is 0 for a tree, and
                otherwise 1.
            required: Pairs (parent, child) that a search must keep.
            forbidden: Pairs that it must not add.
            max_parents: The most parents that it gives a variable.
            tiers: Lists of variables, from causes to effects. No edge leads to an earlier tier.
            sample_weight: A weight for each row.
            weight_kind: "counts" takes the weights for copies, and "relative" only by their ratios.
                "auto" takes whole numbers for counts if some row weighs 1, or no two are equal.
            **fitting: The options of `fit`.

        Returns:
            The network.

        Example:
            >>> table = {"a": [0, 1] * 20, "b": [0, 1] * 20, "c": [0, 0, 1, 1] * 10}
            >>> jaxnb.BayesNet.learn(table).markov_blanket("a")
            ['b']
        """
        from jaxnb.models.bayesnet.structure import Wanted, learnt_parents
        from jaxnb.models.bayesnet.tables import rows_of

        table = as_table(table)
        table = replace(table, column=cache(table.column))  # each is read three times
        states = tuple(states_in(table, name, sample_weight) for name in table.names)
        unconnected = NamedNetwork(table.names, states, parents=((),) * len(table.names))
        wanted = Wanted(method, penalty, required, forbidden, max_parents, tiers)
        wanted = wanted.checked(unconnected)
        x, weight, _ = rows_of(unconnected, table, sample_weight, weight_kind)
        parents = learnt_parents(unconnected, x, weight, wanted)
        network = cls(replace(unconnected, parents=parents, learnt_with=wanted._asdict()))
        return network.fit(table, sample_weight=sample_weight, weight_kind=weight_kind, **fitting)

    def fit(
        self,
        table: Any,
        *,
        estimate: str = "bayes",
        alpha: float = 1,
        sample_weight: Any = None,
        weight_kind: str = "auto",
        max_steps: int = 3000,
        random_state: int | None = 0,
    ) -> Self:
        """Learn the tables, in place; by EM if values, or whole variables, are missing.

        Args:
            table: Columns named after the variables. Other columns are ignored.
            estimate: "bayes" for the posterior predictive, "map" or "mle".
            alpha: The symmetric Dirichlet prior of each distribution.
            sample_weight: A weight for each row.
            weight_kind: "counts" takes the weights for copies, and "relative" only by their ratios.
                "auto" takes whole numbers for counts if some row weighs 1, or no two are equal.
            max_steps: The most steps of EM. If they run out, there is a warning.
            random_state: Seeds EM's eight first guesses for a variable that the table lacks.

        Returns:
            The network itself.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.network.tables[0].round(2).tolist()  # rain in one row of four
            [0.75, 0.25]
        """
        from jaxnb.models.bayesnet.tables import learnt_tables, rows_of
        from jaxnb.models.training import key_for

        table = as_table(table)
        named = self._with_states_of(table, sample_weight)
        key = key_for(random_state)
        x, weight, kind = rows_of(named, table, sample_weight, weight_kind)
        tables = learnt_tables(named, x, weight, estimate, alpha, max_steps, key)
        self.weight_kind_ = kind
        self._named = replace(named, tables=tables)
        return self

    def edge_strengths(
        self,
        table: Any,
        *,
        n_resamples: int = 100,
        method: str | None = None,
        penalty: float | None = None,
        required: Iterable[Sequence[str]] | None = None,
        forbidden: Iterable[Sequence[str]] | None = None,
        max_parents: int | None = None,
        tiers: Iterable[Sequence[str]] | None = None,
        sample_weight: Any = None,
        weight_kind: str = "auto",
        random_state: int | None = 0,
    ) -> dict[tuple[str, str], float]:
        """Learn the edges afresh from resamples of a table, to see which the rows really support.

        The method and its limits are those that the network was learnt with, unless they are given.

        Args:
            table: Columns named after the variables.
            n_resamples: How many, by the bootstrap.
            method: As for `learn`.
            penalty: As for `learn`.
            required: As for `learn`.
            forbidden: As for `learn`.
            max_parents: As for `learn`.
            tiers: As for `learn`.
            sample_weight: A weight for each row.
            weight_kind: "counts" takes the weights for copies, and "relative" only by their ratios.
                "auto" takes whole numbers for counts if some row weighs 1, or no two are equal.
            random_state: Seeds the resamples.

        Returns:
            The share of the resamples that have each edge (parent, child), strongest first. Rows
            often leave a direction open: add the share of (child, parent), as `plot` does.

        Example:
            >>> table = {"a": [0, 1] * 20, "b": [0, 1] * 20}
            >>> net = jaxnb.BayesNet.learn(table)
            >>> sum(net.edge_strengths(table, n_resamples=4).values())
            1.0
        """
        from jaxnb.models.bayesnet.structure import Wanted, bootstrap_shares
        from jaxnb.models.bayesnet.tables import rows_of
        from jaxnb.models.training import key_for

        table = as_table(table)
        named = self._with_states_of(table, sample_weight)
        options = (method, penalty, required, forbidden, max_parents, tiers)
        pairs = zip(Wanted._fields, options, strict=True)
        given: dict[str, Any] = {name: value for name, value in pairs if value is not None}
        wanted = Wanted(**(named.learnt_with or {}) | given).checked(named)
        key = key_for(random_state)
        x, weight, _ = rows_of(named, table, sample_weight, weight_kind)
        shares = bootstrap_shares(named, x, weight, wanted, n_resamples, key)
        found = sorted(np.argwhere(shares).tolist(), key=lambda edge: -shares[*edge])
        return {(named.names[a], named.names[b]): float(shares[a, b]) for a, b in found}

    def do(self, interventions: Mapping[str, Any]) -> Self:
        """Force some variables into states, as an experiment would: their causes no longer count.

        Args:
            interventions: `{variable: state}`.

        Returns:
            A new BayesNet, in which each has no parents and is sure to be in that state.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> round(net.do({"lawn": "wet"}).query()["rain"]["yes"], 3)
            0.25
        """
        named = self._named
        if not isinstance(interventions, Mapping):
            raise TypeError(f"do takes a dict from variable to state, not {interventions!r}")
        row = named.encode_evidence(interventions)
        for name in interventions:
            if row[named.number(name)] < 0:
                raise ValueError(f"an intervention needs a state for {name}, not a missing value")
        forced = {int(variable): int(row[variable]) for variable in np.flatnonzero(row >= 0)}
        network = bayesnet.do(self.network, forced)
        tables = tuple(map(np.asarray, network.tables))
        return type(self)(replace(named, parents=network.graph.parents, tables=tables))

    def with_network(self, network: bayesnet.Network) -> Self:
        """Give these names and states to a pure network, such as one that the core has trained.

        Args:
            network: Its variables and states are numbered as in `states`. Its edges may differ.

        Returns:
            A new BayesNet, with that network's graph and tables.

        Raises:
            ValueError: If the variables or states differ in number, or a table does not hold
                distributions.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> halves = jax.tree.map(lambda table: np.full_like(table, 0.5), net.network)
            >>> net.with_network(halves).query()["rain"]
            {'no': 0.5, 'yes': 0.5}
        """
        if not isinstance(network, bayesnet.Network):
            raise TypeError(f"network must be a bayesnet.Network, not a {type(network).__name__}")
        named = self._named
        graph = network.graph
        if len(graph.n_states) != len(named.names):
            raise ValueError(
                f"the network has {len(graph.n_states)} variables, not {len(named.names)}"
            )
        tables = tuple(map(np.array, network.tables))
        for name, states, n_states in zip(named.names, named.states, graph.n_states, strict=True):
            if states and len(states) != n_states:
                raise ValueError(f"the network gives {name} {n_states} states, not {len(states)}")
        named = replace(named, parents=graph.parents, tables=tables)
        dicts.check_tables(named, tables)
        return type(self)(named)

    def _with_states_of(self, table: Table, sample_weight: Any) -> NamedNetwork:
        """The states that are not known yet are the table's."""
        named = self._named
        pairs = zip(named.names, named.states, strict=True)
        states = tuple(known or states_in(table, name, sample_weight) for name, known in pairs)
        return replace(named, states=states)

    def __repr__(self) -> str:
        return f"<BayesNet with {len(self._named.names)} variables and {len(self.edges)} edges>"
