"""Learning the edges of a named network from a table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, Int32

from jaxnb.bayesnet.graph import parents_from
from jaxnb.bayesnet.structure.edges import Observations, check_variables
from jaxnb.bayesnet.structure.learners import LARGEST_TABLE, prepared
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
from jaxnb.core.options.spelling import spelt
from jaxnb.models.bayesnet.sizes import (
    capacity_for_states,
)
from jaxnb.models.bayesnet.tables import padded_table, without_repeats
from jaxnb.models.bayesnet.tan_classifier import share_paired
from jaxnb.runtime.driver import Driver, Progress, driving, solved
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

    method: str = "hill-climb"
    penalty: float | None = None
    required: Pairs = ()
    forbidden: Pairs = ()
    max_parents: int | None = None
    tiers: Iterable[Any] = ()

    def checked(self, named: NamedNetwork) -> "Wanted":
        """In plain values, which a model file can keep."""
        check_choice("method", self.method, (*METHODS, "chow-liu"))
        check_variables(self.method, len(named.names))
        check_number("penalty", self.penalty, also=(None,))
        check_integer("max_parents", self.max_parents, 0, also=(None,))
        if isinstance(self.tiers, str):
            raise ValueError(f"{spelt('tiers')} must list the tiers, not be {self.tiers!r}")

        def by_name(groups: Iterable[Any]) -> tuple[tuple[str, ...], ...]:
            return tuple(
                tuple(named.names[one] for one in named.numbers(group)) for group in groups
            )

        checked = self._replace(
            penalty=None if self.penalty is None else float(self.penalty),
            required=by_name(check_pairs("required", self.required)),
            forbidden=by_name(check_pairs("forbidden", self.forbidden)),
            max_parents=None if self.max_parents is None else int(self.max_parents),
            tiers=by_name(self.tiers),
        )
        if self.method == "chow-liu" and checked != Wanted("chow-liu", checked.penalty):
            raise ValueError(
                'required, forbidden, max_parents and tiers are for method="hill-climb" or "tabu"'
            )
        return checked

    def limits(self, named: NamedNetwork) -> Constraints:
        must = list(map(named.numbers, self.required))
        must_not = list(map(named.numbers, self.forbidden))
        limits = Constraints.checked(len(named.names), must, must_not, self.max_parents)
        replace(named, parents=parents_from(must, len(named.names)))  # names a cycle
        tier = np.full(len(named.names), np.nan)
        for number, names in enumerate(self.tiers):
            for variable in set(named.numbers(names)):
                if tier[variable] < number:
                    raise ValueError(f"{named.names[variable]} is in two of the {spelt('tiers')}")
                tier[variable] = number
        leads_back = tier[:, None] < tier
        for child, parent in np.argwhere(leads_back & limits.required):
            edge = f"{named.names[parent]} → {named.names[child]}"
            raise ValueError(f"the required edge {edge} leads to an earlier tier")
        return limits._replace(forbidden=limits.forbidden | leads_back)

    @property
    def factor(self) -> float:
        default = 0.0 if self.method == "chow-liu" else 1.0
        return default if self.penalty is None else self.penalty


def learnt_parents(
    named: NamedNetwork, x: _States, weight: _Weights, wanted: Wanted
) -> tuple[tuple[int, ...], ...]:
    if wanted.method == "chow-liu":
        edges = _edges_of_tree(x, weight, named.graph.n_states, wanted.factor)
    else:
        by_name, x, place = _sorted_by_name(named, x)
        sizes = by_name.graph.n_states
        is_parent = searched(x, weight, sizes, wanted.factor, wanted.limits(by_name), wanted.method)
        edges = np.argwhere(is_parent[place][:, place].T).tolist()
    return parents_from(edges, len(named.names))


def _sorted_by_name(
    named: NamedNetwork, x: _States
) -> tuple[NamedNetwork, _States, Int[np.ndarray, " variables"]]:
    """So that even between equal columns, their order breaks no tie. Also where each has gone."""
    order = np.argsort(named.names)
    names = tuple(named.names[number] for number in order)
    states = tuple(named.states[number] for number in order)
    return NamedNetwork(names, states, ((),) * len(names)), x[:, order], order.argsort()


def bootstrap_shares(
    named: NamedNetwork,
    x: _States,
    weight: _Weights,
    wanted: Wanted,
    n_resamples: int,
    key: jax.Array,
) -> Float[np.ndarray, "parents children"]:
    """Those of `bayesnet.bootstrap_edges`. The resamples share the cores."""
    check_integer("n_resamples", n_resamples, 1)
    if wanted.method == "chow-liu":
        return _shares_in_trees(named, x, weight, wanted.factor, n_resamples, key)
    named, x, place = _sorted_by_name(named, x)
    limits = wanted.limits(named)
    with placed_for(x.size), driving(Level.COUNTING, _share_of_moves, None, n_resamples) as driver:
        search = _search_for(x, weight, named.graph.n_states, wanted.factor, limits, wanted.method)

        def on_a_resample(number: int) -> Bool[np.ndarray, "children parents"]:
            resample = driver.compiler.call(resampled, search, key, number)
            return _best_edges(driver, resample, len(place))

        found = np.array(in_threads(on_a_resample, range(n_resamples)))
    return found.mean(0)[place][:, place].T


def _shares_in_trees(
    named: NamedNetwork,
    x: _States,
    weight: _Weights,
    penalty: float,
    n_resamples: int,
    key: jax.Array,
) -> Float[np.ndarray, "parents children"]:
    draws = np.random.default_rng(np.asarray(key))
    counts = np.zeros((len(named.names),) * 2)
    for _ in range(n_resamples):
        resample = draws.poisson(weight).astype(np.float32)
        for parent, child in _edges_of_tree(x, resample, named.graph.n_states, penalty):
            counts[parent, child] += 1
    return counts / n_resamples


def searched(
    x: _States,
    weight: _Weights,
    n_states: tuple[int, ...],
    penalty: float,
    limits: Constraints,
    method: str,
    progress: bool | None = None,
) -> Bool[np.ndarray, "children parents"]:
    """The edges of `bayesnet.hill_climb` or `bayesnet.tabu_search`."""
    with placed_for(x.size), driving(Level.COUNTING, _share_of_moves, progress) as driver:
        search = _search_for(x, weight, n_states, penalty, limits, method)
        return _best_edges(driver, search, len(n_states))


def _best_edges(
    driver: Driver, search: StructureSearch, n_variables: int
) -> Bool[np.ndarray, "children parents"]:
    search, place = driver.compiler.call(prepared, search)
    own = np.asarray(place)[:n_variables]
    return np.asarray(driver.solve(SEARCH, search))[own][:, own]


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
    x, weight = without_repeats(x, weight)
    n_rows = len(x)
    if len(n_states) <= _VARIABLES_OF_A_SEARCH and n_rows <= _ROWS_OF_A_SEARCH:
        x, weight = padded_table(x, weight, _VARIABLES_OF_A_SEARCH)
    size = x.shape[1]
    rows = Observations(*on_device((x.T, weight, pad(np.array(n_states, np.int32), size, 1))))
    required = as_jax(pad_to(np.asarray(limits.required), (size, size)))
    forbidden = as_jax(pad_to(np.asarray(limits.forbidden), (size, size)))
    limits = Constraints(required, forbidden, limits.max_parents)
    return StructureSearch(
        rows, penalty, limits, METHODS[method], len(n_states), n_rows, required, LARGEST_TABLE
    )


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
