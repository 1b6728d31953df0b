"""What a Bayesian network with names can be asked."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int32

from jaxnb import bayesnet
from jaxnb.bayesnet.inference.sampling import MOST_SAMPLES
from jaxnb.core.options.checks import check_choice, check_integer, listed
from jaxnb.core.options.spelling import spelt
from jaxnb.models.bayesnet.queries import Query
from jaxnb.runtime.warning import warn
from jaxnb.table.inputs import as_table
from jaxnb.table.nominal import Level
from jaxnb.table.variables import NamedNetwork, labelled

if TYPE_CHECKING:
    import polars

Evidence = Mapping[str, Any] | None
Likelihoods = Mapping[str, Any] | None

_FEWEST_EFFECTIVE_SAMPLES = 400  # then a probability of ½ is good to ±0.05, 19 times in 20
_SAMPLES_OF_ONE_ROW = 100_000
_SAMPLES_OF_EACH_ROW = 10_000


class Answer(dict[Any, Any]):
    """A dict of probabilities.

    Attributes:
        effective_samples: How many independent samples they are worth; infinite if they are exact.
    """

    effective_samples: float


class Posteriors(dict[str, Float[np.ndarray, "rows states"]]):
    """Each variable's posteriors, [rows, states].

    Attributes:
        log_probability: ln P(e) of each row.
        impossible: Which rows have probability 0. Their posteriors are NaN.
        effective_samples: How many independent samples each row is worth; infinite if it is exact.
    """

    log_probability: Float[np.ndarray, " rows"]
    effective_samples: Float[np.ndarray, " rows"]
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
        """The graph and tables, for the functions of `jaxnb.bayesnet`; under x64, in float64."""
        dtype = jax.dtypes.canonicalize_dtype(float)
        return jax.tree.map(lambda table: table.astype(dtype), self._named.network)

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

    def query(
        self,
        evidence: Evidence = None,
        *,
        likelihoods: Likelihoods = None,
        variables: str | Iterable[str] | None = None,
        method: str = "exact",
        n_samples: int = _SAMPLES_OF_ONE_ROW,
        seed: int | None = 0,
    ) -> Answer:
        """Infer the posterior of each variable.

        Args:
            evidence: `{variable: state}` for those that are observed.
            likelihoods: Soft evidence: `{variable: {state: likelihood}}`, or a list in the order of
                its states. Only their ratios matter.
            variables: Those that are wanted; by default all. Only their ancestors and those of the
                evidence are used, so a few can be asked of a network that is too dense as a whole.
            method: "exact", or "sample" for an estimate, however dense the network is.
            n_samples: How many to draw, for "sample". Too few that count is a warning.
            seed: Seeds the draws; None for new ones at each call.

        Returns:
            `{variable: {state: probability}}`. Its attribute `effective_samples` says how many
            independent samples that is worth.

        Raises:
            ValueError: If the evidence is impossible.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> round(net.query({"rain": "no"})["lawn"]["wet"], 3)
            0.333
            >>> round(net.query(likelihoods={"lawn": {"dry": 1, "wet": 3}})["rain"]["yes"], 3)
            0.375
        """
        asked = self._asked(variables)
        question = self._question(self._row(evidence), likelihoods, method, n_samples, seed)
        posteriors, (log_p,), (effective,) = question.answers(asked)
        _check_possible(log_p > -np.inf, evidence, likelihoods, method)
        named = self._named
        shares = {
            named.names[variable]: dict(
                zip(named.states[variable], (p / p.sum()).tolist(), strict=True)
            )
            for variable, (p,) in zip(asked, posteriors, strict=True)
        }
        return _answer(shares, effective)

    def query_many(
        self,
        table: Any,
        *,
        likelihoods: Likelihoods = None,
        do: str | Iterable[str] = (),
        variables: str | Iterable[str] | None = None,
        method: str = "exact",
        n_samples: int = _SAMPLES_OF_EACH_ROW,
        seed: int | None = 0,
    ) -> Posteriors:
        """Infer the posterior of each variable in each row of a table.

        Args:
            table: The evidence, as a table or a list of dicts. A missing value, or a variable
                without a column, is unobserved. It may be None if `likelihoods` has the rows.
            likelihoods: As for `query`, and then for all rows; or an array [rows, states] for each
                variable, or a column for each state. A row of missing values is no evidence.
            do: The columns whose values were forced, and not observed.
            variables: As for `query`.
            method: As for `query`.
            n_samples: How many to draw for each row, for "sample".
            seed: As for `query`.

        Returns:
            A dict from variable to an array [rows, states]. Its attribute `log_probability` is
            ln P(e) of each row, `impossible` marks the rows whose posteriors are NaN, and
            `effective_samples` is as for `query`.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.query_many({"lawn": ["wet", None]})["rain"].round(2).tolist()
            [[0.5, 0.5], [0.75, 0.25]]
            >>> net.query_many({"lawn": ["wet"]}, do="lawn")["rain"].round(2).tolist()
            [[0.75, 0.25]]
        """
        named = self._named
        asked = self._asked(variables)
        rows = as_table({} if table is None else table)
        if isinstance(do, Mapping):
            raise TypeError("do lists columns of the table; to force all rows, ask net.do({...})")
        forced = named.numbers(do)
        if absent := [named.names[one] for one in forced if named.names[one] not in rows.names]:
            raise ValueError(
                f"{spelt('do')} names {listed(absent)}, but the table has no such column"
            )
        x = named.encode(rows) if rows.names else self._row({}).repeat(_n_rows_of(likelihoods), 0)
        question = self._question(x, likelihoods, method, n_samples, seed)
        posteriors, log_p, effective = question.answers_after(forced, asked)
        _warn_of_few_samples(effective)
        answers = Posteriors(zip((named.names[one] for one in asked), posteriors, strict=True))
        answers.log_probability = log_p
        answers.impossible = log_p == -np.inf
        answers.effective_samples = effective
        return answers

    def query_joint(
        self,
        variables: Iterable[str],
        evidence: Evidence = None,
        *,
        likelihoods: Likelihoods = None,
        method: str = "exact",
        n_samples: int = _SAMPLES_OF_EACH_ROW,
        seed: int | None = 0,
    ) -> Answer:
        """Infer the joint posterior of a few variables.

        Args:
            variables: Their names.
            evidence: `{variable: state}` for those that are observed.
            likelihoods: Soft evidence, as for `query`.
            method: As for `query`.
            n_samples: How many to draw for each combination, for "sample".
            seed: As for `query`.

        Returns:
            The probability of each combination of their states.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> round(net.query_joint(["rain", "lawn"])["no", "dry"], 3)
            0.5
        """
        asked = self._named.numbers(variables)
        question = self._question(self._row(evidence), likelihoods, method, n_samples, seed)
        joint, effective = question.joint(asked)
        _check_possible(not np.isnan(joint).any(), evidence, likelihoods, method)
        combinations = product(*(self._named.states[variable] for variable in asked))
        return _answer(dict(zip(combinations, joint.tolist(), strict=True)), effective)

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
            return Query(self._named.network, self._row(table)).answers(()).log_p.item()
        return Query(self._named.network, self._named.encode(as_table(table))).answers(()).log_p

    def most_probable(
        self,
        evidence: Evidence = None,
        *,
        likelihoods: Likelihoods = None,
        variables: str | Iterable[str] | None = None,
    ) -> dict[str, Level]:
        """Find the likeliest state of some variables together, or of all.

        Args:
            evidence: `{variable: state}` for those that are observed.
            likelihoods: Soft evidence, as for `query`.
            variables: Those that are wanted; by default all. The others are summed out.

        Returns:
            `{variable: state}` for each of them.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.most_probable()
            {'rain': 'no', 'lawn': 'dry'}
        """
        asked = self._asked(variables)
        question = self._question(self._row(evidence), likelihoods)
        row = question.likeliest(asked)
        _check_possible(row is not None, evidence, likelihoods)
        assert row is not None
        return {self._named.names[one]: self._named.states[one][row[one]] for one in asked}

    def sample(
        self,
        n: int,
        seed: int | None = 0,
        *,
        evidence: Evidence = None,
        likelihoods: Likelihoods = None,
    ) -> "polars.DataFrame":
        """Draw rows from the joint distribution, given any evidence. They are exact.

        Args:
            n: How many.
            seed: Seeds the draws; None for new ones at each call.
            evidence: `{variable: state}` for those that are observed.
            likelihoods: Soft evidence, as for `query`.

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
        x = self._question(self._row(evidence), likelihoods).sample(key_for(seed), max(n, 1))
        _check_possible(x.min() >= 0, evidence, likelihoods)
        columns = [
            polars.Series(name, states, strict=False).gather(codes)
            for (name, states), codes in zip(self.states.items(), x[:n].T, strict=True)
        ]
        return polars.DataFrame(columns)

    def _asked(self, variables: str | Iterable[str] | None) -> list[int]:
        return self._named.numbers(self._named.names if variables is None else variables)

    def _question(
        self,
        x: Int32[np.ndarray, "rows variables"],
        likelihoods: Likelihoods,
        method: str = "exact",
        n_samples: int = 1,
        seed: int | None = 0,
    ) -> Query:
        check_choice("method", method, ("exact", "sample"))
        question = Query(
            self._named.network, x, self._named.encode_likelihoods(likelihoods, len(x))
        )
        if method == "exact":
            return question
        from jaxnb.models.bayesnet.sampling import Sampling
        from jaxnb.models.training import key_for

        check_integer("n_samples", n_samples, 1, MOST_SAMPLES)
        check_integer("seed", seed, 0, 2**32 - 1, also=(None,))
        return replace(question, sampling=Sampling(int(n_samples), key_for(seed)))

    def _row(self, evidence: Evidence) -> Int32[np.ndarray, "1 variables"]:
        return self._named.encode_evidence(evidence)[None]


