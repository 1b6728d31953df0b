"""Learning the tables of a named network from a table."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int32
from numpy.typing import ArrayLike

from jaxnb.bayesnet.em import EM, TOLERANCE, Climb, Problem
from jaxnb.bayesnet.graph import Graph, families_of
from jaxnb.bayesnet.inference.steps import layout_for
from jaxnb.bayesnet.learning import counted_tables
from jaxnb.bayesnet.network import Families, Network, split_tables
from jaxnb.core.host import as_jax
from jaxnb.core.options.checks import check_integer
from jaxnb.core.options.spelling import spelt
from jaxnb.core.statistics.dirichlet import check_estimate, pseudo_count
from jaxnb.models.bayesnet.sizes import (
    NetworkSize,
    padded_distributions,
    padded_families,
    padded_rows,
    padded_steps,
    padded_tables,
    row_class,
)
from jaxnb.models.options import COMMON
from jaxnb.models.weights import weighed_states
from jaxnb.runtime.driver import Progress, driving
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import pad
from jaxnb.runtime.placement import placed_for
from jaxnb.runtime.programs import Compiler, on_device
from jaxnb.runtime.threads import in_threads
from jaxnb.runtime.warning import warn
from jaxnb.table.cells import Table
from jaxnb.table.variables import NamedNetwork

Tables = tuple[Float[np.ndarray, "*parent_states states"], ...]
_States = Int32[np.ndarray, "rows variables"]
_Weights = Float[np.ndarray, " rows"]

_STARTS = 8  # of EM with a hidden variable, whose likelihood has several peaks
_STEPS_OF_A_TRIAL = 60


def learnt_tables(
    named: NamedNetwork,
    x: _States,
    weight: _Weights,
    estimate: str,
    alpha: float,
    max_steps: int,
    key: jax.Array,
) -> Tables:
    check_estimate(estimate, alpha)
    check_integer("max_steps", max_steps, 1)
    observed = x[weight > 0] >= 0
    if not observed.any():
        raise ValueError("the table has no value of any of the network's variables")
    added = pseudo_count(estimate, alpha)
    with placed_for(x.size):
        if observed.all():
            return counted(named.graph, x, weight, added)
        smoothed = counted(named.graph, x, weight, added=1.0)
        is_hidden = observed.sum(0) == 0
        guesses = np.random.default_rng(np.asarray(key))
        n_starts = _STARTS if is_hidden.any() and named.tables is None else 1
        starts = [_start_of_em(named, smoothed, is_hidden, guesses) for _ in range(n_starts)]
        return _improved_by_em(starts, *without_repeats(x, weight), added, max_steps)


def counted(graph: Graph, x: _States, weight: _Weights, added: float) -> Tables:
    """The tables of `bayesnet.fit_tables`, with `added` more in every cell."""
    families = Families.of(graph)
    size = NetworkSize.class_of(graph)
    rows = padded_table(x, weight, size.variables)
    if row_class(len(x), size.variables) is None:
        size = NetworkSize.of(graph)
    else:
        families = padded_families(families, size)
    call = Compiler.at(Level.SOME).call
    flat = call(counted_tables, families, padded_distributions(graph, size), *rows, added, len(x))
    return _split(jax.device_get(flat), graph)


def _improved_by_em(
    starts: list[Network], x: _States, weight: _Weights, added: float, max_steps: int
) -> Tables:
    """From the start that climbs highest in a short trial."""
    graph = starts[0].graph
    size = NetworkSize.class_of(graph)
    layout = layout_for(graph, families_of(graph))
    rows, weights = on_device(padded_table(x, weight, size.variables))
    problem = Problem(
        steps=padded_steps(layout, size, size.table_cells, for_one_row=False),
        distributions=padded_distributions(graph, size),
        tables=as_jax(padded_tables(starts[0], size)),
        x=rows,
        weight=weights,
        n_rows=len(x),
        added=added,
        tolerance=TOLERANCE,
        max_steps=int(max_steps),
    )
    with driving(Level.ONE_THREAD, _share_of_steps, None, len(starts)) as driver:

        def climbed(tables: Float[np.ndarray, " cells"], n_steps: int) -> Any:
            own = problem._replace(tables=on_device(tables), max_steps=int(n_steps))
            return jax.device_get(driver.solve(EM, own))

        tables, *others = (padded_tables(start, size) for start in starts)
        if others:
            trial = partial(climbed, n_steps=min(max_steps, _STEPS_OF_A_TRIAL))
            ends = [end for end, _ in in_threads(trial, [tables, *others])]
            tables = max(ends, key=lambda end: end.objective).tables
        best, has_settled = climbed(tables, max_steps)
    if not has_settled:
        warn(
            f"EM ran out of steps at {spelt('max_steps', max_steps)} while the tables were still "
            "changing, so they are not yet the likeliest; give it more"
        )
    return _split(best.tables, graph)


def _share_of_steps(problem: Problem, state: Climb) -> Progress:
    return Progress(
        state.n_steps / problem.max_steps, -state.best.log_likelihood / problem.weight.sum()
    )


def padded_table(
    x: _States, weight: _Weights, n_columns: int
) -> tuple[Int32[np.ndarray, "more_rows more_variables"], Float[np.ndarray, " more_rows"]]:
    """The rows in a size class, unless they are too many for any."""
    n_rows = row_class(len(x), n_columns)
    if n_rows is None:
        return x, weight
    return padded_rows(x, n_rows, n_columns), pad(weight, n_rows)


def _split(flat: Float[jax.Array, " cells"], graph: Graph) -> Tables:
    return tuple(map(np.array, split_tables(flat, graph)))


def _start_of_em(
    named: NamedNetwork,
    smoothed: Tables,
    hidden: Bool[np.ndarray, " variables"],
    guesses: np.random.Generator,
) -> Network:
    """The smoothed tables, but a guess for each that has a hidden variable.

    EM could never leave a zero, nor a symmetric start.
    """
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


def rows_of(
    named: NamedNetwork, table: Table, sample_weight: ArrayLike | None, weight_kind: str
) -> tuple[_States, _Weights, str]:
    """The rows' states, their copies, and what their weights were taken for."""
    COMMON["weight_kind"].check.checked("weight_kind", weight_kind)
    if not table.n_rows:
        raise ValueError("the table is empty: it has no rows")
    x = named.encode(table, others_allowed=True)
    return x, *weighed_states(x, sample_weight, weight_kind)


def without_repeats(
    x: _States, weight: _Weights
) -> tuple[Int32[np.ndarray, "distinct variables"], Float[np.ndarray, " distinct"]]:
    """Equal rows become one, with their summed weight, since each is counted many times."""
    narrow = np.ascontiguousarray(x, np.int16)
    rows = narrow.view(np.dtype((np.void, narrow.itemsize * x.shape[1]))).ravel()
    _, first, place = np.unique(rows, return_index=True, return_inverse=True)
    order = first.argsort()  # sorted rows would each wait for the last to add to the same cell
    return x[first[order]], np.bincount(place, weight)[order].astype(np.float32)
