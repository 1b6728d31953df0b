"""Seeded random networks, and their joint distributions by enumeration."""

from io import BytesIO
from itertools import combinations

import numpy as np

from jaxnb.bayesnet import Graph, Network
from jaxnb.formats.networks.files import read_network
from jaxnb.table.variables import NamedNetwork

SPRINKLER = """// A comment, with { braces } in it.
network "lawn and garden" { property "note = a; b" ; }
variable rain { type discrete [ 2 ] { <5, >=5 }; property position = (1, 2) ; }
variable sprinkler { /* on a timer */ type discrete[2] { "switched on" off }; }
variable lawn { type discrete [ 3 ] { Asy/Patch, 5-12, table }; }
probability ( lawn | rain, sprinkler ) {
  (>=5, off) 0.1, 0.2, 0.7;
  default 0.5 0.25 0.25;
  (<5, off) 1, 0, 0;
}
probability ( rain ) { table 0.8, 2e-1; }
probability ( "sprinkler" "rain" ) { table 0.4 0.01 0.6 0.99; }
"""


def random_network(structure, numbers=0, n_variables=7, zeros=0.1):
    """`structure` seeds the graph, and `numbers` its tables, in which a share `zeros` is 0."""
    rng = np.random.default_rng(structure)
    pairs = combinations(rng.permutation(n_variables), 2)
    edges = [pair for pair in pairs if rng.random() < 2.4 / n_variables]
    n_states = rng.integers(2, 4, n_variables)
    graph = Graph.from_edges(n_states, rng.permutation(edges).tolist())

    rng = np.random.default_rng(numbers)
    return Network(tuple(_random_table(rng, shape, zeros) for shape in graph.shapes), graph)


def _random_table(rng, shape, zeros):
    table = rng.random(shape) ** 2 * (rng.random(shape) >= zeros)
    is_empty = table.sum(-1, keepdims=True) == 0
    table = np.where(is_empty, 1, table)
    return (table / table.sum(-1, keepdims=True)).astype(np.float32)


def joint(network):
    """The probability of every combination of states, with an axis for each variable."""
    operands = []
    for variable, table in enumerate(network.tables):
        family = [*network.graph.parents[variable], variable]
        operands += [np.asarray(table, float), family]
    return np.einsum(*operands, list(range(len(network.tables))))


def marginal(distribution, *kept):
    """The distribution of the variables `kept`, with its axes in that order."""
    return np.einsum(distribution, list(range(distribution.ndim)), list(kept))


def random_named(structure, **options):
    network = random_network(structure, **options)
    graph = network.graph
    names = tuple(f"v{number}" for number in range(len(graph.n_states)))
    states = tuple(tuple("abc"[:n_states]) for n_states in graph.n_states)
    return NamedNetwork(names, states, graph.parents, network.tables)


def parsed(text, file="s.bif"):
    return read_network(BytesIO(text.encode()), file)