def _n_rows_of(likelihoods: Likelihoods) -> int:
    lengths = [0]
    for given in map(labelled, (likelihoods or {}).values()):
        columns = given.values() if isinstance(given, Mapping) else np.asarray(given, object).T
        lengths += map(np.size, columns)
    return max(lengths)


def _check_possible(
    is_possible: bool, evidence: Evidence, likelihoods: Likelihoods, method: str = "exact"
) -> None:
    if is_possible:
        return
    given = f"{dict(evidence or {})}"
    if likelihoods:
        given += f", with the likelihoods of {listed(likelihoods)},"
    if method == "sample":
        raise ValueError(
            f"no sample agreed with the evidence: {given} is impossible, or too unlikely for this "
            f"{spelt('n_samples')}"
        )
    raise ValueError(f"the evidence is impossible: {given} has probability zero")


def _answer(shares: dict[Any, Any], effective_samples: float) -> Answer:
    _warn_of_few_samples(np.array([effective_samples]))
    answer = Answer(shares)
    answer.effective_samples = float(effective_samples)
    return answer


def _warn_of_few_samples(effective: Float[np.ndarray, " rows"]) -> None:
    n_doubtful = (effective < _FEWEST_EFFECTIVE_SAMPLES).sum()
    if n_doubtful:
        where = f"in {n_doubtful:,} of {len(effective):,} rows, " if len(effective) > 1 else ""
        maybe = "" if effective.all() else ". Where it is 0, the evidence may be impossible"
        warn(
            f"{where}the effective number of samples is as low as {effective.min():.0f}, so the "
            f"answer may be far off; raise {spelt('n_samples')}{maybe}"
        )
