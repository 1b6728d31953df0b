"""The order in which to sum out a graph's variables, worked out before anything is allocated."""

import math
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.network import MOST_CELLS
from jaxnb.core.options.spelling import spelt


class Plan(NamedTuple):
    """An elimination order.

    Attributes:
        order: The variables, in min-fill order.
        n_cells: How many numbers the factors of one row then take in all.
    """

    order: tuple[int, ...]
    n_cells: int


class _Cost(NamedTuple):
    """Of summing out a variable next; compared in this order.

    Attributes:
        fill: How many pairs of its neighbours that joins.
        n_cells: The size of the factor over it and its neighbours.
    """

    fill: int
    n_cells: int


@lru_cache(maxsize=64)
def plan_for(graph: Graph) -> Plan:
    """Greedy min-fill on the moral graph: next is always the variable that costs least."""
    variables = range(len(graph.parents))
    neighbours = {variable: graph.markov_blanket(variable) for variable in variables}

    def cost_of(variable: int) -> _Cost:
        around = neighbours[variable]
        fill = sum(len(around - neighbours[other]) - 1 for other in around) // 2
        n_cells = math.prod(graph.n_states[member] for member in (variable, *around))
        return _Cost(fill, n_cells)

    costs = {variable: cost_of(variable) for variable in variables}
    order = []
    n_cells = 0
    while costs:
        variable = min(costs, key=costs.__getitem__)
        cost = costs.pop(variable)
        order.append(variable)
        n_cells += cost.n_cells
        check_size(n_cells)

        around = neighbours.pop(variable)
        new = [pair for pair in combinations(around, 2) if pair[1] not in neighbours[pair[0]]]
        for first, second in new:
            neighbours[first].add(second)
            neighbours[second].add(first)
        for other in around:
            neighbours[other].discard(variable)

        # A new edge also changes the fill of the variables next to both of its ends.
        changed = around.union(*(neighbours[first] & neighbours[second] for first, second in new))
        costs.update((other, cost_of(other)) for other in changed)
    return Plan(tuple(order), n_cells)


def check_size(n_cells: int, limit: int = MOST_CELLS) -> None:
    if n_cells > limit:
        raise ValueError(
            "the network is too dense for exact inference: "
            f"it would need at least {n_cells:,} numbers at once ({4 * n_cells / 1e9:,.1f} GB), "
            f"and the limit is {limit:,}; a query can ask for fewer variables, or estimate with "
            f"{spelt('method', 'sample')}; anything else needs fewer edges or states"
        )
