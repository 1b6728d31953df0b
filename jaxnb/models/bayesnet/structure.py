"""Learning the edges of a named network from a table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int32

from jaxnb.bayesnet.graph import parents_from
from jaxnb.bayesnet.structure.edges import Observations, check_variables
from jaxnb.bayesnet.structure.learners import LARGEST_TABLE
from jaxnb.bayesnet.structure.local_search import (
    METHODS,
    SEARCH,
    Searching,
    StructureSearch,
    resampled,
)
from jaxnb.bayesnet.structure.moves import Constraints
from jaxnb.bayesnet.structure.spanning import PAIR_GAINS, Variables, spanning_tree
from jaxnb.core.dataset import Dataset, Extent
from jaxnb.core.host import ABSENT, as_jax
from jaxnb.core.options.checks import check_choice, check_integer, check_number, check_pairs
from jaxnb.models.bayesnet.sizes import (
    capacity_for_states,
)
from jaxnb.models.bayesnet.tables import padded_table
from jaxnb.models.bayesnet.tan_classifier import share_paired
from jaxnb.runtime.driver import Progress, driving, solved
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import pad, pad_to
from jaxnb.runtime.placement import placed_for
from jaxnb.runtime.programs import Compiler, on_device
from jaxnb.runtime.threads import in_threads
from jaxnb.table.variables import NamedNetwork

Pairs = Iterable[Sequence[str]]
_States = Int32[np.ndarray, "rows variables"]
_Weights = Float[np.ndarray, " rows"]

_VARIABLES_OF_A_SEARCH = 64
_ROWS_OF_A_SEARCH = 2**15
_VARIABLES_OF_A_TREE = 128


class Wanted(NamedTuple):
    """The options of `BayesNet.learn` that shape the edges."""

    method: str
    penalty: float | None
    required: Pairs
    forbidden: Pairs
    max_parents: int | None

    def limits(self, named: NamedNetwork) -> Constraints:
        must = [named.numbers(pair) for pair in check_pairs("required", self.required)]
        must_not = [named.numbers(pair) for pair in check_pairs("forbidden", self.forbidden)]
        limits = Constraints.checked(len(named.names), must, must_not, self.max_parents)
        replace(named, parents=parents_from(must, len(named.names)))  # names a cycle
        return limits

    @property
    def factor(self) -> float:
        check_number("penalty", self.penalty, also=(None,))
        default = 0.0 if self.method == "chow-liu" else 1.0
        return default if self.penalty is None else float(self.penalty)


def learnt_parents(
    named: NamedNetwork, x: _States, weight: _Weights, wanted: Wanted
) -> tuple[tuple[int, ...], ...]:
    check_choice("method", wanted.method, (*METHODS, "chow-liu"))
    check_variables(wanted.method, len(named.names))
    n_states = named.graph.n_states
    if wanted.method in METHODS:
        limits = wanted.limits(named)
        edges = searched_edges(x, weight, n_states, wanted.factor, limits, wanted.method)
    elif list(wanted.required) or list(wanted.forbidden) or wanted.max_parents is not None:
        raise ValueError(
            'required, forbidden and max_parents are for method="hill-climb" or "tabu"'
        )
    else:
        edges = _edges_of_tree(x, weight, n_states, wanted.factor)
    return parents_from(edges, len(n_states))


def bootstrap_shares(
    named: NamedNetwork,
    x: _States,
    weight: _Weights,
    wanted: Wanted,
    n_resamples: int,
    key: jax.Array,
) -> Float[np.ndarray, "parents children"]:
    """Those of `bayesnet.bootstrap_edges`. The resamples share the cores."""
    check_choice("method", wanted.method, METHODS)
    check_integer("n_resamples", n_resamples, 1)
    limits = wanted.limits(named)
    n_states = named.graph.n_states
    with placed_for(x.size), driving(Level.COUNTING, _share_of_moves, None, n_resamples) as driver:
        search = _search_for(x, weight, n_states, wanted.factor, limits, wanted.method)

        def on_a_resample(number: int) -> Bool[np.ndarray, "children parents"]:
            resample = driver.compiler.call(resampled, search, key, number)
            return np.asarray(driver.solve(SEARCH, resample))

        found = np.array(in_threads(on_a_resample, range(n_resamples)))
    return found[:, : len(n_states), : len(n_states)].mean(0).T


def searched_edges(
    x: _States,
    weight: _Weights,
    n_states: tuple[int, ...],
    penalty: float,
    limits: Constraints,
    method: str,
    progress: bool | None = None,
) -> list[list[int]]:
    """Those of `bayesnet.hill_climb` or `bayesnet.tabu_search`."""
    with placed_for(x.size):
        search = _search_for(x, weight, n_states, penalty, limits, method)
        is_parent = solved(SEARCH, search, Level.COUNTING, _share_of_moves, progress)
    return np.argwhere(is_parent.T).tolist()


def _share_of_moves(search: StructureSearch, state: Searching) -> Progress:
    usual = (1 + search.method.n_rounds) * search.n_variables
    return Progress(jnp.minimum(state.walk.n_moves / usual, 0.99))


def _search_for(
    x: _States,
    weight: _Weights,
    n_states: tuple[int, ...],
    penalty: float,
    limits: Constraints,
    method: str,
) -> StructureSearch:
    x, weight = _without_repeats(x, weight)
    n_rows = len(x)
    if len(n_states) <= _VARIABLES_OF_A_SEARCH and n_rows <= _ROWS_OF_A_SEARCH:
        x, weight = padded_table(x, weight, _VARIABLES_OF_A_SEARCH)
    size = x.shape[1]
    rows = Observations(*on_device((x.T, weight, pad(np.array(n_states, np.int32), size, 1))))
    required = as_jax(pad_to(np.asarray(limits.required), (size, size)))
    forbidden = as_jax(pad_to(np.asarray(limits.forbidden), (size, size)))
    limits = Constraints(required, forbidden, limits.max_parents)
    return StructureSearch(
        rows, penalty, limits, METHODS[method], len(n_states), n_rows, LARGEST_TABLE
    )


def _without_repeats(
    x: _States, weight: _Weights
) -> tuple[Int32[np.ndarray, "distinct variables"], Float[np.ndarray, " distinct"]]:
    """Equal rows become one, with their summed weight, since a search counts them many times."""
    narrow = np.ascontiguousarray(x, np.int16)
    rows = narrow.view(np.dtype((np.void, narrow.itemsize * x.shape[1]))).ravel()
    _, first, place = np.unique(rows, return_index=True, return_inverse=True)
    order = first.argsort()  # sorted rows would each wait for the last to add to the same cell
    return x[first[order]], np.bincount(place, weight)[order].astype(np.float32)


def _edges_of_tree(
    x: _States, weight: _Weights, n_states: tuple[int, ...], penalty: float
) -> list[list[int]]:
    """Those of `bayesnet.chow_liu`."""
    states, weights = padded_table(x, weight, max(_VARIABLES_OF_A_TREE, len(n_states)))
    n_rows, size = states.shape
    width = max(n_states) if states is x else capacity_for_states(max(n_states))
    counts = as_jax(pad(np.array(n_states, np.int32), size, 1))
    extent = Extent(len(x), len(n_states), 1, counts)
    one_class = as_jax(np.zeros(n_rows, np.int32))
    data = Dataset(ABSENT, one_class, as_jax(weights), 1, (width,) * size, true_extent=extent)
    with placed_for(x.size):
        variables = Variables(on_device(states.T), counts, data, width, is_charged=None)
        pairs = solved(PAIR_GAINS, variables, Level.SOME, share_paired)
        tree = Compiler.at(Level.SOME).call(spanning_tree, pairs, penalty)
    parents = np.asarray(tree.parent)[: len(n_states)].tolist()
    return [[parent, child] for child, parent in enumerate(parents) if parent >= 0]
