"""A Bayesian network with names: making one, learning it, and writing it out.

What only some methods need is imported in them, so that a first query does not wait for it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jaxtyping import Float

from jaxnb import bayesnet
from jaxnb.bayesnet.graph import parents_from
from jaxnb.core.checks import check_pairs
from jaxnb.estimators.network_queries import Evidence, Queries
from jaxnb.formats.bif_reader import read_bif
from jaxnb.formats.text import encoding_of, lines_of, opened, source_name, start_of
from jaxnb.runtime.files import replacing
from jaxnb.table.inputs import as_table
from jaxnb.table.nominal import Level
from jaxnb.table.variables import NamedNetwork, states_in

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_SUM_TOLERANCE = 1e-3


class BayesNet(Queries):
    """A Bayesian network over named, discrete variables.

    Make one with `read`, `from_edges` or `learn`.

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
            raise TypeError(
                "make a BayesNet with BayesNet.from_edges, BayesNet.learn or BayesNet.read"
            )
        self._named = named

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        """Read a network from a file.

        Args:
            path: A BIF file, which may be gzipped; or a model file that holds a network.

        Returns:
            The network.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.write("lawn.bif")
            >>> jaxnb.BayesNet.read("lawn.bif").edges
            [('rain', 'lawn')]
        """
        with opened(path) as file:
            if start_of(file, 2) != b"PK":
                source = source_name(path)
                text = "".join(lines_of(file, source, encoding_of(file)))
                return cls(read_bif(text, source))

        from jaxnb import store

        stored = store.load(path)
        if isinstance(stored, NamedNetwork):
            return cls(stored)
        if not hasattr(stored, "named"):
            raise ValueError(f"{path} holds a {stored.name} model, which is no Bayesian network")
        return cls(stored.named)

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
        sample_weight: Any = None,
        **fitting: Any,
    ) -> Self:
        """Learn the edges by description length, and then `fit` the tables.

        Args:
            table: A column for each variable. Every value of a column is a state.
            method: "hill-climb", or "chow-liu" for the best tree.
            penalty: The factor on ½ ln N for each free parameter. None is 1 for hill climbing,
                and 0 for a tree.
            required: Pairs (parent, child) that hill climbing must keep.
            forbidden: Pairs that it must not add.
            max_parents: The most parents that it gives a variable.
            sample_weight: A weight for each row.
            **fitting: The options of `fit`.

        Returns:
            The network.

        Example:
            >>> table = {"a": [0, 1] * 20, "b": [0, 1] * 20, "c": [0, 0, 1, 1] * 10}
            >>> jaxnb.BayesNet.learn(table).markov_blanket("a")
            ['b']
        """
        from jaxnb.models.network_fitting import learnt_parents

        table = as_table(table)
        states = tuple(states_in(table, name) for name in table.names)
        unconnected = NamedNetwork(table.names, states, parents=((),) * len(table.names))
        parents = learnt_parents(
            unconnected, table, sample_weight, method, penalty, required, forbidden, max_parents
        )
        network = cls(replace(unconnected, parents=parents))
        return network.fit(table, sample_weight=sample_weight, **fitting)

    def fit(
        self,
        table: Any,
        *,
        estimate: str = "bayes",
        alpha: float = 1,
        sample_weight: Any = None,
        max_steps: int = 100,
        random_state: int | None = 0,
    ) -> Self:
        """Learn the tables, in place; by EM if values, or whole variables, are missing.

        Args:
            table: Columns named after the variables. Other columns are ignored.
            estimate: "bayes" for the posterior predictive, "map" or "mle".
            alpha: The symmetric Dirichlet prior of each distribution.
            sample_weight: A weight for each row.
            max_steps: The most steps of EM.
            random_state: Seeds EM's first guess for a variable that the table lacks.

        Returns:
            The network itself.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.network.tables[0].round(2).tolist()  # rain in one row of four
            [0.75, 0.25]
        """
        from jaxnb.models.network_fitting import learnt_tables
        from jaxnb.models.training import key_for

        table = as_table(table)
        named = self._named
        states = tuple(
            known or states_in(table, name)
            for name, known in zip(named.names, named.states, strict=True)
        )
        named = replace(named, states=states)
        key = key_for(random_state)
        tables = learnt_tables(named, table, sample_weight, estimate, alpha, max_steps, key)
        self._named = replace(named, tables=tables)
        return self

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
        tables = tuple(np.array(table, np.float32) for table in network.tables)
        for name, states, table, shape in zip(
            named.names, named.states, tables, graph.shapes, strict=True
        ):
            _check_table(name, len(states), table, shape)
        return type(self)(replace(named, parents=graph.parents, tables=tables))

    def write(self, path: str | PathLike[str]) -> None:
        """Write a BIF file, whole or not at all.

        Args:
            path: Where to write. A file that is there is replaced.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.write("lawn.bif")
            >>> jaxnb.BayesNet.read("lawn.bif").states
            {'rain': ('no', 'yes'), 'lawn': ('dry', 'wet')}
        """
        from jaxnb.formats.bif_writer import write_bif

        content = write_bif(self._named).encode()
        with replacing(Path(path)) as file:
            file.write(content)

    def to_text(self) -> str:
        """Describe the network as `jaxnb show` does.

        Returns:
            Each variable with its states and parents.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> "rain" in net.to_text()
            True
        """
        from jaxnb.explain import network_text

        return network_text.to_text(self._named)

    def to_dot(self) -> str:
        """Write the graph for Graphviz.

        Returns:
            A graph in the DOT language.

        Example:
            >>> "0 -> 1" in jaxnb.BayesNet.from_edges([("rain", "lawn")]).to_dot()
            True
        """
        from jaxnb.explain import network_text

        return network_text.to_dot(self._named)

    def to_dict(self) -> dict[str, Any]:
        """Write the network as JSON values.

        Returns:
            Each variable's states, parents and table. A table has an axis for each parent, and
            last its own.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.to_dict()
            {...[0.75, 0.25]...}
        """
        from jaxnb.explain import network_text

        return network_text.to_dict(self._named)

    def plot(self, evidence: Evidence = None, figure: "Figure | None" = None) -> "Figure":
        """Draw the graph.

        Args:
            evidence: If given, even as `{}`, each variable shows its posterior.
            figure: What to draw on; by default a new figure of pyplot.

        Returns:
            The figure.

        Example:
            >>> from matplotlib.figure import Figure
            >>> jaxnb.BayesNet.from_edges([("rain", "lawn")]).plot(figure=Figure())
            <Figure ...>
        """
        from jaxnb.report import plots
        from jaxnb.report.network_drawing import draw_network

        with plots.pyplot_figure(figure) as figure:
            posteriors = None if evidence is None else self.query(evidence)
            draw_network(figure, self._named, posteriors, evidence or ())
            return figure

    def __repr__(self) -> str:
        return f"<BayesNet with {len(self._named.names)} variables and {len(self.edges)} edges>"


def _check_table(
    name: str, n_states: int, table: Float[np.ndarray, "*axes"], shape: tuple[int, ...]
) -> None:
    if not n_states:
        raise ValueError(f"the states of {name} are not known; give them to from_edges, or fit")
    if table.shape != shape:
        raise ValueError(f"the table of {name} has the shape {table.shape}, not {shape}")
    if shape[-1] != n_states:
        raise ValueError(f"the network gives {name} {shape[-1]} states, not {n_states}")
    if not (table >= 0).all() or not np.allclose(table.sum(-1), 1, atol=_SUM_TOLERANCE):
        raise ValueError(
            f"the table of {name} must hold probabilities that add up to 1 along its last axis"
        )
