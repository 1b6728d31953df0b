"""What a Bayesian network with names can be asked."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Float, Int32

from jaxnb import bayesnet
from jaxnb.core.checks import check_integer
from jaxnb.models import network_inference as inference
from jaxnb.table.inputs import as_table
from jaxnb.table.nominal import Level
from jaxnb.table.variables import NamedNetwork

if TYPE_CHECKING:
    import polars

Evidence = Mapping[str, Any] | None


class Posteriors(dict[str, Float[np.ndarray, "rows states"]]):
    """Each variable's posteriors, [rows, states].

    Attributes:
        log_probability: ln P(e) of each row.
        impossible: Which rows have probability 0. Their posteriors are NaN.
    """

    log_probability: Float[np.ndarray, " rows"]
    impossible: Bool[np.ndarray, " rows"]


class Queries:
    """The methods of a BayesNet that read its graph and infer from its tables."""

    _named: NamedNetwork

    @property
    def edges(self) -> list[tuple[str, str]]:
        """Pairs (parent, child)."""
        names = self._named.names
        return [(names[parent], names[child]) for parent, child in self._named.graph.edges]

    @property
    def states(self) -> dict[str, tuple[Level, ...]]:
        """The variables, each with its states; both in the order that `network` numbers them."""
        return dict(zip(self._named.names, self._named.states, strict=True))

    @property
    def network(self) -> bayesnet.Network:
        """The graph and tables, for the pure functions of `jaxnb.bayesnet`."""
        return self._named.network

    def independent(
        self, a: str | Iterable[str], b: str | Iterable[str], given: str | Iterable[str] = ()
    ) -> bool:
        """Test for d-separation.

        Args:
            a: A variable, or several.
            b: Another, or several.
            given: The variables that are observed.

        Returns:
            Whether the graph implies that a and b are independent, given those.

        Example:
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn"), ("hose", "lawn")])
            >>> net.independent("rain", "hose"), net.independent("rain", "hose", given="lawn")
            (True, False)
        """
        groups = (set(self._named.numbers(names)) for names in (a, b, given))
        return self._named.graph.d_separated(*groups)

    def markov_blanket(self, variable: str) -> list[str]:
        """List the variables that shield one from all the others.

        Args:
            variable: Its name.

        Returns:
            Its parents, its children and their other parents.

        Example:
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn"), ("hose", "lawn")])
            >>> net.markov_blanket("rain")
            ['lawn', 'hose']
        """
        members = self._named.graph.markov_blanket(self._named.number(variable))
        return [self._named.names[member] for member in sorted(members)]

    def query(self, evidence: Evidence = None) -> dict[str, dict[Level, float]]:
        """Infer every variable's posterior.

        Args:
            evidence: `{variable: state}` for those that are observed.

        Returns:
            `{variable: {state: probability}}`.

        Raises:
            ValueError: If the evidence is impossible.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> round(net.query({"rain": "no"})["lawn"]["wet"], 3)
            0.333
        """
        (flat,), (log_p,) = inference.posteriors(self.network, self._row(evidence))
        _check_possible(log_p > -np.inf, evidence)
        parts = zip(self.states.items(), self._split(flat), strict=True)
        return {
            name: dict(zip(states, (p / p.sum()).tolist(), strict=True))
            for (name, states), p in parts
        }

    def query_many(self, table: Any) -> Posteriors:
        """Infer every variable's posterior in each row of a table.

        Args:
            table: The evidence. A missing value, or a variable without a column, is unobserved.

        Returns:
            A dict from variable to an array [rows, states]. Its attribute `log_probability` is
            ln P(e) of each row, and `impossible` marks the rows whose posteriors are NaN.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.query_many({"lawn": ["wet", None]})["rain"].round(2).tolist()
            [[0.5, 0.5], [0.75, 0.25]]
        """
        flat, log_p = inference.posteriors(self.network, self._named.encode(as_table(table)))
        answers = Posteriors(zip(self._named.names, self._split(flat), strict=True))
        answers.log_probability = log_p
        answers.impossible = log_p == -np.inf
        return answers

    def query_joint(
        self, variables: Iterable[str], evidence: Evidence = None
    ) -> dict[tuple[Level, ...], float]:
        """Infer the joint posterior of a few variables.

        Args:
            variables: Their names.
            evidence: `{variable: state}` for those that are observed.

        Returns:
            The probability of each combination of their states.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> round(net.query_joint(["rain", "lawn"])["no", "dry"], 3)
            0.5
        """
        asked = tuple(self._named.numbers(variables))
        row = self._named.encode_evidence(evidence)
        joint = inference.joint_posterior(self.network, row, asked)
        _check_possible(not np.isnan(joint).any(), evidence)
        combinations = product(*(self._named.states[variable] for variable in asked))
        return dict(zip(combinations, joint.tolist(), strict=True))

    def log_probability(self, table: Any) -> Any:
        """Compute ln P, with what is unobserved summed out.

        Args:
            table: Rows of states, or one `{variable: state}`.

        Returns:
            An array with a number for each row; or for one `{variable: state}`, a float.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> round(net.log_probability({"lawn": "wet"}), 3)  # ln ½
            -0.693
        """
        if isinstance(table, Mapping) and not any(np.ndim(value) for value in table.values()):
            return inference.log_evidence(self.network, self._row(table)).item()
        return inference.log_evidence(self.network, self._named.encode(as_table(table)))

    def most_probable(self, evidence: Evidence = None) -> dict[str, Level]:
        """Find the likeliest state of all the variables together.

        Args:
            evidence: `{variable: state}` for those that are observed.

        Returns:
            `{variable: state}` for every variable.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.most_probable()
            {'rain': 'no', 'lawn': 'dry'}
        """
        (row,), (log_p,) = inference.most_probable(self.network, self._row(evidence))
        _check_possible(log_p > -np.inf, evidence)
        return {
            name: states[state]
            for (name, states), state in zip(self.states.items(), row, strict=True)
        }

    def sample(self, n: int, seed: int | None = 0) -> "polars.DataFrame":
        """Draw rows from the joint distribution.

        Args:
            n: How many.
            seed: Seeds the draws; None for new ones at each call.

        Returns:
            A polars frame with a column for each variable.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.sample(5).shape
            (5, 2)
        """
        import polars

        from jaxnb.models.training import key_for

        check_integer("n", n, 0)
        x = inference.sample(self.network, key_for(seed), max(n, 1))[:n]
        columns = [
            polars.Series(name, states, strict=False).gather(codes)
            for (name, states), codes in zip(self.states.items(), x.T, strict=True)
        ]
        return polars.DataFrame(columns)

    def _split(
        self, flat: Float[np.ndarray, "*rows all_states"]
    ) -> list[Float[np.ndarray, "*rows states"]]:
        starts = np.cumsum(self._named.graph.n_states)[:-1]
        return np.split(flat, starts, axis=-1)

    def _row(self, evidence: Evidence) -> Int32[np.ndarray, "1 variables"]:
        return self._named.encode_evidence(evidence)[None]


def _check_possible(is_possible: bool, evidence: Evidence) -> None:
    if not is_possible:
        raise ValueError(f"the evidence is impossible: {dict(evidence or {})} has probability zero")
