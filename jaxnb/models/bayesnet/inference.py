"""Exact inference on a Network from the host, in NumPy arrays, by programs that networks share.

Rows hold state numbers, with −1 for a variable that is unobserved. Soft evidence is the logs of
all variables' likelihoods, end to end.
"""

from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jaxtyping import Float, Float32, Float64, Int32

from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.inference.elimination import (
    explanations_of,
    log_evidence_of,
    posteriors_of,
    samples_of,
)
from jaxnb.bayesnet.inference.plan import plan_for
from jaxnb.bayesnet.inference.steps import CircuitLayout, Steps, each_variable, layout_for
from jaxnb.bayesnet.network import Families, Network, Walk, flat_log_joint, flat_sample
from jaxnb.models.bayesnet.sizes import (
    NetworkSize,
    padded_families,
    padded_logs,
    padded_rows,
    padded_steps,
    padded_tables,
    padded_walk,
    row_class,
)
from jaxnb.runtime.blocks import Blocks, by_blocks, large_blocks
from jaxnb.runtime.optimisation import Level
from jaxnb.runtime.padding import pad_to
from jaxnb.runtime.placement import placed_for
from jaxnb.runtime.programs import Compiler
from jaxnb.runtime.threads import in_threads

Function = TypeVar("Function", bound=Callable[..., Any])
_States = Int32[np.ndarray, "rows variables"]
Soft = Float32[np.ndarray, "rows all_states"] | None

_CELLS_TO_A_PLANNED_ONE = 3.5  # for all posteriors; 3 to 4 in the usual benchmark networks
_CHUNKS_IN_A_BLOCK = 16
_LEAST_BUCKET = 32  # variables; the limit on cells allows no more that have two states
_LEVEL = Level.ONE_THREAD
_VALUES_TO_LOOK_UP = 2**17
_VARIABLES_SLOW_TO_LAY_OUT = 128


def _placed(function: Function) -> Function:
    """A few rows of a small network go to the CPU."""

    @wraps(function)
    def placed(network: Network, x: _States, soft: Soft = None) -> Any:
        with placed_for(len(x) * sum(map(np.size, network.tables))):
            return function(network, x, soft)

    return cast(Function, placed)


@_placed
def posteriors(
    network: Network, x: _States, soft: Soft = None
) -> tuple[Float64[np.ndarray, "rows all_states"], Float64[np.ndarray, " rows"]]:
    """Every variable's posterior, end to end, which is NaN if P(e) is 0; and ln P(e)."""
    graph = network.graph
    shares = np.empty((sum(graph.n_states), len(x)))
    log_p = np.empty(len(x))
    if len(graph.n_states) >= _VARIABLES_SLOW_TO_LAY_OUT:
        _compile_ahead(graph, len(x) == 1, soft is not None)
    steps = _steps_for(graph, each_variable(graph), len(x) == 1)
    _fill([shares, log_p], posteriors_of, (steps,), network, x, soft)
    return shares.T, log_p


@_placed
def log_evidence(network: Network, x: _States, soft: Soft = None) -> Float64[np.ndarray, " rows"]:
    """ln P(e). Complete rows need nothing summed out, so a dense network can take them too."""
    log_p = np.empty(len(x))
    is_complete = (x >= 0).all(1) & (soft is None)
    if is_complete.any():
        log_p[is_complete] = _log_joint(network, x[is_complete])
    if len(rest := x[~is_complete]):
        of_rest = np.empty(len(rest))
        steps = _steps_for(network.graph, (), len(rest) == 1)
        _fill([of_rest], log_evidence_of, (steps,), network, rest, soft)
        log_p[~is_complete] = of_rest
    return log_p


@_placed
def most_probable(
    network: Network, x: _States, soft: Soft = None
) -> tuple[_States, Float64[np.ndarray, " rows"]]:
    """The likeliest state of every variable, and its ln P."""
    graph = network.graph
    best = np.empty(x.T.shape, np.int32)
    log_p = np.empty(len(x))
    plan = (_steps_for(graph, (), len(x) == 1), _way_back(layout_for(graph, ())))
    _fill([best, log_p], explanations_of, plan, network, x, soft)
    return best.T, log_p


def sample(network: Network, key: jax.Array, n_rows: int) -> _States:
    """What `bayesnet.sample` draws."""
    graph = network.graph
    size = NetworkSize.class_of(graph)
    walk = Walk.ancestral(graph)
    capacity = row_class(n_rows, size.variables)
    if capacity is None:
        size = NetworkSize.of(graph)
    else:
        walk = padded_walk(walk, size)
    with placed_for(n_rows * len(graph.n_states)):
        call = Compiler.at(Level.SOME).call
    x = call(flat_sample, walk, padded_tables(network, size), key, n_rows=capacity or n_rows)
    return np.asarray(x)[: len(graph.n_states), :n_rows].T


