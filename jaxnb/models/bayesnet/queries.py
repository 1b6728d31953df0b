"""A query of a network: its evidence, the part of the network it needs, and its answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float64, Int, Int32

from jaxnb.bayesnet.inference.queries import joint_shape
from jaxnb.bayesnet.network import Network
from jaxnb.bayesnet.surgery import subnetwork, with_roots
from jaxnb.models.bayesnet import inference as exact
from jaxnb.models.bayesnet import sampling
from jaxnb.models.bayesnet.sampling import Sampling


class Answers(NamedTuple):
    """For each row.

    Attributes:
        posteriors: Of each variable that was asked for; NaN where P(e) is 0.
        effective_samples: Infinite where the answer is exact.
    """

    posteriors: list[Float64[np.ndarray, "rows states"]]
    log_p: Float64[np.ndarray, " rows"]
    effective_samples: Float64[np.ndarray, " rows"]


@dataclass(frozen=True)
class Query:
    """Rows of evidence.

    Attributes:
        x: State numbers, with −1 for a variable that is unobserved.
        likelihoods: The soft evidence, by variable.
        sampling: None for exact inference.
    """

    network: Network
    x: Int32[np.ndarray, "rows variables"]
    likelihoods: Mapping[int, Float64[np.ndarray, "rows states"]] = field(default_factory=dict)
    sampling: Sampling | None = None

    def answers(self, variables: Sequence[int]) -> Answers:
        """With no variables, it finds only ln P(e)."""
        observed = np.flatnonzero(self.x.max(0, initial=-1) >= 0).tolist()
        needed = [*variables, *observed, *self.likelihoods] or [0]
        network, kept = subnetwork(self.network, needed)
        x = self.x if network is self.network else self.x[:, kept]
        soft, log_scale = self._soft(kept)
        effective = np.full(len(x), np.inf)
        if self.sampling is not None:
            flat, log_p, effective = sampling.posteriors(network, x, soft, self.sampling)
        elif variables:
            flat, log_p = exact.posteriors(network, x, soft)
        else:
            return Answers([], exact.log_evidence(network, x, soft) + log_scale, effective)
        parts = np.split(flat, np.cumsum(network.graph.n_states)[:-1], axis=1)
        by_variable = dict(zip(kept, parts, strict=True))
        return Answers([by_variable[one] for one in variables], log_p + log_scale, effective)

    def answers_after(self, forced: Sequence[int], variables: Sequence[int]) -> Answers:
        """Where a variable of `forced` has a state, it was set to that, and not observed."""
        if not forced:
            return self.answers(variables)
        n_states = self.network.graph.n_states
        n_rows = len(self.x)
        posteriors = [np.empty((n_rows, n_states[variable])) for variable in variables]
        found = Answers(posteriors, np.empty(n_rows), np.empty(n_rows))
        patterns, pattern_of_row = np.unique(self.x[:, forced] >= 0, axis=0, return_inverse=True)
        for number, is_forced in enumerate(patterns):
            # Observing a variable without parents is forcing it. Its table of ones changes no P(e).
            roots = {
                one: np.ones(n_states[one], np.float32) for one in np.compress(is_forced, forced)
            }
            rows = np.flatnonzero(pattern_of_row == number)
            query = replace(self._of_rows(rows), network=with_roots(self.network, roots))
            part = query.answers(variables)
            for whole, some in zip(_arrays(found), _arrays(part), strict=True):
                whole[rows] = some
        return found

    def joint(self, variables: Sequence[int]) -> tuple[Float64[np.ndarray, " combinations"], float]:
        """P(variables | e) of the one row, which is NaN if P(e) is 0; and the effective samples.

        The last variable changes fastest.
        """
        shape = joint_shape(self.network.graph, variables)
        combinations = np.indices(shape, np.int32).reshape(len(shape), -1).T
        observed = self.x[0, variables]
        agrees = ((observed < 0) | (observed == combinations)).all(1)
        query = self._of_rows(np.zeros(agrees.sum(), int))
        query.x[:, variables] = combinations[agrees]
        _, log_p, effective = query.answers(())

        shares = np.zeros(len(combinations))
        if log_p.max() == -np.inf:
            return shares + np.nan, effective.min()
        masses = np.exp(log_p - log_p.max())
        shares[agrees] = masses / masses.sum()
        variance = (shares[agrees] ** 2 / np.maximum(effective, 1)).sum()
        return shares, 1 / variance if variance else np.inf

    def likeliest(self, variables: Sequence[int]) -> Int32[np.ndarray, " variables"] | None:
        """The one row, with the likeliest states of these variables; None if it is impossible."""
        row = self.x[0].copy()
        open_ = [variable for variable in dict.fromkeys(variables) if row[variable] < 0]
        if len(open_) == (row < 0).sum():
            # Every table counts here, since its largest entries do not add up to 1.
            soft, _ = self._soft(range(len(row)))
            (row,), (log_p,) = exact.most_probable(self.network, self.x, soft)
            return row if log_p > -np.inf else None
        asked = open_ or list(variables[:1])
        shares, _ = self.joint(asked)
        row[asked] = np.unravel_index(shares.argmax(), joint_shape(self.network.graph, asked))
        return None if np.isnan(shares).any() else row

    def sample(self, key: jax.Array, n_rows: int) -> Int32[np.ndarray, "samples variables"]:
        """Given the one row; −1 if that is impossible."""
        if self.x.max() < 0 and not self.likelihoods:
            return exact.sample(self.network, key, n_rows)
        soft, _ = self._soft(range(self.x.shape[1]))
        return exact.sample_given(self.network, key, n_rows, self.x, soft)

    def _of_rows(self, rows: Int[np.ndarray, " some"]) -> "Query":
        likelihoods = {variable: values[rows] for variable, values in self.likelihoods.items()}
        return replace(self, x=self.x[rows], likelihoods=likelihoods)

    def _soft(self, variables: Sequence[int]) -> tuple[exact.Soft, Float64[np.ndarray, " rows"]]:
        """Each vector is scaled to a top of 1, for float32's sake. Also the log of those scales."""
        log_scale = np.zeros(len(self.x))
        if not self.likelihoods:
            return None, log_scale
        parts = []
        for variable in variables:
            ones = np.ones((len(self.x), self.network.graph.n_states[variable]))
            with np.errstate(divide="ignore"):
                logs = np.log(self.likelihoods.get(variable, ones))
            top = np.nan_to_num(logs.max(1), neginf=0)
            parts.append(logs - top[:, None])
            log_scale += top
        return np.concatenate(parts, 1, dtype=np.float32), log_scale


def _arrays(answers: Answers) -> list[np.ndarray]:
    return [*answers.posteriors, answers.log_p, answers.effective_samples]
