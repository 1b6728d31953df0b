"""Learning the edges and tables of a named network from a table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Bool, Float, Int32
from numpy.typing import ArrayLike

from jaxnb.bayesnet.edges import Rows
from jaxnb.bayesnet.graph import Graph, families_of, parents_from
from jaxnb.bayesnet.learning import EM, TOLERANCE, Distributions, Problem, counted_tables
from jaxnb.bayesnet.network import Families, Network, split_tables
from jaxnb.bayesnet.spanning import PRIM, Variables
from jaxnb.bayesnet.steps import layout_for
from jaxnb.bayesnet.structure import CLIMB, LARGEST_TABLE, Limits, Search
from jaxnb.core.checks import check_choice, check_integer, check_number, check_pairs
from jaxnb.core.dataset import Extent, Padded
from jaxnb.core.dirichlet import check_estimate
from jaxnb.core.host import ABSENT, as_jax
from jaxnb.models.network_sizes import (
    NetworkSize,
    padded_families,
    padded_rows,
    padded_steps,
    padded_tables,
    room_for_states,
    row_class,
)
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import pad, pad_to
from jaxnb.runtime.programs import Compiler, on_device
from jaxnb.runtime.running import run
from jaxnb.table.inputs import Table
from jaxnb.table.targets import encode_weights
from jaxnb.table.variables import NamedNetwork

Pairs = Iterable[Sequence[str]]
Tables = tuple[Float[np.ndarray, "*parent_states states"], ...]
_States = Int32[np.ndarray, "rows variables"]
_Weights = Float[np.ndarray, " rows"]

_VARIABLES_OF_A_CLIMB = 64
_ROWS_OF_A_CLIMB = 2**12
_VARIABLES_OF_A_TREE = 128


def learnt_parents(
    named: NamedNetwork,
    table: Table,
    sample_weight: ArrayLike | None,
    method: str,
    penalty: float | None,
    required: Pairs,
    forbidden: Pairs,
    max_parents: int | None,
) -> tuple[tuple[int, ...], ...]:
    check_choice("method", method, ("hill-climb", "chow-liu"))
    x, weight = _rows(named, table, sample_weight)
    must = [named.numbers(pair) for pair in check_pairs("required", required)]
    must_not = [named.numbers(pair) for pair in check_pairs("forbidden", forbidden)]
    replace(named, parents=parents_from(must, len(named.names)))  # names a cycle
    n_states = named.graph.n_states
    if penalty is None:
        penalty = 1.0 if method == "hill-climb" else 0.0
    check_number("penalty", penalty)
    if method == "hill-climb":
        limits = Limits.checked(len(n_states), must, must_not, max_parents)
        edges = climbed_edges(x, weight, n_states, float(penalty), limits)
    elif must or must_not or max_parents is not None:
        raise ValueError('required, forbidden and max_parents are for method="hill-climb"')
    else:
        edges = _edges_of_tree(x, weight, n_states, float(penalty))
    return parents_from(edges, len(n_states))


def climbed_edges(
    x: _States,
    weight: _Weights,
    n_states: tuple[int, ...],
    penalty: float,
    limits: Limits,
    progress: bool | None = None,
) -> list[list[int]]:
    """Those of `bayesnet.hill_climb`. It skips no padded row, so only a small table is padded."""
    if len(n_states) <= _VARIABLES_OF_A_CLIMB and len(x) <= _ROWS_OF_A_CLIMB:
        x, weight = _padded(x, weight, _VARIABLES_OF_A_CLIMB)
    size = x.shape[1]
    rows = Rows(*on_device((x, weight, pad(np.array(n_states, np.int32), size, 1))))
    required = as_jax(pad_to(np.asarray(limits.required), (size, size)))
    forbidden = as_jax(pad_to(np.asarray(limits.forbidden), (size, size)))
    limits = Limits(required, forbidden, limits.max_parents)
    search = Search(rows, penalty, limits, len(n_states), LARGEST_TABLE)
    is_parent = run(lambda schedule: schedule.loop(CLIMB, search), Level.ONE_THREAD, progress)
    return np.argwhere(is_parent.T).tolist()


def _edges_of_tree(
    x: _States, weight: _Weights, n_states: tuple[int, ...], penalty: float
) -> list[list[int]]:
    """Those of `bayesnet.chow_liu`."""
    states, weights = _padded(x, weight, max(_VARIABLES_OF_A_TREE, len(n_states)))
    n_rows, size = states.shape
    width = max(n_states) if states is x else room_for_states(max(n_states))
    counts = as_jax(pad(np.array(n_states, np.int32), size, 1))
    extent = Extent(len(x), len(n_states), 1, counts)
    one_class = as_jax(np.zeros(n_rows, np.int32))
    data = Padded(ABSENT, one_class, as_jax(weights), 1, (width,) * size, extent=extent)
    variables = Variables(on_device(states.T), counts, data, width)
    tree = run(lambda schedule: schedule.loop(PRIM, variables, penalty), Level.SOME)
    parents = tree.parent[: len(n_states)].tolist()
    return [[parent, child] for child, parent in enumerate(parents) if parent >= 0]


def learnt_tables(
    named: NamedNetwork,
    table: Table,
    sample_weight: ArrayLike | None,
    estimate: str,
    alpha: float,
    max_steps: int,
    key: jax.Array,
) -> Tables:
    check_estimate(estimate, alpha)
    check_integer("max_steps", max_steps, 1)
    x, weight = _rows(named, table, sample_weight)
    observed = x[weight > 0] >= 0
    if not observed.any():
        raise ValueError("the table has no value of any of the network's variables")
    added = {"bayes": float(alpha), "map": float(alpha) - 1, "mle": 0.0}[estimate]
    if observed.all():
        return counted(named.graph, x, weight, added)
    smoothed = counted(named.graph, x, weight, added=1.0)
    start = _start_of_em(named, smoothed, observed.sum(0) == 0, key)
    return _improved_by_em(start, x, weight, added, max_steps)


def counted(graph: Graph, x: _States, weight: _Weights, added: float) -> Tables:
    """The tables of `bayesnet.fit_tables`, with `added` more in every cell."""
    families = Families.of(graph)
    size = NetworkSize.class_of(graph)
    rows = _padded(x, weight, size.variables)
    if row_class(len(x), size.variables) is None:
        size = NetworkSize.of(graph)
    else:
        families = padded_families(families, size)
    call = Compiler.at(Level.SOME).call
    flat = call(counted_tables, families, _distributions(graph, size), *rows, added, len(x))
    return _split(jax.device_get(flat), graph)


def _improved_by_em(
    start: Network, x: _States, weight: _Weights, added: float, max_steps: int
) -> Tables:
    graph = start.graph
    size = NetworkSize.class_of(graph)
    layout = layout_for(graph, families_of(graph))
    rows, weights = on_device(_padded(x, weight, size.variables))
    problem = Problem(
        steps=padded_steps(layout, size, size.table_cells, for_one_row=False),
        distributions=_distributions(graph, size),
        tables=on_device(padded_tables(start, size)),
        x=rows,
        weight=weights,
        n_rows=len(x),
        added=added,
        tolerance=TOLERANCE,
        max_steps=int(max_steps),
    )
    return _split(run(lambda schedule: schedule.loop(EM, problem), Level.ONE_THREAD), graph)


def _padded(
    x: _States, weight: _Weights, n_columns: int
) -> tuple[Int32[np.ndarray, "more_rows more_variables"], Float[np.ndarray, " more_rows"]]:
    """The rows in a size class, unless they are too many for any."""
    n_rows = row_class(len(x), n_columns)
    if n_rows is None:
        return x, weight
    return padded_rows(x, n_rows, n_columns), pad(weight, n_rows)


def _distributions(graph: Graph, size: NetworkSize) -> Distributions:
    return jax.tree.map(lambda array: pad(array, size.table_cells), Distributions.of(graph))


def _split(flat: Float[jax.Array, " cells"], graph: Graph) -> Tables:
    return tuple(map(np.array, split_tables(flat, graph)))


def _start_of_em(
    named: NamedNetwork,
    smoothed: Tables,
    hidden: Bool[np.ndarray, " variables"],
    key: jax.Array,
) -> Network:
    """The smoothed tables, but a guess for each that has a hidden variable.

    EM could never leave a zero, nor a symmetric start.
    """
    guesses = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    tables = list(smoothed)
    for variable, parents in enumerate(named.parents):
        if hidden[[variable, *parents]].any():
            *rest, size = tables[variable].shape
            if named.tables is None:
                guess = guesses.dirichlet(np.ones(size), rest)
            else:
                guess = named.tables[variable]
            tables[variable] = (0.99 * guess + 0.01 / size).astype(np.float32)
    return Network(tuple(map(as_jax, tables)), named.graph)


def _rows(
    named: NamedNetwork, table: Table, sample_weight: ArrayLike | None
) -> tuple[_States, _Weights]:
    if not table.n_rows:
        raise ValueError("the table is empty: it has no rows")
    return named.encode(table, others_allowed=True), encode_weights(sample_weight, table.n_rows)
