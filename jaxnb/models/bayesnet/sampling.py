"""Posteriors by sampling, from the host, by programs that networks share."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float32, Float64, Int32

from jaxnb.bayesnet.inference.propagation import Links
from jaxnb.bayesnet.inference.sampling import SAMPLING, Drawing, Estimate, Problem
from jaxnb.bayesnet.network import Network, Walk
from jaxnb.models.bayesnet.inference import Soft
from jaxnb.models.bayesnet.sizes import (
    NetworkSize,
    padded_links,
    padded_logs,
    padded_walk,
)
from jaxnb.runtime.driver import Progress, solved
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import pad
from jaxnb.runtime.placement import placed_for
from jaxnb.runtime.programs import on_device
from jaxnb.runtime.threads import in_threads

_Answers = tuple[
    Float64[np.ndarray, "rows all_states"],
    Float64[np.ndarray, " rows"],
    Float64[np.ndarray, " rows"],
]


class Sampling(NamedTuple):
    """How many samples to draw for each row, and with what key."""

    n_samples: int
    key: jax.Array


def posteriors(
    network: Network, x: Int32[np.ndarray, "rows variables"], soft: Soft, sampling: Sampling
) -> _Answers:
    """Every variable's posterior, end to end; ln P(e); and the effective number of samples.

    All rows use the same key, so a row's answer does not depend on the rows beside it.
    """
    with placed_for(0):  # a sample takes a short step for each variable and each edge
        return _posteriors(network, x, soft, sampling)


def _share_drawn(problem: Problem, state: Drawing) -> Progress:
    return Progress(state.n_drawn / problem.n_samples)


def _posteriors(
    network: Network, x: Int32[np.ndarray, "rows variables"], soft: Soft, sampling: Sampling
) -> _Answers:
    graph = network.graph
    size = NetworkSize.class_of(graph)
    walk = on_device(padded_walk(Walk.ancestral(graph), size))
    links = on_device(padded_links(Links.of(graph), size))
    tables = on_device(padded_logs(network, size))

    variable = np.repeat(np.arange(len(graph.n_states)), graph.n_states)
    state = np.arange(len(variable)) - variable.searchsorted(variable)
    observed = x[:, variable]
    logs = np.where((observed < 0) | (observed == state), 0 if soft is None else soft, -np.inf)
    distinct, place = np.unique(logs.astype(np.float32), axis=0, return_inverse=True)
    is_alone = len(distinct) == 1

    def estimated(row: Float32[np.ndarray, " all_states"]) -> Estimate:
        evidence = on_device(pad(row, size.states))
        problem = Problem(walk, links, tables, evidence, sampling.key, sampling.n_samples)
        progress = None if is_alone else False
        return solved(SAMPLING, problem, Level.ONE_THREAD, _share_drawn, progress)

    estimates = in_threads(estimated, distinct, worthwhile=not is_alone)
    shares = np.array([one.posteriors[variable, state] for one in estimates], float)
    log_p, effective = np.array([one[1:] for one in estimates], float).reshape(-1, 2).T
    return shares.reshape(distinct.shape)[place], log_p[place], effective[place]
