"""The size classes of networks: all networks of one class share their compiled programs."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float32, Int32

from jaxnb.bayesnet.graph import Graph
from jaxnb.bayesnet.inference.circuit import N_OPERANDS
from jaxnb.bayesnet.inference.propagation import Links
from jaxnb.bayesnet.inference.steps import CircuitLayout, Steps
from jaxnb.bayesnet.learning import Distributions
from jaxnb.bayesnet.network import Families, Network, Walk, table_starts
from jaxnb.core.host import as_jax
from jaxnb.kernels.platform import on_accelerator
from jaxnb.runtime.padding import pad, pad_to, power_of_two
from jaxnb.runtime.programs import on_device

_LEAST_FAMILY = 8
_LEAST_STATES = 8
_SLOTS_TO_A_STATE = 4
_ROW_CLASSES = (2**12, 2**15)
_MOST_PADDED_VALUES = 2**22

_NUMBERS_IN_A_STEP = 2**10
_CELLS_TOGETHER = 2**25
_WIDER = 8  # on an accelerator, along both axes of a step


class NetworkSize(NamedTuple):
    """A network's variables, all their states, and the cells of all their tables."""

    variables: int
    states: int
    table_cells: int

    @classmethod
    def of(cls, graph: Graph) -> "NetworkSize":
        return cls(len(graph.n_states), sum(graph.n_states), table_starts(graph)[-1])

    @classmethod
    def class_of(cls, graph: Graph) -> "NetworkSize":
        return cls(*_first_to_hold(cls.of(graph), _NETWORKS))


class _CircuitSize(NamedTuple):
    """The capacity for the steps of inference, for one row of evidence."""

    cells: int
    offsets: int
    runs: int


_NETWORKS = (NetworkSize(2**7, 2**8, 2**13), NetworkSize(2**10, 2**12, 2**17))
_CIRCUITS = (
    _CircuitSize(cells=2**15, offsets=2**15, runs=2**11),
    _CircuitSize(cells=2**19, offsets=2**19, runs=2**14),
    _CircuitSize(cells=2**22, offsets=2**19, runs=2**14),
)


def capacity_for_states(n_states: int) -> int:
    """For the variable that has the most."""
    capacity = _LEAST_STATES
    while capacity < n_states:
        capacity *= 4
    return capacity


def padded_tables(network: Network, size: NetworkSize) -> Float32[np.ndarray, " cells"]:
    """End to end."""
    tables = [np.ravel(table) for table in network.tables]
    return pad(np.concatenate(tables, dtype=np.float32), size.table_cells)


def padded_logs(network: Network, size: NetworkSize) -> Float32[np.ndarray, " cells"]:
    """Of the tables, end to end."""
    with np.errstate(divide="ignore"):
        logs = np.log(np.concatenate([np.ravel(table) for table in network.tables]))
    return pad(logs.astype(np.float32), size.table_cells, -np.inf)


def padded_families(families: Families, size: NetworkSize, least: int = _LEAST_FAMILY) -> Families:
    """`least` is the capacity for the members of each."""
    members, strides, starts, n_states = map(np.asarray, families)
    shape = (size.variables, max(least, power_of_two(members.shape[1])))
    return Families(
        as_jax(pad_to(members, shape)),
        as_jax(pad_to(strides, shape)),
        as_jax(pad(starts, size.variables)),
        as_jax(pad(n_states, size.variables)),
    )


def padded_walk(walk: Walk, size: NetworkSize, least: int = _LEAST_FAMILY) -> Walk:
    order = as_jax(pad(np.asarray(walk.order), size.variables))
    most_states = capacity_for_states(walk.most_states)
    return Walk(padded_families(walk.families, size, least), order, walk.n_variables, most_states)


def padded_distributions(graph: Graph, size: NetworkSize) -> Distributions:
    return jax.tree.map(lambda array: pad(array, size.table_cells), Distributions.of(graph))


def padded_links(links: Links, size: NetworkSize) -> Links:
    n_slots = max(_SLOTS_TO_A_STATE * size.states, power_of_two(len(links.state)))
    of_cells = (max(_LEAST_FAMILY, power_of_two(len(links.slots))), size.table_cells)
    shapes = [of_cells] * 2 + [(n_slots,)] * 4 + [(size.variables + 1,)]
    padded = (
        as_jax(pad_to(np.asarray(array), shape))
        for array, shape in zip(links, shapes, strict=False)
    )
    return Links._make([*padded, links.n_cells])


def padded_steps(
    layout: CircuitLayout,
    size: NetworkSize,
    n_results: int,
    for_one_row: bool,
    least_cells: int = 0,
) -> Steps:
    """On the device, with capacity for ln P(e) and `n_results` more."""
    needed = _CircuitSize(max(layout.n_cells, least_cells), layout.n_offsets, layout.n_runs)
    capacity = _CircuitSize(*_first_to_hold(needed, _CIRCUITS))
    width, n_rows = _shape_of_a_step(capacity.cells, for_one_row)
    steps: Any = layout.steps(width, n_rows)
    padded = replace(
        steps,
        table=pad(steps.table, capacity.cells // width + capacity.runs),
        offsets=pad_to(steps.offsets, (N_OPERANDS, capacity.offsets + width)),
        results=pad(steps.results, 1 + n_results),
        variable=pad(steps.variable, size.states),
        state=pad(steps.state, size.states, -1),
        # The padding of the inputs is written too, before the cells that take its place.
        n_cells=max(capacity.cells, size.table_cells) + size.states + width,
    )
    return on_device(jax.tree.map(lambda numbers: np.asarray(numbers, np.int32), padded))


def row_class(n_rows: int, n_columns: int) -> int | None:
    """The rows that a table is padded to; None if it is large enough for programs of its own."""
    classes = (rows for rows in _ROW_CLASSES if n_rows <= rows <= _MOST_PADDED_VALUES // n_columns)
    return next(classes, None)


def padded_rows(
    x: Int32[np.ndarray, "rows variables"], n_rows: int, n_columns: int
) -> Int32[np.ndarray, "more_rows more_variables"]:
    """With missing values."""
    return pad_to(x, (n_rows, n_columns), -1)


def _first_to_hold(needed: tuple[int, ...], classes: tuple[tuple[int, ...], ...]) -> list[int]:
    """Beyond the last class, each size that does not fit goes up to a power of two."""
    for capacity in classes:
        if all(size <= most for size, most in zip(needed, capacity, strict=True)):
            break
    return [max(most, power_of_two(size)) for size, most in zip(needed, capacity, strict=True)]


def _shape_of_a_step(n_cells: int, for_one_row: bool) -> tuple[int, int]:
    """Its cells and its rows. A small circuit has few cells that can be computed side by side."""
    wider = _WIDER if on_accelerator() else 1
    width = min(max(n_cells // 2**12, 16), 512)
    if n_cells > _CELLS_TOGETHER or for_one_row:
        return wider * width, 1
    n_rows = min(_CELLS_TOGETHER // n_cells, max(_NUMBERS_IN_A_STEP // width, 16))
    return wider * width, wider * n_rows