def sample_given(
    network: Network, key: jax.Array, n_rows: int, x: _States, soft: Soft
) -> Int32[np.ndarray, "samples variables"]:
    """Given one row of evidence; −1 if that is impossible."""
    graph = network.graph
    size = NetworkSize.class_of(graph)
    with placed_for(n_rows * len(graph.n_states)):
        plan = (_steps_for(graph, (), for_one_row=True), _way_back(layout_for(graph, ())), key)
        logs = None if soft is None else pad_to(soft, (1, size.states))
        given = (padded_logs(network, size), padded_rows(x, 1, size.variables), logs)
        n_each = row_class(n_rows, size.variables) or n_rows
        found = Compiler.at(Level.SOME).call(samples_of, *plan, *given, n_each=n_each)
    return np.asarray(found)[: len(graph.n_states), :n_rows].T


def _steps_for(graph: Graph, scopes: tuple[tuple[int, ...], ...], for_one_row: bool) -> Steps:
    return _steps_of(layout_for(graph, scopes), for_one_row)


@lru_cache(maxsize=16)
def _steps_of(layout: CircuitLayout, for_one_row: bool) -> Steps:
    size = NetworkSize.class_of(layout.circuit.graph)
    return padded_steps(layout, size, size.states, for_one_row)


@lru_cache(maxsize=16)
def _compile_ahead(graph: Graph, for_one_row: bool, is_soft: bool) -> None:
    """Start on the program that `posteriors` is likely to need, while its steps are laid out."""
    size = NetworkSize.class_of(graph)
    n_cells = int(plan_for(graph).n_cells * _CELLS_TO_A_PLANNED_ONE)
    smallest = layout_for(Graph((2,), ((),)), ())
    steps = padded_steps(smallest, size, size.states, for_one_row, n_cells)
    block = _block_of(steps, for_one_row)
    tables = jax.ShapeDtypeStruct((size.table_cells,), np.float32)
    rows = jax.ShapeDtypeStruct((block, size.variables), np.int32)
    logs = jax.ShapeDtypeStruct((block, size.states), np.float32) if is_soft else None
    Compiler.at(_LEVEL).prepare(posteriors_of, steps, tables, rows, block, logs)


def _block_of(steps: Steps, for_one_row: bool) -> int:
    return 1 if for_one_row else _CHUNKS_IN_A_BLOCK * steps.n_rows


@lru_cache(maxsize=16)
def _way_back(layout: CircuitLayout) -> Walk:
    return padded_walk(layout.way_back(), NetworkSize.class_of(layout.circuit.graph), _LEAST_BUCKET)


def _fill(
    answers: list[np.ndarray],
    function: Callable[..., object],
    plan: tuple[Steps] | tuple[Steps, Walk],
    network: Network,
    x: _States,
    soft: Soft,
) -> None:
    """Copy in `function(*plan, logs, rows, n_used, soft)` of each block, less its padding.

    The plan starts with the Steps. The rows lie along the last axis of each answer.
    """
    size = NetworkSize.class_of(network.graph)
    call = partial(Compiler.at(_LEVEL).call, function, *plan)
    tables = padded_logs(network, size)
    block = _block_of(plan[0], len(x) == 1)

    def fill_block(start: int) -> None:
        rows = x[start : start + block]
        logs = None if soft is None else pad_to(soft[start : start + block], (block, size.states))
        results = call(tables, padded_rows(rows, block, size.variables), len(rows), logs)
        for answer, result in zip(answers, jax.tree.leaves(results), strict=True):
            part = answer[..., start : start + block]
            part[...] = np.asarray(result)[tuple(map(slice, part.shape))]

    in_threads(fill_block, range(0, len(x), block), worthwhile=len(x) > block)


def _log_joint(network: Network, x: _States) -> Float[np.ndarray, " rows"]:
    families = Families.of(network.graph)
    size = NetworkSize.class_of(network.graph)
    if row_class(len(x), size.variables) is None:
        size = NetworkSize.of(network.graph)
        blocks = large_blocks(*x.shape)
    else:
        families = padded_families(families, size)
        blocks = Blocks(_VALUES_TO_LOOK_UP // size.variables, size.variables, Level.SOME)
    return by_blocks(_looked_up, (families, padded_logs(network, size)), x, blocks)


def _looked_up(
    network: tuple[Families, Float[jax.Array, " cells"]], x: Int32[jax.Array, "rows variables"]
) -> Float[jax.Array, " rows"]:
    return flat_log_joint(*network, x)
