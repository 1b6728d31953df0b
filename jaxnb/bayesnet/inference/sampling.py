"""Posteriors by importance sampling, for a network that is too dense for exact inference.

Likelihood weighting draws from the tables themselves, and so hardly ever meets unlikely evidence.
Here three samples in four are tilted towards the evidence: a state is favoured as far as belief
propagation expects the variable's children to like it, beside their parents that are already drawn.
The fourth is by likelihood weighting, in case that guess is bad. Each sample is weighted by P(x, e)
over its probability under this mixture.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, Real

from jaxnb.bayesnet.inference.circuit import NEVER
from jaxnb.bayesnet.inference.evidence import Likelihoods, LogLikelihoods, given_for
from jaxnb.bayesnet.inference.propagation import Links, messages
from jaxnb.bayesnet.network import Network, Walk, drawn
from jaxnb.core.arithmetic import ratio
from jaxnb.core.conventions import formula
from jaxnb.core.options.checks import check_integer
from jaxnb.core.solver import Solver, solve
from jaxnb.kernels.gathers import take
from jaxnb.kernels.platform import at_once
from jaxnb.kernels.precision import as_real, real
from jaxnb.kernels.scans import total

_ByState = Float[Array, "states samples"]

MOST_SAMPLES = 2**30
_SAMPLES_AT_ONCE = 2**10
_PLAIN = 1 / 4  # the share of the samples that likelihood weighting draws
_FLATTER = 0.01  # the share of each tilted distribution that keeps its rare states in play


class Estimate(NamedTuple):
    """What the samples say.

    Attributes:
        posteriors: For each variable, the probability of each of its states.
        log_evidence: ln P(e); −∞ if no sample agreed with the evidence.
        effective_samples: (Σ w)² / Σ w². A probability p is off by about √(p (1 − p) / this).

    Example:
        >>> network = bayesnet.Network(([0.8, 0.2],), bayesnet.Graph((2,), ((),)))
        >>> estimate = bayesnet.importance_sampling(network, np.array([1]), key, 1000)
        >>> print(f"{np.exp(estimate.log_evidence):.2f} {estimate.effective_samples:.0f}")
        0.20 1000
    """

    posteriors: Any
    log_evidence: Float[Array, ""]
    effective_samples: Float[Array, ""]


class Problem(NamedTuple):
    """One row of evidence, and the network in arrays that may be padded.

    Attributes:
        logs: Of the tables, end to end.
        evidence: The logs of the evidence vectors, end to end.
    """

    walk: Walk
    links: Links
    logs: Float[Array, " cells"]
    evidence: Float[Array, " all_states"]
    key: Array
    n_samples: Int[ArrayLike, ""]


@formula
def importance_sampling(
    network: Network,
    evidence: Real[ArrayLike, " variables"],
    key: Array,
    n_samples: Int[ArrayLike, ""] = 100_000,
    likelihoods: Likelihoods = None,
    log_likelihoods: LogLikelihoods = None,
) -> Estimate:
    """Estimate every variable's posterior. Time and memory grow only with the size of the tables.

    Args:
        network: The graph and its tables. No gradient reaches them.
        evidence: One row: a state number for each variable, or −1 if it is unobserved.
        key: The random key to draw with.
        n_samples: How many to draw. It may be traced.
        likelihoods: Soft evidence: `{variable: a number for each state}`.
        log_likelihoods: Soft evidence in logs, as `[variables, most states]`.

    Returns:
        The Estimate. Its posteriors are NaN if no sample agreed with the evidence.

    Example:
        >>> graph = bayesnet.Graph.from_edges((2, 2), [(0, 1)])
        >>> network = bayesnet.Network(([0.8, 0.2], [[0.75, 0.25], [0.0, 1.0]]), graph)
        >>> cause, effect = bayesnet.importance_sampling(network, np.array([-1, 1]), key).posteriors
        >>> print(np.asarray(cause).round(1))
        [0.5 0.5]
    """
    graph = network.graph
    if not isinstance(n_samples, Array):
        check_integer("n_samples", n_samples, 1, MOST_SAMPLES)
    factors, rows, log_scale, batch_shape = given_for(
        network, evidence, likelihoods, log_likelihoods
    )
    if batch_shape:
        raise ValueError(f"evidence must be one row, not {batch_shape} of them; vmap over rows")
    observed = rows[0, np.repeat(np.arange(len(graph.n_states)), graph.n_states)]
    state = np.concatenate(list(map(np.arange, graph.n_states)))
    logs, soft = factors.in_logs()
    vectors = as_real(jnp.where((observed < 0) | (observed == state), 0, -jnp.inf))
    vectors = vectors if soft is None else vectors + soft[0]
    problem = Problem(Walk.ancestral(graph), Links.of(graph), logs, vectors, key, n_samples)
    shares, log_p, effective = solve(SAMPLING, problem)
    posteriors = tuple(row[:n] for row, n in zip(shares, graph.n_states, strict=True))
    return Estimate(posteriors, log_p + log_scale[0], effective)


class _Sums(NamedTuple):
    """Sums of the samples' weights, in units of the largest so far: exp(`log_unit`)."""

    by_state: Float[Array, "variables most_states"]
    total: Float[Array, ""]
    of_squares: Float[Array, ""]
    log_unit: Float[Array, ""]


class Drawing(NamedTuple):
    """Sampling in progress. The message of rank 0 is the target: ln(table · evidence vector)."""

    messages: Float[Array, "largest_family cells"]
    sums: _Sums
    n_drawn: Int[Array, ""]
    is_done: Bool[Array, ""]


class _Samples(NamedTuple):
    """Some variables' states; and for each proposal, Σ ln(proposal / target) over them."""

    x: Int[Array, "variables samples"]
    log_ratios: Float[Array, "2 samples"]


def init(problem: Problem) -> Drawing:
    links = problem.links
    of_own_state = take(problem.evidence, take(links.state, links.slots[0]))
    target = jnp.maximum(problem.logs + of_own_state, NEVER)
    zero = as_real(0)
    by_state = jnp.zeros((len(problem.walk.order), problem.walk.most_states), real())
    sums = _Sums(by_state, zero, zero, as_real(NEVER))
    return Drawing(messages(links, target), sums, jnp.int32(0), jnp.bool(False))


def step(problem: Problem, state: Drawing) -> Drawing:
    walk = problem.walk
    size = at_once(_SAMPLES_AT_ONCE)
    key = jax.random.fold_in(problem.key, state.n_drawn)
    nothing = _Samples(jnp.zeros((len(walk.order), size), jnp.int32), jnp.zeros((2, size), real()))
    draw = partial(_with_one_more, problem, state.messages, key)
    x, log_ratios = lax.fori_loop(0, walk.n_variables, draw, nothing)

    tilted, plain = log_ratios + as_real(np.log([[1 - _PLAIN], [_PLAIN]]))
    is_counted = (state.n_drawn + jnp.arange(size) < problem.n_samples) & (tilted < jnp.inf)
    log_weights = jnp.where(is_counted, -jnp.logaddexp(tilted, plain), -jnp.inf)

    n_drawn = state.n_drawn + size
    sums = _added(state.sums, walk, x, log_weights)
    return state._replace(sums=sums, n_drawn=n_drawn, is_done=n_drawn >= problem.n_samples)


def _with_one_more(
    problem: Problem,
    messages: Float[Array, "largest_family cells"],
    key: Array,
    turn: Int[Array, ""],
    samples: _Samples,
) -> _Samples:
    walk, links, *_ = problem
    variable = take(walk.order, turn)
    state = jnp.arange(walk.most_states)[:, None]

    def message(table: Int[Array, ""], rank: Int[ArrayLike, ""]) -> _ByState:
        return take(messages, rank, walk.cells_for(variable, table, samples.x))

    def with_child(edge: Int[Array, ""], logs: _ByState) -> _ByState:
        return logs + message(take(links.child, edge), take(links.rank, edge))

    exists = state < take(walk.families.n_states, variable)
    target = jnp.where(exists, message(variable, jnp.int32(0)), NEVER)
    first, end = lax.dynamic_slice_in_dim(links.first_edge, variable, 2)
    guess = lax.fori_loop(first, end, with_child, target)

    plain = _shares(target)
    flatter = _normalised(jnp.sqrt(plain))
    tilted = _normalised(_shares(guess) + _FLATTER * flatter)
    is_plain = np.arange(samples.x.shape[1]) % round(1 / _PLAIN) == 1
    chosen = drawn(key, variable, jnp.where(is_plain, plain, tilted))

    def of_chosen(values: _ByState) -> Float[Array, " samples"]:
        return take(values, chosen, jnp.arange(len(chosen)))

    log_target = of_chosen(target)
    proposals = jnp.stack([of_chosen(tilted), of_chosen(plain)])
    log_ratios = jnp.maximum(jnp.log(proposals), NEVER) - log_target
    return _Samples(
        x=lax.dynamic_update_index_in_dim(samples.x, chosen, variable, 0),
        log_ratios=samples.log_ratios + jnp.where(log_target > NEVER / 2, log_ratios, jnp.inf),
    )


def _shares(logs: _ByState) -> _ByState:
    """Probabilities from their logs; all 0 if no state is possible."""
    return _normalised(jnp.where(logs > NEVER / 2, jnp.exp(logs - logs.max(0)), 0))


def _normalised(masses: _ByState) -> _ByState:
    return ratio(masses, total(masses))


def _added(
    sums: _Sums,
    walk: Walk,
    x: Int[Array, "variables samples"],
    log_weights: Float[Array, " samples"],
) -> _Sums:
    log_unit = jnp.maximum(sums.log_unit, log_weights.max())
    weights = jnp.exp(log_weights - log_unit)
    rescaled = jnp.exp(sums.log_unit - log_unit)
    state = jnp.arange(walk.most_states)[:, None]

    def add(variable: Int[Array, ""], by_state: Float[Array, "variables states"]) -> Array:
        return by_state.at[variable].add(jnp.where(take(x, variable) == state, weights, 0).sum(1))

    return _Sums(
        by_state=lax.fori_loop(0, walk.n_variables, add, sums.by_state * rescaled),
        total=sums.total * rescaled + weights.sum(),
        of_squares=sums.of_squares * rescaled**2 + (weights**2).sum(),
        log_unit=log_unit,
    )


def finish(problem: Problem, state: Drawing) -> Estimate:
    """The estimate, whose posteriors are a matrix with a row for each variable."""
    by_state, weight, of_squares, log_unit = state.sums
    weight = jnp.where(jnp.isnan(state.messages[0]).any(), jnp.nan, weight)
    return Estimate(
        posteriors=jnp.where(weight > 0, ratio(by_state, by_state.sum(1, keepdims=True)), jnp.nan),
        log_evidence=log_unit + jnp.log(weight / as_real(problem.n_samples)),
        effective_samples=ratio(weight**2, of_squares),
    )


SAMPLING = Solver(init, step, finish)
